"""Dictionary columns, whatever values arrive and however narrow their indices are."""

import lance
import lancedb
import pandas as pd
import pyarrow as pa
import pytest
from side_by_side import KEY, Table, merge

import upwell

NARROW = pa.dictionary(pa.int8(), pa.string())
WIDE = pa.dictionary(pa.int32(), pa.string())


def schema_of(kind):
    nested = [("s", pa.struct([("x", kind)])), ("l", pa.list_(kind))]
    return pa.schema([KEY, ("c", kind), *nested, ("v", pa.list_(pa.float32(), 2))])


def dicts(ids):
    return [
        {"id": i, "c": f"c{i}", "s": {"x": f"x{i}"}, "l": [f"l{i}"], "v": [float(i), 0.0]}
        for i in ids
    ]


def batch(ids):
    return pa.Table.from_pylist(dicts(ids), schema_of(NARROW))


def by_id(table):
    return sorted(table.select(schema_of(WIDE).names).to_pylist(), key=lambda row: row["id"])


@pytest.fixture
def db(tmp_path):
    with upwell.connect(tmp_path, manual_maintenance=True) as connection:
        yield connection


def check_our_reads(table, count):
    expected = dicts(range(count))
    assert table.schema.types == schema_of(WIDE).types
    assert table.get_many(range(count)).to_pylist() == expected
    assert by_id(table.to_arrow()) == expected
    assert by_id(table.search([0.0, 0.0]).limit(count).to_arrow()) == expected
    in_order = table.search().order_by("c").to_pandas()["c"].tolist()
    assert in_order == sorted(row["c"] for row in expected)


def check_lances_reads(dataset, count):
    expected = dicts(range(count))
    assert by_id(dataset.to_table()) == expected
    assert by_id(dataset.to_table(filter="id >= 0")) == expected
    assert by_id(dataset.to_table(order_by=["id"])) == expected
    assert by_id(dataset.take(list(range(count)))) == expected


def test_two_frames_of_seventy_categories(db, tmp_path):
    frames = [
        pd.DataFrame({"id": ids, "c": pd.Categorical([f"c{i}" for i in ids])})
        for ids in (range(70), range(70, 140))
    ]
    table = db.create_table("t", frames[0], primary_key="id")
    table.upsert(frames[1])
    table.checkpoint_lsm()
    expected = [f"c{i}" for i in range(140)]
    assert table.get_many(range(140))["c"].to_pylist() == expected
    assert lance.dataset(tmp_path / "t.lance").to_table()["c"].to_pylist() == expected
    assert db.create_table("t", frames[0], exist_ok=True).count_rows() == 140


@pytest.mark.parametrize("maker", ["upwell", "lancedb"])
def test_more_values_than_the_indices_number_in_every_tier(db, tmp_path, maker):
    both = Table(tmp_path)
    if maker == "lancedb":
        both.lancedb_create(batch(range(50)))
        both.lancedb_flush(batch(range(50, 100)))
    else:
        db.create_table("t", batch(range(100)), primary_key="id")
    table = db.open_table("t")
    table.upsert(pa.concat_tables([batch(range(100, 200)), batch(range(200, 300))]))
    table.upsert(iter([batch(range(300, 400)), batch(range(400, 500))]))
    table.upsert(dicts(range(500, 700)))
    check_our_reads(table, 700)
    table.flush_lsm()
    check_our_reads(table, 700)
    assert by_id(both.lancedb_rows()) == dicts(range(700))
    table.checkpoint_lsm()
    check_lances_reads(both.lance(), 700)
    table.upsert(dicts(range(700, 900)))
    table.close()
    both.lancedb_flush(batch(range(900, 1000)))
    assert by_id(both.lancedb_rows()) == dicts(range(1000))
    both.run("optimize")
    check_our_reads(db.open_table("t"), 1000)
    check_lances_reads(both.lance(), 1000)


def test_one_row_with_more_values_than_the_indices_number(db, tmp_path):
    table = db.create_table("t", schema=schema_of(NARROW), primary_key="id")
    row = {**dicts([0])[0], "l": [str(i) for i in range(300)]}
    table.upsert(row)
    table.checkpoint_lsm()
    assert lance.dataset(tmp_path / "t.lance").to_table().to_pylist() == [table.get(0)] == [row]


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_a_plain_table_is_read_as_it_is_and_widened_by_a_write(db, tmp_path, version):
    path = tmp_path / "t.lance"
    lance.write_dataset(batch(range(100)), path, data_storage_version=version)
    lance.write_dataset(batch(range(100, 200)), path, mode="append")
    table = db.open_table("t")
    assert by_id(table.to_arrow()) == dicts(range(200))
    assert lance.dataset(path).schema.field("c").type == NARROW
    table.add(dicts(range(200, 400)))
    check_lances_reads(lance.dataset(path), 400)
    theirs = lancedb.connect(tmp_path).open_table("t")
    theirs.add(batch(range(400, 450)))
    merge(theirs, batch(range(450, 500)))
    check_lances_reads(lance.dataset(path), 500)


def test_an_added_column_is_wide_too(db, tmp_path):
    table = db.create_table("t", schema="id int64 primary key")
    table.add_columns(pa.field("c", pa.dictionary(pa.uint16(), pa.string())))
    assert lance.dataset(tmp_path / "t.lance").schema.field("c").type == WIDE
