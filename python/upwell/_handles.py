"""The process's open handles.

One handle at a time may write a shard, so tables that are opened with the same options share one.
Each table has a lease on it, and the handle closes with its last lease or when Python exits.
"""

import atexit
import os
import threading
import weakref
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from upwell import _data, _native
from upwell._hooks import log
from upwell._options import DURABILITIES, StorageOptions, choose, storage
from upwell.errors import InvalidError, UpwellError


def whole_units(span: timedelta | None, unit: timedelta) -> int:
    """In upwell.h, 0 asks for the default and -1 for no time at all."""
    if span is None:
        return 0
    if span < timedelta(0):
        raise InvalidError(f"expected a length of time, got {span}")
    return min(-(-span // unit), 2**31 - 1) or -1


def _packed_buckets(buckets: Sequence[int]) -> bytes:
    try:
        return array("I", list(buckets[:])).tobytes()
    except (TypeError, OverflowError):
        raise InvalidError(f"buckets is a list of integers from 0, not {buckets!r}") from None


@dataclass(frozen=True)
class OpenOptions:
    """The keywords that `connect`, `create_table` and `open_table` share."""

    durability: str | None = None
    read_only: bool = False
    takeover: bool = False
    manual_maintenance: bool = False
    fresh_only: bool = False
    threads: int = 0
    busy_timeout: timedelta | None = None
    read_consistency_interval: timedelta | None = None
    retention: timedelta | None = None
    memory_bytes: int = 0
    memtable_bytes: int = 0
    version: int | None = None
    buckets: Sequence[int] | None = None
    storage_options: StorageOptions = field(default=None, repr=False, hash=False)  # Has secrets.

    def fields(self) -> tuple[Any, ...]:
        if self.version is not None and (isinstance(self.version, str) or self.version < 1):
            raise InvalidError(f"a version is a number from 1, not {self.version!r}")
        millisecond = timedelta(milliseconds=1)
        numbers = (
            choose("durability", self.durability, DURABILITIES),
            self.read_only,
            self.takeover,
            self.manual_maintenance,
            self.fresh_only,
            self.threads,
            whole_units(self.busy_timeout, millisecond),
            max(0, whole_units(self.read_consistency_interval, millisecond)),
            whole_units(self.retention, timedelta(seconds=1)),
            self.memory_bytes,
            self.memtable_bytes,
            self.version or 0,
            None if self.buckets is None else _packed_buckets(self.buckets),
        )
        return numbers, storage(self.storage_options)


class Lease:
    def __init__(self, uri: str, options: OpenOptions, handle: _native.Handle) -> None:
        self.uri, self.options = uri, options
        self.handle: _native.Handle | None = handle
        with _lock:
            _leases.add(self)

    def release(self) -> None:
        with _lock:
            handle, self.handle = self.handle, None
            inherited = self not in _leases
            shared = any(other.handle is handle for other in _leases)
        if handle is None or inherited:
            return
        if not shared:
            _native.close(handle)
        elif not (self.options.read_only or self.options.fresh_only or self.options.version):
            _native.chore(handle, "close_writers")


_leases: weakref.WeakSet[Lease] = weakref.WeakSet()
_lock = threading.RLock()


def _still_reads(other: Lease) -> bool:
    """Not if its table was removed or replaced from outside."""
    try:
        _native.version(other.handle)
    except UpwellError:
        return False
    return "://" in other.uri or os.path.isdir(other.uri)


def lease(
    uri: str, options: OpenOptions, schema: Any = None, key: tuple[str, ...] | None = None
) -> Lease:
    with _lock:
        if schema is not None:
            schema = _data.native_schema(schema)
        else:
            for other in list(_leases):
                alike = (other.uri, other.options) == (uri, options)
                if alike and other.handle and _still_reads(other):
                    return Lease(uri, options, other.handle)
        return Lease(uri, options, _native.open(uri, options.fields(), schema, key, None, False))


def release_all(uri: str | None = None) -> None:
    """Closes one table's handles, or all. A failure is logged, as its writer is not the caller."""
    with _lock:
        chosen = [each for each in _leases if uri in (None, each.uri)]
    for each in chosen:
        try:
            each.release()
        except UpwellError as error:
            log(3, f"closing {each.uri}: {error}")


def _forget_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    _leases.clear()


atexit.register(release_all)
os.register_at_fork(after_in_child=_forget_in_child)
