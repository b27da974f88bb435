"""Rows in a MemWAL that the table does not refer to are named, and brought back."""

import json
import tarfile

import lancedb
import peer
import pytest
from side_by_side import Table, merge, rows, words
from stored_beside_lancedb import ARCHIVE, MODELS, hidden, two_logs, unopenable

import upwell

BASE = dict.fromkeys(range(6), "base")

unsets_without_a_checkpoint = pytest.mark.skipif(
    peer.RELEASE >= (0, 41), reason="later releases refuse to unset a spec over fresh rows"
)


def stored(story, folder):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return Table(folder / story.__name__)


def damage(table):
    done = table.attempt("verify")
    assert done.returncode != 0
    return json.dumps(json.loads(done.stdout)["damage"])


def mend(table):
    done = table.attempt("repair")
    assert done.returncode == 0, done.stderr.decode()
    assert table.json("verify")["damage"] == []


def settle(table, model):
    assert words(table.query()) == model
    table.run("checkpoint")
    table.gc()
    table.expect(model)
    assert words(table.lance().to_table()) == model
    assert table.json("verify")["damage"] == []


# ---- Tables that release 0.1.0 shared with LanceDB 0.42 ----


@pytest.mark.parametrize("by", ["repair", "checkpoint"])
def test_a_table_that_lancedb_cannot_open_is_named_and_mended(tmp_path, by):
    table = stored(unopenable, tmp_path)
    assert "LanceDB" in damage(table)
    assert words(table.query()) == MODELS[unopenable]
    if by == "repair":
        mend(table)
        for version in table.lance().versions():
            assert table.lance(version=version["version"]).count_rows() == 4
    else:
        table.run("checkpoint")
    assert [index.name for index in table.lancedb().list_indices()] == ["id_idx"]
    settle(table, MODELS[unopenable])


@peer.since(0, 42)
@pytest.mark.parametrize("story", [two_logs, hidden])
def test_two_logs_are_named_and_joined(tmp_path, story):
    table = stored(story, tmp_path)
    assert "_mem_wal" in damage(table)
    for verb in (["query"], ["gc"], ["delete", 0], ["checkpoint"]):
        assert "upwell repair" in table.refusal(*verb)
    before = table.files()
    table.attempt("repair", "--dry-run")
    assert table.files() == before
    mend(table)
    assert words(table.query()) == MODELS[story]
    table.upsert(rows([20], "ours"))
    table.lancedb_flush(rows([21], "theirs"))
    settle(table, MODELS[story] | {20: "ours", 21: "theirs"})


# ---- A spec that LanceDB unsets over fresh rows ----


@pytest.fixture
def abandoned(tmp_path):
    """Gives the table, and the rows that it should have."""
    table = Table(tmp_path)
    table.create(rows(range(6), "base"))
    table.upsert(rows([1, 7], "compacted"))
    table.run("checkpoint")
    table.upsert(rows([2, 3, 8], "sstable"))
    table.run("flush")
    table.upsert(rows([3, 9], "wal"))
    table.run("delete", 4)
    table.lancedb().disable_rte()
    model = {0: "base", 1: "compacted", 2: "sstable", 3: "wal", 5: "base"}
    return table, model | {7: "compacted", 8: "sstable", 9: "wal"}


@unsets_without_a_checkpoint
@pytest.mark.parametrize("by", ["repair", "enable"])
def test_rows_that_an_unset_left_behind_come_back(abandoned, by):
    table, model = abandoned
    assert "unset without a checkpoint" in damage(table)
    assert b"upwell repair" in table.attempt("query").stderr
    assert "upwell repair" in table.refusal("delete", 9)
    table.attempt("gc", "--retention", 0)
    table.lancedb().update("id in (1, 2)", {"word": "later"})
    table.lancedb().delete("id = 7")
    model |= {1: "later", 2: "later"}
    del model[7]
    assert table.attempt(by).returncode == 0
    assert table.json("verify")["damage"] == []
    table.expect(model)
    table.attempt("repair")
    table.expect(model)


@unsets_without_a_checkpoint
def test_an_overwrite_ends_the_rows_that_an_unset_left_behind(abandoned):
    table, _ = abandoned
    table.lancedb().add(rows([50], "new"), mode="overwrite")
    assert table.json("verify")["damage"] == []
    table.run("repair")
    assert words(table.query()) == {50: "new"}


# ---- A MemWAL with a directory of its own ----


def mem_wals(table):
    return sorted(path.name for path in table.path.glob("*_mem_wal*"))


@peer.since(0, 42)
def test_both_sides_keep_one_log_and_ours_cleans_it(tmp_path):
    table = Table(tmp_path)
    table.lancedb_create(rows(range(6), "base"))
    table.lancedb_flush(rows([7], "theirs"))
    table.upsert(rows([8], "ours"))
    table.run("flush")
    (directory,) = mem_wals(table)
    assert table.lance().mem_wal_index_details()["dir_id"] in directory
    assert table.generations() == [1, 2]
    settle(table, BASE | {7: "theirs", 8: "ours"})
    assert table.generations() == []


@peer.since(0, 42)
def test_our_unset_keeps_lancedbs_rows_and_a_new_spec_starts_clean(tmp_path):
    table = Table(tmp_path)
    merge(table.lancedb_create(rows(range(6), "base")), rows([1, 7], "theirs"))
    table.run("spec", "unset")
    table.lancedb().delete("id = 7")
    table.lancedb().enable_rte(peer.RTEWriteSpec.unsharded())
    table.upsert(rows([8], "ours"))
    assert len(mem_wals(table)) == 2
    settle(table, BASE | {1: "theirs", 8: "ours"})
    assert table.generations() == []


def test_a_drop_leaves_no_log_behind(tmp_path):
    table = Table(tmp_path)
    table.lancedb_create(rows(range(6), "base"))
    table.upsert(rows([7], "ours"))
    upwell.connect(tmp_path).drop_table("t")
    assert not table.path.exists()


def test_rows_given_to_create_are_in_the_base_table_when_it_returns(tmp_path):
    table = Table(tmp_path)
    table.create(rows(range(6), "base"))
    assert words(table.lance().to_table()) == BASE
    assert lancedb.connect(tmp_path).open_table("t").count_rows() == 6
