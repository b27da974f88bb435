"""The true nearest rows of a large set, found once by brute force and kept."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.harness import check, within_reach
from bench.kept import kept
from bench.large_sets import LargeSet
from bench.real_data import Numbers

DEEPEST = 100
BLOCK_ROWS = 16_384
# The error of a float32 product, as a share of the query's squared length. For SIFT, whose
# distances are whole numbers, it comes to less than 1.
ROUNDING = 2e-6

# Given rows' positions, as a row of them for each query or one row for all, marks those that pass
# each query's filter.
Passing = Callable[[Numbers], Any]


def _least_distances(data: LargeSet, passing: Passing | None) -> Any:
    least = np.full((len(data.queries), DEEPEST), np.inf, np.float32)
    for start in range(0, len(data.vectors), BLOCK_ROWS):
        rows = data.vectors[start : start + BLOCK_ROWS]
        distances = -2 * data.queries @ rows.T
        distances += np.einsum("ij,ij->i", rows, rows)
        if passing:
            distances = np.where(passing(start + np.arange(len(rows))[None]), distances, np.inf)
        least = np.partition(np.hstack([least, distances]), DEEPEST - 1)[:, :DEEPEST]
    return np.sort(least) + (data.queries**2).sum(axis=1, keepdims=True)


class Truth:
    """Distances are by L2, which ranks vectors of length 1 as cosine does. `case` tells apart the
    filters on one set.
    """

    def __init__(self, data: LargeSet, case: str = "all", passing: Passing | None = None) -> None:
        self.data, self.passing = data, passing
        name = f"{data.label}-{len(data.queries)}-queries-{case}.npy"
        self.least = np.load(kept(name, lambda to: np.save(to, _least_distances(data, passing))))

    def recall(self, found: Numbers) -> float:
        """Of the first queries' hits, as positions. A row as near as the last true one counts."""
        keys = np.sort(np.asarray(found, np.int64))
        count, top = keys.shape
        queries, least = self.data.queries[:count], self.least[:count, :top]
        if self.passing:
            check((self.passing(keys) | (keys < 0)).all(), "a hit does not pass its filter")
        reach = least[:, -1:] + ROUNDING * (queries**2).sum(axis=1, keepdims=True)
        right = within_reach(self.data.vectors, queries, keys, reach)
        return float(right.sum() / np.isfinite(least).sum())
