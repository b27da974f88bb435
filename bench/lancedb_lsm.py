"""A LanceDB table on its LSM write path, tuned, with the calls of library.Table."""

import asyncio
from pathlib import Path
from typing import Any

import lancedb
import pyarrow as pa

from bench.harness import TOP
from bench.real_data import Vectors

# By default a write waits up to 100 ms for the log's timer.
TUNING = {"max_wal_flush_interval_ms": "1"}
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
    "use_lsm": True,
    "validate_single_shard": False,
}


class LanceDbTable:
    """Uses the asynchronous API, which spares each call a hop to another thread."""

    def __init__(self, path: Path, base: pa.Table, indexes: dict[str, Any] | None = None) -> None:
        self.wait = asyncio.new_event_loop().run_until_complete
        database = self.wait(lancedb.connect_async(path.parent))
        schema = base.schema.set(0, base.schema.field("id").with_nullable(False))
        self.schema = schema
        self.table = self.wait(database.create_table(path.stem, base.cast(schema)))
        self.wait(self.table.set_unenforced_primary_key("id"))
        for column, config in (indexes or {}).items():
            self.wait(self.table.create_index(column, config=config))
        spec = lancedb.LsmWriteSpec.unsharded().with_writer_config_defaults(TUNING)
        self.wait(self.table.set_lsm_write_spec(spec))

    def upsert(self, rows: pa.Table) -> None:
        """Calls what merge_insert ends in, since its checks in Python cost more than the write."""

        async def merge() -> None:
            await self.table._inner.execute_merge_insert(rows.to_reader(), UPSERT)

        self.wait(merge())

    def flush(self) -> None:
        """A local table writes its memtable to an SSTable when its writers close."""
        self.wait(self.table.close_lsm_writers())

    def get(self, key: int) -> pa.Table:
        return self.wait(self.table.query().where(f"id = {key}").to_arrow())

    def keys(self) -> pa.Table:
        return self.wait(self.table.query().select(["id"]).to_arrow())

    def nearest(self, near: Vectors, ef: int) -> pa.Table:
        search = self.table.query().nearest_to(near).ef(ef)
        return self.wait(search.select(["id", "_distance"]).limit(TOP).to_arrow())

    def best(self, words: str) -> pa.Table:
        search = self.table.query().nearest_to_text(words, "about")
        return self.wait(search.select(["id", "_score"]).limit(TOP).to_arrow())
