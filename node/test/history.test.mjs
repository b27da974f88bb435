import assert from "node:assert/strict";
import { test } from "node:test";
import { connect } from "upwell";
import { folder, sortedIds } from "./support.mjs";

const rows = (...ids) => ids.map((id) => ({ id, v: "a", w: "b" }));
const versions = async (table) => (await table.listVersions()).map(({ version }) => version);

test("a table is created, tagged, overwritten and restored in one version each", async () => {
  const db = await connect(await folder(), { manualMaintenance: true });
  const table = await db.createTable("t", rows(1, 2, 1), { primaryKey: "id" });
  assert.deepEqual(await versions(table), [1]);
  await table.upsert(rows(3));
  await (await table.tags()).create("three", await table.version());
  await table.upsert(rows(4));

  const other = await db.createTable("t", [{ id: 9 }], { mode: "overwrite", primaryKey: "id" });
  await table.upsert([{ id: 10 }]);
  await other.upsert([{ id: 11 }]);
  assert.deepEqual(await sortedIds(table.query()), [9, 10, 11]);

  await table.checkout("three");
  assert.deepEqual(await sortedIds(table.query()), [1, 2, 3]);
  await table.restore();
  assert.deepEqual(await sortedIds(other.query()), [1, 2, 3]);
  await table.restore(3);
  assert.deepEqual(await sortedIds(table.query()), [1, 2, 3, 4]);
  assert.deepEqual(await versions(table), [1, 2, 3, 4, 5, 6, 7]);
  await assert.rejects(table.restore(), /checkout/);
  await assert.rejects(table.restore("absent"), { code: "not_found" });
  await Promise.all([table.close(), other.close()]);
});

test("a tag of the checked-out version holds what that reads", async () => {
  const db = await connect(await folder(), { manualMaintenance: true });
  const table = await db.createTable("t", rows(1), { primaryKey: "id" });
  await table.upsert(rows(2));
  await table.checkout(1);
  await (await table.tags()).create("one", 1);
  await table.checkout("one");
  assert.deepEqual(await sortedIds(table.query()), [1]);
  await table.close();
});

test("a table in memory is overwritten and restored", async () => {
  const db = await connect("memory://");
  const table = await db.createTable("t", rows(1), { primaryKey: "id" });
  await table.upsert(rows(2));
  await db.createTable("t", rows(3), { mode: "overwrite" });
  assert.deepEqual(await sortedIds(table.query()), [3]);
  await table.restore(2);
  assert.deepEqual(await sortedIds((await db.openTable("t")).query()), [1, 2]);
  await db.dropTable("t");
});

test("several column changes are one version, or none", async () => {
  const db = await connect(await folder());
  const table = await db.createTable("t", rows(1));
  await assert.rejects(table.dropColumns(["v", "absent"]));
  const renames = ["id", "v", "w"].map((path) => ({ path, rename: `${path}2` }));
  assert.deepEqual(await table.alterColumns(renames), { version: 2 });
  assert.deepEqual(await table.dropColumns(["v2", "w2"]), { version: 3 });
  await table.close();
});

test("a number is restored unless it was read beside fresh rows", async () => {
  const db = await connect(await folder(), { manualMaintenance: true });
  const table = await db.createTable("t", rows(1), { primaryKey: "id" });
  await table.delete("id > 0");
  await table.restore(1);
  await table.upsert(rows(2));
  const noted = await table.version();
  await assert.rejects(table.restore(noted), /lacks rows/);
  await table.checkout(noted);
  await table.restore();
  assert.deepEqual(await sortedIds(table.query()), [1]);
  await table.close();
});
