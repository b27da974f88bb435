"""Rows as people give them from Python: in chunks, from pandas and NumPy, and of any size."""

import datetime as dt
import io
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import upwell
from upwell import _data
from upwell.errors import InvalidError


@pytest.fixture
def db(tmp_path):
    with upwell.connect(tmp_path, durability="os") as db:
        yield db


def rows(table):
    return table.to_arrow().sort_by("id").to_pylist()


def both_ways(db, schema, data):
    """A table that was made from the rows, and one that they were added to."""
    added = db.create_table("added", schema=schema)
    added.add(data())
    return db.create_table("made", data()), db.create_table("given", data(), schema), added


FIRST, SECOND = {"id": 1}, {"id": 2, "v": "x"}
LATE_COLUMNS = {
    "a later row": lambda: iter([[FIRST, SECOND]]),
    "a later list": lambda: iter([[], [FIRST], [SECOND]]),
    "a later frame": lambda: (pd.DataFrame([row]) for row in (FIRST, SECOND)),
    "a later batch": lambda: [pa.RecordBatch.from_pylist([row]) for row in (FIRST, SECOND)],
    "mixed kinds": lambda: iter([pl.DataFrame([FIRST]), [SECOND]]),
    "nulls first": lambda: iter([pa.table({"v": [None], "id": [1]}), pl.DataFrame([SECOND])]),
}


@pytest.mark.parametrize("shape", LATE_COLUMNS)
def test_a_column_that_comes_late_is_kept(db, shape):
    for table in both_ways(db, "id int64, v string", LATE_COLUMNS[shape]):
        assert rows(table) == [FIRST | {"v": None}, SECOND]


def test_a_named_index_is_kept(db):
    frame = pd.DataFrame({"id": [2, 1], "k": ["b", "a"], "v": [0.5, 1.5]})
    for table in both_ways(
        db, "id int64, k string, v float64", lambda: frame.set_index(["id", "k"])
    ):
        assert rows(table) == frame[::-1].to_dict("records")
    for name, given in {
        "unnamed": frame[::-1],
        "doubled": frame.set_index("id", drop=False),
    }.items():
        assert db.create_table(name, given).schema.names == ["id", "k", "v"]
    narrow = db.create_table("narrow", schema="id int64, v float64")
    narrow.add(frame.set_index("k"))
    assert len(narrow) == 2


@pytest.mark.parametrize(
    ("kind", "value", "count"),
    [
        ("timestamp(ns)", pd.Timestamp(1_000_000_001), 1_000_000_001),
        ("timestamp(ns, Asia/Tokyo)", pd.Timestamp(-1, tz="Asia/Tokyo"), -1),
        ("timestamp(ns)", np.datetime64(7, "ns"), 7),
        ("duration(ns)", pd.Timedelta(-1_000_000_001), -1_000_000_001),
        ("duration(ns)", np.timedelta64(1_001, "ns"), 1_001),
        ("duration(us)", dt.timedelta(days=-200_000, microseconds=1), -200_000 * 864 * 10**8 + 1),
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", ["dicts", "objects"])
def test_no_digit_of_a_time_is_lost(db, kind, value, count, shape):
    given = [{"id": 1, "v": value, "l": [value]}]
    if shape == "objects":
        given = pd.DataFrame({n: pd.Series([v], dtype=object) for n, v in given[0].items()})
    for table in both_ways(db, f"id int64, v {kind}, l list<{kind}>", lambda: given):
        found = table.to_arrow()
        assert found["v"][0].value == found["l"][0][0].value == count
        assert table.count_rows("v = ?", params=[value]) == 1
        table.update(values={"v": None})
        table.update(values={"v": value})
        assert table.to_arrow()["v"][0].value == count


def test_a_length_of_time_means_the_same_in_any_unit(db):
    table = db.create_table("t", schema="id int64, d duration(ms), l list<duration(ms)>")
    table.add([{"id": 1, "d": np.timedelta64(2, "h"), "l": np.array([3 * 10**6, "NaT"], "m8[ns]")}])
    assert rows(table) == [
        {"id": 1, "d": dt.timedelta(hours=2), "l": [dt.timedelta(milliseconds=3), None]}
    ]
    assert table.count_rows("d > ?", params=[dt.timedelta(seconds=1.5)]) == 1


def test_a_datetime_after_a_date_keeps_its_time(db):
    noon = dt.datetime(2024, 1, 2, 12)
    table = db.create_table("t", [{"id": 1, "v": dt.date(2024, 1, 1)}, {"id": 2, "v": noon}])
    assert [row["v"] for row in rows(table)] == [dt.datetime(2024, 1, 1), noon]


@pytest.mark.parametrize("size", [1, 2, 9])
def test_chunks_of_a_csv_file_load_whatever_pandas_takes_them_for(db, size):
    text = "id,code,n,flag\n1,17,,True\n2,,4,\n3,A7,5,False\n4,2.5,6,maybe\n"

    def chunks():
        return pd.read_csv(io.StringIO(text), chunksize=size)

    for table in both_ways(db, "id int64, code string, n int32, flag string", chunks):
        found = table.to_arrow().sort_by("id").to_pydict()
        assert found["code"] == ["17", None, "A7", "2.5"]
        assert found["n"] == [None, 4, 5, 6]
        assert [flag and flag.lower() for flag in found["flag"]] == ["true", None, "false", "maybe"]


@pytest.mark.parametrize("shape", [list, pd.DataFrame])
def test_inferred_decimals_have_room_to_grow(db, shape):
    table = db.create_table("t", shape([{"id": 1, "v": Decimal("1.5"), "big": 10**20}]))
    later = [{"id": 2, "v": 12.5, "big": -(10**37)}, {"id": 3, "v": Decimal("1234567890.0625")}]
    table.add(shape(later))
    assert [row["v"] for row in rows(table)] == [Decimal("1.5"), Decimal("12.5"), later[1]["v"]]
    assert table.count_rows("big = ?", params=[10**20]) == 1
    assert table.count_rows("big IN (?)", params=[[10**20, -(10**37)]]) == 2
    table.update("id = 3", {"big": 10**30 + 1, "v": Decimal("0.1")})
    assert rows(table)[2] == {"id": 3, "v": Decimal("0.1"), "big": 10**30 + 1}


@pytest.mark.parametrize("shape", [list, pd.DataFrame])
def test_uuids_and_sets(db, shape):
    id = uuid.UUID(int=2**127 + 5)
    given = shape([{"id": id, "tags": {"b"}}])
    for table in both_ways(db, "id uuid, tags list<string>", lambda: given):
        assert table.to_arrow().to_pylist() == [{"id": id, "tags": ["b"]}]
        table.update("id = ?", {"tags": frozenset("dc")}, params=[id])
        assert table.count_rows("array_has_all(tags, ?)", params=[{"c", "d"}]) == 1


def test_values_of_no_one_type_name_their_column(db):
    with pytest.raises(InvalidError, match="column 'v'"):
        db.create_table("t", [{"v": 1}, {"v": "x"}])


def numbered(last):
    return [
        pa.table({"id": range(n, n + 50), "v": [1] * 49 + [last if n == 150 else 1]})
        for n in range(0, 200, 50)
    ]


LARGE_SHAPES = {
    "a table": pa.concat_tables,
    "a stream": lambda parts: pa.concat_tables(parts).to_reader(),
    "lists of dicts": lambda parts: (part.to_pylist() for part in parts),
}


@pytest.mark.parametrize("shape", LARGE_SHAPES)
@pytest.mark.parametrize("key", ["id", None])
def test_input_in_several_commits_is_checked_before_the_first(db, monkeypatch, shape, key):
    monkeypatch.setattr(_data, "COMMIT_BYTES", 500)
    table = db.create_table("t", schema="id int64, v int8", primary_key=key)
    with pytest.raises(InvalidError, match="300 is not a value"):
        table.add(LARGE_SHAPES[shape](numbered(300)))
    assert len(table) == 0
    before = table.version
    done = table.add(LARGE_SHAPES[shape](numbered(100)))
    assert (done.ticket if key else done.version - before) >= 4
    assert rows(table) == pa.concat_tables(numbered(100)).to_pylist()


def test_a_source_that_fails_late_leaves_nothing(db, monkeypatch):
    monkeypatch.setattr(_data, "COMMIT_BYTES", 500)
    table = db.create_table("t", schema="id int64, v int8", primary_key="id")

    def failing():
        yield from numbered(1)
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match="the disk is gone"):
        table.upsert(failing())
    assert len(table) == 0
