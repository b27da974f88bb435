"""Recall at default settings while a sliding window replaces each of a million rows twice."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from bench.harness import Run, check, duration, heading, timed
from bench.large_load import loaded
from bench.large_recall import RECALL, recalls
from bench.large_sets import MILLION, LargeSet, sift_set, text_set
from bench.large_tables import nearest_centres, rows_of, tenant_centres
from bench.large_truth import Truth
from bench.library import Table
from bench.real_data import Numbers
from bench.vector_sets import in_batches

STEPS = 8

# The rows that a step adds, the truth about the window after it, and what turns a key into a
# position in that truth's set.
Step = tuple[pa.Table, Truth, Callable[[Numbers], Numbers]]


def spans(size: int) -> list[tuple[int, int]]:
    """For each step, the oldest key before it and the oldest after it."""
    return [(2 * size * step // STEPS, 2 * size * (step + 1) // STEPS) for step in range(STEPS)]


def repeating(data: LargeSet) -> Iterator[Step]:
    """Each row that leaves comes back under a new key, so the truth stays the same."""
    size, rows, truth = len(data.vectors), rows_of(data), Truth(data)
    for old, new in spans(size):
        keys = pa.array(np.arange(old, new) + size)
        added = rows.slice(old % size, new - old).set_column(0, "id", keys)
        yield added, truth, lambda keys: keys % size


def drifting(data: LargeSet) -> Iterator[Step]:
    """Further rows come in one cluster after another, so the window moves through the space."""
    size = len(data.vectors)
    stream = sift_set(3 * size)
    later = stream.vectors[size:]
    later[:] = later[np.argsort(nearest_centres(later, tenant_centres(later)), kind="stable")]
    rows = rows_of(stream)
    for old, new in spans(size):
        truth = Truth(replace(data, vectors=stream.vectors[new : new + size]), f"drifted-{new}")
        yield rows.slice(old + size, new - old), truth, partial(np.add, -new)


def slide(run: Run, data: LargeSet, steps: list[Step]) -> None:
    size, path = len(data.vectors), loaded(run, data)

    def write(added: pa.Table) -> None:
        table.delete(pa.table({"id": added["id"].to_numpy() - size}))
        table.upsert(added)

    def positions(oldest: int, place: Callable[[Numbers], Numbers], keys: Numbers) -> Numbers:
        check(((keys >= oldest) | (keys < 0)).all(), "a search found a deleted row")
        return np.where(keys < 0, -1, place(keys))

    try:
        with Table(path) as table:
            for (_, oldest), (added, truth, place) in zip(spans(size), steps, strict=True):
                seconds = timed(partial(in_batches, write, added))
                shares, least = recalls(table, truth, (), partial(positions, oldest, place))
                name = f"{oldest / size:.0%} replaced: recall"
                figures = f"{shares} (written in {duration(seconds)})"
                run.judge(name, figures, least, at_least=RECALL, unit="")
            check(table.count() == size, "the window changed its size")
    finally:
        shutil.rmtree(path)  # No later section may take it for the table as it was loaded.


def sliding_windows(run: Run) -> None:
    for make_set, make_steps in ((text_set, repeating), (sift_set, drifting)):
        data = make_set(run.size(MILLION))
        heading(f"A sliding window of {len(data.vectors):,} {data.name} vectors")
        # The steps are made beforehand, which leaves upkeep no pause to catch up in.
        slide(run, data, list(make_steps(data)))
