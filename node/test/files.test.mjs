// Tables that are replaced, files that are cut short, and results of several batches.
import assert from "node:assert/strict";
import { readdir, rename, symlink, truncate, unlink } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { connect } from "upwell";
import { folder, rows } from "./support.mjs";

const options = { durability: "os", log() {} };

async function make(data) {
  const db = await connect(await folder(), options);
  await (await db.createTable("t", data, { primaryKey: "id" })).close();
  return db.uri;
}

/** Each gives the folder of tables, and what puts the new table at the old one's path. */
const ways = {
  async "a moved table"(old, next) {
    const replace = async () => {
      await rename(join(old, "t.lance"), join(old, "kept.lance"));
      await rename(join(next, "t.lance"), join(old, "t.lance"));
    };
    return [old, replace];
  },
  async "a moved folder"(old, next) {
    return [old, () => rename(old, `${old}-kept`).then(() => rename(next, old))];
  },
  async "a link"(old, next) {
    const link = `${old}-link`;
    await symlink(old, link);
    return [link, () => unlink(link).then(() => symlink(next, link))];
  },
};

for (const [name, way] of Object.entries(ways)) {
  test(`after ${name}, the new table is opened and the old one refuses writes`, async () => {
    const made = await Promise.all(["old", "new"].map((word) => make([{ id: 1, word }])));
    const [uri, replace] = await way(...made);
    const db = await connect(uri, options);
    const old = await db.openTable("t");
    await old.upsert([{ id: 2, word: "before" }]);
    await replace();
    const table = await db.openTable("t");
    await assert.rejects(old.upsert([{ id: 3, word: "refused" }]), /replaced/);
    await table.upsert([{ id: 4, word: "after" }]);
    const found = await rows(table.query());
    assert.deepEqual(found.map((row) => row.word).sort(), ["after", "new"]);
  });
}

test("a file that is cut short gives an error, and the process lives", async () => {
  const uri = await make(Array.from({ length: 20_000 }, (_, id) => ({ id })));
  const table = await (await connect(uri, options)).openTable("t");
  await table.checkpointLsm();
  assert.equal(await table.countRows("id % 2 = 1"), 10_000);
  const data = join(uri, "t.lance", "data");
  for (const file of await readdir(data)) await truncate(join(data, file), 1000);
  await assert.rejects(table.countRows("id % 2 = 1"), { code: "corrupt", message: /cut short/ });
});

test("a result of several batches comes whole", async () => {
  const data = Array.from({ length: 80 }, (_, id) => ({ id, body: `${id % 10}`.repeat(1e6) }));
  const table = await (await connect(await make(data), options)).openTable("t");
  const backwards = data.toReversed();
  const sorted = table.query().orderBy([{ columnName: "id", ascending: false }]);
  const keys = backwards.map((row) => row.id);
  for (const found of [await table.getMany(keys), await sorted.toArrow()]) {
    assert.ok(found.batches.length > 1);
    assert.deepEqual(Array.from(found.getChild("id"), Number), keys);
    assert.ok(backwards.every((row, at) => found.getChild("body").get(at) === row.body));
  }
});
