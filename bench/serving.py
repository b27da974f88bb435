"""The server's requests a second, with its clients on the same machine."""

import ctypes as c
import itertools
import json
from collections.abc import Callable, Sequence
from typing import Any

import lancedb
import pyarrow as pa

import upwell
from bench import library, loops, real_data, stream_rows
from bench.harness import BUILD, TOP, Run, check, heading, latency, median, time_each, timed
from bench.server_process import ServerProcess
from upwell.index import FTS, HnswSq

ROUNDS = 3
UPSERT = "merge_insert/?on=id&when_matched_update_all=true&when_not_matched_insert_all=true"


def post(path: str, body: bytes) -> bytes:
    head = f"POST /v1/table/t/{path} HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Content-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def query(**members: Any) -> bytes:
    return post("query/", json.dumps({"k": TOP, "columns": ["id", "about"], **members}).encode())


def send(port: int, requests: Sequence[bytes], clients: int) -> tuple[float, list[float]]:
    """The rate, and each request's time."""
    count = len(requests)
    given = (c.c_char_p * count)(*requests), (c.c_size_t * count)(*map(len, requests))
    counts, seconds = (c.c_size_t(count), c.c_size_t(clients)), (c.c_double * count)()
    function = library.load(loops.MODULE).bench_requests
    return count / timed(lambda: library.call(function, port, *given, *counts, seconds)), [*seconds]


def server_requests(run: Run) -> None:
    rows, each = run.size(20, least=1) * 1_000, run.size(4_000, least=256)
    heading(f"Requests to the server, on {rows:,} indexed rows")
    base = pa.concat_tables(stream_rows.distinct_batch(i, 1_000) for i in range(0, rows, 1_000))
    with upwell.connect(run.scratch) as db:
        table = db.create_table("t", base, primary_key="id")
        table.checkpoint_lsm()
        table.create_index("image", config=HnswSq())
        table.create_index("about", config=FTS())
    vectors = real_data.vectors_of(base["image"])[:1_000].tolist()
    phrases = [" ".join(text.split()[1:4]) for text in base["about"][:1_000].to_pylist()]
    new_rows = itertools.count(rows)

    def new_row() -> pa.Table:
        return stream_rows.distinct_batch(next(new_rows), 1)

    kinds: dict[str, Callable[[int], bytes]] = {
        "key lookup": lambda i: query(filter=f"id = {stream_rows.key(i * 7_919 % rows)}"),
        "vector top 10": lambda i: query(vector=vectors[i % 1_000]),
        "text top 10": lambda i: query(full_text_query={"query": phrases[i % 1_000]}),
        "sync upsert": lambda _: post(UPSERT, bytes(real_data.ipc_stream(new_row()))),
    }
    with ServerProcess(BUILD / "release" / "upwell", run.scratch) as server:
        for name, make in kinds.items():
            figures = []
            for clients, count in (1, each // 4), (64, each):
                rounds = [
                    send(server.port, [make(i) for i in range(count)], clients)
                    for _ in range(ROUNDS)
                ]
                rate = median([rate for rate, _ in rounds])
                seconds = [one for _, times in rounds for one in times]
                figures.append(f"{clients} at once {rate:,.0f}/s, {latency(seconds)}")
            run.note(name, "; ".join(figures))

        remote = lancedb.connect("db://a", api_key="a", region="a", host_override=server.url)
        served = remote.open_table("t")

        def nearest(row: int) -> None:
            hits = served.search(vectors[row]).select(["id", "about", "_distance"]).to_arrow()
            check(len(hits) == TOP, "a search lacks hits")

        merge = served.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
        searches = time_each(nearest, range(each // 16))
        upserts = time_each(merge.execute, [new_row() for _ in range(each // 16)])
        run.note(
            "LanceDB's Python client", f"vector {latency(searches)}, upsert {latency(upserts)}"
        )
        check(served.count_rows() == next(new_rows), "rows are missing after the upserts")
        for row in range(20):
            key, found = stream_rows.key(row), served.search(vectors[row]).ef(400).to_arrow()
            check(key in found["id"].to_pylist(), f"a search misses the row of key {key}")
