"""The Arrow layer against pyarrow: what it reads, what it writes, and its casts."""

import datetime
import decimal
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from paths import outside_files, tool

REFUSED = 3


class Refused(Exception):
    """The library gave an error."""


def read(data):
    opened = pa.ipc.open_file if data[:6] == b"ARROW1" else pa.ipc.open_stream
    return opened(pa.py_buffer(data)).read_all()


def written(*batches, new=pa.ipc.new_stream, **options):
    sink = pa.BufferOutputStream()
    with new(sink, batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        for batch in batches:
            writer.write(batch)
    return sink.getvalue().to_pybytes()


@pytest.fixture
def copy(tmp_path):
    """Sends bytes, or a source that the tool knows by name, through the library."""

    def run(source, form="stream", schema=None, piped=False):
        given, result = tmp_path / "in", tmp_path / "out"
        if isinstance(source, bytes) and not piped:
            given.write_bytes(source)
            source = given
        command = [tool("arrow_copy"), form, "-" if piped else source, result]
        done = subprocess.run(
            command + ([schema] if schema else []),
            input=source if piped else b"",
            capture_output=True,
            check=False,
        )
        if done.returncode == REFUSED:
            raise Refused(done.stderr.decode())
        assert done.returncode == 0, done.stderr.decode()
        return read(result.read_bytes())

    return run


def plain_field(field):
    return field.with_type(plain_type(field.type))


def plain_type(t):
    """The type that a column has once it is inside the library."""
    is_a = pa.types
    if is_a.is_run_end_encoded(t):
        return plain_type(t.value_type)
    if is_a.is_dictionary(t):
        return pa.dictionary(t.index_type, plain_type(t.value_type))
    if is_a.is_decimal32(t) or is_a.is_decimal64(t):
        return pa.decimal128(t.precision, t.scale)
    if is_a.is_list_view(t) or is_a.is_list(t):
        return pa.list_(plain_field(t.value_field))
    if is_a.is_large_list_view(t):
        return pa.large_list(plain_field(t.value_field))
    return {"string_view": pa.string(), "binary_view": pa.binary()}.get(str(t), t)


def cell(scalar):
    """A value that compares exactly, even where Python has no such date or NaN is involved."""
    t, is_a = scalar.type, pa.types
    if not scalar.is_valid:
        return None
    if isinstance(scalar, (pa.DictionaryScalar, pa.RunEndEncodedScalar, pa.ExtensionScalar)):
        return cell(scalar.value)
    if is_a.is_struct(t):
        return [cell(scalar[i]) for i in range(t.num_fields)]
    if is_a.is_nested(t):
        return [cell(item) for item in scalar.values]
    if is_a.is_temporal(t):
        return scalar.value
    return repr(scalar.as_py()) if is_a.is_floating(t) else scalar.as_py()


def cells(table):
    return [[cell(scalar) for scalar in column] for column in table.columns]


def assert_same(ours, theirs):
    expected = pa.schema(map(plain_field, theirs.schema), theirs.schema.metadata)
    assert ours.schema.equals(expected)
    assert (ours.schema.metadata or {}) == (expected.metadata or {})
    assert [f.metadata or {} for f in ours.schema] == [f.metadata or {} for f in expected]
    assert cells(ours) == cells(theirs)


@pytest.mark.parametrize("path", outside_files("arrow-ipc", "generated_*"))
def test_integration_files_give_pyarrows_values(copy, path):
    unstorable = [name for name in ("interval", "union") if name in path.name]
    if unstorable:
        with pytest.raises(Refused, match=f"column '.*cannot store the Arrow type {unstorable[0]}"):
            copy(path)
    else:
        assert_same(copy(path), read(path.read_bytes()))


@pytest.mark.parametrize("seed", range(6))
def test_random_types_travel_both_ways(copy, seed):
    table = copy(f"random:{seed}")
    table.validate(full=True)
    assert table.num_rows == 51
    compression = [None, "lz4", "zstd"][seed % 3]
    batches = [batch.slice(3) for batch in table.to_batches()]
    data = written(*batches, compression=compression, use_legacy_format=seed >= 3)
    assert_same(copy(data, piped=seed % 2), pa.Table.from_batches(batches))


def words(*rows):
    dictionary = pa.array(["x", "y", None, "z", "w"][: max(rows) + 1])
    return pa.record_batch(
        {"w": pa.DictionaryArray.from_arrays(pa.array(rows, "int8"), dictionary)}
    )


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("new", "deltas"),
    [(pa.ipc.new_stream, False), (pa.ipc.new_stream, True), (pa.ipc.new_file, True)],
)
def test_dictionaries_grow_and_are_replaced(copy, new, deltas, piped):
    batches = [words(0, 1, 0), words(1, 1), words(3, 2, 0), words(4)]
    data = written(*batches, new=new, emit_dictionary_deltas=deltas)
    assert_same(copy(data, piped=piped), pa.Table.from_batches(batches))


def test_metadata_version_4_is_read(copy):
    batch = pa.record_batch({"n": [1, None], "s": ["a", "b"]})
    data = written(batch, metadata_version=pa.ipc.MetadataVersion.V4, use_legacy_format=True)
    assert_same(copy(data), pa.table(batch))


def test_field_ids_are_written_only_on_request(copy):
    def numbered(name, kind, number):
        return pa.field(name, kind, metadata={"lance:field_id": str(number), "note": name})

    schema = pa.schema(
        [
            numbered("tags", pa.list_(numbered("item", pa.string(), 5)), 4),
            numbered("emb", pa.list_(numbered("item", pa.float32(), 7), 2), 6),
        ]
    )
    data = written(pa.RecordBatch.from_pylist([], schema))
    tags, emb = copy(data, "ids").schema
    found = [tags, tags.type.value_field, emb, emb.type.value_field]
    assert [f.metadata.get(b"lance:field_id") for f in found] == [b"4", b"5", b"6", None]
    assert copy(data).schema[0].metadata == {b"note": b"tags"}


def test_text_is_not_taken_for_arrow(copy):
    with pytest.raises(Refused, match="neither an Arrow stream nor an Arrow file"):
        copy(b'{"id": 1}\n', piped=True)


DAY = datetime.date(2024, 2, 29)
NOON = datetime.datetime(2024, 2, 29, 12, tzinfo=datetime.UTC)


@pytest.mark.parametrize(
    ("given", "wanted", "values"),
    [
        (pa.array([1, None, -128]), "int8", [1, None, -128]),
        (pa.array([2**53]), "float64", [2.0**53]),
        (pa.array([3.0]), "uint16", [3]),
        (pa.array([0.1], "float32"), "decimal(5, 2)", [decimal.Decimal("0.10")]),
        (pa.array([decimal.Decimal("1.5")]), "decimal256(50, 3)", [decimal.Decimal("1.5")]),
        (pa.array(["é", None], pa.large_string()), "string", ["é", None]),
        (pa.array(["a long enough string"], pa.string_view()), "binary", [b"a long enough string"]),
        (pa.array(["2024-02-29T17:30+05:30"]), "timestamp(s, UTC)", [NOON]),
        (pa.array([NOON], pa.timestamp("ns")), "timestamp(ms, UTC)", [NOON]),
        (pa.array([DAY], pa.date64()), "date", [DAY]),
        (pa.nulls(2), "list<int8>", [None, None]),
        (pa.array([[1, 2], None]), "vector(2)", [[1.0, 2.0], None]),
        (pa.array([[0.5, 2], None], pa.list_(pa.float64(), 2)), "vector(2)", [[0.5, 2], None]),
        (
            pa.array([{"B": "2024-02-29", "a": 1}, None]),
            "struct<a: int8 not null, b: date, c: bool>",
            [{"a": 1, "b": DAY, "c": None}, None],
        ),
        (pa.array([[{"k": "a", "v": 1}]]), "map<string, int8>", [[("a", 1)]]),
    ],
)
def test_casts_keep_values(copy, given, wanted, values):
    table = copy(written(pa.record_batch({"C": given})), schema=f"other int8, c {wanted}")
    table.validate(full=True)
    assert table.to_pydict() == {"other": [None] * len(values), "c": values}


def test_floats_narrow_as_numpy_rounds_them(copy):
    rng = np.random.default_rng(1)
    wide = rng.uniform(-1, 1, 40 * 700) * 2.0 ** rng.integers(-30, 16, 40 * 700)
    vectors = pa.FixedSizeListArray.from_arrays(wide, 700)
    data = written(pa.record_batch({"h": vectors, "f": vectors}))
    table = copy(data, schema="h vector(700, float16), f vector(700)")
    for name, kind in [("h", np.float16), ("f", np.float32)]:
        narrow = table[name].chunk(0).values.to_numpy()
        assert narrow.tobytes() == wide.astype(kind).tobytes()
