// The scenarios that every front end runs (tests/scenarios).
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { URL } from "node:url";
import { connect, Index } from "upwell";
import { folder, rows } from "./support.mjs";

const file = new URL("../../tests/scenarios/scenarios.json", import.meta.url);
const spelled = (row) => JSON.stringify(row, (_, v) => (typeof v === "bigint" ? Number(v) : v));

function steps(db) {
  let table;
  return {
    async create({ schema, key, rows, mode }) {
      const how = mode === "exist_ok" ? { existOk: true } : { mode };
      table = await db.createTable("t", rows, { schema, primaryKey: key, ...how });
    },
    add: ({ rows }) => table.add(rows),
    merge({ rows, update, insert, update_if: where }) {
      let merge = table.mergeInsert("id");
      if (update) merge = merge.whenMatchedUpdateAll({ where });
      if (insert) merge = merge.whenNotMatchedInsertAll();
      return merge.execute(rows);
    },
    update: ({ set, where }) => table.update({ valuesSql: set, where }),
    delete: ({ where }) => table.delete(where),
    index({ column, language, stem, ascii_folding: asciiFolding, ...step }) {
      const { remove_stop_words: removeStopWords, lower_case: lowercase } = step;
      const options = { language, stem, removeStopWords, lowercase, asciiFolding };
      return table.createIndex(column, { config: Index.fts(options) });
    },
    tag: async ({ name }) => (await table.tags()).create(name, await table.version()),
    async restore({ tag }) {
      await table.checkout(tag);
      await table.restore();
    },
    version: async ({ expect }) => assert.equal(await table.version(), expect),
    async query({ select, where, text, near, limit, expect }) {
      const query = (text ?? near) ? table.search(text ?? near) : table.query();
      if (where) query.where(where);
      if (limit) query.limit(limit);
      const found = await rows(query.select(select));
      const cells = found.map((row) => select.map((name) => row[name]));
      assert.deepEqual(cells.map(spelled).sort(), expect.map(spelled).sort(), text ?? where);
    },
    close: () => table.close(),
  };
}

for (const scenario of JSON.parse(await readFile(file, "utf8"))) {
  test(scenario.name, async () => {
    const make = steps(await connect(await folder()));
    for (const step of scenario.steps) {
      const made = make[step.do](step);
      await (step.refused ? assert.rejects(made, new RegExp(step.refused)) : made);
    }
    await make.close();
  });
}
