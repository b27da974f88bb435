"""Time zones, held against Python's zoneinfo. UPWELL_ALL_ZONES=1 tries every zone of the system."""

import datetime as dt
import os
import subprocess
import zoneinfo

import lancedb
import pyarrow as pa
import pytest
from paths import UPWELL

import upwell
from upwell.errors import UnsupportedError

UTC = dt.timezone.utc
HOUR, DAY = dt.timedelta(hours=1), dt.timedelta(days=1)
ZONES = [
    "America/New_York",
    "Asia/Tokyo",
    "Europe/Dublin",  # Its winter time is the exception.
    "Australia/Lord_Howe",  # Clocks move by half an hour.
    "Pacific/Apia",  # It skipped a day.
    "America/Sao_Paulo",  # It skipped midnights.
    "America/Mexico_City",  # It gave up summer time in 2022.
    "America/Nuuk",  # Its rule has an hour below zero.
    "Africa/Casablanca",  # Its changes are listed until 2087.
    "+05:30",
    "-0800",
]
if os.environ.get("UPWELL_ALL_ZONES"):
    ZONES = sorted(name for name in zoneinfo.available_timezones() if name[0].isupper())


@pytest.fixture
def db(tmp_path):
    return upwell.connect(tmp_path)


def tzinfo(name):
    return dt.datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else zoneinfo.ZoneInfo(name)


def instants_near_changes(zone):
    """Each half hour of the days on which the offset changes, and the first of each month."""
    for year in (1700, 1883, 1945, 2011, 2018, 2024, 2040, 2128, 2129, 2400, 9998):
        for day in (dt.datetime(year, 1, 1, tzinfo=UTC) + DAY * i for i in range(365)):
            if day.astimezone(zone).utcoffset() != (day + DAY).astimezone(zone).utcoffset():
                yield from (day + HOUR * i / 2 for i in range(48))
            elif day.day == 1:
                yield day


def computed(table, expression):
    """Timestamps come as microseconds since 1970, so that no zone is applied on the way out."""
    values = table.search().select({"x": expression}).to_arrow()["x"]
    return (values.cast(pa.int64()) if pa.types.is_timestamp(values.type) else values).to_pylist()


def micros(time):
    return (time - dt.datetime(1970, 1, 1, tzinfo=UTC)) // dt.timedelta(microseconds=1)


@pytest.mark.parametrize("name", ZONES)
def test_the_calendar_is_the_zones(db, name):
    zone = tzinfo(name)
    instants = list(instants_near_changes(zone))
    times = [instant.astimezone(zone) for instant in instants]
    # Half an hour on, by the clock, which may have skipped or repeated that.
    walls = [time.replace(tzinfo=None, fold=0) + HOUR / 2 for time in times]
    zoned = pa.timestamp("us", name)
    schema = pa.schema({"v": zoned, "wall": pa.timestamp("us"), "a": zoned, "b": zoned})
    table = db.create_table("t", schema=schema)
    texts = [wall.isoformat() for wall in walls]
    table.add(pa.table({"v": instants, "wall": walls, "a": walls, "b": texts}))

    placed = [micros(wall.replace(tzinfo=zone)) for wall in walls]
    midnights = [time.replace(hour=0, minute=0, second=0, fold=0) for time in times]
    expected = {
        "a": placed,
        "b": placed,
        f"wall AT TIME ZONE '{name}'": placed,
        "a = wall": [True] * len(times),
        "CAST(v AS DATE)": [time.date() for time in times],
        "CAST(v AS TIME)": [time.time().replace(fold=0) for time in times],
        "CAST(v AS STRING)": [time.isoformat().replace("+00:00", "Z") for time in times],
        "CAST(CAST(v AS STRING) AS TIMESTAMPTZ) = v": [True] * len(times),
        "hour(v) * 100 + day(v)": [time.hour * 100 + time.day for time in times],
        "date_trunc('day', v)": list(map(micros, midnights)),
        "date_trunc('month', v)": [micros(time.replace(day=1)) for time in midnights],
        "v + INTERVAL '1 day'": [micros(time + DAY) for time in times],
        "v - day(v) * INTERVAL '1 day'": [micros(time - time.day * DAY) for time in times],
        "v - INTERVAL '1 week 2 hours'": [micros(time - 7 * DAY) - 7200 * 10**6 for time in times],
        "v + INTERVAL '24 hours'": [micros(instant + DAY) for instant in instants],
        "date_trunc('month', v) + INTERVAL '1 year' > v": [True] * len(times),
    }
    for expression, values in expected.items():
        assert computed(table, expression) == values, expression


THREE = dt.datetime(2024, 1, 1, 3)
IN_TOKYO = THREE.replace(tzinfo=zoneinfo.ZoneInfo("Asia/Tokyo"))
TOKYO = pa.timestamp("us", "Asia/Tokyo")


@pytest.mark.parametrize("tier", ["fresh", "stored", "indexed"])
def test_filters_and_lookups_agree_in_every_tier(db, tier):
    table = db.create_table("t", schema="v timestamp(s, Asia/Tokyo) primary key, n int64")
    hours = range(-6000, 6000)  # Enough for several blocks of a zone map.
    table.upsert(pa.table({"v": [THREE + HOUR * n for n in hours], "n": hours}))
    if tier != "fresh":
        table.optimize()
    if tier == "indexed":
        table.create_scalar_index("v")
    seconds = int(IN_TOKYO.timestamp())
    cases = [
        ("v = '2024-01-01 03:00'", [], [0]),
        ("v = TIMESTAMP '2024-01-01 03:00:00'", [], [0]),
        ("v = TIMESTAMP(3) '2023-12-31 18:00:00Z'", [], [0]),
        ("v = CAST('2023-12-31 19:00+01:00' AS TIMESTAMP) + INTERVAL 1 HOUR", [], [1]),
        (f"v = to_timestamp({seconds}) OR v = from_unixtime({seconds + 3600})", [], [0, 1]),
        ("v IN (?, ?, ?)", [THREE, IN_TOKYO + HOUR, THREE.date()], [-3, 0, 1]),
        ("v >= DATE '2024-01-01' AND v < ?", [THREE], [-3, -2, -1]),
        ("v BETWEEN ? AND TIMESTAMP '2024-01-01 03:00' + ?", [THREE, "1 hour"], [0, 1]),
        ("v = '2024-01-01 03:00:00.5'", [], []),
        ("CAST(v AS DATE) = '2024-01-01'", [], list(range(-3, 21))),
    ]
    for where, params, expected in cases:
        for evaluated in (where, f"coalesce({where}, n IS NULL)"):  # The second cannot be pruned.
            found = table.search().where(evaluated, params=params).to_arrow()["n"].to_pylist()
            assert sorted(found) == expected, evaluated
    assert [table.get(key)["n"] for key in (THREE, IN_TOKYO, THREE.date())] == [0, 0, -3]
    assert table.get_many(pa.table({"v": [THREE]}))["n"].to_pylist() == [0]
    table.delete_keys([THREE])
    assert table.get(IN_TOKYO) is None


@pytest.mark.parametrize(
    ("column", "value"),
    [
        (TOKYO, THREE),
        (TOKYO, IN_TOKYO.astimezone(UTC)),
        (TOKYO, THREE.date()),
        (TOKYO, "2024-01-01 03:00:00"),
        (pa.timestamp("us"), IN_TOKYO),
        (pa.date32(), IN_TOKYO),
    ],
    ids=str,
)
def test_writes_store_what_lancedb_stores(db, tmp_path, column, value):
    schema = pa.schema({"id": pa.int64(), "v": column})
    theirs = lancedb.connect(tmp_path / "theirs").create_table("t", schema=schema)
    theirs.add(pa.table({"id": [1], "v": [value]}))
    table = db.create_table("t", schema=schema)
    table.add(pa.table({"id": [1], "v": [value]}))
    table.add([{"id": 2, "v": value}, {"id": 3}, {"id": 4}])
    table.update("id = 3", {"v": value})
    table.update("id = 4", values_sql={"v": "?"}, params=[value])
    assert table.to_arrow()["v"].to_pylist() == theirs.to_arrow()["v"].to_pylist() * 4


def test_the_command_reads_a_file_in_the_columns_zone(db, tmp_path):
    db.create_table("t", schema="id int64 primary key, v timestamp(s, Asia/Tokyo)")
    (tmp_path / "rows.csv").write_text("id,v\n1,2024-01-01 03:00:00\n2,1 Jan 2024 3:00 AM\n")
    subprocess.run([UPWELL, "upsert", tmp_path / "t.lance", tmp_path / "rows.csv"], check=True)
    assert db.open_table("t").to_arrow()["v"].to_pylist() == [IN_TOKYO] * 2


@pytest.mark.parametrize("name", ["Mars/Base", "Asia", "../zoneinfo/UTC", "localtime", "EST5"])
def test_an_unknown_zone_is_an_error_only_when_it_is_needed(db, name, capfd):
    table = db.create_table("t", schema=pa.schema({"v": pa.timestamp("s", name)}))
    table.add([{"v": IN_TOKYO}])
    table.add(pa.table({"v": [IN_TOKYO]}))
    where = "v = ? AND v < now() AND epoch(v + INTERVAL 1 HOUR) > 0 AND hour(v::TIMESTAMP) = 18"
    assert table.count_rows(where, params=[IN_TOKYO]) == 2
    for call in (
        lambda: table.count_rows("hour(v) = 3"),
        lambda: table.count_rows("v > '2024-01-01'"),
        lambda: table.count_rows("TRY_CAST(v AS DATE) IS NULL"),
        lambda: table.add([{"v": THREE}]),
        lambda: table.add(pa.table({"v": [THREE]})),
    ):
        with pytest.raises(UnsupportedError, match=f"cannot use the time zone '{name}'"):
            call()
    assert capfd.readouterr().err == ""
