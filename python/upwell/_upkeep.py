"""A table's indexes, column changes, write spec and maintenance."""

import json
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

import pyarrow as pa

from upwell import _data, _native
from upwell._handles import Lease
from upwell._names import with_current_fields
from upwell._options import Names, in_seconds, names, refuse
from upwell._running import Progress, interruptible, metered
from upwell.errors import InvalidError, NotFoundError
from upwell.index import Config
from upwell.lsm import LsmWriteSpec, ReadPlan
from upwell.results import IndexConfig, IndexStatistics, VersionResult

_INDEX_TYPES = {"vector": "Hnsw", "text": "FTS", "scalar": "BTree"}


class Upkeep:
    _lease: Lease

    def _chore(self, name: str) -> None:
        interruptible(_native.chore, self._lease.handle, name)

    def _stats(self) -> dict[str, Any]:
        return dict(json.loads(_native.stats(self._lease.handle)))

    def _version(self) -> VersionResult:
        return VersionResult(_native.version(self._lease.handle))

    def _build_index(
        self,
        /,
        column: str,
        *,
        config: Config | None = None,
        progress: Progress = None,
        **options: Any,
    ) -> None:
        """Builds an index: by default a vector index on a vector column, else a scalar one.

        It also takes `name`, `replace` and `exist_ok`.
        """
        if not isinstance(config, Config | None):
            raise InvalidError("config must come from upwell.index")
        if config:
            options = vars(config) | {"index_type": config.index_type} | options
        handle, index = self._lease.handle, options | {"column": column}
        metered(
            f"Indexing {column}", lambda meter: _native.create_index(handle, index, meter), progress
        )

    def create_index(
        self,
        metric: str = "l2",
        num_partitions: int | None = None,
        num_sub_vectors: int | None = None,
        vector_column_name: str = "vector",
        replace: bool = True,
        accelerator: str | None = None,
        index_cache_size: int | None = None,
        num_bits: int = 8,
        index_type: str = "IVF_PQ",
        max_iterations: int = 50,
        sample_rate: int = 256,
        m: int | None = None,
        ef_construction: int | None = None,
        *,
        config: Config | None = None,
        wait_timeout: timedelta | None = None,
        name: str | None = None,
        train: bool = True,
        target_partition_size: int | None = None,
        exist_ok: bool = False,
        progress: Progress = None,
    ) -> None:
        """Builds an index, which every later row is kept in.

        Call it as `create_index(COLUMN, config=...)`, with a configuration from `upwell.index`.
        Without one, the first argument is the metric of a vector index on `vector_column_name`.
        `progress` is a function of (done, total), or whether to print; a terminal gets it anyway.
        """
        column = metric
        options: dict[str, Any] = {"replace": replace, "name": name, "exist_ok": exist_ok}
        if config is None:
            column = vector_column_name
            options.update(
                index_type=index_type, distance_type=metric, m=m, ef_construction=ef_construction
            )
        self._build_index(column, config=config, progress=progress, **options)

    def create_scalar_index(
        self,
        column: str,
        *,
        replace: bool = True,
        index_type: str = "BTREE",
        name: str | None = None,
        path: str | None = None,
    ) -> None:
        """Builds an index for equality and ranges, or on a list for membership.

        `column` may be a struct's field, as "meta.tenant". On a JSON column, `path` names the value
        to index, as "$.user.name".
        """
        self._build_index(column, replace=replace, index_type=index_type, name=name, path=path)

    def create_fts_index(
        self,
        field_names: Names,
        *,
        replace: bool = False,
        name: str | None = None,
        use_tantivy: bool = False,
        progress: Progress = None,
        **options: Any,
    ) -> None:
        """Builds a text index on each column. The options are those of `upwell.index.FTS`."""
        columns = names(field_names)
        refuse(use_tantivy=use_tantivy, name=name and len(columns) > 1)
        for column in columns:
            self._build_index(
                column, replace=replace, index_type="text", name=name, progress=progress, **options
            )

    def drop_index(self, name: str) -> None:
        """Removes an index."""
        _native.drop_index(self._lease.handle, name)

    def list_indices(self) -> list[IndexConfig]:
        """The indexes as they were built. Their row counts include replaced rows."""
        total = self._stats()["total"]
        found = []
        for index in json.loads(_native.list_indexes(self._lease.handle)):
            name, kind, column = index.pop("name"), index.pop("type"), index.pop("column")
            held = total["indexed_rows"].get(name, 0)
            kind = "LabelList" if index.get("items") else _INDEX_TYPES[kind]
            found.append(IndexConfig(name, kind, [column], held, total["rows"] - held, index))
        return found

    def index_stats(self, index_name: str) -> IndexStatistics | None:
        """An index's row counts and metric, or None if there is no such index."""
        for index in self.list_indices():
            if index.name == index_name:
                rows = (index.num_indexed_rows, index.num_unindexed_rows)
                kind = index.index_type.upper().replace("LABELLIST", "LABEL_LIST")
                return IndexStatistics(*rows, kind, index.index_details.get("metric"))
        return None

    def wait_for_index(self, index_names: Iterable[str], timeout: timedelta | None = None) -> None:
        """Returns once the indexes cover every row so far, which only makes searches faster."""
        if missing := set(names(index_names)) - {index.name for index in self.list_indices()}:
            raise NotFoundError(f"there is no index named '{min(missing)}'")
        self._chore("wait_for_indexes")

    def _prewarm(
        self, all_columns: bool, columns: Names, indexes: Names, progress: Progress
    ) -> dict[str, int]:
        wanted = self._lease.handle, all_columns, names(columns), names(indexes)
        report = metered("Loading", lambda meter: _native.prewarm(*wanted, meter), progress)
        return dict(json.loads(report))

    def prewarm(
        self, columns: Names = (), indexes: Names = (), *, progress: Progress = None
    ) -> dict[str, int]:
        """Loads these columns and indexes into the cache, or all of both if none is named.

        It gives their size as `bytes`, and what it read from S3 as `fetched_bytes`.
        """
        return self._prewarm(False, columns, indexes, progress)

    def prewarm_index(self, name: str) -> dict[str, int]:
        """`prewarm` for one index."""
        return self._prewarm(False, (), [name], None)

    def prewarm_data(
        self,
        columns: Names | None = None,
        *,
        filter: str | None = None,
        concurrency: int | None = None,
        parameters: Any = None,
    ) -> dict[str, int]:
        """`prewarm` for some columns or all, in every row. The other arguments have no effect."""
        chosen = names(() if columns is None else columns)
        return self._prewarm(not chosen, chosen, (), None)

    def add_columns(self, transforms: Any, *, parent: str | None = None) -> VersionResult:
        """Adds columns: null ones from fields or a schema, or filled from a dict of SQL.

        `parent` is the path of a struct to add null fields to.
        """
        handle = self._lease.handle
        if isinstance(transforms, Mapping):
            refuse(parent=parent)
            interruptible(_native.add_computed_columns, handle, tuple(transforms.items()))
        else:
            _native.add_columns(handle, parent, _data.native_schema(transforms))
        return self._version()

    def alter_columns(self, *alterations: Mapping[str, Any]) -> VersionResult:
        """Changes columns in one version: {"path": ..., "rename": ..., "nullable": True}."""
        for change in alterations:
            known = change.keys() <= {"path", "rename", "nullable", "data_type"}
            if not known or "path" not in change or len(change) < 2:
                raise InvalidError(f"expected a path, with rename, nullable or data_type: {change}")
        changes = tuple(map(dict, alterations))
        for options in changes:
            if isinstance(to := options.get("data_type"), pa.DataType):
                options["data_type"] = _native.schema_columns(
                    _data.native_schema(pa.field("to", to))
                )[0][1]
        paths = tuple(options.pop("path") for options in changes)
        _native.alter_columns(self._lease.handle, paths, changes)
        return self._version()

    def drop_columns(self, columns: Names) -> VersionResult:
        """Drops columns in one version. No data is rewritten."""
        _native.drop_columns(self._lease.handle, names(columns))
        return self._version()

    def set_unenforced_primary_key(self, columns: Names) -> int:
        """Declares the key, and returns how many rows repeat an earlier row's key."""
        return interruptible(_native.set_key, self._lease.handle, names(columns))

    def set_lsm_write_spec(self, spec: LsmWriteSpec) -> None:
        """Turns the LSM path on."""
        _native.set_write_spec(self._lease.handle, vars(spec))

    def get_lsm_write_spec(self) -> LsmWriteSpec | None:
        """The write spec, if the table has one."""
        fields = _native.get_write_spec(self._lease.handle)
        return None if fields is None else LsmWriteSpec._from_fields(fields)

    def unset_lsm_write_spec(self) -> None:
        """Checkpoints, and turns the LSM path off."""
        self._chore("unset_write_spec")

    def close_lsm_writers(self) -> None:
        """Logs pending writes and gives up the shards. A later write claims them again."""
        self._chore("close_writers")

    def flush_lsm(self) -> None:
        """Writes each shard's memtable to an SSTable."""
        self._chore("flush")

    def compact_lsm(self) -> None:
        """Merges the SSTables into the base table."""
        self._chore("compact")

    def checkpoint_lsm(self) -> None:
        """Flushes and compacts, after which a plain Lance reader sees every row."""
        self._chore("checkpoint")

    def maintain(self) -> None:
        """Does whatever the background would do now, and returns when it is done."""
        self._chore("maintain")

    def optimize(
        self,
        *,
        cleanup_older_than: timedelta | None = None,
        delete_unverified: bool = False,
        retrain: bool = False,
    ) -> None:
        """Checkpoints, merges small or mostly dead fragments, and removes obsolete files."""
        refuse(delete_unverified=delete_unverified)
        self._chore("optimize")
        self.gc(cleanup_older_than)

    def gc(
        self,
        older_than: timedelta | None = None,
        *,
        dry_run: bool = False,
        foreign_versions: bool = False,
    ) -> dict[str, Any]:
        """Removes and lists obsolete files. Other tools' versions stay unless they are named.

        `older_than` applies to history too, which otherwise stays for 7 days.
        """
        options = {
            "older_than": older_than,
            "dry_run": dry_run,
            "foreign_versions": foreign_versions,
        }
        report = interruptible(_native.gc, self._lease.handle, in_seconds(options))
        return dict(json.loads(report))

    def stats(self) -> dict[str, Any]:
        """The tiers as `upw_stats` describes them, with LanceDB's totals."""
        stats = self._stats()
        return stats | {
            "num_rows": stats["rows"],
            "total_bytes": stats["total"]["bytes"],
            "num_indices": len(json.loads(_native.list_indexes(self._lease.handle))),
            "fragment_stats": {"num_fragments": stats["base"]["fragments"]},
        }

    def get_lsm_stats(self, *, include_generation_rows: bool = False) -> dict[str, Any] | None:
        """Each shard's generations and memtables, or None without a write spec."""
        shards = self._stats()["buckets"]
        return None if shards is None else {"buckets": shards}

    def get_rte_stats(self, *, include_sstable_rows: bool = False) -> dict[str, Any] | None:
        """The same under LanceDB's current names: `table_shards`, each with its `sstables`."""
        stats = self.get_lsm_stats()
        return None if stats is None else dict(with_current_fields(stats))

    # names/generate.py: methods
    enable_rte = set_lsm_write_spec
    disable_rte = unset_lsm_write_spec
    get_rte_spec = get_lsm_write_spec
    flush_rte = flush_lsm
    compact_rte = compact_lsm
    checkpoint_rte = checkpoint_lsm
    close_rte_writers = close_lsm_writers
    # end of generated names

    def plan_generation(self, shard_id: str, generation: int) -> ReadPlan:
        """How to read a generation that `get_lsm_stats` lists."""
        return ReadPlan(*_native.plan_generation(self._lease.handle, shard_id, generation))

    def plan_source(self, schema: pa.Schema) -> ReadPlan:
        """How to read a log entry that has this schema."""
        return ReadPlan(*_native.plan_source(self._lease.handle, _data.native_schema(schema)))
