"""LanceDB's bulk write of a large set, its index builds, and its searches once they are done."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import lancedb
import numpy as np
from lancedb.index import FTS, IvfRq

from bench.harness import TOP, check, time_each
from bench.large_load import WORDS
from bench.large_sets import SETS, word_runs
from bench.large_tables import rows_of
from bench.large_truth import Truth
from bench.real_data import Numbers, Vectors
from bench.tuning import Way, ladder, tune

QUERIES = 100
RECALL = 0.95
REFINE_FACTORS = (16, 4, 2, None)


@dataclass
class Figures:
    steps: dict[str, float]  # The seconds of the write and of each build.
    setting: str
    recall: float
    latencies: dict[str, list[float]]  # By the kind of search.


def load_and_search(folder: Path, name: str, size: int) -> Figures:
    """Uses the asynchronous API, which spares each call a hop to another thread."""
    data, wait = SETS[name](size), asyncio.new_event_loop().run_until_complete
    rows, truth, queries = rows_of(data), Truth(data), data.queries[:QUERIES]
    database, started = wait(lancedb.connect_async(folder)), time.perf_counter()
    table = wait(database.create_table("lancedb", rows))
    steps = {"write": time.perf_counter() - started}
    indexes = {"IVF_RQ": ("emb", IvfRq(distance_type=data.metric))}
    if data.texts is not None:
        indexes["text index"] = "body", FTS(remove_stop_words=False)
    for step, (column, config) in indexes.items():
        started = time.perf_counter()
        wait(table.create_index(column, config=config))
        steps[step] = time.perf_counter() - started

    def nearest(refine: int | None, probes: int, near: Vectors) -> Any:
        query = table.query().nearest_to(near).distance_type(data.metric).nprobes(probes)
        query = query.refine_factor(refine) if refine else query
        return wait(query.select(["id", "_distance"]).limit(TOP).to_arrow())

    def prepare(refine: int | None, probes: int) -> Callable[[], Numbers]:
        def keys(near: Vectors) -> Numbers:
            found = nearest(refine, probes, near)["id"].to_numpy()
            return np.pad(found, (0, TOP - len(found)), constant_values=-1)

        return lambda: np.array([keys(near) for near in queries])

    def best(words: str) -> Any:
        query = table.query().nearest_to_text(words, "body")
        return wait(query.select(["id", "_score"]).limit(TOP).to_arrow())

    probes = ladder(1, 1_024, step=1.2)
    ways = [
        Way("", probes, partial(prepare, refine), time.perf_counter) for refine in REFINE_FACTORS
    ]
    choices = tune([ways], truth, RECALL)
    check(choices, f"LanceDB does not reach recall {RECALL}")
    refine, chosen = REFINE_FACTORS[choices[0].way], choices[0].setting
    recall = truth.recall(prepare(refine, chosen)())
    latencies = {"vector": time_each(partial(nearest, refine, chosen), queries)}
    if data.texts is not None:
        runs = word_runs(data, WORDS)[:QUERIES]
        check(sum(len(best(words)) for words in runs), "LanceDB's text searches find nothing")
        latencies["text"] = time_each(best, runs)
    return Figures(steps, f"nprobes {chosen}, refine_factor {refine}", recall, latencies)
