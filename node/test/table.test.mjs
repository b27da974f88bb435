// What Upwell adds to LanceDB's interface.
import assert from "node:assert/strict";
import { readdir, rm } from "node:fs/promises";
import { test } from "node:test";
import * as arrow from "apache-arrow";
import { connect, Index, inspect, makeArrowTable, repair, rerankers, verify } from "upwell";
import { folder, ids, plain, sortedIds, sortedRows } from "./support.mjs";

async function keyed(schema = "id int64, title string, v vector(2)", options = {}) {
  const db = await connect(await folder(), { durability: "os", manualMaintenance: true });
  return db.createEmptyTable("t", schema, { primaryKey: "id", ...options });
}

test("keys are upserted, deleted and looked up", async () => {
  const table = await keyed();
  const big = 2n ** 63n - 1n;
  await table.upsert([{ id: big, title: "a" }, { id: 2, title: "b" }, { id: 2, title: "c" }]);
  await table.upsert([{ id: 2, v: new Float32Array([1, 2]) }], { partial: true });
  assert.deepEqual(plain(await table.get(2)), { id: 2n, title: "c", v: [1, 2] });
  assert.deepEqual(plain(await table.get(big, { select: ["title"] })), { title: "a" });
  await table.deleteKeys([big]);
  assert.equal(await table.get(big), undefined);
  assert.deepEqual((await table.lookup([big, 2, 3])).states, ["deleted", "live", "absent"]);
  const { ticket } = await table.apply([{ id: 2 }, { id: 4 }], [true, false], { noWait: true });
  await table.wait(ticket);
  await table.upsert([{ id: 9 }], { checkOnly: true });
  await table.upsert([]);
  assert.deepEqual(await ids(table.query()), [4]);
  assert.equal((await table.getMany([])).numRows, 0);
});

test("prewarming loads what is named, or everything", async () => {
  const table = await keyed();
  await table.upsert([{ id: 1, title: "red shoes", v: [1, 2] }]);
  await table.optimize();
  await table.createIndex("title", { config: Index.fts() });
  const [some, data] = [await table.prewarmData(["title"]), await table.prewarmData()];
  const index = await table.prewarmIndex("title_idx");
  assert.ok(index.bytes > 0 && some.bytes < data.bytes);
  assert.deepEqual(await table.prewarm(), { bytes: data.bytes + index.bytes, fetchedBytes: 0 });
  assert.deepEqual(await table.prewarm({ columns: ["title"] }), some);
  await assert.rejects(table.prewarm({ indexes: ["other"] }), { code: "not_found" });
  await assert.rejects(table.prewarm({ signal: AbortSignal.abort() }), { code: "cancelled" });
});

test("a compound key is an array in the key's order", async () => {
  const table = await keyed("id int32, shop string, n int8", { primaryKey: ["shop", "id"] });
  await table.upsert([{ id: 1, shop: "x", n: 7 }]);
  assert.equal((await table.get(["x", 1])).n, 7);
  await assert.rejects(table.get("x"), { code: "invalid" });
});

test("values survive as objects, as rows read back and as several Arrow batches", async () => {
  const schema = `id uint64, at timestamp[us], day date32, raw binary, tags list<string>,
    place struct<x float32, name string>, counts map<string, int32>, ok bool`;
  const at = Date.UTC(1969, 1, 3, 4, 5, 6, 789);
  const day = Date.UTC(2024, 1, 29);
  const row = { raw: [0, 255], tags: ["a\0b", null], place: { x: 0.5, name: "é" }, ok: false };
  const given = { ...row, at: new Date(at), day: new Date(day), raw: Buffer.from(row.raw) };
  const table = await keyed(schema);
  await table.upsert([{ ...given, id: 2n ** 64n - 1n, counts: new Map([["k", 1]]) }, { id: 0 }]);
  const expected = await sortedRows(table.query());
  assert.deepEqual(expected[1], { ...row, id: 2n ** 64n - 1n, at, day, counts: { k: 1 } });
  const whole = await table.toArrow();
  for (const data of [whole, whole.toArray(), whole.concat(whole), whole.batches[0]]) {
    const copy = await keyed(schema);
    await copy.upsert(data);
    await copy.upsert(whole.slice(0, 0));
    assert.deepEqual(await sortedRows(copy.query()), expected);
  }
  assert.equal(await table.countRows("at = ?", [new Date(at)]), 1);
});

test("a bad row or option writes nothing", async () => {
  const table = await keyed();
  const circular = { id: 1 };
  circular.title = circular;
  const bad = [{ id: 1.5 }, { id: 2n ** 70n }, { id: null }, { id: 1, v: [1] }, { id: 1, nope: 1 }];
  for (const row of [...bad, { id: 1, title: [] }, { id: 1, title: () => 1 }, circular, null]) {
    await assert.rejects(table.upsert([{ id: 7 }, row]), { name: "UpwellError", code: "invalid" });
  }
  const nullableId = new arrow.Schema([new arrow.Field("id", new arrow.Int64(), true)]);
  const halves = [1n, null].map((id) => makeArrowTable([{ id }], { schema: nullableId }));
  await assert.rejects(table.upsert(halves[0].concat(halves[1])), { code: "invalid" });
  const dropping = table.upsert([{ id: 1 }], { onBadVectors: "drop" });
  await assert.rejects(dropping, { code: "unsupported" });
  await assert.rejects(table.upsert([{ id: 1 }], { durability: "x" }), { code: "invalid" });
  await assert.rejects(table.apply([{ id: 1 }], []), { code: "invalid" });
  await assert.rejects(table.delete("true\0 AND false"), { code: "invalid" });
  await assert.rejects(table.search([]).toArray(), { code: "invalid" });
  await assert.rejects(connect(await folder(), { apiKey: "k" }), { code: "unsupported" });
  const config = Index.fts({ baseTokenizer: "ngram" });
  await assert.rejects(table.createIndex("id", { config }), { code: "unsupported" });
  await assert.rejects(table.query().limit(-1).toArray(), { code: "invalid" });
  assert.equal(await table.countRows(), 0);
});

test("a failed overwrite keeps the old table, and a failed create leaves none", async () => {
  for (const uri of [await folder(), "memory://"]) {
    const db = await connect(uri);
    await db.createTable("t", [{ id: 1 }]);
    const mixed = [{ id: 1 }, { id: "x" }];
    await assert.rejects(db.createTable("t", mixed, { mode: "overwrite" }), { code: "invalid" });
    await assert.rejects(db.createTable("u", mixed), { code: "invalid" });
    assert.deepEqual(await db.listTables(), { tables: ["t"] });
    assert.deepEqual(await ids((await db.openTable("t")).query()), [1]);
    await db.dropAllTables();
    await assert.rejects(db.openTable("t"), { code: "not_found" });
  }
});

test("rows move through the tiers, and plans read a generation", async () => {
  const lsmWriteSpec = {
    specType: "bucket",
    column: "id",
    numBuckets: 1,
    writerConfigDefaults: { durability: "os" },
  };
  const table = await keyed(undefined, { lsmWriteSpec });
  assert.deepEqual(await table.getLsmWriteSpec(), lsmWriteSpec);
  await table.upsert([{ id: 1, title: "old" }]);
  await table.flushLsm();
  await table.alterColumns([{ path: "title", rename: "name", dataType: new arrow.Utf8() }]);
  const [{ shardId, generations }] = (await table.getLsmStats()).buckets;
  const plan = await table.planGeneration(shardId, generations[0].generation);
  assert.match(plan.path, /mem_wal/);
  assert.equal(await plan.canFilter("id = ?", [1]), true);
  assert.equal(await plan.canFilter("name = ''"), false);
  const source = makeArrowTable([{ id: 1, title: "old", _tombstone: false }], {
    schema: plan.columns,
  });
  assert.equal((await plan.apply(source)).get(0).name, "old");
  await plan.close();

  await table.compactLsm();
  await table.upsert([{ id: 2 }]);
  assert.deepEqual(await ids(table.query().useLsm(false)), [1]);
  assert.deepEqual(await ids(table.query().freshOnly()), [2]);
  await table.unsetLsmWriteSpec();
  assert.deepEqual(await sortedIds(table.query()), [1, 2]);
  assert.equal((await table.stats()).numRows, 2);
  assert.ok((await table.optimize({ cleanupOlderThan: new Date() })).prune.oldVersionsRemoved > 0);
  assert.deepEqual((await verify(table.uri)).damage, []);
  const [file] = await readdir(`${table.uri}/data`);
  assert.match(await inspect(`${table.uri}/data/${file}`), /rows/);
});

test("repair says which keys a damaged file took", async () => {
  const table = await keyed();
  await table.upsert([{ id: 1 }]);
  await table.upsert([{ id: 2 }]);
  await table.flushLsm();
  const files = await readdir(table.uri, { recursive: true });
  await rm(`${table.uri}/${files.find((file) => /_gen_1\/data\/.+/.test(file))}`);
  await assert.rejects(repair(table.uri, { busyTimeoutMs: 0 }), { code: "busy" });
  await table.closeLsmWriters();
  assert.equal((await repair(table.uri, { dryRun: true })).directory, null);
  const { lossless, repairs } = await repair(table.uri);
  assert.equal(lossless, false);
  assert.deepEqual(repairs[0].lostKeys[1], { key: { id: 2 }, olderRowReturns: false });
  assert.deepEqual((await verify(table.uri)).damage, []);
  assert.equal(await table.countRows(), 0);
});

test("an index reports progress, can be cancelled and serves fresh rows", async () => {
  const table = await keyed();
  await table.upsert(Array.from({ length: 3000 }, (_, id) => ({ id, title: "x", v: [id, 0] })));
  await table.checkpointLsm();
  const stop = new AbortController();
  const stopped = table.createIndex("v", { signal: stop.signal });
  stop.abort();
  await assert.rejects(stopped, { code: "cancelled" });
  const reports = [];
  await table.createIndex("v", { config: Index.ivfPq(), onProgress: (...r) => reports.push(r) });
  assert.equal(reports.at(-1)[0], reports.at(-1)[1]);
  assert.equal((await table.indexStats("v_idx")).numIndexedRows, 3000);
  await table.upsert([{ id: -1, title: "fresh", v: [5.4, 0] }]);
  assert.deepEqual(await ids(table.search([5.3, 0]).limit(2)), [-1, 5]);
  const hybrid = table.search([9, 0]).fullTextSearch("fresh").limit(1);
  assert.deepEqual(await ids(hybrid.rerank(new rerankers.LinearCombinationReranker(1))), [9]);
  assert.deepEqual(await ids(hybrid.rerank(new rerankers.LinearCombinationReranker(0))), [-1]);
  assert.ok(JSON.parse(await hybrid.explainPlan()));
  await table.dropIndex("v_idx");
  assert.deepEqual(await table.listIndices(), []);
});

test("a time that was read can be assigned, and a table's own rows open it again", async () => {
  const db = await connect("memory://");
  const table = await db.createEmptyTable("t", "id int64, ts timestamp(us), d date32");
  await table.add([{ id: 1, ts: 1714564800000, d: 86400000 }]);
  const [{ ts, d }] = await table.query().toArray();
  await table.update({ values: { ts, d } });
  assert.equal(await table.countRows("ts = '2024-05-01T12:00:00' AND d = '1970-01-02'"), 1);

  await db.createTable("keyed", [{ id: 1 }], { primaryKey: "id" });
  const again = await db.createTable("keyed", [{ id: 2 }], { existOk: true });
  assert.deepEqual(await ids(again.query()), [1]);
});

test("large lists, which apache-arrow lacks, are read as lists", async () => {
  const db = await connect("memory://");
  const schema = "id int64, tags large_list<string>, s struct<l: large_list<int32>>";
  const written = [
    { id: 1, tags: ["a", null], s: { l: [7] } },
    { id: 2, tags: null, s: null },
  ];
  const table = await db.createTable("large", written, { schema, primaryKey: "id" });
  assert.deepEqual([...(await table.get(1)).tags], ["a", null]);
  await table.upsert(await table.query().toArrow());
  const [first, second] = await table.query().toArray();
  assert.deepEqual([[...first.s.l], second.tags, second.s], [[7], null, null]);
  assert.equal(String((await table.schema()).fields[1].type), "List<Utf8>");
  await db.dropTable("large");
});
