"""A large set as the rows of a table, and waiting until a table's background work has stopped."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bench import loops, real_data
from bench.harness import check
from bench.large_sets import LargeSet
from bench.library import Table
from bench.real_data import Numbers, Vectors
from bench.vector_sets import lots

TENANTS = 20
POLL_SECONDS = 0.25
IDLE_SHARE = 0.1  # Of one core.
LONGEST_WAIT_SECONDS = 3_600


def nearest_centres(vectors: Vectors, centres: Vectors) -> Numbers:
    halves = (centres**2).sum(axis=1) / 2
    parts = np.array_split(vectors, len(vectors) // 100_000 + 1)
    return np.concatenate([(halves - part @ centres.T).argmin(axis=1) for part in parts])


def tenant_centres(vectors: Vectors) -> Vectors:
    """Tenants are clusters of the data, by k-means on a sample."""
    sample = vectors[np.random.default_rng(1).integers(len(vectors), size=1_000 * TENANTS)]
    centres = sample[:TENANTS].copy()
    for _ in range(10):
        owners = nearest_centres(sample, centres)
        for tenant in np.unique(owners):
            centres[tenant] = sample[owners == tenant].mean(axis=0)
    return centres


def rows_of(data: LargeSet) -> pa.Table:
    """A key is a row's position. `lot` and `n` are equal, but only `lot` gets an index."""
    keys = np.arange(len(data.vectors))
    tenants = nearest_centres(data.vectors, tenant_centres(data.vectors))
    rows = pa.table({"id": keys, "lot": lots(keys), "n": lots(keys), "tenant": tenants})
    rows = rows.append_column("emb", real_data.vector_column(data.vectors))
    return rows if data.texts is None else rows.append_column("body", data.texts)


def create(path: Path, data: LargeSet, **options: Any) -> Table:
    """An empty table with its indexes declared."""
    columns = f"id int64, lot int64, n int64, tenant int64, emb vector({data.vectors.shape[1]})"
    table = Table(path, columns if data.texts is None else f"{columns}, body string", **options)
    table.create_index("emb", "vector", distance_type=data.metric)
    table.create_index("lot", "scalar")
    table.create_index("tenant", "scalar")
    if data.texts is not None:
        table.create_index("body", "text")
    return table


def tiers(table: Table) -> dict[str, Any]:
    """The part of the stats that upkeep changes."""
    stats = table.stats()
    check(not stats["background_error"], f"upkeep failed: {stats['background_error']}")
    return {part: stats[part] for part in ("base", "buckets")}


def settle(
    table: Table, idle_seconds: float, processor_time: Callable[[], float] = time.process_time
) -> float:
    """Waits until for so long the process has been idle and the table's tiers have not changed.
    Gives the time on the clock at which that began.
    """
    started = idle_since = time.perf_counter()
    before = None
    while time.perf_counter() - idle_since < idle_seconds:
        used = processor_time()
        time.sleep(POLL_SECONDS)
        busy = processor_time() - used > IDLE_SHARE * POLL_SECONDS
        now = tiers(table)
        if busy or now != before or any(shard["compacting"] for shard in now["buckets"]):
            idle_since, before = time.perf_counter(), now
        check(idle_since - started < LONGEST_WAIT_SECONDS, "background work does not stop")
    return idle_since


@contextmanager
def reopened(path: Path, data: LargeSet, **options: Any) -> Iterator[Table]:
    """A handle that has loaded its indexes, and finished whatever that set off."""
    with Table(path, **options) as table:
        loops.Searches(table, [{"near": near} for near in data.queries]).keys()
        if data.texts is not None:
            table.query(text="water", select=["id"])
        settle(table, 1)
        yield table
