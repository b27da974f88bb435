"""`merge_insert`, which programs from LanceDB call for an upsert, as they would call it."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import lancedb
import pyarrow as pa

import upwell
from bench import stream_rows
from bench.harness import Run, alternate, check, heading, latencies, median, time_each, timed
from bench.lancedb_lsm import LanceDbTable

ROUNDS = 4
THREADS = 16


def merge(table: Any, rows: pa.Table) -> None:
    table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(rows)


def against_lancedb(run: Run, size: int, each: int) -> None:
    folder, empty = run.scratch / str(size), stream_rows.schema().empty_table()
    LanceDbTable(folder / "lancedb" / "t.lance", empty, indexed=False)  # It tunes the write spec.
    peer = lancedb.connect(folder / "lancedb").open_table("t")
    with upwell.connect(folder / "upwell", durability="os") as db:
        merged, upserted = (db.create_table(name, empty, primary_key="id") for name in "mu")
        batches = [stream_rows.batch(n * size, size) for n in range(ROUNDS * each)]

        def side(write: Callable[[pa.Table], object]) -> Callable[[], list[float]]:
            left = iter(batches)
            return lambda: time_each(write, itertools.islice(left, each))

        sides = {
            "Upwell": side(partial(merge, merged)),
            "its upsert": side(upserted.upsert),
            "LanceDB": side(partial(merge, peer)),
        }
        seconds = alternate(ROUNDS, sides)
        for table in (merged, upserted, peer):
            found = len(table.search().select(["id"]).to_arrow())
            check(found == len(batches) * size, "rows are missing after the merges")
    peer.close_rte_writers()
    ratio = median(seconds["LanceDB"]) / median(seconds["Upwell"])
    run.judge(f"merge_insert of {size:,}", latencies(seconds), ratio, at_least=3)


def from_many_threads(run: Run) -> None:
    positions, each = itertools.count(), run.size(100, least=10)
    with upwell.connect(run.scratch / "threads") as db, ThreadPoolExecutor(THREADS) as threads:
        table = db.create_table("t", schema=stream_rows.schema(), primary_key="id")

        def rate(write: Callable[[pa.Table], object]) -> list[float]:
            shares = [
                [stream_rows.batch(next(positions), 1) for _ in range(each)] for _ in range(THREADS)
            ]
            seconds = timed(lambda: list(threads.map(partial(time_each, write), shares)))
            return [THREADS * each / seconds]

        sides = {
            "merge_insert": lambda: rate(partial(merge, table)),
            "upsert": lambda: rate(table.upsert),
        }
        rates = alternate(ROUNDS, sides)
        check(len(table) == next(positions), "rows are missing after concurrent merges")
    figures = ", ".join(f"{name} {median(each):,.0f} rows/s" for name, each in rates.items())
    ratio = median(rates["merge_insert"]) / median(rates["upsert"])
    run.judge(f"{THREADS} threads, one row, sync", figures, ratio, at_least=0.8)


def merges(run: Run) -> None:
    heading("merge_insert from Python, against LanceDB's on its LSM path and against upsert")
    for size, each in ((1, 150), (100, 50), (1_000, 15)):
        against_lancedb(run, size, run.size(each, least=3))
    from_many_threads(run)
