"""Every logical and extension type that Lance knows, in both directions and through each tier. Each
works or is refused by name."""

import datetime as dt
import decimal
import uuid

import command
import lance
import lance.arrow
import lancedb
import peer
import pyarrow as pa
import pytest
from side_by_side import KEY, Table, merge

import upwell
from upwell.errors import InvalidError, UnsupportedError

ID = uuid.UUID("3f2b8c1e-0a4d-4e6f-9b7a-5c1d2e3f4a5b")
OTHER_ID = uuid.UUID(int=7)
MOMENT = dt.datetime(2024, 2, 29, 13, 45)
PRICE = decimal.Decimal("-12.34")
XY = pa.struct([pa.field("x", pa.float64(), False), pa.field("y", pa.float64(), False)])
TENSOR = pa.fixed_shape_tensor(pa.float32(), [2, 2])


def of(type, value, extension=None, parameters=""):
    """A field, and an array of it with a value and a null."""
    named = {"ARROW:extension:name": extension, "ARROW:extension:metadata": parameters}
    return pa.field("v", type, metadata=named if extension else None), pa.array([value, None], type)


def wrapped(type, value):
    storage = pa.array([value, None], type.storage_type)
    return pa.field("v", type), pa.ExtensionArray.from_storage(type, storage)


def in_list(item, size=None):
    field, values = item
    field = field.with_name("item")
    if size:
        values = pa.concat_arrays([values[:1]] * 2 * size)
        lists = pa.FixedSizeListArray.from_arrays(values, type=pa.list_(field, size))
    else:
        lists = pa.ListArray.from_arrays([0, 2, 2], values, pa.list_(field))
    return pa.field("v", lists.type), lists


def encoded(values):
    return pa.field("v", values.type), values


BFLOAT16 = wrapped(lance.arrow.BFloat16Type(), b"\x80\x3f")
WORKS = {
    "null": of(pa.null(), None),
    "bool": of(pa.bool_(), True),
    **{f"int{n}": of(getattr(pa, f"int{n}")(), -(2 ** (n - 1))) for n in (8, 16, 32, 64)},
    **{f"uint{n}": of(getattr(pa, f"uint{n}")(), 2**n - 1) for n in (8, 16, 32, 64)},
    **{f"float{n}": of(getattr(pa, f"float{n}")(), -1.5) for n in (16, 32, 64)},
    "decimal128": of(pa.decimal128(38, 2), PRICE),
    "decimal256": of(pa.decimal256(76, 40), PRICE),
    "decimal of negative scale": of(pa.decimal128(5, -2), decimal.Decimal("12E2")),
    "date32": of(pa.date32(), MOMENT.date()),
    "date64": of(pa.date64(), MOMENT.date()),
    **{f"time32 {unit}": of(pa.time32(unit), MOMENT.time()) for unit in ("s", "ms")},
    **{f"time64 {unit}": of(pa.time64(unit), MOMENT.time()) for unit in ("us", "ns")},
    **{f"timestamp {unit}": of(pa.timestamp(unit), MOMENT) for unit in ("s", "ms", "us", "ns")},
    **{f"zone {zone}": of(pa.timestamp("us", zone), MOMENT) for zone in ("UTC", "+08:00")},
    **{f"duration {unit}": of(pa.duration(unit), -90) for unit in ("s", "ms", "us", "ns")},
    "string": of(pa.string(), "é"),
    "large_string": of(pa.large_string(), "é"),
    "binary": of(pa.binary(), b"\xff"),
    "large_binary": of(pa.large_binary(), b"\xff"),
    "fixed binary": of(pa.binary(3), b"a\0c"),
    "list": of(pa.list_(pa.int8()), [1, None]),
    "large list": of(pa.large_list(pa.string()), ["a", None]),
    "map": of(pa.map_(pa.string(), pa.int8()), [("k", None)]),
    "struct": of(pa.struct([("a", pa.int8())]), {"a": None}),
    "float16 vector": of(pa.list_(pa.float16(), 2), [1.0, 2.0]),
    "fixed list of fixed lists": of(pa.list_(pa.list_(pa.int8(), 2), 1), [[1, 2]]),
    "fixed list of structs": in_list(of(pa.struct([("a", pa.int8())]), {"a": 1}), 2),
    "multivector": of(pa.list_(pa.list_(pa.float32(), 2)), [[1.0, 2.0]]),
    "dictionary": of(pa.dictionary(pa.int32(), pa.string()), "a"),
    "dictionary of integers": of(pa.dictionary(pa.uint64(), pa.int16()), 5),
    "bfloat16": BFLOAT16,
    "bfloat16 vector": in_list(BFLOAT16, 2),
    "tensor": wrapped(TENSOR, [1.0, 2.0, 3.0, 4.0]),
    "list of tensors": in_list(wrapped(TENSOR, [1.0, 2.0, 3.0, 4.0])),
    "uuid": wrapped(pa.uuid(), ID.bytes),
    "list of uuids": in_list(wrapped(pa.uuid(), ID.bytes)),
    "bool8": wrapped(pa.bool8(), 1),
    "opaque": wrapped(pa.opaque(pa.binary(), "money", "postgres"), b"\1"),
    "geo point": of(XY, {"x": 1.0, "y": 2.0}, "geoarrow.point", "{}"),
    "geo line": of(pa.list_(XY), [{"x": 1.0, "y": 2.0}], "geoarrow.linestring", "{}"),
    "geo wkb": of(pa.binary(), b"\1\1\0\0\0", "geoarrow.wkb", '{"crs":"OGC:CRS84"}'),
    "image uri": wrapped(lance.arrow.ImageURIType(), "images/1.png"),
    "encoded image": wrapped(lance.arrow.EncodedImageType(), b"\x89PNG"),
    "image tensor": wrapped(
        lance.arrow.FixedShapeImageTensorType(pa.uint8(), (1, 1, 3)), [1, 2, 3]
    ),
    "unknown extension": of(pa.int32(), 1, "example.unit", "metres"),
}
# What is given, and the type that the table then has.
CONVERTED = {
    "string view": (of(pa.string_view(), "more than twelve bytes"), pa.string()),
    "binary view": (of(pa.binary_view(), b"\xff"), pa.binary()),
    "list view": (of(pa.list_view(pa.int8()), [1]), pa.list_(pa.int8())),
    "decimal32": (of(pa.decimal32(9, 2), PRICE), pa.decimal128(9, 2)),
    "decimal64": (of(pa.decimal64(18, 2), PRICE), pa.decimal128(18, 2)),
    "runs": (of(pa.run_end_encoded(pa.int32(), pa.string()), "a"), pa.string()),
    "json": (wrapped(pa.json_(), "[1]"), pa.json_()),
    "large json": (wrapped(pa.json_(pa.large_string()), "[1]"), pa.json_()),
    "json view": (wrapped(pa.json_(pa.string_view()), "[1]"), pa.json_()),
    "narrow dictionary": (
        of(pa.dictionary(pa.uint8(), pa.string()), "a"),
        pa.dictionary(pa.int32(), pa.string()),
    ),
}
BLOB_V1 = pa.field("v", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
BLOBS = {
    "blob v1": (BLOB_V1, pa.array([b"a", b"b"], pa.large_binary())),
    "blob v2": (lance.blob_field("v"), lance.blob_array([b"a", b"b"])),
}
PACKED = pa.field("v", XY, metadata={"packed": "true"}), pa.array([{"x": 1.0, "y": 2.0}] * 2, XY)
REFUSED = {
    **{name: (column, "blob") for name, column in BLOBS.items()},
    "packed struct": (PACKED, "packed struct"),
    "interval": (of(pa.month_day_nano_interval(), (1, 2, 3)), "interval"),
    "union": (
        encoded(pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [pa.array([1, 2])])),
        "union",
    ),
    "sorted map": (of(pa.map_(pa.string(), pa.int8(), True), [("k", 1)]), "sorted keys"),
    "dictionary of decimals": (encoded(pa.array([PRICE] * 2).dictionary_encode()), "dictionaries"),
    "fixed list of strings": (of(pa.list_(pa.string(), 1), ["a"]), "fixed-size list"),
    "fixed list of json": (in_list(wrapped(pa.json_(), "1"), 1), "fixed-size list"),
}


if peer.RELEASE < (0, 42):  # It cannot read this type beside another column, whoever wrote it.
    del WORKS["fixed list of structs"]


def rows(columns, first):
    """Two rows of those columns."""
    fields = [field.with_name(f"c{i}") for i, (field, _) in enumerate(columns.values())]
    values = [values for _, values in columns.values()]
    return pa.table([[first, first + 1], *values], schema=pa.schema([KEY, *fields]))


def check(read, columns, pairs):
    """`read` has that many copies of the two rows, with each column's type and extension."""
    order = sorted(range(len(read)), key=lambda row: read["id"][row].as_py())
    assert len(read) == 2 * pairs
    for i, (name, (field, values)) in enumerate(columns.items()):
        assert read.field(f"c{i}").type == field.type, name
        assert (read.field(f"c{i}").metadata or {}) == (field.metadata or {}), name
        for place, row in enumerate(order):
            got, wanted = read[f"c{i}"].slice(row, 1).combine_chunks(), values.slice(place % 2, 1)
            if pa.types.is_dictionary(field.type):
                got, wanted = got.dictionary_decode(), wanted.dictionary_decode()
            assert got.equals(wanted), name


@pytest.fixture
def db(tmp_path):
    with upwell.connect(tmp_path, manual_maintenance=True) as connection:
        yield connection


def through_each_tier(db, both, given, stored):
    """We write a pair of rows to each tier, and both sides read them."""
    table = db.create_table("t", schema=rows(given, 0).schema, primary_key="id")
    for pairs, settle in enumerate([table.checkpoint_lsm, table.flush_lsm, None], 1):
        table.upsert(rows(given, 2 * pairs))
        if settle:
            settle()
            check(both.lancedb_rows(), stored, pairs)
    table.close()
    check(db.open_table("t", read_only=True).to_arrow(), stored, 3)


def test_lancedb_reads_what_we_write(db, tmp_path):
    both = Table(tmp_path)
    through_each_tier(db, both, WORKS, WORKS)
    both.lancedb_flush(rows(WORKS, 8))  # It replays our WAL first.
    check(both.lancedb_rows(), WORKS, 4)


def test_we_read_what_lancedb_writes(db, tmp_path):
    both = Table(tmp_path)
    both.lancedb_create(rows(WORKS, 0))
    both.lancedb_flush(rows(WORKS, 2))
    handle = both.lancedb()
    merge(handle, rows(WORKS, 4))
    table = db.open_table("t")
    check(table.to_arrow(), WORKS, 3)
    check(table.get_many(range(6)), WORKS, 3)
    handle.close_rte_writers()
    table.optimize()
    check(both.lance().to_table(), WORKS, 3)


def test_types_that_lance_does_not_store_are_converted(db, tmp_path):
    given = {name: column for name, (column, _) in CONVERTED.items()}
    stored = {
        name: (wrapped if type == pa.json_() else of)(type, values[0].as_py())
        for name, ((_, values), type) in CONVERTED.items()
    }
    through_each_tier(db, Table(tmp_path), given, stored)


@pytest.mark.parametrize("name", REFUSED)
def test_a_type_that_we_cannot_store_is_refused_by_name(db, name):
    column, words = REFUSED[name]
    with pytest.raises(UnsupportedError, match=f"""column ["']c0["'].*{words}"""):
        db.create_table("t", rows({name: column}, 0))
    assert list(db.table_names()) == []


@pytest.mark.parametrize("name", BLOBS)
def test_lances_blobs_are_refused_by_name(db, tmp_path, name):
    version = "2.1" if name == "blob v1" else "2.2"
    lance.write_dataset(
        rows({name: BLOBS[name]}, 0), tmp_path / "t.lance", data_storage_version=version
    )
    with pytest.raises(UnsupportedError, match='column "c0" is a Lance blob'):
        db.open_table("t").to_arrow()


def test_lances_packed_structs_are_read_but_not_written(db, tmp_path):
    columns = {"packed": PACKED}
    lancedb.connect(tmp_path).create_table("t", rows(columns, 0))
    table = db.open_table("t")
    check(table.to_arrow(), columns, 1)
    with pytest.raises(UnsupportedError, match="packed struct"):
        table.add(rows(columns, 2))


# ---- UUIDs ----


def test_a_uuid_equals_its_text(db):
    table = db.create_table("t", schema="id uuid primary key, other uuid, text string")
    assert table.schema.types == [pa.uuid(), pa.uuid(), pa.string()]
    table.upsert([{"id": str(ID).upper(), "other": ID, "text": ID}])
    table.upsert(pa.table({"id": [str(OTHER_ID)]}))
    row = {"id": ID, "other": ID, "text": str(ID)}
    for _ in range(2):
        assert table.get(ID) == table.get(str(ID)) == row
        assert table.get_many(pa.table({"id": [str(ID)]})).to_pylist() == [row]
        for where in (
            f"id = '{ID}'",
            f"id IN ('{str(ID).upper()}')",
            f"id > '{OTHER_ID}'",
            f"id = CAST('{ID}' AS uuid)",
            f"CAST(id AS string) = '{ID}'",
            "id LIKE '3f2b%'",
            "id = text",
            f"coalesce(other, '{OTHER_ID}') = '{ID}'",
        ):
            assert table.search().where(where).to_list() == [row], where
        for parameter in (ID, str(ID)):
            assert table.count_rows("id = ?", params=[parameter]) == 1
        table.checkpoint_lsm()
    with pytest.raises(InvalidError, match="cannot cast 'sixteen letters!' to uuid"):
        table.delete("id <> 'sixteen letters!'")
    with pytest.raises(InvalidError, match="'sixteen letters!' is not a value of type uuid"):
        table.upsert({"id": "sixteen letters!"})
    table.update(values={"other": str(OTHER_ID), "text": OTHER_ID})
    table.delete(f"id NOT IN ('{ID}')")
    assert table.to_arrow().to_pylist() == [{"id": ID, "other": OTHER_ID, "text": str(OTHER_ID)}]


def test_the_command_reads_and_prints_uuids(tmp_path):
    table = command.create(tmp_path, "id uuid, l list<uuid>")
    assert command.types_of(table) == {"id": "uuid", "l": "list<uuid>"}
    row = {"id": str(ID), "l": [str(OTHER_ID)]}
    command.upsert(table, [row])
    assert command.rows_of(table) == command.json_lines("get", table, ID) == [row]
    as_csv = command.run("query", table, "--output", "csv").stdout
    assert as_csv.splitlines()[1].startswith(f"{ID},".encode())
    command.run("upsert", table, command.write(tmp_path, "rows.csv", as_csv))
    assert command.rows_of(table) == [row]
    assert lance.dataset(table).schema.field("id").type == pa.uuid()
