"""LanceDB's unmodified Python client against the server, beside LanceDB on a local table."""

import asyncio
from datetime import date, datetime, timedelta
from decimal import Decimal

import command
import lancedb
import peer
import pyarrow as pa
import pytest
from lancedb.index import FTS, BTree, HnswSq, IvfPq, LabelList
from lancedb.query import (
    BooleanQuery,
    BoostQuery,
    ColumnOrdering,
    MatchQuery,
    MultiMatchQuery,
    Occur,
    PhraseQuery,
)
from peer import RTEWriteSpec
from serving import ID, Server

COLUMNS = [("title", pa.string()), ("price", pa.int32()), ("vector", pa.list_(pa.float32(), 2))]
KEYED, PLAIN = pa.schema([ID, *COLUMNS]), pa.schema([("id", pa.int64()), *COLUMNS])
TITLES = ["red running shoes", "blue hat", "red wool scarf", "shoes running late", "green kettle"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("served"), "--durability", "os") as started:
        yield started


@pytest.fixture(scope="module")
def db(server):
    return server.client()


def items(ids, price=None, schema=PLAIN):
    rows = [
        {"id": i, "title": TITLES[i % 5], "price": price or 10 * i, "vector": [i, 1 + i * i / 7]}
        for i in ids
    ]
    return pa.Table.from_pylist(rows, schema)


def contents(table):
    return sorted(table.search().limit(None).to_list(), key=lambda row: row["id"])


def ids(query):
    return query.to_arrow()["id"].to_pylist()


def upsert(table, rows):
    merge = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    return merge.execute(rows)


def changes(table):
    """Every kind of write, with the table's rows after each."""
    seen = []

    def note(*results):
        seen.append((results, table.count_rows(), contents(table)))

    table.add(items(range(10, 15)))
    note()
    upsert(table, items(range(12, 18), price=7))
    note()
    note(table.update("id < 3", values_sql={"price": "price + 1"}).rows_updated)
    note(table.update("id = 4", {"title": "it's a 'hat' & more"}).rows_updated)
    note(table.delete("id % 4 = 1").num_deleted_rows)
    merged = (
        table.merge_insert("id")
        .when_matched_update_all(where="target.price + 1 < source.price")
        .when_not_matched_insert_all()
        .when_not_matched_by_source_delete("title LIKE 'red w%'")
        .execute(items(range(6), price=25))
    )
    note(merged.num_inserted_rows, merged.num_updated_rows, merged.num_deleted_rows)
    table.merge_insert("id").when_matched_update_all().execute(
        pa.table({"id": [0, 99], "price": pa.array([-1, -1], pa.int32())})
    )
    note(table.count_rows("price < 0"))
    table.add_columns({"twice": "id * 2"})
    table.add_columns(pa.field("note", pa.string()))
    table.alter_columns({"path": "title", "rename": "name"})
    table.drop_columns(["vector"])
    note(table.schema.names)
    table.add(pa.Table.from_pylist(contents(table)[:2], table.schema), mode="overwrite")
    note()
    return seen


def searches(table):
    table.create_index("title", config=FTS(with_position=True))
    table.create_index("price", config=BTree())

    def near(vector=(3.2, 2)):
        return table.search(list(vector)).limit(4)

    def found(query):
        return sorted(ids(table.search(query, query_type="fts").limit(100)))

    def match(words, **options):
        return MatchQuery(words, "title", **options)

    hybrid = table.search(query_type="hybrid").vector([4, 3]).text("kettle").where("id < 9")
    several = near([[0, 1], [9, 12]]).to_arrow()
    by_price = [ColumnOrdering(column_name="price", ascending=False)]
    return [
        [(row["id"], round(row["_distance"], 3)) for row in near().to_list()],
        ids(near().where("price > 40")),
        ids(near().where("price > 30", prefilter=False)),
        ids(near().offset(2)),
        ids(near().distance_type("cosine").bypass_vector_index()),
        ids(near().distance_range(0.5, 6.0).nprobes(5).refine_factor(2)),
        near().select(["title", "_distance"]).to_arrow().schema.names,
        sorted(zip(several["query_index"].to_pylist(), several["id"].to_pylist(), strict=True)),
        table.search().where("id = 2").select({"dear": "price > 10", "n": "id"}).to_list()[0],
        ids(table.search().order_by(by_price).limit(3)),
        ids(table.search().where("id > 100")),
        found("red -shoes"),
        found('"running shoes"'),
        found(match("red shoes", operator="AND")),
        found(match("scerf", fuzziness=1)),
        found(PhraseQuery("red shoes", "title", slop=1)),
        found(MultiMatchQuery("hat", ["title"], boosts=[2])),
        found(BooleanQuery([(Occur.MUST, match("red")), (Occur.MUST_NOT, match("wool"))])),
        found(match("hat") | (match("shoes") & match("late"))),
        round(table.search(match("wool", boost=2)).to_list()[0]["_score"], 3),
        ids(hybrid.select(["id"]).limit(3)),
    ]


@pytest.mark.parametrize("scenario", [changes, searches])
def test_a_served_table_answers_as_a_local_lancedb_one(db, tmp_path, scenario):
    wanted = scenario(lancedb.connect(tmp_path).create_table("t", items(range(10))))
    for name, schema in ("plain", PLAIN), ("keyed", KEYED):
        table = db.create_table(f"{scenario.__name__}-{name}", items(range(10), schema=schema))
        assert (table.get_rte_spec() is None) == (name == "plain")
        assert scenario(table) == wanted


def test_tables_are_listed_created_and_dropped(tmp_path):
    with Server(tmp_path / "new") as server:
        db = server.client()
        assert db.list_tables().tables == []
        for name in "b", "a.1", "c-D_2":
            db.create_table(name, items([1]))
        first = db.list_tables(limit=2)
        assert first.tables == ["a.1", "b"]
        rest = db.list_tables(page_token=first.page_token)
        assert (rest.tables, rest.page_token) == (["c-D_2"], None)
        assert db.list_namespaces().namespaces == []

        with pytest.raises(ValueError, match="already exists"):
            db.create_table("b", items([2]))
        assert ids(db.create_table("b", items([2]), exist_ok=True).search()) == [1]
        with pytest.raises(ValueError, match="another schema"):
            db.create_table("b", [{"other": 1}], exist_ok=True)
        with pytest.raises(ValueError, match="reserved"):
            db.create_table("b", [{"_score": 1}], mode="overwrite")
        assert ids(db.open_table("b").search()) == [1]
        assert ids(db.create_table("b", [{"id": 3}], mode="overwrite").search()) == [3]

        db.drop_table("b")
        assert sorted(path.name for path in server.folder.iterdir()) == ["a.1.lance", "c-D_2.lance"]
        with pytest.raises(ValueError, match="not found"):
            db.open_table("b")
        with pytest.raises(Exception, match=r"501.*rename/ is not supported"):
            db.rename_table("a.1", "c")


def test_every_type_is_described_and_returned(db):
    columns = {
        pa.bool_(): True,
        **dict.fromkeys([pa.int8(), pa.int16(), pa.int32(), pa.int64()], -1),
        **dict.fromkeys([pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()], 1),
        **dict.fromkeys([pa.float16(), pa.float32(), pa.float64()], 0.5),
        **dict.fromkeys(
            [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.utf8())], "é"
        ),
        **dict.fromkeys([pa.binary(), pa.large_binary(), pa.binary(2)], b"\0\xff"),
        **dict.fromkeys([pa.date32(), pa.date64()], date(2026, 3, 4)),
        **dict.fromkeys([pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")], 0),
        **{pa.duration(unit): timedelta(3) for unit in ("s", "ms", "us", "ns")},
        **{pa.timestamp(unit): datetime(2026, 3, 4) for unit in ("s", "ms", "us", "ns")},
        pa.timestamp("us", "+01:00"): 5,
        **dict.fromkeys([pa.decimal128(9, 2), pa.decimal256(50, 2)], Decimal("1.25")),
        **dict.fromkeys(
            [pa.list_(pa.int8()), pa.large_list(pa.int8()), pa.list_(pa.int8(), 1)], (1,)
        ),
        pa.struct([("a", pa.list_(pa.string())), ("b", pa.bool_())]): {"a": ["x"], "b": None},
    }
    rows = pa.table({f"c {i}": pa.array([v], t) for i, (t, v) in enumerate(columns.items())})
    rows = rows.replace_schema_metadata({"owner": "ü"})
    table = db.create_table("types", rows)
    assert table.schema.equals(rows.schema, check_metadata=True)
    table.add(rows)
    assert table.search().to_arrow().to_pylist() == 2 * rows.to_pylist()
    table.create_index("`c 3`", config=BTree(), name="spaced name")
    assert [(i.name, i.columns) for i in table.list_indices()] == [("spaced name", ["`c 3`"])]
    table.drop_index("spaced name")


def test_indexes_on_lists_and_nested_fields(db):
    rows = [{"tags": ["a", "b"], "meta": {"a.b": 1}}, {"tags": ["b"], "meta": {"a.b": 2}}]
    table = db.create_table("inner", pa.Table.from_pylist(rows))
    table.create_index("tags", config=LabelList())
    table.create_index("meta.`a.b`", config=BTree())
    assert [(i.name, i.index_type, i.columns) for i in table.list_indices()] == [
        ("meta.`a.b`_idx", "BTree", ["meta.`a.b`"]),
        ("tags_idx", "LabelList", ["tags"]),
    ]
    assert table.count_rows("array_has(tags, 'b') AND meta.`a.b` > 1") == 1


def test_the_write_spec_and_maintenance(server, db):
    table = db.create_table("stream", schema=KEYED)
    with pytest.raises(Exception, match="unknown column"):
        table.enable_rte(RTEWriteSpec.bucket("absent", 4))
    assert table.get_rte_spec().spec_type == "unsharded"
    spec = RTEWriteSpec.bucket("id", 4).with_writer_config_defaults({"durability": "os"})
    table.enable_rte(spec)
    spec = table.get_rte_spec()
    assert (spec.spec_type, spec.column, spec.num_buckets) == ("bucket", "id", 4)
    assert spec.writer_config_defaults == {"durability": "os"}
    with pytest.raises(Exception, match="already"):
        table.enable_rte(RTEWriteSpec.unsharded())

    def rows_in(tier):
        if peer.RELEASE >= (0, 41):
            shards = table.get_rte_stats(include_sstable_rows=True)["table_shards"]
        else:
            shards = table.get_rte_stats(include_generation_rows=True)["buckets"]
            tier = tier.replace("sstables", "generations")
        return sum(each["rows"] for shard in shards for each in shard[tier])

    assert upsert(table, items(range(40), schema=KEYED)).num_rows == 40
    assert (rows_in("memtables"), ids(table.search().use_rte(False))) == (40, [])
    assert command.count_of(server.folder / "stream.lance") == 40
    table.flush_rte()
    assert rows_in("memtables") == 0
    table.compact_rte()
    assert (rows_in("sstables"), len(ids(table.search().use_rte(False)))) == (0, 40)
    stats = table.stats()
    fragments = stats["fragment_stats"]
    assert (stats["num_rows"], stats["num_indices"]) == (40, 0)
    assert fragments["lengths"]["mean"] == 40 // fragments["num_fragments"]

    table.delete("id < 10")
    table.disable_rte()
    assert (table.get_rte_spec(), table.get_rte_stats()) == (None, None)
    assert contents(lancedb.connect(server.folder).open_table("stream")) == contents(table)


def test_the_async_client_checkpoints(server):
    async def scenario():
        db = await lancedb.connect_async("db://test", **server.client_options())
        table = await db.create_table("awaited", items(range(5), schema=KEYED))
        await asyncio.gather(*(upsert(table, items([i], schema=KEYED)) for i in range(5, 25)))
        await table.checkpoint_rte()
        assert "awaited" in (await db.list_tables()).tables

    asyncio.run(scenario())
    base = lancedb.connect(server.folder).open_table("awaited")
    assert base.count_rows() == 25


def test_indexes_are_built_awaited_and_dropped(db):
    table = db.create_table("indexed", items(range(300), schema=KEYED))
    table.create_index("vector", config=IvfPq(distance_type="cosine", num_partitions=2))
    table.create_index("title", config=FTS(stem=False), name="words")
    upsert(table, items([300], schema=KEYED))
    table.wait_for_index(["vector_idx", "words"], timedelta(seconds=100))
    stats = table.index_stats("vector_idx")
    assert (stats.distance_type, stats.num_indexed_rows, stats.num_unindexed_rows) == (
        "cosine",
        301,
        0,
    )
    assert {index.name: index.columns for index in table.list_indices()} == {
        "vector_idx": ["vector"],
        "words": ["title"],
    }
    maintained = table.get_rte_spec().maintained_indexes
    if peer.RELEASE >= (0, 41):
        assert maintained is None
    else:
        assert sorted(maintained) == ["vector_idx", "words"]
    assert ids(table.search("shoe", query_type="fts")) == []
    assert '"segments"' in table.search([1, 2]).explain_plan()
    assert '"segments"' in table.search([1, 2]).analyze_plan()

    for words, refused in {
        "already": lambda: table.create_index("vector", config=HnswSq(), replace=False),
        "'base_tokenizer' is not supported": lambda: table.create_index(
            "title", config=FTS(base_tokenizer="ngram")
        ),
        "a scalar index needs": lambda: table.create_index("vector", config=LabelList()),
        "'boost' is not supported": table.search(
            BoostQuery(MatchQuery("a", "title"), MatchQuery("b", "title"))
        ).to_arrow,
        "type is not supported": lambda: table.alter_columns(
            {"path": "price", "data_type": pa.int64()}
        ),
        "unknown column 'absent'": lambda: table.drop_columns(["price", "absent"]),
    }.items():
        with pytest.raises(Exception, match=words):
            refused()
    assert "price" in table.schema.names
    table.drop_index("words")
    assert table.index_stats("words") is None
    with pytest.raises(Exception, match="not found"):
        table.drop_index("words")


def test_versions_tags_and_takes(db):
    table = db.create_table("history", items(range(6)))
    before = table.version
    table.tags.create("whole", before)
    assert table.delete("id = 1").version == table.version == before + 1
    assert [each["metadata"]["total_rows"] for each in table.list_versions()] == ["6", "5"]

    assert sorted(ids(table.take_offsets([3, 0, 3, 99]))) == [0, 4, 4]
    taken = table.take_row_ids([5, 1, 2]).select(["id"]).with_row_id().to_list()
    assert sorted(taken, key=lambda row: row["id"]) == [
        {"id": 2, "_rowid": 2},
        {"id": 5, "_rowid": 5},
    ]
    assert ids(table.take_row_ids([4])) == [4]

    table.checkout("whole")
    assert (table.version, table.count_rows(), ids(table.search().limit(2))) == (before, 6, [0, 1])
    table.checkout_latest()
    table.tags.update("whole", before + 1)
    assert table.tags.list()["whole"]["version"] == table.tags.get_version("whole") == before + 1
    table.tags.delete("whole")
    with pytest.raises(Exception, match="no tag"):
        table.checkout("whole")
    with pytest.raises(Exception, match=r"[Vv]ersion:? 99"):
        table.checkout(99)


def test_a_long_result_arrives_whole(db):
    rows = pa.table({"id": range(30_000), "text": [f"{i:0200}" for i in range(30_000)]})
    assert db.create_table("long", rows).search().to_arrow() == rows
