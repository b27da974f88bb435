"""The repair command, with LanceDB as the judge of what it leaves, and the backup procedures."""

import datetime
import json
import os
import re
import shutil
import signal
import subprocess
import threading

import lance
import pyarrow as pa
import pytest
from paths import ROOT, UPWELL
from side_by_side import Table, merge, rows, words

MODEL = {0: "base", 1: "compacted", 2: "sstable", 3: "wal", 4: "later", 5: "base"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    table = Table(tmp_path_factory.mktemp("repair"), maintained=True)
    table.create(rows(range(6), "base"))
    table.run("checkpoint")
    table.upsert(rows([1], "compacted"))
    table.run("checkpoint")
    table.gc()
    table.upsert(rows([2], "replaced"))
    table.upsert(rows([2], "sstable"))
    table.run("flush")
    table.upsert(rows([3], "wal"))
    table.upsert(rows([4], "later"), "--takeover")  # It puts a sentinel before its entry.
    return table


@pytest.fixture
def table(original, tmp_path):
    return original.copied_to(tmp_path)


def by_number(table, pattern):
    return sorted(table.path.glob(pattern), key=lambda path: path.stem[::-1])


def file_with(table, content):
    (path,) = (path for path in table.path.glob("data/*") if content in path.read_bytes())
    return path


def cut(path, lost=40):
    path.write_bytes(path.read_bytes()[:-lost])


def repair(table):
    assert table.attempt("verify").returncode == 1
    done = table.attempt("repair")
    assert done.stdout, done.stderr.decode()
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["lossless"] else 3)
    assert (b"could not save everything" in done.stderr) != report["lossless"]
    assert json.loads((table.path / report["directory"] / "report.json").read_text()) == report
    table.run("verify")
    return report


def lost_rows(table, entry):
    return pa.ipc.open_stream((table.path / entry["lost_rows_file"]).read_bytes()).read_all()


CASES = {
    "entry": (lambda t: by_number(t, "_mem_wal/*/wal/*")[-3], {3: "base"}),
    "sentinel": (lambda t: by_number(t, "_mem_wal/*/wal/*")[-2], {}),
    "shard manifest": (lambda t: by_number(t, "_mem_wal/*/manifest/*.binpb")[-1], {}),
    "early shard manifest": (lambda t: by_number(t, "_mem_wal/*/manifest/*.binpb")[1], {}),
    "sstable rows": (lambda t: next(t.path.glob("_mem_wal/*/*_gen_2/data/*")), {2: "base"}),
    "sstable manifest": (lambda t: next(t.path.glob("_mem_wal/*/*_gen_2/_versions/*")), {}),
    "version": (lambda t: next(t.path.glob("_versions/*.manifest")), {}),
    "deletions": (lambda t: next(t.path.glob("_deletions/*")), {}),
    "rows": (lambda t: file_with(t, b"compacted"), {1: None}),
}


@pytest.mark.parametrize("case", CASES)
def test_lancedb_reads_and_writes_what_a_repair_leaves(table, case):
    choose, changes = CASES[case]
    path = choose(table)
    cut(path, 9)
    damaged = path.read_bytes()
    report = repair(table)
    assert report["lossless"] == (not changes)
    assert (table.path / report["repairs"][0]["kept"]).read_bytes() == damaged
    model = {key: word for key, word in (MODEL | changes).items() if word}
    assert words(table.query()) == model
    table.lancedb_flush(rows([9], "theirs"))
    table.expect(model | {9: "theirs"})
    table.run("checkpoint")
    assert words(table.lance().to_table()) == model | {9: "theirs"}


def test_a_dry_run_tells_the_story_and_changes_nothing(table):
    cut(by_number(table, "_mem_wal/*/wal/*")[-3], 20)
    before = table.files()
    story = table.run("repair", "--dry-run", "--output", "table").decode()
    assert "Lost: 1 row\n" in story
    assert 'older row: {"id": 3}' in story
    assert "Nothing was changed" in story
    assert table.files() == before


def test_a_running_writer_is_not_disturbed(table):
    with table.stream() as send:
        assert send(id=7, word="first")
        cut(next(table.path.glob("_mem_wal/*/*_gen_2/_pk_index/page_data.lance")))
        assert "open; close it, and repair again" in table.refusal("repair", "--wait", "0")
        assert send(id=8, word="second")
    assert repair(table)["lossless"]
    assert words(table.query()) == MODEL | {7: "first", 8: "second"}


def test_what_is_left_of_lost_rows_can_be_read(tmp_path):
    table = Table(tmp_path)
    texts = [f"<{n:03}>" * 200 for n in range(400)]
    tags = pa.array([[{"n": n}] for n in range(400)])
    table.create(pa.table({"id": range(400), "word": texts, "tags": tags}))
    table.run("checkpoint")
    table.gc()
    (path,) = table.path.glob("data/*")
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)  # The words take nearly all of it.
        file.write(b"?" * 1000)
    entry = repair(table)["repairs"][0]
    lost = lost_rows(table, entry).to_pylist()
    ids = [row["id"] for row in lost]
    assert 0 < len(ids) == entry["lost_rows"] < 200
    assert [key["key"]["id"] for key in entry["lost_keys"]] == ids
    assert all(row["word"] is None and row["tags"] == [{"n": row["id"]}] for row in lost)
    table.expect({n: texts[n] for n in range(400) if n not in ids})


@pytest.mark.parametrize(
    ("stored", "declared"),
    [(1, pa.string()), ([1], pa.list_(pa.int32())), ({"a": 1}, pa.int64())],
)
def test_a_file_whose_types_are_not_the_manifests_is_damage(tmp_path, stored, declared):
    table = Table(tmp_path)
    first = lance.write_dataset(pa.table({"c": [stored]}), table.path)
    fragments = [fragment.metadata for fragment in first.get_fragments()]
    retyping = lance.LanceOperation.Overwrite(pa.schema([("c", declared)]), fragments)
    lance.LanceDataset.commit(table.path, retyping, read_version=1)
    for verb in ("query", "verify"):
        outcome = table.attempt(verb)
        assert outcome.returncode == 1
        assert b"is stored as" in outcome.stdout + outcome.stderr
    assert repair(table)["repairs"][0]["lost_rows"] == 1
    assert table.query().num_rows == 0


def test_composite_keys_are_named_from_the_key_index(tmp_path):
    table = Table(tmp_path)
    day = datetime.date(2024, 2, 29)
    batch = pa.table(
        {"id": [-1, 2], "name": ["a\x1b", "é"], "day": [day] * 2, "raw": [b"\0\1"] * 2}
    )
    first = batch.slice(0, 1).append_column("word", [["lost"]])
    table.create(first.slice(0, 0), "--shard", "bucket:id:1", key="id,name,day,raw")
    table.upsert(first)
    table.upsert(batch.slice(1))
    table.run("flush")
    table.gc()
    next(table.path.glob("_mem_wal/*/*_gen_1/data/*")).unlink()
    assert b"\x1b" not in table.run("repair", "--dry-run", "--output", "table")
    entry = repair(table)["repairs"][0]
    last = {"id": 2, "name": "é", "day": "2024-02-29", "raw": "0001"}
    assert entry["lost_keys"][1] == {"key": last, "older_row_returns": False}
    assert lost_rows(table, entry).select(batch.column_names).to_pylist() == batch.to_pylist()


def test_what_power_loss_does_to_lancedb_is_undone(tmp_path):
    """It syncs nothing, so its SSTables and versions may be empty files."""
    table = Table(tmp_path)
    handle = table.lancedb_create(rows([1, 2], "base"))
    merge(handle, rows([2, 3], "fresh"))
    handle.close_rte_writers()
    table.lancedb().add(rows([4], "lost"))
    for path in table.path.glob("_mem_wal/*/*_gen_1/*/*"):
        path.write_bytes(b"")
    min(table.path.glob("_versions/*.manifest")).write_bytes(b"")
    report = repair(table)
    assert [entry["action"] for entry in report["repairs"] if not entry["lossless"]] == [
        "rolled_back"
    ]
    table.lancedb_flush(rows([5], "after"))
    table.expect({1: "base", 2: "fresh", 3: "fresh", 5: "after"})


def test_fresh_rows_follow_a_rename_across_the_versions_that_go(tmp_path):
    table = Table(tmp_path)
    table.lancedb_create(rows([1], "base"))
    table.upsert(rows([2], "fresh"))
    table.lancedb().alter_columns({"path": "word", "rename": "term"})
    cut(next(table.path.glob("data/*")))
    assert repair(table)["repairs"][0]["lost_rows"] == 1
    table.expect({2: "fresh"}, "term")


# ---- Backups ----


def run_documented(verb, folder):
    """Runs the block of docs/backup.md that starts with that command."""
    page = (ROOT / "docs" / "backup.md").read_text()
    (script,) = re.findall(rf"^```sh\n(upwell {verb} .*?)^```", page, re.MULTILINE | re.DOTALL)
    path = f'PATH="{UPWELL.resolve().parent}:$PATH"\n'
    subprocess.run(["bash", "-euc", path + script], cwd=folder, check=True, timeout=120)


def test_the_documented_backup_is_one_moment_of_a_live_writer(tmp_path):
    """Write n sets key n % 7 to n, so the table at any moment is seven numbers in a row."""
    table = Table(tmp_path)
    table.path = tmp_path / "items.lance"
    schema = ["--schema", "id int64, n int64", "--key", "id"]
    table.run("create", *schema, "--default", "max_memtable_batches=5")
    acknowledged, stop = [], threading.Event()
    with table.stream("--durability", "os") as send:

        def write(n):
            assert send(id=n % 7, n=n)
            acknowledged.append(n)

        def keep_writing():
            while not stop.is_set():
                write(len(acknowledged))

        for n in range(40):
            write(n)
        writer = threading.Thread(target=keep_writing)
        writer.start()
        try:
            for _ in range(3):
                before = acknowledged[-1]
                run_documented("query", tmp_path)
                assert acknowledged[-1] > before
                run_documented("create", tmp_path)
                restored = Table(tmp_path)
                restored.path = tmp_path / "restored.lance"
                numbers = sorted(restored.query()["n"].to_pylist())
                assert numbers == list(range(numbers[0], numbers[0] + 7))
                assert numbers[-1] >= before
                shutil.rmtree(restored.path)
        finally:
            stop.set()
            writer.join()


def test_a_copy_of_the_files_at_one_instant_is_a_table(table, tmp_path):
    """A stopped writer's files are what a snapshot of the file system would have."""
    copy = Table(tmp_path / "copy")
    with table.stream("--durability", "os") as send:
        assert send(id=7, word="acknowledged")
        send.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, send.process.pid, os.WSTOPPED | os.WNOWAIT)
        shutil.copytree(table.path, copy.path)
        send.process.send_signal(signal.SIGCONT)
        assert send(id=8, word="after")
        copy.run("verify")
        copy.upsert(rows([9], "restored"), "--wait", "0")
    assert words(copy.query()) == MODEL | {7: "acknowledged", 9: "restored"}
