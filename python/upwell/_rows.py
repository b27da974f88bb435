"""A table's writes and key lookups."""

import contextlib
import math
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Any

import pyarrow as pa

from upwell import _data, _large, _native
from upwell._handles import Lease
from upwell._hooks import plain
from upwell._options import Names, Options, choose, names, optional_names, parameters
from upwell._running import heeding_signals
from upwell.errors import InvalidError
from upwell.query import Query, read_all
from upwell.results import AddResult, DeleteResult, UpdateResult, WriteResult

_KEY_STATES = ("absent", "live", "deleted")


def _literal(value: Any) -> str:
    """The value as SQL."""
    value = plain(value)
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, bytes):
        return f"{'UUID ' if hasattr(value, 'is_uuid') else 'X'}'{value.hex()}'"
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f"CAST('{value}' AS DOUBLE)"
    if isinstance(value, int):
        return str(value if isinstance(value, bool) else int(value))
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_literal, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(str(k))}: {_literal(v)}" for k, v in value.items()) + "}"
    raise InvalidError(f"update cannot set a {type(value).__name__}; use upsert(partial=True)")


def _literals(schema: object, values: Mapping[str, Any]) -> dict[str, str]:
    """Each column's value as SQL."""
    types = {name: type for name, type, _, _ in _native.schema_columns(schema)}
    folded = {name.lower(): type for name, type in types.items()}

    def literal(name: str, value: Any) -> str:
        type = types.get(name) or folded.get(name.lower())
        if type == "json":
            value = _data.json_text(value, name)
        elif type in ("string", "large_string"):
            value = _data.plain_text(value)
        elif type and type.startswith("map<") and isinstance(value, list):
            value = dict(value)  # A map is read as a list of pairs.
        return _literal(value)

    return {name: literal(name, value) for name, value in values.items()}


class Rows:
    """Rows may be dicts, or come from pyarrow, pandas, Polars, DuckDB or any Arrow stream.

    Columns are matched by name, and cast where nothing is lost. Writes take these keywords:

    durability: "sync", "os" or "async". The default is the table's.
    wait: False returns once the rows are visible; `wait(result.ticket)` waits for the rest.
    use_lsm, or use_rte: True requires the LSM path. False checkpoints, and commits to the base.
    check_only: checks the rows and writes nothing.
    assume_pre_sharded: hints that the rows belong to one shard.
    """

    _lease: Lease

    def _write(
        self,
        write: Callable[..., tuple[int, ...]],
        options: Options | None,
        rows: Any,
        partial: bool,
    ) -> WriteResult:
        handle = self._lease.handle
        if (whole := _data.small_batch(rows)) is not None:
            return WriteResult._make(write(handle, options, whole))
        schema = _native.schema(handle)
        if type(rows) is dict:
            rows = [rows]
        if type(rows) is list and all(type(row) is dict for row in rows):
            return WriteResult._make(
                write(handle, options, _native.batch_build(schema, tuple(rows)))
            )
        checking = (options or {}) | {"check_only": True}
        commits = _large.checked_commits(
            schema, rows, partial, lambda commit: write(handle, checking, commit.batch)
        )
        results = [write(handle, options, commit.batch) for commit in commits]
        counts = [sum(column) for column in zip(*results, strict=True)]
        return WriteResult._make((*counts[:4], *results[-1][4:]))

    def upsert(self, /, rows: Any, partial: bool = False, **options: Any) -> WriteResult:
        """Inserts rows, or replaces those with the same key. The last duplicate wins.

        With `partial`, the columns and struct fields that a row leaves out keep their values.
        """
        chosen = options | {"partial": partial} if partial or options else None
        return self._write(_native.upsert, chosen, rows, partial)

    def add(
        self,
        /,
        data: Any,
        mode: str = "append",
        on_bad_vectors: str | None = "error",
        fill_value: float | None = 0.0,
        progress: object = None,
        write_parallelism: int | None = None,
        **options: Any,
    ) -> AddResult:
        """Appends rows, which on the LSM path of a table with a key is an upsert.

        The mode "overwrite" replaces every row, in one new version.
        """
        chosen = options | {"on_bad_vectors": on_bad_vectors, "progress": progress}
        if choose("mode", mode, {"append": False, "overwrite": True}):
            handle = self._lease.handle
            rows = _data.one_batch(_native.schema(handle), data)
            done = WriteResult(*_native.overwrite(handle, chosen, rows))
        else:
            done = self._write(_native.add, chosen, data, bool(options.get("partial")))
        return AddResult(done.version, ticket=done.ticket)

    def delete_keys(self, /, keys: Any, **options: Any) -> WriteResult:
        """Deletes by key: values, tuples for a compound key, or rows. Absent keys are no error."""
        handle = self._lease.handle
        batch = _data.key_batch(_native.schema(handle), keys)
        return WriteResult(*_native.delete_keys(handle, options or None, batch))

    def apply(
        self, /, rows: Any, deletes: Iterable[bool], partial: bool = False, **options: Any
    ) -> WriteResult:
        """Applies a change stream in order: deletes each flagged row's key, upserts the others."""
        handle = self._lease.handle
        batch = _data.one_batch(_native.schema(handle), rows, partial)
        flags = bytes(map(bool, plain(deletes)))
        return WriteResult(*_native.apply(handle, options | {"partial": partial}, batch, flags))

    def update(
        self,
        where: str | None = None,
        values: Mapping[str, Any] | None = None,
        *,
        values_sql: Mapping[str, str] | None = None,
        params: Iterable[Any] | None = None,
        **options: Any,
    ) -> UpdateResult:
        """Sets columns to `values`, or to the expressions `values_sql`, where `where` holds."""
        if (values is None) == (values_sql is None):
            raise InvalidError("update needs either values or SQL expressions")
        settings = values_sql or _literals(_native.schema(self._lease.handle), values or {})
        chosen = options | {"params": parameters(params)}
        done = WriteResult(
            *heeding_signals(
                _native.update, self._lease.handle, chosen, where, tuple(settings.items())
            )
        )
        return UpdateResult(done.updated, done.version, ticket=done.ticket)

    def delete(
        self, /, where: str, *, params: Iterable[Any] | None = None, **options: Any
    ) -> DeleteResult:
        """Deletes the rows for which this SQL holds."""
        chosen = options | {"params": parameters(params)}
        done = WriteResult(
            *heeding_signals(_native.delete_where, self._lease.handle, chosen, where)
        )
        return DeleteResult(done.deleted, done.version, ticket=done.ticket)

    def wait(self, ticket: int) -> None:
        """Waits until the write with this ticket, and each before it, is durable."""
        _native.wait(self._lease.handle, ticket)

    def get(self, /, key: Any, columns: Names | None = None, **tiers: Any) -> dict[str, Any] | None:
        """The row with this key, or None. A compound key is a tuple.

        Like the other lookups, it takes `use_lsm` (or `use_rte`) and `fresh_only`.
        """
        if type(key) not in (int, str):
            key = parameters(key) if isinstance(key, tuple | list) else plain(key)
        if columns is not None:
            tiers["columns"] = names(columns)
        row = _native.get(self._lease.handle, key, tiers or None)
        if row is None or type(row) is dict:
            return row
        return dict(_data.arrow_batch(row).to_pylist()[0])

    def _look_up(self, keys: Any, columns: Names | None, tiers: Options) -> tuple[Any, bytes]:
        handle = self._lease.handle

        def look_up(schema: object) -> tuple[Any, bytes]:
            batch = _data.key_batch(schema, keys)
            return _native.get_many(handle, batch, tiers | {"columns": optional_names(columns)})

        # The lookup asks the store for changes itself. So rather than ask twice, try the columns
        # that the handle knows, and see afterwards that they have stayed the same.
        if isinstance(keys, Sized) and self._lease.uri.startswith("s3://"):
            known = _native.schema(handle, True)
            with contextlib.suppress(InvalidError):
                found = look_up(known)
                now = _native.schema(handle, True)
                if _native.schema_columns(now) == _native.schema_columns(known):
                    return found
        return look_up(_native.schema(handle))

    def get_many(self, /, keys: Any, columns: Names | None = None, **tiers: Any) -> pa.Table:
        """A row for each of the keys that has one, in the order asked."""
        return read_all(*self._look_up(keys, columns, tiers)[0])

    def key_states(self, /, keys: Any, **tiers: Any) -> list[str]:
        """For each key "live", "deleted" while the fresh tier has its tombstone, or "absent"."""
        key = _data.key_columns(_native.schema(self._lease.handle))
        _, states = self._look_up(keys, key, tiers)
        return [_KEY_STATES[state] for state in memoryview(states).cast("i")]

    def count_rows(self, filter: str | None = None, *, params: Iterable[Any] | None = None) -> int:
        """Counts the rows, or those for which this SQL holds."""
        query = Query(self._lease)
        return (query if filter is None else query.where(filter, params=params)).count()
