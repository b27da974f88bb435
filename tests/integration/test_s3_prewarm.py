"""Loading a table into the cache ahead of its queries."""

import asyncio
import json
import threading
from datetime import timedelta

import command
import pyarrow as pa
import pytest
from s3_proxy import always
from s3_rows import WIDE, create, wide_rows

import upwell
from bench.minio_server import BUCKET
from upwell._running import in_thread
from upwell.errors import LimitError
from upwell.index import HnswSq

ROWS, MIB = 6_000, 1 << 20
QUIET = {"read_only": True, "read_consistency_interval": timedelta(hours=1)}
FILES = r"^GET [^?]*(/data/|/sidecars/|/upwell\.)"


@pytest.fixture(scope="module")
def s3_folder():
    """The tests only read, so they share it."""
    return f"s3://{BUCKET}/prewarm"


@pytest.fixture(scope="module")
def data(minio, s3_folder):
    """Of a table with a fragment, an SSTable and a log."""
    db = upwell.connect(s3_folder, storage_options=minio.storage_options(), manual_maintenance=True)
    words = pa.array(f"word{key} of group{key % 50}" for key in range(ROWS))
    rows = wide_rows(ROWS).set_column(1, WIDE.field("word"), words)
    with create(db, WIDE) as table:
        table.create_index("vector", config=HnswSq())
        table.create_fts_index("word")
        table.upsert(rows[:-500])
        table.optimize()
        table.upsert(rows[-600:-10])
        table.flush_lsm()
        table.wait_for_index([])
        table.upsert(rows[-20:])
    return rows


def read_in_every_way(table, data):
    for key in (7, ROWS // 2, ROWS - 100, ROWS - 1):
        assert table.get_many([key]) == data[key : key + 1]
        assert table.search(data["vector"][key].as_py()).limit(3).to_list()[0]["id"] == key
        assert [row["id"] for row in table.search(f"word{key}").to_list()] == [key]
    assert table.to_arrow().sort_by("id") == data


def bytes_asked_for(request):
    first, last = request.headers["range"].removeprefix("bytes=").split("-")
    return int(last) - int(first or 1) + 1


@pytest.mark.parametrize("cache_size", ["1G", "0"])
def test_queries_after_it_fetch_nothing(connect, proxy, data, cache_size):
    table = connect({"cache_size": cache_size}, **QUIET).open_table("items")
    report = table.prewarm()
    assert report["bytes"] > data["vector"].nbytes
    assert report["fetched_bytes"] == pytest.approx(report["bytes"], rel=0.2)
    proxy.requests.clear()
    read_in_every_way(table, data)
    assert table.prewarm()["bytes"] == report["bytes"]
    assert not proxy.seen(FILES)


def test_another_process_finds_it_in_the_cache(connect, minio, proxy, s3_folder, tmp_path, data):
    cache = {"cache_directory": str(tmp_path / "shared")}
    flags = [f"--storage=cache_directory={cache['cache_directory']}"]
    done = command.run(
        "prewarm", f"{s3_folder}/items.lance", *flags, env=minio.variables(proxy.port)
    )
    proxy.requests.clear()
    table = connect(cache, **QUIET).open_table("items")
    read_in_every_way(table, data)
    # It asks once about each file, to learn that the cache has that very one.
    paths = [request.path for request in proxy.seen(FILES)]
    assert len(paths) == len(set(paths))
    assert sum(map(bytes_asked_for, proxy.seen(FILES))) < json.loads(done.stdout)["bytes"] / 10


def test_it_fetches_only_what_is_named(connect, proxy, data):
    table = connect(**QUIET).open_table("items")
    assert table.prewarm_data(["word"])["fetched_bytes"] < MIB
    assert not proxy.seen(r"^GET .*\.(vector|text)-")
    table.prewarm_index("word_idx")
    assert not proxy.seen(r"^GET .*\.vector-")
    proxy.requests.clear()
    assert table.get(7, ["word"]) == {"word": "word7 of group7"}
    assert len(table.search("group7").select(["word"]).limit(ROWS).to_list()) == ROWS // 50
    assert not proxy.seen(FILES)


def test_what_the_cache_cannot_hold_is_refused_at_once(connect, proxy, data):
    table = connect({"cache_size": "4M"}, **QUIET).open_table("items")
    with pytest.raises(LimitError, match=r"prewarm \d.\d MiB, .* cache of 4.0 MiB; .* cache_size"):
        table.prewarm()
    assert sum(map(bytes_asked_for, proxy.seen("^GET [^?]*/data/"))) < MIB
    assert table.prewarm_data(["word"])["bytes"]


def test_it_lasts_although_the_cache_was_full(connect, proxy, data):
    table = connect({"cache_size": "4M"}, **QUIET).open_table("items")
    table.search().select(["vector"]).limit(ROWS * 3 // 5).to_arrow()
    table.prewarm(["word"], ["word_idx", "vector_idx"])
    proxy.requests.clear()
    assert table.get(7, ["word"]) == {"word": "word7 of group7"}
    assert not proxy.seen(FILES)


def test_it_can_be_stopped_while_a_request_hangs(connect, proxy, data):
    table = connect(**QUIET).open_table("items")
    table.prewarm_data(["id"])
    hanging, stopped = threading.Event(), threading.Event()

    def hang(request):
        hanging.set()
        stopped.wait()

    async def stop_midway():
        task = asyncio.create_task(in_thread(table.prewarm))
        await asyncio.to_thread(hanging.wait)
        task.cancel()

    proxy.rule = always("^GET .*/data/", hang)
    asyncio.run(stop_midway())  # It returns once the thread that runs the call has ended.
    proxy.rule = None
    stopped.set()
    assert table.prewarm()["fetched_bytes"] > data["vector"].nbytes / 2
    read_in_every_way(table, data)
