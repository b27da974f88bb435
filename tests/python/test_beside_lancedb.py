"""Upwell's writes while LanceDB appends, deletes, indexes, optimises and cleans up."""

import datetime
import threading

import lance
import lancedb
import pytest
from lancedb.index import BTree
from side_by_side import Table, rows, words

import upwell

pytestmark = pytest.mark.filterwarnings("ignore:.*cleanup_older_than")

NOW = datetime.timedelta(0)


@pytest.fixture
def table(tmp_path):
    return Table(tmp_path)


def test_a_running_writer_follows_lancedbs_commits(table):
    table.lancedb_create(rows(range(10), "base"))
    model = dict.fromkeys(range(10), "base")

    def append(handle):
        handle.add(rows([20, 21], "added"))
        model.update({20: "added", 21: "added"})

    def delete(handle):
        handle.delete("id = 9")
        del model[9]

    def update(handle):
        handle.update("id = 8", {"word": "updated"})
        model[8] = "updated"

    def index(handle):
        handle.create_index("id", config=BTree())

    def optimise(handle):
        handle.optimize(cleanup_older_than=NOW)

    with table.stream() as send:
        for key, step in zip(
            [20, 1, 8, 21, 3], [append, delete, update, index, optimise], strict=True
        ):
            step(table.lancedb())
            assert send(id=key, word="ours")
            model[key] = "ours"
            assert words(table.query()) == model
        send.process.stdin.close()
        assert send.process.wait() == 0
    table.run("checkpoint")
    assert words(table.lance().to_table()) == model
    assert table.json("verify")["damage"] == []


def test_commits_that_race_are_all_kept(table):
    table.lancedb_create(rows([0], "base"))
    stop, added = threading.Event(), []

    def append():
        while not stop.wait(0.01):
            key = 1000 + len(added)
            lance.write_dataset(rows([key], "added"), table.path, mode="append")
            added.append(key)

    rival = threading.Thread(target=append)
    rival.start()
    try:
        for key in range(4):
            table.upsert(rows([0, key], "ours"))
            table.run("optimize")
    finally:
        stop.set()
        rival.join()
    assert added
    table.expect(dict.fromkeys(range(4), "ours") | dict.fromkeys(added, "added"))


def test_a_handle_from_before_our_compaction_still_reads_and_writes_rightly(table):
    table.lancedb_create(rows(range(4), "base"))
    table.upsert(rows([1, 5], "ours"))
    table.run("flush")
    stale = table.lancedb()
    table.run("compact")
    table.run("gc")
    model = {0: "base", 1: "ours", 2: "base", 3: "base", 5: "ours"}
    assert words(stale.search().limit(None).to_arrow()) == model
    stale.delete("id = 2")
    del model[2]
    table.expect(model)


def test_only_the_sidecars_of_changed_fragments_are_built(table):
    table.lancedb_create(rows(range(10), "base"))
    table.run("index", "word", "--type", "text")
    table.upsert(rows([1], "ours"))

    def sidecars():
        with upwell.connect(table.directory).open_table("t", manual_maintenance=True) as handle:
            handle.wait_for_index(["word_idx"])
        return {path: path.stat().st_mtime_ns for path in table.path.glob("_upwell/sidecars/*")}

    before = sidecars()
    table.lancedb().add(rows([20], "added"))
    table.lancedb().delete("id = 2")
    table.upsert(rows([20], "ours"))
    after = sidecars()
    assert before.items() < after.items()
    assert len(after) == 2 * len(before)
    assert sorted(table.query("--text", "ours")["id"].to_pylist()) == [1, 20]


def test_lances_indexes_config_metadata_and_tags_survive(table):
    dataset = lance.write_dataset(rows(range(300), "old word"), table.path, max_rows_per_file=100)
    dataset.create_scalar_index("id", "BTREE")
    dataset.create_scalar_index("word", "INVERTED")
    dataset.update_config({"team": "search"})
    dataset.update_metadata({"purpose": "tests"})
    dataset.update_schema_metadata({"owner": "us"})
    dataset.tags.create("first", 1)
    table.run("enable", "--key", "id")
    table.upsert(rows([5, 400], "new word"))
    table.run("delete", 6)
    for step in ("checkpoint", "optimize"):
        table.run(step)
        table.gc("--foreign-versions")
        dataset = table.lance()
        assert {"id_idx", "word_idx"} <= {index.name for index in dataset.describe_indices()}
        assert dataset.config()["team"] == "search"
        assert dataset.metadata == {"purpose": "tests"}
        assert dataset.schema.metadata == {b"owner": b"us"}
        found = dataset.to_table(filter="id in (4, 5, 6, 400)")
        assert words(found) == {4: "old word", 5: "new word", 400: "new word"}
        assert sorted(dataset.to_table(full_text_query="new")["id"].to_pylist()) == [5, 400]
        assert len(dataset.to_table(full_text_query="old")) == 298
        assert len(table.lance(version="first").to_table()) == 300


def test_lancedbs_clean_up_spares_our_rows_and_sidecars(table):
    table.create(rows(range(4), "base"))
    table.run("index", "word", "--type", "scalar")
    table.run("checkpoint")
    table.upsert(rows([1], "sstable"))
    table.run("flush")
    table.upsert(rows([2], "wal"))
    sidecars = table.files("_upwell/sidecars/*")
    table.lance().cleanup_old_versions(NOW, delete_unverified=True)
    assert len(table.lance().versions()) == 1
    assert sidecars
    assert table.files("_upwell/sidecars/*") == sidecars
    assert words(table.query()) == {0: "base", 1: "sstable", 2: "wal", 3: "base"}


def test_an_overwrite_by_lancedb_ends_the_fresh_tier(table):
    table.create(rows(range(4), "ours"))
    lancedb.connect(table.directory).create_table("t", rows([9], "theirs"), mode="overwrite")
    assert words(table.query()) == {9: "theirs"}
