"""Just enough of the release libupwell.so, through ctypes and Arrow's C data interface.

Options go to the library by name (docs/options.md), so no struct of theirs is repeated here.
"""

import ctypes as c
import json
import os
import weakref
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from bench.real_data import Vectors

RELEASE = Path(__file__).resolve().parents[1] / "build" / "release"
NULL, BOOL, INT, FLOAT, TEXT, BYTES, LIST, MAP = 0, 1, 2, 4, 5, 6, 7, 8  # Of upw_kind.

ArrowSchema = c.c_uint64 * 9
ArrowArray = c.c_uint64 * 10


class Error(c.Structure):
    _fields_ = (("code", c.c_int), ("message", c.c_char * 1020))


class Value(c.Structure):
    _fields_ = (("kind", c.c_int), ("content", c.c_int64), ("size", c.c_size_t))


@cache
def load(name: str = "libupwell.so") -> c.CDLL:
    return c.CDLL(str(RELEASE / name))


def call(function: Any, *arguments: Any) -> None:
    """Calls a function that returns a status and takes a upw_error last."""
    error = Error()
    if function(*arguments, c.byref(error)):
        raise RuntimeError(f"{function.__name__}: {error.message.decode()}")


def _value(given: Any, kept: list[Any]) -> Value:
    """`kept` gets what the value points to."""
    if given is None:
        return Value(NULL)
    if isinstance(given, int):
        return Value(BOOL if isinstance(given, bool) else INT, given)
    if isinstance(given, float):
        return Value(FLOAT, c.c_int64.from_buffer(c.c_double(given)).value)
    if isinstance(given, str | bytes):
        data = given.encode() if isinstance(given, str) else given
        kept.append(c.create_string_buffer(data))
        return Value(TEXT if isinstance(given, str) else BYTES, c.addressof(kept[-1]), len(data))
    items = [part for pair in given.items() for part in pair] if isinstance(given, dict) else given
    kept.append((Value * len(items))(*(_value(item, kept) for item in items)))
    return Value(MAP if isinstance(given, dict) else LIST, c.addressof(kept[-1]), len(items))


class Options(c.c_void_p):
    """Points to one of the header's option structs."""

    def __init__(self, struct: str, /, **given: Any) -> None:
        super().__init__()
        kept: list[Any] = []
        call(load().upw_options_read, struct.encode(), c.byref(_value(given, kept)), c.byref(self))
        weakref.finalize(self, load().upw_options_free, c.c_void_p(self.value))


def _schema(columns: str | pa.Schema) -> c.c_void_p:
    exported, schema = ArrowSchema(), c.c_void_p()
    if isinstance(columns, str):
        call(load().upw_schema_parse, columns.encode(), c.byref(schema))
        return schema
    columns._export_to_c(c.addressof(exported))
    try:
        call(load().upw_schema_import, exported, c.byref(schema))
    finally:
        pa.Schema._import_from_c(c.addressof(exported))  # This releases it.
    return schema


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
    target_recall: float | None = None,
    text: str | None = None,
    operators: bool = False,
) -> Options:
    """A upw_query."""
    given: dict[str, Any] = {
        "where": where,
        "select": select or None,
        "limit": limit or None,
        "offset": offset,
    }
    if near is not None:
        given.update(distance_type=metric, bypass_vector_index=exact, ef=int(ef))
        given.update(target_recall=target_recall)
    return Options(
        "upw_query",
        vector=None if near is None else near.tobytes(),
        full_text_query=None if text is None else {"query": text, "operators": operators},
        **given,
    )


class Table:
    """A upw_table. With `columns` it is created, keyed by id. The rest are upw_open_options."""

    def __init__(
        self,
        path: Path | str,
        columns: str | pa.Schema | None = None,
        durability: str = "os",
        **options: Any,
    ) -> None:
        self.path, self.handle, uri = Path(path), c.c_void_p(), os.fsencode(path)
        opening = Options("upw_open_options", durability=durability, **options)
        if columns is None:
            call(load().upw_open, uri, opening, c.byref(self.handle))
            return
        schema, creating = _schema(columns), Options("upw_create_options", primary_key="id")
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
        value, row = Value(INT, key), c.c_void_p()
        call(load().upw_get, self.handle, c.byref(value), c.c_size_t(1), None, c.byref(row), None)
        return _export_batch(row) if row else None

    def get_many(self, keys: pa.Table) -> pa.Table:
        rows = c.c_void_p()
        self._with_batch(load().upw_get_many, keys, None, c.byref(rows), None)
        return _export_batch(rows)

    def count(self, where: str | None = None) -> int:
        rows = c.c_uint64()
        call(load().upw_count, self.handle, query(where=where), c.byref(rows))
        return rows.value

    def query(self, **shape: Any) -> pa.Table:
        return self.batches(**shape).read_all()

    def batches(self, **shape: Any) -> pa.RecordBatchReader:
        cursor, stream = c.c_void_p(), (c.c_void_p * 5)()
        call(load().upw_run, self.handle, query(**shape), c.byref(cursor))
        load().upw_cursor_export(cursor, stream)
        return pa.RecordBatchReader._import_from_c(c.addressof(stream))

    def create_index(
        self, column: str, kind: str, language: str | None = None, **settings: Any
    ) -> None:
        given = {"column": column, "index_type": kind, "language": language, **settings}
        # Every word is indexed, as it is in the peers.
        index = Options("upw_index", remove_stop_words=False, **given)
        call(load().upw_create_index, self.handle, index)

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
