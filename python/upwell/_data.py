"""Rows and schemas, between the forms that callers use and the extension's capsules."""

import itertools
import json
import math
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from upwell import _inference, _native
from upwell._hooks import plain
from upwell.errors import InvalidError

# Batches that come to more than this are written in several commits.
COMMIT_BYTES = 256 << 20

# Rows as they came: a tuple of dicts, or a RecordBatch.
Piece = Any


class Commit(NamedTuple):
    """The extension's batch, and the pieces that it was made of."""

    batch: object
    pieces: list[Piece]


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


def plain_text(value: Any) -> Any:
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


def _built(schema: object, name: str, values: Iterable[Any]) -> pa.Table:
    """One column, converted by the engine."""
    return arrow_table(_native.batch_build(schema, tuple({name: value} for value in values)))


def _inferred(name: str, values: list[Any]) -> pa.Array:
    if (array := _inference.exact_array(values)) is not None:
        return array
    field = _inference.field_of(name, values)
    return _built(native_schema(field), name, values)[0]


def _with_named_index(frame: Any, types: Mapping[str, str] | None) -> Any:
    """An index with a name is data, unless the frame has that column or the table lacks it."""
    levels = [
        name
        for name in frame.index.names
        if isinstance(name, str) and name not in frame and (types is None or name.lower() in types)
    ]
    return frame.reset_index(level=levels) if levels else frame


def _objects(series: Any) -> list[Any]:
    return [None if isinstance(v, float) and math.isnan(v) else v for v in series]


def _from_pandas(frame: Any, schema: object, partial: bool) -> pa.Table | tuple[Any, ...]:
    """pyarrow converts the columns that have a dtype. Those of Python objects mean what they would
    in dicts."""
    types = None
    if schema is not None:
        types = {name.lower(): type for name, type, _, _ in _native.schema_columns(schema)}
    frame = _with_named_index(frame, types)
    for name, dtype in frame.dtypes.items():  # Arrow has a period as a bare count.
        if dtype.name.startswith("period") and "string" in (types or {}).get(str(name).lower(), ""):
            frame = frame.assign(**{name: frame[name].astype(str).where(frame[name].notna())})
    objects = [name for name, dtype in frame.dtypes.items() if dtype == "O" and type(name) is str]
    rest = frame.assign(**dict.fromkeys(objects)) if objects else frame
    table = pa.Table.from_pandas(rest, preserve_index=False).replace_schema_metadata()
    structs = {}
    for name in objects if len(frame) else ():
        wanted = (types or {}).get(name.lower(), "")
        if partial and wanted.startswith("struct"):  # Arrow would lose which fields each names.
            structs[name] = _objects(frame[name])
            continue
        has_dicts = any(word in wanted for word in ("json", "struct", "map"))
        column = None if has_dicts else _inference.exact_array(frame[name], from_pandas=True)
        place = table.schema.get_field_index(name)
        if column is None and wanted:
            built = _built(schema, name, _objects(frame[name]))
            table = table.set_column(place, built.field(0).with_nullable(True), built[0])
        else:
            column = _inferred(name, _objects(frame[name])) if column is None else column
            table = table.set_column(place, name, column)
    if not structs:
        return table
    rows = enumerate(table.to_pylist())
    return tuple(row | {name: values[i] for name, values in structs.items()} for i, row in rows)


def is_columnar(data: Any) -> bool:
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")


def _library(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def _reader(data: Any) -> pa.RecordBatchReader:
    if _library(data) == "polars":  # Its own export has string views, which Lance does not store.
        data = data.to_arrow()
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
    if _library(data) in ("pandas", "polars"):  # Their readers of chunks are iterators.
        return not isinstance(data, Iterator)
    return is_columnar(data) or hasattr(data, "scanner")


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


def _frame_pieces(frame: Any, schema: object, partial: bool) -> Iterator[Piece]:
    if _library(frame) == "pandas":
        frame = _from_pandas(frame, schema, partial)
    elif _library(frame) == "polars":
        frame = frame.lazy().collect()
        if any(dtype.is_object() for dtype in frame.dtypes):  # Arrow would get their addresses.
            frame = tuple(frame.to_dicts())
    if isinstance(frame, tuple):
        yield frame
        return
    reader, is_empty = _reader(frame), True
    for batch in reader:
        is_empty = False
        yield batch
    if is_empty:  # pyarrow builds no nested extension type from Python's values, even from none.
        nothing = [pa.nulls(0, type) for type in reader.schema.types]
        yield pa.record_batch(nothing, schema=reader.schema)


def _as_dict(row: Any, partial: bool) -> Any:
    if partial and hasattr(row, "model_dump"):  # A model names only the fields that were set.
        return row.model_dump(exclude_unset=True)
    return plain(row)


def _dicts(rows: Iterable[Any], partial: bool) -> tuple[Any, ...]:
    return tuple(row if type(row) is dict else _as_dict(row, partial) for row in rows)


def _copies(rows: Iterable[Any]) -> Iterator[Any]:
    """A generator may fill the same dict, list or NumPy array again for its next row."""
    for row in rows:
        if isinstance(row, Mapping):
            yield {k: v.copy() if hasattr(v, "copy") else v for k, v in row.items()}
        else:
            yield row


def pieces_of(data: Any, schema: object, partial: bool = False) -> Iterator[Piece]:
    """`schema` is the table's, if there is one. There may be no piece at all."""
    if _is_row(data) or _is_frame(data):
        data = (data,)
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise InvalidError(f"expected rows, got {type(data).__name__}")
    items = iter(data)
    for item in items:
        if _is_row(item):
            rows = itertools.chain((item,), items)
            yield _dicts(_copies(rows) if items is data else rows, partial)
        elif _is_frame(item):
            yield from _frame_pieces(item, schema, partial)
        elif not isinstance(item, list) or not all(map(_is_row, item)):
            raise InvalidError(f"expected dicts or batches of rows, got {type(item).__name__}")
        elif item:
            yield _dicts(item, partial)


def _imported(part: Any) -> object:
    if isinstance(part, pa.RecordBatch):
        return _native.batch_import(*part.__arrow_c_array__())
    return part


def _joined(schema: object, parts: list[Any]) -> object:
    """Each part is a RecordBatch, or a batch of the extension's."""
    if not parts:
        return _native.batch_build(schema, ())
    if len(parts) == 1:
        return _imported(parts[0])
    if all(isinstance(part, pa.RecordBatch) and part.schema == parts[0].schema for part in parts):
        if (wide := _with_wide_indices(parts[0].schema)) != parts[0].schema:
            parts = [part.cast(wide) for part in parts]
        return _imported(pa.concat_batches(parts))
    return _native.batch_join(schema, tuple(map(_imported, parts)))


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


def _parts(schema: object, piece: Piece, size: float) -> Iterator[tuple[Piece, Any, int]]:
    """Cuts Arrow's rows to that size. Gives each piece, its part for `_joined`, and its bytes."""
    if isinstance(piece, tuple):
        built = _native.batch_build(schema, piece)
        yield piece, built, _native.batch_shape(built)[1]
        return
    step = max(1, int(len(piece) * min(1, size / max(1, piece.nbytes))))
    for start in range(0, max(1, len(piece)), step):
        part = piece.slice(start, step)
        yield part, part, part.nbytes


def commits_of(schema: object, pieces: Iterable[Piece], size: float) -> Iterator[Commit]:
    """There is always at least one."""
    sources: list[Piece] = []
    parts: list[Any] = []
    held = 0
    for piece in pieces:
        for source, part, bytes in _parts(schema, piece, size):
            if parts and held + bytes > size:
                yield Commit(_joined(schema, parts), sources)
                sources, parts, held = [], [], 0
            sources.append(source)
            parts.append(part)
            held += bytes
    yield Commit(_joined(schema, parts), sources)


def commits(
    schema: object, data: Any, partial: bool = False, size: float | None = None
) -> Iterator[object]:
    """One batch or more. With `partial` they are sure to remember what each row left out."""
    if (whole := small_batch(data)) is not None:
        yield whole
        return
    for commit in commits_of(schema, pieces_of(data, schema, partial), size or COMMIT_BYTES):
        yield commit.batch


def one_commit(schema: object, data: Any, partial: bool) -> Commit:
    return next(commits_of(schema, pieces_of(data, schema, partial), math.inf))


def one_batch(schema: object, data: Any, partial: bool = False) -> object:
    if type(data) is list and all(type(row) is dict for row in data):
        return _native.batch_build(schema, tuple(data))
    return next(commits(schema, data, partial, math.inf))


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
    return _native.batch_build(schema, tuple(map(row, keys)))


def _from_dicts(rows: tuple[Any, ...]) -> pa.Table:
    if not all(type(row) is dict for row in rows):
        raise InvalidError("expected each row to be a dict")
    columns = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: _inferred(name, [row.get(name) for row in rows]) for name in columns})


def _table_of(pieces: list[Piece]) -> pa.Table:
    """With columns and types that suit every piece."""
    if all(isinstance(piece, tuple) for piece in pieces):
        return _from_dicts(tuple(itertools.chain.from_iterable(pieces)))
    tables = [_from_dicts(p) if isinstance(p, tuple) else pa.table(p) for p in pieces]
    if len(tables) > 1:
        wide = [_with_wide_indices(table.schema) for table in tables]
        tables = [t if t.schema == w else t.cast(w) for t, w in zip(tables, wide, strict=True)]
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    common = _inference.common_schema(tables)
    columns = native_schema(common)
    # A batch without rows brings the columns that the other lacks.
    every = _native.batch_build(columns, ())
    batches = (_imported(batch) for table in tables for batch in table.to_batches())
    fitted = [arrow_batch(_native.batch_join(columns, (every, batch))) for batch in batches]
    table = pa.Table.from_batches(fitted or [arrow_batch(every)])
    return table.replace_schema_metadata(common.metadata)


def infer(data: Any) -> tuple[pa.Schema, pa.Table]:
    """The schema for a new table of these rows, and the rows."""
    pieces = list(pieces_of(data, None))
    if not pieces:
        raise InvalidError("a table without rows needs a schema")
    table = _table_of(pieces)
    fields = map(_inference.as_vector, table.schema, table.columns)
    return pa.schema(fields, table.schema.metadata), table
