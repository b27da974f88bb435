import assert from "node:assert/strict";
import { test } from "node:test";
import { connect } from "upwell";
import { rows } from "./support.mjs";

test("a float column rounds a number, and refuses a bigint that it would round", async () => {
  const db = await connect("memory://");
  const table = await db.createTable("t", [{ f: 16777217 }], { schema: "f float32" });
  await table.add([{ f: 0.5 }]);
  await table.update({ values: { f: 16777217 }, where: "f < 1" });
  for (const f of [16777217n, 10n ** 20n + 1n]) {
    await assert.rejects(table.add([{ f }]), /would round/);
    await assert.rejects(table.update({ values: { f } }), /would round/);
  }
  assert.deepEqual(await rows(table.query()), [{ f: 16777216 }, { f: 16777216 }]);
  await db.dropTable("t");
});
