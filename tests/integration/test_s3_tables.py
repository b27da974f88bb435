"""Tables on S3, through the package and the command, and beside LanceDB."""

import asyncio
import datetime
import os
import subprocess
import sys
import threading
import time

import command
import lance
import lancedb
import peer  # noqa: F401 (It gives an older LanceDB the current names.)
import pytest
from s3_proxy import always, at_random
from s3_rows import SCHEMA, WIDE, create, rows, wide_rows, words

import upwell
from upwell import LsmWriteSpec
from upwell.errors import FencedError, NotFoundError, UpwellError


def test_a_table_lives_its_whole_life(connect, minio, s3_folder):
    db = connect(retention=datetime.timedelta(0))
    assert db.table_names() == []
    table = create(db, WIDE, write_spec=LsmWriteSpec.bucket("id", 2))
    data = wide_rows(300)
    table.upsert(data)
    table.create_index("vector", config=upwell.index.HnswSq())
    table.create_index("word", config=upwell.index.FTS())
    table.checkpoint_lsm()
    table.tags.create("first", table.version)
    table.upsert([{"id": 7, "word": "seven"}], partial=True)
    table.delete("id >= 200")
    table.add_columns({"double": "id * 2"})
    table.optimize()

    reader = connect(read_only=True).open_table("items")
    assert reader.count_rows() == 200
    assert reader.search(data["vector"][9].as_py()).limit(1).to_list()[0]["id"] == 9
    assert [row["double"] for row in reader.search("seven", query_type="fts").to_list()] == [14]
    assert list(reader.tags.list()) == ["first"]
    report = upwell.verify(table.uri, storage_options=minio.storage_options())
    assert report["damage"] == []
    assert report["files"] > 5
    assert db.table_names() == ["items"]
    db.drop_table("items")
    assert db.table_names() == []


def test_the_command_takes_the_variables_or_flags(minio, s3_folder):
    table, env = f"{s3_folder}/é +%41&=#?.lance", minio.variables()
    command.run("create", table, "--schema", "id int64, word string", "--key", "id", env=env)
    command.run("upsert", table, "-", stdin='{"id": 1, "word": "one"}\n', env=env)
    command.run("checkpoint", table, env=env)
    command.run("upsert", table, "-", stdin='{"id": 2, "word": "two"}\n', env=env)
    command.run("gc", table, env=env)
    flags = [f"--storage={key}={value}" for key, value in minio.storage_options().items()]
    assert command.rows_of(table, *flags) == [{"id": 1, "word": "one"}, {"id": 2, "word": "two"}]
    first = f"{table}/_versions/{2**64 - 2}.manifest"
    assert b"word" in command.run("inspect", first, env=env).stdout
    assert "no Lance table" in command.refusal("query", f"{s3_folder}/absent.lance", env=env)
    assert "no bucket absent" in command.refusal("query", "s3://absent/items.lance", env=env)


def test_the_same_settings_serve_a_local_table(minio, tmp_path):
    db = upwell.connect(tmp_path, storage_options=minio.storage_options())
    with create(db) as table:
        assert table.stats()["requests"] is None
    assert db.table_names() == ["items"]


def test_lancedb_reads_what_we_wrote_and_we_read_its_rows(connect, minio, proxy, s3_folder):
    proxy.rule = at_random(0.05)
    with create(connect(), WIDE) as table:
        table.upsert(data := wide_rows(20_000))  # In parts, and then copied on the server.
        table.checkpoint_lsm()
        table.delete_keys([5])
        table.checkpoint_lsm()
        table.upsert([{"id": 1, "word": "flushed"}], partial=True)
        table.flush_lsm()
    assert proxy.seen("partNumber=3")
    assert any("x-amz-copy-source" in request.headers for request in proxy.seen("PUT .*/data/"))
    options = minio.storage_options()
    base = lance.dataset(table.uri, storage_options=options).to_table().sort_by("id")
    assert base.to_pydict() == data.take([i for i in range(20_000) if i != 5]).to_pydict()

    async def theirs():
        db = await lancedb.connect_async(s3_folder, storage_options=options)
        handle = await db.open_table("items")
        found = await handle.query().where("id < 7").to_arrow()
        merge = handle.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
        await merge.execute(wide_rows(1, first=5))
        await handle.close_rte_writers()
        return words(found)

    assert asyncio.run(theirs()) == {0: "wide", 1: "flushed"} | dict.fromkeys([2, 3, 4, 6], "wide")
    assert connect().open_table("items").count_rows() == 20_000


def test_a_second_writer_joins_the_first(connect):
    first = create(connect())
    first.upsert(rows([1], "first"))
    second = connect().open_table("items")
    second.upsert(rows([1, 2], "second"))
    assert words(first) == {1: "second", 2: "second"}
    first.upsert(rows([2, 3], "late"))
    assert words(first) == words(second) == {1: "second", 2: "late", 3: "late"}


def test_a_takeover_fences_the_first_writer(connect):
    first = create(connect())
    first.upsert(rows([1], "first"))
    second = connect(takeover=True).open_table("items")
    second.upsert(rows([2], "second"))
    with pytest.raises(FencedError):
        first.upsert(rows([3], "late"))
    assert words(first) == words(second) == {1: "first", 2: "second"}


def test_a_busy_writer_can_be_overtaken(connect):
    first = create(connect())
    acknowledged, failures = [], []

    def write():
        try:
            for key in range(1, 10**6):
                first.upsert(rows([key], "first"))
                acknowledged.append(key)
        except UpwellError as failure:
            failures.append(type(failure))

    thread = threading.Thread(target=write, daemon=True)
    thread.start()
    while len(acknowledged) < 5:
        time.sleep(0.01)
    second = connect(takeover=True).open_table("items")
    second.upsert(rows([0], "second"))
    thread.join()
    assert failures == [FencedError]
    assert words(second) == {0: "second"} | dict.fromkeys(acknowledged, "first")


def test_a_dropped_tables_writer_cannot_touch_its_successor(connect, minio, s3_folder):
    old = create(connect())
    old.upsert(rows([1], "old"))
    dropping = f"import upwell; upwell.connect({s3_folder!r}).drop_table('items')"
    env = {**os.environ, **minio.variables(), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", dropping], env=env, check=True)
    command.run("create", old.uri, "--schema", "id int64, word string", "--key", "id", env=env)
    command.run("upsert", old.uri, "-", stdin='{"id": 2, "word": "new"}', env=env)
    with pytest.raises(NotFoundError, match="dropped"):
        old.upsert(rows([3], "late"))
    with pytest.raises(NotFoundError, match="dropped"):
        old.count_rows()
    assert words(connect().open_table("items")) == {2: "new"}


def test_a_stalled_unset_loses_no_row_of_a_shard_claimed_meanwhile(connect, proxy):
    unsetting = create(connect())
    writer = connect().open_table("items")
    arrived, released = threading.Event(), threading.Event()

    def stall(request):
        proxy.rule = None
        arrived.set()
        released.wait(60)
        return request.forward()

    unsetting.upsert(rows([1], "before"))
    unsetting.checkpoint_lsm()
    proxy.rule = always(r"PUT .*items.lance/_versions/\d+\.manifest", stall)
    thread = threading.Thread(target=unsetting.unset_lsm_write_spec)
    failures = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading, "excepthook", lambda failure: failures.append(failure.exc_type))
        thread.start()
        assert arrived.wait(60)
        writer.upsert(rows([2], "meanwhile"))
        released.set()
        thread.join()
    assert failures in ([], [FencedError])
    assert words(connect().open_table("items")) == {1: "before", 2: "meanwhile"}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_leaves_its_parents_connections_alone(connect, proxy):
    db = connect(manual_maintenance=True)
    table = db.create_table("items", schema=SCHEMA, primary_key="id")
    table.upsert(rows([1], "parent"))
    if not (child := os.fork()):
        try:
            with pytest.raises(UpwellError, match="fork"):
                table.count_rows()
            table.close()
            with db.open_table("items") as own:
                os._exit(0 if words(own) == {1: "parent"} else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    table.upsert(rows([2], "parent"))
    assert table.stats()["requests"]["retries"] == 0
