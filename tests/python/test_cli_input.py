"""Files as people really save them give the same table as a clean one, or a clear message."""

import csv
import gzip
import io
import json
import random
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from command import count_of, create, json_lines, refusal, rows_of, run, types_of, write
from paths import outside_files

SCHEMA = "id int64, name string, price float64, in_stock bool, added date32"
HEADER = ["id", "name", "price", "in_stock", "added"]
CELLS = [
    ["1", "Café, crème", "1234.5", "true", "2026-03-04"],
    ["2", "", "0.25", "false", "2026-11-25"],
    ["3", "O'Neil 5\" mug", "-12.75", "true", "2025-01-13"],
]
ROWS = [
    dict(zip(HEADER, [int(i), n or None, float(p), s == "true", d], strict=True))
    for i, n, p, s, d in CELLS
]


def delimited(header=HEADER, cells=CELLS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *cells])
    return text.getvalue()


def respelt(column, *values, **dialect):
    at = HEADER.index(column)
    cells = [[*row[:at], value, *row[at + 1 :]] for row, value in zip(CELLS, values, strict=True)]
    return delimited(cells=cells, **dialect)


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def arrow(new_writer):
    table = pa.Table.from_pylist([{**r, "added": date.fromisoformat(r["added"])} for r in ROWS])
    sink = io.BytesIO()
    with new_writer(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return sink.getvalue()


CLEAN = delimited()
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
VARIANTS = {
    "clean": CLEAN,
    "byte-order-mark": CLEAN.encode("utf-8-sig"),
    "utf-16": delimited(delimiter="\t").encode("utf-16"),
    "utf-16-unmarked": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": delimited(lineterminator="\r\n"),
    "cr": delimited(lineterminator="\r").rstrip(),
    "blank-rows": CLEAN.replace("\n2", "\n\n   \n,,,,\n2") + "\n,,,,\n",
    "pipes": delimited(delimiter="|"),
    "separator-line": "sep=;\n" + delimited(delimiter=";"),
    "quote-all": delimited(quoting=csv.QUOTE_ALL),
    "padded": delimited(delimiter=";").replace(";", " ; "),
    "trailing-delimiter": CLEAN.replace("\n", ",\n"),
    "title": "Stock, as of Friday\n\n" + CLEAN,
    "export-details": "Exported by,Kim,,,\nDate,2026-12-01,,,\n" + CLEAN,
    "code-fence": f"```csv\n{CLEAN}```\n",
    "decimal-comma": respelt("price", "1.234,5", "0,25", "-12,75", delimiter=";"),
    "thousands-spaces": respelt("price", "1\u202f234,5", "0,25", "−12,75", delimiter=";"),
    "thousands-commas": respelt("price", "1,234.5", "2.5e-1", "(12.75)"),
    "booleans": respelt("in_stock", "YES", "False", "TRUE"),
    "day-first": respelt("added", "04/03/2026", "25/11/2026", "13/01/2025"),
    "month-first": respelt("added", "3/4/2026", "11/25/2026", "1/13/2025"),
    "other-dates": respelt("added", "4.3.2026", "Nov 25th, 2026", "2025/01/13"),
    "unquoted-tsv": "".join("\t".join(row) + "\n" for row in [HEADER, *CELLS]),
    "gzip-members": gzip.compress(CLEAN[:40].encode()) + gzip.compress(CLEAN[40:].encode()),
    "zstd": zstd(LINES.encode()),
    "json-lines": "// An export\n" + LINES.replace("\n", ",\r\n\r\n"),
    "json-array": json.dumps(ROWS),
    "json-indented": json.dumps(ROWS, indent=2).encode("utf-16"),
    "json-values": "".join(json.dumps(row, indent=1) for row in ROWS),
    "arrow-stream": arrow(pa.ipc.new_stream),
    "arrow-file": gzip.compress(arrow(pa.ipc.new_file)),
}
# These need the table's columns to be understood.
VARIANTS_FOR_A_TABLE = {
    "header-words": delimited(["ID", " Name", "PRICE ", "In Stock", "Added"]),
    "column-order": delimited(HEADER[::-1], [row[::-1] for row in CELLS]),
    "short-booleans": respelt("in_stock", "Y", "0", "t"),
    "whole-numbers-with-point": respelt("id", "1.0", "2.00", "3e0"),
    "compact-dates": respelt("added", "20260304", "2026-11-25 00:00:00", "13-Jan-2025"),
    "numbers-as-text": "".join(json.dumps({**r, "price": str(r["price"])}) + "\n" for r in ROWS),
    "title": VARIANTS["title"],
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_infers_the_same_table(tmp_path, name):
    table = tmp_path / "items.lance"
    run("create", table, "--key", "id", "--from", write(tmp_path, "rows", VARIANTS[name]))
    assert rows_of(table) == ROWS


@pytest.mark.parametrize("name", VARIANTS_FOR_A_TABLE)
def test_a_variant_loads_into_a_table(tmp_path, name):
    table = tmp_path / "items.lance"
    content = VARIANTS_FOR_A_TABLE[name]
    run("create", table, "--key", "id", "--schema", SCHEMA, "--from", "-", stdin=content)
    assert rows_of(table) == ROWS


@pytest.mark.parametrize("path", outside_files("csv-spectrum", "*.csv"))
def test_csv_spectrum(tmp_path, path):
    expected = json.loads(path.with_suffix(".json").read_text())
    content = path.read_bytes()
    # Some copies of the suite have lost the carriage returns that the answers still hold.
    if path.stem.endswith("_crlf") and b"\r" not in content:
        content = content.replace(b"\n", b"\r\n")
    schema = ", ".join(f"`{name}` string" for name in expected[0])
    table = tmp_path / "rows.lance"
    run("create", table, "--schema", schema, "--from", write(tmp_path, path.name, content))
    assert json_lines("query", table) == expected


@pytest.fixture(scope="module")
def empty_table(tmp_path_factory):
    return create(tmp_path_factory.mktemp("refusals"), SCHEMA + ", emb vector(2)")


REFUSALS = {
    "bad-number": (respelt("price", "1", "about 2", "3"), "line 3, column 'price': 'about 2'"),
    "ambiguous-date": (respelt("added", "", "03/04/2026", ""), "--date-order"),
    "mixed-dates": (respelt("added", "13/1/2026", "14/1/2026", "1/15/2026"), "line 4"),
    "no-such-day": (respelt("added", "", "", "2026-02-29"), "line 4, column 'added'"),
    "short-year": (respelt("added", "", "13/04/26", ""), "--date-order"),
    "serial-date": (respelt("added", "46085", "", ""), "--epoch"),
    "ambiguous-number": (respelt("price", "1,234", "", ""), "--decimal-mark"),
    "ambiguous-point": (respelt("price", "1.234", "", "", delimiter=";"), "--decimal-mark"),
    "null-key": (respelt("id", "1", "2", ""), "line 4"),
    "short-row": (CLEAN + "4,cut\n", "line 5: the row has 2 fields"),
    "after-quoted-newline": ('id,name\r\n1,"a\r\nb"\r\nx,c\r\n', "line 4, column 'id'"),
    "open-quote": ('id,name\n1,"open\n2,b\n', "line 2: field 2 opens a quote"),
    "unknown-column": ("id,pricee\n1,2\n", "did you mean 'price'"),
    "no-key": ("name,price\na,2\n", "key column 'id'"),
    "no-header": ("1,a\n", "--no-header"),
    "dimension": ('id,emb\n1,"[1, 2, 3]"\n', "column 'emb': expected dimension 2, got 3"),
    "damaged-utf-8": ("id,name\n1,éé\n".encode() + b"2,\xff\n", "line 3, column 'name'"),
    "json-syntax": ('{"id": 1}\n{"id": 2 "name": "b"}\n', "line 2: invalid JSON"),
    "json-type": ('[\n{"id": 1,\n "name": [1]}]', "line 3, column 'name'"),
    "json-twice": ('{"id": 1, "id": 2}', "given twice"),
    "json-cut-off": ('[{"id": 1},\n', "ends inside its JSON array"),
    "json-depth": ('{"name": ' + "[" * 5000, "nests deeper"),
    "half-a-surrogate": ('{"id": 1, "name": "\\ud83d"}', "whole character"),
    "gzip-cut-off": (gzip.compress(CLEAN.encode())[:-12], "cut off"),
    "parquet": (b"PAR1\x15\x04\x15" + bytes(20), "Parquet"),
    "spreadsheet": (b"PK\x03\x04" + bytes(20), "Save the sheet as CSV"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_bad_file_is_named_and_writes_nothing(tmp_path, empty_table, name):
    content, words = REFUSALS[name]
    path = write(tmp_path, "bad", content)
    message = refusal("upsert", empty_table, path, "--batch-rows", 1)
    assert str(path) in message
    assert words in message
    assert count_of(empty_table) == 0


def test_flags_settle_what_is_ambiguous(tmp_path):
    table = create(tmp_path, SCHEMA)
    text = "id;price;added;name;spare\n1;1.234;03/04/26;NA;x\n2;n/a;46085;N/A;y\n"
    flags = ["--decimal-mark", "comma", "--date-order", "mdy", "--epoch", "excel", "--null", "NA"]
    run("upsert", table, "-", *flags, "--ignore-unknown-columns", stdin=text)
    assert rows_of(table, "--select", "price,added,name") == [
        {"price": 1234, "added": "2026-03-04", "name": None},
        {"price": None, "added": "2026-03-04", "name": "N/A"},
    ]


@pytest.mark.parametrize("kept_bytes", ["0", "1000000"])
def test_bad_rows_are_reported_once_and_skipped(tmp_path, kept_bytes):
    table = create(tmp_path, SCHEMA)
    path = write(tmp_path, "rows.csv", "id,price\n1,1\n2,two\n,3\n4,4\n5\n6,6\n")
    done = run("upsert", table, path, "--skip-bad-rows", env={"UPWELL_CHECK_BYTES": kept_bytes})
    assert [done.stderr.count(f"line {line}") for line in range(2, 8)] == [0, 1, 1, 0, 1, 0]
    assert [row["id"] for row in rows_of(table)] == [1, 4, 6]


LATE = {  # A column's usual cell, its last one, the type that holds both, and the last value.
    "zip": ("12345", "007", "string", "007"),
    "big": ("1", "12345678901234567890", "uint64", 12345678901234567890),
    "bigger": ("1", "99999999999999999999", "string", "99999999999999999999"),
    "late_float": ("1", "2.5", "float64", 2.5),
    "exact": ("0.5", "9007199254740993", "string", "9007199254740993"),
    "long": ("0.5", "0.12345678901234567891", "string", "0.12345678901234567891"),
    "phone": ("5", "+15551234", "string", "+15551234"),
    "sparse": ("", "3", "int64", 3),
    "country": ("NO", "NA", "string", "NA"),
    "gaps": ("4", "N/A", "int64", None),
    "flag": ("true", "maybe", "string", "maybe"),
    "day": ("2026-01-02", "2026-01-02 03:04", "timestamp(us)", "2026-01-02T03:04:00"),
    "zone": ("2026-01-02T03:04:05", "2026-01-02T03:04+01", "string", "2026-01-02T03:04+01"),
    "order": ("01/02/2026", "01/22/2026", "date32", "2026-01-22"),
    "emb": ("[1, 0.5]", "[0.1, 2]", "vector(2)", [0.1, 2]),
    "precise": ("[1, 2]", "[0.123456789012, 2]", "vector(2, float64)", [0.123456789012, 2]),
    "late_fraction": ("[1, 2]", "[0.5, 2]", "vector(2)", [0.5, 2]),
    "minor": ("1.9", "1.10", "string", "1.10"),
    "earlier_minor": ("3.10", "3.1", "string", "3.1"),
    "price": ("19.90", "5.5", "float64", 5.5),
    "short_year": ("7/15/2018", "7/16/18", "string", "7/16/18"),
    "ragged": ("[1, 2]", "[3]", "list<int64>", [3]),
}


@pytest.mark.parametrize("name", LATE)
def test_a_late_value_changes_the_inferred_type(tmp_path, name):
    usual, last, kind, value = LATE[name]
    cells = [[i, usual] for i in range(1100)] + [[1100, last]]
    table = tmp_path / "items.lance"
    run("create", table, "--key", "id", "--from", "-", stdin=delimited(["id", name], cells))
    assert types_of(table)[name] == kind
    assert json_lines("get", table, 1100) == [{"id": 1100, name: value}]


def test_json_infers_nested_types_and_late_members(tmp_path):
    rows = [{"id": i, "at": {"x": i}, "tags": []} for i in range(1100)]
    rows.append({"id": 2**63 - 1, "at": {"x": 0.5, "y": "n"}, "tags": ["a"], "zip": "12"})
    table = tmp_path / "items.lance"
    run("create", table, "--key", "id", "--from", "-", stdin=json.dumps(rows))
    assert types_of(table) == {
        "id": "int64",
        "at": "struct<x: float64, y: string>",
        "tags": "list<string>",
        "zip": "string",
    }
    assert json_lines("get", table, 2**63 - 1) == rows[-1:]


def test_types_override_inference(tmp_path):
    table = tmp_path / "items.lance"
    run("create", table, "--from", "-", "--types", "price decimal(8, 2)", stdin=CLEAN)
    assert list(types_of(table).values()) == ["int64", "string", "decimal(8, 2)", "bool", "date32"]


@pytest.mark.parametrize(
    ("text", "words"),
    [(CLEAN + "Total,,1222,,\n", "totals"), (CLEAN + ",x,1,true,\n", "line 5"), ("", "no rows")],
)
def test_a_failed_create_leaves_no_table(tmp_path, text, words):
    table = tmp_path / "items.lance"
    arguments = ["create", table, "--key", "id", "--from", "-", "--batch-rows", 1]
    assert words in refusal(*arguments, stdin=text)
    assert not table.exists()


def test_floats_are_rounded_once(tmp_path):
    """Many lie a hair from the middle of two float32 values, where rounding twice goes wrong."""
    rng = random.Random(5)
    texts, singles = [], []
    for _ in range(3000):
        low = np.float32(rng.uniform(1, 10) * 10 ** rng.randint(-5, 5))
        high = np.nextafter(low, np.float32("inf"))
        middle = (Fraction(float(low)) + Fraction(float(high))) / 2
        text = f"{Decimal(float(middle)):.{rng.randint(10, 20)}g}"
        if Fraction(text) != middle:
            texts.append(text)
            singles.append(float(high if Fraction(text) > middle else low))
    table = create(tmp_path, "id int64, a float32, b float64")
    lines = [f'{{"id": {i}, "a": {text}, "b": -{text}}}\n' for i, text in enumerate(texts)]
    run("upsert", table, "-", stdin="".join(lines))
    printed = run("query", table, "--order-by", "id", "--output", "arrow").stdout
    stored = pa.ipc.open_stream(printed).read_all()
    assert stored["a"].to_pylist() == singles
    assert stored["b"].to_pylist() == [-float(text) for text in texts]


def test_a_large_file_goes_to_the_base_table(tmp_path):
    """It is several chunks long, with a key repeated across them and a late float."""
    filler = "x" * 10_000
    lines = [f"{i % 2100},{i},{filler}\n" for i in range(2200)]
    path = write(tmp_path, "rows.csv", "".join(["id,n,text\n", *lines, "0,0.5,last\n"]))
    table = tmp_path / "items.lance"
    run("create", table, "--key", "id", "--shard", "bucket:id:2", "--from", path)
    assert count_of(table, "--base-only") == 2100
    assert [row["n"] for row in json_lines("get", table, 0, 99, 100, "-s", "n")] == [0.5, 2199, 100]


def test_a_long_file_agrees_with_pythons_reader(tmp_path):
    """Quoted line breaks and characters of several bytes fall across the ends of reads."""
    rng = random.Random(3)
    cells = [
        [
            i,
            "x" + "".join(rng.choices('ab é€,"\n\r', k=rng.randrange(60))) + "y",
            rng.uniform(-1e6, 1e6) if i % 2 else round(rng.uniform(-100, 100), 2),
            (datetime(1, 1, 1) + timedelta(seconds=rng.randrange(315537897600))).isoformat(),
        ]
        for i in range(7000)
    ]
    header = ["id", "text", "real", "at"]
    content = delimited(header, cells, lineterminator="\r\n").encode()
    table = tmp_path / "items.lance"
    path = write(tmp_path, "rows.csv.zst", zstd(content))
    run("create", table, "--key", "id", "--from", path, "--batch-rows", 900, "--durability", "os")
    assert rows_of(table) == [dict(zip(header, row, strict=True)) for row in cells]
