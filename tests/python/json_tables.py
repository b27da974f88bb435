"""Writes tests/stored/json/0.1.0.tar.gz: tables in which release 0.1.0 stored JSON as text.

It must run with that release's package, and with LanceDB 0.40.0, on PYTHONPATH.
"""

import tarfile
import tempfile
from pathlib import Path

import lancedb
import pyarrow as pa

ARCHIVE = Path(__file__).resolve().parents[1] / "stored" / "json" / "0.1.0.tar.gz"
KEY = pa.field("id", pa.int64(), nullable=False)

# What was written, and what the table gives for it once it is upgraded.
TEXTS = [
    ('{"b": 1.50,\n "a": [true, null]}', '{"a":[true,null],"b":1.5}'),
    ("123456789012345678901234567890", "123456789012345678901234567890"),
    ("{oops", '"{oops"'),
    ('{"a": 1, "a": 2}', r'"{\"a\": 1, \"a\": 2}"'),
    ("", '""'),
    (None, None),
]
BYTES = [
    *((text if text is None else text.encode(), upgraded) for text, upgraded in TEXTS),
    (b"\xff\x00\x01", '"FF0001"'),
    (bytes.fromhex("2000000040000000"), "true"),
]
# The first id of the rows in the base table, in an SSTable and in the WAL.
TIERS = (0, 100, 200)


def nested(leaf):
    return [("j", leaf), ("s", pa.struct([("x", leaf)])), ("l", pa.list_(leaf))]


def rows(first, values):
    return [{"id": first + i, "j": v, "s": {"x": v}, "l": [v]} for i, v in enumerate(values)]


def fill_tiers(table, make_rows):
    for first, settle in zip(TIERS, (table.checkpoint_lsm, table.flush_lsm, None), strict=True):
        table.upsert(make_rows(first))
        if settle:
            settle()
    table.close()


def write_tables(folder):
    import upwell

    assert upwell.__version__ == "0.1.0"
    db = upwell.connect(folder, manual_maintenance=True)

    schema = pa.schema([KEY, *nested(pa.json_())])
    table = db.create_table("text", schema=schema, primary_key="id")
    fill_tiers(table, lambda first: rows(first, [text for text, _ in TEXTS]))

    lancedb.connect(folder).create_table("bytes", schema=schema)
    table = db.open_table("bytes")
    table.set_unenforced_primary_key("id")
    table.set_lsm_write_spec(upwell.LsmWriteSpec.unsharded())
    fill_tiers(table, lambda first: rows(first, [value for value, _ in BYTES]))

    schema = pa.schema([("id", pa.json_()), ("words", pa.json_()), ("u", pa.uuid())])
    table = db.create_table("keyed", schema=schema, primary_key="id")
    table.create_fts_index("words")
    table.create_scalar_index("u")
    fill_tiers(table, lambda first: [{"id": f"[ {first} ]", "words": '{ "tint": "red" }'}])

    narrow = pa.dictionary(pa.int8(), pa.string())
    table = db.create_table("narrow", schema=pa.schema([KEY, ("c", narrow)]), primary_key="id")
    table.create_scalar_index("c")
    fill_tiers(table, lambda first: [{"id": i, "c": f"v{i}"} for i in range(first, first + 100)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(ARCHIVE, "x:gz") as archive:
        write_tables(scratch)
        for path in sorted(Path(scratch).glob("*.lance")):
            archive.add(path, path.name)
