// One table that LanceDB's package and Upwell's both write.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import * as lancedb from "@lancedb/lancedb";
import { Field, FixedSizeList, Float32, Int32, Schema, Utf8 } from "apache-arrow";
import * as upwell from "upwell";
import { folder, sortedRows } from "./support.mjs";

const schema = new Schema([
  new Field("id", new Int32(), false),
  new Field("word", new Utf8(), true),
  new Field("vector", new FixedSizeList(2, new Field("item", new Float32(), true)), true),
]);
const range = (count) => [...Array(count).keys()];
const records = (keys, word) => keys.map((id) => ({ id, word, vector: [id, 1] }));
const batch = (keys, word) => lancedb.makeArrowTable(records(keys, word), { schema });
const each = (keys, word) => Object.fromEntries(keys.map((key) => [key, word]));
const BASE = each(range(6), "base");

/** Each key's word, having checked that no key repeats. */
async function words(query) {
  const found = await sortedRows(query);
  const byKey = Object.fromEntries(found.map(({ id, word }) => [id, word]));
  assert.equal(Object.keys(byKey).length, found.length);
  return byKey;
}

const merging = (table) => table.mergeInsert("id").whenMatchedUpdateAll().whenNotMatchedInsertAll();

/** The table "t" of a new folder. Our handles close with the test. */
class Shared {
  static async create(context, maker, keys = range(6)) {
    const shared = Object.assign(new Shared(), { context, path: await folder() });
    if (maker === "upwell") {
      const db = await upwell.connect(shared.path);
      await (await db.createTable("t", batch(keys, "base"), { primaryKey: "id" })).close();
      return shared;
    }
    const table = await (await lancedb.connect(shared.path)).createTable("t", batch(keys, "base"));
    await table.setUnenforcedPrimaryKey("id");
    if (maker === "lancedb") await table.setLsmWriteSpec({ specType: "unsharded" });
    return shared;
  }

  async ours(options = {}) {
    const db = await upwell.connect(this.path, { manualMaintenance: true, ...options });
    const table = await db.openTable("t");
    this.context.after(() => table.close());
    return table;
  }

  async theirs() {
    return (await lancedb.connect(this.path)).openTable("t");
  }

  /** LanceDB takes the shard, replays its WAL, adds the rows and flushes. */
  async lancedbFlush(keys, word) {
    const table = await this.theirs();
    await merging(table).execute(batch(keys, word));
    await table.closeLsmWriters();
  }

  /** Both sides read the model. LanceDB's readers see the SSTables, but never the WAL. */
  async expect(ours, model) {
    assert.deepEqual(await words(ours.query()), model);
    assert.deepEqual(await words((await this.theirs()).query()), model);
  }

  /** The model holds before and after a checkpoint, and is then all in the base table. */
  async settle(ours, model) {
    assert.deepEqual(await words(ours.query()), model);
    await ours.checkpointRte();
    await this.expect(ours, model);
    assert.deepEqual(await words((await this.theirs()).query().useLsm(false)), model);
    assert.deepEqual((await upwell.verify(join(this.path, "t.lance"))).damage, []);
  }
}

/** A test on a table that we made, and on one that LanceDB made. */
function onEither(name, body) {
  for (const maker of ["upwell", "lancedb"]) {
    test(`${name} (by ${maker})`, async (context) => body(await Shared.create(context, maker)));
  }
}

onEither("we replay LanceDB's WAL", async (table) => {
  const theirs = await table.theirs();
  await merging(theirs).execute(batch([1, 7], "first"));
  await merging(theirs).execute(batch([7, 8], "second"));
  const ours = await table.ours();
  assert.deepEqual(await words(ours.query().useLsm(false)), BASE);
  await table.settle(ours, { ...BASE, 1: "first", 7: "second", 8: "second" });
});

onEither("LanceDB replays our WAL", async (table) => {
  const ours = await table.ours();
  await ours.upsert(records([1, 7, 7, 9], "ours"));
  await ours.deleteKeys([2, 9]);
  await ours.close();
  assert.deepEqual(await words((await table.theirs()).query()), BASE);
  await table.lancedbFlush([8], "theirs");
  const model = { ...each([0, 3, 4, 5], "base"), 1: "ours", 7: "ours", 8: "theirs" };
  await table.expect(await table.ours(), model);
});

onEither("each side reads the other's SSTables", async (table) => {
  const model = { ...BASE };
  for (const turn of range(2)) {
    await table.lancedbFlush([turn, 5, 6, 10 + turn], `theirs ${turn}`);
    Object.assign(model, each([turn, 5, 6, 10 + turn], `theirs ${turn}`));
    const ours = await table.ours();
    await table.expect(ours, model);
    await ours.upsert(records([5, 20 + turn], `ours ${turn}`));
    await ours.deleteKeys([3, 6]);
    await ours.flushRte();
    Object.assign(model, each([5, 20 + turn], `ours ${turn}`));
    for (const key of [3, 6]) delete model[key];
    await table.expect(ours, model);
    await ours.close();
  }
  const ours = await table.ours();
  assert.deepEqual(await words(ours.query().useLsm(false)), BASE);
  await table.settle(ours, model);
});

onEither("we fence LanceDB's writer", async (table) => {
  const [theirs, ours] = [await table.theirs(), await table.ours()];
  await merging(theirs).execute(batch([6], "theirs"));
  await ours.upsert(records([7], "ours"));
  await assert.rejects(merging(theirs).execute(batch([8], "late")), /fenced/i);
  await table.settle(ours, { ...BASE, 6: "theirs", 7: "ours" });
});

onEither("LanceDB fences our writer", async (table) => {
  const ours = await table.ours();
  await ours.upsert(records([6], "ours"));
  await table.lancedbFlush([7], "theirs");
  await assert.rejects(ours.upsert(records([8], "late")), { code: "fenced" });
  await ours.close();
  await table.settle(await table.ours(), { ...BASE, 6: "ours", 7: "theirs" });
});

onEither("racing commits are all kept", async (table) => {
  const [theirs, ours] = [await table.theirs(), await table.ours()];
  const [theirKeys, ourKeys] = [100, 200].map((first) => range(15).map((i) => first + i));
  const adding = async () => {
    for (const key of theirKeys) await theirs.add(batch([key], "theirs"));
  };
  const compacting = async () => {
    for (const key of ourKeys) {
      await ours.upsert(records([key], "ours"));
      await ours.checkpointRte();
    }
  };
  await Promise.all([adding(), compacting()]);
  await table.settle(ours, { ...BASE, ...each(theirKeys, "theirs"), ...each(ourKeys, "ours") });
});

/** Writes keys 1 to 4 and 7 in the base table, in each way that LanceDB has. */
async function writeWithLancedb(table) {
  const theirs = await table.theirs();
  await theirs.update({ where: "id = 1", values: { word: "updated" } });
  await theirs.delete("id = 2");
  await theirs.add(batch([3, 7], "added"));
  await merging(theirs).useLsm(false).execute(batch([4], "merged"));
}

for (const tier of ["WAL", "SSTable"]) {
  onEither(`LanceDB's later write wins over our ${tier}`, async (table) => {
    const ours = await table.ours();
    await ours.upsert(records([1, 2, 3, 4, 5, 7, 8], "ours"));
    if (tier === "SSTable") await ours.flushRte();
    await writeWithLancedb(table);
    assert.equal((await ours.get(1)).word, "updated");
    const written = { 1: "updated", 3: "added", 4: "merged", 7: "added" };
    await table.settle(ours, { 0: "base", 5: "ours", 8: "ours", ...written });
  });
}

onEither("our later write wins", async (table) => {
  const ours = await table.ours();
  await ours.upsert(records([1, 2], "first"));
  await writeWithLancedb(table);
  await ours.upsert(records([1, 2, 3], "last"));
  await ours.deleteKeys([7]);
  await table.settle(ours, { ...BASE, ...each([1, 2, 3], "last"), 4: "merged" });
});

onEither("LanceDB's optimize changes nothing", async (table) => {
  const ours = await table.ours();
  await ours.upsert(records([1, 7], "older"));
  await ours.checkpointRte();
  await ours.upsert(records([1, 7], "ours"));
  await ours.deleteKeys([2]);
  const theirs = await table.theirs();
  await theirs.add(batch([9], "added"));
  const { compaction, prune } = await theirs.optimize({ cleanupOlderThan: new Date() });
  assert.ok(compaction.fragmentsRemoved > 0 && prune.oldVersionsRemoved > 0);
  await table.settle(ours, { ...each([0, 3, 4, 5], "base"), 1: "ours", 7: "ours", 9: "added" });
});

onEither("checkoutLatest shows LanceDB's writes before the interval is over", async (table) => {
  const ours = await table.ours({ readOnly: true, readConsistencyInterval: 3600 });
  assert.deepEqual(await words(ours.query()), BASE);
  await (await table.theirs()).add(batch([6], "added"));
  await table.lancedbFlush([7], "flushed");
  assert.deepEqual(await words(ours.query()), BASE);
  await ours.checkoutLatest();
  assert.deepEqual(await words(ours.query()), { ...BASE, 6: "added", 7: "flushed" });
});

test("LanceDB's searches find our flushed rows after we enable", async (context) => {
  const table = await Shared.create(context, "lancedb, with no spec", range(300));
  const indexing = await table.theirs();
  await indexing.createIndex("vector", { config: lancedb.Index.ivfFlat({ numPartitions: 1 }) });
  await indexing.createIndex("word", { config: lancedb.Index.fts() });
  const ours = await table.ours();
  await ours.enableRte({ specType: "unsharded" });
  await ours.upsert(records([7, 500], "fresh"));
  await ours.deleteKeys([8]);
  for (const step of ["flushRte", "checkpointRte"]) {
    await ours[step]();
    const theirs = await table.theirs();
    assert.deepEqual(await words(theirs.search([499, 1]).limit(1)), { 500: "fresh" }, step);
    assert.deepEqual(await words(theirs.search([8, 1]).limit(2)), { 7: "fresh", 9: "base" }, step);
    // On any table with a write spec, LanceDB needs to be told the column.
    const matches = theirs.search("fresh", "fts", "word");
    assert.deepEqual(await words(matches), each([7, 500], "fresh"), step);
  }
});
