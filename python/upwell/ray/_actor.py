"""What runs on the cluster: the actor that owns a run of buckets, and the tasks that tidy it."""

import contextlib
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import ray

from upwell import _native
from upwell._hooks import log
from upwell.errors import ClosedError, UpwellError
from upwell.ray._place import Place
from upwell.table import Table

T = TypeVar("T")

COLLECT_SECONDS = 60
DEFAULT_RETENTION_SECONDS = 300


def _compact(place: Place, eager: bool) -> None:
    with place.open(manual_maintenance=True) as table:
        table.compact_lsm()
        _native.merge_fragments(table._lease.handle, eager)


def _collect(place: Place, older_than: timedelta | None) -> dict[str, Any]:
    with place.open(manual_maintenance=True, buckets=()) as table:
        return table.gc(older_than)


compact, collect = ray.remote(_compact), ray.remote(_collect)


class Owner:
    """Writes the shards of its buckets, and answers for their rows. Its calls run concurrently.

    It keeps nothing that is not in the table, so Ray can start it again anywhere.
    """

    def __init__(
        self, place: Place, interval: timedelta, task_options: dict[str, Any], collects: bool
    ) -> None:
        self._place, self._task_options = place, task_options
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._table: Table | None = None
        self._written = threading.Event()  # Its shards may have rows to compact.
        self._written.set()
        # It claims now, because a predecessor may have left rows to compact and no call may come.
        with contextlib.suppress(UpwellError):  # The next call tries again, and reports it.
            self._claimed()
        if not place.options.get("manual_maintenance"):
            arguments = (interval.total_seconds(), collects)
            threading.Thread(target=self._tend, args=arguments, name="upwell", daemon=True).start()

    def _claimed(self) -> Table:
        with self._lock, contextlib.ExitStack() as undo:
            if self._closed.is_set():
                raise ClosedError("the table is closed")
            if self._table is None:
                table = undo.enter_context(self._place.open())
                _native.chore(table._lease.handle, "open_writers")
                undo.pop_all()
                self._table = table
            return self._table

    def read(self, version: int, work: Callable[..., T], *arguments: Any) -> T:
        """Runs `work` on the table, at that version of the base table or a later one."""
        table = self._claimed()
        if table.version < version:
            _native.chore(table._lease.handle, "refresh")
        return work(table, *arguments)

    def write(self, version: int, work: Callable[..., T], *arguments: Any) -> T:
        try:
            return self.read(version, work, *arguments)
        finally:
            self._written.set()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            if self._table:
                self._table.close()

    def _compact_flushed(self, table: Table) -> None:
        if not self._written.is_set():
            return
        self._written.clear()
        shards = table.stats()["buckets"]
        if any(shard["generations"] or shard["memtables"] for shard in shards):
            self._written.set()
        if any(shard["generations"] for shard in shards):
            ray.get(compact.options(**self._task_options).remote(self._place, False))

    def _tend(self, seconds: float, collects: bool) -> None:
        """Starts a task when there is work for one. Clean-up goes on for a retention period after
        each commit, and so stops on an idle table."""
        kept = self._place.options.get("retention", DEFAULT_RETENTION_SECONDS)
        version, changed, collected = 0, 0.0, time.monotonic()
        while not self._closed.wait(seconds):
            if (table := self._table) is None:
                continue
            try:
                self._compact_flushed(table)
                if not collects:
                    continue
                now, latest = time.monotonic(), table.version
                if latest != version:
                    version, changed = latest, now
                if collected <= changed + kept and now - collected >= min(kept, COLLECT_SECONDS):
                    ray.get(collect.options(**self._task_options).remote(self._place, None))
                    collected = now
            except Exception as error:
                self._written.set()
                if not self._closed.is_set():
                    log(3, f"background compaction or clean-up failed: {error}")
