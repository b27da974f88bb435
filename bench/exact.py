"""Exact vector search, against the rate at which one core can read the vectors at all."""

import numpy as np
import pyarrow as pa

from bench import loops, real_data
from bench.harness import Neighbours, Run, alternate, check, heading, latency, median, timed
from bench.library import Table


def exact_search(run: Run) -> None:
    # Even the least is three times a 32 MB cache.
    vectors, queries = real_data.images(run.size(60_000, least=32_000)), real_data.query_images(10)
    heading(f"Exact top 10 of {len(vectors):,} images, {vectors.nbytes / 1e6:.0f} MB (timed in C)")
    rows = pa.table({"id": np.arange(len(vectors)), "image": real_data.vector_column(vectors)})
    memory = pa.py_buffer(vectors)
    with Table(run.scratch / "exact.lance", "id int64, image vector(784)", threads=1) as table:
        for start in range(0, len(rows), 5_000):
            table.upsert(rows.slice(start, 5_000))
        table.upkeep("optimize")
        table.upkeep("maintain")
        searches = loops.Searches(table, [{"near": near, "exact": True} for near in queries])
        check(Neighbours(vectors, queries).recall(searches.keys()) == 1, "an inexact exact search")
        seconds = alternate(
            run.size(15, least=3),
            {
                "search": searches.times,
                "read": lambda: [timed(lambda: loops.read(memory)) for _ in queries],
            },
        )
    search, read = (vectors.nbytes / median(seconds[side]) / 1e9 for side in ("search", "read"))
    figures = f"{latency(seconds['search'])} = {search:.1f} GB/s, one core reads {read:.1f} GB/s"
    run.judge("exact search", figures, search / read, at_least=0.7)
