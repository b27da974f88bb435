"""Writes into a table with vector and text indexes, and recovery from a crash, beside LanceDB."""

import multiprocessing
import os
import signal
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from bench import real_data, stream_rows
from bench.harness import Neighbours, Run, check, duration, heading, in_new_process
from bench.sides import CLASSES, Side, open_side

BATCH = stream_rows.LARGEST_BATCH
QUERIES = 30
GENERATIONS = "_*mem_wal/*/*_gen_*"


def create(name: str, path: Path) -> Side:
    """LanceDB needs rows to train its index on."""
    return open_side(name, path, stream_rows.distinct_batch(0, BATCH), indexed=True)


def make_batches(rows: int) -> list[pa.Table]:
    return [stream_rows.distinct_batch(first, BATCH) for first in range(BATCH, rows, BATCH)]


def ingest_turn(name: str, path: Path, rows: int) -> tuple[float, float]:
    """The rate, and the recall of the indexes that it made."""
    batches = make_batches(rows)
    with closing(create(name, path)) as side:
        started = time.perf_counter()
        for batch in batches:
            side.upsert(batch)
        side.flush()
        side.finish_indexes()
        rate = (rows - BATCH) / (time.perf_counter() - started)
        check(len(side.keys()) == rows, f"{name} lacks rows after indexed ingest")
        queries = real_data.query_images(QUERIES)[:, stream_rows.PIXELS]
        found = np.array([side.nearest(near)["id"].to_numpy() for near in queries])
    everything = pa.concat_tables([stream_rows.distinct_batch(0, BATCH), *batches])
    truth = Neighbours(real_data.vectors_of(everything["image"]), queries)
    return rate, truth.recall(stream_rows.positions(found))


def indexed_ingest(run: Run) -> None:
    rows = run.size(1_000) * BATCH
    heading(f"Ingest of {rows:,} rows until vector and text indexes are built (from Python)")
    stream_rows.schema()
    turns = {
        name: in_new_process(ingest_turn, name, run.scratch / f"{name}.lance", rows)
        for name in CLASSES
    }
    check(turns["Upwell"][1] >= 0.95, f"recall is {turns['Upwell'][1]:.3f}")
    figures = (
        f"{name} {rate:,.0f} (recall {recall:.3f})" for name, (rate, recall) in turns.items()
    )
    run.judge("rows/s", ", ".join(figures), turns["Upwell"][0] / turns["LanceDB"][0], at_least=3)


def write_and_die(name: str, path: Path, rows: int) -> None:
    side = create(name, path)
    flushed = set(path.glob(GENERATIONS))
    for batch in make_batches(rows):
        side.upsert(batch)
    check(set(path.glob(GENERATIONS)) <= flushed, f"{name} flushed before the crash")
    os.kill(os.getpid(), signal.SIGKILL)


def recover(name: str, path: Path, rows: int) -> float:
    """LanceDB replays its log only for a writer, so each side first writes a row."""
    last, again = stream_rows.distinct_batch(rows - BATCH, BATCH)[-1:], stream_rows.batch(0, 1)
    near, words = real_data.vectors_of(last["image"])[0], last["about"][0].as_py()
    with closing(create(name, path.with_stem(f"{name}-warm"))) as warm:  # Loads the package.
        warm.upsert(again)
    started = time.perf_counter()
    with closing(open_side(name, path)) as side:
        side.upsert(again)
        nearest, best = side.nearest(near), side.best(" ".join(filter(str.isalpha, words.split())))
        seconds = time.perf_counter() - started
        check(len(side.keys()) == rows, f"{name} lost rows in the crash")
    check(name != "Upwell" or last["id"][0] == nearest["id"][0], "the last row is not found")
    check(len(best), f"{name}'s text search finds nothing")
    return seconds


def recovery(run: Run) -> None:
    rows = run.size(50) * BATCH
    heading(f"First vector and text search after a crash with {rows:,} unflushed rows")
    stream_rows.schema()
    seconds = {}
    for name in CLASSES:
        arguments = name, run.scratch / f"{name}.lance", rows + BATCH
        writer = multiprocessing.get_context("spawn").Process(target=write_and_die, args=arguments)
        writer.start()
        writer.join()
        check(writer.exitcode == -signal.SIGKILL, f"{name}'s writer failed")
        seconds[name] = in_new_process(recover, *arguments)
    figures = ", ".join(f"{name} {duration(taken)}" for name, taken in seconds.items())
    run.judge(
        "open, write and search", figures, seconds["LanceDB"] / seconds["Upwell"], at_least=20
    )
