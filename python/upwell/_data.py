"""Rows and schemas, between the forms that callers use and the extension's capsules."""

import json
import math
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from upwell import _native
from upwell._hooks import plain
from upwell.errors import InvalidError

# Arrow input that is larger than this is written in several commits.
COMMIT_BYTES = 256 << 20


class _Exported:
    """Presents one of the extension's capsules to pyarrow."""

    def __init__(self, capsule: object) -> None:
        self.capsule = capsule

    def __arrow_c_schema__(self) -> object:
        return _native.schema_export(self.capsule)

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return _native.batch_export(self.capsule)


def arrow_schema(schema: object) -> pa.Schema:
    return pa.schema(_Exported(schema))


def arrow_batch(batch: object) -> pa.RecordBatch:
    return pa.record_batch(_Exported(batch))


def arrow_table(batch: object) -> pa.Table:
    return pa.Table.from_batches([arrow_batch(batch)])


def native_schema(schema: Any) -> object:
    """From text, fields, a LanceModel, or anything that exports an Arrow schema."""
    if isinstance(schema, str):
        return _native.schema_parse(schema)
    if hasattr(schema, "to_arrow_schema"):
        schema = schema.to_arrow_schema()
    elif isinstance(schema, pa.Field):
        schema = pa.schema([schema])
    return _native.schema_import(pa.schema(schema).__arrow_c_schema__())


def key_columns(schema: object) -> list[str]:
    places = {place: name for name, _, _, place in _native.schema_columns(schema) if place}
    if not places:
        raise InvalidError("the table has no primary key; see set_unenforced_primary_key")
    return [places[place] for place in sorted(places)]


def plain_text(value: Any, column: str = "") -> Any:
    """As `plain`, for a column of text."""
    return str(value) if isinstance(value, uuid.UUID) else plain(value)


def _jsonable(value: Any) -> Any:
    simpler = plain_text(value)
    if simpler is value:
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return simpler


_JSON_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_jsonable)


def json_text(value: Any, column: str) -> Any:
    """A value for a JSON column. A str is JSON text already, and None is the column's null."""
    if isinstance(value, pa.Scalar):
        value = value.as_py()
    if value is None or isinstance(value, str | bytes):
        return value
    try:
        text = _JSON_ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError) as cause:
        raise InvalidError(f"column '{column}': {cause}") from None
    return None if text == "null" else text


def json_columns(schema: object) -> list[str]:
    """The columns that hold JSON, at any depth."""

    def holds_json(type: pa.DataType) -> bool:
        if getattr(type, "extension_name", None) == "arrow.json":
            return True
        return any(holds_json(type.field(i).type) for i in range(type.num_fields))

    if not any("json" in type for _, type, _, _ in _native.schema_columns(schema)):
        return []
    return [field.name for field in arrow_schema(schema) if holds_json(field.type)]


def _built(schema: object, rows: Iterable[Any]) -> pa.Table:
    return arrow_table(_native.batch_build(schema, tuple(map(plain, rows)), False))


def _from_dicts(rows: list[Any], schema: object) -> pa.Table:
    """pyarrow would take a JSON column's dicts for structs, and give them all the same keys."""
    if schema is not None and json_columns(schema):
        return _built(schema, rows)
    return pa.Table.from_pylist(rows)


def _from_pandas(frame: Any, schema: object) -> pa.Table:
    """Leaves out the index, which its own export would add as a column."""
    wanted = [] if schema is None else json_columns(schema)
    objects = [name for name in wanted if name in frame and frame[name].dtype == object]
    rest = frame.assign(**dict.fromkeys(objects)) if objects else frame
    table = pa.Table.from_pandas(rest, preserve_index=False).replace_schema_metadata()
    for name in objects if len(frame) else ():
        values = (None if isinstance(v, float) and math.isnan(v) else v for v in frame[name])
        built = _built(schema, ({name: value} for value in values))
        table = table.set_column(table.schema.get_field_index(name), built.field(0), built[0])
    return table


def is_columnar(data: Any) -> bool:
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")


def _library(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def _reader(data: Any, schema: object) -> pa.RecordBatchReader:
    if _library(data) == "pandas":
        data = _from_pandas(data, schema)
    elif _library(data) == "polars":  # Its own export has string views, which Lance does not store.
        data = data.lazy().collect().to_arrow()
    elif hasattr(data, "scanner"):
        data = data.scanner().to_reader()
    elif not hasattr(data, "__arrow_c_stream__"):
        data = pa.table(pa.record_batch(data))
    if isinstance(data, pa.RecordBatchReader):
        return data
    return (
        data.to_reader() if isinstance(data, pa.Table) else pa.RecordBatchReader.from_stream(data)
    )


def _is_frame(data: Any) -> bool:
    return is_columnar(data) or hasattr(data, "scanner") or _library(data) in ("pandas", "polars")


def _is_row(item: Any) -> bool:
    return isinstance(item, Mapping) or hasattr(item, "model_dump")


def _widened(type: pa.DataType) -> pa.DataType:
    """The type with 32-bit indices in each dictionary that has narrower ones."""

    def child(field: pa.Field) -> pa.Field:
        return field.with_type(_widened(field.type))

    if pa.types.is_dictionary(type) and type.index_type.bit_width < 32:
        return pa.dictionary(pa.int32(), type.value_type, type.ordered)
    if pa.types.is_struct(type):
        return pa.struct([child(field) for field in type])
    if pa.types.is_map(type):
        return pa.map_(child(type.key_field), child(type.item_field), type.keys_sorted)
    if pa.types.is_list(type):
        return pa.list_(child(type.value_field))
    if pa.types.is_large_list(type):
        return pa.large_list(child(type.value_field))
    if pa.types.is_fixed_size_list(type):
        return pa.list_(child(type.value_field), type.list_size)
    return type


def _with_wide_indices(schema: pa.Schema) -> pa.Schema:
    """pandas gives each frame the narrowest indices that it can, which may not number the values of
    several together."""
    return pa.schema([field.with_type(_widened(field.type)) for field in schema], schema.metadata)


def _widen(batch: pa.RecordBatch) -> pa.RecordBatch:
    wide = _with_wide_indices(batch.schema)
    return batch if wide == batch.schema else batch.cast(wide)


def _chain(first: Any, rest: Iterable[Any], schema: object) -> Iterator[pa.RecordBatch]:
    yield from map(_widen, first)
    for item in rest:
        frame = _from_dicts(item, schema) if isinstance(item, list) else item
        yield from map(_widen, _reader(frame, schema))


def gather(data: Any, schema: object = None) -> Any:
    """Gives a tuple of dicts, or a RecordBatchReader. `schema` is the table's, if there is one."""
    if _is_row(data):
        return (plain(data),)
    if _is_frame(data):
        return _reader(data, schema)
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise InvalidError(f"expected rows, got {type(data).__name__}")
    items = iter(data)
    for first in items:
        if _is_row(first):
            return tuple(row if type(row) is dict else plain(row) for row in (first, *items))
        if isinstance(first, list) and all(map(_is_row, first)):
            first = _from_dicts(first, schema)
        if not _is_frame(first):
            raise InvalidError(f"expected dicts or batches of rows, got {type(first).__name__}")
        reader = _reader(first, schema)
        wide = _with_wide_indices(reader.schema)
        return pa.RecordBatchReader.from_batches(wide, _chain(reader, items, schema))
    return ()


def _joined(schema: pa.Schema, parts: list[pa.RecordBatch]) -> object:
    if not parts:  # pyarrow builds no nested extension type from Python's values, even from none.
        parts = [pa.record_batch([pa.nulls(0, type) for type in schema.types], schema=schema)]
    if len(parts) > 1 and (wide := _with_wide_indices(schema)) != schema:
        parts = [part.cast(wide) for part in parts]
    batch = parts[0] if len(parts) == 1 else pa.concat_batches(parts)
    return _native.batch_import(*batch.__arrow_c_array__())


def small_batch(data: Any) -> object | None:
    """Imports pyarrow's rows if they are in one piece, and plainly fit in one commit.

    Counting their bytes exactly would take much of a small write's time.
    """
    if type(data) is pa.Table and len(pieces := data.to_batches()) == 1:
        data = pieces[0]
    if type(data) is not pa.RecordBatch:
        return None
    # Columns may share a buffer, which is then counted once.
    fits = data.get_total_buffer_size() * data.num_columns <= COMMIT_BYTES
    return _native.batch_import(*data.__arrow_c_array__()) if fits else None


def commits(
    schema: object, data: Any, alike: bool = False, size: float = COMMIT_BYTES
) -> Iterator[object]:
    """One batch or more. With `alike`, dicts must all have the same keys."""
    if (whole := small_batch(data)) is not None:
        yield whole
        return
    rows = gather(data, schema)
    if isinstance(rows, tuple):
        yield _native.batch_build(schema, rows, alike)
        return
    parts: list[pa.RecordBatch] = []
    held = 0
    for batch in rows:
        step = max(1, int(min(len(batch), len(batch) * size / max(1, batch.nbytes))))
        for start in range(0, len(batch), step):
            part = batch.slice(start, step)
            if parts and held + part.nbytes > size:
                yield _joined(rows.schema, parts)
                parts, held = [], 0
            parts.append(part)
            held += part.nbytes
    yield _joined(rows.schema, parts)


def one_batch(schema: object, data: Any, alike: bool = False) -> object:
    (batch,) = commits(schema, data, alike, float("inf"))
    return batch


def key_batch(schema: object, keys: Any) -> object:
    """From rows that have the key columns, or from values, with tuples for a compound key."""
    if isinstance(keys, str | bytes):
        raise InvalidError("expected a list of keys, got one key")
    if hasattr(keys, "columns") or hasattr(keys, "schema"):
        return one_batch(schema, keys)
    columns = key_columns(schema)

    def row(key: Any) -> dict[str, Any]:
        if isinstance(key, Mapping):
            return dict(key)
        values = key if isinstance(key, tuple | list) else (key,)
        if len(values) != len(columns):
            raise InvalidError(f"the key is ({', '.join(columns)}), which {key!r} does not fit")
        return dict(zip(columns, values, strict=True))

    keys = plain(keys)
    if not isinstance(keys, Iterable):
        raise InvalidError("expected a list of keys, got one key")
    return _native.batch_build(schema, tuple(map(row, keys)), False)


def _as_vector(field: pa.Field, column: pa.ChunkedArray) -> pa.Field:
    """As in LanceDB, a list of numbers is a vector if its name says so and its length is steady."""
    import pyarrow.compute as pc

    named = "vector" in field.name.lower() or "embedding" in field.name.lower()
    if not named or not (pa.types.is_list(field.type) or pa.types.is_large_list(field.type)):
        return field
    lengths = pc.list_value_length(column).drop_null().unique().to_pylist()
    item = field.type.value_type
    if not lengths or not (pa.types.is_floating(item) or pa.types.is_integer(item)):
        return field
    if len(lengths) > 1:
        raise InvalidError(f"the vectors in column '{field.name}' differ in length")
    item = pa.uint8() if pa.types.is_integer(item) else pa.float32()
    if item == pa.uint8():
        extent = pc.min_max(pc.list_flatten(column)).as_py()
        if extent["min"] is None or extent["min"] < 0 or extent["max"] > 255:
            item = pa.float32()
    return field.with_type(pa.list_(item, lengths[0]))


def infer(data: Any) -> tuple[pa.Schema, pa.Table]:
    """The schema for a new table of these rows, and the rows."""
    rows = gather(data)
    if isinstance(rows, tuple):
        if not rows:
            raise InvalidError("a table without rows needs a schema")
        columns = dict.fromkeys(name for row in rows for name in row)
        table = pa.table({name: [row.get(name) for row in rows] for name in columns})
    else:
        table = rows.read_all()
    fields = map(_as_vector, table.schema, table.columns)
    return pa.schema(fields, table.schema.metadata), table
