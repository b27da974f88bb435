"""The Python package's quickest calls, beside tuned LanceDB's."""

import itertools
from typing import Any

import pyarrow as pa

import upwell
from bench import stream_rows
from bench.harness import Run, alternate, check, heading, latencies, median, time_each
from bench.lancedb_lsm import LanceDbTable

ROUNDS = 6
SCALARS = ["id", "about"]


def python_calls(run: Run) -> None:
    heading("One key at a time from the Python package, against LanceDB's LSM path")
    count, each = run.size(100, least=5) * 1_000, run.size(150, least=20)
    base = pa.concat_tables(stream_rows.batch(first, 1_000) for first in range(0, count, 1_000))
    peer = LanceDbTable(run.scratch / "lancedb" / "t.lance", base, indexed=False)
    with upwell.connect(run.scratch / "upwell", durability="os") as db:
        table = db.create_table("t", base, primary_key="id")
        table.checkpoint_lsm()

        def peer_get(key: int) -> Any:
            return peer.wait(peer.table.query().where(f"id = {key}").select(SCALARS).to_arrow())

        def judge(name: str, seconds: dict[str, list[float]], target: float) -> None:
            ratio = median(seconds["LanceDB"]) / median(seconds["Upwell"])
            run.judge(name, latencies(seconds), ratio, at_least=target)

        picks = itertools.count(0, 7_919)

        def keys() -> list[int]:
            return [stream_rows.key(next(picks) % count) for _ in range(each)]

        lookups = {
            "Upwell": lambda: time_each(lambda key: table.get(key, SCALARS), keys()),
            "LanceDB": lambda: time_each(peer_get, keys()),
        }
        judge("get of scalar columns", alternate(ROUNDS, lookups), 100)

        rows = [stream_rows.batch(count + row, 1) for row in range(ROUNDS * each)]
        dicts, tables = iter([row.to_pylist()[0] for row in rows]), iter(rows)
        upserts = {
            "Upwell": lambda: time_each(table.upsert, itertools.islice(dicts, each)),
            "LanceDB": lambda: time_each(peer.upsert, itertools.islice(tables, each)),
        }
        judge("upsert of one row", alternate(ROUNDS, upserts), 5)

        for key in [*keys()[:10], stream_rows.key(count)]:
            check([table.get(key, SCALARS)] == peer_get(key).to_pylist(), f"key {key} differs")
        check(len(table) == count + len(rows), "rows are missing after the upserts")
    peer.flush()
