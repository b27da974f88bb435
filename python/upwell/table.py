"""Tables, for plain code and for asyncio."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from upwell import _data, _handles, _native
from upwell._options import Names, refuse
from upwell._rows import Rows
from upwell._running import in_thread, threaded
from upwell._upkeep import Upkeep
from upwell.errors import InvalidError
from upwell.history import AsyncTags, Tags, Version, list_versions
from upwell.merge import AsyncMergeInsertBuilder, MergeInsertBuilder
from upwell.query import AsyncQuery, Query, searching
from upwell.results import UpdateResult


class Table(Rows, Upkeep):
    """A Lance table with its fresh rows. Threads may share it, and DuckDB or Polars can read it."""

    def __init__(self, lease: _handles.Lease) -> None:
        self._lease = lease

    @property
    def name(self) -> str:
        """The name within its connection."""
        return os.path.basename(self.uri).removesuffix(".lance")

    @property
    def uri(self) -> str:
        """Where the table is."""
        return self._lease.uri

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        return _data.arrow_schema(_native.schema(self._lease.handle))

    @property
    def version(self) -> int:
        """The base table's version. Writes on the LSM path do not move it."""
        return _native.version(self._lease.handle)

    def is_open(self) -> bool:
        """Whether the table has not been closed."""
        return self._lease.handle is not None

    def close(self) -> None:
        """Logs pending writes and gives up the shards. Results stay valid."""
        self._lease.release()

    def list_versions(self) -> list[Version]:
        """The base table's versions that clean-up has left, oldest first."""
        return list_versions(self._lease)

    @property
    def tags(self) -> Tags:
        """Lists, creates, moves and deletes names for versions."""
        return Tags(self._lease)

    def checkout(self, version: int | str | None) -> None:
        """Reads the base table at a version or tag, and refuses writes until `checkout_latest`."""
        _native.schema(self._lease.handle)  # A closed table stays closed.
        if isinstance(version, str):
            version = self.tags.get_version(version)
        options = _handles.changed(self._lease.options, version=version)
        self._lease = _handles.lease(self.uri, options)

    def checkout_latest(self) -> None:
        """Follows the latest version again, and looks for other processes' writes at once."""
        self.checkout(None)
        self._chore("refresh")

    def restore(self, version: int | str | None = None) -> None:
        """Commits a version or tag anew, by default the one checked out, and follows the latest."""
        _native.schema(self._lease.handle)  # A closed table stays closed.
        if version is None and (version := self._lease.options.get("version")) is None:
            raise InvalidError("restore needs a version or a tag, or a checkout before it")
        latest = _handles.lease(self.uri, _handles.changed(self._lease.options, version=None))
        number, tag = (0, version) if isinstance(version, str) else (version, None)
        _native.restore(latest.handle, number, tag, self._lease.options.get("version") or 0)
        self._lease = latest

    def merge_insert(self, on: Names | None = None) -> MergeInsertBuilder:
        """Starts a merge that matches rows on these columns, by default the key."""
        return MergeInsertBuilder(self._lease, on)

    def query(self) -> Query:
        """Starts a scan."""
        return Query(self._lease)

    def search(
        self,
        query: Any = None,
        vector_column_name: str | None = None,
        query_type: str = "auto",
        ordering_field_name: str | None = None,
        fts_columns: Names | None = None,
    ) -> Query:
        """Starts a search for a vector or for words, or a scan. No search needs an index.

        A hybrid search is `search(query_type="hybrid").vector(...).text(...)`. On a table with an
        embedding function a string needs `query_type="fts"`, since LanceDB would embed it.
        """
        refuse(ordering_field_name=ordering_field_name)
        return searching(self.query(), query, vector_column_name, query_type, fts_columns)

    def take_row_ids(self, row_ids: Iterable[int]) -> Query:
        """Rows of the base table by `_rowid`. With a write spec, add `.use_lsm(False)`."""
        return self.query()._take(row_ids, False)

    def take_offsets(self, offsets: Iterable[int]) -> Query:
        """The same by their offsets in a scan."""
        return self.query()._take(offsets, True)

    def head(self, n: int = 5) -> pa.Table:
        """The first rows."""
        return self.query().limit(n).to_arrow()

    def to_arrow(self) -> pa.Table:
        """Every row."""
        return self.query().to_arrow()

    def to_pandas(self, /, **options: Any) -> Any:
        """Every row, as a DataFrame."""
        return self.query().to_pandas(**options)

    def to_polars(self, batch_size: int | None = None) -> Any:
        """Every row, as a LazyFrame over a copy in memory."""
        return self.query().to_polars().lazy()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.query().__arrow_c_stream__()

    def __len__(self) -> int:
        return self.count_rows()

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> "Table":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Table({self.uri!r}{'' if self.is_open() else ', closed'})"


class AsyncTable:
    """A Table whose work runs on the event loop's executor."""

    def __init__(self, table: Table) -> None:
        self._sync = table

    @property
    def name(self) -> str:
        """The name within its connection."""
        return self._sync.name

    async def uri(self) -> str:
        """Where the table is."""
        return self._sync.uri

    async def schema(self) -> pa.Schema:
        """The columns."""
        return await in_thread(lambda: self._sync.schema)

    async def version(self) -> int:
        """The base table's version."""
        return await in_thread(lambda: self._sync.version)

    @property
    def tags(self) -> AsyncTags:
        """Lists, creates, moves and deletes names for versions."""
        return AsyncTags(self._sync.tags)

    def is_open(self) -> bool:
        """Whether the table has not been closed."""
        return self._sync.is_open()

    def close(self) -> None:
        """Closes the table, blocking as it does so. `async with` closes it without blocking."""
        self._sync.close()

    def merge_insert(self, on: Names | None = None) -> AsyncMergeInsertBuilder:
        """Starts a merge that matches rows on these columns, by default the key."""
        return AsyncMergeInsertBuilder(self._sync._lease, on)

    def query(self) -> AsyncQuery:
        """Starts a scan, which `nearest_to` and `nearest_to_text` turn into a search."""
        return AsyncQuery(self._sync._lease)

    def vector_search(self, query_vector: Any) -> AsyncQuery:
        """Starts a search near a vector."""
        return self.query().nearest_to(query_vector)

    async def search(
        self,
        query: Any = None,
        vector_column_name: str | None = None,
        query_type: str = "auto",
        ordering_field_name: str | None = None,
        fts_columns: Names | None = None,
    ) -> AsyncQuery:
        """As Table.search."""
        refuse(ordering_field_name=ordering_field_name)
        return searching(self.query(), query, vector_column_name, query_type, fts_columns)

    def take_row_ids(self, row_ids: Iterable[int]) -> AsyncQuery:
        """As Table.take_row_ids."""
        return self.query()._take(row_ids, False)

    def take_offsets(self, offsets: Iterable[int]) -> AsyncQuery:
        """As Table.take_offsets."""
        return self.query()._take(offsets, True)

    async def update(
        self,
        updates: Mapping[str, Any] | None = None,
        *,
        where: str | None = None,
        updates_sql: Mapping[str, str] | None = None,
        **options: Any,
    ) -> UpdateResult:
        """Sets columns to `updates`, or to the expressions `updates_sql`, where `where` holds."""
        return await in_thread(self._sync.update, where, updates, values_sql=updates_sql, **options)

    create_index = threaded(Table._build_index)
    add = threaded(Table.add)
    upsert = threaded(Table.upsert)
    apply = threaded(Table.apply)
    delete = threaded(Table.delete)
    delete_keys = threaded(Table.delete_keys)
    wait = threaded(Table.wait)
    get = threaded(Table.get)
    get_many = threaded(Table.get_many)
    key_states = threaded(Table.key_states)
    count_rows = threaded(Table.count_rows)
    head = threaded(Table.head)
    to_arrow = threaded(Table.to_arrow)
    to_pandas = threaded(Table.to_pandas)
    list_versions = threaded(Table.list_versions)
    checkout = threaded(Table.checkout)
    checkout_latest = threaded(Table.checkout_latest)
    restore = threaded(Table.restore)
    drop_index = threaded(Table.drop_index)
    list_indices = threaded(Table.list_indices)
    index_stats = threaded(Table.index_stats)
    wait_for_index = threaded(Table.wait_for_index)
    prewarm = threaded(Table.prewarm)
    prewarm_index = threaded(Table.prewarm_index)
    prewarm_data = threaded(Table.prewarm_data)
    add_columns = threaded(Table.add_columns)
    alter_columns = threaded(Table.alter_columns)
    drop_columns = threaded(Table.drop_columns)
    set_unenforced_primary_key = threaded(Table.set_unenforced_primary_key)
    set_lsm_write_spec = threaded(Table.set_lsm_write_spec)
    get_lsm_write_spec = threaded(Table.get_lsm_write_spec)
    unset_lsm_write_spec = threaded(Table.unset_lsm_write_spec)
    close_lsm_writers = threaded(Table.close_lsm_writers)
    flush_lsm = threaded(Table.flush_lsm)
    compact_lsm = threaded(Table.compact_lsm)
    checkpoint_lsm = threaded(Table.checkpoint_lsm)
    get_lsm_stats = threaded(Table.get_lsm_stats)
    get_rte_stats = threaded(Table.get_rte_stats)
    maintain = threaded(Table.maintain)
    optimize = threaded(Table.optimize)
    gc = threaded(Table.gc)
    stats = threaded(Table.stats)
    plan_generation = threaded(Table.plan_generation)
    plan_source = threaded(Table.plan_source)

    # names/generate.py: methods
    enable_rte = set_lsm_write_spec
    disable_rte = unset_lsm_write_spec
    get_rte_spec = get_lsm_write_spec
    flush_rte = flush_lsm
    compact_rte = compact_lsm
    checkpoint_rte = checkpoint_lsm
    close_rte_writers = close_lsm_writers
    # end of generated names

    def __enter__(self) -> "AsyncTable":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "AsyncTable":
        return self

    async def __aexit__(self, *_: object) -> None:
        await in_thread(self.close)

    def __repr__(self) -> str:
        return f"Async{self._sync!r}"
