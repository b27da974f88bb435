"""Upwell's writers share an epoch and prune its manifests, beside LanceDB's own writers."""

import contextlib
import json
import os
import time

import pytest
from peer import RELEASE
from side_by_side import Table, merge, rows, words

import upwell

BASE = dict.fromkeys(range(4), "base")
KEPT_VERSIONS = 16
FLUSHES = 24
FLUSHED = {100: f"flush {FLUSHES - 1}"}


@pytest.fixture
def table(tmp_path):
    table = Table(tmp_path)
    table.lancedb_create(rows(range(4), "base"))
    return table


def numbered(table, directory):
    """The shard's manifests or log entries, by their numbers."""
    paths = table.path.glob(f"*_mem_wal/*/{directory}/[01]*")
    return dict(sorted((int(path.stem[::-1], 2), path) for path in paths))


def hint_of(table):
    return next(table.path.glob("*_mem_wal/*/manifest/version_hint.json"))


def flush_often(table):
    with upwell.connect(table.directory, manual_maintenance=True) as db:
        handle = db.open_table("t")
        for turn in range(FLUSHES):
            merge(handle, rows([100], f"flush {turn}"))
            handle.flush_lsm()


def prune(table):
    """Cleans up as if three hours had passed."""
    then = time.time() - 3 * 3600
    for path in numbered(table, "manifest").values():
        os.utime(path, (then, then))
    assert "shard_manifest" in {file["kind"] for file in table.gc()["removed"]}
    table.run("verify")


def test_lancedb_finds_the_latest_manifest_after_pruning(table):
    flush_often(table)
    prune(table)
    latest = FLUSHES + 1
    assert list(numbered(table, "manifest")) == [1, *range(latest - KEPT_VERSIONS + 1, latest + 1)]
    table.expect(BASE | FLUSHED)
    table.lancedb_flush(rows([5], "theirs"))
    assert 2 not in numbered(table, "manifest")
    table.expect(BASE | FLUSHED | {5: "theirs"})


@pytest.mark.parametrize("hint", ["", '{"version":1}', '{"version":3}'])
def test_clean_up_mends_a_hint_that_would_mislead_lancedb(table, hint):
    flush_often(table)
    prune(table)
    hint_of(table).write_text(hint)
    assert words(table.query()) == BASE | FLUSHED
    assert table.attempt("verify").returncode == 1
    if RELEASE < (0, 41):
        assert words(table.lancedb_rows()) == BASE
    table.gc()
    assert json.loads(hint_of(table).read_text()) == {"version": FLUSHES + 1}
    table.expect(BASE | FLUSHED)


def test_lancedb_fences_all_our_writers_and_a_new_one_fences_it(table):
    flush_often(table)
    model = BASE | FLUSHED
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(table.stream()) for _ in range(3)]
        for key, send in enumerate(writers * 2, 10):
            assert send(id=key, word="ours")
            model[key] = "ours"
        prune(table)
        theirs = table.lancedb()
        merge(theirs, rows([5], "theirs"))
        for send in writers:
            assert not send(id=6, word="late")
            assert send.process.wait() == 1
            assert "fenced" in send.process.stderr.read()
    table.upsert(rows([7], "ours"))
    with pytest.raises(Exception, match=r"(?i)fenced"):
        merge(theirs, rows([8], "late"))
    table.run("flush")
    table.expect(model | {5: "theirs", 7: "ours"})


@pytest.fixture
def sleeper(table):
    """A LanceDB writer that has slept through our claim, flushes and clean-up. It comes with the
    log position that it will try next."""
    writer = table.lancedb()
    merge(writer, rows([5], "theirs"))
    position, version = (max(numbered(table, kind)) + 1 for kind in ("wal", "manifest"))
    flush_often(table)
    prune(table)
    assert position + 1 not in numbered(table, "wal")
    assert version + 1 not in numbered(table, "manifest")
    return writer, position


def test_a_sleeping_lancedb_writer_is_still_fenced(table, sleeper):
    with pytest.raises(Exception, match=r"(?i)fenced"):
        merge(sleeper[0], rows([8], "late"))
    table.expect(BASE | FLUSHED | {5: "theirs"})


def test_without_the_epochs_sentinel_it_would_acknowledge_a_lost_write(table, sleeper):
    writer, position = sleeper
    numbered(table, "wal")[position].unlink()
    merge(writer, rows([8], "acknowledged"))
    assert position in numbered(table, "wal")
    table.expect(BASE | FLUSHED | {5: "theirs"})


def test_a_sleeping_lancedb_writer_cannot_flush(table, sleeper):
    before = numbered(table, "manifest")
    with pytest.raises(Exception, match=r"(?i)fenced"):
        sleeper[0].close_rte_writers()
    assert numbered(table, "manifest") == before
    table.expect(BASE | FLUSHED | {5: "theirs"})


def test_lancedbs_sstable_is_still_dated_across_a_gap(table):
    table.upsert(rows([1, 2], "ours"))
    table.lancedb_flush(rows([2, 5], "theirs"))
    flush_often(table)
    prune(table)
    model = BASE | FLUSHED | {1: "ours", 2: "theirs", 5: "theirs"}
    table.expect(model)
    table.run("checkpoint")
    assert words(table.lance().to_table()) == model
