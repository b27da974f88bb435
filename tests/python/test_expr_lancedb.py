"""Expressions that LanceDB takes give its answers, and lists, structs and UUIDs work as values."""

import base64
import datetime as dt
import hashlib
import json
import subprocess
import uuid
from decimal import Decimal

import lancedb
import peer
import pyarrow as pa
import pytest
from paths import UPWELL

import upwell
from upwell.errors import InvalidError

UTC = dt.timezone.utc
ROWS = pa.table(
    {
        "id": [1, 2],
        "n": [7, None],
        "f": [2.5, None],
        "s": ["hello wORLD-x1y é", None],
        "v": [["a", "b", None, "a"], []],
        "k": pa.array([[3, 1, 2], None], pa.list_(pa.int32())),
        "kk": [[[1, 2], [3]], []],
        "e": pa.array([[3, 4], [0, 0]], pa.list_(pa.float32(), 2)),
        "p": [{"a": 1, "b": "x"}, {"a": None, "b": "y"}],
        "m": pa.array([[("a", 1), ("b", None)], []], pa.map_(pa.string(), pa.int64())),
        "tokyo": pa.array(
            [dt.datetime(2023, 12, 31, 18, tzinfo=UTC), None], pa.timestamp("us", "Asia/Tokyo")
        ),
        "york": pa.array(
            [dt.datetime(2024, 3, 9, 17, tzinfo=UTC), dt.datetime(2024, 11, 3, 6, 30, tzinfo=UTC)],
            pa.timestamp("us", "America/New_York"),
        ),
        "t": [dt.datetime(2024, 1, 1, 3, 4, 5, 678000), dt.datetime(1969, 1, 1, 3)],
        "d": [dt.date(2024, 1, 1), None],
        "b": [b"\x01\xff", None],
    }
)

AGREED = r"""
tokyo < t ¦ tokyo = TIMESTAMP '2024-01-01 03:00:00'
tokyo = TIMESTAMP '2024-01-01 03:00:00+09:00' ¦ t = TIMESTAMP '2024-01-01 12:04:05.678+09:00'
CAST(tokyo AS TIMESTAMP) ¦ CAST(tokyo AS DATETIME) ¦ CAST(tokyo AS DATE) ¦ CAST(york AS STRING)
CAST(t AS STRING) ¦ to_time(tokyo) ¦ to_date(tokyo) ¦ to_local_time(york) ¦ to_timestamp(tokyo)
date_part('hour', york) ¦ date_part('isoyear', d) ¦ datepart('dow', tokyo)
date_trunc('day', york) ¦ date_trunc('hour', york) ¦ date_trunc('week', tokyo)
york + arrow_cast('1 day', 'Interval(MonthDayNano)')
york - arrow_cast('1 month 24 hours', 'Interval(MonthDayNano)')
date_bin('1 day', tokyo) ¦ date_bin('15 minutes', t, '2001-01-01T00:05:00')
date_bin('2 months', t) ¦ date_bin('1 month', york)
to_char(tokyo, '%Y-%m-%d %H:%M:%S %z %:z %Z|%a %A %b %B %e %j %y %I %p %P|%U %W %V %G %u %w %s %C')
to_char(t, '%f|%.f|%.3f|%.6f|%3f|%-d|%_m|%F %T|%D|%R|%r|%c|%x|%X|%k|%l|%h|%v|%%|%q')
to_char(york, '%+') ¦ to_char(d, '%d/%m/%Y') ¦ date_format(t, 'YYYY')
to_timestamp('03/04/2024 10:00', '%d/%m/%Y %H:%M')
to_timestamp('03/04/2024 10:00:01.5 PM', '%Y', '%d/%m/%Y %I:%M:%S%.f %p')
to_timestamp('2024-060 10:00 +0530', '%Y-%j %H:%M %z') ¦ to_date('3 Mar 24', '%d %b %y')
to_timestamp('2024-01-01T00:00:00+09:00') ¦ to_timestamp_seconds(t) ¦ to_timestamp_millis(n)
to_timestamp_nanos(n) ¦ to_date(n) ¦ to_unixtime(t) ¦ to_unixtime('2024-01-01')
from_unixtime(n) ¦ from_unixtime(n, 'Asia/Tokyo') ¦ make_date(2024, 2, n) ¦ make_time(1, 2, n)
DATETIME '2024-01-01 00:00:00' ¦ to_time('10:30', '%H:%M')
arrow_cast(tokyo, 'Time64(Microsecond)') ¦ arrow_cast(tokyo, 'Timestamp(ms, "UTC")')
arrow_cast(t, 'Timestamp(Microsecond, Some("Asia/Tokyo"))') ¦ arrow_cast(n, 'Utf8')
arrow_cast(n, 'Timestamp(Second, None)') ¦ arrow_cast(n, 'Timestamp(µs)') ¦ arrow_cast(f, 'Float32')
arrow_cast(k, 'FixedSizeList(3 x Float32)') ¦ arrow_cast(k, 'FixedSizeList(3, Float32)')
arrow_cast(kk, 'List(LargeList(UInt8))') ¦ arrow_cast(s, 'Dictionary(Int32, Utf8)')
arrow_cast(f, 'Decimal128(9, 2)') ¦ arrow_cast(n, 'Duration(ms)') ¦ arrow_cast(s, 'LargeUtf8')
initcap(s) ¦ concat_ws('-', s, n, NULL, 'z') ¦ concat_ws(NULL, s) ¦ concat(v, v) ¦ bit_length(s)
levenshtein(s, 'hello') ¦ levenshtein('kitten', 'sitting') ¦ translate(s, 'loé', 'Lö')
substr_index(s, 'l', 2) ¦ substring_index(s, 'l', -1) ¦ substr_index(s, 'l', 9)
find_in_set('b', 'a,b') ¦ find_in_set('c', 'a,b') ¦ overlay(s, 'XX', 2, 3) ¦ overlay(s, 'XX', 2)
contains_tokens(s, 'x1y, hello') ¦ contains_tokens(s, 'hell') ¦ CAST(s AS STRING(3))
md5(s) ¦ sha256(s) ¦ sha384(b) ¦ sha512('') ¦ digest(s, 'md5') ¦ to_hex(-n) ¦ to_hex(255)
encode(b, 'hex') ¦ encode(b, 'base64') ¦ encode(b, 'base64pad') ¦ decode('Af8', 'base64')
decode('01fF', 'hex') ¦ regexp_count(s, 'l') ¦ regexp_count(s, 'L', 4, 'i')
regexp_match(s, 'l+') IS NOT NULL ¦ regexp_match(s, 'zzz') IS NULL ¦ regexp_like('hello', s)
regexp_replace(s, '(h)', '$1${1}\1x') ¦ regexp_like(s, left(s, 2) || '.')
nvl2(n, 1, 2) ¦ nanvl(f, 1.0) ¦ iszero(f) ¦ gcd(n, -14) ¦ lcm(n, 2) ¦ factorial(n) ¦ cot(f)
tanh(f) ¦ acosh(f) ¦ n << 2 ¦ n >> 1
cardinality(v) ¦ cardinality(kk) ¦ cardinality(m) ¦ empty(v) ¦ array_empty(k) ¦ list_length(v)
array_to_string(v, ',') ¦ array_to_string(v, ',', '*') ¦ array_join(kk, '-') ¦ CAST(k AS STRING)
string_to_array(s, ' ') ¦ string_to_array('a,,b,', ',', '') ¦ string_to_array('', ',')
string_to_array('ab', '') ¦ array_append(k, 9) ¦ array_append(v, NULL) ¦ list_prepend(9, k)
array_concat(k, k, [1]) ¦ array_concat(k, k) ¦ array_remove(v, 'a') ¦ array_remove_all(v, 'a')
array_remove_n(v, 'a', 2) ¦ array_replace(v, 'a', 'z') ¦ array_replace_all(v, 'a', NULL)
array_distinct(v) ¦ array_union(v, ['c', 'a']) ¦ array_union(k, [9]) ¦ array_except(k, [1])
array_intersect(v, ['a', 'b', 'z']) ¦ array_intersect(v, v) ¦ array_except(v, ['b'])
array_sort(v) ¦ array_sort(v, 'DESC') ¦ array_sort(v, 'desc', 'NULLS LAST') ¦ array_reverse(v)
array_slice(v, 2, -1) ¦ array_slice(v, 0, 9) ¦ array_slice(v, -9, 2) ¦ array_slice(v, 1, 4, 2)
array_element(v, 1) ¦ array_position(v, 'a') ¦ array_position(v, NULL) ¦ array_position(k, 1, 2)
array_pop_back(v) ¦ array_pop_front(v) ¦ array_min(k) ¦ array_max(v) ¦ array_any_value(v)
array_repeat(n, 2) ¦ flatten(kk) ¦ arrays_overlap(v, ['a']) ¦ array_has(kk, [3])
array_has([7, 8], n) ¦ array_has_any(['b'], v) ¦ array_distance(e, [0.0, 0.0])
cosine_distance(e, [1.0, 0.0]) ¦ inner_product(e, [1.0, 1.0])
v = v ¦ v = ['a'] ¦ k = [3, 1, 2] ¦ k != [3, 1] ¦ v < ['a', 'c'] ¦ e = [3.0, 4.0] ¦ p = p
p = named_struct('a', 1, 'b', 'x') ¦ k IN ([3, 1, 2], [1])
map_keys(m) ¦ map_values(m) ¦ map_entries(m) ¦ map_extract(m, 'a') ¦ element_at(m, 'z')
map(['a'], [1]) ¦ get_field(p, 'a') ¦ named_struct('a', n, 'b', s) ¦ struct(n, s)
"""


def computed(table, expression):
    return table.search().select({"id": "id", "x": expression}).to_arrow()["x"].to_pylist()


@peer.since(0, 42)
def test_expressions_give_lancedbs_answers(tmp_path):
    ours = upwell.connect(tmp_path / "ours").create_table("t", ROWS)
    theirs = lancedb.connect(tmp_path / "theirs").create_table("t", ROWS)
    differences = {}
    for expression in AGREED.strip().replace("\n", " ¦ ").split(" ¦ "):
        expected = computed(theirs, expression)
        got = computed(ours, expression)
        if got != (pytest.approx(expected) if isinstance(expected[0], float) else expected):
            differences[expression] = got, expected
    assert differences == {}


@pytest.fixture
def db(tmp_path):
    return upwell.connect(tmp_path)


def ids(table, where, *params):
    return sorted(table.search().where(where, params=params).to_arrow()["id"].to_pylist())


def test_digests_and_base64_hold_across_blocks(db):
    texts = ["x" * size + "é" for size in (0, 1, 2, 600_000)]
    table = db.create_table("t", [{"id": i, "s": text} for i, text in enumerate(texts)])
    assert computed(table, "sha256(s)") == [hashlib.sha256(t.encode()).digest() for t in texts]
    encoded = [base64.b64encode(text.encode()).decode() for text in texts]
    assert computed(table, "encode(s, 'base64pad')") == encoded
    assert table.count_rows("decode(encode(s, 'base64'), 'base64') = s") == len(texts)
    assert table.count_rows("decode(encode(s, 'hex'), 'hex') = s") == len(texts)
    assert computed(table, "strpos(s, 'xé')") == [0, 1, 2, 600_000]


def test_each_row_gets_its_own_random_value(db):
    table = db.create_table("t", [{"id": i} for i in range(50)])
    assert len({x for x in computed(table, "random()") if 0 <= x < 1}) == 50
    assert len({x for x in computed(table, "uuid()") if uuid.UUID(x).version == 4}) == 50


def test_a_parameter_can_be_a_list(db):
    table = db.create_table("t", ROWS)
    assert ids(table, "id IN (?)", [2, 3]) == ids(table, "id IN ?", (2,)) == [2]
    assert ids(table, "id NOT IN (?)", range(2, 100_000)) == [1]
    assert ids(table, "id IN (?)", []) == ids(table, "id NOT IN (?)", [2, None]) == []
    assert ids(table, "f IN (?)", [Decimal("2.5"), 3]) == [1]
    assert ids(table, "tokyo IN (?)", [dt.datetime(2024, 1, 1, 3), dt.datetime.now(UTC)]) == [1]
    assert ids(table, "array_has_any(v, ?)", ["b", "z"]) == [1]
    assert ids(table, "array_has_all(v, ?)", ["b", "z"]) == []
    assert ids(table, "array_has(?, d)", [dt.date(2024, 1, 1)]) == [1]
    assert ids(table, "v = ?", []) == [2]
    assert ids(table, "k IN (?)", [3, 1, 2]) == ids(table, "k IN (?)", [[3, 1, 2], [1]]) == [1]
    with pytest.raises(InvalidError, match="cannot compare string with int64"):
        ids(table, "s IN (?)", [1])


def test_the_command_takes_a_list_in_json(db, tmp_path):
    db.create_table("t", ROWS)
    where = ["--where", "id IN (?) AND array_has_any(v, ?) AND s != ?"]
    params = ["--param", "[1, 2]", "--param", '["b"]', "--param", "'[1]'"]
    command = [UPWELL, "query", tmp_path / "t.lance", "--select", "id", "--output", "jsonl"]
    done = subprocess.run(command + where + params, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == {"id": 1}


def test_structs_maps_and_lists_can_be_updated(db):
    inner = "struct<a: int32, price: decimal(38, 20), at: timestamp(s, Asia/Tokyo), who: uuid>"
    schema = f"id int64 primary key, p {inner}, ps list<struct<a: int8, j: json>>"
    table = db.create_table("t", schema=schema + ", m map<int32, string>, tags list<string>")
    table.add([{"id": 1, "p": {"a": 1, "price": 1}}])
    at = dt.datetime(2024, 1, 1, tzinfo=UTC)
    p = {"a": 2, "price": Decimal("0.12345678901234567891"), "at": at, "who": uuid.uuid4()}
    table.update(values={"p": p, "ps": [{"a": 1}, {"j": {"k": [1]}}], "m": {7: "x"}})
    row = table.to_arrow().to_pylist()[0]
    assert row["p"] == p
    assert row["ps"] == [{"a": 1, "j": None}, {"a": None, "j": '{"k":[1]}'}]
    assert row["m"] == [(7, "x")]

    added = {"p": "named_struct('at', p.at, 'a', p.a + 1)", "tags": "array_append(tags, 'new')"}
    table.update(values_sql=added)
    row = table.get(1)
    assert (row["p"], row["tags"]) == ({"a": 3, "price": None, "at": at, "who": None}, ["new"])
    # This is how the TypeScript package writes an object.
    table.update(values_sql={"p": """CAST('{"a": 4, "at": "2024-01-01T00:00:00Z"}' AS json)"""})
    assert ids(table, "p.a = 4 AND p.at = '2024-01-01 09:00'") == [1]
    for mistake in ("{z: 1}", """JSON '{"z": 1}'"""):
        with pytest.raises(InvalidError, match="unknown field 'z'"):
            table.update(values_sql={"p": mistake})


KEPT, OTHER = uuid.UUID("3f2b8c1e-0a4d-4e6f-9b7a-5c1d2e3f4a5b"), uuid.UUID(int=7)
UUID_TYPES = ["uuid", "fixed_binary(16)", "string", "large_string", "binary"]


@pytest.mark.parametrize("kind", UUID_TYPES)
def test_a_uuid_equals_itself_in_every_form(db, kind):
    schema = f"u {kind} primary key, id int64, us list<{kind}>, text string, typed uuid"
    table = db.create_table("t", schema=schema)
    rows = [{"id": 1, "u": KEPT, "us": [KEPT]}, {"id": 2, "u": OTHER, "us": [OTHER]}]
    table.add([row | {"text": str(KEPT), "typed": KEPT} for row in rows])
    assert table.get(KEPT)["id"] == 1
    assert len(table.get_many([KEPT])) == 1
    forms = [(f"'{KEPT}'",), (f"UUID '{KEPT}'",), ("?", KEPT), ("?", str(KEPT)), ("typed",)]
    if kind != "binary":  # Such a column may as well hold the text.
        forms += [("text",)]
    if "string" not in kind:
        forms += [("?", KEPT.bytes), (f"x'{KEPT.hex}'",)]
    if kind in UUID_TYPES[:2]:
        forms += [(f"'{KEPT.hex}'",), (f"'{str(KEPT).upper()}'",), ("upper(text)",)]
    for form, *params in forms:
        for where in (f"u = {form}", f"{form} = u", f"u IN ({form})", f"NOT u NOT IN ({form})"):
            assert ids(table, where, *params) == [1], where
    assert ids(table, "array_has(us, ?) AND array_has_any(us, ?)", KEPT, [KEPT]) == [1]
    assert ids(table, "us = ? AND array_has(us, typed)", [KEPT]) == [1]
    table.update(values_sql={"text": "?"}, params=[OTHER])
    assert table.get(KEPT)["text"] == str(OTHER)
    table.delete("u NOT IN (?)", params=[[KEPT, uuid.uuid4()]])
    assert ids(table, "true") == [1]


def test_a_uuid_finds_its_text_in_capitals(db):
    table = db.create_table("t", schema="id int64, s string, u uuid")
    table.add([{"id": 1, "s": str(KEPT).upper(), "u": KEPT}])
    assert ids(table, "s = u AND s = $1 AND s IN ($1, 'x')", KEPT) == [1]


@pytest.mark.parametrize(
    ("where", "params", "message"),
    [
        ("s NOT IN (?)", [KEPT.bytes], "not text, so no string equals them"),
        ("u != ?", [b"short"], "5 bytes never equals one of uuid"),
        ("u NOT IN ('3f2b')", [], "cannot cast '3f2b' to uuid"),
        ("sha != ?", ["ab" * 32], "64 bytes never equals one of fixed_binary"),
        ("sha != u", [], "16 bytes never equals"),
        ("NOT array_has_any([sha], ?)", [[b"short"]], "5 bytes never equals"),
        ("id != ?", [KEPT], "cannot compare int64 with uuid"),
        ("j < '5'", [], "JSON values have no order"),
    ],
)
def test_values_that_can_never_be_equal_are_refused(db, where, params, message):
    table = db.create_table("t", schema="id int64, s string, u uuid, sha fixed_binary(32), j json")
    table.add([{"id": 1, "s": str(KEPT), "u": KEPT, "sha": bytes(32), "j": "10"}])
    with pytest.raises(InvalidError, match=message):
        table.delete(where, params=params)
    assert table.count_rows() == 1
