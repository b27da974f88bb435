// What could change an answer is honoured or refused: options, and a table's embedding functions.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as lancedb from "@lancedb/lancedb";
import { Float32, Int32, Utf8 } from "apache-arrow";
import * as upwell from "upwell";
import { folder, ids, sortedIds, sortedRows } from "./support.mjs";

const ROWS = [
  { id: 1, a: "red hat", b: "wool", vector: [1, 0] },
  { id: 2, a: "red coat", b: "hat", vector: [2, 0] },
];

test("an unknown option is refused whatever its value", async () => {
  const db = await upwell.connect(await folder());
  const table = await db.createTable("t", ROWS, { primaryKey: "id" });
  const before = await sortedRows(table.query());
  const merge = table.mergeInsert("id");
  const calls = [
    (given) => upwell.connect("memory://", given),
    (given) => upwell.connect({ uri: "memory://" }, given),
    (given) => upwell.repair(table.uri, given),
    (given) => upwell.inspect(table.uri, given),
    (given) => db.openTable("t", given),
    (given) => db.createTable("u", ROWS, given),
    (given) => table.add(ROWS, given),
    (given) => table.get(1, given),
    (given) => table.update({ values: { a: "" } }, given),
    (given) => table.enableRte({ specType: "unsharded", ...given }),
    (given) => table.addColumns([{ name: "c", valueSql: "1", ...given }]),
    (given) => table.query().toArray(given),
    (given) => table.query().orderBy({ columnName: "id", ...given }).toArray(),
    (given) => merge.whenMatchedUpdateAll(given).execute(ROWS),
    (given) => merge.whenNotMatchedBySourceDelete(given).execute(ROWS.slice(1)),
  ];
  for (const call of calls) {
    for (const stranger of [false, 0, "", null]) {
      await assert.rejects(async () => call({ stranger }), /option 'stranger'/, String(call));
    }
  }
  assert.deepEqual(await sortedRows(table.query()), before);
  await table.close();
});

test("a target recall is a share", async () => {
  const table = await (await upwell.connect("memory://")).createTable("t", ROWS);
  const near = () => table.search([2, 0]);
  for (const search of [near, () => near().fullTextSearch("coat", { columns: "a" })]) {
    for (const recall of [0.5, 0.99, 1]) {
      assert.deepEqual(await ids(search().targetRecall(recall)), [2, 1]);
    }
    for (const recall of [0, -0.5, 1.01, NaN]) {
      await assert.rejects(search().targetRecall(recall).toArray(), /targetRecall/);
    }
  }
  await table.close();
});

test("a known option is not dropped", async () => {
  const db = await upwell.connect("memory://");
  const table = await db.createTable("t", ROWS);
  const match = (options) => new upwell.MatchQuery("red hat", "a", options);
  const rrf = await upwell.rerankers.RRFReranker.create();
  const storageOptions = { newTableEnableStableRowIds: "true" };
  for (const [words, refused] of [
    [/as { where }/, () => table.mergeInsert("id").whenNotMatchedBySourceDelete("id > 1")],
    [/its own columns/, () => table.search(match(), "fts", "b").toArray()],
    [/'operator' must be/, () => table.search(match({ operator: "XOR" })).toArray()],
    [/above 0/, () => table.search(match({ boost: 0 })).toArray()],
    [/fuzziness/, () => table.search(match({ fuzziness: null })).toArray()],
    [/occur must be/, () => new upwell.BooleanQuery([["NEVER", match()]])],
    [/not hybrid/, () => table.search([1, 0]).rerank(rrf).toArray()],
    [/nothing to read/, () => table.get(1, { freshOnly: true, useLsm: false })],
    [/StableRowIds/, () => db.createTable("u", ROWS, { storageOptions })],
    [/namespace/, () => db.createTable({ name: "u", data: ROWS }, ["a"])],
    [/that primary key/, () => db.createTable("t", ROWS, { primaryKey: "id", existOk: true })],
  ]) {
    await assert.rejects(async () => refused(), words);
  }
  assert.deepEqual(await ids(table.search(match({ operator: "and" }))), [1]);
  assert.equal((await table.update({ values: { a: "" } }, { where: "id = 1" })).rowsUpdated, 1);
  for (let i = 0; i < 2; i++) {
    await db.createTable("keyed", ROWS, { primaryKey: ["b", "id"], existOk: true });
  }
});

test("any Lance reader sees a new table's rows", async () => {
  const path = await folder();
  const db = await upwell.connect(path, { durability: "async" });
  const table = await db.createTable("t", [...ROWS, ...ROWS], { primaryKey: "id" });
  const theirs = await (await lancedb.connect(path)).openTable("t");
  assert.deepEqual(await sortedIds(theirs.query().useLsm(false)), [1, 2]);
  await table.close();
});

class Length extends lancedb.embedding.TextEmbeddingFunction {
  ndims = () => 2;
  embeddingDataType = () => new Float32();
  generateEmbeddings = async (texts) => texts.map((text) => [text.length, 1]);
}
lancedb.embedding.register("length")(Length);

test("a column that LanceDB embeds is never left null or stale", async () => {
  const [path, length] = [await folder(), new Length()];
  const columns = { text: length.sourceField(new Utf8()), vector: length.vectorField() };
  const schema = lancedb.embedding.LanceSchema({ id: new Int32(), ...columns });
  await (await lancedb.connect(path)).createTable("t", [{ id: 1, text: "red hat" }], { schema });

  const table = await (await upwell.connect(path)).openTable("t");
  await table.setUnenforcedPrimaryKey("id");
  await table.enableRte({ specType: "unsharded" });
  const named = /'vector' holds the embedding of 'text' by the function 'length'/;
  await assert.rejects(table.add([{ id: 2, text: "new" }]), named);
  await assert.rejects(table.upsert([{ id: 1, text: "changed" }], { partial: true }), /stale/);
  await assert.rejects(table.update({ values: { text: "changed" } }), /stale/);
  await table.add([{ id: 2, text: "hat", vector: [3, 1] }]);

  await assert.rejects(table.search("hat").toArray(), /would embed this text.*"fts"/);
  assert.deepEqual(await sortedIds(table.search("hat", "fts")), [1, 2]);
  assert.deepEqual(await ids(table.search(new upwell.MatchQuery("red", "text"))), [1]);
  assert.deepEqual(await ids(table.search("red").nearestTo([7, 1])), [1, 2]);
  await table.close();
});
