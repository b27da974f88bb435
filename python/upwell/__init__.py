"""Streaming upserts and deletes into Lance tables, searchable at once, through LanceDB's API."""

import json
import os
from datetime import timedelta
from typing import Any

import pyarrow as pa

from upwell import _native, _options, _running, errors, index, query, rerankers
from upwell.db import URI, AsyncConnection, DBConnection, connect, connect_async
from upwell.errors import UpwellError
from upwell.lsm import LsmWriteSpec, RTEWriteSpec
from upwell.table import AsyncTable, Table

__all__ = [
    "URI",
    "AsyncConnection",
    "AsyncTable",
    "DBConnection",
    "LanceDBConnection",
    "LsmWriteSpec",
    "RTEWriteSpec",
    "Table",
    "UpwellError",
    "__version__",
    "connect",
    "connect_async",
    "errors",
    "index",
    "inspect_file",
    "query",
    "repair",
    "rerankers",
    "vector",
    "verify",
]
__version__ = _native.VERSION

LanceDBConnection = DBConnection


def vector(dimension: int, value_type: pa.DataType | None = None) -> pa.DataType:
    """The type of a vector column, of float32 by default."""
    return pa.list_(value_type or pa.float32(), dimension)


def verify(
    uri: URI, *, progress: _running.Progress = None, storage_options: _options.StorageOptions = None
) -> dict[str, Any]:
    """Checks every file of a NAME.lance directory. The result's "damage" lists what is wrong."""
    where = os.fspath(uri), {"storage_options": _options.storage(storage_options)}
    report = _running.metered("Verifying", lambda meter: _native.verify(*where, meter), progress)
    return dict(json.loads(report))


def repair(
    uri: URI,
    *,
    dry_run: bool = False,
    takeover: bool = False,
    busy_timeout: timedelta | None = None,
    progress: _running.Progress = None,
    storage_options: _options.StorageOptions = None,
) -> dict[str, Any]:
    """Salvages a damaged NAME.lance directory. The result's "repairs" says what is lost."""
    options = {
        "takeover": takeover,
        "busy_timeout": busy_timeout,
        "storage_options": _options.storage(storage_options),
    }
    call = os.fspath(uri), _options.in_seconds(options), {"dry_run": dry_run}
    report = _running.metered("Verifying", lambda meter: _native.repair(*call, meter), progress)
    return dict(json.loads(report))


def inspect_file(path: URI, *, storage_options: _options.StorageOptions = None) -> str:
    """Explains one log entry, manifest, data file or sidecar."""
    return _native.inspect(os.fspath(path), {"storage_options": _options.storage(storage_options)})
