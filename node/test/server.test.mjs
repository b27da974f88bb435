// LanceDB's unmodified TypeScript client against `upwell serve`.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import * as lancedb from "@lancedb/lancedb";
import { Field, FixedSizeList, Float32, Int32, Schema, Utf8 } from "apache-arrow";
import { folder, ids, sortedIds, sortedRows } from "./support.mjs";

const command = process.env.UPWELL_COMMAND ?? "build/release/upwell";
const key = new Map([["lance-schema:unenforced-primary-key", "true"]]);
const schema = new Schema([
  new Field("id", new Int32(), false, key),
  new Field("title", new Utf8(), true),
  new Field("vector", new FixedSizeList(2, new Field("item", new Float32(), true)), true),
]);
const item = (id, title) => ({ id, title, vector: [id, 1] });

async function serve(context, path) {
  const keys = join(await folder(), "keys");
  await writeFile(keys, "secret\n");
  const flags = ["--listen", "127.0.0.1:0", "--api-key-file", keys];
  const stdio = ["ignore", "pipe", "inherit"];
  const server = spawn(command, ["serve", path, ...flags], { stdio });
  context.after(() => server.kill("SIGKILL"));
  for await (const line of createInterface(server.stdout)) {
    const hostOverride = line.split(" ").at(-1);
    const connect = (apiKey) => lancedb.connect("db://test", { apiKey, region: "x", hostOverride });
    return { server, connect };
  }
  throw new Error("the server did not start");
}

test("LanceDB's client sets a key, and searches several columns", async (context) => {
  const db = await (await serve(context, await folder())).connect("secret");
  const table = await db.createTable("t", [
    { id: 1n, a: "red hat", b: "wool" },
    { id: 2n, a: "coat", b: "hat" },
  ]);
  const metadata = { "lance-schema:unenforced-primary-key:position": "1" };
  await table.updateFieldMetadata([{ path: "id", metadata }]);
  await table.setLsmWriteSpec({ specType: "unsharded" });
  await table.add([{ id: 2n, a: "scarf", b: "hat" }]);
  assert.equal(await table.countRows(), 2);
  const boosted = (boosts) => new lancedb.MultiMatchQuery("hat", ["a", "b"], { boosts });
  assert.deepEqual(await ids(table.search(boosted([9, 1]))), [1, 2]);
  assert.deepEqual(await ids(table.search(boosted([1, 9]))), [2, 1]);
  assert.deepEqual(await ids(table.search("coat", "fts").useLsm(false)), [2]);
});

test("LanceDB's client works through the server", async (context) => {
  const path = await folder();
  const { server, connect } = await serve(context, path);
  await assert.rejects((await connect("guess")).tableNames(), /401/);
  const db = await connect("secret");

  const table = await db.createEmptyTable("items", schema);
  await assert.rejects(db.createEmptyTable("items", schema), /already exists/);
  await db.createTable("other", [{ a: 1 }]);
  assert.deepEqual(await db.tableNames(), ["items", "other"]);
  await db.dropTable("other");
  await assert.rejects(db.openTable("other"), /not found/);
  assert.deepEqual((await table.schema()).names, schema.names);

  await table.createIndex("title", { config: lancedb.Index.fts() });
  await table.createIndex("vector", { config: lancedb.Index.hnswSq() });
  await table.setLsmWriteSpec({ specType: "bucket", column: "id", numBuckets: 2 });
  assert.equal((await table.getLsmWriteSpec()).numBuckets, 2);

  await table.add([item(1, "red shoes"), item(2, "blue hat"), item(3, "red scarf")]);
  const upsert = (rows) =>
    table.mergeInsert("id").whenMatchedUpdateAll().whenNotMatchedInsertAll().execute(rows);
  await Promise.all([upsert([item(2, "green hat")]), upsert([item(4, "red hat")])]);
  const updated = await table.update({ where: "id = 1", values: { title: "shoes" } });
  assert.equal(updated.rowsUpdated, 1);
  await table.delete("id = 3");
  assert.deepEqual([await table.countRows(), await table.countRows("id > 1")], [3, 2]);

  await table.waitForIndex(["title_idx", "vector_idx"], 100);
  await table.prewarmIndex("title_idx");
  await table.prewarmData(["title"]);
  await assert.rejects(table.prewarmData(["colour"]), /colour/);
  assert.equal((await table.indexStats("vector_idx")).distanceType, "l2");
  assert.deepEqual(await ids(table.search([3.2, 1]).limit(2)), [4, 2]);
  assert.deepEqual(await ids(table.search([3.2, 1]).where("id < 4").limit(1)), [2]);
  assert.deepEqual(await sortedIds(table.search("hats", "fts")), [2, 4]);
  const match = (words) => new lancedb.MatchQuery(words, "title");
  const notRed = new lancedb.BooleanQuery([
    [lancedb.Occur.Must, match("hat")],
    [lancedb.Occur.MustNot, match("red")],
  ]);
  assert.deepEqual(await ids(table.search(notRed)), [2]);
  const hybrid = table.query().nearestTo([4, 1]).fullTextSearch("red");
  assert.deepEqual(await ids(hybrid.limit(2)), [4, 2]);
  await table.dropIndex("vector_idx");
  assert.deepEqual((await table.listIndices()).map((index) => index.name), ["title_idx"]);

  await table.flushLsm();
  await table.compactLsm();
  await table.checkpointLsm();
  assert.deepEqual((await table.getLsmStats()).buckets.flatMap((each) => each.generations), []);
  await table.addColumns([{ name: "twice", valueSql: "id * 2" }]);
  await table.alterColumns([{ path: "title", rename: "name" }]);
  await table.dropColumns(["vector"]);
  assert.equal((await table.stats()).numRows, 3);
  await assert.rejects(db.renameTable("items", "goods"), /not supported/);

  const served = await sortedRows(table.query());
  const plain = served.map(({ id, name, twice }) => [id, name, Number(twice)]);
  assert.deepEqual(plain, [[1, "shoes", 2], [2, "green hat", 4], [4, "red hat", 8]]);
  server.kill("SIGTERM");
  assert.deepEqual(await once(server, "exit"), [0, null]);
  const local = await (await lancedb.connect(path)).openTable("items");
  assert.deepEqual(await sortedRows(local.query().useLsm(false)), served);
});
