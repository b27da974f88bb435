"""What LanceDB's clients can send is honoured or refused, and so is what later ones may add."""

import asyncio
import copy

import lance
import lancedb
import peer
import pyarrow as pa
import pytest
from lancedb.index import FTS, IvfPq
from lancedb.query import MatchQuery, MultiMatchQuery
from serving import ID, Server

import upwell

ROWS = pa.table(
    {
        "id": [1, 2, 3],
        "a": ["red hat", "red coat", "blue scarf"],
        "b": ["wool", "red hat", "silk hat"],
        "vector": pa.array([[1, 0], [2, 0], [3, 0]], upwell.vector(2)),
    }
)
KEYED = ROWS.cast(ROWS.schema.set(0, ID))
POSITION = "lance-schema:unenforced-primary-key:position"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("served"), "--durability", "os") as started:
        yield started


@pytest.fixture(scope="module")
def db(server):
    return server.client()


def ids(query):
    return query.to_arrow()["id"].to_pylist()


def text_query(query):
    return {"full_text_query": {"query": query}}


MATCH = {"column": "a", "terms": "hat"}
BODIES = [
    ("query", {"order_by": [{"column_name": "id"}]}),
    ("query", text_query({"boolean": {"must": [{"match": MATCH}, {"phrase": MATCH}]}})),
    ("query", text_query({"multi_match": {"match_queries": [MATCH]}})),
    ("query", text_query({"multi_match": {"query": "hat", "columns": ["a"]}})),
    ("explain_plan", {"query": {}}),
    ("update", {"updates": [["a", "''"]]}),
    ("delete", {"predicate": "true"}),
    ("create_index", {"column": "a", "index_type": "FTS"}),
    ("add_columns", {"new_columns": [{"name": "c", "expression": "1"}]}),
    ("alter_columns", {"alterations": [{"path": "a", "rename": "c"}]}),
    ("drop_columns", {"columns": ["a"]}),
    ("update_field_metadata", {"updates": [{"path": "id", "metadata": {POSITION: "1"}}]}),
    ("enable_rte", {"sharding": {"mode": "unsharded"}}),
    ("tags/create", {"tag": "a", "version": 1}),
    *((route, {}) for route in ("count_rows", "analyze_plan", "describe", "stats", "drop")),
    *((route, {}) for route in ("index/list", "version/list", "tags/list", "disable_rte")),
    *((route, {}) for route in ("get_rte_spec", "get_rte_stats", "flush_rte", "compact_rte")),
]


def with_stranger(value, stranger):
    """Each copy of a JSON value in which one object has one more member."""
    if isinstance(value, dict):
        yield value | {"stranger": stranger}
    if isinstance(value, dict | list):
        for place in value if isinstance(value, dict) else range(len(value)):
            for changed in with_stranger(value[place], stranger):
                whole = copy.copy(value)
                whole[place] = changed
                yield whole


def test_an_unknown_member_is_refused_at_any_depth_whatever_its_value(server, db):
    table = db.create_table("strict", ROWS)
    version = table.version
    for route, body in BODIES:
        for value in False, None, 0, "", [], {}:
            for changed in with_stranger(body, value):
                reply = server.ask(f"strict/{route}/", changed)
                words = ("'stranger' is not supported", "one member", "metadata is not supported")
                assert reply.status == 400 and any(each in reply.text for each in words), changed
    for route in "insert/?", "create/?mode=overwrite&", "merge_insert/?on=id&":
        for argument in "stranger=false", "stranger=", "stranger":
            assert server.ask(f"strict/{route}{argument}", ROWS).refuses(400, "'stranger'")
    assert server.ask("strict/drop/?delimiter=r").refuses(400, "namespaces")
    assert server.ask("strict/query/", {"upper_bound": 1}).refuses(400, "needs a vector")
    assert (table.version, table.search().to_arrow()) == (version, ROWS)


def test_a_target_recall_is_a_share(server, db):
    db.create_table("recalled", ROWS)
    search = {"vector": [3, 0], "k": 1}
    assert server.ask("recalled/query/", search | {"target_recall": 0.99}).status == 200
    for recall in 0, -0.5, 1.01, "high":
        reply = server.ask("recalled/query/", search | {"target_recall": recall})
        assert reply.refuses(400, "target_recall")


def test_a_stock_clients_options_that_upwell_lacks_are_refused(db):
    table = db.create_table("lacking", ROWS)
    for words, refused in {
        "max_expansions": table.search(MatchQuery("a", "a", fuzziness=1, max_expansions=1)).to_list,
        "max_token_length": lambda: table.create_index("a", config=FTS(max_token_length=None)),
        "custom_stop_words": lambda: table.create_index("a", config=FTS(custom_stop_words=[])),
        "metadata is not": lambda: table.update_field_metadata(
            {"path": "a", "metadata": {"k": ""}}
        ),
    }.items():
        with pytest.raises(Exception, match=words):
            refused()
    assert ids(table.search(MatchQuery("hat", "a", max_expansions=1))) == [1]
    assert ids(table.search(MatchQuery("hat", "a", document_granularity="row"))) == [1]


def test_each_column_of_a_text_query_has_its_own_options(server, db):
    table = db.create_table("columns", KEYED)
    assert ids(table.search(MultiMatchQuery("hat", ["a", "b"], boosts=[1, 9])))[2] == 1
    assert ids(table.search(MultiMatchQuery("hat", ["a", "b"], boosts=[9, 1])))[0] == 1
    assert sorted(ids(table.search("coat silk", query_type="fts", fts_columns=["a", "b"]))) == [
        2,
        3,
    ]
    matches = [
        {"column": "a", "terms": "red hat", "operator": "And"},
        {"column": "b", "terms": "sulk", "fuzziness": 1, "boost": 9},
    ]
    summary = {"query": "red hat", "columns": ["a", "b"], "boost": [1, 9]}
    query = text_query({"multi_match": summary | {"match_queries": matches}})
    assert server.ask("columns/query/", query).rows()["id"].to_pylist() == [3, 1]


@pytest.mark.parametrize(("stem", "cats"), [(True, [1, 2]), (False, [2])])
def test_the_language_chooses_the_stop_words_with_or_without_stems(db, stem, cats):
    rows = [{"id": 1, "a": "die Katzen"}, {"id": 2, "a": "the Katze"}]
    table = db.create_table(f"german-{stem}", rows)
    table.create_index("a", config=FTS(language="German", stem=stem))
    for word, expected in {"die": [], "the": [2], "katze": cats}.items():
        assert sorted(ids(table.search(word, query_type="fts"))) == expected, word


def test_of_the_columns_that_lancedb_indexed_the_best_one_scores(server, db):
    local = lancedb.connect(server.folder).create_table("best", ROWS)
    for column in "ab":
        local.create_index(column, config=FTS())

    def scores(table, query, **options):
        found = table.search(query, query_type="fts", **options).to_list()
        return {row["id"]: row["_score"] for row in found}

    for query, options in (
        ("red hat", {}),
        ("red hat", {"fts_columns": ["a", "b"]}),
        (MultiMatchQuery("red hat", ["a", "b"]), {}),
        (MultiMatchQuery("red hat", ["b", "a"], boosts=[1, 3]), {}),
    ):
        expected = scores(local, query, **options)
        assert sorted(expected) == [1, 2, 3]
        assert scores(db.open_table("best"), query, **options) == pytest.approx(expected, rel=1e-4)


@peer.since(0, 42)
def test_what_the_newest_client_adds(server, db):
    table = db.create_table("newest", KEYED)
    every = MultiMatchQuery("red hat", ["a", "b"], operator="AND")
    assert sorted(ids(table.search(every))) == [1, 2]
    assert ids(table.search("red hat", fts_columns="a", operator="AND")) == [1]
    assert table.search("hat", fts_columns="b").count_rows() == 2
    assert ids(table.search([2.9, 0]).search_effort(0.1).approx_mode("fast")) == [3, 2, 1]
    assert ids(table.take_offsets([2, 0], preserve_order=True).use_rte(False)) == [3, 1]
    assert db.server_info()["query_node"]["release"] == f"upwell {upwell.__version__}"
    assert (db.table_exists(["newest"]), db.table_exists(["absent"])) == (True, False)
    with pytest.raises(Exception, match="'fuzziness' of null"):
        table.search(MatchQuery("hut", "a", fuzziness=None)).to_list()
    with pytest.raises(Exception, match="'combined_fields' is not supported"):
        table.search(lancedb.query.CombinedFieldsQuery("hat", ["a", "b"])).to_list()

    for name in None, None, "vector_idx":
        metric = "dot" if table.list_indices() else "cosine"
        table.create_index("vector", config=IvfPq(distance_type=metric), name=name, exist_ok=True)
    assert table.index_stats("vector_idx").distance_type == "cosine"
    with pytest.raises(Exception, match="already"):
        table.create_index("vector", config=IvfPq(), name="second", exist_ok=True)

    # It would dial the port after the server's, so it is sent to the server's own.
    options = server.client_options() | {"sql_host_override": server.url.replace("http", "grpc")}
    # The client's message depends on how far it got before the server hung up.
    with pytest.raises(Exception, match=r"(?i)h2|http2|transport|canceled"):
        lancedb.connect("db://test", **options).open_table("newest").optimize()
    assert table.count_rows() == 3


def set_key(table, column):
    if peer.RELEASE >= (0, 41):
        return table.set_unenforced_primary_key(column)
    return table.update_field_metadata({"path": column, "metadata": {POSITION: "1"}})


def test_a_client_sets_the_key_and_then_upserts(server, db):
    table = db.create_table("late-key", ROWS)
    set_key(table, "id")
    table.enable_rte(peer.RTEWriteSpec.unsharded())
    table.add(KEYED.slice(1))
    merge = table.merge_insert("id").when_not_matched_insert_all().use_rte(False)
    assert merge.execute(KEYED.slice(0, 1).set_column(0, ID, [[4]])).version > 0
    assert (table.count_rows(), sorted(ids(table.search().use_rte(False)))) == (4, [1, 2, 3, 4])

    async def awaited():
        connection = await lancedb.connect_async("db://test", **server.client_options())
        other = await connection.create_table("late-key-async", ROWS)
        await set_key(other, "a")
        await other.enable_rte(peer.RTEWriteSpec.bucket("a", 2).with_maintained_indexes([]))
        await other.add(ROWS)
        return await other.count_rows(), (await other.get_rte_spec()).maintained_indexes

    assert asyncio.run(awaited()) == (3, [])


def test_only_the_spec_that_a_schemas_key_implied_gives_way(db):
    table = db.create_table("implied", KEYED.slice(0, 2))
    table.add(KEYED.slice(2))
    table.enable_rte(peer.RTEWriteSpec.bucket("id", 2))
    assert table.get_rte_spec().num_buckets == 2
    assert sorted(ids(table.search().use_rte(False))) == [1, 2, 3]

    table = db.create_table("chosen", KEYED)
    table.enable_rte(peer.RTEWriteSpec.unsharded())
    with pytest.raises(Exception, match="already has"):
        table.enable_rte(peer.RTEWriteSpec.bucket("id", 2))
    assert table.get_rte_spec().spec_type == "unsharded"


def test_a_compound_key_is_set_by_its_positions(server, db):
    db.create_table("compound", ROWS)

    def declare(*places):
        updates = [{"path": path, "metadata": {POSITION: at}} for path, at in places]
        return server.ask("compound/update_field_metadata/", {"updates": updates})

    assert declare(("a", "1"), ("id", "1")).refuses(400, "two columns")
    assert declare(("a", "2")).refuses(400, "from 0 to 1")
    assert declare(("a", None)).refuses(400, "not supported")
    assert declare(("vector", "1")).refuses(400, "a key holds")
    assert declare(("id", "2"), ("a", "1")).json()["version"] == db.open_table("compound").version
    schema = db.open_table("compound").schema
    assert [schema.field(name).metadata[POSITION.encode()] for name in ("a", "id")] == [b"1", b"2"]
    assert declare(("b", "1")).refuses(400, "already has a primary key")


def test_any_lance_reader_sees_a_new_tables_rows(server, db):
    db.create_table("seen", pa.concat_tables([KEYED, KEYED]))
    stored = lance.dataset(server.folder / "seen.lance").to_table()
    assert stored.sort_by("id").to_pylist() == ROWS.to_pylist()
    db.create_table("keyless", ROWS)
    with pytest.raises(ValueError, match="another schema"):
        db.create_table("keyless", KEYED, exist_ok=True)
    assert db.create_table("seen", ROWS, exist_ok=True).count_rows() == 3
