"""What the extension calls back."""

import _signal
import datetime
import decimal
import logging
import sys
import threading
import uuid
from collections.abc import Mapping
from typing import Any

from upwell import errors

_ERRORS: dict[str, type[Exception]] = {
    "invalid": errors.InvalidError,
    "not_found": errors.NotFoundError,
    "exists": errors.ExistsError,
    "unsupported": errors.UnsupportedError,
    "limit": errors.LimitError,
    "no_memory": MemoryError,
    "io": errors.StoreError,
    "corrupt": errors.CorruptError,
    "busy": errors.BusyError,
    "fenced": errors.FencedError,
    "conflict": errors.ConflictError,
    "outcome_unknown": errors.OutcomeUnknownError,
    "expired": errors.ExpiredError,
    "cancelled": errors.CancelledError,
    "closed": errors.ClosedError,
}
_LEVELS = {1: logging.INFO, 2: logging.WARNING, 3: logging.ERROR}


def error(status: str, message: str) -> Exception:
    return _ERRORS.get(status, errors.UpwellError)(message)


def log(level: int, message: str) -> None:
    logging.getLogger("upwell").log(_LEVELS[level], "%s", message)


def ctrl_c_raises() -> bool:
    """Whether SIGINT would raise KeyboardInterrupt in this thread."""
    # signal.getsignal wraps this one, and takes longer than a small query.
    is_default = _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler
    return is_default and threading.get_ident() == threading.main_thread().ident


_NANOSECONDS = {"W": 604_800 * 10**9, "D": 86_400 * 10**9, "h": 3_600 * 10**9, "m": 60 * 10**9}
_NANOSECONDS |= {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def _duration(nanoseconds: int) -> str:
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    digits = f"{seconds}.{fraction:09}".rstrip("0").removesuffix(".")
    return f"{'-' if nanoseconds < 0 else ''}PT{digits}S"


def _numpy_time(value: Any) -> Any:
    """NumPy's tolist gives a bare count for nanoseconds."""
    if value.ndim:
        return list(map(_numpy_time, value))
    if (text := str(value)) == "NaT":
        return None
    if value.dtype.kind == "M":
        return text
    unit, step = sys.modules["numpy"].datetime_data(value.dtype)
    if unit not in _NANOSECONDS:
        raise errors.InvalidError(f"{value!r} is no whole number of nanoseconds")
    return _duration(int(value.astype("int64")) * step * _NANOSECONDS[unit])


class UuidBytes(bytes):
    """What the engine takes for a UUID: its text in a string column, and its bytes elsewhere."""

    is_uuid = True


def plain(value: Any) -> Any:
    """The value in Python's basic types, where it has such a form. The engine parses the text."""
    if value is None or type(value) in (int, str, float):
        return value
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        micros = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
        return _duration(micros * 1000 + getattr(value, "nanoseconds", 0))
    if isinstance(value, decimal.Decimal):
        if value.is_nan():
            return float("nan")
        return format(value, "f") if abs(value.adjusted()) < 1000 else str(value)
    if isinstance(value, set | frozenset):
        try:
            return sorted(value)
        except TypeError:
            return list(value)
    if isinstance(value, uuid.UUID):
        return UuidBytes(value.bytes)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Mapping):
        return dict(value)
    if getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m"):
        return _numpy_time(value) if type(value).__module__ == "numpy" else list(value)
    for method in ("tolist", "to_pylist", "to_list", "model_dump"):
        if hasattr(value, method):
            return getattr(value, method)()
    return plain(value.as_py()) if hasattr(value, "as_py") else value
