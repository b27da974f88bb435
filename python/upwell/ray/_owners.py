"""A table's actors as their callers see them: which one has a row, and calling several at once."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
import ray
from ray.exceptions import GetTimeoutError, RayActorError, RayError, RayTaskError

from upwell import _data, _native
from upwell.errors import (
    CancelledError,
    ClosedError,
    InvalidError,
    OutcomeUnknownError,
    UpwellError,
)
from upwell.ray._actor import Owner
from upwell.ray._place import Place, bucket_count, divide
from upwell.table import Table

# Retries are bounded, so that a call which itself kills its actor fails in the end.
ACTOR_DEFAULTS = {
    "num_cpus": 0,
    "scheduling_strategy": "SPREAD",
    "max_restarts": -1,
    "max_task_retries": 20,
    "max_concurrency": 32,
}

Work = Callable[..., Any]
Shares = Mapping[int, Sequence[Any]]  # The arguments for each owner that takes part.


def _plain(error: Exception) -> Exception:
    """Our own error rather than Ray's wrapping of it."""
    if isinstance(error, RayTaskError) and isinstance(error.cause, UpwellError | MemoryError):
        return error.cause
    return error


def results(calls: Iterable[Any], deadline: float | None = None) -> list[Any]:
    seconds = None if deadline is None else max(0, deadline - time.monotonic())
    try:
        return list(ray.get(list(calls), timeout=seconds))
    except GetTimeoutError:
        raise CancelledError("the timeout passed before every actor had answered") from None
    except RayTaskError as error:
        raise _plain(error) from None


class Owners:
    """It may be pickled. Only the original ends the actors when it is closed."""

    def __init__(
        self, place: Place, scopes: list[range], actors: list[Any], task_options: dict[str, Any]
    ) -> None:
        self.place, self.scopes, self.actors = place, scopes, actors
        self.task_options = task_options
        self.is_open, self._is_original = True, False
        self._version, self._looked = 0, -float("inf")

    def __reduce__(self) -> tuple[Any, ...]:
        self.check_open()
        return Owners, (self.place, self.scopes, self.actors, self.task_options)

    @classmethod
    def start(
        cls,
        place: Place,
        count: int,
        interval: timedelta,
        actor_options: dict[str, Any],
        task_options: dict[str, Any],
    ) -> "Owners":
        if place.options.get("read_only") or place.options.get("fresh_only"):
            raise InvalidError("the actors write the table; to read it alone, use read_table")
        if not isinstance(interval, timedelta) or interval <= timedelta(0):
            raise InvalidError(f"compaction_interval is a timedelta above 0, not {interval!r}")
        with place.open_outline() as outline:
            _data.key_columns(_native.schema(outline._lease.handle))  # Retries would repeat rows.
            buckets = bucket_count(outline)
        if not isinstance(count, int) or not 1 <= count <= buckets:
            raise InvalidError(f"actors must be from 1 to the {buckets} buckets, not {count!r}")
        owner = ray.remote(**ACTOR_DEFAULTS | actor_options)(Owner)
        owners = cls(place, divide(buckets, count), [], task_options)
        owners._is_original = True
        try:
            for scope in owners.scopes:
                first = scope.start == 0
                owners.actors.append(
                    owner.remote(place.within(scope), interval, task_options, first)
                )
            owners.read_all(Table.is_open)
        except BaseException:
            owners._end()
            raise
        return owners

    def check_open(self) -> None:
        if not self.is_open:
            raise ClosedError("the table is closed")

    @cached_property
    def _outline(self) -> Table:
        return self.place.open_outline()

    @property
    def outline(self) -> Table:
        self.check_open()
        return self._outline

    def _latest_version(self) -> int:
        """The actors catch up with it, so that they see what the caller has committed."""
        outline, now = self.outline, time.monotonic()
        interval = self.place.options.get("read_consistency_interval")
        if not interval or now - self._looked >= interval:
            self._version, self._looked = outline.version, now
        return self._version

    def split(self, batch: object) -> dict[int, Any]:
        """The numbers of each owner's rows, in order. The first owner stands in for no rows."""
        buckets = np.frombuffer(_native.route(self.outline._lease.handle, batch), np.uint16)
        owners = np.searchsorted([scope.stop for scope in self.scopes], buckets, side="right")
        ends = np.cumsum(np.bincount(owners))
        runs = np.split(np.argsort(owners, kind="stable"), ends[:-1])
        return {owner: rows for owner, rows in enumerate(runs) if len(rows)} or {0: runs[0]}

    def everyone(self, *arguments: Any) -> Shares:
        return dict.fromkeys(range(len(self.actors)), arguments)

    def read(self, work: Work, shares: Shares, deadline: float | None = None) -> list[Any]:
        version = self._latest_version()
        calls = [self.actors[i].read.remote(version, work, *given) for i, given in shares.items()]
        return results(calls, deadline)

    def read_all(self, work: Work, *arguments: Any, deadline: float | None = None) -> list[Any]:
        return self.read(work, self.everyone(*arguments), deadline)

    def write(self, work: Work, shares: Shares, repeatable: bool = True) -> list[Any]:
        """Waits for every owner, whatever the outcome. A failure names those that committed."""
        version, calls = self.outline.version, {}
        for i, given in shares.items():
            method = self.actors[i].write
            method = method if repeatable else method.options(max_task_retries=0)
            calls[i] = method.remote(version, work, *given)
        done: dict[int, Any] = {}
        failures: list[Exception] = []
        for i, call in calls.items():
            try:
                done[i] = ray.get(call)
            except RayActorError as error:
                lost = f"the actor of buckets {self._named([i])} did not answer a write: {error}"
                failures.insert(0, OutcomeUnknownError(lost))
            except RayError as error:
                failures.append(_plain(error))
        if not failures:
            return list(done.values())
        failure = next((f for f in failures if isinstance(f, OutcomeUnknownError)), failures[0])
        if done and isinstance(failure, UpwellError):
            raise type(failure)(f"{failure}. Buckets {self._named(done)} committed their rows")
        raise failure

    def _named(self, owners: Iterable[int]) -> str:
        return ", ".join(f"{self.scopes[i][0]}-{self.scopes[i][-1]}" for i in owners)

    def _end(self) -> None:
        self.is_open = False
        for actor in self.actors if self._is_original else []:
            ray.kill(actor)
        if "_outline" in vars(self):
            self._outline.close()

    def close(self) -> None:
        if not self.is_open:
            return
        try:
            if self._is_original:
                calls = [actor.close.remote() for actor in self.actors]
                ray.wait(calls, num_returns=len(calls))
                results(calls)
        finally:
            self._end()
