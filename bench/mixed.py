"""Searches while another thread writes at a fixed rate, beside LanceDB.

Both threads keep to a timetable. Upwell's time runs from when a call was due, so a stall counts
against every call that it delays. LanceDB cannot always keep up, and its backlog would then measure
the length of the run, so it is charged only from when a call began.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from bench import real_data
from bench.harness import TOP, Run, check, duration, heading, in_new_process, latencies, p99
from bench.real_data import Numbers
from bench.sides import CLASSES, Side, open_side
from bench.text import word_pairs

ROWS_PER_SECOND = 2_000
BATCH = 100
DELETING = 10  # One batch in this many.

READS_PER_SECOND = {"Upwell": 200, "LanceDB": 16}
KINDS = ("lookup", "vector", "text", "hybrid")
WHERE = "price < 50"


@dataclass
class Outcome:
    idle: list[float]
    busy: list[float]
    rows_per_second: float


def keep_to_time(
    calls: Sequence[Callable[[], object]], per_second: float, with_delay: bool = True
) -> list[float]:
    started, seconds = time.perf_counter(), []
    for number, call in enumerate(calls):
        due = started + number / per_second
        if (early := due - time.perf_counter()) > 0:
            time.sleep(early)
        since = due if with_delay else time.perf_counter()
        call()
        seconds.append(time.perf_counter() - since)
    return seconds


def skewed_keys(random: np.random.Generator, rows: int, count: int) -> Numbers:
    """Half of the draws fall on an eighth of the keys."""
    return (random.random(count) ** 3 * rows).astype(np.int64)


def plan_reads(side: Side, base: pa.Table, count: int) -> list[Callable[[], pa.Table]]:
    keys = skewed_keys(np.random.default_rng(2), len(base), count).tolist()
    images = np.resize(real_data.query_images(count), (count, real_data.IMAGE_SIDE**2))
    texts = [" ".join(pair) for pair in word_pairs(base["about"].to_pylist(), count)]
    kinds: dict[str, Callable[[int], pa.Table]] = {
        "lookup": lambda n: side.get(keys[n]),
        "vector": lambda n: side.nearest(images[n], WHERE),
        "text": lambda n: side.best(texts[n], WHERE),
        "hybrid": lambda n: side.hybrid(images[n], texts[n], WHERE),
    }
    return [partial(kinds[KINDS[n % len(KINDS)]], n) for n in range(count)]


def plan_writes(side: Side, passing: Numbers, count: int) -> list[Callable[[], None]]:
    """Updates `passing`, which flags the keys that WHERE passes, to what it will be at the end."""
    random = np.random.default_rng(1)
    writes: list[Callable[[], None]] = []
    for number in range(1, count + 1):
        drawn = dict.fromkeys(skewed_keys(random, len(passing), 4 * BATCH).tolist())
        keys = np.array(list(drawn)[:BATCH])
        rows, deleting = real_data.catalogue(keys, edition=number), number % DELETING == 0
        passing[keys] = not deleting and rows["price"].to_numpy() < 50
        writes.append(partial(side.delete if deleting else side.upsert, rows))
    return writes


def take_turn(name: str, path: Path, rows: int, seconds: int) -> Outcome:
    base, pace = real_data.catalogue(np.arange(rows)), READS_PER_SECOND[name]
    with closing(open_side(name, path, base, indexed=True)) as side:
        passing = base["price"].to_numpy() < 50
        writes = plan_writes(side, passing, seconds * ROWS_PER_SECOND // BATCH)
        reads = plan_reads(side, base, seconds * pace)
        writes.pop(0)()  # It claims the shard.
        for warm in reads[:20]:
            warm()
        idle = keep_to_time(reads[: len(reads) // 3] if name == "Upwell" else [], pace)
        with ThreadPoolExecutor(1) as thread:
            writing = thread.submit(keep_to_time, writes, ROWS_PER_SECOND / BATCH)
            busy = keep_to_time(reads, pace, with_delay=name == "Upwell")
            lag = writing.result()[-1]
        keys = np.sort(side.keys(WHERE)["id"].to_numpy())
        check(np.array_equal(keys, np.flatnonzero(passing)), f"{name}'s rows after the writes")
        hits = side.nearest(real_data.query_images(1)[0], WHERE)["id"].to_numpy()
        check(name != "Upwell" or passing[hits].sum() == TOP, "a search's hits after the writes")
    return Outcome(idle, busy, ROWS_PER_SECOND * seconds / (seconds + lag))


def searches(seconds: list[float]) -> list[float]:
    return [one for number, one in enumerate(seconds) if number % len(KINDS)]


def mixed_workload(run: Run) -> None:
    rows, seconds = run.size(60_000), run.size(45, least=10)
    heading(f"{seconds} s of reads of {rows:,} rows, with {ROWS_PER_SECOND:,} written a second")
    outcomes = {
        name: in_new_process(take_turn, name, run.scratch / f"{name}.lance", rows, seconds)
        for name in CLASSES
    }
    rates = (f"{name} {outcome.rows_per_second:,.0f}" for name, outcome in outcomes.items())
    run.note("rows/s written", ", ".join(rates))
    for first, kind in enumerate(KINDS):
        run.note(kind, latencies({n: o.busy[first :: len(KINDS)] for n, o in outcomes.items()}))
    ours, theirs = (p99(searches(outcome.busy)) for outcome in outcomes.values())
    figures = f"Upwell {duration(ours)}, LanceDB {duration(theirs)}"
    run.judge("search p99", figures, theirs / ours, at_least=20)
    idle = p99(searches(outcomes["Upwell"].idle))
    run.judge("search p99, against idle", f"idle {duration(idle)}", ours / idle, at_most=3)
