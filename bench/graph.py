"""Vector indexes at equal recall, on one thread, against the dedicated libraries."""

import bisect
import itertools
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from bench import charts, loops
from bench.graph_peers import BUILDERS, Searcher
from bench.harness import TOP, Neighbours, Run, alternate, check, heading, median, timed
from bench.library import Table
from bench.real_data import Numbers
from bench.vector_sets import VectorSet, put, vector_sets, vector_table

RECALLS = (0.95, 0.99)
DRAWN_EFS = (10, 16, 25, 40, 80)
# Steps of about 7%, so that no side is made to overshoot the recall by much.
EFS = np.unique(np.geomspace(TOP, 640, 64).round().astype(int)).tolist()


def target_recall(ef: int) -> float:
    """Upwell has no graph, so each step of the peers' `ef` stands for a recall that it asks for."""
    return round(1 - 0.8 * (TOP / ef) ** 2, 5)


def least_ef(searcher: Searcher, truth: Neighbours, recall: float) -> int | None:
    place = bisect.bisect_left(EFS, recall, key=lambda ef: truth.recall(searcher(ef)()))
    return EFS[place] if place < len(EFS) else None


def time_pass(searcher: Searcher, ef: int) -> list[float]:
    return [timed(searcher(ef))]


def compare_at(
    run: Run, recall: float, truth: Neighbours, sides: dict[str, list[Searcher]]
) -> None:
    tuned: dict[str, tuple[Searcher, int]] = {}
    for name, searchers in sides.items():
        ways = [(way, ef) for way in searchers if (ef := least_ef(way, truth, recall))]
        if ways:
            tuned[name] = min(ways, key=lambda way: time_pass(*way))
        else:
            run.note(f"{name} at {recall}", f"does not reach it by ef {EFS[-1]}")
    check("Upwell" in tuned, f"recall stays below {recall}")
    seconds = alternate(5, {name: partial(time_pass, *way) for name, way in tuned.items()})
    rates = {name: len(truth.queries) / median(passes) for name, passes in seconds.items()}
    for name, (searcher, ef) in tuned.items():
        setting = f"target_recall {target_recall(ef)}" if name == "Upwell" else f"ef {ef}"
        reached = truth.recall(searcher(ef)())
        figures = f"{rates[name]:,.0f} queries/s, {setting}, recall {reached:.3f}"
        if name == "Upwell":
            run.note(f"Upwell at {recall}", figures)
        else:
            ratio, target = rates["Upwell"] / rates[name], 3 if name == "hnswlib" else 1
            run.judge(f"  against {name}", figures, ratio, at_least=target)


def curve(truth: Neighbours, searchers: list[Searcher]) -> list[tuple[float, float]]:
    """Recall and queries/s, leaving out the points that another beats in both."""
    points = []
    for searcher, ef in itertools.product(searchers, DRAWN_EFS):
        search, started = searcher(ef), time.perf_counter()
        keys = search()
        rate = len(keys) / (time.perf_counter() - started)
        points.append((truth.recall(keys), rate))
    return sorted(p for p in points if not any(q[0] > p[0] and q[1] > p[1] for q in points))


def compare(run: Run, data: VectorSet, table: Table) -> dict[str, list[tuple[float, float]]]:
    def ours(ef: int) -> Callable[[], Numbers]:
        shapes = [{"near": near, "target_recall": target_recall(ef)} for near in data.queries]
        return loops.Searches(table, shapes).keys

    rows = len(data.vectors)
    put(table, np.arange(rows), data.vectors)
    table.upkeep("optimize")
    build = partial(table.create_index, "emb", "vector")
    rates = {"Upwell": rows / timed(build)}
    sides: dict[str, list[Searcher]] = {"Upwell": [ours]}
    for name, builder in BUILDERS.items():
        started = time.perf_counter()
        sides[name] = builder(data.vectors, data.queries, run.scratch / f"{name}-{data.name}")
        rates[name] = rows / (time.perf_counter() - started)
    figures = ", ".join(f"{name} {rate:,.0f}" for name, rate in rates.items())
    run.judge(
        "rows/s built, against hnswlib", figures, rates["Upwell"] / rates["hnswlib"], at_least=3
    )
    truth = Neighbours(data.vectors, data.queries)
    for recall in RECALLS:
        compare_at(run, recall, truth, sides)
    return {name: curve(truth, searchers) for name, searchers in sides.items()}


def graph_search(run: Run) -> None:
    curves = {}
    for data in vector_sets(run):
        rows, dimension = data.vectors.shape
        heading(
            f"Vector top 10 of {data.name}, {rows:,} x {dimension} (native loops, but for zvec)"
        )
        path = run.scratch / f"{data.name}.lance"
        with vector_table(path, dimension, threads=1, manual_maintenance=True) as table:
            curves[data.name] = compare(run, data, table)
    charts.draw(run, "recall", curves, "recall@10", "queries/s")
