"""Of two writes to a key the later wins, whichever tool made each."""

import datetime
import shutil

import lance
import lancedb
import pyarrow as pa
import pytest
from side_by_side import KEY, Table, merge, rows, words

import upwell

pytestmark = pytest.mark.filterwarnings("ignore:.*cleanup_older_than")

BASE = dict.fromkeys(range(6), "base")


@pytest.fixture(params=["upwell", "lancedb"])
def table(tmp_path, request):
    table = Table(tmp_path)
    (table.create if request.param == "upwell" else table.lancedb_create)(rows(range(6), "base"))
    return table


def erase_history(table):
    table.lancedb().optimize(cleanup_older_than=datetime.timedelta(0))


def write_with_lancedb(table, model):
    """Keys 1 to 4 and 7 are written in each way that LanceDB has. Keys 5 and 8 are left alone."""
    handle = table.lancedb()
    handle.update("id = 1", {"word": "updated"})
    handle.delete("id = 2")
    handle.add(rows([3, 7], "added"))
    merging = handle.merge_insert("id").when_matched_update_all().use_rte(False)
    merging.execute(rows([4], "merged"))
    model |= {1: "updated", 3: "added", 7: "added", 4: "merged"}
    model.pop(2, None)


def settle(table, model):
    """Our readers show the model at each step, and in the end so does a plain Lance reader."""
    for step in ("flush", "compact", "optimize"):
        assert words(table.query()) == model
        assert words(table.arrow("get", *sorted(model))) == model
        table.run(step)
    table.gc()
    table.expect(model)
    assert words(table.lance().to_table()) == model
    assert table.json("verify")["damage"] == []


@pytest.mark.parametrize("history", ["kept", "erased"])
@pytest.mark.parametrize("tier", ["wal", "sstable"])
@pytest.mark.parametrize("ours", ["upsert", "delete"])
def test_lancedbs_later_write_wins(table, ours, tier, history):
    keys = [1, 2, 3, 4, 5, 7, 8]
    if ours == "upsert":
        table.upsert(rows(keys, "ours"))
        model = BASE | dict.fromkeys(keys, "ours")
    else:
        table.run("delete", *keys)
        model = {0: "base"}
    if tier == "sstable":
        table.run("flush")
    write_with_lancedb(table, model)
    if history == "erased":
        erase_history(table)
    settle(table, model)


@pytest.mark.parametrize("history", ["kept", "erased"])
def test_our_later_write_wins(table, history):
    model = dict(BASE)
    table.upsert(rows([1, 2], "first"))
    write_with_lancedb(table, model)
    table.upsert(rows([1, 2, 3], "last"))
    table.run("delete", 7)
    if history == "erased":
        erase_history(table)
    settle(table, {0: "base", 1: "last", 2: "last", 3: "last", 4: "merged", 5: "base"})


@pytest.mark.parametrize("history", ["kept", "erased"])
def test_lancedbs_upkeep_changes_nothing(table, history):
    table.upsert(rows([1, 7], "older"))
    table.run("flush")
    table.upsert(rows([1, 7], "ours"))
    table.run("delete", 2)
    table.run("compact")  # The base table now has other rows for keys 1 and 7 than it had.
    table.lancedb().add(rows([9], "added"))
    table.lance().create_scalar_index("word", "BTREE")
    table.lance().add_columns(pa.field("note", pa.string()))
    table.lance().optimize.compact_files()
    if history == "erased":
        erase_history(table)
    settle(table, {0: "base", 1: "ours", 3: "base", 4: "base", 5: "base", 7: "ours", 9: "added"})


def write_in_place(table, new):
    (fragment,) = table.lance().get_fragments()
    changed, fields = fragment.update_columns(new, "id")[:2]
    update = lance.LanceOperation.Update(updated_fragments=[changed], fields_modified=fields)
    lance.LanceDataset.commit(table.path, update, read_version=table.lance().version)


def test_a_column_that_lance_rewrites_in_place_wins_only_where_it_changed(tmp_path):
    table = Table(tmp_path)
    table.create(rows(range(3), "base").append_column("n", [[0, 0, 0]]))
    table.upsert(rows([0, 1], "ours"))
    write_in_place(table, pa.table([[1], [5]], schema=pa.schema([KEY, ("n", pa.int64())])))
    assert words(table.query(), "n") == {0: None, 1: 5, 2: 0}


@pytest.mark.parametrize("history", ["kept", "erased"])
@pytest.mark.parametrize("durability", ["sync", "async"])
def test_a_running_writer_is_never_a_moment_behind(table, durability, history):
    with upwell.connect(table.directory).open_table("t", durability=durability) as ours:
        theirs = table.lancedb()
        for turn in range(5):
            ours.wait(ours.upsert(rows([1, 2], f"ours {turn}")).ticket)
            theirs.checkout_latest()
            theirs.update("id in (1, 2)", {"word": f"theirs {turn}"})
            if history == "erased":
                erase_history(table)
            ours.wait(ours.upsert(rows([1], f"last {turn}")).ticket)
            model = BASE | {1: f"last {turn}", 2: f"theirs {turn}"}
            assert words(ours.to_arrow()) == model
            assert words(table.query()) == model
    settle(table, model)


def test_a_reader_learns_from_an_idle_writer_what_lancedb_has_erased(table):
    with table.stream() as send:
        assert send(id=1, word="ours") and send(id=2, word="ours")
        table.lancedb().update("id = 1", {"word": "theirs"})
        erase_history(table)
        assert words(table.query()) == BASE | {1: "theirs", 2: "ours"}


def test_an_update_of_ours_starts_from_lancedbs_row(tmp_path):
    table = Table(tmp_path)
    table.create(rows([1], "base").append_column("n", [[0]]))
    with upwell.connect(tmp_path).open_table("t") as ours:
        for turn in range(1, 4):
            ours.update(values_sql={"n": "n + 1"})
            ours.checkpoint_rte()
            table.lancedb().update(values={"word": f"theirs {turn}"})
            ours.upsert({"id": 1, "n": 10 * turn}, partial=True)
            assert ours.get(1) == {"id": 1, "word": f"theirs {turn}", "n": 10 * turn}


@pytest.mark.parametrize("clean_up", [False, True])
def test_lancedbs_replay_of_our_wal_does_not_revive_a_row(table, clean_up):
    table.upsert(rows([1, 2], "ours"))
    table.lancedb().update("id = 1", {"word": "theirs"})
    table.lancedb_flush(rows([9], "flushed"))
    if clean_up:
        table.gc()
        (table.path / "_upwell" / "baseline").unlink()
    settle(table, BASE | {1: "theirs", 2: "ours", 9: "flushed"})


def test_our_flush_hides_an_overruled_row_from_lancedb_too(table):
    table.upsert(rows([1, 1, 2], "ours"))
    table.lancedb().update("id in (1, 2)", {"word": "theirs"})
    table.run("flush")
    table.expect(BASE | {1: "theirs", 2: "theirs"})


def test_a_copied_table_keeps_lancedbs_fresh_rows(table, tmp_path):
    """Its files have new times, and those of the log are the earliest."""
    table.lancedb().update("id = 1", {"word": "earlier"})
    writer = table.lancedb()
    merge(writer, rows([1], "later"))
    copy = Table(tmp_path / "copy")
    for part in sorted(table.path.iterdir(), key=lambda path: "mem_wal" not in path.name):
        table.json("stats")  # So that the clock moves on.
        shutil.copytree(part, copy.path / part.name, copy_function=shutil.copyfile)
    assert words(copy.query()) == BASE | {1: "later"}


def test_a_restore_wins_over_all_earlier_rows(table):
    table.lancedb().delete("id = 5")
    version = table.lance().version
    table.upsert(rows([1, 7], "compacted"))
    table.run("checkpoint")
    table.gc()
    table.upsert(rows([2, 8], "fresh"))
    table.lancedb().restore(version)
    table.upsert(rows([9], "later"))
    settle(table, dict.fromkeys(range(5), "base") | {9: "later"})


def test_a_writer_that_died_before_lancedb_erased_its_history_is_reported(table):
    with table.stream() as send:
        assert send(id=1, word="ours")
    (table.path / "_upwell" / "baseline").unlink(missing_ok=True)
    table.lancedb().add(rows([7], "added"))
    erase_history(table)
    done = table.attempt("query", "--where", "id = 1")
    assert b"nothing tells whether it also wrote the keys of 1 rows" in done.stderr
    assert b"ours" in done.stdout


# ---- A key that is added twice ----


@pytest.mark.parametrize("history", ["kept", "erased"])
def test_of_a_key_that_lancedb_adds_again_the_later_row_counts(table, history):
    table.lancedb().add(rows([1, 7], "second"))
    table.lancedb().add(pa.concat_tables([rows([7, 8], "third"), rows([8], "fourth")]))
    if history == "erased":
        erase_history(table)
    settle(table, BASE | {1: "second", 7: "third", 8: "fourth"})


def test_an_open_handle_follows_repeated_keys_as_they_come_and_go(table):
    with upwell.connect(table.directory).open_table("t", read_only=True) as ours:
        table.lancedb().add(rows([1], "second"))
        assert words(ours.to_arrow()) == BASE | {1: "second"}
        table.lancedb().delete("word = 'second'")
        assert words(ours.to_arrow()) == BASE


def test_a_table_without_a_spec_keeps_every_row(tmp_path):
    handle = lancedb.connect(tmp_path).create_table("t", rows([1], "first"))
    handle.set_unenforced_primary_key("id")
    handle.add(rows([1], "second"))
    Table(tmp_path).run("optimize")
    assert Table(tmp_path).query()["word"].to_pylist() == ["first", "second"]


def test_lances_compactions_do_not_change_which_row_is_the_later(table):
    """It rewrites indexed fragments apart from the others, so the old rows come last."""
    table.lance().create_scalar_index("id", "BTREE")
    table.lancedb().delete("id in (0, 3)")
    table.lancedb().add(rows([1, 4], "second"))
    model = {1: "second", 2: "base", 4: "second", 5: "base"}
    for _ in range(2):
        table.lancedb().optimize()
        table.gc("--foreign-versions")
        assert table.lance().to_table()["word"].to_pylist()[:2] == ["second", "second"]
        assert words(table.query()) == model
    assert len(table.lance().get_fragments()) == 1
    settle(table, model)


def test_a_commit_that_compacts_nothing_leaves_repeated_keys_to_be_found(table):
    table.lancedb().add(rows([1], "second"))
    table.gc("--foreign-versions")
    settle(table, BASE | {1: "second"})


def test_keys_that_repeated_before_the_spec_survive_lances_compaction(tmp_path):
    table = Table(tmp_path)
    handle = lancedb.connect(tmp_path).create_table("t", rows([1, 2], "first"))
    handle.add(rows([1], "second"))
    handle.set_unenforced_primary_key("id")
    table.attempt("enable")
    table.lancedb().optimize()
    table.run("checkpoint")
    assert table.lance().to_table()["id"].to_pylist() == [1, 2, 1]


def test_an_overruled_row_stays_so_in_lancedbs_sstable_after_its_clean_up(table):
    table.upsert(rows([1, 2], "ours"))
    table.lancedb().update("id = 1", {"word": "theirs"})
    table.upsert(rows([3], "ours"))
    table.lancedb_flush(rows([9], "flushed"))
    table.lancedb().add(rows([7], "added"))
    erase_history(table)
    settle(table, BASE | {1: "theirs", 2: "ours", 3: "ours", 7: "added", 9: "flushed"})


def test_a_reader_that_missed_both_a_write_in_place_and_our_compaction(tmp_path):
    table = Table(tmp_path)
    table.create(rows(range(2), "base"))
    table.upsert(rows([1], "ours"))
    with upwell.connect(tmp_path).open_table("t", read_only=True) as reader:
        assert words(reader.to_arrow()) == {0: "base", 1: "ours"}
        write_in_place(table, rows([1], "theirs"))
        table.run("checkpoint")
        assert words(reader.to_arrow()) == {0: "base", 1: "theirs"}


@pytest.mark.parametrize("writer", ["upwell", "lancedb"])
def test_our_renames_hold_after_lancedbs_clean_up(table, writer):
    if writer == "upwell":
        table.upsert(rows([1], "fresh"))
    else:
        merge(table.lancedb(), rows([1], "fresh"))
    table.run("alter", "rename", "word", "between")
    table.run("alter", "rename", "between", "text")
    table.lancedb().delete("id = 5")
    erase_history(table)
    assert words(table.query(), "text") == dict.fromkeys(range(5), "base") | {1: "fresh"}


@pytest.mark.parametrize("maintenance", ["manual", "background"])
def test_a_restore_under_a_running_writer_undoes_its_rows_for_lancedb_too(table, maintenance):
    version = table.lance().version
    manual = maintenance == "manual"
    with upwell.connect(table.directory).open_table("t", manual_maintenance=manual) as ours:
        ours.upsert(rows([1, 8], "undone"))
        ours.checkpoint_rte()
        table.lancedb().restore(version)
        ours.checkpoint_rte()
        table.expect(BASE)


@pytest.mark.parametrize("writer", ["command", "package"])
def test_a_writer_of_a_shared_table_leaves_no_row_that_lancedb_would_miss(tmp_path, writer):
    table = Table(tmp_path, maintained=True)
    table.lancedb_create(rows([1, 2], "base").append_column("n", [[0, 0]]))
    fresh = rows([1, 9], "ours").append_column("n", [[0, 0]])
    if writer == "command":
        table.upsert(fresh)
        table.run("delete", 2)
    else:
        with upwell.connect(tmp_path).open_table("t") as ours:
            ours.upsert(fresh)
            ours.delete_keys([2])
    table.lancedb().update(values={"n": 7})
    table.expect({1: "ours", 9: "ours"})
    table.expect({1: 7, 9: 7}, "n")


@pytest.mark.parametrize("read_only", [False, True])
def test_an_idle_handle_follows_a_rename_whose_versions_are_gone(table, read_only):
    table.upsert(rows([1], "fresh"))
    with upwell.connect(table.directory).open_table("t", read_only=read_only) as idle:
        assert idle.get(1)["word"] == "fresh"
        table.run("checkpoint")
        table.lancedb().alter_columns({"path": "word", "rename": "text"})
        table.lancedb().delete("id = 5")
        erase_history(table)
        assert words(idle.to_arrow(), "text") == dict.fromkeys(range(5), "base") | {1: "fresh"}
