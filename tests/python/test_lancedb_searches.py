"""LanceDB's own searches, on a table that Upwell writes."""

import datetime

import lancedb
import numpy as np
import peer
import pyarrow as pa
import pytest
from lancedb.index import FTS, Bitmap, BTree, IvfFlat
from peer import RTEWriteSpec
from side_by_side import Table, rows, words

pytestmark = pytest.mark.filterwarnings("ignore:.*cleanup_older_than")

# Earlier releases search by vector only within their indexes, so we keep more for them.
SKIPS_UNINDEXED_ROWS = peer.RELEASE < (0, 42)


def points(ids, word):
    """Each key has a direction of its own, and all have one length."""
    vectors = np.stack([np.random.default_rng(key).normal(size=8) for key in ids])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    column = pa.FixedSizeListArray.from_arrays(vectors.astype(np.float32).ravel(), 8)
    return rows(ids, word).append_column("vector", column)


def build_indexes(table, metric="l2"):
    handle = table.lancedb()
    handle.create_index("vector", config=IvfFlat(distance_type=metric, num_partitions=1))
    handle.create_index("word", config=FTS())
    handle.create_index("id", config=BTree())


def unindexed(directory):
    lancedb.connect(directory).create_table("t", points(range(300), "base"))
    table = Table(directory)
    table.lancedb().set_unenforced_primary_key("id")
    return table


def indexed(directory, enabled_by="upwell", metric="l2", *flags):
    table = unindexed(directory)
    build_indexes(table, metric)
    if enabled_by == "upwell":
        table.run("enable", *flags)
    else:
        table.lancedb().enable_rte(RTEWriteSpec.unsharded())
    return table


@pytest.fixture(params=["upwell", "lancedb"])
def either(tmp_path, request):
    return indexed(tmp_path, request.param)


def nearest(table, key):
    vector = points([key], "")["vector"][0].as_py()
    found = table.lancedb().search(vector).limit(1).to_list()[0]
    return found["id"], found["word"]


def matches(table, word):
    search = table.lancedb().search(word, query_type="fts", fts_columns="word")
    return words(search.limit(1000).to_arrow())


@pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
@pytest.mark.parametrize("enabled_by", ["upwell", "lancedb"])
def test_searches_find_the_rows_of_our_sstables(tmp_path, enabled_by, metric):
    table = indexed(tmp_path, enabled_by, metric)
    assert nearest(table, 7) == (7, "base")
    assert len(matches(table, "base")) == 300
    table.upsert(points([500, 7, 501], "first"))
    table.upsert(points([500], "second"))
    table.upsert(rows([502], "without"))
    table.run("delete", 8, 501)
    table.run("flush")
    table.run("delete", 9)
    table.run("flush")
    assert nearest(table, 7) == (7, "first")
    assert nearest(table, 500) == (500, "second")
    assert nearest(table, 10) == (10, "base")
    for key in (8, 9, 501):
        assert nearest(table, key)[0] != key
    assert matches(table, "second") == {500: "second"}


def test_searches_find_every_row_after_our_upkeep(either):
    for first in (300, 450):
        either.upsert(points([7, *range(first, first + 150)], "fresh"))
        either.run("optimize")
        either.gc()
    everything = either.lancedb().search([0.0] * 8).limit(1000).to_arrow()
    assert words(everything) == {key: "base" if 7 != key < 300 else "fresh" for key in range(600)}
    assert len(matches(either, "fresh")) == 301


def test_sstables_stay_only_for_a_release_that_needs_them(either):
    for key in (500, 501):
        either.upsert(points([key, 7], f"fresh {key}"))
        either.run("checkpoint")
    either.gc()
    retained = either.json("stats")["retained"]
    if SKIPS_UNINDEXED_ROWS:
        assert either.generations() == [1, 2]
        assert (retained["indexes"], retained["rows"]) == (["vector_idx"], 4)
        assert "optimize" in retained["remedy"]
        either.lancedb().optimize()
        either.gc()
    assert (either.generations(), either.json("stats")["retained"]) == ([], None)
    assert nearest(either, 500) == (500, "fresh 500")
    assert nearest(either, 7) == (7, "fresh 501")


def test_naming_a_vector_index_serves_every_release(tmp_path):
    table = indexed(tmp_path, "upwell", "l2", "--maintain", "vector_idx")
    table.upsert(points([500], "fresh"))
    table.run("checkpoint")
    table.gc()
    assert table.lance().mem_wal_index_details()["maintained_indexes"] == ["vector_idx"]
    assert table.json("stats")["retained"]["generations"] == 1
    assert nearest(table, 500) == (500, "fresh")


def test_what_stays_is_bounded_and_then_a_search_fails_rather_than_errs(tmp_path):
    table = indexed(tmp_path, "upwell", "l2", "--default", "max_retained_bytes=1")
    table.upsert(points([500], "fresh"))
    table.run("checkpoint")
    table.attempt("gc", "--retention", 0)
    table.gc()
    assert table.generations() == []
    if SKIPS_UNINDEXED_ROWS:
        with pytest.raises(Exception, match="maintained"):
            nearest(table, 500)
        table.lancedb().optimize()
        table.run("flush")
    assert nearest(table, 500) == (500, "fresh")


def test_fragments_that_a_release_needs_indexed_are_not_rewritten(either):
    either.lancedb().add(points(range(300, 310), "added"))
    either.lance().optimize.optimize_indices(num_indices_to_merge=0)  # A second segment.
    covered = {fragment.fragment_id for fragment in either.lance().get_fragments()}
    either.run("delete", "--where", "id < 290")
    either.run("optimize")
    left = {fragment.fragment_id for fragment in either.lance().get_fragments()}
    assert (covered <= left) == SKIPS_UNINDEXED_ROWS
    assert nearest(either, 295) == (295, "base")
    assert nearest(either, 305) == (305, "added")


def test_a_dropped_index_holds_nothing_back(either):
    for name in ("vector_idx", "word_idx", "id_idx"):
        either.lancedb().drop_index(name)
    either.upsert(points([500], "fresh"))
    either.run("checkpoint")
    either.gc()
    assert either.generations() == []
    assert either.lance().count_rows() == 301


def test_searches_work_on_our_table_once_lancedb_has_built_its_indexes(tmp_path):
    table = Table(tmp_path)
    table.create(points(range(300), "base"))
    table.upsert(points([500], "earlier"))
    table.run("flush")
    build_indexes(table)
    if not SKIPS_UNINDEXED_ROWS:
        assert nearest(table, 500) == (500, "earlier")
    table.upsert(points([501], "later"))
    table.run("flush")
    for _ in range(2):
        assert [nearest(table, key) for key in (3, 500, 501)] == [
            (3, "base"),
            (500, "earlier"),
            (501, "later"),
        ]
        assert matches(table, "earlier") == {500: "earlier"}
        table.run("checkpoint")
        table.gc()
    assert table.json("verify")["damage"] == []


def test_rows_outside_the_index_are_found_or_the_search_fails(tmp_path):
    table = unindexed(tmp_path)
    build_indexes(table)
    table.lancedb().add(points([400], "added"))
    table.run("enable")
    if SKIPS_UNINDEXED_ROWS:
        with pytest.raises(Exception, match="maintained"):
            nearest(table, 400)
        table.lancedb().optimize()
        table.run("flush")
    assert nearest(table, 400) == (400, "added")


def test_an_index_of_another_kind_under_a_listed_name_does_not_stop_lancedbs_writer(tmp_path):
    table = indexed(tmp_path)
    table.lancedb().create_index("word", config=Bitmap(), name="word_idx", replace=True)
    table.run("flush")
    table.lancedb_flush(points([500], "theirs"))
    assert nearest(table, 500) == (500, "theirs")


@peer.since(0, 42)
def test_a_search_shows_lancedbs_update_of_a_row_that_we_compacted(either):
    either.upsert(points([7], "fresh"))
    either.run("checkpoint")
    either.lancedb().update("id = 7", {"word": "theirs"})
    assert nearest(either, 7) == (7, "theirs")
    assert matches(either, "fresh") == {}


def test_searches_go_on_after_lance_has_rewritten_indexed_fragments(either):
    for key in (500, 501):
        either.upsert(points([key], "fresh"))
        either.run("checkpoint")
    either.lancedb().optimize()
    either.gc()
    either.lancedb().add(points([502], "added"))
    either.lancedb().delete("id < 200")
    either.lance().optimize.compact_files()
    either.run("flush")
    assert nearest(either, 500) == (500, "fresh")
    either.lancedb().optimize(cleanup_older_than=datetime.timedelta(0))
    assert matches(either, "fresh") == {500: "fresh", 501: "fresh"}
