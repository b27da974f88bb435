"""Ray Data's source and sink. It is imported on first use, as Ray Data is slow to load."""

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import ray.data
from ray.data.block import BlockAccessor, BlockMetadata

from upwell._options import Names, parameters
from upwell.errors import InvalidError, UnsupportedError
from upwell.query import Query
from upwell.ray._place import Place, bucket_count, divide
from upwell.table import Table

Scan = Callable[[Table], Query]


def _blocks(place: Place, scan: Scan) -> Iterator[pa.Table]:
    with place.open(read_only=True, manual_maintenance=True) as table:
        batches = scan(table).to_batches()
    yield batches.schema.empty_table()
    for batch in batches:
        yield pa.Table.from_batches([batch])


class UpwellDatasource(ray.data.Datasource):  # type: ignore[misc]
    def __init__(self, place: Place, scan: Scan) -> None:
        super().__init__()
        self._place, self._scan = place, scan
        try:
            table = place.open_outline()
            self._buckets = bucket_count(table)
        except (InvalidError, UnsupportedError):  # It cannot be divided.
            table, self._buckets = place.open(fresh_only=True, manual_maintenance=True), 0
        with table:
            self._schema = scan(table).output_schema()

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[Any]:
        scopes = divide(self._buckets, min(self._buckets, parallelism)) if self._buckets else []
        unknown = BlockMetadata(num_rows=None, size_bytes=None, input_files=None, exec_stats=None)
        return [
            ray.data.ReadTask(
                functools.partial(_blocks, place, self._scan),
                unknown,
                schema=self._schema,
                per_task_row_limit=per_task_row_limit,
            )
            for place in [self._place.within(scope) for scope in scopes] or [self._place]
        ]


def read(
    place: Place,
    columns: Names | Mapping[str, str] | None,
    where: str | None,
    params: Iterable[Any] | None,
    options: dict[str, Any],
) -> Any:
    values = parameters(params)
    if values and where is None:
        raise InvalidError("params were given, but no filter to use them")
    chosen = columns if columns is None or isinstance(columns, str | Mapping) else tuple(columns)

    def scan(table: Table) -> Query:
        query = table.query() if chosen is None else table.query().select(chosen)
        return query if where is None else query.where(where, params=values)

    # Ray resumes a task by skipping as many blocks as it had given. A second snapshot has its rows
    # in another order, so that would silently lose some and repeat others.
    remote = {"max_retries": 0} | dict(options.pop("ray_remote_args", None) or {})
    source = UpwellDatasource(place, scan)
    with warnings.catch_warnings():  # No other argument sets it, hence the cap on Ray's version.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        return ray.data.read_datasource(source, ray_remote_args=remote, **options)


class UpwellDatasink(ray.data.Datasink):  # type: ignore[misc]
    def __init__(self, upsert: Callable[[pa.Table], None]) -> None:
        self._upsert = upsert

    def write(self, blocks: Iterable[Any], ctx: Any) -> None:
        for block in blocks:
            rows = BlockAccessor.for_block(block).to_arrow()
            if len(rows):
                self._upsert(rows)


def write(dataset: Any, upsert: Callable[[pa.Table], None], options: dict[str, Any]) -> None:
    if not isinstance(dataset, ray.data.Dataset):
        raise InvalidError(f"expected a Ray Dataset, got {type(dataset).__name__}; see upsert")
    dataset.write_datasink(UpwellDatasink(upsert), **options)
