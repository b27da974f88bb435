"""Synced ingest and key lookups, against RocksDB."""

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from bench import loops, rocks, stream_rows
from bench.harness import Run, alternate, check, duration, heading, median, timed
from bench.library import Table
from bench.real_data import Numbers

GENERATIONS = 32
BATCH = stream_rows.LARGEST_BATCH


def compare_ingest(run: Run, rows: int, ours: Path, theirs: Path) -> None:
    """Each side's batches are made beforehand. The last turn's tables stay."""
    batches = [stream_rows.batch(first, BATCH) for first in range(0, rows, BATCH)]
    values = list(map(rocks.packed, batches))

    def upwell() -> list[float]:
        shutil.rmtree(ours, ignore_errors=True)
        os.sync()
        with Table(ours, stream_rows.COLUMNS, "sync") as table, loops.imported(batches) as given:
            seconds = timed(lambda: loops.upserts(table, given))
            seconds += timed(partial(table.upkeep, "flush"))
            check(table.count() == rows, "rows are missing after synced ingest")
        return [rows / seconds]

    def rocksdb() -> list[float]:
        shutil.rmtree(theirs, ignore_errors=True)
        os.sync()
        with closing(rocks.Rocks(theirs)) as db:
            return [rows / (timed(lambda: list(map(db.write, values))) + timed(db.flush))]

    rates = alternate(run.size(3), {"Upwell": upwell, "RocksDB": rocksdb})
    our_rate, their_rate = map(median, rates.values())
    figures = f"Upwell {our_rate:,.0f} rows/s, RocksDB {their_rate:,.0f}"
    run.judge("synced ingest and flush", figures, our_rate / their_rate, at_least=2)


def add_generations(table: Table, rows: int) -> None:
    """Each of them, and the memtable, overwrites another 1,000 keys."""
    for generation in range(GENERATIONS + 1):
        table.upkeep("flush")
        table.upsert(stream_rows.batch(generation * BATCH % rows, BATCH))
    (shard,) = table.stats()["buckets"]
    check(len(shard["generations"]) == GENERATIONS, "the generations were not kept apart")


def compare_lookups(run: Run, rows: int, ours: Path, theirs: Path) -> None:
    random = np.random.default_rng(1)
    with ExitStack() as stack:
        db = stack.enter_context(closing(rocks.Rocks(theirs)))
        db.compact()
        table = stack.enter_context(Table(ours, manual_maintenance=True))
        table.upkeep("optimize")
        shutil.copytree(ours, run.scratch / "layered.lance", copy_function=os.link)
        (run.scratch / "layered.lance/_upwell/lock").unlink()
        layered = stack.enter_context(Table(run.scratch / "layered.lance", manual_maintenance=True))
        add_generations(layered, rows)
        table.upsert(stream_rows.batch(0, 1))  # It is then the writer's handle.
        lookups: dict[str, Callable[[Numbers], float]] = {
            "Upwell": partial(loops.gets, table),
            "layered": partial(loops.gets, layered),
            "RocksDB": db.gets,
        }
        for warm in lookups.values():
            warm(stream_rows.keys(np.arange(rows)))

        def turn(side: str) -> list[float]:
            return [lookups[side](stream_rows.keys(random.integers(rows, size=rows // 10)))]

        seconds = alternate(5, {side: partial(turn, side) for side in lookups})
    flat, deep, rocksdb = map(median, seconds.values())
    figures = f"Upwell {duration(flat)}, RocksDB {duration(rocksdb)}"
    run.judge("lookup", figures, rocksdb / flat, at_least=5)
    run.judge(f"lookup at {GENERATIONS} generations", duration(deep), deep / flat, at_most=2)


def key_value(run: Run) -> None:
    rows = run.size(1_000) * BATCH
    heading(f"{rows:,} rows as keys and values, against RocksDB (both timed in C)")
    paths = run.scratch / "upwell.lance", run.scratch / "rocksdb"
    compare_ingest(run, rows, *paths)
    compare_lookups(run, rows, *paths)
