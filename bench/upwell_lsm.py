"""An Upwell table through the Python package, as a sides.Side."""

from pathlib import Path
from typing import Any

import pyarrow as pa

import upwell
from bench.harness import TOP
from bench.real_data import Vectors
from upwell.index import FTS, HnswSq


class UpwellTable:
    """At durability `os`, which is LanceDB's. All else is at its default."""

    def __init__(self, path: Path, base: pa.Table | None, indexed: bool, **options: Any) -> None:
        database = upwell.connect(path.parent, durability="os", **options)
        if base is None:
            self.table = database.open_table(path.stem)
            return
        self.table = database.create_table(path.stem, base, primary_key="id")
        self.table.optimize()
        if indexed:
            self.table.create_index("image", config=HnswSq())
            self.table.create_index("about", config=FTS(remove_stop_words=False))

    def upsert(self, rows: pa.Table) -> None:
        self.table.upsert(rows)

    def delete(self, rows: pa.Table) -> None:
        self.table.delete_keys(rows)

    def flush(self) -> None:
        self.table.flush_lsm()

    def finish_indexes(self) -> None:
        self.table.wait_for_index([])

    def get(self, key: int) -> pa.Table:
        return self.table.get_many([key])

    def _keys(self, query: upwell.query.Query, where: str | None) -> pa.Table:
        return (query.where(where) if where else query).select(["id"]).to_arrow()

    def keys(self, where: str | None = None) -> pa.Table:
        return self._keys(self.table.query(), where)

    def nearest(self, near: Vectors, where: str | None = None) -> pa.Table:
        return self._keys(self.table.query().nearest_to(near).limit(TOP), where)

    def best(self, words: str, where: str | None = None) -> pa.Table:
        return self._keys(self.table.query().nearest_to_text(words, "about").limit(TOP), where)

    def hybrid(self, near: Vectors, words: str, where: str) -> pa.Table:
        both = self.table.query().nearest_to(near).nearest_to_text(words, "about")
        return self._keys(both.limit(TOP), where)

    def close(self) -> None:
        self.table.close()
