"""SQLite in WAL mode, through its C API, holding the stream rows."""

import ctypes as c
import ctypes.util
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import library, loops
from bench.harness import check

LOOP_FUNCTIONS = ("bind_int64", "bind_text", "bind_blob", "step", "reset")
ROW = 100  # The status of a step that gives a row.


@cache
def _function(name: str) -> Any:
    path = ctypes.util.find_library("sqlite3")
    if not path:
        raise FileNotFoundError("SQLite is missing. Run: apt-get install libsqlite3-0")
    return getattr(c.CDLL(path), f"sqlite3_{name}")


def _try(name: str, *arguments: Any) -> None:
    status = _function(name)(*arguments)
    check(status == 0, f"sqlite3_{name} gave {status}")


class Sqlite:
    """Unsynced is `synchronous=NORMAL`. As with Upwell's `os`, a commit then waits for no disk, and
    a power cut may lose the last commits but damages nothing."""

    def __init__(self, path: Path, synced: bool) -> None:
        self.db = c.c_void_p()
        _try("open", bytes(path), c.byref(self.db))
        setup = f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = {"FULL" if synced else "NORMAL"};
            CREATE TABLE t (id INTEGER PRIMARY KEY, about TEXT, image BLOB);
        """
        _try("exec", self.db, setup.encode(), None, None, None)
        check(Path(f"{path}-wal").exists(), "SQLite is not in WAL mode")
        self.upsert = self._prepare("INSERT OR REPLACE INTO t VALUES (?, ?, ?)")
        functions = (c.cast(_function(name), c.c_void_p) for name in LOOP_FUNCTIONS)
        self.loop_state = (c.c_void_p * 6)(self.upsert, *functions)

    def _prepare(self, sql: str) -> c.c_void_p:
        statement = c.c_void_p()
        _try("prepare_v2", self.db, sql.encode(), -1, c.byref(statement), None)
        return statement

    def commit_each(self, rows: NDArray[np.uint8]) -> None:
        count, size = map(c.c_size_t, rows.shape)
        loop = library.load(loops.MODULE).sqlite_commits
        status = loop(self.loop_state, c.c_void_p(rows.ctypes.data), size, count)
        check(status == 0, f"a commit to SQLite gave {status}")

    def count(self) -> int:
        statement = self._prepare("SELECT count(*) FROM t")
        check(_function("step")(statement) == ROW, "SQLite cannot count its rows")
        rows: int = _function("column_int")(statement, 0)
        _try("finalize", statement)
        return rows

    def close(self) -> None:
        _try("finalize", self.upsert)
        _try("close", self.db)
