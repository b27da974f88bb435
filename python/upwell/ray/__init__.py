"""A bucketed table on a Ray cluster. It needs the extra: `pip install 'upwell[ray]'`."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from importlib.util import find_spec
from typing import Any

if find_spec("ray") is None:
    raise ModuleNotFoundError("upwell.ray needs Ray: pip install 'upwell[ray]'", name="ray")

from upwell._options import Names
from upwell.db import DBConnection
from upwell.ray._owners import Owners
from upwell.ray._place import Place
from upwell.ray._query import RayQuery
from upwell.ray._table import RayTable

__all__ = ["RayQuery", "RayTable", "open_table", "read_table"]


def open_table(
    db: DBConnection,
    name: str,
    *,
    actors: int,
    compaction_interval: timedelta = timedelta(seconds=5),
    actor_options: Mapping[str, Any] | None = None,
    task_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> RayTable:
    """Divides a table's buckets among new actors, and returns once they have claimed the shards.

    The table has a primary key, and is sharded by bucket on a column of it. Each actor looks for
    something to compact every `compaction_interval`. `actor_options` and `task_options` are Ray's,
    for the actors and the compaction tasks. The other options are those of `connect`, and apply to
    each actor.
    """
    place = Place.of(db, name, options)
    owners = Owners.start(
        place, actors, compaction_interval, dict(actor_options or {}), dict(task_options or {})
    )
    return RayTable(owners)


def read_table(
    db: DBConnection,
    name: str,
    columns: Names | Mapping[str, str] | None = None,
    where: str | None = None,
    *,
    params: Iterable[Any] | None = None,
    **read_options: Any,
) -> Any:
    """The table's rows, fresh ones included, as a Ray Dataset. It needs no actors.

    Tasks read a run of buckets each; a table that cannot be divided is read by one. The options are
    those of `ray.data.read_datasource`.
    """
    from upwell.ray import _datasets

    return _datasets.read(Place.of(db, name, {}), columns, where, params, read_options)
