"""Where a table is and how to open it, in a form that can be sent to another process."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from upwell import _handles
from upwell._options import Options, refuse
from upwell.db import DBConnection, _with_options
from upwell.errors import InvalidError
from upwell.table import Table


@dataclass(frozen=True)
class Place:
    uri: str
    options: Options = field(repr=False)  # They may hold secrets.

    @classmethod
    def of(cls, db: DBConnection, name: str, given: dict[str, Any]) -> "Place":
        if not isinstance(db, DBConnection):
            raise InvalidError(f"expected what upwell.connect returns, got {type(db).__name__}")
        uri, options = db._locate(name), _with_options(db._options, given)
        if uri.startswith("memory://"):
            raise InvalidError("a table in memory cannot be shared with other processes")
        refuse(buckets="buckets" in options, version="version" in options)
        return cls(uri, options)

    def within(self, buckets: range) -> "Place":
        return Place(self.uri, _handles.changed(self.options, buckets=tuple(buckets)))

    def open(self, **changes: Any) -> Table:
        return Table(_handles.lease(self.uri, _handles.changed(self.options, **changes)))

    def open_outline(self) -> Table:
        """A handle without rows. It follows the columns and the version, and routes and checks."""
        return self.open(buckets=(), fresh_only=True, manual_maintenance=True)


def bucket_count(table: Table) -> int:
    spec = table.get_lsm_write_spec()
    return (spec and spec.num_buckets) or 0


def divide(buckets: int, parts: int) -> list[range]:
    """Runs of buckets whose lengths differ by at most one."""
    return [range(*ends) for ends in pairwise(buckets * i // parts for i in range(parts + 1))]
