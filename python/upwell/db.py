"""Connections. A database is a folder, and each table in it a NAME.lance directory."""

import contextlib
import itertools
import json
import math
import os
import re
import uuid
import weakref
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from upwell import _data, _handles, _native
from upwell._handles import Lease
from upwell._options import Names, Options, in_seconds, optional_names, refuse, storage
from upwell._running import in_thread, threaded
from upwell.errors import ClosedError, InvalidError, NotFoundError
from upwell.lsm import LsmWriteSpec
from upwell.results import ListTablesResponse
from upwell.table import AsyncTable, Table

URI = str | os.PathLike[str]
_PIECE_BYTES = 64 << 20  # How much of a new table's stream is held at once.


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


def _infer(data: Any) -> tuple[pa.Schema, Any]:
    """The schema and the rows. A stream of batches may not fit in memory, so its start decides."""
    if hasattr(data, "scanner"):
        data = data.scanner().to_reader()
    if not isinstance(data, Iterator | pa.RecordBatchReader):
        return _data.infer(data)
    rest, first, held = iter(data), [], 0
    for item in rest:
        first.append(item)
        held += getattr(item, "nbytes", None) or 8 * math.prod(getattr(item, "shape", (0,)))
        if held >= _PIECE_BYTES:
            return _data.infer(first)[0], itertools.chain(first, rest)
    return _data.infer(first or data)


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

        `schema` is Arrow's, or text such as "id int64, emb vector(384)". The mode "overwrite"
        replaces a table of that name in a new version. The options are those of `connect`. The
        rows, of which there may be any number, are in that one version when the call returns.
        """
        uri, chosen = self._locate(name), _with_options(self._options, options)
        if schema is None:
            schema, data = _infer(() if data is None else data)
        create = {
            "primary_key": optional_names(primary_key),
            "write_spec": write_spec and vars(write_spec),
            "mode": mode,
            "exist_ok": exist_ok,
            "on_bad_vectors": on_bad_vectors,
        }

        def batches(columns: object) -> Iterator[object]:
            if data is not None:
                yield from _data.commits(columns, data, size=_PIECE_BYTES)
            _handles.close_writers(uri)

        handle = _native.create(uri, chosen, _data.native_schema(schema), create, batches)
        lease = _handles.lease_created(uri, chosen, handle)
        if uri.startswith("memory://") and lease.handle:
            self._in_memory[name] = Lease(uri, chosen, lease.handle)
        return self._adopt(lease)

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
        uri = self._locate(name)
        if self._options.get("read_only"):
            raise InvalidError("this connection is read-only")
        _handles.release_all(uri)
        was_in_memory = self._in_memory.pop(name, None) is not None
        try:
            _native.drop_table(uri, self._options)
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
    fresh_only, threads, busy_timeout, read_consistency_interval, retention, history, memory_bytes,
    memtable_bytes and storage_options. Lengths of time are timedeltas.
    """
    return DBConnection(uri, _with_options({}, options))


async def connect_async(uri: URI, **options: Any) -> AsyncConnection:
    """As `connect`, for asyncio."""
    return AsyncConnection(connect(uri, **options))
