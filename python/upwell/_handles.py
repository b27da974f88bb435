"""The process's open handles.

One handle at a time may write a shard, so tables that are opened with the same options share one.
Each table has a lease on it, and the handle closes with its last lease or when Python exits.
"""

import atexit
import os
import threading
import weakref
from typing import Any

from upwell import _data, _native
from upwell._hooks import log
from upwell._options import Options
from upwell.errors import UpwellError


def changed(options: Options, **changes: Any) -> Options:
    """Checks the options, and keeps those that matter, so that equal requests share a handle."""
    given = options | changes
    return {name: value for name, value in given.items() if _native.has_effect({name: value})}


class Lease:
    def __init__(self, uri: str, options: Options, handle: _native.Handle) -> None:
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
        elif not any(map(self.options.get, ("read_only", "fresh_only", "version"))):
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


def lease(uri: str, options: Options, schema: Any = None) -> Lease:
    with _lock:
        if schema is not None:
            schema = _data.native_schema(schema)
        else:
            for other in list(_leases):
                alike = (other.uri, other.options) == (uri, options)
                if alike and other.handle and _still_reads(other):
                    return Lease(uri, options, other.handle)
        return Lease(uri, options, _native.open(uri, options, schema, None))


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
