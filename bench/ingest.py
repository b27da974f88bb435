"""Upserts, sustained ingest, lookups and memory, beside tuned LanceDB.

Each turn of each side is a new process, so that neither is charged for the other's memory or
background threads. Both are called from Python with Arrow tables, and neither syncs its log.
"""

import itertools
import os
import re
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench import stream_rows
from bench.harness import (
    Run,
    alternate,
    check,
    heading,
    in_new_process,
    latencies,
    median,
    time_each,
)
from bench.sides import CLASSES, Side, open_side

FILE_BATCHES = 50
SPEED_TARGETS = {1: 5, 100: 3, 1_000: 2}
BATCH = stream_rows.LARGEST_BATCH


@dataclass
class Turn:
    rows_per_second: float
    peak_bytes: int
    lookups: list[float]


def memory_bytes(name: str) -> int:
    (kilobytes,) = re.findall(rf"{name}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def time_upserts(name: str, path: Path, count: int) -> dict[int, list[float]]:
    side = open_side(name, path, stream_rows.batch(0, 0))
    side.upsert(stream_rows.batch(0, 1))
    seconds, position = {}, 1
    for rows in SPEED_TARGETS:
        batches = [stream_rows.batch(position + i * rows, rows) for i in range(count)]
        seconds[rows] = time_each(side.upsert, batches)
        position += count * rows
    check(len(side.keys()) == position, "rows are missing after upserts")
    side.close()
    return seconds


def time_lookups(side: Side, rows: int) -> list[float]:
    """As many as fit in a second, after some whose answers are checked."""
    positions = np.random.default_rng(1).integers(rows, size=50_000).tolist()
    for position in positions[:10]:
        expected = stream_rows.batch(position, 1).to_pylist()
        check(side.get(stream_rows.key(position)).to_pylist() == expected, "a lookup's row")
    deadline = time.perf_counter() + 1
    keys = (stream_rows.key(at) for at in positions[10:] if time.perf_counter() < deadline)
    return time_each(side.get, keys)


def take_turn(name: str, path: Path, batches: int) -> Turn:
    empty = stream_rows.batch(0, 0)  # The first batch makes pyarrow import other packages.
    side = open_side(name, path, empty)
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak afresh.
    idle_bytes = memory_bytes("VmRSS")
    started = time.perf_counter()
    for batch in range(batches):
        side.upsert(stream_rows.batch(batch * BATCH, BATCH))
    side.flush()
    rate = batches * BATCH / (time.perf_counter() - started)
    peak_bytes = memory_bytes("VmHWM") - idle_bytes
    keys = side.keys()["id"]
    check(len(keys) == len(keys.unique()) == batches * BATCH, "rows are missing after ingest")
    lookups = time_lookups(side, len(keys))
    side.close()
    shutil.rmtree(path)
    os.sync()
    return Turn(rate, peak_bytes, lookups)


def upserts(run: Run) -> None:
    heading("Upserts at durability os, beside tuned LanceDB (from Python, a process for each turn)")
    stream_rows.schema()
    paths = (run.scratch / f"{number}.lance" for number in itertools.count())

    def turn(name: str) -> list[dict[int, list[float]]]:
        return [in_new_process(time_upserts, name, next(paths), run.size(200, least=50))]

    turns = alternate(run.size(3), {name: partial(turn, name) for name in CLASSES})
    for rows, target in SPEED_TARGETS.items():
        seconds = {side: [x for one in turns[side] for x in one[rows]] for side in turns}
        ratio = median(seconds["LanceDB"]) / median(seconds["Upwell"])
        run.judge(f"upsert of {rows:,}", latencies(seconds), ratio, at_least=target)


def disk_rate(folder: Path, batches: int) -> float:
    """Rows a second, for just writing their bytes to synced files of a memtable's size."""
    content, seconds = os.urandom(stream_rows.batch(0, BATCH).nbytes) * FILE_BATCHES, 0.0
    count = max(1, batches // FILE_BATCHES)
    folder.mkdir()
    for number in range(count):
        started = time.perf_counter()
        with (folder / str(number)).open("wb") as file:
            file.write(content)
            file.flush()
            os.fdatasync(file.fileno())
        seconds += time.perf_counter() - started
    shutil.rmtree(folder)
    return count * FILE_BATCHES * BATCH / seconds


def ingest(run: Run) -> None:
    batches = run.size(1_000)
    heading("Ingest at durability os, beside tuned LanceDB (from Python, a process for each turn)")
    stream_rows.schema()

    def turn(name: str) -> list[Turn]:
        return [in_new_process(take_turn, name, run.scratch / "turn.lance", batches)]

    turns = alternate(run.size(3), {name: partial(turn, name) for name in CLASSES})

    def pooled(samples: Callable[[Turn], list[float]]) -> dict[str, list[float]]:
        return {side: [x for one in turns[side] for x in samples(one)] for side in turns}

    ours, theirs = map(median, pooled(lambda one: [one.rows_per_second]).values())
    figures = f"Upwell {ours:,.0f} rows/s, LanceDB {theirs:,.0f}"
    run.judge(f"ingest and flush of {batches * BATCH:,}", figures, ours / theirs, at_least=2)
    plain = median([disk_rate(run.scratch / "plain", batches) for _ in range(run.size(3))])
    run.note("their bytes, in synced files", f"{plain:,.0f} rows/s")

    ours, theirs = map(median, pooled(lambda one: [one.peak_bytes / 1e6]).values())
    figures = f"Upwell {ours:,.0f} MB, LanceDB {theirs:,.0f} MB"
    run.judge("its peak memory", figures, ours / theirs, at_most=0.5)

    seconds = pooled(lambda one: one.lookups)
    ours, theirs = (len(times) / sum(times) for times in seconds.values())
    run.note("lookup after it", latencies(seconds))
    run.note("lookups/s", f"Upwell {ours:,.0f}, LanceDB {theirs:,.0f} | {ours / theirs:.0f}x")
