"""The tables that cold.py reads from MinIO, and the settings with which they reach the recall."""

import shutil
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import lancedb
import numpy as np
import pyarrow as pa
from lancedb.index import FTS, BTree, IvfRq
from pyarrow import fs

import upwell
from bench import loops, real_data, s3
from bench.harness import TOP, Run, check
from bench.kept import kept
from bench.large_sets import LargeSet
from bench.large_truth import Truth
from bench.library import Table
from bench.minio_server import Minio
from bench.real_data import Numbers, Vectors
from bench.tuning import Way, ladder, tune
from bench.vector_sets import in_batches

RECALL = 0.95
QUERIES = 100  # On which the recall is measured.
SSTABLES, SSTABLE_ROWS = 8, 1_000
ENTRIES, ENTRY_ROWS = 100, 10
REFINE_FACTORS = (16, 8, 4, 2, None)

Tuning = dict[str, Any]  # As cold_client.Ask has it.


def rows_of(data: LargeSet) -> pa.Table:
    """A key is a row's position."""
    keys, vectors = np.arange(len(data.vectors)), real_data.vector_column(data.vectors)
    return pa.table({"id": keys, "emb": vectors, "body": data.texts})


def upload(server: Minio, table: Path, name: str) -> None:
    """Copies a local table into s3.FOLDER."""
    store = fs.S3FileSystem(
        access_key=server.key,
        secret_key=server.secret,
        region="us-east-1",
        endpoint_override=f"http://127.0.0.1:{server.port}",
    )
    for file in filter(Path.is_file, table.rglob("*")):
        key = f"{s3.FOLDER.removeprefix('s3://')}/{name}.lance/{file.relative_to(table)}"
        with file.open("rb") as source, store.open_output_stream(key, compression=None) as sink:
            shutil.copyfileobj(source, sink, 8 << 20)


def build_upwell(path: Path, data: LargeSet) -> None:
    """Streams the rows into a table that has its indexes declared, and optimises it."""
    with Table(path, f"id int64, emb vector({data.vectors.shape[1]}), body string") as table:
        table.create_index("emb", "vector", distance_type=data.metric)
        table.create_index("body", "text")
        in_batches(table.upsert, rows_of(data))
        table.upkeep("optimize")
        table.upkeep("wait_for_indexes")
    with upwell.connect(path.parent).open_table(path.stem) as optimised:
        optimised.gc(timedelta(0))


def add_fresh_rows(storage: s3.Storage, name: str, data: LargeSet) -> None:
    """Keys from all over the table get the values that they have, so no answer changes."""
    rows, rng = rows_of(data), np.random.default_rng(1)
    options: dict[str, Any] = {"storage_options": storage, "manual_maintenance": True}
    with Table(f"{s3.FOLDER}/{name}.lance", **options) as table:
        for _ in range(SSTABLES):
            table.upsert(_chosen(rows, rng.choice(len(rows), SSTABLE_ROWS, replace=False)))
            table.upkeep("flush")
            table.upkeep("wait_for_indexes")  # Which the background would have stored.
        for _ in range(ENTRIES):
            table.upsert(_chosen(rows, rng.choice(len(rows), ENTRY_ROWS, replace=False)))
    with Table(f"{s3.FOLDER}/{name}.lance", read_only=True, **options) as table:
        (shard,) = table.stats()["buckets"]
    logged = sum(memtable["rows"] for memtable in shard["memtables"])
    check(len(shard["generations"]) == SSTABLES, "the SSTables were not kept apart")
    check(logged == ENTRIES * ENTRY_ROWS, "the log was flushed")


def _chosen(rows: pa.Table, keys: Numbers) -> pa.Table:
    """Unlike `take`, this does not join a column's chunks first."""
    return pa.concat_tables(rows.slice(key, 1) for key in keys)


def tune_upwell(run: Run, storage: s3.Storage, name: str, truth: Truth) -> tuple[Tuning, float]:
    """The least `target_recall` that reaches the recall, and what it reaches. Each query has a new
    handle and an empty cache, since those that find nothing cached may search differently.
    """
    cache = run.scratch / "tuning-cache"
    storage = storage | {"cache_directory": str(cache)}

    def keys(near: Vectors, target: float) -> Numbers:
        shutil.rmtree(cache, ignore_errors=True)
        with Table(f"{s3.FOLDER}/{name}.lance", storage_options=storage, read_only=True) as table:
            return loops.Searches(table, [{"near": near, "target_recall": target}]).keys()

    queries = truth.data.queries[: run.size(QUERIES, least=20)]
    for target in (0.95, 0.96, 0.97, 0.98, 0.99):
        recall = truth.recall(np.concatenate([keys(near, target) for near in queries]))
        if recall >= RECALL:
            break
    check(recall >= RECALL, f"Upwell's recall is {recall:.3f}")
    return {"target_recall": target}, recall


def lancedb_table(data: LargeSet, bits: int) -> Path:
    """`bits` is the size of each item's code in its vector index."""

    def build(folder: Path) -> None:
        table = lancedb.connect(folder).create_table("rows", rows_of(data))
        table.create_index("id", config=BTree())
        table.create_index("emb", config=IvfRq(distance_type=data.metric, num_bits=bits))
        table.create_index("body", config=FTS(remove_stop_words=False))

    return kept(f"{data.label}-btree-ivf_rq{bits}-fts.lancedb", build) / "rows.lance"


def lancedb_tunings(path: Path, truth: Truth) -> list[tuple[Tuning, float]]:
    """For each `refine_factor`, the least `nprobes` that will do, and the recall it gives."""
    table = lancedb.connect(path.parent).open_table(path.stem)

    def tuning(refine: int | None, probes: int) -> Tuning:
        refining = {"refine_factor": refine} if refine else {}
        return {"distance_type": truth.data.metric, "nprobes": probes, **refining}

    def keys(near: Vectors, settings: Tuning) -> Numbers:
        query = table.search(near).select(["id", "_distance"]).limit(TOP)
        for method, argument in settings.items():
            query = getattr(query, method)(argument)
        found = query.to_arrow()["id"].to_numpy()
        return np.pad(found, (0, TOP - len(found)), constant_values=-1)

    def prepare(refine: int | None, probes: int) -> Callable[[], Numbers]:
        queries = truth.data.queries[:QUERIES]
        return lambda: np.array([keys(near, tuning(refine, probes)) for near in queries])

    probes = ladder(1, 1_024, step=1.1)
    ways = [Way("", probes, partial(prepare, refine)) for refine in REFINE_FACTORS]
    chosen = [(REFINE_FACTORS[one.way], one.setting) for one in tune([ways], truth, RECALL)]
    check(chosen, f"LanceDB does not reach recall {RECALL}")
    return [(tuning(*pair), truth.recall(prepare(*pair)())) for pair in chosen]
