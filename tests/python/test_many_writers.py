"""Several real processes write one table on the local disk, with nothing configured."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import many_writers
import pyarrow as pa
import pytest
from command import count_of, create, json_lines, rows_of, run, start_stream, types_of, write
from many_writers import COUNTER, KEYS, TIMEOUT_SECONDS, WRITERS, Place, together, wait_until
from serving import Server

SHARDINGS = pytest.mark.parametrize("buckets", [None, 4], ids=["unsharded", "buckets"])


@pytest.fixture
def place(tmp_path):
    return Place(str(tmp_path))


@contextlib.contextmanager
def gunicorn(place):
    """Gives the port of four workers that run many_writers_app.py."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        flags = f"--workers {WRITERS} --bind fd://{listener.fileno()} --timeout {TIMEOUT_SECONDS}"
        command = f"-m gunicorn {flags} --no-control-socket many_writers_app:app"
        server = subprocess.Popen(
            [sys.executable, *command.split()],
            env={**os.environ, "PYTHONPATH": ":".join(sys.path), "TABLE_FOLDER": place.folder},
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        port = listener.getsockname()[1]
    try:
        yield port
        server.terminate()
        assert server.wait(TIMEOUT_SECONDS) == 0
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def test_a_gunicorn_app_with_four_workers(place):
    place.create([{"id": COUNTER, "v": 0}])
    clients, deadline = range(8), time.monotonic() + TIMEOUT_SECONDS
    additions = [0 for _ in clients]
    pairs = set()  # Of a worker that wrote a value, and one that then read it.

    def ask(method, path):
        link = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)
        with contextlib.closing(link):
            link.request(method, path)
            reply = link.getresponse()
            assert reply.status == 200
            return json.load(reply)

    def use(client):
        while additions[client] < 25 or len(pairs) < WRITERS * (WRITERS - 1):
            assert time.monotonic() < deadline, f"only these workers met: {pairs}"
            value = additions[client] + 1
            written, read = ask("PUT", f"/{client}/{value}"), ask("GET", f"/{client}")
            assert read["v"] == value
            if written["worker"] != read["worker"]:
                pairs.add((written["worker"], read["worker"]))
            ask("POST", f"/{COUNTER}")
            additions[client] += 1
            acknowledged = sum(additions)
            assert acknowledged <= ask("GET", f"/{COUNTER}")["v"] <= sum(additions) + len(clients)

    with gunicorn(place) as port, ThreadPoolExecutor(len(clients)) as threads:
        list(threads.map(use, clients))
    assert len({worker for pair in pairs for worker in pair}) == WRITERS
    assert [row["v"] for row in place.rows()] == [sum(additions), *additions]


@pytest.mark.parametrize(("durability", "buckets"), [("sync", None), ("async", None), ("os", 4)])
def test_four_processes_that_each_add_1_200_times_leave_800(place, durability, buckets):
    many_writers.check_additions(place, 200, buckets, durability=durability)


@SHARDINGS
@pytest.mark.parametrize("condition", [None, "target.v < 0"], ids=["if absent", "conditional"])
def test_a_race_for_a_key_has_one_winner(place, condition, buckets):
    place.create([{"id": key, "v": -1} for key in KEYS if condition], buckets)
    won = together(many_writers.race, place, condition)
    winners = sorted((key, writer) for writer, keys in enumerate(won) for key in keys)
    assert [key for key, _ in winners] == list(KEYS)
    assert place.rows() == [{"id": key, "v": writer} for key, writer in winners]


@SHARDINGS
def test_partial_upserts_insert_a_row_once_and_keep_each_others_columns(place, buckets):
    columns = ["id", *(f"c{writer}" for writer in range(WRITERS))]
    place.create([], buckets, schema=", ".join(f"{name} int64" for name in columns))
    assert sorted(
        key for keys in together(many_writers.fill_own_column, place) for key in keys
    ) == list(KEYS)
    assert place.rows() == [dict.fromkeys(columns, key) for key in KEYS]


@SHARDINGS
def test_writers_go_on_when_one_is_killed(place, buckets):
    many_writers.check_kills(place, 4, buckets)


@SHARDINGS
def test_writers_go_on_while_one_is_stopped_and_it_does_when_it_wakes(place, buckets):
    many_writers.check_stops(place, 3, buckets)


class Stream:
    """Feeds `upwell upsert -` the keys 1, 2 and so on, each once the last is acknowledged."""

    def __init__(self, table):
        self.table, self.acknowledged = table, 0
        self.process, self.ending = start_stream("upsert", table, "-"), threading.Event()
        self.feeder = threading.Thread(target=self.feed)
        self.feeder.start()

    def feed(self):
        while not self.ending.is_set():
            key = self.acknowledged + 1
            self.process.stdin.write(b'{"id": %d, "v": 0}\n' % key)
            if self.process.stdout.readline() != b"%d\n" % key:
                return
            self.acknowledged = key

    def goes_on(self):
        wanted = self.acknowledged + 2
        wait_until(lambda: self.acknowledged >= wanted or not self.feeder.is_alive())
        assert self.feeder.is_alive(), self.process.communicate(timeout=TIMEOUT_SECONDS)[1]

    def beside(self, command, *arguments):
        """Runs a command on the table, and gives the count of rows acknowledged before it."""
        before = self.acknowledged
        run(command, self.table, *arguments)
        self.goes_on()
        return before

    def finish(self):
        """The keys that the stream wrote."""
        self.ending.set()
        self.feeder.join(TIMEOUT_SECONDS)
        _, messages = self.process.communicate(timeout=TIMEOUT_SECONDS)
        assert (self.process.returncode, messages) == (0, b"")
        return list(range(1, self.acknowledged + 1))


@pytest.fixture(params=["none", "bucket:id:4"])
def stream(tmp_path, request):
    flags = [] if request.param == "none" else ["--shard", request.param]
    running = Stream(create(tmp_path, "id int64, v int64, title string", *flags))
    with running.process:
        try:
            running.goes_on()
            yield running
        finally:
            running.ending.set()
            running.process.kill()
            running.feeder.join()


def test_commands_work_beside_a_stream(stream):
    table = stream.table
    before = stream.beside("checkpoint")
    assert count_of(table, "--base-only") >= before
    updated = stream.beside("update", "--set", "v = v + 1")
    stream.beside("flush")
    stream.beside("optimize")
    stream.beside("index", "v", "--type", "scalar")
    stream.beside("alter", "add", "stock int32")
    stream.beside("alter", "rename", "title", "name")
    stream.beside("alter", "compute", "twice = id * 2")
    tagged = stream.beside("tag", "launch")
    stream.beside("gc")
    keys, rows = stream.finish(), rows_of(table)
    assert [row["id"] for row in rows] == keys
    # The update falls at one point of the stream.
    values = [row["v"] for row in rows]
    assert values == sorted(values, reverse=True)
    assert (values[0], values[updated - 1], values[-1]) == (1, 1, 0)
    assert rows[0] == {"id": 1, "v": 1, "name": None, "stock": None, "twice": 2}
    assert list(types_of(table)) == list(rows[0])
    assert len(json_lines("index", table)) == 1
    (version,) = (each["version"] for each in json_lines("versions", table) if each["tags"])
    assert tagged <= count_of(table, "--version", version) < len(keys)


def test_an_overwrite_falls_at_one_point_of_a_stream(stream, tmp_path):
    source = write(tmp_path, "new.jsonl", '{"id": 0, "v": 7, "title": "new"}\n')
    columns = "--schema", "id int64, v int64, title string", "--key", "id"
    before = stream.beside("create", "--overwrite", *columns, "--from", source)
    keys = stream.finish()
    new, *rows = rows_of(stream.table)
    assert new == {"id": 0, "v": 7, "title": "new"}
    assert 1 <= len(rows) <= len(keys) - before
    assert [row["id"] for row in rows] == keys[-len(rows) :]


def test_the_server_writes_beside_a_stream(stream, tmp_path):
    with Server(tmp_path) as server:
        served = server.client().open_table("items")
        for key in range(-5, 0):
            merge = served.merge_insert("id").when_not_matched_insert_all()
            merge.when_matched_update_all().execute(pa.table({"id": [key], "v": [0]}))
            served.update("id = 1", values_sql={"v": "v + 1"})
            stream.goes_on()
            assert stream.acknowledged <= served.count_rows("id > 0")
    keys, rows = stream.finish(), rows_of(stream.table)
    assert [row["id"] for row in rows] == [*range(-5, 0), *keys]
    assert {row["id"]: row["v"] for row in rows if row["v"]} == {1: 5}
