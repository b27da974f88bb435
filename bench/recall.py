"""Recall at default settings: under filters, and after every row has been replaced twice."""

import numpy as np

from bench import loops
from bench.harness import Neighbours, Run, heading, latency
from bench.library import Table
from bench.real_data import Vectors
from bench.vector_sets import lots, put, vector_sets, vector_table


def measure(run: Run, name: str, table: Table, truth: Neighbours, where: str | None = None) -> None:
    searches = loops.Searches(table, [{"near": near, "where": where} for near in truth.queries])
    recall = truth.recall(searches.keys())
    run.judge(name, latency(searches.times()), recall, at_least=0.95, unit="")


def replace_all(table: Table, vectors: Vectors, seed: int) -> Vectors:
    """Gives each key another's vector, in random order, and returns the vectors by key."""
    random = np.random.default_rng(seed)
    moved, keys = random.permutation(vectors), random.permutation(len(vectors))
    put(table, keys, moved[keys])
    return moved


def default_recall(run: Run) -> None:
    for data in vector_sets(run):
        rows, dimension = data.vectors.shape
        heading(f"Recall@10 at default settings on {data.name}, {rows:,} rows (timed in C)")
        keys = np.arange(rows)
        with vector_table(run.scratch / f"{data.name}.lance", dimension) as table:
            table.create_index("emb", "vector")
            put(table, keys, data.vectors)
            table.upkeep("maintain")
            measure(run, "no filter", table, Neighbours(data.vectors, data.queries))
            for bound in (500, 50, 1):
                truth = Neighbours(data.vectors, data.queries, lots(keys) < bound)
                measure(run, f"filter passing {bound / 10:g}%", table, truth, f"lot < {bound}")
            moved = replace_all(table, replace_all(table, data.vectors, seed=1), seed=2)
            table.upkeep("maintain")
            measure(run, "every row replaced twice", table, Neighbours(moved, data.queries))
