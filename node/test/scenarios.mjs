// Programs written for LanceDB. Each is given a library and a connection, and returns what it saw.
import { createRequire } from "node:module";
import { ids, plain, rows, sortedIds, sortedRows } from "./support.mjs";

// LanceDB is CommonJS, so Upwell's ESM build gets these as objects of another apache-arrow.
const arrow = createRequire(import.meta.url)("apache-arrow");

const TITLES = ["red running shoes", "blue suede shoes", "red hat", "green wool scarf for winter"];
const item = (id, price = id * 10) => ({
  id: BigInt(id),
  title: TITLES[id % 4],
  price,
  vector: [id, (id * id) % 7, 1],
});
const schema = () =>
  new arrow.Schema([
    new arrow.Field("id", new arrow.Int64(), false),
    new arrow.Field("title", new arrow.Utf8(), true),
    new arrow.Field("price", new arrow.Float64(), true),
    new arrow.Field(
      "vector",
      new arrow.FixedSizeList(3, new arrow.Field("item", new arrow.Float32(), true)),
      true,
    ),
  ]);
const items = (db, count = 8) =>
  db.createTable("items", Array.from({ length: count }, (_, id) => item(id)), { schema: schema() });
const columns = ({ fields }) => fields.map((f) => `${f.name} ${f.type} ${f.nullable}`);
const fails = (promise) => promise.then(() => false).catch(() => true);
const upsert = (table) => table.mergeInsert("id").whenMatchedUpdateAll().whenNotMatchedInsertAll();
const scored = async (query, score) =>
  (await query.toArray()).map((row) => [row.id, row[score].toFixed(3)]);

export const scenarios = {
  async "tables are made, listed and dropped"(_, db) {
    for (const name of ["b", "a", "c"]) await db.createTable(name, [{ id: 1 }]);
    const seen = [await db.tableNames(), await db.tableNames({ startAfter: "a", limit: 1 })];
    seen.push(await fails(db.createTable("a", [{ id: 2 }])), await fails(db.openTable("z")));
    seen.push(await rows((await db.createTable("a", [{ id: 2 }], { existOk: true })).query()));
    seen.push(await rows((await db.createTable("a", [{ x: "y" }], { mode: "overwrite" })).query()));
    await db.dropTable("b");
    const table = await db.openTable("c");
    table.close();
    return [seen, await db.tableNames(), table.isOpen(), await fails(table.countRows())];
  },

  async "types are inferred"(_, db) {
    const row = { id: 1n, n: 1.5, s: "é", b: true, vector: [1, 2], tags: ["a"], at: { x: 1 } };
    const table = await db.createTable("t", [row, { ...row, id: 2n, s: null }]);
    return [columns(await table.schema()), await sortedRows(table.query())];
  },

  async "rows are added, updated and deleted"(lib, db) {
    const table = await items(db);
    await table.add(lib.makeArrowTable([item(8)], { schema: schema() }));
    const counts = [
      (await table.update({ where: "id = 1", values: { title: "it's", vector: [9, 9, 9] } }))
        .rowsUpdated,
      (await table.update({ where: "id > 5", valuesSql: { price: "price + 1" } })).rowsUpdated,
      (await table.update({ price: "0" }, { where: "id = 2" })).rowsUpdated,
      (await table.delete("id IN (3, 4)")).numDeletedRows,
      await table.countRows("price > 20"),
    ];
    const before = await sortedRows(table.query());
    const version = await table.version();
    counts.push((await table.add([item(20)], { mode: "overwrite" })).version - version);
    return [counts, before, await rows(table.query())];
  },

  async "merges follow their clauses"(_, db) {
    const table = await items(db, 4);
    const counts = (r) => [r.numInsertedRows, r.numUpdatedRows, r.numDeletedRows];
    const first = await upsert(table).execute([item(1, 99), item(9)]);
    const second = await table
      .mergeInsert("id")
      .whenMatchedUpdateAll({ where: "target.price < source.price" })
      .whenNotMatchedBySourceDelete({ where: "id > 2" })
      .execute([item(1, 5), item(2, 50)]);
    return [counts(first), counts(second), await sortedRows(table.query())];
  },

  async "queries filter, order and stream"(_, db) {
    const table = await items(db);
    const ordered = table.query().orderBy({ columnName: "price", ascending: false });
    const streamed = [];
    for await (const batch of table.query().select("id")) streamed.push(...plain(batch.toArray()));
    return [
      await ids(ordered.where("id > 1").where("id < 7").offset(1).limit(3)),
      await rows(table.query().where("id = 3").select({ twice: "price * 2", id: "id" })),
      columns(await table.query().select(["title", "id"]).outputSchema()),
      await sortedIds(table.takeOffsets([5, 2])),
      await sortedIds(table.takeRowIds([1n, 3n])),
      streamed,
    ];
  },

  async "vectors are searched"(_, db) {
    const table = await items(db, 20);
    const near = () => table.vectorSearch([3.1, 2.2, 1]);
    return [
      await scored(near(), "_distance"),
      await scored(near().distanceType("cosine").where("id > 4").limit(3), "_distance"),
      await scored(near().distanceType("dot").limit(3), "_distance"),
      await ids(near().where("id > 3").postfilter().limit(3)),
      await ids(near().distanceRange(1, 10).nprobes(5)),
      await sortedIds(near().addQueryVector([19, 4, 1]).limit(1)),
    ];
  },

  async "text is searched"(lib, db) {
    const table = await items(db, 4);
    await table.createIndex("title", { config: lib.Index.fts({ withPosition: true }) });
    const match = (words, options) => new lib.MatchQuery(words, "title", options);
    const without = new lib.BooleanQuery([
      [lib.Occur.Must, match("shoes")],
      [lib.Occur.MustNot, match("red")],
    ]);
    return [
      await scored(table.search("red shoe run", "fts").limit(1), "_score"),
      await sortedIds(table.search("shoes")),
      await ids(table.search(match("red shoes", { operator: lib.Operator.And }))),
      await ids(table.search(match("scerf", { fuzziness: 1 }))),
      await ids(table.search(new lib.PhraseQuery("suede shoes", "title"))),
      await ids(table.search(without)),
      await scored(
        table
          .query()
          .nearestTo([2, 4, 1])
          .fullTextSearch("hat")
          .rerank(await lib.rerankers.RRFReranker.create())
          .limit(1),
        "_relevance_score",
      ).then((hits) => hits.map(([id]) => id)),
      (await table.listIndices()).map((index) => [index.name, index.indexType, index.columns]),
    ];
  },

  async "columns change and old versions stay readable"(_, db) {
    const table = await items(db, 2);
    const version = await table.version();
    await table.addColumns([{ name: "twice", valueSql: "price * 2" }]);
    await table.addColumns(new arrow.Field("note", new arrow.Utf8(), true));
    await table.alterColumns([{ path: "title", rename: "name" }]);
    await table.dropColumns(["vector"]);
    await table.checkout(version);
    const old = [await sortedRows(table.query()), await fails(table.delete("true"))];
    await table.checkoutLatest();
    await table.optimize();
    return [old, await sortedRows(table.query())];
  },

  async "versions are listed and tagged"(_, db) {
    const table = await items(db, 3);
    const [first, tags] = [await table.version(), await table.tags()];
    await table.delete("id = 0");
    await tags.create("stock-1.0", first);
    await tags.create("latest", first);
    await tags.update("latest", first + 1);
    const seen = (await table.listVersions())
      .slice(-2)
      .map((v) => [v.version - first, v.metadata.total_rows, Date.now() - v.timestamp < 3_600_000]);
    await table.checkout("stock-1.0");
    await tags.create("seen", await table.version());
    seen.push(await sortedIds(table.query()), (await tags.getVersion("seen")) - first);
    await table.checkoutLatest();
    await tags.delete("seen");
    seen.push(await fails(table.checkout("seen")), await fails(tags.delete("seen")));
    seen.push(await fails(tags.create("latest", first)), await fails(tags.getVersion("toString")));
    const listed = Object.entries(await tags.list());
    return [seen, listed.map(([name, tag]) => [name, tag.version - first]).sort()];
  },

  async "the LSM path takes upserts"(_, db) {
    const table = await items(db, 3);
    await table.setUnenforcedPrimaryKey("id");
    const none = await table.getLsmWriteSpec();
    await table.setLsmWriteSpec({ specType: "bucket", column: "id", numBuckets: 1 });
    const { specType, column, numBuckets } = await table.getLsmWriteSpec();
    const { numRows } = await upsert(table).execute([item(1, 99), item(5)]);
    const seen = [await sortedRows(table.query()), await sortedRows(table.query().useLsm(false))];
    await table.closeLsmWriters();
    return [none ?? null, specType, column, numBuckets, numRows, seen];
  },
};
