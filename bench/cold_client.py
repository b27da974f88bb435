"""A new process that connects to a table, makes one query, and says when it had the answer.

cold.py gives it an `Ask` on its standard input. It imports only the side that it is asked for, and
all of that before the clock starts.
"""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

TOP = 10
COLUMNS = ["id", "body"]


@dataclass
class Ask:
    side: str  # Upwell or LanceDB.
    folder: str
    table: str
    storage: dict[str, str]
    kind: str  # key, vector or text.
    given: Any  # The key, the vector or the words.
    tuning: dict[str, Any]  # The methods to call on a vector query, with the argument of each.


def search(table: Any, ask: Ask) -> Any:
    """The two packages build a query alike."""
    if ask.kind == "text":
        query = table.query().nearest_to_text(ask.given, "body").select([*COLUMNS, "_score"])
    else:
        query = table.query().nearest_to(ask.given).select([*COLUMNS, "_distance"])
        for method, argument in ask.tuning.items():
            query = getattr(query, method)(argument)
    return query.limit(TOP)


def upwell_client() -> Callable[[Ask], tuple[object, pa.Table]]:
    import upwell

    def answer(ask: Ask) -> tuple[object, pa.Table]:
        table = upwell.connect(ask.folder, storage_options=ask.storage).open_table(ask.table)
        if ask.kind == "key":
            return table, table.get_many([ask.given])
        return table, search(table, ask).to_arrow()

    return answer


def lancedb_client() -> Callable[[Ask], tuple[object, pa.Table]]:
    """Uses the asynchronous API, which spares each call a hop to another thread."""
    import lancedb

    async def answer(ask: Ask) -> tuple[object, pa.Table]:
        database = await lancedb.connect_async(ask.folder, storage_options=ask.storage)
        table = await database.open_table(ask.table)
        if ask.kind == "key":
            return table, await table.query().where(f"id = {ask.given}").to_arrow()
        return table, await search(table, ask).to_arrow()

    loop = asyncio.new_event_loop()
    return lambda ask: loop.run_until_complete(answer(ask))


def main() -> None:
    ask = Ask(**json.load(sys.stdin))
    answer = upwell_client() if ask.side == "Upwell" else lancedb_client()
    pa.array([0.5]).to_numpy()  # pyarrow imports pandas on its first conversion.
    modules, started = set(sys.modules), time.monotonic()
    _still_open, rows = answer(ask)
    answered, imported = time.monotonic(), sorted(set(sys.modules) - modules)
    found = rows.select(COLUMNS).to_pydict()
    print(json.dumps({"started": started, "answered": answered, "imported": imported, **found}))


if __name__ == "__main__":
    main()
