"""LanceDB's indexes as ours: their metric, their life, and what the user can say otherwise."""

import shutil
import time

import command
import lancedb
import numpy as np
import pyarrow as pa
import pytest
from lancedb.index import FTS, BTree, HnswPq, HnswSq, IvfFlat, IvfPq, IvfRq, IvfSq
from serving import Server

import upwell
from upwell.errors import NotFoundError, UnsupportedError

ROWS = 300
QUERY = [1, 0, 0, 0, 0, 0, 0, 0]
# Row 0 is the nearest by cosine, row 1 by L2, and row 2 by dot product.
NEAREST = {"cosine": 0, "l2": 1, "dot": 2}


def their_table(folder, rows=ROWS):
    vectors = np.random.default_rng(1).random((rows, 8), np.float32) + 2
    vectors[:3] = 0
    vectors[:3, :2] = [[10, 0], [1, 1], [20, 20]]
    columns = {
        "id": range(rows),
        "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 8),
        "text": ["running", "runs"] + ["other"] * (rows - 2),
        "note": ["other", "other", "running"] + ["other"] * (rows - 3),
    }
    return lancedb.connect(folder).create_table("t", pa.table(columns))


def with_cosine(folder, rows=ROWS):
    theirs = their_table(folder, rows)
    theirs.create_index("vector", config=IvfFlat(distance_type="cosine", num_partitions=1))
    return theirs


def opened(folder, **options):
    return upwell.connect(folder, **options).open_table("t")


def nearest(table):
    return table.search(QUERY).limit(1).to_list()[0]["id"]


def matches(table, words):
    return sorted(row["id"] for row in table.search(words, query_type="fts").to_list())


def sources(table):
    return {index.name: index.index_details.get("source") for index in table.list_indices()}


def sidecars(folder, kind):
    return list((folder / "t.lance/_upwell/sidecars").glob(f"*.{kind}-*"))


@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        *[(IvfFlat, metric) for metric in NEAREST],
        *[(kind, "cosine") for kind in (IvfPq, IvfSq, IvfRq, HnswSq, HnswPq)],
    ],
)
def test_the_metric_holds_without_a_commit(tmp_path, kind, metric):
    theirs = their_table(tmp_path)
    theirs.create_index("vector", config=kind(distance_type=metric, num_partitions=1))
    ours = opened(tmp_path, read_only=True)
    assert nearest(ours) == NEAREST[metric]
    for other, row in NEAREST.items():
        assert ours.search(QUERY).distance_type(other).limit(1).to_list()[0]["id"] == row
    assert ours.version == theirs.version
    assert ours.index_stats("vector_idx").distance_type == metric


def test_the_command_and_the_server_follow_it(tmp_path):
    with_cosine(tmp_path).create_index("text", config=FTS(stem=False))
    table = tmp_path / "t.lance"
    assert command.json_lines("query", table, "--near", QUERY, "--limit", 1)[0]["id"] == 0
    assert [row["id"] for row in command.json_lines("query", table, "--text", "running")] == [0]
    assert [index["source"] for index in command.json_lines("index", table)] == ["lance"] * 2
    with Server(tmp_path) as server:
        served = server.client().open_table("t")
        assert (nearest(served), matches(served, "running")) == (0, [0])
        assert sorted(index.name for index in served.list_indices()) == ["text_idx", "vector_idx"]


def test_open_handles_follow_what_lancedb_builds_replaces_and_drops(tmp_path):
    theirs = their_table(tmp_path)
    handles = [opened(tmp_path), opened(tmp_path, read_only=True)]

    def check(row, found):
        assert [(nearest(h), matches(h, "running")) for h in handles] == [(row, found)] * 2

    check(1, [0, 1, 2])
    theirs.create_index("vector", config=IvfFlat(distance_type="cosine", num_partitions=1))
    theirs.create_index("text", config=FTS())
    theirs.create_index("id", config=BTree())
    check(0, [0, 1])
    assert sources(handles[1]) == {"text_idx": "lance", "vector_idx": "lance"}
    theirs.create_index("vector", config=IvfFlat(distance_type="dot", num_partitions=1))
    theirs.create_index("text", config=FTS(stem=False))
    check(2, [0])
    theirs.create_index("text", config=FTS(stem=False, custom_stop_words=["running"]))
    check(2, [])
    theirs.drop_index("vector_idx")
    theirs.drop_index("text_idx")
    check(1, [0, 1, 2])


def test_they_are_built_and_kept_as_declared_ones_are(tmp_path):
    with_cosine(tmp_path, 3000).create_index("text", config=FTS())
    ours = opened(tmp_path)
    ours.set_unenforced_primary_key("id")
    ours.set_lsm_write_spec(upwell.LsmWriteSpec.unsharded())
    ours.upsert([{"id": 0, "vector": [0, 1] * 4}, {"id": -1, "vector": [30] + [0] * 7}])
    for step in (ours.flush_lsm, ours.checkpoint_lsm, ours.maintain):
        assert nearest(ours) == -1
        step()
    assert sidecars(tmp_path, "vector") and sidecars(tmp_path, "text")
    reader = opened(tmp_path, read_only=True)
    assert [index.num_unindexed_rows for index in reader.list_indices()] == [0, 0]
    command.run("verify", tmp_path / "t.lance")


def test_a_reader_builds_only_what_it_keeps_searching(tmp_path):
    with_cosine(tmp_path, 3000).create_index("text", config=FTS())
    reader = opened(tmp_path, read_only=True)
    deadline = time.monotonic() + 60
    while reader.index_stats("vector_idx").num_unindexed_rows and time.monotonic() < deadline:
        assert nearest(reader) == 0
    built = {index.name: index.num_indexed_rows for index in reader.list_indices()}
    assert built == {"text_idx": 0, "vector_idx": 3000}
    assert not (tmp_path / "t.lance/_upwell").exists()


def test_our_own_index_comes_first(tmp_path):
    theirs = with_cosine(tmp_path)
    theirs.create_index("text", config=FTS(stem=False))
    ours = opened(tmp_path)
    ours.create_index("vector", config=upwell.index.HnswSq(distance_type="dot"), replace=False)
    ours.create_fts_index("text", name="mine", replace=False)
    assert (nearest(ours), matches(ours, "running")) == (2, [0, 1])
    assert sources(ours) == {"mine": None, "vector_idx": None}
    ours.drop_index("vector_idx")
    assert (nearest(ours), sources(ours)) == (1, {"mine": None})
    theirs.checkout_latest()
    assert (nearest(theirs), matches(theirs, "running")) == (0, [0])


def test_our_own_index_keeps_the_metric_unless_it_names_one(tmp_path):
    with_cosine(tmp_path)
    command.run("index", tmp_path / "t.lance", "vector", "--type", "vector", "--links", 8)
    ours = opened(tmp_path)
    assert (nearest(ours), sources(ours)) == (0, {"vector_idx": None})


def test_a_name_that_is_taken_hides_nothing(tmp_path):
    with_cosine(tmp_path)
    ours = opened(tmp_path)
    ours.create_scalar_index("id", name="vector_idx")
    assert (nearest(ours), sources(ours)) == (0, {"vector_idx": None, "vector_idx_lance": "lance"})
    ours.drop_index("vector_idx_lance")
    assert (nearest(ours), sources(ours)) == (1, {"vector_idx": None})


def test_a_drop_sticks_and_leaves_lancedb_its_index(tmp_path):
    theirs = with_cosine(tmp_path)
    ours = opened(tmp_path)
    ours.drop_index("vector_idx")
    with pytest.raises(NotFoundError):
        ours.drop_index("vector_idx")
    theirs.checkout_latest()
    before = theirs.list_indices()[0].index_uuid
    theirs.create_index("vector", config=IvfFlat(distance_type="cosine", num_partitions=2))
    theirs.optimize()
    assert theirs.list_indices()[0].index_uuid != before
    assert nearest(theirs) == 0
    for table in (ours, opened(tmp_path, read_only=True)):
        assert (nearest(table), sources(table)) == (1, {})


def test_they_follow_their_columns(tmp_path):
    with_cosine(tmp_path).create_index("text", config=FTS(stem=False))
    ours = opened(tmp_path)
    ours.alter_columns({"path": "vector", "rename": "v"}, {"path": "text", "rename": "words"})
    assert (nearest(ours), matches(ours, "running")) == (0, [0])
    ours.drop_columns(["words"])
    assert (matches(ours, "running"), sources(ours)) == ([2], {"vector_idx": "lance"})


def test_settings_are_read_once_and_their_loss_stops_only_text_searches(tmp_path):
    with_cosine(tmp_path).create_index("text", config=FTS(custom_stop_words=["run"]))
    ours = opened(tmp_path)
    shutil.rmtree(tmp_path / "t.lance/_indices")
    ours.delete("id = 5")
    assert matches(ours, "running") == []
    later = opened(tmp_path, read_only=True)
    assert nearest(later) == 0
    with pytest.raises(UnsupportedError, match="file with its settings is missing"):
        matches(later, "running")


def test_an_index_of_a_nested_field_is_not_left_out_in_silence(tmp_path):
    rows = [{"id": 0, "text": "red", "about": {"title": "blue"}}]
    theirs = lancedb.connect(tmp_path).create_table("t", rows)
    theirs.create_index("about.title", config=FTS(), name="titles")
    ours = opened(tmp_path)
    with pytest.raises(UnsupportedError, match=r"'titles' on 'title'.*nested"):
        matches(ours, "blue")
    ours.drop_index("titles")
    assert matches(ours, "red") == [0]


def test_an_index_of_a_lists_items_is_no_default(tmp_path):
    rows = [{"id": 0, "text": "red", "tags": ["blue"]}]
    theirs = lancedb.connect(tmp_path).create_table("t", rows)
    theirs.create_index("text", config=FTS())
    theirs.create_index("tags", config=FTS(document_granularity="list_element"))
    ours = opened(tmp_path)
    assert (matches(ours, "red"), matches(ours, "blue")) == ([0], matches(theirs, "blue"))
    with pytest.raises(UnsupportedError, match="document_granularity"):
        matches(ours, upwell.query.MatchQuery("blue", "tags"))
    theirs.create_index("tags", config=FTS(), name="rows")
    assert matches(ours, "blue") == [0]
