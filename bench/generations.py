"""Searches over a base table, 8 generations and a memtable, against LanceDB's LSM path."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from lancedb.index import FTS, BTree, HnswSq

from bench import real_data
from bench.harness import (
    TOP,
    Neighbours,
    Run,
    alternate,
    check,
    heading,
    latencies,
    median,
    time_each,
)
from bench.lancedb_lsm import LanceDbTable
from bench.library import Table
from bench.text import word_pairs

GENERATIONS = 8
RECALL = 0.95


def build_upwell(table: Table, base: pa.Table, changes: Sequence[pa.Table]) -> None:
    for start in range(0, len(base), 5_000):
        table.upsert(base.slice(start, 5_000))
    table.upkeep("optimize")
    table.create_index("image", "vector")
    table.create_index("about", "text")
    overwrite(table.upsert, partial(table.upkeep, "flush"), changes)


def overwrite(
    upsert: Callable[[pa.Table], None], flush: Callable[[], None], changes: Sequence[pa.Table]
) -> None:
    for rows in changes[:-1]:
        upsert(rows)
        flush()
    upsert(changes[-1])


def compare(
    run: Run, name: str, inputs: Sequence[object], sides: dict[str, Callable[..., pa.Table]]
) -> None:
    turns = {side: partial(time_each, search, inputs) for side, search in sides.items()}
    seconds = alternate(3, turns)
    ours, theirs, compacted = map(median, seconds.values())
    against = {side: seconds[side] for side in ("Upwell", "LanceDB")}
    run.judge(name, latencies(against), theirs / ours, at_least=30)
    against = {side: seconds[side] for side in ("Upwell", "compacted")}
    run.judge(f"{name}, against compacted", latencies(against), ours / compacted, at_most=4)


def compare_vectors(
    run: Run, truth: Neighbours, ours: dict[str, Table], peer: LanceDbTable
) -> None:
    def recall(search: Callable[..., pa.Table]) -> float:
        return truth.recall(np.array([search(near)["id"].to_numpy() for near in truth.queries]))

    def nearest(table: Table, near: real_data.Vectors) -> pa.Table:
        return table.query(near=near, select=["id"], limit=TOP)

    for ef in (10, 15, 20, 30, 50, 100, 200):
        if recall(partial(peer.nearest, ef=ef)) >= RECALL:
            break
    sides: dict[str, Callable[..., pa.Table]] = {
        "Upwell": partial(nearest, ours["Upwell"]),
        "LanceDB": partial(peer.nearest, ef=ef),
        "compacted": partial(nearest, ours["compacted"]),
    }
    recalls = {side: recall(search) for side, search in sides.items()}
    check(recalls["Upwell"] >= RECALL, f"recall is {recalls['Upwell']:.3f}")
    run.note("vector recall", ", ".join(f"{side} {value:.3f}" for side, value in recalls.items()))
    compare(run, "vector", list(truth.queries), sides)


def compare_texts(run: Run, words: list[str], ours: dict[str, Table], peer: LanceDbTable) -> None:
    """LanceDB scores each tier on its own statistics, so only Upwell's answers are compared."""

    def best(table: Table, text: str) -> pa.Table:
        return table.query(text=text, select=["id"], limit=TOP)

    for text in words:
        fresh, compacted = (best(table, text)["_score"] for table in ours.values())
        check(len(fresh) and fresh.equals(compacted), f"compaction changes the scores of {text}")
    sides: dict[str, Callable[..., pa.Table]] = {
        "Upwell": partial(best, ours["Upwell"]),
        "LanceDB": peer.best,
        "compacted": partial(best, ours["compacted"]),
    }
    compare(run, "text", words, sides)


def fresh_search(run: Run) -> None:
    rows, queries = run.size(60_000), run.size(100, least=40)
    heading(f"Top 10 of {rows:,} rows with {GENERATIONS} generations and a memtable (from Python)")
    base = real_data.catalogue(np.arange(rows))
    changed = np.random.default_rng(1).permutation(rows)[: run.size(1_000) * (GENERATIONS + 1)]
    changes = [real_data.catalogue(keys, edition=1) for keys in np.split(changed, GENERATIONS + 1)]
    vectors = real_data.images(rows)
    vectors[changed] = real_data.vectors_of(pa.concat_tables(changes)["image"])

    graph = HnswSq(num_partitions=1, m=16, ef_construction=100)
    indexes = {"id": BTree(), "image": graph, "about": FTS(remove_stop_words=False)}
    peer = LanceDbTable(run.scratch / "peer.lance", base, indexes)
    overwrite(peer.upsert, peer.flush, [rows.cast(peer.schema) for rows in changes])

    create = partial(Table, columns=real_data.CATALOGUE_COLUMNS, manual_maintenance=True)
    with create(run.scratch / "fresh.lance") as fresh, create(run.scratch / "one.lance") as one:
        build_upwell(fresh, base, changes)
        (shard,) = fresh.stats()["buckets"]
        check(len(shard["generations"]) == GENERATIONS, "the generations were not kept apart")
        build_upwell(one, base, changes)
        one.upkeep("optimize")
        one.upkeep("maintain")
        ours = {"Upwell": fresh, "compacted": one}
        compare_vectors(run, Neighbours(vectors, real_data.query_images(queries)), ours, peer)
        pairs = word_pairs(changes[0]["about"].to_pylist(), queries)
        compare_texts(run, [" ".join(pair) for pair in pairs], ours, peer)
    peer.flush()
