"""What a file says is what the table holds: apostrophes, quotes, names, types and times."""

import csv
import io
import json
import uuid

import pyarrow as pa
import pytest
from command import (
    arrow_stream,
    count_of,
    create,
    created_from,
    json_lines,
    refusal,
    rows_of,
    run,
    types_of,
    upsert,
    write,
)

GUARD_LIKE = ["'-- a comment, quoted", "'@home", "'=1+1", "''+1"]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_another_programs_apostrophes_are_kept(tmp_path, quoting, delimiter):
    rows = [["id", "body"], *enumerate(GUARD_LIKE)]
    table, _ = created_from(tmp_path, as_csv(rows, quoting=quoting, delimiter=delimiter))
    assert [row["body"] for row in rows_of(table)] == GUARD_LIKE


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_apostrophes_are_kept_in_a_single_column(tmp_path, quoting):
    texts = [*GUARD_LIKE, "plain"]
    table, _ = created_from(tmp_path, as_csv([[t] for t in ["body", *texts]], quoting=quoting))
    assert [row["body"] for row in json_lines("query", table)] == texts


def test_an_apostrophe_is_kept_in_a_key(tmp_path):
    table = create(tmp_path, "a string, b int64", key="a,b")
    upsert(table, [{"a": "'=x,y", "b": 1}, {"a": "=x,y", "b": 1}])
    assert json_lines("get", table, '"\'=x,y",1') == [{"a": "'=x,y", "b": 1}]


@pytest.mark.parametrize(
    "names", [["body"], ["a", "body"], ["名前", "Full name"], ["@at", "a,b"], ["-x"]]
)
@pytest.mark.parametrize("rows_before", [0, 80])
def test_an_export_is_safe_and_loads_back(tmp_path, names, rows_before):
    """With rows before them, the first guards come after the header has been written."""
    texts = ["x" * 1000] * rows_before + GUARD_LIKE + [t.lstrip("'") for t in GUARD_LIKE] + ["\tx"]
    rows = [dict.fromkeys(names, text) for text in texts]
    table, _ = created_from(tmp_path, json.dumps(rows))
    export = run("query", table, "-o", "csv").stdout
    cells = list(csv.reader(io.StringIO(export.decode())))
    assert [name.lstrip("'") for name in cells[0]] == names
    assert not any(cell[0] in "=+-@\t" for row in cells for cell in row)
    copy, _ = created_from(tmp_path, export, name="copy")
    assert json_lines("query", copy) == rows
    run("upsert", table, "-", stdin=export)
    assert json_lines("query", table) == rows * 2


def test_a_short_export_without_guards_has_a_plain_header(tmp_path):
    table, _ = created_from(tmp_path, "id,name\n1,a\n")
    assert run("query", table, "-o", "csv").stdout == b"id,name\n1,a\n"


STRAY_QUOTES = 'id\ttitle\tqty\n5\t"12 inch\t1\n6\tnail 5"\t2\n7\that\t3\n'


@pytest.mark.parametrize("delimiter", "\t|")
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_stray_quotes_never_merge_rows(tmp_path, delimiter, line_end):
    text = STRAY_QUOTES.replace("\t", delimiter).replace("\n", line_end)
    table = create(tmp_path, "id int64, title string, qty int64")
    for source in ("-", write(tmp_path, "rows", text)):
        message = refusal("upsert", table, source, "--skip-bad-rows", stdin=text)
        assert "line 2: quotes join 2 lines" in message
        assert "--quoting none" in message
    assert count_of(table) == 0
    run("upsert", table, "-", "--quoting", "none", stdin=text)
    assert [row["title"] for row in rows_of(table)] == ['"12 inch', 'nail 5"', "hat"]
    joined, _ = created_from(tmp_path, text, "--quoting", "csv", name="joined")
    assert [row["id"] for row in rows_of(joined)] == [5, 7]


def test_stray_quotes_in_one_line_name_the_flag(tmp_path):
    text = 'id\ta\tb\n1\tx\ty\n2\t"12 inch\t5"\n'
    assert "--quoting none" in refusal("create", tmp_path / "t.lance", "--from", "-", stdin=text)


def test_quoted_line_breaks_load_from_tsv(tmp_path):
    rows = [["id", "title", "qty"], [1, "two\nlines", 3], [2, "a\ttab\nand more", 4]]
    table, _ = created_from(tmp_path, as_csv(rows, delimiter="\t"))
    assert [list(row.values()) for row in rows_of(table)] == rows[1:]


INFERRED = {  # A column's name: its cells, its type, and what a note says.
    "tag_ids": (["[16, 42]", "[7, 9]"], "list<int64>", "vector(2)"),
    "emb": (["[16, 42]", "[7.0, 9]"], "vector(2)", ""),
    "bracketed": (["[1,000]", "[007]"], "string", ""),
    "same_number": (["1.10", "1.1"], "string", "versions"),
    "section": (["3.9", "3.10", "3.11", "4"], "string", "versions"),
    "pythonVersion": (["3.10", "3.11"], "string", "versions"),
    "conversion": (["3.10", "3.11"], "float64", ""),
    "price": (["1.10", "2.50", "1.25"], "float64", ""),
    "typed_price": (["1.10", "1.5", "1.05"], "float64", ""),
    "day": (["7/15/18", "12/1/99"], "string", "--date-order"),
    "excel_day": (["15-Jul-18", "1-Dec-99"], "string", "--date-order"),
    "patch": (["1.2.10", "3.11.12"], "string", ""),
}


@pytest.mark.parametrize("name", INFERRED)
def test_inference_keeps_the_meaning(tmp_path, name):
    cells, kind, words = INFERRED[name]
    table, said = created_from(tmp_path, as_csv([["id", name], *enumerate(cells)]))
    assert types_of(table)[name] == kind
    expected = cells if kind == "string" else [json.loads(cell) for cell in cells]
    assert [row[name] for row in rows_of(table)] == expected
    assert words in said if words else not said


def test_json_lists_and_numbers_keep_their_kind(tmp_path):
    text = """{"id": 1, "tags": [16, 42], "in": {"ids": [[1, 2]]}, "x": 1.10, "odd": [NaN, 0.5]}
              {"id": 2, "tags": [7, 9], "in": {"ids": [[3, 4]]}, "x": 1.1, "odd": [1.5, 2]}"""
    table, _ = created_from(tmp_path, text)
    kinds = ["int64", "list<int64>", "struct<ids: list<list<int64>>>", "float64", "list<float64>"]
    assert list(types_of(table).values()) == kinds
    assert rows_of(table)[0]["tags"] == [16, 42]


@pytest.mark.parametrize(
    ("cell", "order", "value"),
    [
        ("7/15/18", "mdy", "2018-07-15"),
        ("3/4/99", "dmy", "1999-04-03"),
        ("04.03.26", "dmy", "2026-03-04"),
        ("15-Jul-18", "dmy", "2018-07-15"),
        ("7/15/18 9:30 PM", "mdy", "2018-07-15T21:30:00"),
    ],
)
def test_short_years_are_dates_with_an_order(tmp_path, cell, order, value):
    forms = {"csv": f"id,day\n1,{cell}\n", "jsonl": json.dumps({"id": 1, "day": cell})}
    for name, text in forms.items():
        table, said = created_from(tmp_path, text, "--date-order", order, name=name)
        assert (rows_of(table), said) == ([{"id": 1, "day": value}], "")


def in_form(form, names, values):
    if form == "csv":
        return as_csv([names, values])
    if form == "jsonl":
        return json.dumps(dict(zip(names, values, strict=True)))
    return arrow_stream(pa.table([[value] for value in values], names=names))


DOTTED = (["row.id", "Sepal.Length", "a.b", "a_b"], ["row_id", "Sepal_Length", "a_b_2", "a_b"])
REPEATED = (["id", "Polls", "Polls", "Polls_2"], ["id", "Polls", "Polls_3", "Polls_2"])
UNNAMED = (["id", "", "x", "y"], ["id", "column_2", "x", "y"])


@pytest.mark.parametrize(
    ("form", "names", "usable"),
    [(form, *DOTTED) for form in ("csv", "jsonl", "arrow")]
    + [("csv", *REPEATED), ("jsonl", *UNNAMED)],
)
def test_names_are_made_usable_and_match_again(tmp_path, form, names, usable):
    table, said = created_from(tmp_path, in_form(form, names, [1, 2, 3, 4]), "--key", names[0])
    assert json_lines("query", table) == [dict(zip(usable, [1, 2, 3, 4], strict=True))]
    for old, new in zip(names, usable, strict=True):
        assert (f"'{old}' as '{new}'" in said) == (old != new)
    run("upsert", table, "-", stdin=in_form(form, names, [1, 5, 6, 7]))
    assert json_lines("query", table) == [dict(zip(usable, [1, 5, 6, 7], strict=True))]


@pytest.mark.parametrize("form", ["csv", "jsonl", "arrow"])
def test_types_may_use_the_files_dotted_name(tmp_path, form):
    table, _ = created_from(tmp_path, in_form(form, ["a.b"], [1]), "--types", "`a.b` int8")
    assert types_of(table) == {"a_b": "int8"}


def test_a_repeated_name_is_refused_where_the_table_has_one_column_for_it(tmp_path):
    table = create(tmp_path, "id int64, n int64")
    for flags in ([], ["--ignore-unknown-columns"]):
        assert "twice" in refusal("upsert", table, "-", *flags, stdin="id,n,n\n1,2,3\n")


def instants(table):
    printed = run("query", table, "--order-by", "id", "-o", "arrow").stdout
    return pa.ipc.open_stream(printed).read_all()["at"].cast(pa.int64()).to_pylist()


TOKYO = "id int64, at timestamp(s, 'Asia/Tokyo')"
NEW_YEAR = 1704067200  # 2024-01-01T00:00:00Z, which is 09:00 in Tokyo.


def test_an_instant_ignores_the_columns_zone(tmp_path):
    table = create(tmp_path, TOKYO)
    text = f"id,at\n1,2024-01-01T00:00:00Z\n2,1 Jan 2024 1:00 +01:00\n3,{NEW_YEAR}\n"
    run("upsert", table, "-", "--epoch", "s", stdin=text)
    assert instants(table) == [NEW_YEAR] * 3


def test_a_time_without_an_offset_is_in_the_columns_zone(tmp_path):
    cells = ["2024-01-01T09:00:00", "2024-01-01 09:00", "Jan 1, 2024 9:00 AM", "45292.375"]
    text = as_csv([["id", "at"], *enumerate([*cells, "2024-01-01"])])
    table, _ = created_from(tmp_path, text, "--types", TOKYO, "--epoch", "excel", "--key", "id")
    upsert(table, [{"id": 5, "at": "2024-01-01T09:00:00"}])
    assert instants(table) == [NEW_YEAR] * 4 + [NEW_YEAR - 9 * 3600, NEW_YEAR]


EXTENSIONS = "id uuid, doc json, ids list<uuid>, part struct<u: uuid, j: json>"
IDS = [str(uuid.UUID(int=n << 100 | 7)) for n in range(1, 7)]
DOCUMENTS = [{"a": [1, "x,\n"]}, "'=text", -5, [1, 2], True, None]
EXTENDED = [
    {"id": key, "doc": doc, "ids": [key], "part": {"u": key, "j": doc}}
    for key, doc in zip(IDS, DOCUMENTS, strict=True)
]


@pytest.mark.parametrize("flag", ["--schema", "--types"])
@pytest.mark.parametrize("form", ["jsonl", "json", "csv", "arrow"])
def test_uuid_and_json_pass_through_every_format(tmp_path, flag, form):
    table, _ = created_from(tmp_path, json.dumps(EXTENDED), flag, EXTENSIONS, "--key", "id")
    export = run("query", table, "-o", form).stdout
    copy, _ = created_from(tmp_path, export, flag, EXTENSIONS, "--key", "id", name="copy")
    assert list(types_of(copy).values())[:3] == ["uuid", "json", "list<uuid>"]
    assert rows_of(copy) == EXTENDED
    assert json_lines("get", copy, IDS[0].upper()) == EXTENDED[:1]
    assert IDS[0] in run("query", copy, "-s", "id", "-o", "table").stdout.decode()


def test_uuid_and_json_load_from_plain_text(tmp_path):
    strings = pa.table({"id": IDS[:1], "doc": ['{"a": 1}']})
    forms = {"tsv": f'id\tdoc\n{IDS[0]}\t{{"a": 1}}\n', "arrow": arrow_stream(strings)}
    for name, content in forms.items():
        table, _ = created_from(tmp_path, content, "--types", "id uuid, doc json", name=name)
        assert rows_of(table) == [{"id": IDS[0], "doc": {"a": 1}}]
    assert "line 2" in refusal("upsert", table, "-", stdin=f"id,doc\n{IDS[1]},{{oops\n")
    assert "line 2" in refusal("upsert", table, "-", stdin="id,doc\nnone such,1\n")
