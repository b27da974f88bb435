"""Synced commits: against what the file system charges for one, and from many threads at once."""

import itertools
import os

from bench import loops, stream_rows
from bench.harness import Run, alternate, check, heading, latencies, latency, median, timed
from bench.library import Table

THREADS = 16


def compare_with_a_file(run: Run, rows: int, commits: int) -> None:
    files = run.scratch / f"files-{rows}"
    files.mkdir()
    folder = os.open(files, os.O_DIRECTORY)
    positions, names = itertools.count(0, rows), map(str, itertools.count())
    with Table(run.scratch / f"commits-{rows}.lance", stream_rows.COLUMNS, "sync") as table:

        def commit() -> list[float]:
            with loops.imported([stream_rows.batch(next(positions), rows)]) as batches:
                return loops.upserts(table, batches)

        commit()
        size = max(entry.stat().st_size for entry in table.path.glob("_*mem_wal/*/wal/*"))
        content = os.urandom(size)
        sides = {"Upwell": commit, "file": lambda: [loops.publish(folder, next(names), content)]}
        seconds = alternate(commits, sides)
        check(table.count() == next(positions), "rows are missing after synced commits")
    os.close(folder)
    ratio = median(seconds["Upwell"]) / median(seconds["file"])
    run.judge(f"commit of {rows:,}, {size:,} bytes", latencies(seconds), ratio, at_most=1.2)


def sync_commits(run: Run) -> None:
    heading("A sync commit, against publishing a synced file of its size (both timed in C)")
    for rows, commits in ((1, 500), (100, 200), (1_000, 100)):
        compare_with_a_file(run, rows, run.size(commits, least=20))


def group_commits(run: Run) -> None:
    heading("One-row sync upserts from many threads (timed in C)")
    positions = itertools.count()
    waits: dict[int, list[float]] = {1: [], THREADS: []}
    with Table(run.scratch / "threads.lance", stream_rows.COLUMNS, "sync") as table:

        def rate(threads: int, each: int) -> list[float]:
            rows = [stream_rows.batch(next(positions), 1) for _ in range(threads * each)]
            with loops.imported(rows) as batches:
                seconds = timed(
                    lambda: waits[threads].extend(loops.upserts(table, batches, threads))
                )
            return [len(rows) / seconds]

        each = run.size(150, least=40)
        rates = alternate(5, {"one": lambda: rate(1, each), "all": lambda: rate(THREADS, each)})
        check(table.count() == next(positions), "rows are missing after concurrent commits")
    one, many = median(rates["one"]), median(rates["all"])
    run.note("one thread", f"{one:,.0f} rows/s, each in {latency(waits[1])}")
    figures = f"{many:,.0f} rows/s, each in {latency(waits[THREADS])}"
    run.judge(f"{THREADS} threads", figures, many / one, at_least=5)
