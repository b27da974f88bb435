"""Tables on MinIO, over loopback: commits, warm searches, and how many requests things take."""

import ctypes as c
import itertools
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import upwell
from bench import library, loops, minio_server, real_data, stream_rows
from bench.harness import Run, alternate, check, duration, heading, latencies, median
from bench.library import Table
from bench.minio_server import BUCKET, Minio
from bench.text import word_pairs
from upwell.index import FTS, HnswSq

FOLDER = f"s3://{BUCKET}/bench"
KINDS = ("get", "head", "put", "list", "delete")
TURN_SECONDS = 1.5  # So that every turn includes a check of the store.
SETTLING_SECONDS = 2.1  # A new reader probes every shard, until it has read twice so far apart.
Storage = dict[str, str]


@contextmanager
def serving(run: Run) -> Iterator[tuple[Minio, Storage]]:
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", no_proxy="127.0.0.1")
    with minio_server.running(run.scratch) as server:
        yield server, {**server.storage_options(), "cache_directory": str(run.scratch / "cache")}


def bare_put(server: Minio, name: str, if_absent: bool, content: bytes) -> float:
    url = f"http://127.0.0.1:{server.port}/{BUCKET}/bench/{name}".encode()
    credentials, seconds = f"{server.key}:{server.secret}".encode(), c.c_double()
    sending = c.c_bool(if_absent), content, c.c_size_t(len(content))
    library.call(library.load(loops.MODULE).bench_put, url, credentials, *sending, c.byref(seconds))
    return seconds.value


def compare_with_a_put(run: Run, server: Minio, storage: Storage, rows: int, commits: int) -> None:
    positions = itertools.count(0, rows)
    # MinIO's time grows with the depth of a key, so these lie as deep as the log's entries.
    names = (f"puts-{rows}/a/b/c/{number:064b}" for number in itertools.count())
    uri = f"{FOLDER}/commits-{rows}.lance"
    with Table(uri, stream_rows.COLUMNS, "sync", storage_options=storage) as table:

        def commit() -> list[float]:
            with loops.imported([stream_rows.batch(next(positions), rows)]) as batches:
                return loops.upserts(table, batches)

        commit()
        before = table.stats()["requests"]["bytes_written"]
        commit()
        content = os.urandom(table.stats()["requests"]["bytes_written"] - before)
        sides = {
            "Upwell": commit,
            "PUT": lambda: [bare_put(server, next(names), False, content)],
            "conditional PUT": lambda: [bare_put(server, next(names), True, content)],
        }
        seconds = alternate(commits, sides)
        check(table.count() == next(positions), "rows are missing after commits to S3")
    ratio = median(seconds["Upwell"]) / median(seconds["PUT"])
    run.judge(f"commit of {rows:,}, {len(content):,} bytes", latencies(seconds), ratio, at_most=1.2)


def commits(run: Run) -> None:
    heading("A commit to MinIO, against a bare PUT of its size (both timed in C)")
    with serving(run) as (server, storage):
        for rows, count in ((1, 300), (100, 150), (1_000, 50)):
            compare_with_a_put(run, server, storage, rows, run.size(count, least=20))


def mean_of_a_turn(searches: loops.Searches) -> list[float]:
    seconds: list[float] = []
    spent = 0.0
    while spent < TURN_SECONDS:
        seconds += (more := searches.times())
        spent += sum(more)
    return [spent / len(seconds)]


def compare_warm(
    run: Run, storage: Storage, uri: str, path: Path, shapes: dict[str, list[dict[str, Any]]]
) -> None:
    """Of two tables with the same rows."""
    own_cache = {**storage, "cache_directory": str(run.scratch / "reader")}
    opened = partial(Table, storage_options=own_cache, read_only=True, read_consistency_interval=1)
    with opened(uri) as remote, opened(path) as local:
        for each in (remote, local):
            each.upkeep("wait_for_indexes")
        for name, asked in shapes.items():
            sides = {"S3": loops.Searches(remote, asked), "local": loops.Searches(local, asked)}
            agreement = np.mean(sides["S3"].keys() == sides["local"].keys())
            check(agreement > 0.95, f"{name} searches differ between S3 and the disk")
            turns = {side: partial(mean_of_a_turn, searches) for side, searches in sides.items()}
            means = {side: median(some) for side, some in alternate(run.size(3), turns).items()}
            figures = ", ".join(f"{side} {duration(mean)}" for side, mean in means.items())
            run.judge(name, figures, means["S3"] / means["local"], at_most=1.2)


def warm_searches(run: Run) -> None:
    rows, queries = run.size(60_000), run.size(200, least=40)
    heading(f"Warm searches of {rows:,} rows with a consistency interval of 1 s (means, in C)")
    base = real_data.catalogue(np.arange(rows))
    shapes: dict[str, list[dict[str, Any]]] = {
        "vector": [{"near": near} for near in real_data.query_images(queries)],
        "text": [{"text": " ".join(p)} for p in word_pairs(base["about"].to_pylist(), queries)],
    }
    with serving(run) as (_, storage):
        folders = {"S3": FOLDER, "local": str(run.scratch)}
        for folder in folders.values():
            db = upwell.connect(folder, storage_options=storage, threads=1)
            with db.create_table("shop", base, primary_key="id") as table:
                table.optimize()
                table.create_index("image", config=HnswSq())
                table.create_index("about", config=FTS(remove_stop_words=False))
                table.upsert(real_data.catalogue(np.arange(0, rows, 100), edition=1))
        compare_warm(run, storage, f"{FOLDER}/shop.lance", run.scratch / "shop.lance", shapes)


def sent(table: upwell.Table) -> Counter[str]:
    requests = table.stats()["requests"]
    return Counter({kind: requests[kind] for kind in KINDS})


def sent_since(table: upwell.Table, before: Counter[str]) -> Counter[str]:
    """Asking for the counts takes requests too, which a second look shows."""
    first, second = sent(table), sent(table)
    return first - before - (second - first)


def count_requests(storage: Storage, shards: int) -> dict[str, Counter[str]]:
    db = upwell.connect(
        FOLDER,
        storage_options=storage,
        manual_maintenance=True,
        read_consistency_interval=timedelta(hours=1),
    )
    name, spec = f"shards-{shards}", upwell.LsmWriteSpec.bucket("id", shards)
    batch = stream_rows.batch(0, 1_000)
    counts: dict[str, Counter[str]] = {}
    with db.create_table(name, schema=batch.schema, primary_key="id", write_spec=spec) as table:
        steps: list[tuple[str, Callable[[], object]]] = [
            ("claim, and commit", partial(table.upsert, batch)),
            ("commit", partial(table.upsert, batch)),
            ("flush", table.flush_lsm),
            ("compact", table.compact_lsm),
            ("clean up", partial(table.gc, timedelta(0))),
        ]
        for step, work in steps:
            before = sent(table)
            work()
            counts[step] = sent_since(table, before)
            for _ in range(2 if step == "commit" else 0):  # One may meet the periodic check.
                before = sent(table)
                work()
                counts[step] &= sent_since(table, before)
    with db.open_table(name, read_only=True) as reader:
        counts["open"] = sent_since(reader, Counter())
        check(reader.count_rows() == len(batch), "rows are missing on S3")
    return counts


def count_idle_reads(storage: Storage, shards: int) -> dict[str, Counter[str]]:
    """What a reader that sees every write asks of the store while nothing changes."""
    name, spec = f"idle-{shards}", upwell.LsmWriteSpec.bucket("id", shards)
    batch, key = stream_rows.batch(0, 1_000), stream_rows.key(1)
    db = upwell.connect(FOLDER, storage_options=storage, manual_maintenance=True)
    with db.create_table(name, schema=batch.schema, primary_key="id", write_spec=spec) as table:
        table.upsert(batch)
    counts: dict[str, Counter[str]] = {}
    with db.open_table(name, read_only=True) as reader:
        reads: dict[str, Callable[[], object]] = {
            "check for changes": lambda: reader.count_rows() == len(batch),
            "lookup": lambda: reader.get(key, ["id"]) == {"id": key},
        }
        reader.count_rows()
        time.sleep(SETTLING_SECONDS)
        reader.count_rows()
        for step, read in reads.items():
            tries = []
            for _ in range(3):  # One may meet the periodic check.
                before = sent(reader)
                check(read(), "rows are missing on S3")
                tries.append(sent_since(reader, before))
            counts[step] = sorted(tries, key=Counter.total)[1]
    return counts


def request_counts(run: Run) -> None:
    few, many = 2, 18
    heading(
        f"Requests, fitted to tables of {few} and {many} shards: for the table + for each shard"
    )
    with serving(run) as (_, storage):
        small, large = count_requests(storage, few), count_requests(storage, many)
        idle = {shards: count_idle_reads(storage, shards) for shards in (few, many, 128)}
    for step in small:
        each = {kind: (large[step][kind] - small[step][kind]) / (many - few) for kind in KINDS}
        parts = [
            f"{kind} {small[step][kind] - few * each[kind]:.0f} + {each[kind]:.1f}"
            for kind in KINDS
            if large[step][kind]
        ]
        run.note(step, ", ".join(parts))
    heading("Requests of a reader while nothing changes")
    for shards, steps in idle.items():
        for step, counts in steps.items():
            figures = ", ".join(f"{kind} {count}" for kind, count in counts.items())
            run.note(f"{step}, {shards} shards", figures)
