// Rows as people give them: with values left out, and with values that were read.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as arrow from "apache-arrow";
import { connect, makeArrowTable } from "upwell";
import { folder, sortedRows } from "./support.mjs";

const database = async () => connect(await folder(), { durability: "os" });
const merge = (table, rows) =>
  table.mergeInsert("id").whenMatchedUpdateAll().whenNotMatchedInsertAll().execute(rows);
const counts = (done) => [done.numInsertedRows, done.numUpdatedRows, done.numDeletedRows];

for (const primaryKey of ["id", undefined]) {
  test(`a merge changes only what each row names, with the key ${primaryKey}`, async () => {
    const schema = "id int32, a string, b string, s struct<x: int32, y: int32>";
    const table = await (await database()).createEmptyTable("t", schema, { primaryKey });
    await table.add([1, 2, 3].map((id) => ({ id, a: "a", b: "b", s: { x: 1, y: 2 } })));
    const done = await merge(table, [
      { id: 1, a: "X", s: { x: 5 } },
      { id: 2, a: undefined, b: "Q", s: { y: null } },
      { id: 4, b: "new" },
    ]);
    assert.deepEqual(counts(done), [1, 2, 0]);
    await merge(table, makeArrowTable([{ id: 3, s: { y: 9 } }]));
    await merge(table, [{ id: 3, a: null }]);
    assert.deepEqual(await sortedRows(table.query()), [
      { id: 1, a: "X", b: "b", s: { x: 5, y: 2 } },
      { id: 2, a: "a", b: "Q", s: { x: 1, y: null } },
      { id: 3, a: null, b: "b", s: { x: 1, y: 9 } },
      { id: 4, a: null, b: "new", s: null },
    ]);
  });
}

test("writes by key are counted, and a deletion carries only its key", async () => {
  const schema = "id int32, a string, b string not null";
  const table = await (await database()).createEmptyTable("t", schema, { primaryKey: "id" });
  const rows = [1, 2, 3, 3].map((id) => ({ id, b: "b" }));
  assert.deepEqual(counts(await table.upsert(rows)), [3, 1, 0]);
  assert.deepEqual(counts(await table.deleteKeys([3, 9])), [0, 0, 1]);
  const done = await table.apply([{ id: 1, a: "X" }, { id: 2 }], [false, true], { partial: true });
  assert.deepEqual(counts(done), [0, 1, 1]);
  assert.deepEqual(await sortedRows(table.query()), [{ id: 1, a: "X", b: "b" }]);
});

test("a decimal that was read is written back as the same number", async () => {
  const db = await database();
  const schema = "id int32, d decimal(9, 2), fine decimal(20, 5), l list<decimal256(50, 1)>";
  const table = await db.createEmptyTable("t", schema, { primaryKey: "id" });
  await table.upsert([{ id: 1, d: "-0.05", fine: "7", l: ["12.5"] }]);
  const row = await table.get(1);
  await table.upsert([row, { ...row, id: 2, d: row.fine, fine: row.d }]);
  await table.update({ where: "id = 1", values: { fine: row.l.get(0) } });
  assert.equal(await table.countRows("id = 1 AND d = -0.05 AND fine = 12.5 AND l[1] = 12.5"), 1);
  assert.equal(await table.countRows("id = 2 AND d = 7 AND fine = ?", [row.d]), 1);
  const copy = await db.createTable("copy", await table.query().toArray());
  assert.equal(await copy.countRows("d = -0.05 AND fine = 12.5 AND l[1] = 12.5"), 1);

  const unscaled = arrow.util.BN.decimal(new Uint32Array([150, 0, 0, 0]));
  await assert.rejects(table.upsert([{ id: 3, d: unscaled }]), /has no scale/);
  const own = await table.schema();
  assert.throws(() => makeArrowTable([{ id: 3, fine: row.d }], { schema: own }), /cannot convert/);
});

test("sets are lists, and a column may come late or need more than 64 bits", async () => {
  const rows = [{ id: 1 }, { id: 2, tags: new Set(["a", "b"]), big: 10n ** 20n }];
  const table = await (await database()).createTable("t", rows);
  assert.equal(await table.countRows("tags = ['a', 'b'] AND big = ?", [10n ** 20n]), 1);
});
