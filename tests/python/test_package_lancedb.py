"""Each scenario runs unchanged on lancedb and on upwell, and must give equal results."""

import asyncio
import importlib
from datetime import datetime

import lancedb
import numpy as np
import pandas as pd
import peer
import polars as pl
import pyarrow as pa
import pytest

import upwell

WORDS = ["red shoes", "blue shoes for running", "red hat", "green running coat", "old red red car"]
VECTORS = np.random.default_rng(1).random((300, 8), np.float32)
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def part(package, name):
    return importlib.import_module(f"{package.__name__}.{name}")


def item(key, **changes):
    row = {"id": key, "title": WORDS[key % 5], "price": key * 1.5, "vector": VECTORS[key].tolist()}
    return row | changes


def shop(db, count=20):
    return db.create_table("items", [item(key) for key in range(count)])


def contents(table):
    return sorted(table.search().to_list(), key=lambda row: row["id"])


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [comparable(each) for each in value]
    return value


def approximately(value):
    if isinstance(value, dict):
        return {key: approximately(each) for key, each in value.items()}
    if isinstance(value, list):
        return [approximately(each) for each in value]
    return pytest.approx(value, rel=1e-4, abs=1e-5) if isinstance(value, float) else value


@scenario
def tables(package, db):
    table = shop(db)
    yield table.name, table.schema, len(table), table.head(2).to_pylist()
    schema = pa.schema([("id", pa.int32()), ("vector", package.vector(2))])
    yield db.create_table("empty", schema=schema).to_arrow()
    yield db.create_table("empty", schema=schema, exist_ok=True).count_rows()
    yield db.list_tables().tables, db.list_tables(limit=1).tables, db["items"].count_rows()
    with pytest.raises(ValueError):
        shop(db)
    with pytest.raises(ValueError):
        db.open_table("absent")
    yield contents(db.create_table("items", [{"id": 1}], mode="overwrite"))
    db.drop_table("items")
    db.drop_table("items", ignore_missing=True)
    yield db.list_tables().tables


@scenario
def inputs(package, db):
    table = shop(db, 1)
    table.add(pd.DataFrame([item(1), item(2, vector=VECTORS[2])], index=[7, 9]))
    table.add(pl.DataFrame([item(3)]))
    table.add(pa.Table.from_pylist([item(4)]).select(["vector", "price", "title", "id"]))
    table.add(pa.RecordBatch.from_pylist([item(key)]) for key in (5, 6))
    table.add([item(7, vector=VECTORS[7], title=None)])
    yield contents(table)
    yield table.to_pandas().shape, table.to_polars().collect().shape
    before = table.version
    yield table.add([item(8)], mode="overwrite").version - before, contents(table)


@scenario
def changes(package, db):
    table = shop(db)
    first = table.version
    yield table.add([item(20)]).version - first
    yield table.update(where="id < 3", values={"title": "it's new", "price": 2.5}).rows_updated
    yield table.update(where="id = 4", values={"vector": [0.5] * 8}).rows_updated
    yield table.update(values_sql={"price": "price * 2"}).rows_updated
    yield table.delete("id IN (5, 6, 99)").num_deleted_rows
    yield contents(table)
    table.checkout(first)
    yield contents(table)
    table.checkout_latest()
    table.optimize()
    yield contents(table), table.count_rows("price > 20"), table.stats()["num_rows"]


@scenario
def versions_and_tags(package, db):
    table = shop(db, 3)
    first = table.version
    table.delete("id = 0")
    table.tags.create("stock-1.0", first)
    table.tags.create("latest", first)
    table.tags.update("latest", table.version)
    yield {name: tag["version"] - first for name, tag in table.tags.list().items()}
    for version in table.list_versions()[-2:]:
        age = datetime.now() - version["timestamp"]
        yield version["version"] - first, version["metadata"]["total_rows"], age.days
    table.checkout("stock-1.0")
    table.tags.create("seen", table.version)
    yield contents(table), table.tags.get_version("seen") - first
    table.checkout_latest()
    table.tags.delete("seen")
    for refused in (table.checkout, table.tags.delete, table.tags.get_version):
        with pytest.raises((ValueError, RuntimeError), match="seen"):
            refused("seen")
    with pytest.raises((ValueError, RuntimeError), match="latest"):
        table.tags.create("latest", first)
    yield sorted(table.tags.list()), len(table)


@scenario
def merges(package, db):
    table = shop(db, 6)

    def merge():
        return table.merge_insert("id")

    for builder, rows in [
        (
            merge().when_matched_update_all().when_not_matched_insert_all(),
            [item(5, price=0.0), item(6)],
        ),
        (merge().when_not_matched_insert_all(), [item(0, price=9.0), item(7)]),
        (
            merge().when_matched_update_all(where="target.price < source.price"),
            [item(1, price=9.0), item(2, price=0.0)],
        ),
        (merge().when_matched_update_all(), pa.table({"id": [3], "price": [8.0]})),
        (merge().when_matched_update_all().when_not_matched_by_source_delete("id > 4"), [item(6)]),
    ]:
        done = builder.execute(rows)
        yield done.num_inserted_rows, done.num_updated_rows, done.num_deleted_rows, done.num_rows
        yield contents(table)


@scenario
def scans(package, db):
    table = shop(db)
    yield table.search().where("price > 6").where("id < 9 OR id = 15").select(["id"]).to_list()
    yield table.search().select({"twice": "id * 2"}).limit(3).offset(2).to_list()
    order = part(package, "query").ColumnOrdering(column_name="price", ascending=False)
    yield table.search().order_by([order]).limit(3).to_list()
    yield table.search().to_batches(7).read_all().to_pylist()
    ids = table.search().with_row_id(True).limit(3).to_arrow()["_rowid"].to_pylist()
    yield ids, table.take_row_ids(ids).to_list(), table.take_offsets([4]).select(["id"]).to_list()


@scenario
def vector_search(package, db):
    table, near = shop(db, 300), VECTORS[299] + 0.1
    for metric in ("l2", "cosine", "dot"):
        yield table.search(near).distance_type(metric).to_list()
    yield table.search(near.tolist()).where("id < 30").limit(4).offset(1).to_list()
    yield table.search(near).where("id < 150", prefilter=False).to_list()
    yield table.search(near).distance_range(0.2, 0.4).select(["id", "_distance"]).to_list()
    table.create_index("vector", config=part(package, "index").IvfFlat(num_partitions=1))
    table.create_index("price", config=part(package, "index").BTree())
    yield sorted((index.name, index.columns) for index in table.list_indices())
    yield table.index_stats("price_idx").num_indexed_rows, table.index_stats("absent")
    yield table.search(near).nprobes(5).refine_factor(2).limit(3).to_list()
    table.drop_index("vector_idx")
    yield len(table.list_indices())


@scenario
def text_and_hybrid_search(package, db):
    table, queries = shop(db, 5), part(package, "query")
    table.create_index("title", config=part(package, "index").FTS(with_position=True))
    for words in (
        "red",
        '"red shoes"',
        queries.MatchQuery("red shoes", "title", operator=queries.FullTextOperator.AND),
        queries.PhraseQuery("running coat", "title"),
    ):
        yield sorted(row["id"] for row in table.search(words, query_type="fts").to_list())
    yield table.search("red car").select(["id", "_score"]).limit(1).to_list()
    hybrid = table.search(query_type="hybrid").vector(VECTORS[3]).text("running coat")
    hits = hybrid.rerank(part(package, "rerankers").RRFReranker(K=30)).limit(3).to_list()
    yield [(hit["id"], hit["_relevance_score"]) for hit in hits]


@scenario
def columns(package, db):
    table = shop(db, 3)
    table.add_columns({"double": "price * 2"})
    table.add_columns(pa.field("note", pa.string()))
    table.alter_columns({"path": "title", "rename": "name"})
    yield table.drop_columns(["vector"]).version == table.version
    yield table.schema.names, contents(table)


@scenario
def lsm_path(package, db):
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False), ("n", pa.int64())])
    table = db.create_table("counts", pa.table([[1, 2], [0, 0]], schema=schema))
    table.set_unenforced_primary_key("id")
    yield table.get_rte_spec()
    table.enable_rte(package.RTEWriteSpec.bucket("id", 1))
    spec = table.get_rte_spec()
    yield spec.spec_type, spec.column, spec.num_buckets
    yield peer.RELEASE < (0, 41) or spec.maintained_indexes
    merge = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    done = merge.execute(pa.table([[2, 3], [5, 6]], schema=schema))
    yield done.version, done.num_rows, contents(table)
    table.close_rte_writers()
    yield contents(db.open_table("counts"))


@scenario
def with_asyncio(package, db):
    async def main():
        with await package.connect_async(db.uri) as connection:
            table = await connection.create_table("items", [item(key) for key in range(9)])
            await table.add([item(9)])
            await table.update({"price": 1.0}, where="id = 2")
            await table.delete("id = 3")
            await table.merge_insert("id").when_not_matched_insert_all().execute([item(10)])
            await table.create_index("title", config=part(package, "index").FTS())
            tagged = await table.version()
            await table.tags.create("indexed", tagged)
            stream = await table.query().where("id > 4").to_batches(max_batch_length=2)
            return [
                await table.schema(),
                await table.tags.get_version("indexed") == tagged,
                tagged in [each["version"] for each in await table.list_versions()],
                await table.count_rows("price < 5"),
                sum([len(batch) async for batch in stream]),
                await table.query().nearest_to(VECTORS[1]).limit(3).to_list(),
                await (await table.search(VECTORS[2])).limit(1).to_list(),
                len(await table.query().nearest_to_text("hat").to_pandas()),
                (await connection.list_tables()).tables,
            ]

    return asyncio.run(main())


@pytest.mark.parametrize(("writer", "reader"), [(upwell, lancedb), (lancedb, upwell)])
def test_each_reads_the_others_tags(writer, reader, tmp_path):
    table = shop(writer.connect(tmp_path), 3)
    table.tags.create("full", table.version)
    table.delete("id > 0")
    other = reader.connect(tmp_path).open_table("items")
    other.checkout("full")
    assert len(other) == 3


@pytest.mark.parametrize("run", SCENARIOS)
def test_results_equal_lancedbs(run, tmp_path):
    ours, theirs = (
        comparable(list(run(package, package.connect(tmp_path / package.__name__))))
        for package in (upwell, lancedb)
    )
    assert ours
    for step, (found, expected) in enumerate(zip(ours, theirs, strict=True)):
        assert found == approximately(expected), f"step {step}"
