"""What the command prints: formats that load back, and a terminal's tables, help and progress."""

import base64
import csv
import io
import json
import os
import re
import shlex
import subprocess
import time
import unicodedata

import pyarrow as pa
import pytest
from command import Terminal, create, json_lines, refusal, rows_of, run, upsert, write
from paths import ROOT, UPWELL

SCHEMA = """id int64, big uint64, real float64, half float16, money decimal(30, 4), text string,
    blob binary, day date32, at timestamp(ns, UTC), clock time64(us), span duration(ms),
    emb vector(2), tags list<string>, place struct<x: int8, raw: binary, more: list<float32>>,
    named map<string, int32>, numbered map<int32, string>"""
TEXTS = [
    "",
    " padded ",
    "NA",
    "\\N",
    "=1+1",
    "'=1+1",
    "@x",
    "-5",
    'a,"b"\r\nc',
    "\0\x1b[0m",
    "é;日本",
]
FULL_ROW = {
    "id": -(2**63),
    "big": 2**64 - 1,
    "real": 5e-324,
    "half": 0.5,
    "money": -12.5,
    "text": "plain",
    "blob": base64.b64encode(b"\xfb\xff\0 bytes").decode(),
    "day": "1969-12-31",
    "at": "2026-03-04T10:20:30.123456789Z",
    "clock": "23:59:59.000001",
    "span": "-PT1.500S",
    "emb": [0.1, -2.0],
    "tags": ["NA", None, "", 'q"'],
    "place": {"x": -128, "raw": "", "more": ["NaN", None]},
    "named": {"a": 1, "": None},
    "numbered": [{"key": 1, "value": "one"}],
}
NULL_ROW = dict.fromkeys(FULL_ROW)
ROWS = [FULL_ROW, {**NULL_ROW, "id": -1, "real": "-Infinity", "blob": "", "tags": [], "named": {}}]
ROWS += [{**NULL_ROW, "id": i, "text": text} for i, text in enumerate(TEXTS)]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    table = create(tmp_path_factory.mktemp("output"), SCHEMA)
    upsert(table, ROWS)
    return table


@pytest.mark.parametrize("output", ["jsonl", "json", "csv", "arrow"])
def test_output_loads_back_to_the_same_values(tmp_path, table, output):
    copy = create(tmp_path, SCHEMA)
    run("upsert", copy, "-", stdin=run("query", table, "--output", output).stdout)
    assert rows_of(copy) == ROWS


def test_other_readers_take_the_output(table):
    query = ["query", table, "--order-by", "id", "--output"]
    assert json.loads(run(*query, "json").stdout) == ROWS
    read = pa.ipc.open_stream(run(*query, "arrow").stdout).read_all()
    assert read["text"].to_pylist() == [row["text"] for row in ROWS]
    assert read["blob"][0].as_py() == b"\xfb\xff\0 bytes"


def test_csv_keeps_formulas_as_text(table):
    text = run("query", table, "--where", "id between 4 and 7", "-s", "text", "-o", "csv").stdout
    cells = {row["text"] for row in csv.DictReader(io.StringIO(text.decode()))}
    assert cells == {"'=1+1", "''=1+1", "'@x", "'-5"}


def test_a_row_of_nulls_survives_csv(tmp_path):
    first = create(tmp_path, "a string, b int32", key=None)
    second = create(tmp_path, "a string, b int32", key=None, name="copy")
    upsert(first, [{"a": None}, {"a": ""}])
    run("upsert", second, "-", stdin=run("query", first, "-o", "csv").stdout)
    assert json_lines("query", second) == [{"a": None, "b": None}, {"a": "", "b": None}]


@pytest.mark.parametrize("output", ["jsonl", "arrow"])
def test_a_closed_pipe_ends_quietly(table, output):
    reading, writing = os.pipe()
    os.close(reading)
    command = [UPWELL, "query", table, "-o", output]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def width(line):
    return sum(2 if unicodedata.east_asian_width(c) == "W" else 1 for c in line)


@pytest.mark.parametrize("columns", [40, 120])
def test_a_table_fits_the_terminal(table, columns):
    lines = Terminal("query", table, columns=columns).finish().splitlines()
    assert len(lines) == len(ROWS) + 3
    assert max(map(width, lines[:-1])) <= columns
    assert "hidden" in lines[-1]
    assert any(str(-(2**63)) in line for line in lines)


def test_a_table_aligns_escapes_and_abbreviates(tmp_path):
    table = create(tmp_path, "id int64, text string, emb vector(100)")
    upsert(table, [{"id": 1, "text": "日本", "emb": [0.5] * 100}, {"id": 10, "text": "\x1b[2J\n"}])
    assert Terminal("query", table, "--order-by", "id").finish().splitlines() == [
        "id  text       emb",
        "──  ─────────  ──────────────────────",
        " 1  日本       [0.5, 0.5, 0.5, … +97]",
        "10  \\x1b[2J\\n  null",
        "(2 rows)",
    ]


def test_stats_draw_the_tiers(tmp_path):
    table = create(tmp_path, "id int64, text string")
    run("index", table, "text", "--type", "text")
    for step, ids in [("checkpoint", range(6)), ("flush", range(2)), ("schema", [9])]:
        upsert(table, [{"id": i, "text": "word"} for i in ids])
        run(step, table)
    shown = Terminal("stats", table).finish()
    assert "7 live rows" in shown
    assert re.search(r"memtable \d+ +1 +0 ", shown)
    assert re.search(r"base +1 fragment +6 +2 .*█+░+ +text_idx 100%", shown)
    assert "lag: 1 row to flush" in shown
    assert json_lines("stats", table)[0]["rows"] == 7


def test_a_slow_load_shows_progress(tmp_path):
    terminal = Terminal("upsert", create(tmp_path, "id int64"), "-", "--ack")
    for row in range(2):
        terminal.process.stdin.write(b'{"id": %d}\n' % row)
        terminal.process.stdin.flush()
        os.read(terminal.screen, 1)
        time.sleep(0.3)  # The bar stays away from quick work.
    shown = terminal.finish()
    assert re.search(r"Loading 2 rows +\d+ rows?/s", shown)
    assert "Upserted 2 rows" in shown


def command_names():
    return re.findall(r"^  ([a-z]+)  +[A-Z]", run("--help").stdout.decode(), re.MULTILINE)


def test_help_manual_and_docs_cover_every_command_and_flag():
    manual = run("manual").stdout.decode().replace("\\-", "-")
    docs = (ROOT / "docs" / "command-line.md").read_text()
    assert len(command_names()) > 15
    for name in command_names():
        text = run(name, "--help").stdout.decode()
        assert f"upwell {name}" in text.partition("Examples:")[2]
        assert f".SS upwell {name}" in manual
        assert f"upwell {name}" in docs
        for flag in re.findall(r"--[a-z-]+", text.partition("Flags:")[2]):
            assert flag in docs
            assert flag in manual or flag == "--help"


def test_bash_completes_commands_flags_and_choices(tmp_path):
    script = write(tmp_path, "upwell.bash", run("completion", "bash").stdout)

    def complete(line):
        words = line.split(" ")
        program = f"""source {script}; COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}
            _upwell; echo "${{COMPREPLY[*]}}" """
        return subprocess.check_output(["bash", "-c", program], text=True).split()

    assert complete("upwell up") == ["upsert", "update"]
    assert complete("upwell query t --ne") == ["--near"]
    assert complete("upwell upsert t --durability ") == ["async", "os", "sync"]
    assert complete("upwell alter t re") == ["rename"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("qeury t", "did you mean 'query'"),
        ("insert t", "did you mean 'upsert'"),
        ("query t --wher x", "did you mean --where"),
        ("query t --limit", "needs a value"),
        ("query t --limit -1", "whole number"),
        ("query t --output xml", "table|jsonl|csv"),
        ("query t --base-only --fresh-only", "together"),
        ("query t --exact", "needs --near"),
        ("query t --target-recall 0.9", "needs --near"),
        ("query t --near 1 --target-recall 0", "--target-recall takes a number above 0"),
        ("query t --near 1 --target-recall -0.5", "--target-recall takes a number above 0"),
        ("query t --near 1 --target-recall 95", "--target-recall takes a number above 0"),
        ("query t --near 1 --target-recall nan", "--target-recall takes a number"),
        ("query t extra", "unexpected argument"),
        ("create t", "--schema or --from"),
        ("create t --schema x --shard bucket:id:0", "bucket:COL:N"),
        ("delete t 1 --where x", "only one"),
        ("gc t --retention soon", "a time such as"),
        ("", "Usage"),
    ],
)
def test_wrong_usage_is_explained(line, words):
    assert words in refusal(*line.split(), status=2)


def test_version():
    assert re.fullmatch(rb"upwell \d+\.\d+\.\d+\n", run("--version").stdout)
