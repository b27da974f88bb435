"""The builders that `merge_insert` returns."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, TypeVar

from upwell import _data, _native
from upwell._handles import Lease
from upwell._options import Names, Options, optional_names, parameters
from upwell._running import Deadline, heeding_signals, threaded
from upwell.results import MergeResult

B = TypeVar("B", bound="_Clauses")


class _Clauses:
    def __init__(self, lease: Lease, on: Names | None) -> None:
        self._lease = lease
        self._merge: Options = {"on": optional_names(on)}
        self._options: Options = {}

    def when_matched_update_all(self: B, *, where: str | None = None) -> B:
        """Updates matching rows. `where` may name `target.COLUMN` and `source.COLUMN`."""
        self._merge.update(when_matched_update_all=True, when_matched_update_all_filt=where)
        return self

    def when_not_matched_insert_all(self: B) -> B:
        """Inserts the rows that match none."""
        self._merge.update(when_not_matched_insert_all=True)
        return self

    def when_not_matched_by_source_delete(self: B, condition: str | None = None) -> B:
        """Deletes the table's rows that nothing matched, where `condition` holds."""
        self._merge.update(
            when_not_matched_by_source_delete=True, when_not_matched_by_source_delete_filt=condition
        )
        return self

    def use_lsm(self: B, enable: bool) -> B:
        """True requires the LSM path. False checkpoints, and commits to the base table."""
        self._options.update(use_lsm=enable)
        return self

    def use_lsm_write(self: B, enable: bool) -> B:
        """Another name for `use_lsm`."""
        return self.use_lsm(enable)

    # names/generate.py: methods
    use_rte = use_lsm
    # end of generated names

    def validate_single_shard(self: B, validate_single_shard: bool) -> B:
        """False hints that the rows belong to one shard. Either way they may span several."""
        self._options.update(assume_pre_sharded=not validate_single_shard)
        return self

    def use_index(self: B, use_index: bool) -> B:
        """Has no effect."""
        return self

    def _execute(
        self,
        /,
        new_data: Any,
        on_bad_vectors: str = "error",
        fill_value: float = 0.0,
        timeout: timedelta | None = None,
        *,
        params: Iterable[Any] | None = None,
        **options: Any,
    ) -> MergeResult:
        """Merges the rows as one batch. Each changes only the columns and fields that it names."""
        run = heeding_signals if timeout is None else Deadline(timeout).run
        handle = self._lease.handle
        if (rows := _data.small_batch(new_data)) is None:
            rows = _data.one_batch(_native.schema(handle), new_data, partial=True)
        if params is not None or on_bad_vectors != "error":
            options.update(params=parameters(params), on_bad_vectors=on_bad_vectors)
        chosen = self._options | options or None
        count, inserted, updated, deleted, version, ticket = run(
            _native.merge_insert, handle, chosen, rows, self._merge
        )
        return MergeResult(version, updated, inserted, deleted, 1, count - deleted, ticket=ticket)


class MergeInsertBuilder(_Clauses):
    """Says what happens to the rows that match and to those that do not, then executes."""

    execute = _Clauses._execute


class AsyncMergeInsertBuilder(_Clauses):
    """The same, with an `execute` to await."""

    @property
    def _sync(self) -> _Clauses:
        return self

    execute = threaded(_Clauses._execute)
