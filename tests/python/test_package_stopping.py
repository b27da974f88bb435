"""Ctrl-C, asyncio's cancellation and timeouts stop the Python package's calls inside the engine."""

import asyncio
import contextlib
import signal
import threading
import time
from datetime import timedelta

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pytest
from command import writers_locked_out

import upwell
from upwell import errors

ROWS = 800_000
# No row meets it. Finding that out takes the engine about five seconds, in some fifty blocks.
SLOW_FILTER = "regexp_like(title, '^(.*a){2}.*x[yz]')"
PATIENCE = timedelta(minutes=1)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with upwell.connect(tmp_path_factory.mktemp("db"), durability="os") as connection:
        columns = {"id": np.arange(ROWS), "title": pa.repeat("a" * 12 + "x", ROWS)}
        columns["vector"] = pa.FixedSizeListArray.from_arrays(np.ones(ROWS, np.float32), 1)
        rows = pa.table(columns)
        # In a dictionary, the filter would be worked out just once.
        plain = rows.field("title").with_metadata({"lance-encoding:compression": "none"})
        connection.create_table("large", rows.cast(rows.schema.set(1, plain)))
        yield connection


@pytest.fixture
def table(db):
    return db["large"]


@pytest.fixture
def end_repair(db):
    """Until it is called, a table that has one unflushed row is locked as by a repair."""
    with db.create_table("held", schema="id int64", primary_key="id", mode="overwrite") as table:
        table.upsert({"id": 1})
    with writers_locked_out(table.uri) as let_in:
        yield let_in


@pytest.fixture
def blocked(db, end_repair):
    with db.open_table("held", busy_timeout=PATIENCE) as table:
        yield table


@contextlib.contextmanager
def promptly():
    """Processor time does not depend on the machine's load."""
    started, used = time.monotonic(), time.process_time()
    yield
    assert time.process_time() - used < 2
    assert time.monotonic() - started < PATIENCE.total_seconds()


@contextlib.contextmanager
def sigint_soon(handler=signal.default_int_handler, number=signal.SIGINT, delay=0.05):
    before = signal.signal(number, handler)
    timer = threading.Timer(delay, signal.pthread_kill, [threading.get_ident(), number])
    try:
        with promptly():
            timer.start()
            yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(number, before)


@pytest.mark.parametrize(
    "call",
    [
        lambda t: t.count_rows(SLOW_FILTER),
        lambda t: t.query().where(SLOW_FILTER).to_batches().read_all(),
        lambda t: t.search([0.5]).where(SLOW_FILTER).to_list(),
        lambda t: t.delete(f"NOT ({SLOW_FILTER})"),
        lambda t: t.add_columns({"slow": SLOW_FILTER}),
    ],
    ids=["count", "scan", "search", "delete", "computed column"],
)
def test_ctrl_c_stops_a_call_and_changes_nothing(db, table, call):
    with sigint_soon():
        with pytest.raises(KeyboardInterrupt):
            call(table)
        table.close()  # It would wait for work that went on in the background.
    assert (len(db["large"]), db["large"].schema.names) == (ROWS, ["id", "title", "vector"])


@pytest.mark.parametrize("call", [lambda t: t.upsert({"id": 2}), lambda t: t.checkpoint_lsm()])
def test_ctrl_c_stops_a_wait_for_a_repair(end_repair, blocked, call):
    with sigint_soon(), pytest.raises(KeyboardInterrupt):
        call(blocked)
    end_repair()
    blocked.upsert({"id": 3})
    assert blocked.query().fresh_only().to_list() == [{"id": 1}, {"id": 3}]


def test_a_programs_own_handler_lets_a_write_finish(end_repair, blocked):
    seen = []
    closer = threading.Timer(0.2, end_repair)
    with sigint_soon(lambda *_: seen.append("SIGINT")):
        closer.start()
        assert blocked.upsert({"id": 2}).rows == 1
    closer.join()
    assert seen == ["SIGINT"]


class AlarmError(Exception):
    pass


def ring(*_):
    raise AlarmError


@pytest.mark.parametrize("number", [signal.SIGALRM, signal.SIGINT])
@pytest.mark.parametrize(
    "call",
    [
        lambda t: t.count_rows(SLOW_FILTER),
        lambda t: t.query().where(SLOW_FILTER).to_arrow(),
        lambda t: t.delete(f"NOT ({SLOW_FILTER})"),
    ],
    ids=["count", "scan", "delete"],
)
def test_a_programs_own_handler_stops_a_call_by_raising(db, table, call, number):
    with sigint_soon(ring, number, delay=0.1):
        with pytest.raises(AlarmError):
            call(table)
        table.close()
    assert len(db["large"]) == ROWS


def test_a_handler_that_returns_lets_a_query_finish(table):
    seen = []
    with sigint_soon(lambda *_: seen.append("SIGTERM"), signal.SIGTERM, delay=0):
        rows = table.query().where(f"id < 30000 AND (id % 2 = 0 OR {SLOW_FILTER})").to_arrow()
    assert (rows["id"].to_pylist(), seen) == (list(range(0, 30_000, 2)), ["SIGTERM"])


@pytest.mark.parametrize(
    "pull",
    [
        lambda query: pa.table(query),
        lambda query: duckdb.connect().from_arrow(query).fetchall(),
        lambda query: polars.DataFrame(query),
    ],
    ids=["pyarrow", "duckdb", "polars"],
)
def test_ctrl_c_stops_a_stream_that_another_library_pulls(table, pull):
    pull(table.query().limit(1))
    # Each library makes an error of its own, and Python may then still have the signal to raise.
    with sigint_soon(delay=0.2), pytest.raises(BaseException, match=r"(?i)^$|interrupt"):
        try:
            pull(table.query().where(SLOW_FILTER))
        finally:
            time.sleep(0)


def test_timeouts(table, blocked):
    brief = timedelta(milliseconds=20)
    with pytest.raises(errors.CancelledError, match="timeout"):
        table.query().where(SLOW_FILTER).to_list(timeout=brief)
    merge = blocked.merge_insert().when_not_matched_insert_all()
    with pytest.raises(errors.CancelledError, match=r"timeout.*nothing was written"):
        merge.execute([{"id": -1}], timeout=brief)
    with pytest.raises(errors.InvalidError, match="timedelta"):
        table.query().to_list(timeout=5)
    assert len(table.query().to_arrow(timeout=timedelta(minutes=5))) == ROWS


def test_a_stopped_stream_does_not_pass_for_a_finished_one(table):
    reader = table.query().where(SLOW_FILTER).to_batches()
    with sigint_soon(), pytest.raises(KeyboardInterrupt):
        reader.read_next_batch()
    with pytest.raises(errors.CancelledError, match="again"):
        reader.read_next_batch()


def test_cancelling_a_task_stops_its_call(db, end_repair):
    async def cancel(call):
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(call, 0.05)

    async def main():
        async with await upwell.connect_async(db.uri, busy_timeout=PATIENCE) as connection:
            blocked, table = [await connection.open_table(name) for name in ("held", "large")]
            await cancel(blocked.upsert({"id": 2}))
            await cancel(blocked.checkpoint_lsm())
            await cancel(table.count_rows(SLOW_FILTER))
            stream = await table.query().where(SLOW_FILTER).to_batches()
            await cancel(anext(stream))
            with pytest.raises(errors.CancelledError, match="again"):
                await anext(stream)

    with promptly():
        asyncio.run(main())  # It waits for the executor's threads.
    assert db.open_table("held", read_only=True).get(2) is None
