"""What the Python package adds to LanceDB's API, and how it behaves in a process."""

import asyncio
import datetime as dt
import decimal
import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import lance
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import upwell
from upwell import errors

COLUMNS = "id int64, title string, emb vector(2)"


@pytest.fixture
def db(tmp_path):
    with upwell.connect(tmp_path, durability="os") as connection:
        yield connection


@pytest.fixture
def table(db):
    rows = [{"id": key, "title": f"item {key}", "emb": [key, 0.5]} for key in range(3)]
    return db.create_table("items", rows, COLUMNS, primary_key="id")


def run_script(folder, code):
    opening = f"import os, upwell\ndb = upwell.connect({str(folder)!r})\n"
    environment = os.environ | {"PYTHONPATH": str(Path(upwell.__file__).parents[1])}
    command = [sys.executable, "-c", opening + textwrap.dedent(code)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_upserts_and_lookups(table):
    assert table.upsert([{"id": 1, "title": "first"}, {"id": 1, "title": "last"}]).rows == 2
    table.upsert({"id": np.int64(2), "emb": np.array([0.25, 4])}, partial=True)
    table.delete_keys(np.array([0, 99]))
    assert table.get(0) is None
    assert table.get(1) == {"id": 1, "title": "last", "emb": None}
    assert table.get(np.int32(2), ["title", "emb"]) == {"title": "item 2", "emb": [0.25, 4]}
    assert table.get_many([2, 0, 1])["id"].to_pylist() == [2, 1]
    assert table.key_states([0, 1, 50]) == ["deleted", "live", "absent"]
    table.apply([{"id": 1}, {"id": 7, "title": "new"}], deletes=[True, False])
    assert table.search().where("title = ?", params=["new"]).count() == 1
    assert table.search(upwell.query.MultiMatchQuery("nev", ["title"], fuzziness=1)).count() == 1
    assert table.get_many([1]).num_rows == table.get_many([]).num_rows == 0
    assert table.upsert([]).rows == 0


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (pa.bool_(), True),
        (pa.int8(), -128),
        (pa.uint64(), 2**64 - 1),
        (pa.float32(), 0.1),
        (pa.float64(), 0.1),
        (pa.large_string(), "naïve\0"),
        (pa.binary(), b"\0\xff"),
        (pa.decimal128(10, 2), decimal.Decimal("-12.50")),
        (pa.date32(), dt.date(1969, 2, 3)),
        (pa.time64("us"), dt.time(1, 2, 3, 4)),
        (pa.duration("ms"), dt.timedelta(days=-2, milliseconds=5)),
        (pa.timestamp("us"), dt.datetime(2020, 1, 2, 3, 4, 5, 6)),
        (
            pa.timestamp("s", "UTC"),
            dt.datetime(2020, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=2))),
        ),
        (pa.list_(pa.float64()), [0.1, None]),
        (pa.list_(pa.float32(), 2), [0.1, 0.2]),
        (pa.list_(pa.struct([("a", pa.list_(pa.string()))])), [{"a": ["x"]}, {"a": None}]),
        (pa.map_(pa.string(), pa.int32()), {"a": 1}),
    ],
    ids=str,
)
def test_dicts_convert_as_pyarrow_converts_them(kind, value):
    schema = pa.schema([("id", pa.int64()), ("value", kind)])
    table = upwell.connect("memory://").create_table("t", schema=schema, primary_key="id")
    rows = [{"id": 0, "value": value}, {"id": 1, "value": None}]
    table.upsert(rows)
    assert [table.get(0), table.get(1)] == pa.Table.from_pylist(rows, schema).to_pylist()


def test_compound_keys(db):
    table = db.create_table("t", schema="day date32, shop string", primary_key=["shop", "day"])
    row = {"day": dt.date(2024, 5, 6), "shop": "a"}
    table.upsert(row)
    assert table.get(("a", row["day"])) == row
    table.delete_keys([("a", row["day"])])
    assert len(table) == 0


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (ValueError, "titel", lambda t: t.upsert({"id": 9, "titel": "x"})),
        (errors.InvalidError, "emb", lambda t: t.upsert([{"id": 8}, {"id": 9, "emb": [1.0]}])),
        (errors.InvalidError, "id", lambda t: t.upsert({"id": 1.5})),
        (errors.InvalidError, "id", lambda t: t.upsert({"title": "keyless"})),
        (errors.InvalidError, "type int64", lambda t: t.upsert({"id": 2**70})),
        (errors.InvalidError, "cannot hold", lambda t: t.upsert({"id": 9, "title": object()})),
        (errors.InvalidError, "flags", lambda t: t.apply([{"id": 9}], [])),
        (errors.InvalidError, "durability", lambda t: t.upsert({"id": 9}, durability="some")),
        (errors.InvalidError, "both", lambda t: t.search(query_type="hybrid").text("a").to_list()),
        (errors.InvalidError, "length", lambda t: t.search([[1, 2], [3]]).to_list()),
        (errors.UnsupportedError, "on_bad_vectors", lambda t: t.add([], on_bad_vectors="drop")),
        (
            errors.UnsupportedError,
            "tokenizer",
            lambda t: t.create_fts_index("title", base_tokenizer="ngram"),
        ),
        (errors.NotFoundError, "absent", lambda t: t.drop_index("absent")),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(table, error, words, call):
    before = table.to_arrow()
    with pytest.raises(error, match=words):
        call(table)
    assert table.to_arrow() == before


def test_a_failed_overwrite_keeps_the_table(db, table):
    with pytest.raises(errors.InvalidError):
        db.create_table("items", [{"id": "x"}], COLUMNS, mode="overwrite")
    assert len(table) == 3


def test_an_overwrite_replaces_fresh_rows_or_changes_nothing(table):
    with pytest.raises(errors.InvalidError):
        table.add([{"id": 7}, {"id": "x"}], mode="overwrite")
    table.add([{"id": 7}], mode="overwrite", check_only=True)
    assert len(table) == 3
    table.add(iter([pa.table({"id": [7]}), pa.table({"id": [1]})]), mode="overwrite")
    assert table.key_states([0, 1, 7]) == ["absent", "live", "live"]
    table.add([], mode="overwrite")
    assert len(table) == 0


def test_every_write_gives_a_ticket(table):
    merge = table.merge_insert().when_not_matched_insert_all()
    tickets = [
        table.add([{"id": 7}], wait=False).ticket,
        table.update("id = 7", {"title": "new"}, wait=False).ticket,
        table.delete("id = 0", wait=False).ticket,
        merge.execute([{"id": 8}], wait=False).ticket,
    ]
    assert tickets == sorted(set(tickets)) and tickets[0] > 0
    table.wait(tickets[-1])
    merge.execute([{"id": 9}], check_only=True)
    assert table.key_states([8, 9]) == ["live", "absent"]


def test_a_written_array_may_be_reused(table):
    keys, vectors = np.arange(10, 5010), np.ones(10_000, np.float32)
    table.upsert(pa.table({"id": keys, "emb": pa.FixedSizeListArray.from_arrays(vectors, 2)}))
    keys[:], vectors[:] = 0, 0
    assert table.get(10, ["id", "emb"]) == {"id": 10, "emb": [1, 1]}


def test_tiers_and_maintenance(db, table):
    table.checkpoint_lsm()
    table.wait(table.upsert({"id": 3}, wait=False).ticket)
    table.upsert({"id": 4}, check_only=True)
    assert table.query().fresh_only().count() == 1
    assert table.query().use_lsm(False).count() == lance.dataset(table.uri).count_rows() == 3
    assert db.open_table("items", fresh_only=True).get(3, fresh_only=True)["id"] == 3
    table.flush_lsm()
    table.compact_lsm()
    table.maintain()
    assert table.gc(dt.timedelta(0), dry_run=True)["files"] > 0
    table.unset_lsm_write_spec()
    assert table.get_lsm_stats() is None
    assert upwell.verify(table.uri)["damage"] == []
    assert upwell.inspect_file(next(Path(table.uri).glob("data/*.lance")))


def test_a_plan_reads_a_generation_across_a_rename(db):
    table = db.create_table(
        "t", schema="id int64, a int64", primary_key="id", manual_maintenance=True
    )
    table.add([{"id": 1, "a": 5}])
    table.flush_lsm()
    table.alter_columns({"path": "a", "rename": "b"})
    (shard,) = table.get_lsm_stats()["buckets"]
    plan = table.plan_generation(shard["shard_id"], shard["generations"][0]["generation"])
    rows = lance.dataset(f"{table.uri}/{plan.path}").to_table(plan.columns.names)
    assert plan.apply(rows).to_pylist() == [{"id": 1, "b": 5}]
    assert plan.can_filter("id = ?", [1]) and not plan.can_filter("b = 5")


def test_duckdb_and_polars_read_and_write_fresh_rows(table):
    table.upsert(duckdb.sql("SELECT 10 AS id, 'duck' AS title"))
    table.upsert(pl.LazyFrame({"id": [20], "title": ["bear"]}))
    fresh = table
    assert duckdb.sql("SELECT sum(id) FROM fresh").fetchall() == [(33,)]
    assert pl.DataFrame(fresh.query().where("id > 5"))["title"].to_list() == ["duck", "bear"]


def test_results_outlive_their_table(table):
    reader, rows = table.query().to_batches(1), table.to_arrow()
    table.close()
    table.close()
    assert reader.read_all() == rows and len(rows) == 3
    with pytest.raises(errors.ClosedError):
        table.get(1)


def test_two_tables_of_one_process_both_write(db, table):
    with db.open_table("items") as other:
        other.upsert({"id": 3})
    table.upsert({"id": 4})
    assert len(table) == 5


def test_a_table_that_was_replaced_from_outside_opens_afresh(db):
    old = db.create_table("t", [{"a": 1}])
    shutil.rmtree(old.uri)
    lance.write_dataset(pa.table({"b": [2]}), old.uri)
    assert db["t"].to_arrow().to_pylist() == [{"b": 2}]


def test_closing_under_busy_threads_keeps_what_was_acknowledged(db, table):
    def write(first):
        for key in range(first, first + 10**6):
            try:
                table.upsert({"id": key})
            except errors.ClosedError:
                return key - first
            if key == 10**6 + 100:
                table.close()

    with ThreadPoolExecutor(3) as pool:
        written = sum(pool.map(write, [10**6, 2 * 10**6, 3 * 10**6]))
    assert len(db.open_table("items")) == 3 + written


def test_progress_and_asyncio(tmp_path):
    async def main():
        async with await upwell.connect_async(tmp_path) as db:
            table = await db.create_table("t", schema=COLUMNS, primary_key="id")
            await asyncio.gather(*(table.upsert({"id": n, "title": "a b"}) for n in range(9)))
            await table.checkpoint_lsm()
            config = upwell.index.FTS()
            await table.create_index("title", config=config, progress=lambda *r: reports.append(r))
            assert (await table.get(8))["title"] == "a b"
        assert not table.is_open()

    reports = []
    asyncio.run(main())
    assert reports[-1][0] == reports[-1][1] > 0


def test_fork_and_exit(tmp_path):
    code = """
        import sys, threading
        table = db.create_table("t", schema="id int64", primary_key="id", durability="async")
        table.upsert({"id": 1}, durability="os")
        if os.fork() == 0:
            try:
                table.get(1)
            except upwell.errors.ClosedError:
                print(len(db.open_table("t", durability="async")))
            sys.exit()
        print(os.wait()[1])
        def read():
            while True:
                table.get(1)
        threading.excepthook = lambda _: None
        threading.Thread(target=read, daemon=True).start()
        table.upsert({"id": 2})
    """
    assert run_script(tmp_path, code) == ["1", "0"]
    assert len(upwell.connect(tmp_path).open_table("t")) == 2


def test_ctrl_c_stops_an_index_build(tmp_path):
    code = """
        import signal, numpy as np, pyarrow as pa
        vectors = np.random.default_rng(0).random(100_000 * 32, np.float32)
        column = pa.FixedSizeListArray.from_arrays(vectors, 32)
        table = db.create_table("t", pa.table({"vector": column}))
        try:
            table.create_index(progress=lambda *_: signal.raise_signal(signal.SIGINT))
        except KeyboardInterrupt:
            table.close()
            print(db["t"].index_stats("vector_idx").num_unindexed_rows > 0)
    """
    assert run_script(tmp_path, code) == ["True"]


def test_use_lsm_write_is_another_name_for_use_lsm(tmp_path):
    table = upwell.connect(tmp_path).create_table("t", schema="id int64", primary_key="id")
    merge = table.merge_insert("id").when_not_matched_insert_all().use_lsm_write(False)
    assert merge.execute([{"id": 1}]).num_inserted_rows == 1
    assert table.query().use_lsm(False).count() == 1
