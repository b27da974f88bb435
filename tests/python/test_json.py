"""JSON columns, held against Lance and LanceDB."""

import datetime
import decimal
import json
import random
import struct

import command
import lance
import lancedb
import pandas as pd
import peer
import pyarrow as pa
import pytest
from doc_examples import run_examples
from lance.file import LanceFileReader
from paths import ROOT
from serving import Server
from side_by_side import KEY, Table, merge

import upwell
from upwell.errors import InvalidError, LimitError, UnsupportedError

JSON = pa.json_()
SCHEMA = pa.schema([KEY, ("j", JSON)])
JSONB = {"ARROW:extension:name": "lance.json", "ARROW:extension:metadata": ""}


@pytest.fixture
def db(tmp_path):
    with upwell.connect(tmp_path, manual_maintenance=True) as connection:
        yield connection


def table_of(texts):
    return pa.table([range(len(texts)), pa.array(texts, JSON)], schema=SCHEMA)


def jsonb_table(values, first=0):
    schema = pa.schema([KEY, pa.field("j", pa.large_binary(), metadata=JSONB)])
    return pa.table([range(first, first + len(values)), values], schema=schema)


def stored_bytes(path):
    (file,) = path.glob("data/*.lance")
    return LanceFileReader(str(file)).read_all().to_table()["j"].to_pylist()


def by_id(table):
    return sorted(table.to_pylist(), key=lambda row: row["id"])


def column(table, name="j"):
    return [row[name] for row in by_id(table)]


# ---- The encoding ----

BOUNDS = [2**bits + step for bits in (0, 7, 8, 15, 16, 31, 32, 63) for step in (-1, 0, 1)]
TEXTS = [
    *(
        "null",
        "true",
        "false",
        "[]",
        "{}",
        '""',
        "[[]]",
        '{"":{}}',
        ' \t\r\n[ 1 , { "a" : [ ] } ] ',
    ),
    *map(str, [*BOUNDS, *(-n for n in BOUNDS if n <= 2**63), 2**64 - 1]),
    *("-0", "0.0", "-0.0", "1.0", "1.50", "1e0", "1E+2", "100e-2", "0e99", "0.1"),
    *("1e15", "1e16", "123456789012345.6", "1e-5", "1e-6", "1.5e-7", "1e21", "1e22", "1e23"),
    *("5e-324", "1.7976931348623157e308", "0.10000000000000001", "0.30000000000000004"),
    *(r'"\"\\\/\b\f\n\r\t"', r'"\u0000\u001f\u007f\u00e9\u20AC"', '"é€😀\x7f"', r'"\ud83d\ude00"'),
    *(r'"\ud83d"', r'"\ude00x"', r'"\uD83Dx\uDE00"', r'"\ud83d\u0041"', r'"\ud83d\n"'),
    '{"b":1,"a":2,"ab":3,"B":4,"é":5,"":6,"\\u0000":7,"😀":8,"\\uffff":9}',
    "[" * 100 + "]" * 100,
    None,
]


def random_value(rng, depth=0):
    kind = rng.randrange(9 if depth < 4 else 7)
    if kind == 7:
        return [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    if kind == 8:
        return {random_text(rng): random_value(rng, depth + 1) for _ in range(rng.randrange(5))}
    double = struct.unpack("d", struct.pack("Q", rng.randrange(0x7FF << 52)))[0]
    integer = rng.randrange(-(2 ** rng.randrange(64)), 2 ** rng.randrange(65))
    scaled = rng.uniform(-1, 1) * 10 ** rng.randrange(-8, 20)
    return [None, rng.random() < 0.5, integer, double, scaled, round(scaled, 2), random_text(rng)][
        kind
    ]


def random_text(rng):
    return "".join(rng.choices('ab"\\/\n\0\x1fé€😀 ', k=rng.randrange(4)))


def test_bytes_and_text_are_the_same_as_lances(db, tmp_path):
    rng = random.Random(1)
    texts = TEXTS + [json.dumps(random_value(rng), ensure_ascii=i % 2) for i in range(5000)]
    theirs = lance.write_dataset(table_of(texts), tmp_path / "theirs.lance")
    ours = db.create_table("ours", table_of(texts))
    pairs = zip(*(stored_bytes(tmp_path / f"{n}.lance") for n in ("ours", "theirs")), strict=True)
    assert [text for text, (a, b) in zip(texts, pairs, strict=True) if a != b] == []
    printed = column(theirs.to_table())
    assert column(ours.to_arrow()) == printed
    assert column(db.open_table("theirs").to_arrow()) == printed
    assert column(lance.dataset(tmp_path / "ours.lance").to_table()) == printed


def test_what_only_lances_lenient_parser_takes_is_read_as_lance_reads_it(db, tmp_path):
    texts = ["NaN", "[Infinity,-Infinity,1e999]", "{a:'b'}", "[1,,2]", "0x1F", "+.5", "", "1" * 30]
    theirs = lance.write_dataset(table_of(texts), tmp_path / "t.lance")
    assert column(db.open_table("t").to_arrow()) == column(theirs.to_table())


def test_digits_that_a_double_would_lose_are_kept(db, tmp_path):
    texts = [
        *(str(n) for n in (2**64, -(2**63) - 1, 10**37 + 1, -(10**38) - 1, 10**76 - 1)),
        *("0.12345678901234567891", "9007199254740993.5", "-" + "12345." + "6789" * 15),
        "0." + "0" * 50 + "123456789012345678901",
    ]
    table = db.create_table("t", table_of([*texts, "1.2345678901234567891e3", "1" + "0" * 80]))
    assert column(table.to_arrow()) == [*texts, "1234.5678901234567891", "1e+80"]
    theirs = column(lance.dataset(tmp_path / "t.lance").to_table())[: len(texts)]
    assert list(map(float, theirs)) == pytest.approx(list(map(float, texts)), rel=1e-14)
    for too_long in ("1" * 80, "1.2345678901234567891e-80", "1e-400"):
        with pytest.raises(InvalidError, match="neither a double nor 76 digits"):
            table.add(table_of([too_long]))


INVALID = [
    *("{oops", "", " ", "[1,]", "[1 2]", '{"a"}', '{"a":1,}', "{a:1}", "'a'", '"a', "[", "1 2"),
    *("01", "1.", ".5", "+1", "-", "1e", "NaN", "Infinity", "1e999", "TRUE", "nul", '"\n"'),
    *(r'"\x"', r'"\u12"', '{"a":1,"a":2}', r'[{"é":1,"b":0,"\u00e9":2}]'),
]


def test_invalid_json_is_refused_with_its_column_and_row(db):
    table = db.create_table("t", schema="id int64 primary key, j json, s struct<l: list<json>>")
    for text in INVALID:
        with pytest.raises(InvalidError, match="column 'j', row 1: invalid JSON"):
            table.upsert(table_of(["1", text]))
    with pytest.raises(InvalidError, match=r"column 's', row 1: field 'l': .* at byte 2"):
        table.upsert([{"id": 0}, {"id": 1, "s": {"l": ["1", "{oops"]}}])
    with pytest.raises(LimitError, match="column 'j', row 0: JSON nests at most 1000 deep"):
        table.upsert({"id": 1, "j": "[" * 1001 + "]" * 1001})
    with pytest.raises(InvalidError, match="column 'j', row 0: invalid JSON"):
        table.upsert({"id": 1, "j": {"a": float("nan")}})
    with pytest.raises(InvalidError, match="column 'j': JSON cannot hold a complex"):
        table.upsert({"id": 1, "j": {"a": 1j}})
    for raw in (b"\xff", bytes.fromhex("200000002000000199")):
        with pytest.raises(InvalidError, match="column 'j', row 0"):
            table.upsert(jsonb_table([raw]))
    assert table.count_rows() == 0
    table.upsert({"id": 1, "j": "[" * 1000 + "]" * 1000})
    assert table.get(1)["j"] == "[" * 1000 + "]" * 1000


def test_jsonb_that_no_text_gives_is_refused_by_name(db, tmp_path):
    date = bytes.fromhex("20000000600000051000000001")
    lance.write_dataset(jsonb_table([date]), tmp_path / "t.lance")
    with pytest.raises(UnsupportedError, match="column 'j': JSONB's extension values"):
        db.open_table("t").to_arrow()


# ---- Every tier ----

NESTED = pa.schema(
    [
        KEY,
        ("j", JSON),
        ("s", pa.struct([("x", JSON), ("n", pa.int32())])),
        ("l", pa.list_(JSON)),
        ("m", pa.map_(pa.string(), JSON)),
        ("deep", pa.large_list(pa.struct([("l", pa.list_(JSON))]))),
    ]
)


def nested_row(id, value):
    row = {"id": id, "j": value, "s": {"x": value, "n": id}, "l": [value, None]}
    return row | {"m": [("k", value)], "deep": [{"l": [value]}, None]}


@pytest.mark.parametrize("maker", ["upwell", "lancedb"])
def test_both_sides_read_json_at_any_depth_in_every_tier(db, tmp_path, maker):
    both = Table(tmp_path)
    if maker == "lancedb":
        both.lancedb_create(pa.table([pa.nulls(0, type) for type in NESTED.types], schema=NESTED))
    else:
        db.create_table("t", schema=NESTED, primary_key="id")
    table = db.open_table("t")
    assert table.schema.types == NESTED.types
    expected = []
    for id, settle in enumerate([table.checkpoint_lsm, table.flush_lsm, table.close_lsm_writers]):
        table.upsert(nested_row(id, {"z": id, "a": "é"}))
        expected.append(nested_row(id, f'{{"a":"é","z":{id}}}'))
        assert by_id(table.to_arrow()) == expected
        assert table.get(id) == expected[id]
        if id < 2:
            settle()
            assert by_id(both.lancedb_rows()) == expected
    table.close()

    # LanceDB replays our WAL. Its own writer takes JSON only in the stored form.
    handle = both.lancedb()
    true = bytes.fromhex("2000000040000000")
    merge(handle, pa.Table.from_pylist([nested_row(3, true)], handle.schema))
    expected.append(nested_row(3, "true"))
    assert by_id(both.query()) == expected
    handle.close_rte_writers()
    assert by_id(both.lancedb_rows()) == by_id(both.query()) == expected
    both.run("checkpoint")
    assert by_id(both.lance().to_table()) == expected
    assert not both.lance().to_table().schema.metadata
    assert both.lance().count_rows("json_get_int(s.x, 'z') >= 0") == 3


# ---- The front ends ----


def test_the_manuals_example_runs():
    assert run_examples(ROOT / "docs" / "json.md") > 0


def test_python_values(db):
    table = db.create_table("t", schema=SCHEMA, primary_key="id")
    values = {
        '{"a":[1,null]}': {"a": (1, None)},
        '[1,"x",{}]': [1, "x", {}],
        '{"day":"2024-02-29","price":"1.10"}': {
            "price": decimal.Decimal("1.10"),
            "day": datetime.date(2024, 2, 29),
        },
        f"[{10**30}]": [10**30],
        '"text"': '"text"',
        "null": "null",
        "7": 7,
        "0.5": 0.5,
        "true": True,
        None: None,
    }
    dicts = [{"id": id, "j": value} for id, value in enumerate(values.values())]
    for rows in (dicts, pd.DataFrame(dicts), iter([dicts[:2], dicts[2:]])):
        table.delete("true")
        table.upsert(rows)
        assert column(table.to_arrow()) == list(values)
    for text, value in values.items():
        table.update("id = 0", {"j": value})
        assert table.get(0)["j"] == text
    table.merge_insert("id").when_matched_update_all().execute([{"id": 0, "j": {"b": 1}}])
    assert table.get(0)["j"] == '{"b":1}'


def test_a_table_is_made_again_from_the_same_arguments(db):
    frame = pd.DataFrame({"id": [1, 2], "j": [{"a": 1}, {"b": "x"}]})
    for options in ({}, {"exist_ok": True}, {"mode": "overwrite"}):
        table = db.create_table("t", frame, schema=SCHEMA, **options)
        assert column(table.to_arrow()) == ['{"a":1}', '{"b":"x"}']


def test_the_command_reads_and_prints_json(tmp_path):
    table = command.create(tmp_path, "id int64, j json, s struct<x: json>")
    assert command.types_of(table) == {"id": "int64", "j": "json", "s": "struct<x: json>"}
    values = [{"a": [1, None]}, "text", "[1]", 10**30, 1.5, True, [], None]
    rows = [{"id": id, "j": value, "s": {"x": value}} for id, value in enumerate(values)]
    command.upsert(table, rows)
    assert command.rows_of(table) == rows

    as_csv = command.run("query", table, "--order-by", "id", "--output", "csv").stdout
    assert as_csv.splitlines()[1].startswith(b'0,"{""a"":[1,null]}",')
    copy = command.create(tmp_path, "id int64, j json, s struct<x: json>", name="copy")
    command.run("upsert", copy, command.write(tmp_path, "rows.csv", as_csv))
    assert command.rows_of(copy) == rows

    bad = command.write(tmp_path, "bad.csv", "id,j\n1,2\n2,{oops\n")
    message = command.refusal("upsert", table, bad)
    assert "line 3" in message and "column 'j': invalid JSON" in message
    assert command.rows_of(table) == rows


def test_lancedbs_client_reads_and_writes_json_through_the_server(tmp_path):
    with Server(tmp_path) as server:
        table = server.client().create_table("t", table_of(['{"a": 1}']))
        merge(table, table_of(['{"a": 2}', "[ ]"]))
        assert table.schema.field("j").type == JSON
        assert column(table.search().to_arrow()) == ['{"a":2}', "[]"]
        assert table.count_rows("json_get_int(j, 'a') = 2") == 1
    assert column(lancedb.connect(tmp_path).open_table("t").to_arrow()) == ['{"a":2}', "[]"]


# ---- Functions ----

DOCUMENTS = [
    *(
        {"a": value}
        for value in [
            *(1, -7, 0, 2**63 - 1, 2**63, 2.5, -2.5, 1.4, 3.0, 1e30, 1e-7, True, False, None),
            *(
                "x",
                "",
                "12",
                "+3",
                "1.5",
                " 1",
                "1e2",
                "true",
                "YES",
                "no",
                "nan",
                "-1e400",
                'q"é\n',
            ),
            *([], [1, "2", 2.5, None, True, 'q"'], [[1, 2], [3]], {}, {"b": {"c": [1, 2]}}),
            [{"n": 1, "t": "red"}, {"n": 5, "t": "rose"}, {"n": "5"}, {"t": None}],
        ]
    ),
    {"a b": 1, "0": "zero", "é": 2, "true": 3, "x": 6, "y": 4, "a.b": 5},
    [10, "eleven", [12], {"a": 13}],
    *(5, "a", None, {}),
]
KEYS = ["'a'", "'0'", "0", "'1'", "'+2'", "'3'", "'9'", "'-1'", "'a b'", "'A'", "''", "'$.a'"]
PATHS = [
    *("$", "", "a", "a.b", "true", ".a", "$.a", " $ .a ", "$:a", '$."a b"', '$["a.b"]', "$.é"),
    *(r"$.\u00e9", "$.a.b.c", "$.a.b.c[1]", "$.*", "$.*.*", "$[*]", "$.a[*]", "$.a[*][*]"),
    *("$[0]", "$.a[0]", "$.a[-1]", "$.a[last]", "$.a[LAST - 1]", "$.a[2, 0]", "$.a[*].n"),
    *("$[1 to 2]", "$[1 to last, 0]", "$[2 to 9]", "$.**", "$.**{2}", "$.**{1 to 2}"),
    *("$.**{2 to last}", "$.**.n", "$.missing", "$.a?(@ > 1)", "$.a?(@ != 1)", "$.a?(@ == null)"),
    *('$.a?(@ == "x")', "$.a?(@ >= false)", "$.a?(@ < -1)", "$.a[*]?(@.n > 1).t", "$?(@.x > @.y)"),
    *('$.a[*]?(@.t starts with "r")', "$.a[*]?(exists(@.n))", '$.a[*]?(@.n == 1 || @.t == "rose")'),
    *('$.a[*]?(@.n <> 5 && (@.t <= "s"))', "$.a[*]?(@.n + 1)", "$.a > 1", "$.a == $.a"),
    *("exists($.a.b)", "$.x == 6 && $.y == 4", "$.x + $.y", "$.y - $.x", "$.x * 2", "$.x / $.y"),
    *("$.x % $.y", "$.x / 0", "-$.x", "+$.a"),
]
BAD_PATHS = ["$.", "$[", "$.a b", "$?(@)", "@.a", "$..a", "$[1", "$.**{", '$."a', "$.a == "]
EXPRESSIONS = [
    *(f"json_get_{to}(j, {key})" for to in ("string", "int", "float", "bool") for key in KEYS[:4]),
    *(f"json_extract(json_get(j, {key}), '$')" for key in KEYS),
    "json_get_int(json_get(json_get(json_get(j, 'a'), 'b'), 'c'), 1)",
    *(f"json_extract(j, '{path}')" for path in PATHS),
    *(
        f"{function}(j, '{path}')"
        for function in ("json_exists", "json_array_length")
        for path in ("$", "$.a", "$.a[*]", "$.a.b.c", "$.a > 1", "$.missing")
    ),
    *(
        f"json_array_contains(j, '{path}', {value})"
        for path in ("$", "$.a", "$.a[*]")
        for value in (
            "1",
            "'2'",
            "'\"2\"'",
            "2.5",
            "'null'",
            "true",
            "'[3]'",
            "'eleven'",
            "'q\"'",
            "'q\\\"'",
        )
    ),
    *(f"json_extract_with_type(j, '{path}')['type_tag']" for path in ("$.a", "$.*")),
    "json_extract(json_extract_with_type(j, '$.*')['value'], '$')",
    "json_extract(j, path)",
    "json_get(j, 'a') IS NULL",
]


def answers(evaluate, count):
    """Each row's value, or "error". One row's error fails the whole query, so it asks by halves."""

    def between(first, end):
        try:
            values = evaluate(f"id >= {first} AND id < {end}")
            return [repr(value) for value in values]
        except (ValueError, OSError, pa.ArrowException, InvalidError):
            middle = (first + end) // 2
            return between(first, middle) + between(middle, end) if middle > first else ["error"]

    return between(0, count)


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    rows = table_of([*map(json.dumps, DOCUMENTS), None])
    paths = [("$.a", "$", None, "$.*")[id % 4] for id in range(len(rows))]
    theirs = lance.write_dataset(rows.append_column("path", [paths]), folder / "t.lance")
    with upwell.connect(folder) as connection:
        yield connection.open_table("t"), theirs


def with_release(expression):
    """LanceDB 0.40 gave other answers for these, on arrays of mixed types and on escapes."""
    changed = ("json_array_length", "@ > 1", "@ == null", "@ >= false", "$.a > 1", "'q")
    marks = peer.since(0, 42) if any(part in expression for part in changed) else ()
    return pytest.param(expression, marks=marks)


@pytest.mark.parametrize("expression", [with_release(each) for each in EXPRESSIONS])
def test_functions_answer_as_lances_do(documents, expression):
    ours, theirs = documents
    count, wanted = len(DOCUMENTS) + 1, {"v": expression}
    got = answers(
        lambda w: ours.search().where(w).select(wanted).to_arrow()["v"].to_pylist(), count
    )
    expected = answers(lambda w: theirs.to_table(wanted, w)["v"].to_pylist(), count)
    rows = zip([*DOCUMENTS, "NULL"], got, expected, strict=True)
    # Where a value does not convert, LanceDB 0.40 raises an error and later releases do not.
    excused = "error" if peer.RELEASE < (0, 42) and expression.startswith("json_get_") else None
    assert [row for row in rows if row[2] not in (row[1], excused)] == []


@pytest.mark.parametrize("path", BAD_PATHS)
def test_a_path_that_lance_refuses_is_refused(documents, path):
    ours, theirs = documents
    with pytest.raises(InvalidError, match="in the JSON path"):
        ours.count_rows(f"json_exists(j, '{path}')")
    with pytest.raises((OSError, ValueError)):
        theirs.to_table(filter=f"json_exists(j, '{path}')")


def test_functions_in_filters_computed_columns_and_updates(db, tmp_path):
    rows = table_of(
        ['{"n": 1, "tags": ["a"]}', '{"n": 2, "tags": ["a", "b"], "o": {"k": 1}}', None]
    )
    ours = db.create_table("ours", rows, primary_key="id")
    theirs = lancedb.connect(tmp_path).create_table("theirs", rows)
    for table in (ours, theirs):
        assert table.count_rows("json_array_contains(j, '$.tags', 'b')") == 1
        assert table.count_rows("json_extract(j, '$.tags[0]') = '\"a\"'") == 2
        assert table.count_rows("NOT json_exists(j, '$.o')") == 1
        table.add_columns({"n": "json_get_int(j, 'n')"})
        table.update("json_get_int(j, 'n') = 2", values_sql={"j": "json_get(j, 'o')"})
        table.update("id = 0", values_sql={"n": "json_array_length(j, '$.tags') + 10"})
        table.update("id = 2", {"j": '{"z": 1, "a": 2}'})
    assert by_id(ours.to_arrow()) == by_id(theirs.to_arrow())
    assert column(ours.to_arrow())[1:] == ['{"k":1}', '{"a":2,"z":1}']

    ours.add_columns({"tags": "json_get(j, 'tags')", "made": "CAST('[' || id || ']' AS json)"})
    stored = lance.dataset(tmp_path / "ours.lance").to_table()
    assert column(stored, "tags") == ['["a"]', None, None]
    assert column(stored, "made") == ["[0]", "[1]", "[2]"]


def test_json_beside_text(db):
    table = db.create_table("t", table_of(['{"a": 1, "b": 2}', "12", None]))

    def values(expression):
        return table.search().select({"v": expression}).to_arrow()["v"].to_pylist()

    assert values("""j = '{"b":2, "a":1}'""") == [True, False, None]
    assert values("j NOT IN ('12', '[]')") == [True, False, None]
    assert values("""j LIKE '%"b":2%'""") == [True, False, None]
    assert values("j || '!'") == ['{"a":1,"b":2}!', "12!", None]
    assert values("length(j)") == [13, 2, None]
    assert values("coalesce(j, '{ }')") == ['{"a":1,"b":2}', "12", "{}"]
    assert values("TRY_CAST(j AS int)") == [None, 12, None]
    assert values("""json_get_int('{"k": 3}', 'k')""") == [3, 3, 3]
    assert values("json_exists(j, '$.a < 1.5')") == [True, True, None]
    for where, message in [
        ("j = 'oops'", "invalid JSON"),
        ("json_exists(j, '$.[')", "in the JSON path"),
        ("json_get(id, 'a') IS NULL", "argument 1 of json_get must be JSON"),
    ]:
        with pytest.raises(InvalidError, match=message):
            table.count_rows(where)


def test_json_in_added_columns_merges_and_keys(db, tmp_path):
    table = db.create_table("t", schema="id json primary key, s struct<n: int8>")
    table.upsert({"id": {"b": 1, "a": 2}, "s": {"n": 1}})
    table.checkpoint_lsm()
    table.add_columns(pa.field("j", JSON))
    key = '{ "a": 2, "b": 1 }'
    for n in (2, 10**30, 1):
        newer = "target.j IS NULL OR json_get_float(source.j, 0) > json_get_float(target.j, 0)"
        merging = table.merge_insert("id").when_matched_update_all(where=newer)
        merging.execute(pa.table({"id": [key], "j": [f"[{n}]"]}))
    assert table.get(key) == {"id": '{"a":2,"b":1}', "s": {"n": 1}, "j": f"[{10**30}]"}
    table.upsert({"id": key, "j": 10**30}, partial=True)
    assert table.get(key)["j"] == str(10**30)
    table.checkpoint_lsm()
    assert lance.dataset(tmp_path / "t.lance").to_table().field("j").type == JSON
    table.delete_keys([key])
    assert table.count_rows() == 0
