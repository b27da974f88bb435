"""Tables that release 0.1.0 left in a form that Lance cannot read (json_tables.py)."""

import datetime
import json
import tarfile

import lance
import lancedb
import pyarrow as pa
import pytest
from command import rows_of, run
from json_tables import ARCHIVE, BYTES, KEY, TEXTS, TIERS, rows

import upwell


@pytest.fixture
def db(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    with upwell.connect(tmp_path, manual_maintenance=True) as connection:
        yield connection


def in_every_tier(values):
    return [row for first in TIERS for row in rows(first, values)]


def by_id(table):
    return sorted(table.to_pylist(), key=lambda row: row["id"])


def ids(table, where):
    return sorted(row["id"] for row in table.search().where(where).select(["id"]).to_list())


def as_lance_rounds(upgraded):
    """Lance reads a decimal as a double."""
    return ["1.2345678901234568e+29" if text and text.isdigit() else text for text in upgraded]


def test_text_is_read_as_it_was_written_until_a_writer_upgrades_it(db, tmp_path):
    table = db.open_table("text")
    version = table.version
    assert by_id(table.to_arrow()) == in_every_tier([text for text, _ in TEXTS])
    assert ids(table, "json_get_float(j, 'b') = 1.5") == list(TIERS)
    printed = rows_of(tmp_path / "text.lance")
    assert [row["j"] for row in printed[:3]] == [
        {"a": [True, None], "b": 1.5},
        123456789012345678901234567890,
        "{oops",
    ]
    assert table.version == version


def test_a_table_of_text_takes_only_json(db):
    table = db.open_table("text")
    with pytest.raises(upwell.errors.InvalidError, match="column 'j', row 0: invalid JSON"):
        table.upsert({"id": 1, "j": "{oops"})
    with pytest.raises(upwell.errors.InvalidError, match="invalid JSON"):
        table.update("id = 1", {"j": "{oops"})
    table.update("id = 1", {"j": {"a": 1}})
    table.upsert({"id": 2, "j": [2]})
    table.checkpoint_lsm()
    assert table.get_many([1, 2])["j"].to_pylist() == ['{"a":1}', "[2]"]


@pytest.mark.parametrize(("name", "values"), [("text", TEXTS), ("bytes", BYTES)])
def test_a_checkpoint_makes_every_value_jsonb(db, tmp_path, name, values):
    upgraded = [text for _, text in values]
    path = tmp_path / f"{name}.lance"
    table, reader = db.open_table(name), db.open_table(name, read_only=True)
    before = table.version
    assert reader.count_rows() == 3 * len(values)
    table.checkpoint_lsm()
    for handle in (table, reader):
        assert by_id(handle.to_arrow()) == in_every_tier(upgraded)
    assert by_id(lance.dataset(path).to_table()) == in_every_tier(as_lance_rounds(upgraded))
    found = lance.dataset(path).to_table(filter="json_exists(j, '$.b') AND json_exists(s.x, '$.a')")
    assert sorted(found["id"].to_pylist()) == list(TIERS)
    lance.dataset(path).validate()
    assert json.loads(run("verify", path).stdout)["damage"] == []

    after = table.version
    table.checkpoint_lsm()
    assert table.version == after
    old = db.open_table(name, version=before).search().use_lsm(False).to_arrow()
    assert by_id(old) == rows(0, upgraded if name == "bytes" else [text for text, _ in values])


def test_bytes_in_a_jsonb_column_are_read_as_they_will_be_stored(db):
    table = db.open_table("bytes")
    assert by_id(table.to_arrow()) == in_every_tier([text for _, text in BYTES])
    assert ids(table, "json_get_float(j, 'b') = 1.5") == list(TIERS)


def test_fresh_rows_of_text_are_read_under_the_upgraded_schema(db, tmp_path):
    """Another process upgrades the table while this one has text in its memtable."""
    writer = db.open_table("text")
    expected = in_every_tier([text for _, text in TEXTS])
    writer.upsert({"id": 300, "j": '{"k": 3}'})
    expected.append({"id": 300, "j": '{"k":3}', "s": None, "l": None})
    for _ in range(5):  # Enough scans to have the bounds of the text remembered.
        assert ids(writer, "j = '{oops'") == [first + 2 for first in TIERS]
    run("compact", tmp_path / "text.lance")
    writer.upsert({"id": 301, "j": '{"k": 4}'})
    expected.append({"id": 301, "j": '{"k":4}', "s": None, "l": None})
    writer.compact_lsm()
    for handle in (writer, db.open_table("text", read_only=True)):
        assert by_id(handle.to_arrow()) == expected
        assert ids(handle, """j = '{"k":3}' OR j IN ('{"k" : 4}')""") == [300, 301]
    writer.checkpoint_lsm()
    assert len(lancedb.connect(tmp_path).open_table("text").search().to_list()) == len(expected)


def test_an_sstable_of_text_is_read_under_the_upgraded_schema(db, tmp_path):
    """As after a crash between the upgrade and the compaction that follows it."""
    table = db.open_table("text")
    upgraded = table.version + 1
    table.compact_lsm()
    assert table.version == upgraded + 1
    table.close()
    min((tmp_path / "text.lance" / "_versions").glob("*.manifest")).unlink()
    table = db.open_table("text")
    assert table.version == upgraded
    expected = in_every_tier([text for _, text in TEXTS])
    assert by_id(table.to_arrow()) == expected
    assert [table.get(row["id"]) for row in expected] == expected
    table.checkpoint_lsm()
    assert by_id(table.to_arrow()) == expected


@pytest.mark.parametrize("name", ["text", "bytes"])
def test_an_upgrade_is_not_taken_for_a_later_write_by_another_tool(db, tmp_path, name):
    """Once Lance has removed the versions in between, only the rows' bytes tell who wrote what."""
    path = tmp_path / f"{name}.lance"
    with db.open_table(name) as table:
        table.upsert({"id": 0, "j": [0]})
    run("compact", path)
    for id in (998, 999):
        lance.write_dataset(pa.table({"id": [id]}, pa.schema([KEY])), path, mode="append")
    lance.dataset(path).cleanup_old_versions(datetime.timedelta(0))
    assert db.open_table(name).get(0)["j"] == "[0]"


def test_a_key_or_an_indexed_column_becomes_a_plain_string(db, tmp_path):
    table = db.open_table("keyed")
    expected = [{"id": f"[ {i} ]", "words": '{ "tint": "red" }', "u": None} for i in TIERS]
    for _ in range(2):
        assert [table.get(row["id"]) for row in expected] == expected
        assert len(table.search("red").to_list()) == 3
        assert len(table.list_indices()) == 2
        table.checkpoint_lsm()
    assert table.schema.types == [pa.string(), pa.string(), pa.uuid()]
    assert by_id(lance.dataset(tmp_path / "keyed.lance").to_table()) == expected


def test_narrow_dictionaries_are_read_and_then_widened(db, tmp_path):
    table = db.open_table("narrow")
    expected = [{"id": i, "c": f"v{i}"} for i in range(300)]
    for _ in range(2):
        assert table.get_many(range(300)).to_pylist() == expected
        assert ids(table, "c = 'v250'") == [250]
        assert len(table.list_indices()) == 1
        table.checkpoint_lsm()
    assert by_id(lance.dataset(tmp_path / "narrow.lance").to_table(filter="id >= 0")) == expected
