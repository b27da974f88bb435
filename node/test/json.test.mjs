import assert from "node:assert/strict";
import { test } from "node:test";
import * as lancedb from "@lancedb/lancedb";
import * as arrow from "apache-arrow";
import * as upwell from "upwell";
import { folder, sortedIds, sortedRows } from "./support.mjs";

const JSON_TYPE = new Map([["ARROW:extension:name", "arrow.json"]]);
const id = new arrow.Field("id", new arrow.Int32(), false);
const schema = new arrow.Schema([id, new arrow.Field("j", new arrow.Utf8(), true, JSON_TYPE)]);

const texts = async (query) => (await sortedRows(query)).map((row) => row.j);

test("JavaScript's values go into a JSON column, and LanceDB reads them", async () => {
  const path = await folder();
  const cases = [
    [{ b: [1, null, true], a: {}, gone: undefined }, '{"a":{},"b":[1,null,true]}'],
    [['q"\\\n\0é'], JSON.stringify(['q"\\\n\0é'])],
    [[0.1, 1e21, -2.5, 2n ** 63n], "[0.1,1e+21,-2.5,9223372036854775808]"],
    [new Map([["at", new Date(1709214300123)]]), '{"at":"2024-02-29T13:45:00.123Z"}'],
    ['{ "text": 1 }', '{"text":1}'],
    [7, "7"],
    [false, "false"],
    [null, null],
  ];
  const rows = cases.map(([j], id) => ({ id, j, s: { x: j } }));
  const expected = cases.map(([, j], id) => ({ id, j, s: { x: j } }));
  const db = await upwell.connect(path);
  const columns = "id int32 primary key, j json, s struct<x: json>";
  const table = await db.createTable("t", rows, { schema: columns });
  assert.deepEqual(await sortedRows(table.query()), expected);
  assert.equal((await table.schema()).fields[1].metadata.get("ARROW:extension:name"), "arrow.json");
  const invalid = [{ id: 8 }, { id: 9, j: "{oops" }];
  await assert.rejects(table.add(invalid), /column 'j', row 1: invalid JSON/);
  await assert.rejects(table.add([{ id: 9, j: [NaN] }]), /column 'j': JSON cannot hold NaN/);

  await table.update({ where: "id = 6", values: { j: { it: "it's" } } });
  expected[6].j = `{"it":"it's"}`;
  await table.checkpointLsm();
  await table.close();
  const theirs = await (await lancedb.connect(path)).openTable("t");
  assert.deepEqual(await sortedRows(theirs.query().useLsm(false)), expected);
  const filtered = theirs.query().useLsm(false).where("json_get_int(s.x, 'text') = 1");
  assert.deepEqual(await sortedIds(filtered), [4]);
});

test("LanceDB's JSON column is read, filtered and written", async () => {
  const path = await folder();
  const data = [{ id: 0, j: '{"n": 1, "tags": ["a"]}' }, { id: 1, j: '{"n": 2}' }];
  const theirs = await (await lancedb.connect(path)).createTable("t", data, { schema });
  const ours = await (await upwell.connect(path)).openTable("t");
  await ours.add([{ id: 2, j: { tags: ["a"], n: 3 } }]);
  await theirs.checkoutLatest();
  for (const table of [ours, theirs]) {
    const found = (where) => sortedIds(table.query().where(where));
    const expected = ['{"n":1,"tags":["a"]}', '{"n":2}', '{"n":3,"tags":["a"]}'];
    assert.deepEqual(await texts(table.query()), expected);
    assert.deepEqual(await found("json_array_contains(j, '$.tags', 'a')"), [0, 2]);
    assert.deepEqual(await found("json_get_int(j, 'n') > 1"), [1, 2]);
  }
  await ours.close();
});

test("a dictionary takes more values than its indices number", async () => {
  const path = await folder();
  const rows = Array.from({ length: 300 }, (_, id) => ({ id, c: `c${id}` }));
  const db = await upwell.connect(path);
  const columns = "id int32 primary key, c dictionary<int8, string>";
  const table = await db.createTable("t", rows, { schema: columns });
  await table.checkpointLsm();
  assert.deepEqual(await sortedRows(table.query()), rows);
  assert.equal((await table.getMany(rows.map((row) => row.id))).numRows, 300);
  await table.close();
  const theirs = await (await lancedb.connect(path)).openTable("t");
  assert.deepEqual(await sortedRows(theirs.query().useLsm(false)), rows);
});

test("a JSON path, a list and a struct's field can each have an index", async () => {
  const db = await upwell.connect(await folder());
  const columns = "id int32 primary key, j json, tags list<string>, s struct<x: int8>";
  const rows = [1, 2].map((id) => ({ id, j: { n: id }, tags: [`t${id}`], s: { x: id } }));
  const table = await db.createTable("t", rows, { schema: columns });
  await table.createIndex("j", { config: upwell.Index.btree({ path: "$.n" }) });
  await table.createIndex("tags", { config: upwell.Index.labelList() });
  await table.createIndex("s.x");
  const listed = (await table.listIndices()).map((i) => [i.name, i.indexType, ...i.columns]);
  assert.deepEqual(listed, [
    ["j.n_idx", "BTree", "j"],
    ["s.x_idx", "BTree", "s.x"],
    ["tags_idx", "LabelList", "tags"],
  ]);
  const where = "json_get_int(j, 'n') = 2 AND array_has(tags, 't2') AND s.x > 1";
  assert.equal(await table.countRows(where), 1);
  await table.close();
});
