"""A load accounts for every row: repeated keys, input that is cut off, and columns that change."""

import fcntl
import gzip
import json
import os
import re
import subprocess

import pyarrow as pa
import pytest
from command import (
    Terminal,
    arrow_stream,
    count_of,
    create,
    created_from,
    json_lines,
    refusal,
    rows_of,
    run,
    start_stream,
    upsert,
    write,
)
from paths import ROOT, UPWELL

FILMS = [("King Kong", 1976), ("King Kong", 2005), ("Alien", 1979)]
TITLES = pa.array([title for title, _ in FILMS]).dictionary_encode()
REPEATING = {
    "csv": ("title,year\n" + "".join(f"{t},{y}\n" for t, y in FILMS), "line 3"),
    "jsonl": ("".join(json.dumps({"title": t, "year": y}) + "\n" for t, y in FILMS), "line 2"),
    "arrow": (arrow_stream(pa.table({"title": TITLES, "year": [y for _, y in FILMS]})), "row 2"),
}


@pytest.mark.parametrize("form", REPEATING)
def test_repeated_keys_are_counted_and_placed(tmp_path, form):
    content, place = REPEATING[form]
    warning = f"1 row repeats the key of an earlier row ({place}); the last row"
    path = write(tmp_path, "films", content)
    table = create(tmp_path, "title string, year int64", key="title")
    shown = Terminal(
        "create",
        tmp_path / "new.lance",
        "--from",
        path,
        "--key",
        "title",
        "--types",
        "title string",
    ).finish()
    assert warning in shown
    assert "Loaded 2 rows of 3 read" in shown
    shown = Terminal("upsert", table, path).finish()
    assert warning in shown
    assert "Upserted 2 rows of 3 read" in shown
    assert warning in run("upsert", table, "-", "--quiet", stdin=content).stderr
    assert "the first row" in run("upsert", table, path, "--if-absent").stderr
    assert json_lines("get", table, "King Kong") == [{"title": "King Kong", "year": 2005}]


def test_repeats_are_found_across_commits_and_past_bad_rows(tmp_path):
    text = "a,b\n,x\n" + "".join(f"{i % 100},{i // 100 % 3}\n" for i in range(1300))
    flags = ["--batch-rows", 250, "--skip-bad-rows"]
    table, said = created_from(tmp_path, text, "--key", "a,b", *flags)
    warning = "1,000 rows repeat the key of an earlier row (lines 303, 304, 305, 306, 307, ...)"
    assert warning in said
    assert said.count("line 2,") == 1
    assert warning in run("upsert", table, "-", *flags, stdin=text).stderr


def test_keys_beyond_the_memory_allowed_make_the_count_a_lower_bound(tmp_path):
    table = create(tmp_path, "id int64")
    path = write(tmp_path, "rows.csv", "id\n" + "".join(f"{i % 500}\n" for i in range(1000)))
    said = run("upsert", table, path, env={"UPWELL_CHECK_BYTES": "2048"}).stderr
    assert "at least 96 rows repeat" in said


def test_keys_that_are_meant_to_repeat_get_no_warning(tmp_path):
    table = create(tmp_path, "id int64, n int64")
    rows = [{"id": 1, "n": 1}, {"id": 1, "n": 2}]
    assert upsert(table, rows, "--update-if", "target.n < source.n").stderr == ""
    assert upsert(table, [{**row, "op": "u"} for row in rows], "--op-column", "op").stderr == ""
    path = write(tmp_path, "row.csv", "id\n1\n")
    assert run("upsert", table, path, path).stderr == ""
    assert upsert(create(tmp_path, "id int64, n int64", key=None, name="log"), rows).stderr == ""


def test_delete_counts_the_rows_that_were_there(tmp_path):
    table, _ = created_from(tmp_path, "id\n1\n2\n3\n4\n", "--key", "id")
    assert Terminal("delete", table, 9).finish() == "Deleted 0 rows; 1 key had no row.\n"
    assert Terminal("delete", table, 1).finish() == "Deleted 1 row.\n"
    assert Terminal("delete", table, 1, 2, 2).finish() == "Deleted 1 row; 2 keys had no row.\n"
    keys = write(tmp_path, "keys", "2\n3\n3\n8\n3\n")
    shown = Terminal("delete", table, "--file", keys, "--batch-rows", 3).finish()
    assert shown == "Deleted 1 row; 4 keys had no row.\n"
    assert rows_of(table) == [{"id": 4}]


NUMBERS = pa.table({"id": range(30)})
STREAM = arrow_stream(NUMBERS, max_chunksize=10)
END_MARKER = STREAM[-8:]
AT_A_BATCHS_END = arrow_stream(NUMBERS.slice(0, 10)).removesuffix(END_MARKER)
LINES = b"".join(b'{"id": %d}\n' % i for i in range(30))
CUT = {
    "arrow-batch": (AT_A_BATCHS_END, "no end marker after 10 rows"),
    "arrow-last-batch": (STREAM[:-8], "no end marker after 30 rows"),
    "arrow-marker": (STREAM[:-4], "ends inside a message"),
    "arrow-schema": (arrow_stream(NUMBERS.schema.empty_table())[:-8], "after 0 rows"),
    "arrow-first-word": (STREAM[:2], "ends inside a message"),
    "arrow-in-whole-gzip": (gzip.compress(AT_A_BATCHS_END), "no end marker"),
    "arrow-in-cut-gzip": (gzip.compress(STREAM)[:-4], "cut off"),
    "arrow-twice": (STREAM * 2, "more follows"),
    "gzip": (gzip.compress(LINES)[:-1], "cut off"),
    "zstd": (pa.compress(LINES, "zstd", asbytes=True)[:-1], "cut off"),
    "json": (b'[\n{"id": 1},\n{"id": 2}', "ends inside its JSON array"),
    "jsonl": (LINES[:-3], "invalid JSON"),
    "signed-csv": (b'"id"\n10\n2', "line 3: the export is cut off"),
}


@pytest.mark.parametrize("name", CUT)
def test_input_that_is_cut_off_is_refused(tmp_path, name):
    content, words = CUT[name]
    path, new = write(tmp_path, "cut", content), tmp_path / "new.lance"
    assert words in refusal("create", new, "--key", "id", "--from", path)
    assert not new.exists()
    table = create(tmp_path, "id int64")
    assert words in refusal("upsert", table, path)
    assert count_of(table) == 0
    assert words in refusal("upsert", table, "-", stdin=content)


def test_what_is_left_of_an_arrow_stream_can_be_asked_for(tmp_path):
    table, said = created_from(tmp_path, AT_A_BATCHS_END, "--skip-bad-rows")
    assert count_of(table) == 10
    assert "rows may be missing" in said


def test_half_a_key_deletes_nothing(tmp_path):
    table, _ = created_from(tmp_path, "id\n6\n67\n", "--key", "id")
    assert "JSON array" in refusal("delete", table, "--file", "-", stdin="[5, 6")
    assert count_of(table) == 2


@pytest.mark.parametrize("output", ["csv", "json", "jsonl", "arrow"])
def test_an_export_that_cannot_be_written_fails(tmp_path, output):
    table, _ = created_from(tmp_path, STREAM)
    with open("/dev/full", "wb") as full:
        command = [UPWELL, "query", table, "-o", output]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"No space left" in done.stderr


def test_the_documented_backup_restores_and_outlives_a_failed_one(tmp_path):
    export, restore = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/backup.md").read_text(), re.S)
    created_from(tmp_path, STREAM, "--key", "id", name="items")

    def succeeds(script):
        env = {**os.environ, "PATH": f"{UPWELL.parent.resolve()}:{os.environ['PATH']}"}
        return subprocess.run(["sh", "-c", script], cwd=tmp_path, env=env).returncode == 0

    assert succeeds(export)
    next((tmp_path / "items.lance/data").iterdir()).write_bytes(b"damaged")
    assert not succeeds(export)
    assert succeeds(restore)
    assert rows_of(tmp_path / "restored.lance") == NUMBERS.to_pylist()


def test_a_repair_that_loses_rows_says_so_in_its_status(tmp_path):
    table, _ = created_from(tmp_path, STREAM, "--key", "id")
    run("gc", table, "--retention", 0)
    next((table / "data").iterdir()).write_bytes(b"damaged")
    assert not json_lines("repair", table, "--dry-run")[0]["lossless"]
    assert b"with the losses above" in run("repair", table, "-o", "table", status=3).stdout
    assert json_lines("repair", table)[0]["lossless"]


def send(writer, row):
    writer.stdin.write(row if isinstance(row, bytes) else json.dumps(row).encode() + b"\n")
    assert writer.stdout.readline(), writer.stderr.read()


@pytest.mark.parametrize("flags", [[], ["--ignore-unknown-columns"], ["--partial"]])
def test_a_json_stream_follows_the_tables_columns(tmp_path, flags):
    table = create(tmp_path, "id int64, name string, old int64, at struct<x: int64>")
    with start_stream("upsert", table, "-", *flags) as writer:
        send(writer, {"id": 1, "name": "a", "old": 1})
        run("alter", table, "add", "color string")
        run("alter", table, "add", "y int64", "--parent", "at")
        send(writer, {"id": 2, "color": "red", "at": {"y": 5}})
        run("alter", table, "rename", "name", "title")
        send(writer, {"id": 3, "name": "c"})
        send(writer, {"id": 4, "title": "d"})
        run("alter", table, "drop", "old")
        send(writer, {"id": 5, "old": 5})
        run("alter", table, "add", "old string")
        send(writer, {"id": 6, "old": "new"})
        writer.stdin.close()
        assert writer.stderr.read().count(b"'old' was dropped") == 1
    assert writer.returncode == 0
    assert [list(row.values()) for row in rows_of(table, "-s", "title,color,at,old")] == [
        ["a", None, None, None],
        [None, "red", {"x": None, "y": 5}, None],
        ["c", None, None, None],
        ["d", None, None, None],
        [None, None, None, None],
        [None, None, None, "new"],
    ]


@pytest.mark.parametrize("form", ["csv", "arrow"])
def test_a_stream_with_fixed_names_follows_the_tables_columns(tmp_path, form):
    table = create(tmp_path, "id int64, name string, old int64")
    rows = [{"id": i, "name": "n", "old": i, "color": "red"} for i in range(3)]
    batches = [pa.RecordBatch.from_pylist([row]) for row in rows]
    start, *parts = {
        "csv": [b"id,name,old,color\n", *(b"%d,n,%d,red\n" % (i, i) for i in range(3))],
        "arrow": [part.serialize().to_pybytes() for part in [batches[0].schema, *batches]],
    }[form]
    with start_stream("upsert", table, "-", "--ignore-unknown-columns") as writer:
        send(writer, start + parts[0])
        run("alter", table, "add", "color string")
        send(writer, parts[1])
        run("alter", table, "rename", "name", "title")
        run("alter", table, "drop", "old")
        send(writer, parts[2])
        writer.stdin.write(END_MARKER if form == "arrow" else b"")
    assert writer.returncode == 0
    assert rows_of(table) == [
        {"id": i, "title": "n", "color": "red" if i else None} for i in range(3)
    ]


def test_a_stream_of_deletions_follows_a_renamed_key(tmp_path):
    table, _ = created_from(tmp_path, "id\n1\n2\n3\n4\n", "--key", "id")
    with start_stream("delete", table, "--file", "-") as writer:
        send(writer, {"id": 1})
        run("alter", table, "rename", "id", "sku")
        send(writer, {"id": 2})
        send(writer, {"sku": 3})
    assert json_lines("query", table) == [{"sku": 4}]


def test_a_checked_file_follows_the_tables_columns(tmp_path):
    """Its acknowledgements fill a small pipe, which holds it up while the table is altered."""
    table = create(tmp_path, "id int64, name string, old int64")
    path = write(tmp_path, "rows.csv", "id,name,old\n" + "".join(f"{i},n,1\n" for i in range(1200)))
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    command = [UPWELL, "upsert", table, path, "--ack", "--batch-rows=1", "--durability=async"]
    with subprocess.Popen(command, stdout=writing, stderr=subprocess.PIPE) as writer:
        os.close(writing)
        with open(reading, "rb", buffering=0) as acknowledgements:
            acknowledgements.read(1)
            run("alter", table, "rename", "name", "title")
            run("alter", table, "drop", "old")
            acknowledgements.readall()
        assert writer.wait() == 0, writer.stderr.read()
    assert rows_of(table) == [{"id": i, "title": "n"} for i in range(1200)]
