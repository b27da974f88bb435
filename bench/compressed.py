"""The size of data files against pylance's, and what compression costs reads and writes."""

import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import duckdb
import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import loops, plain_tables
from bench.harness import Run, alternate, check, heading, latencies, median, megabytes, timed
from bench.library import Table
from bench.plain_tables import PlainTable
from bench.vector_sets import in_batches

SIDES = {"compressed": None, "uncompressed": {"lance-encoding:compression": "none"}}
LOOKUPS = 2_000  # In each turn.


def data_bytes(path: Path) -> int:
    """Of the files that the latest version refers to."""
    files = [file for part in lance.dataset(path).get_fragments() for file in part.data_files()]
    return sum((path / "data" / file.path).stat().st_size for file in files)


def ingest(path: Path, rows: pa.Table, metadata: dict[str, str] | None) -> list[list[float]]:
    """The seconds until the rows are flushed, and until the table is optimised."""
    shutil.rmtree(path, ignore_errors=True)
    schema = pa.schema(
        field.with_metadata(metadata) if metadata else field for field in rows.schema
    )
    with Table(path, schema) as table:
        started, seconds = time.perf_counter(), []
        in_batches(table.upsert, rows)
        for step in ("flush", "optimize"):
            table.upkeep(step)
            seconds.append(time.perf_counter() - started)
    return [seconds]


def compare(
    run: Run, name: str, seconds: Mapping[str, Sequence[float]], at_most: float | None = None
) -> None:
    ratio = median(seconds["compressed"]) / median(seconds["uncompressed"])
    if at_most is None:
        run.note(name, f"{latencies(seconds)} | {ratio:.2f}x")
    else:
        run.judge(name, latencies(seconds), ratio, at_most=at_most)


def compare_sizes(run: Run, rows: pa.Table, paths: Mapping[str, Path]) -> None:
    theirs, parquet = run.scratch / "pylance.lance", run.scratch / "rows.parquet"
    shutil.rmtree(theirs, ignore_errors=True)
    lance.write_dataset(rows, theirs)
    pq.write_table(rows, parquet)
    sizes = {
        "Upwell": data_bytes(paths["compressed"]),
        "pylance": data_bytes(theirs),
        "Parquet": parquet.stat().st_size,
        "uncompressed": data_bytes(paths["uncompressed"]),
    }
    figures = ", ".join(f"{side} {megabytes(size)}" for side, size in sizes.items())
    run.judge("data files", figures, sizes["Upwell"] / sizes["pylance"], at_most=1.2)


def compare_lookups(run: Run, rows: pa.Table, tables: Mapping[str, Table]) -> None:
    """No turn repeats another's keys, which a cache could favour."""

    def turns(table: Table) -> Callable[[], list[float]]:
        rng = np.random.default_rng(1)
        for key in rng.integers(len(rows), size=20).tolist():
            found = table.get(key)
            check(found and found.to_pylist() == rows.slice(key, 1).to_pylist(), f"row {key}")
        return lambda: [loops.gets(table, rng.integers(len(rows), size=LOOKUPS))]

    compare(run, "get, in C", alternate(21, {side: turns(t) for side, t in tables.items()}), 2)


def compare_filters(run: Run, data: PlainTable, tables: Mapping[str, Table]) -> None:
    def turn(table: Table, where: str, select: Sequence[str]) -> list[float]:
        return [timed(lambda: table.query(where=where, select=select))]

    for where in data.filters:
        with duckdb.connect() as database:
            keys = database.from_arrow(data.rows).filter(where).select("id").fetchnumpy()["id"]
        for table in tables.values():
            found = table.query(where=where).sort_by("id")
            check(found.equals(data.rows.take(np.sort(keys))), f"the rows where {where}")
        run.note("filter", f"{where}, which passes {len(keys) / len(data.rows):.2%}")
        for name, select, at_most in (("  its keys", ["id"], 1), ("  its whole rows", [], None)):
            sides = {side: partial(turn, table, where, select) for side, table in tables.items()}
            compare(run, name, alternate(21, sides), at_most)


def measure(run: Run, data: PlainTable) -> None:
    rows = data.rows
    heading(f"Compression of the {data.name} table: {len(rows):,} rows, {rows.num_columns} columns")
    paths = {side: run.scratch / f"{side}.lance" for side in SIDES}
    turns = {side: partial(ingest, paths[side], rows, SIDES[side]) for side in SIDES}
    loads = alternate(run.size(5, least=2), turns)
    for side, path in paths.items():
        stored = lance.dataset(path).to_table().sort_by("id")
        check(stored.equals(rows), f"pylance reads other rows from the {side} table")
    compare_sizes(run, rows, paths)
    for step, (name, at_most) in enumerate((("ingest", 1.2), ("  with optimize", None))):
        compare(run, name, {side: [load[step] for load in loads[side]] for side in SIDES}, at_most)
    with ExitStack() as stack:
        tables = {side: stack.enter_context(Table(path)) for side, path in paths.items()}
        for table in tables.values():
            check(sum(map(len, table.batches())) == len(rows), "a scan lacks rows")
        compare_lookups(run, rows, tables)
        compare_filters(run, data, tables)


def compression(run: Run) -> None:
    measure(run, plain_tables.orders(run.size(1_000_000)))
    measure(run, plain_tables.texts(run.scale))
    measure(run, plain_tables.log(run.size(1_000_000)))
