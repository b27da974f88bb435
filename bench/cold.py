"""A new process's first query of a table on S3, with an empty cache and 30 ms for each request."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from bench import cold_tables, delay_proxy, s3
from bench.cold_client import Ask
from bench.cold_tables import ENTRIES, SSTABLES, Tuning
from bench.delay_proxy import Proxy, Request, round_trips
from bench.harness import BUILD, TOP, Run, alternate, check, duration, heading, median, megabytes
from bench.kept import kept
from bench.large_load import WORDS
from bench.large_sets import MILLION, LargeSet, sift_set, text_set, word_runs
from bench.large_truth import Truth
from bench.minio_server import Minio

DELAY_SECONDS = 0.03
KINDS = ("key", "vector", "text")
ROUNDS = 9
LANCE_BITS = (5, 1)  # Its default, and the fewest bytes.
MANY_THREADS = 32  # For LANCE_CPU_THREADS, whose default suits computing rather than waiting.


@dataclass
class Side:
    program: str  # Upwell or LanceDB.
    table: str
    data: LargeSet
    tuning: Tuning = field(default_factory=dict)
    threads: int | None = None  # LANCE_CPU_THREADS.


@dataclass
class Sample:
    started: float
    answered: float
    requests: list[Request]  # Those that began before the answer.
    later: list[Request]

    @property
    def seconds(self) -> float:
        return self.answered - self.started

    @property
    def size(self) -> int:
        return sum(request.size for request in self.requests)

    def print_timeline(self) -> None:
        print(f"    {'from ms':>8} {'to ms':>8} {'bytes':>11}  request")
        for one in [*self.requests, None, *self.later]:
            if not one:
                print(f"    {self.seconds * 1e3:8.1f} {'':>20}  the answer")
                continue
            start, end = ((moment - self.started) * 1e3 for moment in (one.started, one.ended))
            what = f"{one.method} {one.status} {one.path.split('.lance', 1)[-1]} {one.range}"
            print(f"    {start:8.1f} {end:8.1f} {one.size:11,}  {what}")


def question(data: LargeSet, kind: str, number: int) -> Any:
    if kind == "key":
        return int(len(data.vectors) * ((number + 1) * 0.618 % 1))
    return data.queries[number].tolist() if kind == "vector" else word_runs(data, WORDS)[number]


def check_answer(data: LargeSet, ask: Ask, answer: dict[str, Any]) -> None:
    assert data.texts is not None
    keys = answer["id"]
    right = keys == [ask.given] if ask.kind == "key" else len(set(keys)) == len(keys) > 0
    check(right and (ask.kind != "vector" or len(keys) == TOP), f"{ask.side}'s {ask.kind} query")
    check(answer["body"] == [data.texts[key].as_py() for key in keys], f"{ask.side}'s texts")
    check(not answer["imported"], f"{ask.side}'s time includes importing {answer['imported']}")


@dataclass
class Site:
    """MinIO, both directly and through the proxy."""

    run: Run
    server: Minio
    direct: s3.Storage
    proxy: Proxy

    def first_query(self, side: Side, kind: str, number: int) -> Sample:
        cache, storage = (
            self.run.scratch / "new-cache",
            self.server.storage_options(self.proxy.port),
        )
        if side.program == "Upwell":
            storage["cache_directory"] = str(cache)
        given = question(side.data, kind, number)
        ask = Ask(side.program, s3.FOLDER, side.table, storage, kind, given, side.tuning)
        threads = {"LANCE_CPU_THREADS": str(side.threads)} if side.threads else {}
        output = subprocess.check_output(
            [sys.executable, "-m", "bench.cold_client"],
            input=json.dumps(asdict(ask)).encode(),
            cwd=BUILD.parent,
            env=os.environ | threads,
        )
        shutil.rmtree(cache, ignore_errors=True)
        time.sleep(2 * DELAY_SECONDS)  # For any request that the proxy still holds.
        answer, requests = json.loads(output), self.proxy.take_requests()
        check_answer(side.data, ask, answer)
        for one in requests:
            check(one.method in ("GET", "HEAD"), f"{ask.side}'s query sent {one.method} {one.path}")
        before = sum(one.started < answer["answered"] for one in requests)
        return Sample(answer["started"], answer["answered"], requests[:before], requests[before:])

    def measure(self, sides: Mapping[str, Side], kind: str) -> dict[str, list[Sample]]:
        """Each round has another query."""

        def turn(side: Side, numbers: Iterator[int]) -> list[Sample]:
            return [self.first_query(side, kind, next(numbers))]

        turns = {name: partial(turn, side, itertools.count()) for name, side in sides.items()}
        samples = alternate(self.run.size(ROUNDS), turns)
        for name, some in samples.items():
            requests = median([len(one.requests) for one in some])
            trips = median([round_trips(one.requests) for one in some])
            figures = f"{requests:g} requests in {trips:g} round trips, {megabytes(size(some))}"
            self.run.note(f"{kind}: {name}", f"{duration(seconds(some))}, {figures}")
            if self.run.timeline is not None and self.run.timeline in f"{kind}: {name}":
                sorted(some, key=lambda one: one.seconds)[len(some) // 2].print_timeline()
        return samples

    def upwell(self, local: Path, name: str, truth: Truth, fresh: bool = False) -> Side:
        cold_tables.upload(self.server, local, name)
        if fresh:
            cold_tables.add_fresh_rows(self.direct, name, truth.data)
        tuning, recall = cold_tables.tune_upwell(self.run, self.direct, name, truth)
        self.run.note(f"recall: Upwell, {name}", f"{recall:.3f}, with {described(tuning)}")
        return Side("Upwell", name, truth.data, tuning)

    def tune_lancedb(self, truth: Truth, to: Path) -> None:
        """Writes down the index and settings that reach the recall and are quickest from cold."""

        def trial(side: Side) -> float:
            numbers = range(self.run.size(3))
            return seconds([self.first_query(side, "vector", number) for number in numbers])

        found = []
        for bits in LANCE_BITS:
            local, name = cold_tables.lancedb_table(truth.data, bits), f"trial-{bits}"
            cold_tables.upload(self.server, local, name)
            for tuning, recall in cold_tables.lancedb_tunings(local, truth):
                found.append(
                    (Side("LanceDB", name, truth.data, tuning, MANY_THREADS), bits, recall)
                )
        best, bits, recall = min(found, key=lambda one: trial(one[0]))
        best = min(best, replace(best, threads=None), key=trial)
        to.write_text(json.dumps([bits, best.tuning, best.threads, recall]))

    def lancedb(self, truth: Truth) -> Side:
        choice = kept(f"{truth.data.label}-lancedb-cold.json", partial(self.tune_lancedb, truth))
        bits, tuning, threads, recall = json.loads(choice.read_text())
        cold_tables.upload(self.server, cold_tables.lancedb_table(truth.data, bits), "lancedb")
        settings = {"num_bits": bits, **tuning, "LANCE_CPU_THREADS": threads or "unset"}
        self.run.note("recall: LanceDB", f"{recall:.3f}, with {described(settings)}")
        return Side("LanceDB", "lancedb", truth.data, tuning, threads)


@contextmanager
def distant_store(run: Run) -> Iterator[Site]:
    with (
        s3.serving(run) as (server, direct),
        delay_proxy.running(server.port, DELAY_SECONDS) as proxy,
    ):
        yield Site(run, server, direct, proxy)


def described(tuning: Tuning) -> str:
    return ", ".join(f"{name} {value}" for name, value in tuning.items())


def seconds(samples: Sequence[Sample]) -> float:
    return median([one.seconds for one in samples])


def size(samples: Sequence[Sample]) -> float:
    return median([one.size for one in samples])


def judge_speed(
    run: Run, name: str, one: Sequence[Sample], other: Sequence[Sample], **to: Any
) -> None:
    figures = f"{duration(seconds(one))} against {duration(seconds(other))}"
    run.judge(f"  {name}", figures, seconds(one) / seconds(other), **to)


def first_queries(run: Run) -> None:
    data = text_set(run.size(MILLION))
    heading(
        f"A new process's first query of {len(data.vectors):,} texts with embeddings on MinIO, "
        f"with {duration(DELAY_SECONDS)} for each request"
    )
    truth, local = Truth(data), run.scratch / "local.lance"
    cold_tables.build_upwell(local, data)
    with distant_store(run) as site:
        sides = {
            "Upwell": site.upwell(local, "optimised", truth),
            "Upwell, fresh": site.upwell(local, "fresh", truth, fresh=True),
            "LanceDB": site.lancedb(truth),
        }
        os.sync()
        for kind in KINDS:
            ours, fresh, theirs = site.measure(sides, kind).values()
            judge_speed(run, "LanceDB's time", theirs, ours, at_least=2)
            figures = f"{megabytes(size(ours))} against {megabytes(size(theirs))}"
            run.judge("  Upwell's bytes", figures, size(ours) / size(theirs), at_most=1)
            judge_speed(run, f"{SSTABLES} SSTables, {ENTRIES} entries", fresh, ours, at_most=1.5)
        heading("Warm searches of that table with a consistency interval of 1 s (means, in C)")
        count = run.size(200, least=40)
        shapes: dict[str, list[dict[str, Any]]] = {
            "vector": [{"near": near} for near in data.queries[:count]],
            "text": [{"text": words} for words in word_runs(data, WORDS)[:count]],
        }
        s3.compare_warm(run, site.direct, f"{s3.FOLDER}/optimised.lance", local, shapes)


def sift_with_texts(rows: int, texts: LargeSet) -> LargeSet:
    """The texts are repeated as often as it takes."""
    assert texts.texts is not None
    bodies = pa.chunked_array([texts.texts] * (rows // len(texts.texts)))
    return replace(sift_set(rows), texts=bodies, query_texts=texts.query_texts)


def ten_million(run: Run) -> None:
    texts = text_set(run.size(MILLION))
    small, large = (sift_with_texts(times * run.size(MILLION), texts) for times in (1, 10))
    heading(
        f"A new process's first query of {len(large.vectors):,} SIFT vectors with texts on MinIO, "
        f"with {duration(DELAY_SECONDS)} for each request"
    )
    with distant_store(run) as site:
        sides = {}
        for name, table, data in (("Upwell", "all", large), ("Upwell, a tenth", "tenth", small)):
            local = run.scratch / f"{table}.lance"
            cold_tables.build_upwell(local, data)
            sides[name] = site.upwell(local, table, Truth(data))
            shutil.rmtree(local)
        os.sync()
        for kind in KINDS:
            ours, tenth = site.measure(sides, kind).values()
            judge_speed(run, "against a tenth of the rows", ours, tenth, at_most=1.5)
