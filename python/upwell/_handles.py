"""The process's open handles.

Each handle has its own memtables, so tables that are opened with the same options share one.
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
    return {name: value for name, value in given.items() if _native.differ({name: value}, {})}


def _place(uri: str) -> object:
    """The same for every path that leads to one table."""
    try:
        found = None if "://" in uri else os.stat(uri)
    except (OSError, ValueError):
        found = None
    return (found.st_dev, found.st_ino) if found else uri


class Lease:
    def __init__(self, uri: str, options: Options, handle: _native.Handle) -> None:
        self.uri, self.options, self.place = uri, options, _place(uri)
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


def _is_current(handle: _native.Handle, uri: str | None) -> bool:
    """Not if its table has been dropped, moved or replaced, or a file of it was cut short."""
    try:
        _native.confirm(handle, uri)
    except UpwellError:
        return False
    return True


def _shareable(uri: str, options: Options) -> _native.Handle | None:
    place = _place(uri)
    others = {each.handle: each.options for each in _leases if each.place == place}
    for handle, theirs in others.items():
        if handle and theirs == options and _is_current(handle, uri):
            return handle
    return None


def lease(uri: str, options: Options, schema: Any = None) -> Lease:
    with _lock:
        if schema is not None:
            schema = _data.native_schema(schema)
        elif handle := _shareable(uri, options):
            return Lease(uri, options, handle)
        return Lease(uri, options, _native.open(uri, options, schema))


def lease_created(uri: str, options: Options, handle: _native.Handle) -> Lease:
    """Takes over a new handle. If the table was open already, the earlier handle serves."""
    with _lock:
        shared = _shareable(uri, options)
        result = Lease(uri, options, shared or handle)
    if shared:
        _native.close(handle)
        _native.chore(shared, "refresh")
    return result


def close_writers(uri: str) -> None:
    """Logs this process's queued writes, which an overwrite would otherwise report as lost."""
    place = _place(uri)
    with _lock:
        handles = {each.handle for each in _leases if each.place == place and each.handle}
    for handle in handles:
        if _is_current(handle, None):
            _native.chore(handle, "close_writers")


def release_all(uri: str | None = None) -> None:
    """Closes one table's handles, or all. A failure is logged, as its writer is not the caller."""
    place = uri and _place(uri)
    with _lock:
        chosen = [each for each in _leases if uri in (None, each.uri) or each.place == place]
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
