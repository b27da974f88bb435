"""What a write accepts in place of a column's own type, as Arrow and as dicts."""

import datetime as dt
import io
import math
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

import upwell
from upwell.errors import InvalidError

FINE = dt.datetime(2024, 1, 1, 10, 0, 0, 999999)


@pytest.fixture
def db(tmp_path):
    return upwell.connect(tmp_path)


def stored(db, kind, column):
    """The values as a column of that kind stores them, which must not depend on their way in."""
    table = db.create_table("t", schema=f"v {kind}")
    table.add(pa.table({"v": column}))
    table.add([{"v": value} for value in column.to_pylist()])
    values = table.to_arrow()["v"].to_pylist()
    db.drop_table("t")
    assert values[: len(column)] == values[len(column) :]
    return values[: len(column)]


KINDS = ["string", "int8", "bool", "decimal(9, 2)", "date32", "timestamp(s, Asia/Tokyo)", "binary"]
KINDS += ["uuid", "json", "list<string>", "vector(2)", "struct<a: int8>", "map<string, int8>"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_blank_column_of_any_type_gives_nulls(db, kind):
    blanks = [pa.array([math.nan, None]), pa.array([math.nan] * 2, pa.float32())]
    blanks += [pa.nulls(2, blank) for blank in (pa.null(), pa.float64(), pa.string())]
    for blank in blanks:
        assert stored(db, kind, blank) == [None, None], blank.type


def test_blank_cells_from_pandas_are_nulls(db):
    table = db.create_table("t", schema="id int64, n int32, note string, f float64")
    text = "id,n,note,f\n1,,,\n2,5,hello,1\n"
    for chunk in pd.read_csv(io.StringIO(text), chunksize=1):
        table.add(chunk)
    table.add(pd.DataFrame({"id": [], "n": [], "note": []}))
    table.add(pd.read_csv(io.StringIO(text)).to_dict("records"))
    rows = table.to_arrow().select(["n", "note"]).to_pylist()
    assert rows == [{"n": None, "note": None}, {"n": 5, "note": "hello"}] * 2
    assert table.count_rows("isnan(f)") == 1


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("timestamp(ms)", FINE, FINE.replace(microsecond=999000)),
        ("timestamp(s)", FINE.replace(year=1969), FINE.replace(year=1969, microsecond=0)),
        ("timestamp(us)", "2024-01-01T10:00:00.9999999999", FINE),
        ("date32", FINE, FINE.date()),
        ("time32(s)", FINE.time(), dt.time(10)),
        ("duration(s)", "-PT1.5S", dt.timedelta(seconds=-1)),
        ("list<timestamp(s)>", [FINE], [FINE.replace(microsecond=0)]),
        ("list<int8>", [1.0, math.nan], [1, None]),
        ("struct<a: string>", {"a": math.nan}, {"a": None}),
        ("decimal(38, 0)", str(10**20), 10**20),
        ("decimal(38, 0)", Decimal(10**37), 10**37),
        ("decimal(38, 0)", 1e20, 10**20),
        ("decimal(38, 1)", 12.5, Decimal("12.5")),
        ("decimal(9, 2)", 0.1 + 0.2, Decimal("0.3")),
        ("decimal(9, 2)", -19.99 * 3, Decimal("-59.97")),
    ],
    ids=str,
)
def test_values_are_stored(db, kind, given, expected):
    assert stored(db, kind, pa.array([given])) == [expected]


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        ("date32", 1.5, "expected date32, got float64|1.5 is not a value of type date32"),
        ("int64", 1.5, "1.5 is not a value"),
        ("decimal(9, 2)", 1.005, "1.005 is not a value"),
        ("decimal(9, 2)", Decimal("1.005"), "1.005'? is not a value"),
        ("decimal(38, 0)", str(10**38), "is not a value"),
        ("string not null", math.nan, "not nullable"),
        ("list<int8 not null>", [math.nan], "not nullable"),
        ("vector(1, uint8)", [math.nan], "NaN is not a value"),
    ],
    ids=str,
)
def test_what_would_lose_a_value_is_refused(db, kind, given, message):
    table = db.create_table("t", schema=f"v {kind}")
    for rows in ([{"v": given}], pa.table({"v": [given]})):
        with pytest.raises(InvalidError, match=message):
            table.add(rows)
    assert table.count_rows() == 0


def test_a_finer_key_is_stored_but_is_never_rounded_into_a_match(db):
    table = db.create_table("t", schema="at timestamp(ms) primary key, n int64")
    kept = FINE.replace(microsecond=999000)
    table.upsert([{"at": FINE, "n": 1}])
    table.upsert(pa.table({"at": [FINE], "n": [2]}))
    assert table.to_arrow().to_pylist() == [{"at": kept, "n": 2}]
    assert table.count_rows("at = ?", params=[FINE]) == 0
    assert table.count_rows("at < ?", params=[FINE]) == 1
    for keys in ([FINE], pa.table({"at": [FINE]})):
        for call in (table.get_many, table.delete_keys):
            with pytest.raises(InvalidError, match=r"more digits than|is not a value of type"):
                call(keys)
    with pytest.raises(InvalidError, match="is not a value of type"):
        table.get(FINE)
    assert table.get(kept)["n"] == 2
    assert len(table.get_many([kept])) == 1
