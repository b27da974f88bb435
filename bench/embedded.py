"""A one-row commit, beside those of SQLite and RocksDB."""

import itertools
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

from bench import loops, rocks, stream_rows
from bench.harness import Run, alternate, check, duration, heading, median, timed
from bench.library import Table
from bench.sqlite import Sqlite

TURN_COMMITS = 50


def compare(run: Run, durability: str, rounds: int, target: float) -> None:
    synced, folder = durability == "sync", run.scratch / durability
    (folder / "files").mkdir(parents=True)
    with ExitStack() as stack:
        table = stack.enter_context(Table(folder / "t.lance", stream_rows.COLUMNS, durability))
        sqlite = stack.enter_context(closing(Sqlite(folder / "sqlite", synced)))
        rocksdb = stack.enter_context(closing(rocks.Rocks(folder / "rocksdb", synced)))
        files = os.open(folder / "files", os.O_DIRECTORY)
        stack.callback(os.close, files)
        table.upsert(stream_rows.batch(0, 1))
        size = max(entry.stat().st_size for entry in table.path.glob("_*mem_wal/*/wal/*"))
        content, syncs = os.urandom(size), loops.UPWELLS_SYNCS if synced else loops.NO_SYNCS

        def upwell(first: int) -> float:
            rows = [stream_rows.batch(first + row, 1) for row in range(TURN_COMMITS)]
            with loops.imported(rows) as batches:
                return sum(loops.upserts(table, batches))

        def peer(commit_each: Callable[[Any], None], first: int) -> float:
            return timed(partial(commit_each, rocks.packed(stream_rows.batch(first, TURN_COMMITS))))

        def bare_files(first: int) -> float:
            names = map(str, range(first, first + TURN_COMMITS))
            return sum(loops.publish(files, name, content, syncs) for name in names)

        def side(commit_from: Callable[[int], float]) -> Callable[[], list[float]]:
            firsts = itertools.count(0, TURN_COMMITS)
            return lambda: [commit_from(next(firsts)) / TURN_COMMITS]

        sides = {
            "Upwell": side(upwell),
            "SQLite": side(partial(peer, sqlite.commit_each)),
            "RocksDB": side(partial(peer, rocksdb.commit_each)),
            "file": side(bare_files),
        }
        seconds = {name: median(means) for name, means in alternate(rounds, sides).items()}
        rows = rounds * TURN_COMMITS
        check(table.count() == sqlite.count() == rows, "rows are missing after the commits")
        rocksdb.gets(stream_rows.keys(np.arange(rows)))
    floor, best = seconds.pop("file"), min(seconds["SQLite"], seconds["RocksDB"])
    figures = ", ".join(f"{name} {duration(each)}" for name, each in seconds.items())
    run.judge("synced" if synced else "unsynced", figures, seconds["Upwell"] / best, at_most=target)
    run.note(f"the floor: a file of {size:,} bytes", f"{duration(floor)} | {floor / best:.2f}x")


def one_row_commits(run: Run) -> None:
    heading(f"A one-row commit, against the faster peer's (means of {TURN_COMMITS}, timed in C)")
    compare(run, "sync", run.size(40, least=3), 1.5)
    compare(run, "os", run.size(100, least=3), 2)
