// Both of LanceDB's sets of names, as names/lancedb.txt lists them.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { URL } from "node:url";
import * as upwell from "upwell";
import { folder, sortedIds } from "./support.mjs";

const camel = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const read = (path) => readFile(new URL(path, import.meta.url), "utf8");
const calls = (await read("../../names/lancedb.txt"))
  .split("\n")
  .filter((line) => line.startsWith("call "))
  .map((line) => line.split(/ +/).slice(1).map(camel));

test("each renamed call has both names, in the code and in its declarations", async () => {
  const table = await (await upwell.connect("memory://")).createTable("t", [{ id: 1 }]);
  const owners = [table, table.query(), table.takeOffsets([]), table.mergeInsert("id")];
  const files = ["table-base", "query", "merge"].map((name) => read(`../esm/${name}.d.ts`));
  const declared = (await Promise.all(files)).join("");
  assert.ok(calls.length > 0);
  for (const [old, current] of calls) {
    const having = (name) => owners.map((owner) => name in owner);
    assert.ok(having(old).includes(true), old);
    assert.deepEqual(having(current), having(old), current);
    assert.ok(declared.includes(` ${current}(`), current);
  }
});

test("a table's life under the current names", async () => {
  const db = await upwell.connect(await folder(), { manualMaintenance: true });
  const table = await db.createTable("t", [{ id: 1n }]);
  assert.deepEqual([await table.getRteSpec(), await table.getRteStats()], [undefined, undefined]);
  await table.setUnenforcedPrimaryKey("id");
  await table.enableRte({ specType: "bucket", column: "id", numBuckets: 1 });
  await table.createIndex("id", { name: "buckets" });
  assert.equal((await table.getRteSpec()).maintainedIndexes, undefined);

  await table.mergeInsert("id").whenNotMatchedInsertAll().useRte(false).execute([{ id: 2n }]);
  await table.upsert([{ id: 3n }], { useRte: false });
  await table.upsert([{ id: 4n }], { useRte: true });
  assert.deepEqual(await sortedIds(table.query().useRte(false)), [1, 2, 3]);
  assert.equal(await table.get(4n, { useRte: false }), undefined);
  await assert.rejects(table.upsert([{ id: 5n }], { useLsm: true, useRte: false }), /same option/);

  await table.flushRte();
  const { tableShards } = await table.getRteStats(true);
  const { generations, ...rest } = (await table.getLsmStats()).buckets[0];
  assert.deepEqual(tableShards, [{ ...rest, sstables: generations }]);
  assert.deepEqual(Object.keys(tableShards[0].sstables[0].indexedRows), ["buckets"]);
  await table.compactRte();
  await table.upsert([{ id: 5n }]);
  assert.equal(await table.query().useRte(false).count(), 4);
  await table.checkpointRte();
  assert.equal(await table.query().useRte(false).count(), 5);
  await table.closeRteWriters();
  assert.equal((await table.getRteStats()).tableShards[0].owned, false);
  await table.disableRte();
  assert.equal(await table.getRteSpec(), undefined);
  await table.close();
});
