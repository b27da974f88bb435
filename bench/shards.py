"""What many shards cost: lookups that see other writers, a first batch and a checkpoint."""

import itertools
import os
from contextlib import ExitStack
from functools import partial

import numpy as np
import pyarrow as pa

import upwell
from bench import loops, stream_rows
from bench.harness import Run, alternate, check, duration, heading, median, timed
from bench.library import Table

BUCKETS = 1_024
BATCH = stream_rows.LARGEST_BATCH
FRESH_BATCHES = 10  # Enough to leave fresh rows in all but a few buckets.


def stream(first: int, batches: int) -> pa.Table:
    return pa.concat_tables(stream_rows.batch(first + n * BATCH, BATCH) for n in range(batches))


def reader_lookups(run: Run) -> None:
    batches, buckets = run.size(100, least=FRESH_BATCHES), run.size(BUCKETS, least=8)
    rows = batches * BATCH
    heading(f"Lookups in {rows:,} rows, on handles that see every write (means, timed in C)")
    random = np.random.default_rng(1)
    with ExitStack() as stack:
        handles = {}
        for count in (1, buckets):
            spec, path = upwell.LsmWriteSpec.bucket("id", count), run.scratch / f"{count}.lance"
            with upwell.connect(run.scratch, durability="os") as db:
                db.create_table(path.stem, stream(0, batches), primary_key="id", write_spec=spec)
            writer = handles["writer", count] = stack.enter_context(Table(path))
            reader = handles["reader", count] = stack.enter_context(Table(path, read_only=True))
            writer.upsert(stream(0, FRESH_BATCHES))
            check(reader.count() == rows, "the reader misses rows")
            writer.upsert(stream_rows.batch(rows, 1))
            check(reader.get(stream_rows.key(rows)) is not None, "the reader misses a write")
        for table in handles.values():
            loops.gets(table, stream_rows.keys(np.arange(rows)))

        def turn(table: Table) -> list[float]:
            """At full size it lasts a second, and so includes the check for other tools' writes."""
            means: list[float] = []
            while sum(means) * BATCH < run.scale:
                means.append(loops.gets(table, stream_rows.keys(random.integers(rows, size=BATCH))))
            return [sum(means) / len(means)]

        turns = alternate(4, {name: partial(turn, table) for name, table in handles.items()})
    seconds = {name: median(means) for name, means in turns.items()}

    def figures(count: int) -> str:
        return ", ".join(f"{who} {duration(seconds[who, count])}" for who in ("reader", "writer"))

    flat = seconds["reader", 1]
    run.judge("a reader against the writer", figures(1), flat / seconds["writer", 1], at_most=2)
    name = f"a reader of {buckets:,} buckets"
    run.judge(name, figures(buckets), seconds["reader", buckets] / flat, at_most=3)


def identity_shards(run: Run) -> None:
    few = run.size(200, least=5)
    many = 10 * few
    heading(f"One row in each of {many:,} identity shards, against {few:,} (from Python)")
    names, spec = map(str, itertools.count()), upwell.LsmWriteSpec.identity("tenant")
    schema, key = "tenant int64, id int64, v int64", ["tenant", "id"]
    db = upwell.connect(run.scratch)

    def turn(shards: int) -> list[tuple[float, float]]:
        rows = pa.table({column: np.arange(shards) for column in ("tenant", "id", "v")})
        os.sync()
        with db.create_table(next(names), schema=schema, primary_key=key, write_spec=spec) as table:
            seconds = timed(partial(table.upsert, rows)), timed(table.checkpoint_lsm)
            merged = table.query().use_lsm(False).count()
            check(merged == len(table) == shards, "rows are missing after the checkpoint")
        return [seconds]

    turns = alternate(run.size(3), {shards: partial(turn, shards) for shards in (few, many)})
    for step, name in enumerate(("first batch", "checkpoint")):
        small, large = (median([each[step] for each in turns[shards]]) for shards in (few, many))
        run.judge(name, f"{duration(large)} against {duration(small)}", large / small, at_most=10)
