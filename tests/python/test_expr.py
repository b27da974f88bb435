"""Generated expressions, evaluated by Upwell and by DuckDB over the same rows.

An expression is written once. Where the dialects differ, the text holds both spellings as
«ours¦DuckDB's». UPWELL_SEED and UPWELL_EXPRESSIONS give other and longer runs.
"""

import datetime as dt
import io
import math
import os
import random
import re
import subprocess
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from paths import tool

SEED = int(os.environ.get("UPWELL_SEED", "1"))
EXPRESSIONS = int(os.environ.get("UPWELL_EXPRESSIONS", "250"))
ROWS = 150

WORDS = ["", "a", "ab", "abc", "Abc", "ABC", "b", "a b", " ab ", "a%", "a_c", "O'Brien", "aXbXc"]
WORDS += ["é", "École", "機器学習", "abababababababababab", "abababababababababac", "12", "-7"]
PATTERNS = ["a%", "%b", "%b%", "a_c", "_", "%", "%a%b%", "_%", "%_b", "ab", "a%c", "%é%", "__"]
PATTERNS += ["%ab_b%c", "a!%", "%!_%", "%学_", "é%", "a%%_"]
UNITS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"]
REALS = [0.0, -0.0, 0.5, 1.0, -1.0, 1.5, 2.0, -2.5, 3.25, 100.0, math.inf, -math.inf, math.nan]
DAYS = ["1969-12-31", "1970-01-01", "2020-02-29", "2021-01-03", "2021-01-31", "2024-12-30"]
CLOCKS = ["00:00:00", "00:00:00.001", "12:30:45", "23:59:59.999"]


def make_table(rng):
    def column(kind, value):
        return pa.array([None if rng.random() < 0.15 else value() for _ in range(ROWS)], kind)

    def integer(low, high):
        return lambda: rng.choice([low, high]) if rng.random() < 0.1 else max(low, small())

    def small():
        return rng.randint(-6, 12)

    def word():
        return rng.choice(WORDS)

    def instant():
        return dt.datetime.fromisoformat(f"{rng.choice(DAYS)} {rng.choice(CLOCKS)}")

    def some(value):
        return lambda: [None if rng.random() < 0.1 else value() for _ in range(rng.randrange(4))]

    point = pa.struct([("x", pa.int32()), ("tag", pa.string())])
    columns = {
        f"{'u' if not signed else 'i'}{bits}": column(
            pa.type_for_alias(f"{'' if signed else 'u'}int{bits}"),
            integer(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else integer(0, 2**bits - 1),
        )
        for bits in (8, 16, 32, 64)
        for signed in (True, False)
    }
    columns |= {
        "n": column(pa.int64(), small),
        "f32": column(pa.float32(), lambda: rng.choice(REALS)),
        "f64": column(pa.float64(), lambda: rng.choice(REALS)),
        "price": column(pa.decimal128(9, 2), lambda: Decimal(rng.randint(-60, 60) * 5) / 100),
        "rate": column(pa.decimal128(12, 4), lambda: Decimal(rng.randint(-40, 40) * 125) / 10000),
        "flag": column(pa.bool_(), lambda: rng.random() < 0.5),
        "s": column(pa.string(), word),
        "big": column(pa.large_string(), word),
        "raw": column(pa.binary(), lambda: rng.choice([b"", b"\0", b"\xff", b"\xff\0", b"ab"])),
        "d": column(pa.date32(), lambda: instant().date()),
        "ms": column(pa.timestamp("ms"), instant),
        "us": column(pa.timestamp("us"), instant),
        "clock": column(pa.time64("us"), lambda: instant().time()),
        "nums": column(pa.list_(pa.int32()), some(small)),
        "tags": column(pa.list_(pa.string()), some(word)),
        "p": column(point, lambda: {"x": rng.choice([None, small()]), "tag": word()}),
        "ps": column(pa.list_(point), some(lambda: {"x": small(), "tag": word()})),
        "m": column(pa.map_(pa.string(), pa.int64()), lambda: {word(): small(), "k": None}),
    }
    return pa.table(columns)


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


def signed(numbers):
    return [f"({n})" if str(n).startswith("-") else str(n) for n in numbers]


# A rule is a template whose {holes} name other rules. Leaves end the recursion.
LEAVES = {
    "bool": ["flag", "true", "false", "CAST(NULL AS BOOLEAN)"],
    "int": ["n", "n", "{small}", "p.x::BIGINT", "i8::BIGINT", "nums[1]::BIGINT", "m['a']"],
    "small": signed(range(-3, 9)),
    "count": ["1", "2", "3", "5"],
    "column": ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "n", "p.x"],
    "edge": signed(
        [*range(-3, 9), 127, 128, -129, 255, 65535, 2**31, -(2**63), 2**63 - 1, 2**63, 2**64 - 1]
    ),
    "fraction": signed(["0.5", "-2.5", "1.0", "3.25", "0.0"]),
    "real": ["f64", "f32::DOUBLE", "{fraction}::DOUBLE", "'NaN'::DOUBLE"],
    "decimal": ["price", "rate", "{fraction}::DECIMAL(6, 2)"],
    "text": ["s", "big", "p.tag", "{word}", "tags[1]", "ps[-1].tag", "p['tag']"],
    "word": [quoted(w) for w in WORDS],
    "pattern": [quoted(p) for p in PATTERNS],
    "regex": [quoted(p) for p in ["^a", "b$", "a.c", "(ab)+", "[A-Z]", "^$", "é|学", "(a)(b)?"]],
    "bytes": ["raw", "«x''¦''::BLOB»", r"«x'ff'¦'\xFF'::BLOB»", r"«X'FF00'¦'\xFF\x00'::BLOB»"],
    "day": [quoted(d) for d in DAYS],
    "moment": [quoted(f"{d} {c}") for d in DAYS for c in CLOCKS],
    "hour": [quoted(c) for c in CLOCKS],
    "date": ["d", "DATE {day}"],
    "instant": ["ms::TIMESTAMP", "us", "TIMESTAMP {moment}"],
    "interval": ["'1 day'", "'36 hours'", "'1 month'", "'1 year 2 days'", "'90' MINUTE", "2 WEEK"],
    "part": [*UNITS, "dow", "isodow", "doy", "millisecond"],
    "unit": UNITS,
    "op": ["=", "!=", "<>", "<", "<=", ">", ">="],
    "not": ["", "NOT"],
}
CHOICES = [
    "COALESCE({T}, {T})",
    "NULLIF({T}, {T})",
    "CASE WHEN {bool} THEN {T} END",
    "CASE WHEN {bool} THEN {T} WHEN {bool} THEN NULL ELSE {T} END",
    "CASE {int} WHEN {int} THEN {T} ELSE {T} END",
    "greatest({T}, {T})",
    "least({T}, {T}, {T})",
]
COMPARISONS = [
    "({T} {op} {T})",
    "({T} {not} BETWEEN {T} AND {T})",
    "({T} {not} IN ({T}, {T}))",
    "({T} IS {not} NULL)",
    "({T} IS {not} DISTINCT FROM {T})",
]
SORTS = ["bool", "int", "real", "decimal", "text", "date", "instant"]
RULES = {
    "bool": [
        *["({bool} AND {bool})", "({bool} OR {bool} OR {bool})", "(NOT {bool})"] * 5,
        *["{test}"] * 20,
        *[c.replace("T}", sort + "}") for c in COMPARISONS for sort in SORTS],
        "({bool} OR NOT {bool} AND {bool})",
        "({bool} IS {not} TRUE)",
        "({bool} IS {not} FALSE)",
        "({int} {op} {real})",
        "({int} {op} {decimal})",
        "({date} {op} {instant})",
        "({text} {not} LIKE {pattern})",
        "({text} {not} ILIKE {pattern} ESCAPE '!')",
        "({text} LIKE {text})",
        "regexp_matches({text}, {regex})",
        "«(¦regexp_matches(»{text} «~* 'A.'¦, 'A.', 'i'»)",
        "starts_with({text}, {text})",
        "ends_with({text}, {text})",
        "contains({text}, {text})",
        "isnan({real})",
        "array_has(nums, COALESCE({int}, 0))",  # DuckDB finds a NULL absent from an empty list.
        "array_contains(tags, COALESCE({text}, ''))",
        "array_has_any(tags, [{text}, {word}])",
        "array_has_any(nums, [{small}, {fraction}, NULL])",
        "array_has_all(nums, [{small}, {int}])",
    ],
    "test": [
        *["({column} {op} {edge})", "({edge} {op} {column})", "({column} {op} {column})"] * 2,
        "({column} {op} {fraction})",
        "({column} {not} BETWEEN {edge} AND {edge})",
        "({column} {not} IN ({edge}, {edge}, NULL))",
        "({column} {not} IN (" + ", ".join(["{edge}"] * 20) + "))",
        "(n = {small} OR i8 = {small} OR n = {small} OR n IN ({small}, {small}))",
        "(n != {small} AND n > {small} AND n <= {small} AND n != {small})",
        "(f32 {op} {fraction})",
        "(f64 {op} {small})",
        "(f64 {not} IN ({fraction}, 0, 'NaN'::DOUBLE))",
        "(f32 {op} 'NaN'::FLOAT)",
        "(price {op} {fraction})",
        "(price {op} 0.125)",
        "(rate {not} IN (0.0125, 0.25, {small}))",
        "(s {op} {word})",
        "(big {op} {word})",
        "(s {not} IN ({word}, {word}))",
        "(s {not} IN (" + ", ".join(["{word}"] * 14) + "))",
        "(s {not} LIKE {pattern} ESCAPE '!')",
        "({bytes} {op} {bytes})",
        "(d {op} {day})",
        "(d {op} TIMESTAMP {moment})",
        "(ms {op} {moment})",
        "(us {not} IN ({moment}, {day}))",
        "(clock {op} {hour})",
        "(flag {op} true)",
    ],
    "int": [
        "({int} + {int} * {int})",
        "({int} - {int} - {int})",
        "({int} «/¦//» NULLIF({int}, 0))",
        "({int} % NULLIF({int}, 0))",
        "({int} & {int})",
        "(- {int})",
        "abs({int})",
        "length({text})",
        "strpos({text}, {text})",
        "position({word} IN {text})",
        "ascii({text})",
        "array_length(tags)",
        "nums[{int}]::BIGINT",
        "ps[{count}].x::BIGINT",
        "m[{text}]",
        "TRY_CAST(s AS BIGINT)",
        "TRY_CAST({column} AS TINYINT)::BIGINT",
        "CAST({bool} AS BIGINT)",
        "CAST(trunc({decimal}) AS BIGINT)",
        "({date} - {date})",
        "extract({part} FROM {instant})",
        "date_part('{part}', {date})",
    ],
    "real": [
        "({real} + {real})",
        "({real} * {int})",
        "({real} - {decimal})",
        "({real} / {count})",
        "(- {real})",
        "abs({real})",
        "floor({real})",
        "ceil({real})",
        "round({real})",
        "sqrt(abs({int}))",
        "CAST({decimal} AS DOUBLE)",
        "epoch({instant})",
    ],
    "decimal": [
        "({decimal} + {decimal})",
        "({decimal} - {small})",
        "(price * {decimal})",
        "({decimal} + {fraction})",
        "round({decimal}, 1)",
        "floor({decimal})",
        "ceil({decimal})",
        "abs({decimal})",
        "CAST({decimal} AS DECIMAL(18, 1))",
    ],
    "text": [
        "({text} || {text})",
        "concat({text}, {int}, {text})",
        "lower({text})",
        "upper({text})",
        "substr({text}, {count})",
        "substring({text} FROM {count} FOR {count})",
        "left({text}, {int})",
        "right({text}, {int})",
        "trim({text})",
        "trim(LEADING 'aé' FROM {text})",
        "rtrim({text}, {text})",
        "replace({text}, {text}, {word})",
        "reverse({text})",
        "repeat({text}, {small})",
        "lpad({text}, {small}, 'xé')",
        "rpad({text}, {small}, '-')",
        "split_part({text}, 'b', {count})",
        "split_part({text}, 'X', -{count})",
        r"regexp_replace({text}, {regex}, '<\0>', 'g')",
        r"regexp_replace({text}, '(a)(b)?', '\2\1')",
        "CAST({int} AS VARCHAR)",
        "CAST({date} AS VARCHAR)",
        "CAST(price AS VARCHAR)",
        "CAST({bool} AS VARCHAR)",
    ],
    "date": ["({date} + {small})", "CAST({instant} AS DATE)"],
    "instant": [
        "({instant} + INTERVAL {interval})",
        "({date} - INTERVAL {interval})",
        "date_trunc('{unit}', {instant})::TIMESTAMP",
        "CAST({date} AS TIMESTAMP)",
    ],
}
for sort in SORTS:
    RULES[sort] += [c.replace("T}", sort + "}") for c in CHOICES]


def generate(rng, rule, depth):
    is_leaf = rule not in RULES or (rule in LEAVES and (depth <= 0 or rng.random() < 0.15))
    template = rng.choice(LEAVES[rule] if is_leaf else RULES[rule])
    return re.sub(r"\{(\w+)\}", lambda hole: generate(rng, hole[1], depth - 1), template)


def spelled(expression, dialect):
    return re.sub("«(.*?)¦(.*?)»", rf"\{dialect}", expression)


def upwell_answers(path, expressions):
    """For each expression, a table or an error message."""
    lines = "".join(spelled(e, 1) + "\n" for e in expressions).encode()
    run = subprocess.run([tool("expr_tool"), path], input=lines, capture_output=True, check=False)
    assert run.returncode == 0, run.stderr.decode()
    output = io.BytesIO(run.stdout)
    for _ in expressions:
        status, rest = output.readline().decode().split(" ", 1)
        yield pa.ipc.open_stream(output.read(int(rest))).read_all() if status == "ok" else rest


def same(ours, theirs):
    if isinstance(ours, float) and theirs is not None:
        both_nan = math.isnan(ours) and math.isnan(theirs)
        return both_nan or math.isclose(ours, theirs, rel_tol=1e-12, abs_tol=1e-12)
    return ours == theirs


@pytest.mark.parametrize("rule", ["test", "bool", "int", "real", "decimal", "text", "instant"])
def test_generated_expressions_agree_with_duckdb(rule, tmp_path):
    rng = random.Random(f"{SEED} {rule}")
    table = make_table(rng)
    with pa.ipc.new_stream(tmp_path / "table", table.schema) as writer:
        writer.write_table(table)
    db = duckdb.connect(config={"threads": 1})
    db.from_arrow(table).create("t")
    db.execute("PRAGMA disable_optimizer")

    expressions = [generate(rng, rule, rng.randint(1, 3)) for _ in range(EXPRESSIONS)]
    answers = upwell_answers(tmp_path / "table", expressions)
    refused = 0
    for expression, answer in zip(expressions, answers, strict=True):
        try:
            expected = db.execute(f"SELECT {spelled(expression, 2)} FROM t").fetchall()
        except duckdb.Error:  # Its integers and decimals are narrower, and overflow sooner.
            refused += 1
            continue
        assert not isinstance(answer, str), f"{expression}: {answer}"
        values = answer["value"].to_pylist()
        for row, (ours, (theirs,)) in enumerate(zip(values, expected, strict=True)):
            assert same(ours, theirs), f"{expression} on {table.slice(row, 1).to_pylist()}"
        if "passing" in answer.column_names:
            assert answer["passing"].to_pylist() == [v is True for v in values], expression
    assert refused < EXPRESSIONS / 10
