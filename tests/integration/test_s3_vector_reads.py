"""What a new process fetches of a vector index, and what it does when that fails."""

import re
import time

import numpy as np
import pyarrow as pa
import pytest
from s3_proxy import always, error, in_turn
from s3_rows import SCHEMA, create, rows

from upwell.errors import StoreError
from upwell.index import FTS, BTree, HnswSq

ROWS, DIMENSION = 40_000, 96
SIDECAR = r"^GET .*\.(vector|text|scalar)-"
draw = np.random.default_rng(1)
VECTORS = (draw.normal(size=(ROWS + 1, 8)) @ draw.normal(size=(8, DIMENSION))).astype(np.float32)
QUERY = VECTORS[ROWS]


def fill(connect, minio, count):
    column = pa.field("vector", pa.list_(pa.float32(), DIMENSION))
    table = create(connect(minio.storage_options(), manual_maintenance=True), SCHEMA.append(column))
    table.create_index("vector", config=HnswSq())
    table.create_index("word", config=FTS())
    table.create_index("word", config=BTree(), name="exact_word")
    vectors = pa.FixedSizeListArray.from_arrays(VECTORS[:count].ravel(), DIMENSION)
    table.upsert(rows(range(count), "same").append_column(column, vectors))
    table.optimize()
    return table


def nearest(table):
    return [row["id"] for row in table.search(QUERY).select(["id"]).to_list()]


def expect_nearest(table, count):
    truth = np.argsort(((VECTORS[:count] - QUERY) ** 2).sum(axis=1))[:10]
    assert len(set(nearest(table)) & set(truth)) >= 9


def codes_compared(table):
    plan = table.search(QUERY).analyze_plan()
    assert "list scan" in plan
    return int(re.search(r'"codes_compared": (\d+)', plan)[1])


def fetched(table):
    return table.stats()["requests"]["bytes_read"]


def test_an_index_is_read_in_part_until_it_is_searched_much(connect, minio, proxy, tmp_path):
    fill(connect, minio, ROWS)
    shared = {"cache_directory": str(tmp_path / "shared")}
    reader = connect(shared, manual_maintenance=True).open_table("items")
    expect_nearest(reader, ROWS)
    assert not proxy.seen(r"\.(text|scalar)-")
    assert codes_compared(reader) == 0
    assert fetched(reader) < VECTORS.nbytes / 4

    second = connect(shared, read_only=True).open_table("items")
    proxy.requests.clear()
    assert nearest(second) == nearest(reader)
    assert [each.headers["range"] for each in proxy.seen(SIDECAR)] == ["bytes=0-0"]

    # With background work, an index that is searched much is loaded, and no other is opened.
    busy = connect().open_table("items")
    proxy.requests.clear()
    deadline = time.monotonic() + 30
    while not codes_compared(busy):
        assert time.monotonic() < deadline
    assert not proxy.seen(r"\.(text|scalar)-")


def test_a_sidecar_that_cannot_be_read_is_no_missing_one(connect, minio, proxy):
    fill(connect, minio, 5000)
    queries = [
        nearest,
        lambda table: table.search("same", query_type="fts").to_list(),
        lambda table: table.count_rows("word = 'other'") + 1,
    ]
    reader = connect({"client_max_retries": 1}).open_table("items")
    for query in queries:
        proxy.rule = always(SIDECAR, error(500, "InternalError"))
        proxy.requests.clear()
        for _ in range(4):
            with pytest.raises(StoreError, match="InternalError"):
                query(reader)
        assert not proxy.seen("^PUT")
        proxy.rule = in_turn(SIDECAR, error(503, "SlowDown"))
        proxy.requests.clear()
        assert query(reader)
        assert len(proxy.seen(SIDECAR)) >= 2
        assert not proxy.seen("^PUT")


def test_a_sidecar_that_is_replaced_under_a_reader_is_opened_again(connect, minio, proxy):
    fill(connect, minio, 20_000)
    reader = connect(manual_maintenance=True).open_table("items")
    reader.stats()  # That opens the sidecars.
    proxy.rule = in_turn(r"^GET .*\.vector-", error(412, "PreconditionFailed"))
    proxy.requests.clear()
    expect_nearest(reader, 20_000)
    assert sum("if-match" not in each.headers for each in proxy.seen(r"\.vector-")) == 1
