"""How many requests things take, and the cache that saves them."""

import contextlib
import os
import threading
import time
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from s3_proxy import always
from s3_rows import WIDE, create, rows, sent, wide_rows, words

import upwell
from upwell import LsmWriteSpec
from upwell.errors import ExpiredError

MIB = 1 << 20
HOUR = timedelta(hours=1)


def fetched(table):
    return table.stats()["requests"]["bytes_read"]


def disk_bytes(folder):
    return sum(
        {
            (facts := file.lstat()).st_ino: facts.st_blocks * 512 for file in folder.iterdir()
        }.values()
    )


def test_a_commit_is_one_put_and_two_heads_on_kept_connections(connect, proxy):
    table = create(connect())
    table.upsert(rows([0], "first"))
    proxy.requests.clear()
    connections, started = proxy.connections, time.monotonic()
    for key in range(50):
        table.upsert(rows([key], "word"))
    checks = int(time.monotonic() - started) + 1
    assert len(proxy.seen("^PUT")) == 50
    assert len(proxy.seen(r"^HEAD .*/_versions/")) >= 2 * 50  # For other tools' commits.
    # The rest go by the clock: looks for waiting writers, for a flush, and at the table itself.
    assert len(proxy.seen("_upwell%2Fturns")) <= 3 * checks
    assert len(proxy.requests) <= 3 * 50 + 4 + 13 * checks
    assert proxy.connections <= connections + 3


def test_a_commit_sends_its_heads_while_its_put_is_under_way(connect, proxy):
    table = create(connect(manual_maintenance=True, read_consistency_interval=HOUR))
    table.upsert(rows([0], "first"))
    putting, overlapped, met = threading.Event(), threading.Semaphore(0), []

    def put(request):
        putting.set()
        met.extend(overlapped.acquire(timeout=5) for _ in range(2))
        return request.forward()

    def head(request):
        if putting.wait(timeout=2):  # A periodic check comes before the PUT, and does not count.
            overlapped.release()
        return request.forward()

    puts, heads = always("^PUT", put), always("^HEAD .*/_versions/", head)
    proxy.rule = lambda request: puts(request) or heads(request)
    table.upsert(rows([1], "word"))
    assert met == [True, True]


@pytest.mark.parametrize("fresh_rows", [True, False])
def test_a_closing_writer_stores_a_baseline_only_for_fresh_rows(connect, proxy, fresh_rows):
    table = create(connect(manual_maintenance=True))
    table.upsert(rows([1], "word"))
    if not fresh_rows:
        table.checkpoint_lsm()
    proxy.requests.clear()
    table.close()
    assert len(proxy.seen("^PUT .*/_upwell/baseline")) == fresh_rows


def test_idle_handles_send_nothing(connect, proxy):
    table = create(connect(), write_spec=LsmWriteSpec.bucket("id", 4))
    table.create_index("word", config=upwell.index.FTS())
    table.upsert(rows(range(40), "word"))
    table.checkpoint_lsm()
    table.upsert(rows(range(20), "fresh"))
    assert connect().open_table("items").count_rows() == 40
    for _ in range(4):  # The writer looks for fragments to merge once it has rested.
        proxy.requests.clear()
        time.sleep(3)
        if not proxy.requests:
            break
    assert [request.target for request in proxy.requests] == []


def test_a_reader_can_trade_freshness_for_requests(connect, proxy):
    writer = create(connect(manual_maintenance=True))
    writer.upsert(rows([1], "first"))
    strict = connect().open_table("items")
    relaxed = connect(read_consistency_interval=HOUR).open_table("items")
    writer.upsert(rows([2], "second"))
    proxy.requests.clear()
    assert words(relaxed) == {1: "first"}
    assert relaxed.search().where("id = 1").to_list() == [relaxed.get(1)]
    assert relaxed.schema.names == ["id", "word"]
    assert proxy.requests == []
    assert words(strict) == {1: "first", 2: "second"}


def test_a_long_log_is_listed_in_pages_and_replayed_in_parallel(connect, minio, proxy):
    writer = create(connect(minio.storage_options(), manual_maintenance=True))
    for key in range(1010):
        writer.upsert(rows([key], "word"))
    running, most = set(), []

    def overlap(request):
        running.add(id(request))
        time.sleep(0.02)
        most.append(len(running))
        running.remove(id(request))
        return request.forward()

    proxy.requests.clear()
    proxy.rule = always(r"GET .*\.arrow", overlap)
    reader = connect(read_consistency_interval=HOUR).open_table("items")
    assert reader.count_rows() == 1010
    assert len(proxy.seen("continuation-token")) == 1
    assert max(most) > 4
    assert sent(reader) < 1100


def test_reads_fetch_ranges_once_for_all_who_share_the_cache(connect, tmp_path):
    writer = create(connect(), WIDE)
    writer.upsert(data := wide_rows(24_000))
    writer.checkpoint_lsm()
    assert writer.to_arrow().num_rows == 24_000
    assert fetched(writer) < MIB  # It kept what it uploaded.

    shared = {"cache_directory": str(tmp_path / "shared")}
    first = connect(shared).open_table("items")
    assert first.get(12_345)["vector"] == data["vector"][12_345].as_py()
    assert fetched(first) < 6 * MIB
    assert first.to_arrow().equals(data)
    assert 23 * MIB < fetched(first) < 26 * MIB
    second = connect(shared, read_only=True).open_table("items")
    assert second.to_arrow().equals(data)
    assert fetched(second) < MIB
    assert connect({"cache_size": 0}).open_table("items").to_arrow().equals(data)


def test_the_cache_keeps_to_its_size_under_an_open_table(connect, tmp_path):
    writer = connect(manual_maintenance=True).create_table("items", schema=WIDE)
    for part in range(8):
        writer.add(wide_rows(3000, part * 3000))
    folder = tmp_path / "small"
    reader = connect({"cache_directory": str(folder), "cache_size": "12M"}).open_table("items")
    for _ in range(2):
        assert reader.to_arrow().num_rows == 24_000
        assert reader.count_rows() == 24_000
        assert 0 < disk_bytes(folder) <= 12 * MIB
        mappings = Path("/proc/self/maps").read_text().splitlines()
        assert not [line for line in mappings if str(folder) in line and "(deleted)" in line]


def cache_bytes_in_use(folder):
    """Files that have lost their names still take room while they are mapped."""
    sizes = {(facts := file.lstat()).st_ino: facts.st_blocks * 512 for file in folder.iterdir()}
    for link in Path("/proc/self/map_files").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if str(folder) in str(link.readlink()):
                sizes[(facts := link.stat()).st_ino] = facts.st_blocks * 512
    return sum(sizes.values())


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can measure files that have no name")
def test_one_scan_of_a_far_larger_table_keeps_near_the_size_of_the_cache(connect, minio, tmp_path):
    data = wide_rows(100_000)
    connect(minio.storage_options(), manual_maintenance=True).create_table("items", data)
    folder = tmp_path / "small"
    storage = {**minio.storage_options(), "cache_directory": str(folder), "cache_size": "8M"}
    reader = connect(storage, threads=1).open_table("items")
    done = most = 0
    for batch in reader.search().to_batches(5000):
        assert pa.table(batch).equals(data.slice(done, len(batch)))
        done += len(batch)
        most = max(most, cache_bytes_in_use(folder))
    assert done == len(data)
    assert 8 * MIB < most < 50 * MIB
    assert fetched(reader) < 1.5 * data.nbytes
    assert reader.search(data["vector"][99_000].as_py()).limit(1).to_list()[0]["id"] == 99_000


def test_a_snapshot_whose_file_is_gone_has_expired(connect):
    writer = connect(retention=timedelta(0), manual_maintenance=True).create_table(
        "items", wide_rows(5000)
    )
    stale = connect(read_consistency_interval=HOUR).open_table("items")
    writer.add(wide_rows(1), mode="overwrite")
    writer.optimize(cleanup_older_than=timedelta(0))
    with pytest.raises(ExpiredError, match="read the table again"):
        stale.to_arrow()
