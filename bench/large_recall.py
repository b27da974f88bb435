"""Recall and time at default settings on a large set, with filters and without."""

from collections.abc import Callable, Sequence

import numpy as np

from bench import loops
from bench.harness import TOP, Run, alternate, duration, median
from bench.large_sets import LargeSet
from bench.large_tables import TENANTS, nearest_centres, tenant_centres
from bench.large_truth import DEEPEST, Truth
from bench.library import Table
from bench.real_data import Numbers
from bench.vector_sets import lots

RECALL = 0.95
RANGES = 10
# For each filtered column: what it is, and the most times the unfiltered time that it may take.
COLUMNS = {"lot": ("indexed", 2), "n": ("not indexed", 5)}

Filters = Sequence[str | None]  # One for each query.


def searches(table: Table, data: LargeSet, filters: Filters = (), top: int = TOP) -> loops.Searches:
    pairs = zip(data.queries, filters or [None] * len(data.queries), strict=True)
    return loops.Searches(table, [{"near": near, "where": where} for near, where in pairs], top)


def recalls(
    table: Table,
    truth: Truth,
    filters: Filters = (),
    positions: Callable[[Numbers], Numbers] = lambda keys: keys,
) -> tuple[str, float]:
    """Recall@10 and recall@100 in words, and the lower of the two."""
    found = {top: searches(table, truth.data, filters, top).keys() for top in (TOP, DEEPEST)}
    shares = {top: truth.recall(positions(keys)) for top, keys in found.items()}
    return ", ".join(f"@{top} {share:.3f}" for top, share in shares.items()), min(shares.values())


def slowdown(table: Table, data: LargeSet, filters: Filters) -> tuple[str, float]:
    sides = {"with": searches(table, data, filters).times, "without": searches(table, data).times}
    filtered, plain = map(median, alternate(2, sides).values())
    return f"{duration(filtered)}, unfiltered {duration(plain)}", filtered / plain


def range_filters(run: Run, table: Table, data: LargeSet, width: int) -> None:
    """Queries take several ranges in turn, so that none can reuse the last one's rows."""
    starts = np.arange(len(data.queries)) % RANGES * ((1_000 - width) // RANGES)

    def passing(keys: Numbers) -> object:
        return (lots(keys) >= starts[:, None]) & (lots(keys) < starts[:, None] + width)

    truth = Truth(data, f"{RANGES}-ranges-of-{width}", passing)
    for column, (kind, most) in COLUMNS.items():
        filters = [f"{column} >= {start} AND {column} < {start + width}" for start in starts]
        name = f"{width / 10:g}% pass, {kind}"
        run.judge(f"{name}: recall", *recalls(table, truth, filters), at_least=RECALL, unit="")
        run.judge("  time", *slowdown(table, data, filters), at_most=most)


def tenant_filters(run: Run, table: Table, data: LargeSet) -> None:
    """Filters that go against the query: they leave out the cluster that it lies in."""
    centres = tenant_centres(data.vectors)
    tenants, own = nearest_centres(data.vectors, centres), nearest_centres(data.queries, centres)
    other = (own + np.random.default_rng(1).integers(1, TENANTS, len(own))) % TENANTS
    cases = {
        "one other tenant": ("=", other, lambda keys: tenants[keys] == other[:, None]),
        "all other tenants": ("!=", own, lambda keys: tenants[keys] != own[:, None]),
    }
    for name, (operator, constants, passing) in cases.items():
        truth = Truth(data, f"{name.replace(' ', '-')}-of-{TENANTS}", passing)
        filters = [f"tenant {operator} {constant}" for constant in constants]
        times, ratio = slowdown(table, data, filters)
        run.note(name, f"recall {recalls(table, truth, filters)[0]}; {times} | {ratio:.2f}x")
