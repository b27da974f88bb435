"""What calls return, with LanceDB's names and fields."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class WriteResult(NamedTuple):
    """The counts are those of writing the rows one at a time. `rows` includes deletions."""

    rows: int
    inserted: int
    updated: int
    deleted: int
    version: int  # 0 on the LSM path.
    ticket: int  # For Table.wait.


@dataclass(frozen=True)
class VersionResult:
    version: int


AddColumnsResult = AlterColumnsResult = DropColumnsResult = VersionResult


@dataclass(frozen=True)
class _Written:
    ticket: int = field(default=0, kw_only=True, compare=False, repr=False)  # For Table.wait.


@dataclass(frozen=True)
class AddResult(_Written):
    version: int


@dataclass(frozen=True)
class DeleteResult(_Written):
    num_deleted_rows: int
    version: int


@dataclass(frozen=True)
class UpdateResult(_Written):
    rows_updated: int
    version: int


@dataclass(frozen=True)
class MergeResult(_Written):
    version: int
    num_updated_rows: int
    num_inserted_rows: int
    num_deleted_rows: int
    num_attempts: int
    num_rows: int


@dataclass(frozen=True)
class ListTablesResponse:
    tables: list[str]
    page_token: str | None


class _Subscriptable:
    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


@dataclass(frozen=True)
class IndexConfig(_Subscriptable):
    name: str
    index_type: str
    columns: list[str]
    num_indexed_rows: int
    num_unindexed_rows: int
    index_details: dict[str, Any]


@dataclass(frozen=True)
class IndexStatistics(_Subscriptable):
    num_indexed_rows: int
    num_unindexed_rows: int
    index_type: str
    distance_type: str | None
    num_indices: int = 1
