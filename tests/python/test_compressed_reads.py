"""Lookups and filters on compressed pages, which they mostly do not decode, against DuckDB."""

import duckdb
import lance
import numpy as np
import pyarrow as pa
import pytest

import upwell

COUNT = 21_000  # More than one run of a filter.
WORDS = [
    "iron",
    "ore",
    "naïve",
    "environ",
    "ironic",
    "on",
    "i",
    "r",
    "o",
    "n",
    "smelt",
    "the",
    "of",
    "☃",
    "zinc",
    "irony",
]

FILTERS = [
    "small = 17",
    "small IN (0, 5, 99)",
    "small NOT IN (0, 5)",
    "small % 7 = 3",
    "wide >= 1000000 AND wide < 90000000",
    "wide > 5 AND wide != 77 AND wide < 999999",
    "signed BETWEEN -40 AND 40",
    "signed < -10",
    "signed IS NULL",
    "steps = 12",
    "steps > 60 OR steps < 2",
    "tiny >= 3",
    "day < DATE '1970-06-01'",
    "real > 0.75",
    "real <= 0",
    "real = 0",
    "real BETWEEN -2 AND 0.01",
    "levels > 1",
    "levels < 0",
    "levels = 0",
    "many > 5000000000000",
    "many % 3 = 1 AND small < 50 AND many > 70000000000",
    "many IN (7, 1000000007)",
    "colour = 'red'",
    "colour != 'red'",
    "colour IS NULL",
    "coalesce(colour, 'red') = 'red'",
    "upper(colour) LIKE '%RE%'",
    "level = 'ERROR'",
    "NOT level = 'INFO'",
    "text LIKE '%iron%'",
    "text LIKE '%☃ zinc%'",
    "text LIKE '%environ ironic on%'",
    "text LIKE '%ore_iron%'",
    "text LIKE '%ïve'",
    "text NOT LIKE '%iron%'",
    "text ILIKE '%IRONY%'",
    "text LIKE '%#%'",
    "text = 'iron ore'",
    "long LIKE '%irony irony irony%'",
    "colour = 'blue' AND small < 3 AND text LIKE '%on%' AND small + tiny > 1",
    "level = 'ERROR' OR small = 1",
    "flag AND steps < 9",
]


def make_rows():
    rng = np.random.default_rng(1)

    def sometimes_null(values, kind=None, share=0.1):
        return pa.array(values, kind, mask=rng.random(COUNT) < share)

    def sentences(most):
        words = np.array(WORDS, object)[rng.integers(len(WORDS), size=(COUNT, most))].tolist()
        sizes = rng.integers(most, size=COUNT).tolist()
        return [" ".join(each[:size]) for each, size in zip(words, sizes, strict=True)]

    text, real = sentences(14), rng.random(COUNT)
    text[::997] = ["rare #" + each for each in text[::997]]
    real[9000:9006] = [np.nan, -np.nan, -0.0, 0.0, -1.5, np.inf]
    signed = rng.integers(3000, size=COUNT) - 50 * (np.arange(COUNT) // 1024 % 3 == 0)
    long = sentences(6)
    long[::50] = [each * 400 for each in long[::50]]
    columns = {
        "small": pa.array(rng.integers(100, size=COUNT), pa.int16()),
        "tiny": pa.array(rng.integers(4, size=COUNT), pa.uint8()),
        "wide": rng.integers(1 << 30, size=COUNT),
        "signed": sometimes_null(signed, pa.int32()),
        "steps": pa.array(np.arange(COUNT) // 300, pa.int32(), mask=np.arange(COUNT) // 900 == 3),
        "day": sometimes_null(rng.integers(9000, size=COUNT).astype(np.int32), pa.date32()),
        "real": sometimes_null(real, share=0.01),
        "levels": rng.choice([-2.5, -0.0, 0.0, 1.5, np.nan], COUNT),
        "many": rng.integers(9000, size=COUNT) // 10 * 10_000_000_000 + 7,
        "colour": sometimes_null(rng.choice(["red", "green", "blue", ""], COUNT)),
        "level": rng.choice(["INFO", "WARN", "ERROR"], COUNT, p=[0.98, 0.01, 0.01]),
        "text": sometimes_null(text),
        "long": sometimes_null(long, pa.large_string()),
        "flag": sometimes_null(rng.random(COUNT) < 0.5),
    }
    return pa.table(columns).add_column(0, pa.field("id", pa.int64(), False), [np.arange(COUNT)])


@pytest.fixture(scope="module")
def rows():
    return make_rows()


@pytest.fixture(scope="module", params=["2.1", "2.2", "Upwell"])
def table(request, rows, tmp_path_factory):
    """Written by pylance in that file version, or by Upwell."""
    folder = tmp_path_factory.mktemp("compressed")
    db = upwell.connect(folder)
    if request.param == "Upwell":
        made = db.create_table("t", rows, primary_key="id")
        made.optimize()
    else:
        lance.write_dataset(rows, folder / "t.lance", data_storage_version=request.param)
        made = db.open_table("t")
        made.set_unenforced_primary_key("id")
    with made:
        yield made


def same(got, expected):
    """By their text, under which a NaN equals itself and -0 differs from 0."""
    return repr(got) == repr(expected)


def test_filters_pass_the_rows_that_duckdb_does(table, rows):
    with duckdb.connect() as database:
        database.from_arrow(rows).create("t")
        for where in FILTERS:
            expected = database.sql(f"SELECT id FROM t WHERE {where} ORDER BY id").fetchnumpy()
            found = table.query().where(where).select(["id"]).to_arrow()["id"]
            assert len(expected["id"]), where
            assert np.array_equal(np.sort(found), expected["id"]), where


def test_single_rows_and_scattered_ones_come_back(table, rows):
    rng = np.random.default_rng(2)
    for key in [0, 1023, 1024, 9000, 9002, COUNT - 1, *rng.integers(COUNT, size=150).tolist()]:
        assert same([table.get(key)], rows.slice(key, 1).to_pylist())
    close = np.flatnonzero(rng.random(3000) < 0.11) + 5000
    for keys in (rng.permutation(COUNT)[:300], close):
        assert same(table.get_many(keys.tolist()).to_pylist(), rows.take(keys).to_pylist())


def test_an_entry_that_no_wanted_row_has_raises_no_error(table):
    fails_for_red = "10 / (length(colour) - 3) = 10"
    assert table.count_rows(f"id < 0 AND {fails_for_red}") == 0
    guarded = table.count_rows(f"(colour != 'red' OR id < 0) AND {fails_for_red}")
    assert guarded == table.count_rows("colour = 'blue'")
    with pytest.raises(ValueError, match="zero"):
        table.count_rows(fails_for_red)


def test_random_is_drawn_for_each_row_rather_than_each_entry(table):
    share = table.count_rows("level = 'INFO' AND random() < 0.5") / COUNT
    assert 0.4 < share < 0.6
