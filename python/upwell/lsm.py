"""The write spec, and plans for reading an SSTable or a log entry yourself."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from upwell import _data, _native
from upwell._options import names, parameters

_SHARDINGS = ("unsharded", "bucket", "identity")


@dataclass(frozen=True)
class LsmWriteSpec:
    """Sends a table's writes through the log and memtables, and says how they are sharded."""

    spec_type: str
    column: str | None = None
    num_buckets: int | None = None
    maintained_indexes: list[str] | None = None
    writer_config_defaults: dict[str, str] = field(default_factory=dict)

    @classmethod
    def unsharded(cls) -> "LsmWriteSpec":
        """One shard."""
        return cls("unsharded")

    @classmethod
    def bucket(cls, column: str, num_buckets: int) -> "LsmWriteSpec":
        """Shards by a hash of the column."""
        return cls("bucket", column, num_buckets)

    @classmethod
    def identity(cls, column: str) -> "LsmWriteSpec":
        """One shard for each value of the column."""
        return cls("identity", column)

    def with_maintained_indexes(self, indexes: Iterable[str] | None) -> "LsmWriteSpec":
        """Names the indexes that fresh rows keep. None means all, later ones included."""
        return replace(self, maintained_indexes=None if indexes is None else list(names(indexes)))

    def with_writer_config_defaults(self, defaults: Mapping[str, str]) -> "LsmWriteSpec":
        """Sets the writers' defaults, such as `durability`."""
        return replace(self, writer_config_defaults=dict(defaults))

    @classmethod
    def _from_fields(cls, fields: tuple[Any, ...]) -> "LsmWriteSpec":
        sharding, column, buckets, indexes, defaults = fields
        kind = _SHARDINGS[sharding]
        return cls(kind, column or None, buckets if kind == "bucket" else None, indexes, defaults)


# names/generate.py: types
RTEWriteSpec = LsmWriteSpec
# end of generated names


class ReadPlan:
    """How to read rows that were written before the table's columns changed.

    `path` is a generation's Lance dataset within the table, and `columns` are those to read there.
    """

    def __init__(self, plan: object, path: str, columns: object) -> None:
        self._plan, self._columns = plan, columns
        self.path = path
        self.columns: pa.Schema = _data.arrow_schema(columns)

    def can_filter(self, where: str, params: Iterable[Any] | None = None) -> bool:
        """Whether a filter on the table means the same on the source."""
        return _native.plan_can_filter(self._plan, {"where": where, "params": parameters(params)})

    def apply(self, rows: Any) -> pa.Table:
        """Rebuilds rows of the source, one for one, with the table's columns."""
        batch = _data.one_batch(self._columns, rows)
        return _data.arrow_table(_native.plan_apply(self._plan, batch))

    def __repr__(self) -> str:
        return f"ReadPlan(path={self.path!r}, columns={self.columns.names})"
