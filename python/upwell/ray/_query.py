"""Queries that fan out to the actors. The engine makes the parts and combines them."""

import copy
import json
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import TypeVar

import pyarrow as pa

from upwell import _data, _native
from upwell._options import Options, refuse
from upwell._running import Deadline
from upwell.errors import ConflictError
from upwell.query import Query, _Batches
from upwell.ray._owners import Owners
from upwell.table import Table

T = TypeVar("T")

MOST_ATTEMPTS = 5


def despite_changes(attempt: Callable[[], T]) -> T:
    """Reads again if the columns or an index changed while the actors were answering."""
    for _ in range(MOST_ATTEMPTS - 1):
        try:
            return attempt()
        except ConflictError:
            continue
    return attempt()


def _statistics(table: Table, query: Options, timeout: timedelta | None) -> bytes:
    return Deadline(timeout).run(_native.text_statistics, table._lease.handle, query)


def _part(table: Table, query: Options, statistics: bytes, timeout: timedelta | None) -> pa.Table:
    deadline = Deadline(timeout)
    cursor, schema = deadline.run(_native.run_part, table._lease.handle, query, statistics)
    return pa.Table.from_batches(list(_Batches(cursor, deadline)), _data.arrow_schema(schema))


def _count(table: Table, query: Options) -> int:
    return _native.count(table._lease.handle, query)


def _explain(table: Table, query: Options) -> str:
    return _native.explain(table._lease.handle, query)


def _imported(parts: list[pa.Table]) -> tuple[object, ...]:
    return tuple(
        _native.batch_import(*batch.__arrow_c_array__())
        for part in parts
        for batch in part.to_batches() or [pa.RecordBatch.from_pylist([], part.schema)]
    )


class RayQuery(Query):
    """A Query over every actor's rows. The whole result is gathered in the caller's memory."""

    def __init__(self, owners: Owners) -> None:
        super().__init__(owners.outline._lease)
        self._owners = owners

    def _start(
        self, batch_rows: int | None, timeout: timedelta | None
    ) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        here, ask = Deadline(timeout), self._owners.read_all
        end = None if timeout is None else time.monotonic() + timeout.total_seconds()
        query, paged = self._options(), self._options(batch_rows)

        def attempt() -> tuple[object, object]:
            counts = ask(_statistics, query, timeout, deadline=end) if "query" in self._text else []
            parts = ask(_part, query, b"".join(counts), timeout, deadline=end)
            return here.run(_native.combine_parts, paged, _imported(parts))

        cursor, schema = despite_changes(attempt)
        return _data.arrow_schema(schema), _Batches(cursor, here)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__()

    def _at_most(self, limit: int | None) -> "RayQuery":
        return copy.copy(self).offset(0).limit(limit)

    def count(self) -> int:
        """The number of rows that the query would give."""
        refuse(with_row_id=self._given.get("with_row_id"))
        if "vector" in self._given or "query" in self._text:
            return len(self.to_arrow())
        offset, limit = self._given.get("offset") or 0, self._given.get("limit")
        if offset < 0:
            return super().count()  # Refuses it.
        counts = self._owners.read_all(_count, self._at_most(None)._options())
        rest = max(0, sum(counts) - offset)
        return int(rest if limit is None else min(rest, limit))

    def output_schema(self) -> pa.Schema:
        """The result's columns."""
        return self._at_most(0)._start(None, None)[0]

    def explain_plan(self, verbose: bool = False) -> str:
        """Runs the query on each actor's rows alone, and gives a JSON array of their plans."""
        plans = self._owners.read_all(_explain, self._options())
        return json.dumps(list(map(json.loads, plans)), indent=2)

    analyze_plan = explain_plan
