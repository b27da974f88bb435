"""Options that could change an answer are honoured or refused, and Lance sees new tables' rows."""

import asyncio

import lance
import lancedb
import pytest

import upwell
from upwell.errors import ExistsError, InvalidError, UnsupportedError
from upwell.index import FTS
from upwell.query import MatchQuery, MultiMatchQuery

ROWS = [{"id": 1, "a": "the running shoes", "b": "hat"}, {"id": 2, "a": "hat", "b": "coat"}]


@pytest.mark.parametrize("value", [False, 0, "", None, []], ids=repr)
def test_an_unknown_option_is_refused_whatever_its_value(value):
    db = upwell.connect("memory://")
    table = db.create_table("t", ROWS)
    for call in (
        lambda **given: upwell.connect("memory://", **given),
        lambda **given: db.create_table("u", ROWS, **given),
        lambda **given: db.open_table("t", **given),
        lambda **given: table.add(ROWS, **given),
        lambda **given: table.delete("true", **given),
        lambda **given: table.update(values={"a": ""}, **given),
        lambda **given: table.create_fts_index("a", **given),
        lambda **given: table.to_pandas(**given),
    ):
        with pytest.raises((UnsupportedError, TypeError), match="from_the_future"):
            call(from_the_future=value)
    assert (db.table_names(), table.to_arrow().to_pylist()) == (["t"], ROWS)


def test_lancedbs_defaults_are_accepted_and_its_other_values_are_not(tmp_path):
    db = upwell.connect(tmp_path, api_key=None, region="us-east-1", manifest_enabled=False)
    db.create_table("t", ROWS, namespace_path=[], embedding_functions=None)
    for given in (
        {"enable_v2_manifest_paths": False},
        {"namespace_path": ["a"]},
        {"storage_options": {"new_table_enable_stable_row_ids": "true"}},
    ):
        with pytest.raises(UnsupportedError, match=r"v2_manifest|namespace|stable_row_ids"):
            db.create_table("u", ROWS, **given)
    assert db.table_names() == ["t"]


def test_a_querys_options_are_not_dropped():
    table = upwell.connect("memory://").create_table("t", ROWS)
    for words, query in {
        "its own columns": table.search(MatchQuery("hat", "a"), fts_columns="b"),
        "phrase_query": table.search(MatchQuery("shoes running", "a")).phrase_query(),
        "fuzziness": table.search(MatchQuery("hat", "a", fuzziness=None)),
        "above 0": table.search(MultiMatchQuery("hat", ["a", "b"], boosts=[1, 0])),
        "needs a vector": table.search("hat").distance_range(0, 1),
    }.items():
        with pytest.raises((InvalidError, UnsupportedError), match=words):
            query.to_list()
    table.create_index("a", config=FTS(stem=None, remove_stop_words=None))  # Both mean True.
    assert (table.search("runs").count(), table.search("the").count()) == (1, 0)


def test_a_target_recall_is_a_share():
    rows = [row | {"vector": [float(row["id"]), 0.0]} for row in ROWS]
    table = upwell.connect("memory://").create_table("t", rows)
    table.create_fts_index("a")

    async def asynchronously(recall):
        other = await (await upwell.connect_async("memory://")).create_table("t", rows)
        return await other.query().nearest_to([2, 0]).target_recall(recall).to_list()

    hybrid = table.search(query_type="hybrid").vector([2, 0]).text("hat")
    for search in (
        lambda recall: table.search([2, 0]).target_recall(recall).to_list(),
        lambda recall: hybrid.target_recall(recall).to_list(),
        lambda recall: asyncio.run(asynchronously(recall)),
    ):
        for recall in 0.5, 0.99, 1:
            assert [hit["id"] for hit in search(recall)] == [2, 1]
        for recall in 0, -0.5, 1.01, float("nan"), float("inf"), "high":
            with pytest.raises(InvalidError, match="target_recall"):
                search(recall)


@pytest.mark.parametrize("library", [upwell, lancedb], ids=lambda library: library.__name__)
@pytest.mark.parametrize(("stem", "cats"), [(True, [1, 2]), (False, [2])])
def test_the_language_chooses_the_stop_words_with_or_without_stems(tmp_path, library, stem, cats):
    rows = [{"id": 1, "a": "die Katzen"}, {"id": 2, "a": "the Katze"}]
    table = library.connect(tmp_path).create_table("t", rows)
    table.create_index("a", config=library.index.FTS(language="German", stem=stem))
    for word, expected in {"die": [], "the": [2], "katze": cats}.items():
        found = table.search(word, query_type="fts").to_list()
        assert sorted(row["id"] for row in found) == expected, word


def test_exist_ok_does_not_drop_the_key():
    db = upwell.connect("memory://")
    db.create_table("plain", ROWS)
    db.create_table("keyed", ROWS, primary_key="id")
    for name, key in ("plain", "id"), ("keyed", "a"):
        with pytest.raises(ExistsError, match="without that primary key"):
            db.create_table(name, ROWS, primary_key=key, exist_ok=True)
    for key in "id", None:
        assert len(db.create_table("keyed", ROWS, primary_key=key, exist_ok=True)) == 2


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"primary_key": "id"},
        {"primary_key": "id", "write_spec": upwell.RTEWriteSpec.bucket("id", 4)},
        {"primary_key": "id", "durability": "async", "mode": "overwrite"},
        {"write_spec": upwell.RTEWriteSpec.unsharded()},
    ],
    ids=lambda shape: "-".join(shape),
)
def test_any_lance_reader_sees_a_new_tables_rows(tmp_path, shape):
    rows = [{"id": 1, "n": 1}, {"id": 2, "n": 2}, {"id": 1, "n": 3}]

    async def create():
        return await (await upwell.connect_async(tmp_path)).create_table("awaited", rows, **shape)

    tables = upwell.connect(tmp_path).create_table("t", rows, **shape), asyncio.run(create())
    for table in tables:
        stored = lance.dataset(tmp_path / f"{table.name}.lance").to_table()
        assert sorted(stored["n"].to_pylist()) == ([2, 3] if "primary_key" in shape else [1, 2, 3])
