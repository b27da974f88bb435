"""A LanceDB table on its LSM write path, tuned, as a sides.Side."""

import asyncio
import threading
from collections import Counter
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

import lancedb
import pyarrow as pa
from lancedb.index import FTS, BTree, HnswSq

from bench.harness import TOP
from bench.real_data import Vectors

# By default a write waits up to 100 ms for the log's timer.
TUNING = {"max_wal_flush_interval_ms": "1"}
DELETED_PRICE = 1e9
RANK_CONSTANT = 60
UPSERT = {
    "on": ["id"],
    "when_matched_update_all": True,
    "when_matched_update_all_condition": None,
    "when_not_matched_insert_all": True,
    "when_not_matched_by_source_delete": False,
    "when_not_matched_by_source_condition": None,
    "when_not_matched_by_source_condition_expr": None,
    "timeout": None,
    "use_index": True,
    "use_rte": True,
    "validate_single_shard": False,
}


class LanceDbTable:
    """Uses the asynchronous API, which spares each call a hop to another thread."""

    def __init__(self, path: Path, base: pa.Table | None, indexed: bool) -> None:
        self.threads = threading.local()
        self.ef = 20
        database = self.wait(lancedb.connect_async(path.parent))
        if base is None:
            self.table = self.wait(database.open_table(path.stem))
            return
        self.table = self.wait(database.create_table(path.stem, base))
        self.wait(self.table.set_unenforced_primary_key("id"))
        indexes: dict[str, Any] = {"id": BTree()} if len(base) else {}
        if indexed:
            indexes["image"] = HnswSq(num_partitions=1, m=16, ef_construction=100)
            indexes["about"] = FTS(remove_stop_words=False)
        for column, config in indexes.items():
            self.wait(self.table.create_index(column, config=config))
        spec = lancedb.RTEWriteSpec.unsharded().with_writer_config_defaults(TUNING)
        self.wait(self.table.enable_rte(spec))

    def wait(self, work: Awaitable[Any]) -> Any:
        if not hasattr(self.threads, "loop"):
            self.threads.loop = asyncio.new_event_loop()
        return self.threads.loop.run_until_complete(work)

    def upsert(self, rows: pa.Table) -> None:
        """Calls what merge_insert ends in, since its checks in Python cost more than the write."""

        async def merge() -> None:
            await self.table._inner.execute_merge_insert(rows.to_reader(), UPSERT)

        self.wait(merge())

    def delete(self, rows: pa.Table) -> None:
        """Its LSM path cannot delete, so the rows get a price that no filter passes."""
        prices = pa.repeat(DELETED_PRICE, len(rows))
        self.upsert(rows.set_column(rows.schema.get_field_index("price"), "price", prices))

    def flush(self) -> None:
        """A local table writes its memtable to an SSTable when its writers close."""
        self.wait(self.table.close_rte_writers())

    def finish_indexes(self) -> None:
        """Its writes and flushes wait for them."""

    def get(self, key: int) -> pa.Table:
        return self.wait(self.table.query().where(f"id = {key}").to_arrow())

    def _run(self, query: Any, where: str | None, *columns: str) -> pa.Table:
        query = query.where(where) if where else query
        return self.wait(query.select(["id", *columns]).to_arrow())

    def keys(self, where: str | None = None) -> pa.Table:
        return self._run(self.table.query(), where)

    def nearest(self, near: Vectors, where: str | None = None) -> pa.Table:
        search = self.table.query().nearest_to(near).ef(self.ef).limit(TOP)
        return self._run(search, where, "_distance")

    def best(self, words: str, where: str | None = None) -> pa.Table:
        search = self.table.query().nearest_to_text(words, "about").limit(TOP)
        return self._run(search, where, "_score")

    def hybrid(self, near: Vectors, words: str, where: str) -> pa.Table:
        """Its LSM path refuses a hybrid search, so the two halves are fused here."""
        relevance: Counter[int] = Counter()
        for hits in (self.nearest(near, where), self.best(words, where)):
            for rank, key in enumerate(hits["id"].to_pylist(), 1):
                relevance[key] += 10**9 // (RANK_CONSTANT + rank)
        return pa.table({"id": [key for key, _ in relevance.most_common(TOP)]})

    close = flush
