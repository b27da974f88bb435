"""The gc, verify, stats and inspect commands, on tables that Upwell and LanceDB both write."""

import json
import os
import shutil
import subprocess
import time

import lance
import pyarrow as pa
import pytest
from paths import UPWELL
from side_by_side import Table, rows, words

import upwell

MODEL = {0: "base", 1: "compacted", 2: "sstable", 3: "wal", 5: "base", 6: "base", 7: "base"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    table = Table(tmp_path_factory.mktemp("upkeep"))
    table.create(rows(range(8), "base"))
    table.run("index", "word", "--type", "text")
    table.run("checkpoint")
    table.upsert(rows([1], "compacted"))
    table.run("checkpoint")
    table.upsert(rows([2, 2], "sstable"))
    table.run("flush")
    table.upsert(rows([3], "wal"))
    table.run("delete", 4)
    return table


@pytest.fixture
def table(original, tmp_path):
    """Rows in every tier, and every kind of file."""
    return original.copied_to(tmp_path)


def versions(table):
    return [version["version"] for version in table.lance().versions()]


def kinds(report):
    return {file["kind"] for file in report["removed"]}


def wal(table):
    """The entries by position, and whether each is a sentinel."""
    paths = sorted(table.path.glob("_mem_wal/*/wal/*"), key=lambda path: path.stem[::-1])
    return {path: not pa.ipc.open_stream(path.read_bytes()).schema.names for path in paths}


def age(path, hours):
    os.utime(path, (time.time() - hours * 3600,) * 2)


# ---- gc ----


def test_a_dry_run_lists_exactly_what_then_goes(table):
    table.run("optimize")
    sizes = {name: (table.path / name).stat().st_size for name in table.files()}
    planned = table.gc("--dry-run")
    assert table.files() == list(sizes)
    assert table.gc() == planned
    gone = {name: sizes[name] for name in set(sizes) - set(table.files())}
    assert {file["path"]: file["bytes"] for file in planned["removed"]} == gone
    assert (planned["files"], planned["bytes"]) == (len(gone), sum(gone.values()))
    assert kinds(planned) >= {"version", "data", "deletions", "generation", "sidecar"}
    assert table.gc()["removed"] == []
    assert len(table.files("data/*")) == len(versions(table)) == 1
    table.expect(MODEL)
    assert table.json("verify")["damage"] == []


def test_the_retention_keeps_versions_and_generations(table):
    table.run("optimize")
    assert kinds(table.json("gc")) <= {"wal"}
    assert versions(table)[0] == 1
    assert table.generations() == [1, 2, 3]


def test_fresh_rows_keep_their_files_and_the_versions_since(table):
    written_for = versions(table)[-1]
    table.run("alter", "rename", "word", "text")
    table.run("alter", "add", "word string")
    table.gc()
    assert versions(table) == [written_for, written_for + 1, written_for + 2]
    assert table.generations() == [2]
    assert words(table.query(), "text") == MODEL


def test_sentinels_the_newest_entry_and_shard_manifests_stay(table):
    for key in (8, 9):
        table.lancedb_flush(rows([key], "theirs"))
    before, manifests = wal(table), table.files("_mem_wal/*/manifest/*")
    table.gc()
    newest = list(before)[-1]
    assert not before[newest]
    assert list(wal(table)) == [path for path in before if before[path] or path == newest]
    assert len(wal(table)) < len(before)
    assert set(manifests) <= set(table.files("_mem_wal/*/manifest/*"))


def test_tagged_and_foreign_versions_stay(table):
    table.run("checkpoint")
    tagged = versions(table)[-1]
    table.lance().tags.create("kept", tagged)
    table.lancedb().add(rows([8], "theirs"))
    table.upsert(rows([8], "ours"))
    table.run("optimize")
    table.gc()
    assert versions(table)[:-1] == [tagged, tagged + 1]
    assert words(table.lance(version=tagged + 1).to_table()) == MODEL | {8: "theirs"}
    assert "transaction" in kinds(table.gc("--foreign-versions"))
    assert versions(table)[:-1] == [tagged]
    assert words(table.lance(version="kept").to_table()) == MODEL
    table.lance().tags.delete("kept")
    table.gc()
    assert len(versions(table)) == len(table.files("data/*")) == 1


def test_a_writer_at_a_version_that_stays_notices_the_gap_after_it(table):
    table.run("checkpoint")
    table.lancedb().add(rows([8], "theirs"))
    with table.stream() as send:
        assert send(id=9, word="first")
        for name in ("a", "b", "c"):
            table.run("alter", "add", f"{name} int32")
        table.gc()
        assert send(id=10, word="second")
        send.process.stdin.close()
        assert send.process.wait() == 0
    table.run("checkpoint")
    assert table.lance().schema.names == ["id", "word", "a", "b", "c"]
    table.expect(MODEL | {8: "theirs", 9: "first", 10: "second"})


def test_a_restored_version_keeps_its_files(table):
    table.run("checkpoint")
    restored = versions(table)[-1]
    table.run("optimize")
    table.lance(version=restored).restore()
    table.gc("--foreign-versions")
    assert len(versions(table)) == 1
    table.expect(MODEL)


def test_only_our_own_old_orphans_go(table):
    (deletions,) = table.path.glob("_deletions/*")
    ours = table.path / "_deletions" / f"99{deletions.name}"
    shutil.copy(deletions, ours)
    hours = {"data/upw-old.lance": 2, "data/upw-new.lance": 0.5, "data/theirs.lance": 2}
    hours |= {"_deletions/1-1-1.bin": 2, "data/.tmp0123456789abcdef": 2, "data/.tmpAbCdEf": 2}
    for name, old in hours.items():
        (table.path / name).write_bytes(b"not a real file")
        age(table.path / name, old)
    age(ours, 2)
    orphans = {file["path"] for file in table.gc()["removed"] if file["kind"] == "orphan"}
    assert orphans == {"data/upw-old.lance", "data/.tmp0123456789abcdef", f"_deletions/{ours.name}"}


def test_a_failed_flush_is_removed_but_not_one_that_may_be_running(table):
    (shard,) = table.path.glob("_mem_wal/*")
    for name in ("00000000_gen_2", "00000000_gen_3"):
        (shard / name / "data").mkdir(parents=True)
        (shard / name / "data" / "part.lance").write_bytes(b"part")
    table.gc()
    assert [path.name for path in shard.glob("00000000_*")] == ["00000000_gen_3"]
    assert words(table.query()) == MODEL


def test_the_sidecars_of_a_dropped_index_go(table):
    table.run("index", "id", "--type", "scalar")
    table.run("index", "word", "--type", "text", "--drop")
    others = [name for name in table.files("_upwell/sidecars/*") if ".text-" not in name]
    assert others != table.files("_upwell/sidecars/*")
    table.gc()
    assert table.files("_upwell/sidecars/*") == others


def test_an_unreadable_version_keeps_every_data_file(table):
    table.run("optimize")
    (table.path / table.files("_versions/*.manifest")[1]).write_bytes(b"damaged")
    data = table.files("data/*")
    done = table.attempt("gc", "--retention", 0)
    assert done.returncode == 0
    assert b"cannot be read" in done.stderr
    assert table.files("data/*") == data


# ---- verify ----


def damage(table):
    done = table.attempt("verify")
    found = json.loads(done.stdout)["damage"]
    assert done.returncode == bool(found)
    return {file["path"]: file["rebuildable"] for file in found}


def needed_files(table):
    """One file of each kind."""
    patterns = ["_versions/*.manifest", "data/*", "_deletions/*", "_upwell/sidecars/*"]
    inside = ["_versions/*.manifest", "data/*", "_deletions/*", "_pk_index/*", "upwell.*"]
    patterns += [f"_mem_wal/*/*_gen_2/{pattern}" for pattern in inside]
    patterns += ["_mem_wal/*/manifest/*.binpb"]
    newest_entry = list(wal(table))[-1].relative_to(table.path)
    return [*(table.files(pattern)[0] for pattern in patterns), str(newest_entry)]


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 4]) + data[middle + 1 :]


@pytest.mark.parametrize("spoil", [flip_a_bit, lambda data: data[:-9]], ids=["flip", "cut"])
def test_verify_names_each_damaged_file(table, spoil):
    assert damage(table) == {}
    for name in needed_files(table):
        path = table.path / name
        sound = path.read_bytes()
        path.write_bytes(spoil(sound))
        assert damage(table) == {name: "upwell" in name}
        path.write_bytes(sound)


def test_verify_names_missing_files_and_gaps(table):
    missing = [table.files("data/*")[0], table.files("_mem_wal/*/manifest/01*")[0]]
    missing += [str(list(wal(table))[-2].relative_to(table.path))]
    for name in missing:
        (table.path / name).unlink()
    assert damage(table) == dict.fromkeys(missing, False)


def test_verify_reads_what_lancedb_wrote(table):
    table.lancedb_flush(rows([8, 8], "theirs"))
    table.lancedb().add(rows([9, 10], "theirs"))
    table.lancedb().delete("id = 9")
    report = table.json("verify")
    assert report["damage"] == []
    assert 0 < report["files"] <= len(table.files())
    assert 0 < report["bytes"] <= sum((table.path / f).stat().st_size for f in table.files())


def test_verify_refuses_a_directory_without_a_table(tmp_path):
    assert "no Lance table" in Table(tmp_path).refusal("verify")


# ---- stats and inspect ----


def test_stats_count_each_tier(table):
    stats = table.json("stats")
    assert (stats["version"], stats["rows"]) == (table.lance().version, len(MODEL))
    assert stats["background_error"] is None
    base, (shard,) = stats["base"], stats["buckets"]
    assert base["fragments"] == len(table.lance().get_fragments())
    assert (base["rows"], base["dead_rows"], base["indexed_rows"]) == (9, 4, {"word_idx": 9})
    assert base["bytes"] == sum(path.stat().st_size for path in table.path.glob("data/*"))
    assert (table.path / "_mem_wal" / shard["shard_id"]).is_dir()
    assert (shard["status"], shard["owned"], shard["current_generation"]) == ("Active", False, 3)
    assert shard["manifest_version"] == len(table.files("_mem_wal/*/manifest/*.binpb"))
    assert shard["wal_entry_position_last_seen"] == int(list(wal(table))[-1].stem[::-1], 2)
    (sstable,), (memtable,) = shard["generations"], shard["memtables"]
    assert (sstable["generation"], sstable["rows"], sstable["dead_rows"]) == (2, 2, 1)
    assert (memtable["generation"], memtable["rows"], memtable["dead_rows"]) == (3, 2, 1)
    assert (memtable["batches"], memtable["indexes"]) == (2, ["word_idx"])


def test_stats_of_a_table_without_a_write_spec(tmp_path):
    table = Table(tmp_path)
    lance.write_dataset(rows(range(5), "base"), table.path).delete("id = 1")
    stats = table.json("stats")
    assert (stats["buckets"], stats["rows"], stats["base"]["dead_rows"]) == (None, 4, 1)


def inspect(*paths):
    return subprocess.run([UPWELL, "inspect", *paths], capture_output=True, text=True)


def test_inspect_explains_each_kind_of_file(table):
    def explained(pattern):
        done = inspect(*table.path.glob(pattern))
        assert done.returncode == 0, done.stderr
        return done.stdout

    entries = explained("_mem_wal/*/wal/*")
    assert "a fence sentinel" in entries
    assert "1 rows, of which 1 are tombstones" in entries
    manifests = explained("_versions/*.manifest")
    assert "column id: int64 not null, field 0, key column 1" in manifests
    assert "through generation 1" in manifests
    assert all(name in manifests for name in table.files("data/*") + table.files("_deletions/*"))
    assert "next generation: 3" in explained("_mem_wal/*/manifest/*.binpb")
    assert "word" in explained("data/*")
    assert "index: text" in explained("_upwell/sidecars/*")
    table.lancedb_flush(rows([8], "theirs"))
    assert "another tool" in explained("_mem_wal/*/wal/*")
    assert "another tool" in explained("_mem_wal/*/manifest/*.binpb")


def test_inspect_refuses_damaged_and_unknown_files(table):
    manifest = table.path / table.files("_versions/*.manifest")[0]
    manifest.write_bytes(flip_a_bit(manifest.read_bytes()))
    (table.path / "empty").touch()
    for path, reason in [(manifest, "checksum"), (table.path / "empty", "not a WAL entry")]:
        done = inspect(path)
        assert done.returncode == 1
        assert path.name in done.stderr
        assert reason in done.stderr


def test_a_compaction_does_not_commit_a_link_that_clean_up_may_be_removing(tmp_path):
    with upwell.connect(tmp_path, manual_maintenance=True) as db:
        table = db.create_table("t", schema="id int64, v vector(1250)", primary_key="id")
        table.upsert([{"id": id, "v": [0.5] * 1250} for id in range(1000)])
        table.flush_lsm()
        (flushed,) = tmp_path.glob("t.lance/_*mem_wal/*/*_gen_*/data/*.lance")
        orphan = tmp_path / "t.lance" / "data" / flushed.name
        orphan.parent.mkdir(exist_ok=True)
        os.link(flushed, orphan)  # As a compaction that died leaves it.
        table.compact_lsm()
    orphan.unlink()
    assert lance.dataset(tmp_path / "t.lance").to_table().num_rows == 1000
