"""Connections. A database is a folder, and each table in it a NAME.lance directory."""

import contextlib
import json
import os
import re
import uuid
import weakref
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from upwell import _data, _handles, _native
from upwell._handles import Lease
from upwell._options import Names, Options, choose, in_seconds, optional_names, refuse, storage
from upwell._running import in_thread, threaded
from upwell.errors import ClosedError, ExistsError, InvalidError, NotFoundError
from upwell.lsm import LsmWriteSpec
from upwell.results import ListTablesResponse
from upwell.table import AsyncTable, Table

URI = str | os.PathLike[str]


def _with_options(defaults: Options, given: Options) -> Options:
    # As in LanceDB, a table's storage options add to its connection's.
    merged = storage(defaults.get("storage_options")) | storage(given.get("storage_options"))
    return _handles.changed(defaults | in_seconds(given), storage_options=merged or None)


def _location(uri: URI) -> str:
    text = os.fspath(uri)
    if text.startswith("memory://"):
        return f"memory://{uuid.uuid4().hex}"
    if text.startswith("file://"):
        text = unquote(text.removeprefix("file://"))
    return text.rstrip("/") if "://" in text else str(Path(os.path.expanduser(text)).absolute())


def _columns(schema: object) -> list[tuple[str, str]]:
    return [column[:2] for column in _native.schema_columns(schema)]


def _key(handle: _native.Handle | None) -> dict[str, int]:
    columns = _native.schema_columns(_native.schema(handle))
    return {name: place for name, _, _, place in columns if place}


class DBConnection:
    """A folder of tables. `with` closes the tables that were opened through it."""

    def __init__(self, uri: URI, options: Options) -> None:
        self.uri, self._options = _location(uri), options
        self._open = True
        self._tables: weakref.WeakSet[Table] = weakref.WeakSet()
        self._in_memory: dict[str, Lease] = {}  # Such a table lasts only while it has a handle.

    @property
    def read_consistency_interval(self) -> timedelta | None:
        """How long a read may go without looking for other processes' writes."""
        seconds = self._options.get("read_consistency_interval")
        return None if seconds is None else timedelta(seconds=seconds)

    def _check_open(self) -> None:
        if not self._open:
            raise ClosedError("the connection is closed")

    def _locate(self, name: str) -> str:
        self._check_open()
        if not re.fullmatch(r"[\w.-]+", name):
            raise InvalidError(
                f"a table's name has letters, digits, '_', '-' and '.', not {name!r}"
            )
        return f"{self.uri}/{name}.lance"

    def _adopt(self, lease: Lease) -> Table:
        table = Table(lease)
        self._tables.add(table)
        return table

    def _names(self) -> list[str]:
        self._check_open()
        if self.uri.startswith("memory://"):
            return sorted(self._in_memory)
        return list(json.loads(_native.list_tables(self.uri, self._options)))

    def list_tables(
        self,
        namespace_path: list[str] | None = None,
        page_token: str | None = None,
        limit: int | None = None,
    ) -> ListTablesResponse:
        """The tables' names in order, after `page_token`."""
        refuse(namespace_path=namespace_path)
        rest = [name for name in self._names() if name > (page_token or "")]
        page = rest[:limit]
        return ListTablesResponse(page, page[-1] if 0 < len(page) < len(rest) else None)

    def table_names(
        self,
        page_token: str | None = None,
        limit: int | None = None,
        *,
        namespace_path: list[str] | None = None,
    ) -> list[str]:
        """The same as a list."""
        return self.list_tables(namespace_path, page_token, limit).tables

    def create_table(
        self,
        name: str,
        data: Any = None,
        schema: Any = None,
        mode: str | None = "create",
        exist_ok: bool | None = False,
        on_bad_vectors: str | None = "error",
        fill_value: float | None = 0.0,
        *,
        primary_key: Names | None = None,
        write_spec: LsmWriteSpec | None = None,
        **options: Any,
    ) -> Table:
        """Creates a table from rows, a schema or both. A primary key turns the LSM path on.

        `schema` is Arrow's, or text such as "id int64, emb vector(384)". The mode "overwrite" drops
        any table of that name, history and all. The options are those of `connect`. The rows are in
        the base table, where any Lance reader sees them, when the call returns.
        """
        uri, chosen = self._locate(name), _with_options(self._options, options)
        overwrite = choose("mode", mode, {None: False, "create": False, "overwrite": True})
        if schema is None:
            schema, data = _data.infer(() if data is None else data)
        columns = _data.native_schema(schema)
        create = {
            "primary_key": optional_names(primary_key),
            "write_spec": write_spec and vars(write_spec),
            "on_bad_vectors": on_bad_vectors,
        }
        shape = (columns, create)
        if overwrite:
            data = self._rehearse(chosen, shape, data)
            self._drop(name, chosen, ignore_missing=True)
        try:
            handle = _native.open(uri, chosen, *shape)
        except ExistsError:
            if not exist_ok:
                raise
            table = self.open_table(name, **options)
            if _columns(_native.schema(table._lease.handle)) != _columns(columns):
                raise ExistsError(f"table '{name}' already exists, with another schema") from None
            self._require_key(table, shape)
            return table
        _handles.release_all(uri)  # Those of a table that was removed from outside.
        table = self._adopt(Lease(uri, chosen, handle))
        if uri.startswith("memory://"):
            self._in_memory[name] = Lease(uri, chosen, handle)
        try:
            if data is not None:
                table.add(data)
                table.checkpoint_lsm()
        except BaseException:
            self._drop(name, chosen, ignore_missing=False)
            raise
        return table

    @staticmethod
    def _rehearse(options: Options, shape: tuple[object, Options], data: Any) -> Any:
        """Tries a creation in memory, so that bad input does not cost the old table."""
        uri = _location("memory://")
        with Table(Lease(uri, options, _native.open(uri, options, *shape))) as trial:
            if data is not None:
                rows = _data.gather(data, shape[0])
                data = rows if isinstance(rows, tuple) else rows.read_all()
                trial.add(data, check_only=True)
        return data

    @staticmethod
    def _require_key(table: Table, shape: tuple[object, Options]) -> None:
        """Without the key that was asked for, later adds would append where they should upsert."""
        trial = _native.open(_location("memory://"), {}, *shape)
        try:
            wanted = _key(trial)
        finally:
            _native.close(trial)
        if wanted and wanted != _key(table._lease.handle):
            raise ExistsError(f"table '{table.name}' already exists, without that primary key")

    def open_table(
        self, name: str, *, schema: Any = None, primary_key: Names | None = None, **options: Any
    ) -> Table:
        """Opens a table. The options are those of `connect`, and `version`.

        With `fresh_only`, `schema` and `primary_key` describe a table that has just its `_mem_wal`.
        """
        refuse(primary_key=primary_key and schema is None)
        chosen = _with_options(
            self._options, options | {"primary_key": optional_names(primary_key)}
        )
        return self._adopt(_handles.lease(self._locate(name), chosen, schema))

    def drop_table(
        self, name: str, namespace_path: list[str] | None = None, ignore_missing: bool = False
    ) -> None:
        """Removes a table's files, and closes it wherever this process has it open."""
        refuse(namespace_path=namespace_path)
        self._drop(name, self._options, ignore_missing)

    def _drop(self, name: str, options: Options, ignore_missing: bool) -> None:
        uri = self._locate(name)
        if self._options.get("read_only"):
            raise InvalidError("this connection is read-only")
        _handles.release_all(uri)
        was_in_memory = self._in_memory.pop(name, None) is not None
        try:
            _native.drop_table(uri, options)
        except NotFoundError:
            if not (ignore_missing or was_in_memory):
                raise

    def drop_all_tables(self) -> None:
        """Removes every table."""
        for name in self._names():
            self.drop_table(name)

    def is_open(self) -> bool:
        """Whether the connection has not been closed."""
        return self._open

    def close(self) -> None:
        """Closes the connection. As in LanceDB, its tables stay open."""
        self._open = False

    def __getitem__(self, name: str) -> Table:
        return self.open_table(name)

    def __contains__(self, name: str) -> bool:
        return name in self._names()

    def __len__(self) -> int:
        return len(self._names())

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> "DBConnection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        with contextlib.ExitStack() as stack:
            for table in list(self._tables):
                stack.enter_context(table)

    def __repr__(self) -> str:
        return f"DBConnection({self.uri!r})"


class AsyncConnection:
    """A DBConnection for asyncio."""

    def __init__(self, connection: DBConnection) -> None:
        self._sync, self.uri = connection, connection.uri

    async def create_table(self, name: str, *arguments: Any, **options: Any) -> AsyncTable:
        """As DBConnection.create_table."""
        return AsyncTable(await in_thread(self._sync.create_table, name, *arguments, **options))

    async def open_table(self, name: str, **options: Any) -> AsyncTable:
        """As DBConnection.open_table."""
        return AsyncTable(await in_thread(self._sync.open_table, name, **options))

    async def table_names(
        self, *, start_after: str | None = None, limit: int | None = None
    ) -> list[str]:
        """The tables' names in order."""
        return await in_thread(self._sync.table_names, start_after, limit)

    list_tables = threaded(DBConnection.list_tables)
    drop_table = threaded(DBConnection.drop_table)
    drop_all_tables = threaded(DBConnection.drop_all_tables)

    def is_open(self) -> bool:
        """Whether the connection has not been closed."""
        return self._sync.is_open()

    def close(self) -> None:
        """Closes the connection. Its tables stay open."""
        self._sync.close()

    def __enter__(self) -> "AsyncConnection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "AsyncConnection":
        return self

    async def __aexit__(self, *_: object) -> None:
        await in_thread(self._sync.__exit__)

    def __repr__(self) -> str:
        return f"AsyncConnection({self.uri!r})"


def connect(uri: URI, **options: Any) -> DBConnection:
    """Connects to a folder, which is made with its first table, to "s3://..." or to "memory://".

    The options are defaults for its tables: durability, read_only, takeover, manual_maintenance,
    fresh_only, threads, busy_timeout, read_consistency_interval, retention, memory_bytes,
    memtable_bytes and storage_options. Lengths of time are timedeltas.
    """
    return DBConnection(uri, _with_options({}, options))


async def connect_async(uri: URI, **options: Any) -> AsyncConnection:
    """As `connect`, for asyncio."""
    return AsyncConnection(connect(uri, **options))
