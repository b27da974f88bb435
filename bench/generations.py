"""Reads over a base table, more and more generations and a memtable, against LanceDB's LSM path."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bench import charts, loops, real_data
from bench.harness import Neighbours, Run, alternate, check, heading, latencies, median, time_each
from bench.lancedb_lsm import LanceDbTable
from bench.library import Table
from bench.real_data import Numbers
from bench.sides import Side
from bench.text import word_pairs
from bench.upwell_lsm import UpwellTable

DRAWN = (0, 2, 4, 8, 16, 32)
TARGETS = {8: {"1% filter": 20, "vector": 30, "text": 30}, 32: {"vector": 50, "text": 50}}
RECALL = 0.95
CALLS = {"1% filter": "keys", "vector": "nearest", "text": "best"}


@dataclass
class Model:
    """What the table holds now, by key, and what it is asked."""

    vectors: real_data.Vectors
    prices: Any
    inputs: dict[str, Sequence[Any]]

    def upsert(self, rows: pa.Table) -> None:
        keys = rows["id"].to_numpy()
        self.vectors[keys] = real_data.vectors_of(rows["image"])
        self.prices[keys] = rows["price"].to_numpy()


def found_keys(side: Side, truth: Neighbours) -> Numbers:
    return np.array([side.nearest(near)["id"].to_numpy() for near in truth.queries])


def check_and_tune(run: Run, model: Model, ours: Side, peer: LanceDbTable, report: bool) -> None:
    """Gives LanceDB the least ef that reaches the recall."""
    for side in (ours, peer):
        keys = np.sort(side.keys("price >= 7 AND price < 8")["id"].to_numpy())
        check(np.array_equal(keys, np.flatnonzero(model.prices // 1 == 7)), "a filter's rows")
    truth = Neighbours(model.vectors, np.array(model.inputs["vector"][:40]))
    for peer.ef in (10, 15, 20, 30, 50, 100, 200):
        if (theirs := truth.recall(found_keys(peer, truth))) >= RECALL:
            break
    recall = truth.recall(found_keys(ours, truth))
    check(recall >= RECALL, f"recall is {recall:.3f}")
    if report:
        run.note("vector recall", f"Upwell {recall:.3f}, LanceDB {theirs:.3f} at ef {peer.ef}")


def measure(sides: dict[str, Side], call: str, inputs: Sequence[Any]) -> dict[str, list[float]]:
    """Each side's turns take a quarter of the inputs each."""

    def turns(side: Side) -> Callable[[], list[float]]:
        quarters = (inputs[start::4] for start in range(4))
        getattr(side, call)(inputs[0])
        return lambda: time_each(getattr(side, call), next(quarters))

    return alternate(4, {name: turns(side) for name, side in sides.items()})


def compare_with_compacted(run: Run, model: Model) -> None:
    """On two copies of the table as it is now. Python's overhead would hide the difference."""
    copies = run.scratch / "fresh.lance", run.scratch / "compacted.lance"
    for copy in copies:
        shutil.copytree(run.scratch / "upwell.lance", copy)
    opened = partial(Table, manual_maintenance=True, read_consistency_interval=0.1)
    with opened(copies[0]) as fresh, opened(copies[1]) as compacted:
        compacted.upkeep("optimize")
        tables = {"fresh": fresh, "compacted": compacted}
        for table in tables.values():
            table.upkeep("wait_for_indexes")
        for words in model.inputs["text"]:
            one, other = (table.query(text=words, select=["id"]) for table in tables.values())
            check(len(one) and one["_score"] == other["_score"], f"the scores of {words} changed")
        for name, argument in (("vector", "near"), ("text", "text")):
            shapes = [{argument: given} for given in model.inputs[name]]
            turns = {side: loops.Searches(table, shapes).times for side, table in tables.items()}
            seconds = alternate(5, turns)
            ratio = median(seconds["fresh"]) / median(seconds["compacted"])
            run.judge(f"{name}, against compacted, in C", latencies(seconds), ratio, at_most=4)


def fresh_search(run: Run) -> None:
    rows, queries = run.size(60_000), run.size(100, least=40)
    base = real_data.catalogue(np.arange(rows))
    changed = np.random.default_rng(1).permutation(rows)[: run.size(1_000) * (DRAWN[-1] + 1)]
    pairs = word_pairs(base["about"].to_pylist(), queries)
    inputs: dict[str, Sequence[Any]] = {
        "1% filter": [f"price >= {low} AND price < {low + 1}" for low in range(queries)],
        "vector": list(real_data.query_images(queries)),
        "text": [" ".join(pair) for pair in pairs],
    }
    model = Model(real_data.images(rows), base["price"].to_numpy().copy(), inputs)
    curves: charts.Panels = {name: {"Upwell": [], "LanceDB": []} for name in CALLS}
    peer = LanceDbTable(run.scratch / "peer.lance", base, True)
    ours = UpwellTable(run.scratch / "upwell.lance", base, True, manual_maintenance=True)
    sides: dict[str, Side] = {"Upwell": ours, "LanceDB": peer}
    with closing(ours), closing(peer):
        for generations, keys in enumerate(np.split(changed, DRAWN[-1] + 1)):
            change = real_data.catalogue(keys, edition=1)
            model.upsert(change)
            for side in sides.values():
                side.flush()
                side.upsert(change)
                side.finish_indexes()
            if generations not in DRAWN:
                continue
            (shard,) = ours.table.stats()["buckets"]
            check(len(shard["generations"]) == generations, "the generations were not kept apart")
            targets = TARGETS.get(generations, {})
            if targets:
                heading(f"{rows:,} rows, {generations} generations and a memtable (from Python)")
            check_and_tune(run, model, ours, peer, bool(targets))
            for name, call in CALLS.items():
                seconds = measure(sides, call, inputs[name][: None if name in targets else 20])
                for label, samples in seconds.items():
                    curves[name][label].append((generations, median(samples) * 1e3))
                if name in targets:
                    ratio = median(seconds["LanceDB"]) / median(seconds["Upwell"])
                    run.judge(name, latencies(seconds), ratio, at_least=targets[name])
            if generations == min(TARGETS):
                compare_with_compacted(run, model)
    charts.draw(run, "generations", curves, "flushed generations", "median latency, ms")
