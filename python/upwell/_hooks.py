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

import pyarrow as pa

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


def ticks(value: Any, column_type: str) -> Any:
    """A length of time as a count of the unit in a type such as "duration(ms)"."""
    unit = column_type.removeprefix("duration(").removesuffix(")")
    try:
        return pa.array([value], from_pandas=True).cast(pa.duration(unit))[0].value
    except pa.ArrowException as cause:
        raise errors.InvalidError(f"{value!r} does not fit {column_type}") from cause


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
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    if isinstance(value, uuid.UUID):
        return UuidBytes(value.bytes)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Mapping):
        return dict(value)
    if getattr(getattr(value, "dtype", None), "kind", "") == "M":  # NumPy's tolist drops the unit.
        text = value.astype(str).tolist()
        return None if text == "NaT" else text
    for method in ("tolist", "to_pylist", "to_list", "model_dump"):
        if hasattr(value, method):
            return getattr(value, method)()
    return plain(value.as_py()) if hasattr(value, "as_py") else value
