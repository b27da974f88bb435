"""What ten and a hundred times the rows cost, and the size of the library."""

import os
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from bench import loops, stream_rows
from bench.harness import Run, alternate, check, duration, heading, median, timed
from bench.library import RELEASE, Table

BATCH = stream_rows.LARGEST_BATCH
CHANGED_ROWS = 10_000


def load(path: Path, rows: int) -> float:
    """The time for each row, with the flush. Afterwards the table is left to settle."""
    os.sync()
    with Table(path, stream_rows.COLUMNS) as table:

        def stream() -> None:
            for first in range(0, rows, BATCH):
                table.upsert(stream_rows.batch(first, BATCH))
            table.upkeep("flush")

        seconds = timed(stream)
        table.upkeep("checkpoint")
        table.upkeep("maintain")
        check(table.count() == rows, "rows are missing after ingest")
    return seconds / rows


def warm(path: Path) -> None:
    """The system may drop part of a large table from its cache while the table loads."""
    for file in filter(Path.is_file, path.rglob("*")):
        with file.open("rb", buffering=0) as opened:
            while opened.read(1 << 22):
                pass


def open_and_get(path: Path, rows: int, random: np.random.Generator) -> list[float]:
    key = stream_rows.keys(random.integers(rows, size=1))
    opened: list[Table] = []
    seconds = timed(lambda: opened.append(Table(path)))
    with opened[0] as table:
        return [seconds + loops.gets(table, key)]


def compact(table: Table, rows: int, random: np.random.Generator) -> list[float]:
    """Of one generation that overwrites keys from all over the table."""
    for _ in range(CHANGED_ROWS // BATCH):
        batch = stream_rows.batch(0, BATCH)
        table.upsert(batch.set_column(0, "id", [stream_rows.keys(random.choice(rows, BATCH))]))
    table.upkeep("flush")
    return [timed(partial(table.upkeep, "compact"))]


def growth(run: Run) -> None:
    small, middle, large = (run.size(100) * BATCH * times for times in (1, 10, 100))
    heading(f"Tables of {small:,}, {middle:,} and {large:,} rows")
    paths = {rows: run.scratch / f"{rows}.lance" for rows in (small, middle, large)}
    random = np.random.default_rng(1)

    def judge(name: str, seconds: dict[int, list[float]], at_most: float) -> None:
        figures = ", ".join(f"{duration(median(one))} at {rows:,}" for rows, one in seconds.items())
        fewer, more = map(median, seconds.values())
        run.judge(name, figures, more / fewer, at_most=at_most)

    loads = {rows: [load(path, rows)] for rows, path in paths.items()}
    judge("ingest of a row", {rows: loads[rows] for rows in (middle, large)}, 1.5)
    os.sync()
    for path in paths.values():
        warm(path)
    turns = {rows: partial(open_and_get, paths[rows], rows, random) for rows in (small, large)}
    judge("open and first lookup", alternate(50, turns), 2)

    with ExitStack() as stack:
        tables = {
            rows: stack.enter_context(Table(paths[rows], manual_maintenance=True))
            for rows in (middle, large)
        }

        def look_up(rows: int) -> list[float]:
            return [loops.gets(tables[rows], stream_rows.keys(random.integers(rows, size=100_000)))]

        for rows, table in tables.items():
            table.upsert(stream_rows.batch(0, 1))  # It is then the writer's handle.
            loops.gets(table, stream_rows.keys(np.arange(0, rows, 5)))  # Touches every page.
        judge("lookup", alternate(5, {rows: partial(look_up, rows) for rows in tables}), 1.5)
        turns = {rows: partial(compact, table, rows, random) for rows, table in tables.items()}
        judge(f"compacting {CHANGED_ROWS:,} rows", alternate(5, turns), 2)


def library_size(run: Run) -> None:
    heading("The shared library, without the system's libraries that it uses")
    stripped = run.scratch / "libupwell.so"
    subprocess.run(["strip", "-o", stripped, RELEASE / stripped.name], check=True)
    built, size = (
        (folder / stripped.name).stat().st_size / 1e6 for folder in (RELEASE, run.scratch)
    )
    run.judge("stripped", f"{built:.2f} MB with symbols", size, at_most=3, unit=" MB")
