"""The table that `open_table` returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from upwell import _data, _large, _native
from upwell._hooks import plain
from upwell._options import Names, optional_names, parameters
from upwell.errors import ConflictError, InvalidError, UnsupportedError
from upwell.query import read_all, searching
from upwell.ray import _actor
from upwell.ray._owners import Owners, results
from upwell.ray._query import RayQuery, despite_changes
from upwell.results import DeleteResult, UpdateResult, WriteResult
from upwell.table import Table

_COMMIT, _CHECK = False, True
MOST_JOINED_BYTES = 256 << 20


@dataclass(frozen=True)
class _Change:
    """How a batch is to be written."""

    durability: str | None
    partial: bool = False
    keys_only: bool = False
    update_if: str | None = None
    check_only: bool = False

    @property
    def reads_old_rows(self) -> bool:
        return self.partial or self.update_if is not None

    def make(self, table: Table, batch: object, deletes: bytes | None) -> tuple[int, ...]:
        handle = table._lease.handle
        options = {
            "durability": self.durability,
            "partial": self.partial,
            "check_only": self.check_only,
        }
        if self.keys_only:
            return _native.delete_keys(handle, options, batch)
        if deletes is not None:
            return _native.apply(handle, options, batch, deletes)
        if self.update_if is None:
            return _native.upsert(handle, options, batch)
        merge = {
            "when_matched_update_all": True,
            "when_matched_update_all_filt": self.update_if,
            "when_not_matched_insert_all": True,
            "replace_whole_rows": not self.partial,
        }
        return _native.merge_insert(handle, options, batch, merge)


_Shares = dict[int, tuple[_Change, list[Any], bytes | None]]


def _take(pieces: list[_data.Piece], places: Any) -> list[Any]:
    """The rows at these rising places, as RecordBatches and lists of dicts."""
    taken, first = [], 0
    for piece in pieces:
        start, end = np.searchsorted(places, [first, first + len(piece)])
        own = places[start:end] - first
        if len(own) or not len(places):
            taken.append([piece[i] for i in own] if isinstance(piece, tuple) else piece.take(own))
        first += len(piece)
    return taken


def _write(
    table: Table, change: _Change, rows: Any, deletes: bytes | None, check_only: bool
) -> tuple[int, ...]:
    batch = _data.one_batch(_native.schema(table._lease.handle), rows, change.partial)
    return replace(change, check_only=check_only).make(table, batch, deletes)


def _call(table: Table, method: str, options: dict[str, Any], check_only: bool) -> Any:
    return getattr(table, method)(**options, check_only=check_only)


def _look_up(table: Table, keys: pa.Table, columns: Names | None) -> tuple[pa.Table, bytes]:
    rows, states = table._look_up(keys, columns, {})
    return read_all(*rows), states


def _interleaved(tables: list[pa.Table], places: list[Any]) -> pa.Table:
    """Merges tables by their rows' places, which rise in each, in parts that fit one array."""
    joined, every = pa.concat_tables(tables), np.concatenate(places)
    if joined.nbytes <= MOST_JOINED_BYTES or len(joined) < 2:
        return joined.take(np.argsort(every))
    cuts = [int(np.searchsorted(each, np.median(every))) for each in places]
    cut = list(zip(tables, places, cuts, strict=True))
    first = _interleaved([t[:at] for t, _, at in cut], [p[:at] for _, p, at in cut])
    rest = _interleaved([t[at:] for t, _, at in cut], [p[at:] for _, p, at in cut])
    return pa.concat_tables([first, rest])


def _total(parts: Sequence[tuple[int, ...]]) -> WriteResult:
    rows, inserted, updated, deleted, *_ = map(sum, zip(*parts, strict=True))
    return WriteResult(rows, inserted, updated, deleted, version=0, ticket=0)


class RayTable:
    """A table whose shards are owned by actors. Threads may share it, and tasks may be given it.

    The methods are those of Table. A write is checked whole before any of it is committed, and is
    atomic in each shard.
    """

    def __init__(self, owners: Owners) -> None:
        self._owners = owners

    @property
    def uri(self) -> str:
        """Where the table is."""
        return self._owners.place.uri

    @property
    def name(self) -> str:
        """The name within its connection."""
        return self._owners.outline.name

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        return self._owners.outline.schema

    @property
    def version(self) -> int:
        """The base table's version."""
        return self._owners.outline.version

    @property
    def actors(self) -> list[tuple[range, Any]]:
        """Each actor's buckets and its Ray handle."""
        return list(zip(self._owners.scopes, self._owners.actors, strict=True))

    def open_local(self) -> Table:
        """The whole table in this process, without background work: for indexes and columns."""
        self._owners.check_open()
        return self._owners.place.open(manual_maintenance=True, takeover=False)

    # ---- Writing ----

    def _native_schema(self) -> object:
        return _native.schema(self._owners.outline._lease.handle)

    def _shares(self, change: _Change, commit: _data.Commit, deletes: bytes | None) -> _Shares:
        """Each actor's part of a write, after the checks that need no old rows."""
        owners, batch = self._owners, commit.batch
        if not change.reads_old_rows:
            replace(change, check_only=True).make(owners.outline, batch, deletes)
        # Arrow would lose what each row leaves out, so a partial write sends rows as they came.
        pieces = commit.pieces if change.partial else [_data.arrow_batch(batch)]
        flags = np.frombuffer(deletes or b"", np.uint8)
        return {
            owner: (change, _take(pieces, own), None if deletes is None else flags[own].tobytes())
            for owner, own in owners.split(batch).items()
        }

    def _check(self, shares: _Shares) -> None:
        self._owners.read(_write, {owner: (*share, _CHECK) for owner, share in shares.items()})

    def _send(self, change: _Change, commit: _data.Commit, deletes: bytes | None) -> WriteResult:
        shares = self._shares(change, commit, deletes)
        if change.reads_old_rows and len(shares) > 1:
            self._check(shares)
        shares_to_commit = {owner: (*share, _COMMIT) for owner, share in shares.items()}
        return _total(self._owners.write(_write, shares_to_commit))

    def upsert(
        self,
        /,
        rows: Any,
        partial: bool = False,
        *,
        update_if: str | None = None,
        durability: str | None = None,
    ) -> WriteResult:
        """Inserts rows, or replaces those with the same key.

        `update_if` replaces only where it holds, as in "target.version < source.version".
        """
        change = _Change(durability, partial, update_if=update_if)

        def check(commit: _data.Commit) -> None:
            shares = self._shares(change, commit, None)
            if change.reads_old_rows:
                self._check(shares)

        commits = _large.checked_commits(self._native_schema(), rows, partial, check)
        return _total([self._send(change, commit, None) for commit in commits])

    def delete_keys(self, /, keys: Any, *, durability: str | None = None) -> WriteResult:
        """Deletes by key: values, tuples for a compound key, or rows. Absent keys are no error."""
        batch = _data.key_batch(self._native_schema(), keys)
        return self._send(_Change(durability, keys_only=True), _data.Commit(batch, []), None)

    def apply(
        self,
        /,
        rows: Any,
        deletes: Iterable[bool],
        partial: bool = False,
        *,
        durability: str | None = None,
    ) -> WriteResult:
        """Applies a change stream in order: deletes each flagged row's key, upserts the others."""
        commit = _data.one_commit(self._native_schema(), rows, partial)
        flags = bytes(map(bool, plain(deletes)))
        if len(flags) != _native.batch_shape(commit.batch)[0]:
            raise InvalidError("deletes must have one flag for each row")
        return self._send(_Change(durability, partial), commit, flags)

    def _everywhere(self, method: str, repeatable: bool, **options: Any) -> list[Any]:
        owners = self._owners
        owners.read_all(_call, method, options, _CHECK)
        return owners.write(_call, owners.everyone(method, options, _COMMIT), repeatable)

    def delete(
        self, /, where: str, *, params: Iterable[Any] | None = None, durability: str | None = None
    ) -> DeleteResult:
        """Deletes the rows for which this SQL holds."""
        done = self._everywhere(
            "delete", True, where=where, params=parameters(params), durability=durability
        )
        return DeleteResult(sum(each.num_deleted_rows for each in done), 0)

    def update(
        self,
        where: str | None = None,
        values: Mapping[str, Any] | None = None,
        *,
        values_sql: Mapping[str, str] | None = None,
        params: Iterable[Any] | None = None,
        durability: str | None = None,
    ) -> UpdateResult:
        """Sets columns where `where` holds. If an actor dies meanwhile, it is not run again, and
        raises OutcomeUnknownError."""
        spec = self._owners.outline.get_lsm_write_spec()
        names, sharded_on = self.schema.names, (spec and spec.column) or ""
        for name in values or values_sql or ():
            if name == sharded_on or (name not in names and name.lower() == sharded_on.lower()):
                raise UnsupportedError(
                    f"setting '{name}' would move rows between actors; delete and upsert them"
                )
        given = {"where": where, "values": values, "values_sql": values_sql}
        done = self._everywhere(
            "update", False, **given, params=parameters(params), durability=durability
        )
        return UpdateResult(sum(each.rows_updated for each in done), 0)

    def write_dataset(
        self,
        dataset: Any,
        partial: bool = False,
        *,
        update_if: str | None = None,
        durability: str | None = None,
        **write_options: Any,
    ) -> None:
        """Upserts a Ray Dataset's blocks in parallel, and so in no particular order.

        If a key may come twice, let `update_if` choose. The options are those of `write_datasink`.
        """
        from upwell.ray import _datasets

        def write(rows: pa.Table) -> None:
            self.upsert(rows, partial, update_if=update_if, durability=durability)

        _datasets.write(dataset, write, write_options)

    # ---- Reading ----

    def get_many(self, keys: Any, columns: Names | None = None) -> pa.Table:
        """A row for each of the keys that has one, in the order asked."""
        batch = _data.key_batch(self._native_schema(), keys)
        asked, chosen = _data.arrow_table(batch), optional_names(columns)
        split = self._owners.split(batch)
        shares = {owner: (asked.take(own), chosen) for owner, own in split.items()}

        def attempt() -> pa.Table:
            tables, states = zip(*self._owners.read(_look_up, shares), strict=True)
            if any(table.schema != tables[0].schema for table in tables):
                raise ConflictError("the table's columns changed during the lookup")
            asked_of = zip(split.values(), states, strict=True)
            places = [own[np.frombuffer(found, np.int32) == 1] for own, found in asked_of]
            return _interleaved(list(tables), places)

        return despite_changes(attempt)

    def get(self, key: Any, columns: Names | None = None) -> dict[str, Any] | None:
        """The row with this key, or None. A compound key is a tuple."""
        return next(iter(self.get_many([key], columns).to_pylist()), None)

    def query(self) -> RayQuery:
        """Starts a scan."""
        return RayQuery(self._owners)

    def search(
        self,
        query: Any = None,
        vector_column_name: str | None = None,
        query_type: str = "auto",
        *,
        fts_columns: Names | None = None,
    ) -> RayQuery:
        """Starts a search for a vector or for words, or a scan."""
        return searching(self.query(), query, vector_column_name, query_type, fts_columns)

    def count_rows(self, filter: str | None = None, *, params: Iterable[Any] | None = None) -> int:
        """Counts the rows, or those for which this SQL holds."""
        query = self.query()
        return (query if filter is None else query.where(filter, params=params)).count()

    def to_dataset(
        self,
        columns: Names | Mapping[str, str] | None = None,
        where: str | None = None,
        *,
        params: Iterable[Any] | None = None,
        **read_options: Any,
    ) -> Any:
        """As `read_table`: tasks read the store, so the actors take no part."""
        from upwell.ray import _datasets

        self._owners.check_open()
        return _datasets.read(self._owners.place, columns, where, params, read_options)

    # ---- Maintenance ----

    def flush_lsm(self) -> None:
        """Has each actor write its memtables to SSTables."""
        self._owners.read_all(Table.flush_lsm)

    def _compact(self, eager: bool) -> None:
        owners = self._owners
        owners.check_open()
        task = _actor.compact.options(**owners.task_options)
        results([task.remote(owners.place.within(scope), eager) for scope in owners.scopes])

    def compact_lsm(self) -> None:
        """Merges the SSTables into the base table, with a task for each actor's buckets."""
        self._compact(eager=False)

    def checkpoint_lsm(self) -> None:
        """Flushes and compacts, after which a plain Lance reader sees every row."""
        self.flush_lsm()
        self.compact_lsm()

    # names/generate.py: methods
    flush_rte = flush_lsm
    compact_rte = compact_lsm
    checkpoint_rte = checkpoint_lsm
    # end of generated names

    def optimize(self, *, cleanup_older_than: timedelta | None = None) -> None:
        """Checkpoints, gives each actor fragments of its own, and removes obsolete files."""
        self.flush_lsm()
        self._compact(eager=True)
        self.gc(cleanup_older_than)

    def gc(self, older_than: timedelta | None = None) -> dict[str, Any]:
        """Removes and lists obsolete files, in a task."""
        owners = self._owners
        owners.check_open()
        task = _actor.collect.options(**owners.task_options)
        return dict(results([task.remote(owners.place, older_than)])[0])

    def stats(self) -> list[dict[str, Any]]:
        """Each actor's `Table.stats`."""
        return self._owners.read_all(Table.stats)

    def is_open(self) -> bool:
        """Whether the table has not been closed."""
        return self._owners.is_open

    def close(self) -> None:
        """Logs pending writes and ends the actors. A copy that a task was given leaves them be."""
        self._owners.close()

    def __len__(self) -> int:
        return self.count_rows()

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> "RayTable":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = f"{len(self._owners.actors)} actors" if self.is_open() else "closed"
        return f"RayTable({self.uri!r}, {state})"
