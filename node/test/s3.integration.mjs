// Run by tests/integration/test_s3_typescript.py, which starts the server.
import assert from "node:assert/strict";
import { test } from "node:test";
import { connect, repair, verify } from "upwell";
import { sortedRows } from "./support.mjs";

const { UPWELL_FOLDER: folder, UPWELL_STORAGE: storage } = process.env;
const storageOptions = JSON.parse(storage);

test("a table on S3 is made, shared, listed, checked and dropped", async () => {
  const db = await connect(folder, { storageOptions });
  const table = await db.createTable("items", [{ id: 1, word: "one" }], { primaryKey: "id" });
  await table.checkpointLsm();
  await (await db.openTable("items")).upsert([{ id: 2, word: "two" }]);
  await table.upsert([{ id: 1, word: "uno" }]);
  const uncached = { cacheSize: "0" };
  const reader = await db.openTable("items", { readOnly: true, storageOptions: uncached });
  const words = (await sortedRows(reader.query())).map((row) => row.word);
  assert.deepEqual(words, ["uno", "two"]);
  assert.deepEqual(await db.tableNames(), ["items"]);
  assert.deepEqual((await verify(`${folder}/items.lance`, { storageOptions })).damage, []);
  const options = { storageOptions, dryRun: true, takeover: true, busyTimeoutMs: 10 };
  assert.deepEqual((await repair(`${folder}/items.lance`, options)).repairs, []);
  await assert.rejects(db.openTable("items", { storageOptions: { colour: "red" } }), /colour/);
  await db.dropTable("items");
  assert.deepEqual(await db.tableNames(), []);
});
