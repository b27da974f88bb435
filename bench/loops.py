"""The loops of loops.c, which says what each does."""

import ctypes as c
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from bench import library
from bench.harness import TOP, check, time_each, timed
from bench.real_data import Numbers

MODULE = "bench/libbench_loops.so"
NO_SYNCS, LEAST_SYNCS, UPWELLS_SYNCS = range(3)


def read(buffer: pa.Buffer) -> None:
    library.load(MODULE).bench_read(c.c_void_p(buffer.address), c.c_size_t(buffer.size))


def publish(folder: int, name: str, content: bytes, syncs: int = LEAST_SYNCS) -> float:
    seconds, size = c.c_double(), c.c_size_t(len(content))
    function = library.load(MODULE).bench_publish
    library.call(function, folder, name.encode(), content, size, syncs, c.byref(seconds))
    return seconds.value


@contextmanager
def imported(tables: Sequence[pa.Table]) -> Iterator[Any]:
    """An array of upw_batch pointers, for `upserts`."""
    batches = (c.c_void_p * len(tables))(*map(library.import_batch, tables))
    try:
        yield batches
    finally:
        for batch in batches:
            library.load().upw_batch_free(c.c_void_p(batch))


def upserts(table: library.Table, batches: Any, threads: int = 1) -> list[float]:
    seconds = (c.c_double * len(batches))()
    counts = c.c_size_t(len(batches)), c.c_size_t(threads)
    library.call(library.load(MODULE).bench_upserts, table.handle, batches, *counts, seconds)
    return list(seconds)


def gets(table: library.Table, keys: Numbers) -> float:
    """The mean time of a lookup."""
    total, function = c.c_int64(), library.load(MODULE).bench_gets
    given = c.c_void_p(keys.ctypes.data), c.c_size_t(len(keys))
    seconds = timed(lambda: library.call(function, table.handle, *given, c.byref(total)))
    check(total.value == keys.sum(), "lookups missed rows")
    return seconds / len(keys)


class Searches:
    """Searches for the keys of the top rows, made ready to be run again and again."""

    def __init__(
        self, table: library.Table, shapes: Sequence[dict[str, Any]], top: int = TOP
    ) -> None:
        self.table, self.top = table, top
        self.queries = [library.query(select=["id"], limit=top, **shape) for shape in shapes]
        self.pointers = (c.c_void_p * len(shapes))(*(query.value for query in self.queries))
        self.seconds = (c.c_double * len(shapes))()

    def keys(self) -> Numbers:
        """A row of keys for each search, padded with -1."""
        keys = np.full((len(self.queries), self.top), -1, np.int64)
        library.call(
            library.load(MODULE).bench_searches,
            self.table.handle,
            self.pointers,
            c.c_size_t(len(self.queries)),
            c.c_void_p(keys.ctypes.data),
            self.seconds,
        )
        return keys

    def times(self) -> list[float]:
        self.keys()
        return list(self.seconds)

    def times_from_python(self) -> list[float]:
        """For a peer that is called from Python. `keys` has shown that the searches succeed."""
        search, table = library.load(MODULE).bench_search, self.table.handle
        keys = (c.c_int64 * self.top)()
        return time_each(lambda query: search(table, query, keys, None), self.queries)
