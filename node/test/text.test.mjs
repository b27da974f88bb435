// Text indexes and queries, held against LanceDB's.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as lancedb from "@lancedb/lancedb";
import * as upwell from "upwell";
import { folder, sortedIds, sortedRows } from "./support.mjs";

test("the language chooses the stop words, with or without stemming", async () => {
  const data = [{ id: 1, text: "die Katzen" }, { id: 2, text: "the Katze" }];
  for (const [options, expected] of [
    [{ language: "German" }, [[], [2], [1, 2]]],
    [{ language: "German", stem: false }, [[], [2], [2]]],
    [{ language: "German", stem: false, removeStopWords: false }, [[1], [2], [2]]],
  ]) {
    for (const library of [lancedb, upwell]) {
      const table = await (await library.connect(await folder())).createTable("t", data);
      await table.createIndex("text", { config: library.Index.fts(options) });
      const found = ["die", "the", "katze"].map((word) => sortedIds(table.search(word, "fts")));
      assert.deepEqual(await Promise.all(found), expected, JSON.stringify(options));
      await table.close();
    }
  }
});

test("of the columns that LanceDB indexed, the best one scores", async () => {
  const path = await folder();
  const theirs = await (await lancedb.connect(path)).createTable("t", [
    { id: 1, a: "red hat", b: "wool" },
    { id: 2, a: "red coat", b: "red hat" },
    { id: 3, a: "blue scarf", b: "silk hat" },
  ]);
  for (const column of "ab") await theirs.createIndex(column, { config: lancedb.Index.fts() });
  const ours = await (await upwell.connect(path)).openTable("t");
  const scores = async (library, table) => {
    const query = new library.MultiMatchQuery("red hat", ["a", "b"], { boosts: [2, 1] });
    return (await sortedRows(table.search(query))).map((row) => row._score.toFixed(4));
  };
  const expected = await scores(lancedb, theirs);
  assert.equal(expected.length, 3);
  assert.deepEqual(await scores(upwell, ours), expected);
  await ours.close();
});
