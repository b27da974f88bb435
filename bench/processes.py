"""One-row writes from several processes at once, on a disk and on a distant S3."""

import itertools
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from threading import Barrier
from typing import Any

import upwell
from bench import delay_proxy, s3, stream_rows
from bench.harness import Run, alternate, check, duration, heading, latency, median

PROCESSES = 4
S3_THREADS = 8
S3_DELAY_SECONDS = 0.03
LANE_ROWS = 1_000_000  # Each thread of each turn has so many positions to itself: its lane.

Write = Callable[[int], object]  # Commits the row of a position.
Writer = Callable[[], AbstractContextManager[Write]]  # Opens the table, in the process that writes.


@contextmanager
def upserting(folder: str, name: str, storage: s3.Storage | None) -> Iterator[Write]:
    (row,) = stream_rows.batch(0, 1).to_pylist()
    with upwell.connect(folder, durability="sync", storage_options=storage) as db:
        table = db.open_table(name)
        yield lambda position: table.upsert({**row, "id": stream_rows.key(position)})


@contextmanager
def incrementing(folder: str, name: str) -> Iterator[Write]:
    with upwell.connect(folder, durability="sync") as db:
        table = db.open_table(name)
        yield lambda _: table.update("id = 0", values_sql={"v": "v + 1"})


@contextmanager
def merging_in_lancedb(folder: str, name: str) -> Iterator[Write]:
    import lancedb

    table = lancedb.connect(folder).open_table(name)

    def write(position: int) -> None:
        merge = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
        merge.execute(stream_rows.batch(position, 1))

    yield write


def write_for(
    seconds: float, writer: Writer, lanes: list[int], start: Barrier
) -> tuple[list[float], int]:
    """One process's turn, with a thread for each lane, after one write that is not timed.

    Gives the time that each write took, and how many of them ended within the turn.
    """
    with writer() as write, ThreadPoolExecutor(len(lanes)) as threads:
        write(lanes[0] * LANE_ROWS)
        start.wait()
        end = time.perf_counter() + seconds

        def fill(lane: int) -> list[float]:
            waits: list[float] = []
            now = time.perf_counter()
            while now < end:
                write(lane * LANE_ROWS + 1 + len(waits))
                started, now = now, time.perf_counter()
                waits.append(now - started)
            return waits

        filled = list(threads.map(fill, lanes))
        start.wait()  # Closing a table is work too, which must not slow the others.
    return list(itertools.chain(*filled)), sum(len(waits[:-1]) for waits in filled)


@dataclass
class Load:
    """Some processes that write one table, and what they have done in all their turns."""

    writer: Writer
    processes: int
    threads: int = 1
    writes: int = 0
    waits: list[float] = field(default_factory=list)
    shares: list[list[float]] = field(default_factory=list)  # Of each turn, by process.
    rate: float = 0

    def figures(self) -> str:
        return f"{self.rate:,.0f}/s, each in {latency(self.waits)}"

    def least_share(self) -> float:
        return min(map(min, self.shares))

    def fairness(self) -> str:
        shares = " ".join(f"{share:.0%}" for share in min(self.shares, key=min))
        return f"{shares} in the least even turn, longest wait {duration(max(self.waits))}"


def measure(rounds: int, seconds: float, *loads: Load) -> None:
    spawning, lanes = multiprocessing.get_context("spawn"), itertools.count()
    with spawning.Manager() as manager, spawning.Pool(PROCESSES) as pool:

        def turn(load: Load) -> list[float]:
            start = manager.Barrier(load.processes, timeout=120)
            jobs = [
                (seconds, load.writer, list(itertools.islice(lanes, load.threads)), start)
                for _ in range(load.processes)
            ]
            waits, counts = zip(*pool.starmap(write_for, jobs, chunksize=1), strict=True)
            load.writes += load.processes + sum(map(len, waits))
            load.waits.extend(itertools.chain(*waits))
            load.shares.append([count / max(sum(counts), 1) for count in counts])
            return [sum(counts) / seconds]

        rates = alternate(rounds, {n: partial(turn, load) for n, load in enumerate(loads)})
    for number, load in enumerate(loads):
        load.rate = median(rates[number])


def compare_upserts(run: Run, seconds: float) -> None:
    import lancedb

    folder, schema = str(run.scratch), stream_rows.schema()
    one = Load(partial(upserting, folder, "one", None), 1)
    many = Load(partial(upserting, folder, "many", None), PROCESSES)
    peer = Load(partial(merging_in_lancedb, folder, "peer"), PROCESSES)
    lancedb.connect(folder).create_table("peer", schema=schema)
    with upwell.connect(folder) as db:
        for name in ("one", "many"):
            db.create_table(name, schema=schema, primary_key="id").close()
        measure(4, seconds, one, many, peer)
        for name, load in (("one", one), ("many", many)):
            check(len(db.open_table(name)) == load.writes, "rows are missing after the upserts")
    found = lancedb.connect(folder).open_table("peer").count_rows()
    check(found == peer.writes, "rows are missing after LanceDB's merges")
    run.note("upserts from one process", one.figures())
    run.judge(f"upserts from {PROCESSES}", many.figures(), many.rate / one.rate, at_least=2)
    run.note("their shares", many.fairness())
    name = f"LanceDB's merge_insert from {PROCESSES}"
    run.judge(name, peer.figures(), many.rate / peer.rate, at_least=20)


def compare_updates(run: Run, seconds: float) -> None:
    folder = str(run.scratch)
    loads = {
        f"counter-{count}": Load(partial(incrementing, folder, f"counter-{count}"), count)
        for count in (1, PROCESSES)
    }
    with upwell.connect(folder) as db:
        for name in loads:
            db.create_table(name, [{"id": 0, "v": 0}], primary_key="id").close()
        measure(4, seconds, *loads.values())
        for name, load in loads.items():
            check(db.open_table(name).get(0) == {"id": 0, "v": load.writes}, "the count is wrong")
            run.note(f"v = v + 1 in one row, from {load.processes}", load.figures())


def local_writers(run: Run) -> None:
    heading("One-row sync writes to one shard from several processes (from Python)")
    compare_upserts(run, max(run.scale, 0.3))
    compare_updates(run, max(run.scale / 2, 0.2))


def s3_writers(run: Run) -> None:
    heading(f"One-row upserts to MinIO, with {duration(S3_DELAY_SECONDS)} added to each request")
    with (
        s3.serving(run) as (server, direct),
        delay_proxy.running(server.port, S3_DELAY_SECONDS) as proxy,
        upwell.connect(s3.FOLDER, storage_options=direct) as db,
    ):
        distant = direct | server.storage_options(proxy.port)

        def create(name: str, processes: int, threads: int, spec: Any = None) -> Load:
            schema = stream_rows.schema()
            db.create_table(name, schema=schema, primary_key="id", write_spec=spec).close()
            return Load(partial(upserting, s3.FOLDER, name, distant), processes, threads)

        loads = {
            "one": create("one", 1, 1),
            "many": create("many", PROCESSES, S3_THREADS),
            "spread": create("spread", PROCESSES, S3_THREADS, upwell.LsmWriteSpec.bucket("id", 16)),
        }
        measure(run.size(2), max(8 * run.scale, 1), *loads.values())
        for name, load in loads.items():
            check(len(db.open_table(name)) == load.writes, "rows are missing on S3")
    one, many, spread = loads.values()
    check(min(one.waits) >= S3_DELAY_SECONDS, "a commit was quicker than the added delay")
    run.note("one thread", one.figures())
    name = f"{PROCESSES} processes of {S3_THREADS} threads"
    run.judge(name, many.figures(), many.rate / one.rate, at_least=10)
    # A process counts as starved if it gets less than half of an even share.
    run.judge("their shares", many.fairness(), many.least_share() * PROCESSES, at_least=0.5)
    run.note("the same on 16 buckets", f"{spread.figures()} | {spread.rate / one.rate:.2f}x")
    run.note("their shares", spread.fairness())
