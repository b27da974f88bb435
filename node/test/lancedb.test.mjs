import assert from "node:assert/strict";
import { test } from "node:test";
import * as lancedb from "@lancedb/lancedb";
import * as upwell from "upwell";
import { scenarios } from "./scenarios.mjs";
import { folder, sortedRows } from "./support.mjs";

for (const [name, scenario] of Object.entries(scenarios)) {
  test(`as in LanceDB, ${name}`, async () => {
    const run = async (library) => scenario(library, await library.connect(await folder()));
    assert.deepEqual(await run(upwell), await run(lancedb));
  });
}

test("LanceDB reads a checkpoint", async () => {
  const path = await folder();
  const data = [{ id: 1n, title: "one" }, { id: 2n, title: "two" }];
  const table = await (await upwell.connect(path)).createTable("t", data, { primaryKey: "id" });
  await table.checkpointLsm();
  await table.close();
  const theirs = await (await lancedb.connect(path)).openTable("t");
  assert.deepEqual(await sortedRows(theirs.query().useLsm(false)), data);
});
