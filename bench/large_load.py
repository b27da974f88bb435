"""Streams a large set into a new table while other threads search it, and times both."""

import itertools
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bench import loops
from bench.harness import Run, check, duration, median
from bench.large_sets import LargeSet, word_runs
from bench.large_tables import create, rows_of, settle
from bench.library import Table
from bench.vector_sets import in_batches

SEARCHES_PER_SECOND = 20
WORDS = 5
AFTER_SECONDS = 5  # The p99 covers the load and this much more.
IDLE_SECONDS = 3
NEAR_SETTLED = 3  # Times the settled median.


class Sample(NamedTuple):
    due: float
    ended: float
    seconds: float  # Of the search itself.
    delay: float  # For which the searches before it ran past its due time.


class Searcher:
    """Makes searches at a steady pace, on the thread that calls `run`."""

    def __init__(self, table: Table, shapes: Sequence[dict[str, Any]]) -> None:
        self.searches = [loops.Searches(table, [shape]) for shape in shapes]
        self.samples: list[Sample] = []
        self.processor_seconds = 0.0

    def run(self, start: float, stop: threading.Event) -> None:
        ended = start
        for number, search in enumerate(itertools.cycle(self.searches)):
            due = start + number / SEARCHES_PER_SECOND
            if stop.wait(max(0, due - time.perf_counter())):
                return
            (seconds,), delay = search.times(), max(0, ended - due)
            ended = time.perf_counter()
            self.samples.append(Sample(due, ended, seconds, delay))
            self.processor_seconds = time.thread_time()

    def latencies(self, until: float) -> list[float]:
        return [sample.delay + sample.seconds for sample in self.samples if sample.due <= until]

    def settled_seconds(self, since: float) -> float:
        return median([sample.seconds for sample in self.samples if sample.ended >= since])

    def last_slow(self, limit: float) -> float:
        """When the last search ended that was slow, as were most of the ten on either side."""
        seconds, side = [sample.seconds for sample in self.samples], SEARCHES_PER_SECOND // 2
        for at in reversed(range(len(seconds))):
            if min(seconds[at], median(seconds[max(0, at - side) : at + side + 1])) > limit:
                return self.samples[at].ended
        return 0


@dataclass
class Load:
    """Seconds from the first write on."""

    acknowledged: float
    searchable: float  # Every row is in, and each kind of search stays near its settled speed.
    settled: float
    latencies: dict[str, list[float]]  # By the kind of search.
    settled_medians: dict[str, float]

    def __str__(self) -> str:
        return (
            f"acknowledged in {duration(self.acknowledged)}, within {NEAR_SETTLED}x of settled "
            f"speed in {duration(self.searchable)}, settled in {duration(self.settled)}"
        )


def stream_in(table: Table, data: LargeSet) -> Load:
    rows, stop = rows_of(data), threading.Event()
    searchers = {"vector": Searcher(table, [{"near": near} for near in data.queries])}
    if data.texts is not None:
        searchers["text"] = Searcher(table, [{"text": run} for run in word_runs(data, WORDS)])

    def upkeep_seconds() -> float:
        return time.process_time() - sum(one.processor_seconds for one in searchers.values())

    with ThreadPoolExecutor(len(searchers)) as threads:
        start = time.perf_counter()
        running = [threads.submit(one.run, start, stop) for one in searchers.values()]
        try:
            in_batches(table.upsert, rows)
            acknowledged = time.perf_counter()
            settled = settle(table, IDLE_SECONDS, upkeep_seconds)
            until = acknowledged + AFTER_SECONDS
            for searcher, thread in zip(searchers.values(), running, strict=True):
                while not thread.done() and not any(s.due > until for s in searcher.samples[-1:]):
                    time.sleep(0.1)
        finally:
            stop.set()
        for thread in running:
            thread.result()
    check(table.count() == len(rows), "the table lacks rows")
    medians = {kind: one.settled_seconds(settled) for kind, one in searchers.items()}
    slow = [one.last_slow(NEAR_SETTLED * medians[kind]) for kind, one in searchers.items()]
    latencies = {kind: one.latencies(until) for kind, one in searchers.items()}
    searchable = max(acknowledged, *slow)
    return Load(acknowledged - start, searchable - start, settled - start, latencies, medians)


@contextmanager
def loading(run: Run, path: Path, data: LargeSet, **options: Any) -> Iterator[tuple[Table, Load]]:
    """The handle that loaded a new table, once it has settled."""
    with create(path, data, **options) as table:
        load = stream_in(table, data)
        run.note(f"Upwell's load of {len(data.vectors):,}", str(load))
        yield table, load


def shared_path(run: Run, data: LargeSet) -> Path:
    return run.shared / f"{data.label}.lance"


def loaded(run: Run, data: LargeSet) -> Path:
    """The table that an earlier section left, or else one that is loaded now for later ones too."""
    path = shared_path(run, data)
    if not path.exists():
        with loading(run, path, data):
            pass
    return path
