"""Real processes that write one table at once, and the cases that run on a disk and on S3 alike."""

import contextlib
import multiprocessing
import os
import random
import signal
import time
from dataclasses import dataclass
from datetime import timedelta

import upwell

WRITERS = 4
TIMEOUT_SECONDS = 120
SCHEMA = "id int64, v int64"
COUNTER = -1  # The key of a row that only updates change.
KEYS = range(40)  # Those that writers race for.
LANE_KEYS = 1_000_000

# A fork of the test's own process would inherit its threads' locks, and a new Python is slow.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["pyarrow"])


@dataclass(frozen=True)
class Place:
    folder: str
    storage: dict | None = None

    def connect(self, **options):
        return upwell.connect(self.folder, storage_options=self.storage, **options)

    def create(self, rows, buckets=None, schema=SCHEMA):
        """With small memtables, so that the writers also flush and compact."""
        specs = upwell.LsmWriteSpec
        spec = specs.bucket("id", buckets) if buckets else specs.unsharded()
        spec = spec.with_writer_config_defaults({"max_memtable_batches": "32"})
        db = self.connect()
        with db.create_table("t", schema=schema, primary_key="id", write_spec=spec) as table:
            if rows:
                table.upsert(rows)

    def open(self, **options):
        return self.connect(**options).open_table("t")

    def rows(self):
        with self.open(read_only=True) as table:
            return sorted(table.query().to_list(), key=lambda row: row["id"])


def wait_until(holds):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not holds():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def _take_part(work, place, options, writer, barrier, arguments, results):
    try:
        with place.open(**options) as table:
            barrier.wait()
            result = work(table, writer, barrier, *arguments)
    except BaseException:
        barrier.abort()
        raise
    results.send(result)


def together(work, place, *arguments, **options):
    """What `work(table, writer, barrier, *arguments)` returns in each of several processes.

    Each imports the module of `work`, which therefore must not be one that imports LanceDB.
    """
    barrier = processes.Barrier(WRITERS, timeout=TIMEOUT_SECONDS)
    with contextlib.ExitStack() as stack:
        pipes = []
        for writer in range(WRITERS):
            pipe, results = processes.Pipe(duplex=False)
            given = work, place, options, writer, barrier, arguments, results
            process = processes.Process(target=_take_part, args=given)
            with results:
                process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            pipes.append(stack.enter_context(pipe))
        wait_until(lambda: all(pipe.poll() for pipe in pipes))
        return [pipe.recv() for pipe in pipes]  # EOFError if one failed; its output says why.


def race(table, writer, barrier, condition):
    """The keys that this writer won: by inserting them, or with a condition by replacing them."""
    won = []
    for key in KEYS:
        merge = table.merge_insert("id")
        if condition:
            merge = merge.when_matched_update_all(where=condition)
        else:
            merge = merge.when_not_matched_insert_all()
        barrier.wait()
        result = merge.execute([{"id": key, "v": writer}])
        won += [key] * (result.num_inserted_rows + result.num_updated_rows)
    return won


def fill_own_column(table, writer, barrier):
    inserted = []
    for key in KEYS:
        barrier.wait()
        inserted += [key] * table.upsert({"id": key, f"c{writer}": key}, partial=True).inserted
    return inserted


def _add(table, writer, barrier, where, times):
    return {table.update(where, values_sql={"v": "v + 1"}).rows_updated for _ in range(times)}


def check_additions(place, times, buckets=None, **options):
    """On buckets, each update covers rows of several shards."""
    count = 2 * buckets if buckets else 1
    place.create([{"id": key, "v": 0} for key in range(count)], buckets)
    where = "v >= 0" if buckets else "id = 0"
    assert together(_add, place, where, times, **options) == [{count}] * WRITERS
    assert place.rows() == [{"id": key, "v": WRITERS * times} for key in range(count)]


def _write_steps(place, lane, steps, finish):
    """A step inserts a row, and adds 1 to the counter, which would show a write that came twice."""
    with place.open() as table:
        while not finish.value:
            row = {"id": lane * LANE_KEYS + steps.value, "v": steps.value}
            table.upsert(row, durability=random.choice(["os", "sync"]))
            assert table.update(f"id = {COUNTER}", values_sql={"v": "v + 1"}).rows_updated == 1
            steps.value += 1


class Writer:
    """A process that writes until it is told to finish. What it shares with the test has no lock,
    so that it may be killed or stopped anywhere."""

    def __init__(self, place, lane):
        self.steps, self.finish = processes.RawValue("q"), processes.RawValue("b")
        self.killed = False
        given = place, lane, self.steps, self.finish
        self.process = processes.Process(target=_write_steps, args=given)
        self.process.start()

    def signal(self, number):
        assert self.process.is_alive(), "a writer failed"
        os.kill(self.process.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.join()
        self.killed = True


class Crowd(contextlib.ExitStack):
    def __init__(self, place, buckets):
        super().__init__()
        place.create([{"id": COUNTER, "v": 0}], buckets)
        self.place, self.writers = place, []

    def start(self, count):
        for _ in range(count):
            self.writers.append(writer := Writer(self.place, len(self.writers)))
            self.callback(writer.process.join)
            self.callback(writer.process.kill)

    def living(self):
        return [writer for writer in self.writers if not writer.killed]

    def await_steps(self, more, but=None):
        wanted = {each: each.steps.value + more for each in self.living() if each is not but}

        def done():
            assert all(each.process.is_alive() for each in wanted), "a writer failed"
            return all(each.steps.value >= steps for each, steps in wanted.items())

        wait_until(done)

    def finish_and_check(self):
        for writer in self.living():
            writer.finish.value = True
        for writer in self.living():
            writer.process.join(TIMEOUT_SECONDS)
            assert writer.process.exitcode == 0
        counter, *rows = self.place.rows()
        unfinished = 0  # Steps whose writer was killed after it had inserted the row.
        for lane, writer in enumerate(self.writers):
            found = [row for row in rows if row["id"] // LANE_KEYS == lane]
            assert found == [{"id": lane * LANE_KEYS + n, "v": n} for n in range(len(found))]
            assert 0 <= len(found) - writer.steps.value <= writer.killed
            unfinished += len(found) - writer.steps.value
        assert len(rows) - unfinished <= counter["v"] <= len(rows)
        report = upwell.verify(f"{self.place.folder}/t.lance", storage_options=self.place.storage)
        assert report["damage"] == []


def check_kills(place, kills, buckets=None):
    with Crowd(place, buckets) as crowd:
        crowd.start(WRITERS)
        for _ in range(kills):
            crowd.await_steps(2)
            time.sleep(random.uniform(0, 0.02))
            random.choice(crowd.living()).kill()
            crowd.await_steps(2)
            crowd.start(1)
        crowd.await_steps(2)
        crowd.finish_and_check()


def check_stops(place, stops, buckets=None, entries_stay_seconds=0):
    """The stopped writer wakes to find that the log around its position has been removed."""
    with Crowd(place, buckets) as crowd, place.open() as table:
        crowd.start(WRITERS)
        for _ in range(stops):
            crowd.await_steps(2)
            time.sleep(random.uniform(0, 0.02))
            stopped = random.choice(crowd.living())
            stopped.signal(signal.SIGSTOP)
            crowd.await_steps(3, but=stopped)
            table.checkpoint_lsm()
            time.sleep(entries_stay_seconds)
            table.gc(timedelta(0))
            stopped.signal(signal.SIGCONT)
        crowd.await_steps(2)
        crowd.finish_and_check()
