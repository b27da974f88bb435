"""A tuned RocksDB, through its C API, that holds the stream rows."""

import ctypes as c
import ctypes.util
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bench import library, loops, real_data
from bench.harness import check, timed
from bench.real_data import Numbers

LOOP_FUNCTIONS = (
    "get_pinned",
    "pinnableslice_value",
    "pinnableslice_destroy",
    "writebatch_clear",
    "writebatch_put",
    "write",
)
BLOCK_CACHE_BYTES = 2 << 30  # It holds every row.


@cache
def _function(name: str) -> Any:
    path = ctypes.util.find_library("rocksdb")
    if not path:
        raise FileNotFoundError("RocksDB is missing. Run: apt-get install librocksdb-dev")
    function = getattr(c.CDLL(path), f"rocksdb_{name}")
    function.restype = c.c_void_p
    return function


def _call(name: str, *arguments: Any) -> c.c_void_p:
    return c.c_void_p(_function(name)(*arguments))


def _try(name: str, *arguments: Any) -> c.c_void_p:
    error = c.c_char_p()
    result = _call(name, *arguments, c.byref(error))
    check(not error.value, f"RocksDB: {error.value!r}")
    return result


def _loop(name: str, *arguments: Any) -> None:
    function = getattr(library.load(loops.MODULE), name)
    function.restype = c.c_char_p
    error = function(*arguments)
    check(not error, f"RocksDB: {error!r}")


def packed(rows: pa.Table) -> NDArray[np.uint8]:
    """Stream rows as values: the key, the text and the vector, end to end."""
    text = rows["about"].cast(pa.binary(100)).combine_chunks().buffers()[1]
    columns = rows["id"].to_numpy(), np.frombuffer(text, "B"), real_data.vectors_of(rows["image"])
    return np.hstack([column.view("B").reshape(len(rows), -1) for column in columns])


class Rocks:
    """Without compression, and with RocksDB's own settings for point lookups."""

    def __init__(self, path: Path, synced: bool = True) -> None:
        options = _call("options_create")
        _call("options_set_create_if_missing", options, 1)
        _call("options_increase_parallelism", options, len(os.sched_getaffinity(0)))
        _call("options_optimize_for_point_lookup", options, c.c_uint64(BLOCK_CACHE_BYTES >> 20))
        _call("options_set_compression", options, 0)
        _call("options_set_max_write_buffer_number", options, 4)
        _call("options_set_recycle_log_file_num", options, c.c_size_t(4))
        self.db = _try("open", options, bytes(path))
        _call("options_destroy", options)
        writing = _call("writeoptions_create")
        _call("writeoptions_set_sync", writing, int(synced))
        objects = self.db, _call("readoptions_create"), writing, _call("writebatch_create")
        functions = (c.cast(_function(name), c.c_void_p) for name in LOOP_FUNCTIONS)
        self.loop_state = (c.c_void_p * 10)(*objects, *functions)

    def write(self, rows: NDArray[np.uint8]) -> None:
        count, size = map(c.c_size_t, rows.shape)
        _loop("rocks_write", self.loop_state, c.c_void_p(rows.ctypes.data), size, count)

    def commit_each(self, rows: NDArray[np.uint8]) -> None:
        count, size = map(c.c_size_t, rows.shape)
        _loop("rocks_commits", self.loop_state, c.c_void_p(rows.ctypes.data), size, count)

    def flush(self) -> None:
        _try("flush", self.db, _call("flushoptions_create"))

    def compact(self) -> None:
        _call("compact_range", self.db, None, c.c_size_t(), None, c.c_size_t())

    def gets(self, keys: Numbers) -> float:
        """The mean time of a lookup."""
        total = c.c_int64()
        given = c.c_void_p(keys.ctypes.data), c.c_size_t(len(keys)), c.byref(total)
        seconds = timed(lambda: _loop("rocks_gets", self.loop_state, *given))
        check(total.value == keys.sum(), "RocksDB's lookups missed rows")
        return seconds / len(keys)

    def close(self) -> None:
        _call("close", self.db)
