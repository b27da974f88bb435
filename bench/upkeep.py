"""A long merge of fragments beside a column change, and beside another tool's commits."""

import itertools
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import lance
import numpy as np

import upwell
from bench import real_data
from bench.harness import Run, alternate, check, duration, heading, median, timed

FRAGMENTS = 8
ROUNDS = 3
RIVAL_PAUSE_SECONDS = 1.0
HEAD_START_SECONDS = 0.3


def open_copy(run: Run, name: str) -> upwell.Table:
    """The prepared table, under a new name. Nothing happens to it unasked."""
    shutil.copytree(run.scratch / "prepared.lance", run.scratch / f"{name}.lance")
    return upwell.connect(run.scratch, manual_maintenance=True, durability="os").open_table(name)


def prepare(run: Run, rows: int) -> None:
    with upwell.connect(run.scratch, manual_maintenance=True) as db:
        parts = np.array_split(np.arange(rows), FRAGMENTS)
        table = db.create_table("prepared", real_data.catalogue(parts[0]), primary_key="id")
        table.create_index(vector_column_name="image")
        table.create_fts_index("about")
        for keys in parts[1:]:
            table.upsert(real_data.catalogue(keys))
            table.checkpoint_lsm()
        table.wait_for_index([index.name for index in table.list_indices()])


def repeat_until(stop: threading.Event, pause: float, step: Callable[[], object]) -> list[float]:
    seconds = [timed(step)]
    while not stop.wait(pause):
        seconds.append(timed(step))
    return seconds


def check_merged(table: upwell.Table, rows: int) -> None:
    sizes = table.stats()["base"]["fragment_rows"]
    check(max(sizes) > 2 * rows / FRAGMENTS, "the merge was not committed")


def beside_a_column_change(run: Run, rows: int) -> None:
    names, row = map(str, itertools.count()), real_data.catalogue(np.arange(1))

    def add_column(table: upwell.Table) -> None:
        table.add_columns({"gross": "price * 1.2"})

    def alone() -> list[float]:
        with open_copy(run, next(names)) as table:
            table.upsert(row)  # So that the change has a row to checkpoint, as on the other side.
            return [timed(partial(add_column, table))]

    def slowest_upsert() -> list[float]:
        stop = threading.Event()
        with open_copy(run, next(names)) as table, ThreadPoolExecutor(2) as threads:
            table.upsert(row)
            merging = threads.submit(table.optimize)
            writing = threads.submit(repeat_until, stop, 0.001, partial(table.upsert, row))
            try:
                time.sleep(HEAD_START_SECONDS * run.scale)
                add_column(table)
                check(not merging.done(), "the merge ended before the column change")
                merging.result()
            finally:
                stop.set()
            check_merged(table, rows)
            check(table.count_rows("gross = price * 1.2") >= rows - 1, "rows lack the new column")
            return [max(writing.result())]

    seconds = alternate(ROUNDS, {"upsert": slowest_upsert, "change": alone})
    slowest, change = median(seconds["upsert"]), median(seconds["change"])
    figures = f"{duration(slowest)}, the column change alone {duration(change)}"
    run.judge("slowest upsert during both", figures, slowest / change, at_most=10)


def delete_a_row(path: Path, keys: "itertools.count[int]") -> None:
    lance.dataset(path).delete(f"id = {next(keys)}")


def beside_a_rival(run: Run, rows: int) -> None:
    names = (f"r{n}" for n in itertools.count())

    def alone() -> list[float]:
        with open_copy(run, next(names)) as table:
            seconds = timed(table.optimize)
            check_merged(table, rows)
        return [seconds]

    def contested() -> list[float]:
        name, stop = next(names), threading.Event()
        commit = partial(delete_a_row, run.scratch / f"{name}.lance", itertools.count(0, 997))
        with open_copy(run, name) as table, ThreadPoolExecutor(1) as threads:
            rival = threads.submit(repeat_until, stop, RIVAL_PAUSE_SECONDS * run.scale, commit)
            try:
                seconds = timed(table.optimize)
            finally:
                stop.set()
            commits = len(rival.result())
            check(commits > 1, "the rival made no commit during the merge")
            check_merged(table, rows)
            check(table.count_rows() == rows - commits, "the merge undid the rival's deletions")
        return [seconds]

    seconds = alternate(ROUNDS, {"contested": contested, "alone": alone})
    slower, usual = median(seconds["contested"]), median(seconds["alone"])
    figures = f"{duration(slower)}, alone {duration(usual)}"
    run.judge("merge beside pylance's commits", figures, slower / usual, at_most=1.5)


def long_merges(run: Run) -> None:
    rows = run.size(60_000)
    heading(f"Merging {FRAGMENTS} fragments of {rows:,} rows in all, with vector and text indexes")
    prepare(run, rows)
    beside_a_column_change(run, rows)
    beside_a_rival(run, rows)
