"""What a new process fetches of text and scalar indexes."""

import threading
from contextlib import suppress

import pyarrow as pa
from s3_proxy import always
from s3_rows import SCHEMA, create

from upwell.index import FTS, BTree

SEGMENTS, SEGMENT_ROWS = 3, 20_000
NUMBERED = SCHEMA.append(pa.field("n", pa.int64())).append(pa.field("m", pa.int64()))


def fill(table):
    """A fragment and two SSTables, each of which replaces a few rows of the one before."""
    for segment in range(SEGMENTS):
        keys = range(segment * (SEGMENT_ROWS - 10), (segment + 1) * (SEGMENT_ROWS - 10) + 10)
        texts = [f"w{key % 20_000} x{key} all" for key in keys]
        numbers = [key % 20_000 for key in keys]
        table.upsert(pa.table([keys, texts, numbers, numbers], NUMBERED))
        if segment:
            table.flush_lsm()
        else:
            table.checkpoint_lsm()
    table.create_index("word", config=FTS())
    table.create_index("n", config=BTree())
    table.create_index("m", config=BTree())


def in_step(proxy, kind):
    """Holds each sidecar's first request, and then its second, until every sidecar has made its
    own. A reader that took one segment after another would break the barriers."""
    barriers, counts, lock = [threading.Barrier(SEGMENTS) for _ in range(2)], {}, threading.Lock()

    def hold(request):
        with lock:
            earlier = counts[request.path] = counts.get(request.path, -1) + 1
        if earlier < len(barriers):
            with suppress(threading.BrokenBarrierError):
                barriers[earlier].wait(timeout=5)
        return request.forward()

    proxy.rule = always(rf"^GET .*\.{kind}-", hold)
    return lambda: len(counts) == SEGMENTS and not any(each.broken for each in barriers)


def bytes_asked(proxy, kind):
    ranges = [each.headers["range"][6:].split("-") for each in proxy.seen(rf"^GET .*\.{kind}-")]
    return sum(int(last) + 1 - int(first) for first, last in ranges)


def test_a_first_query_reads_a_few_blocks_of_every_segment_at_once(connect, minio, proxy):
    writer = create(connect(minio.storage_options(), manual_maintenance=True), NUMBERED)
    fill(writer)
    queries = [
        ("text", lambda table: table.search("w15000 w777", query_type="fts").limit(20).to_list()),
        ("scalar", lambda table: table.search().where("n = 15000").to_list()),
        ("scalar", lambda table: table.search().where("m = 777").to_list()),
    ]
    reader = connect(read_only=True).open_table("items")
    for kind, query in queries:
        proxy.requests.clear()
        kept_in_step = in_step(proxy, kind)
        found = query(reader)
        assert len(found) >= SEGMENTS
        assert found == query(writer)
        assert kept_in_step()
        assert bytes_asked(proxy, kind) < SEGMENTS * 250_000  # A text sidecar has about 1 MB.
        proxy.requests.clear()
        assert query(reader) == found
        assert not proxy.seen(rf"\.{kind}-")
