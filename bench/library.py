"""Just enough of the release libupwell.so, through ctypes and Arrow's C data interface.

A struct here may stop short of the header's, since each starts with its own size.
"""

import ctypes as c
import json
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from bench.real_data import Vectors

RELEASE = Path(__file__).resolve().parents[1] / "build" / "release"
DURABILITIES = {"async": 1, "os": 2, "sync": 3}
METRICS = {None: 0, "l2": 1, "cosine": 2, "dot": 3}
INDEX_TYPES = {"vector": 1, "text": 2, "scalar": 3}
KIND_INT = 2

ArrowSchema = c.c_uint64 * 9
ArrowArray = c.c_uint64 * 10
Names = c.POINTER(c.c_char_p)


def _struct(name: str, /, **fields: Any) -> Any:
    return type(name, (c.Structure,), {"_fields_": list(fields.items())})


def _sized(struct: Any, **values: Any) -> Any:
    return struct(struct_size=c.sizeof(struct), **values)


Error = _struct("upw_error", code=c.c_int, message=c.c_char * 1020)
Value = _struct("upw_value", kind=c.c_int, integer=c.c_int64, unused=c.c_size_t)
CreateOptions = _struct(
    "upw_create_options", struct_size=c.c_uint32, key=Names, key_count=c.c_size_t, spec=c.c_void_p
)
OpenOptions = _struct(
    "upw_open_options",
    struct_size=c.c_uint32,
    durability=c.c_int,
    read_only=c.c_bool,
    takeover=c.c_bool,
    manual_maintenance=c.c_bool,
    fresh_only=c.c_bool,
    threads=c.c_uint32,
    busy_timeout_ms=c.c_int32,
    read_consistency_ms=c.c_uint32,
    retention_seconds=c.c_int32,
    memory_bytes=c.c_uint64,
    memtable_bytes=c.c_uint64,
    unused=c.c_uint64 * 6,  # From `version` to `key_count`.
    storage=Names,  # Keys and values in turn.
    storage_count=c.c_size_t,
)
Index = _struct(
    "upw_index",
    struct_size=c.c_uint32,
    type=c.c_int,
    column=c.c_char_p,
    name=c.c_char_p,
    replace=c.c_bool,
    metric=c.c_int,
    m=c.c_uint32,
    ef_construction=c.c_uint32,
    language=c.c_char_p,
)
VectorSearch = _struct(
    "upw_vector_search",
    struct_size=c.c_uint32,
    metric=c.c_int,
    vectors=c.POINTER(c.c_float),
    dimension=c.c_size_t,
    vector_count=c.c_size_t,
    column=c.c_char_p,
    exact=c.c_bool,
    has_bounds=c.c_bool * 2,
    bounds=c.c_float * 2,
    ef=c.c_uint32,
    refine_factor=c.c_uint32,
)
TextSearch = _struct(
    "upw_text_search",
    struct_size=c.c_uint32,
    words=c.c_char_p,
    columns=Names,
    column_count=c.c_size_t,
)
Query = _struct(
    "upw_query",
    struct_size=c.c_uint32,
    tiers=c.c_int,
    where=c.c_char_p,
    parameters=c.c_void_p,
    parameter_count=c.c_size_t,
    select=Names,
    select_count=c.c_size_t,
    computed=c.c_void_p,
    computed_count=c.c_size_t,
    order_by=c.c_void_p,
    order_by_count=c.c_size_t,
    has_limit=c.c_bool,
    postfilter=c.c_bool,
    with_row_id=c.c_bool,
    limit=c.c_uint64,
    offset=c.c_uint64,
    batch_rows=c.c_uint32,
    near=c.POINTER(VectorSearch),
    text=c.POINTER(TextSearch),
)


@cache
def load(name: str = "libupwell.so") -> c.CDLL:
    return c.CDLL(str(RELEASE / name))


def call(function: Any, *arguments: Any) -> None:
    """Calls a function that returns a status and takes a upw_error last."""
    error = Error()
    if function(*arguments, c.byref(error)):
        raise RuntimeError(f"{function.__name__}: {error.message.decode()}")


def _names(names: Sequence[str]) -> Any:
    return (c.c_char_p * len(names))(*(name.encode() for name in names))


def import_batch(rows: pa.Table) -> c.c_void_p:
    schema, array, batch = ArrowSchema(), ArrowArray(), c.c_void_p()
    (whole,) = rows.combine_chunks().to_batches()
    whole._export_to_c(c.addressof(array), c.addressof(schema))
    try:
        call(load().upw_batch_import, schema, array, c.byref(batch))
    finally:
        pa.Schema._import_from_c(c.addressof(schema))  # This releases it.
    return batch


def _export_batch(batch: c.c_void_p) -> pa.Table:
    """Frees the batch."""
    schema, array = ArrowSchema(), ArrowArray()
    try:
        call(load().upw_batch_export, batch, schema, array)
    finally:
        load().upw_batch_free(batch)
    rows = pa.RecordBatch._import_from_c(c.addressof(array), c.addressof(schema))
    return pa.Table.from_batches([rows])


def query(
    *,
    where: str | None = None,
    select: Sequence[str] = (),
    limit: int = 0,
    offset: int = 0,
    near: Vectors | None = None,
    metric: str | None = None,
    exact: bool = False,
    ef: int = 0,
    text: str | None = None,
) -> Any:
    """A upw_query, which keeps alive all that it points to."""
    made = _sized(Query, limit=limit, offset=offset, where=where.encode() if where else None)
    if select:
        made.select, made.select_count = _names(select), len(select)
    if near is not None:
        items = (c.c_float * len(near)).from_buffer_copy(near.tobytes())
        search = _sized(VectorSearch, vectors=items, dimension=len(near), exact=exact, ef=ef)
        search.metric = METRICS[metric]
        made.near = c.pointer(search)
    if text is not None:
        made.text = c.pointer(_sized(TextSearch, words=text.encode()))
    return made


class Table:
    """A upw_table. With `columns` it is created, keyed by id. The rest are upw_open_options."""

    def __init__(
        self, path: Path | str, columns: str | None = None, durability: str = "os", **options: Any
    ) -> None:
        self.path, self.handle, uri = Path(path), c.c_void_p(), os.fsencode(path)
        if storage := options.pop("storage", None):
            pairs = [text for pair in storage.items() for text in pair]
            options.update(storage=_names(pairs), storage_count=len(storage))
        opening = c.byref(_sized(OpenOptions, durability=DURABILITIES[durability], **options))
        if columns is None:
            call(load().upw_open, uri, opening, c.byref(self.handle))
            return
        schema = c.c_void_p()
        call(load().upw_schema_parse, columns.encode(), c.byref(schema))
        creating = c.byref(_sized(CreateOptions, key=_names(["id"]), key_count=1))
        try:
            call(load().upw_create, uri, schema, creating, opening, c.byref(self.handle))
        finally:
            load().upw_schema_free(schema)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        call(load().upw_close, self.handle)

    def _with_batch(self, function: Any, rows: pa.Table, *rest: Any) -> None:
        batch = import_batch(rows)
        try:
            call(function, self.handle, batch, *rest)
        finally:
            load().upw_batch_free(batch)

    def upsert(self, rows: pa.Table) -> None:
        self._with_batch(load().upw_upsert, rows, None, None)

    def delete(self, keys: pa.Table) -> None:
        self._with_batch(load().upw_delete_keys, keys, None, None)

    def get(self, key: int) -> pa.Table | None:
        value, row = Value(KIND_INT, key), c.c_void_p()
        call(load().upw_get, self.handle, c.byref(value), c.c_size_t(1), None, c.byref(row), None)
        return _export_batch(row) if row else None

    def get_many(self, keys: pa.Table) -> pa.Table:
        rows = c.c_void_p()
        self._with_batch(load().upw_get_many, keys, None, c.byref(rows), None)
        return _export_batch(rows)

    def count(self, where: str | None = None) -> int:
        rows = c.c_uint64()
        call(load().upw_count, self.handle, c.byref(query(where=where)), c.byref(rows))
        return rows.value

    def query(self, **shape: Any) -> pa.Table:
        return self.batches(**shape).read_all()

    def batches(self, **shape: Any) -> pa.RecordBatchReader:
        cursor, stream = c.c_void_p(), (c.c_void_p * 5)()
        call(load().upw_run, self.handle, c.byref(query(**shape)), c.byref(cursor))
        load().upw_cursor_export(cursor, stream)
        return pa.RecordBatchReader._import_from_c(c.addressof(stream))

    def create_index(
        self, column: str, kind: str, language: str | None = None, **graph: int
    ) -> None:
        index = _sized(Index, type=INDEX_TYPES[kind], column=column.encode(), **graph)
        index.language = language.encode() if language else None
        call(load().upw_create_index, self.handle, c.byref(index))

    def upkeep(self, step: str) -> None:
        """One of flush, compact, checkpoint, optimize and maintain."""
        call(getattr(load(), f"upw_{step}"), self.handle)

    def stats(self) -> Any:
        text = c.c_char_p()
        call(load().upw_stats, self.handle, c.byref(text))
        try:
            return json.loads(text.value or b"")
        finally:
            load().upw_free(text)
