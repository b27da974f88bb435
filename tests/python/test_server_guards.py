"""What the server refuses, what it reports, and how it stops."""

import json
import select
import shutil
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import command
import pyarrow as pa
import pytest
from command import writers_locked_out
from paths import UPWELL
from serving import ID, Server, arrow, ask, eventually, reply_on

SCHEMA = pa.schema([ID, ("text", pa.string()), ("vector", pa.list_(pa.float32(), 2))])
UPSERT = "merge_insert/?on=id&when_matched_update_all=true&when_not_matched_insert_all=true"


def rows(*ids, text="words"):
    return pa.Table.from_pylist([{"id": i, "text": text, "vector": [i, 0]} for i in ids], SCHEMA)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("around") / "served", "--max-body", "64K") as started:
        started.ask("t/create/", rows(1, 2)).json()
        yield started


@contextmanager
def other_writer(table, *flags):
    """A command that has written a row, and keeps the table open."""
    arguments = [UPWELL, "upsert", table, "-", "--ack", *flags]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdin.write(b'{"id": 100}\n')
        writer.stdin.flush()
        assert writer.stdout.readline() == b"1\n"
        yield


def begin_upload(server, path, body):
    """Sends half of a request, and returns what finishes it."""
    connection = server.connection()
    connection.putrequest("POST", f"/v1/table/{path}")
    connection.putheader("Content-Length", len(body))
    connection.endheaders(body[: len(body) // 2])
    eventually(lambda: server.metrics()["upwell_body_bytes"] >= len(body) // 2)

    def finish():
        with closing(connection):
            connection.send(body[len(body) // 2 :])
            return reply_on(connection)

    return finish


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionError:
        return True


def test_an_open_address_needs_a_key_before_anything_is_bound(tmp_path):
    """The test holds the port, so a bind fails, and with another message."""
    keys = command.write(tmp_path, "keys", "secret\n")
    with socket.create_server(("127.0.0.1", 0)) as held:
        port = held.getsockname()[1]

        def refusal(host, *flags):
            return command.refusal("serve", tmp_path, "--listen", f"{host}:{port}", *flags)

        for host in "0.0.0.0", "[::]", "[::ffff:0.0.0.0]":
            assert "needs --api-key-file" in refusal(host)
        assert "already in use" in refusal("localhost")
        allowed = refusal("0.0.0.0", "--api-key-file", keys)
        assert "already in use" in allowed and "unencrypted" in allowed


def test_bad_options_stop_the_start(server, tmp_path):
    def refusal(*flags, folder=tmp_path, status=1):
        return command.refusal("serve", folder, "--listen", "127.0.0.1:0", *flags, status=status)

    for address in "127.0.0.1", "127.0.0.1:65536", "name.invalid:0", "[:0":
        assert "expected an IP address" in command.refusal("serve", tmp_path, "--listen", address)
    assert "is a table" in refusal(folder=server.folder / "t.lance")
    keys = command.write(tmp_path, "keys", " \n")
    assert "not a folder" in refusal(folder=keys)
    assert "no key" in refusal("--api-key-file", keys)
    assert "cannot read" in refusal("--api-key-file", tmp_path / "absent")
    keys.write_text("good\nhush hush\n")
    message = refusal("--api-key-file", keys)
    assert "line 2" in message and "hush" not in message
    assert "certificate" in refusal("--tls-cert", keys, "--tls-key", keys)
    assert "needs --tls-key" in refusal("--tls-cert", keys, status=2)
    assert "at most 1G" in refusal("--max-body", "2G", status=2)


def test_other_commands_do_not_load_the_servers_libraries():
    needed = subprocess.check_output(["readelf", "-d", UPWELL], text=True)
    assert "libjansson" in needed and "microhttpd" not in needed and "libgnutls" not in needed


def test_a_key_is_needed_for_all_but_health(tmp_path):
    keys = command.write(tmp_path, "keys", "old-secret\r\n\nnew-secret\n")
    with Server(tmp_path / "served", "--api-key-file", keys) as server:
        server.client("new-secret").create_table("t", rows(1))
        assert server.client("old-secret").open_table("t").count_rows() == 1
        with pytest.raises(Exception, match=r"401.*key is wrong"):
            server.client("guess").create_table("u", rows(*range(50_000)))
        for key in "", "old-secre", "old-secret1", "OLD-SECRET", "old-secret" * 100:
            assert server.ask("t/drop/", headers={"x-api-key": key}).refuses(401, "wrong")
        for path in "/metrics", "/v1/table/", "/absent":
            assert server.ask(path, method="GET").refuses(401, "x-api-key")
        assert server.ask("/health", method="GET").json() == {"status": "ok"}
        metrics = server.metrics(headers={"Authorization": "Bearer new-secret"})
        assert metrics['upwell_requests_total{route="drop",status="401"}'] == 5
        assert [path.name for path in server.folder.iterdir()] == ["t.lance"]
        assert "secret" not in server.log()


def test_without_a_key_web_pages_are_refused(server):
    assert server.ask("t/drop/", headers={"Origin": "null"}).refuses(403, "web pages")
    assert server.ask("t/count_rows/").json() == 2


def test_without_a_key_only_loopback_names_are_answered(server):
    """Only the header varies. Every request goes to the test's own server."""
    for host in "other.example", "localhost.other.example", "127.0.0.1.example:80", "0.0.0.0", "":
        assert server.ask("t/drop/", headers={"Host": host}).refuses(403, "--api-key-file")
    for host in "localhost", f"LocalHost:{server.port}", "127.0.0.1:1", f"[::1]:{server.port}":
        assert server.ask("t/count_rows/", headers={"Host": host}).json() == 2
    assert server.ask("/health", method="GET", headers={"Host": "other.example"}).status == 200


def ask_as_another_user(server, line, header="Accept: */*"):
    request = f"{line} HTTP/1.1\r\nHost: localhost\r\n{header}\r\nConnection: close\r\n\r\n"
    client = ["bash", "-c", f"exec 3<>/dev/tcp/127.0.0.1/{server.port}; cat >&3; cat <&3"]
    nobody = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/"}
    try:
        done = subprocess.run(
            client, input=request.encode(), capture_output=True, timeout=120, **nobody
        )
    except OSError as refusal:
        pytest.skip(f"the test cannot start a process as another user: {refusal}")
    return int(done.stdout.split()[1]), done.stdout.decode()


def test_without_a_key_other_users_are_refused(server):
    for line in "POST /v1/table/t/drop/", "POST /v1/table/t/query/", "GET /metrics":
        status, text = ask_as_another_user(server, line)
        assert status == 403 and "only the user who started it; to let others in" in text
    assert ask_as_another_user(server, "GET /health")[0] == 200
    assert server.ask("t/count_rows/").json() == 2


def test_a_key_lets_in_other_users_and_other_names(tmp_path):
    keys = command.write(tmp_path, "keys", "secret\n")
    keys.chmod(0o644)
    with Server(tmp_path / "served", "--api-key-file", keys) as server:
        assert "other users may be able to read the keys" in server.log()
        headers = {"Host": "other.example", "x-api-key": "secret"}
        assert server.ask("/v1/table/", method="GET", headers=headers).status == 200
        assert ask_as_another_user(server, "GET /v1/table/", "x-api-key: secret")[0] == 200


def test_tls(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*making.split(), "/CN=test", *extensions.split(), *files], check=True)
    with Server(tmp_path / "served", "--tls-cert", certificate, "--tls-key", key) as server:
        assert server.url.startswith("https://")
        db = server.client(tls_config={"ssl_ca_cert": str(certificate)})
        many = rows(*range(20_000), text="long" * 25)
        assert db.create_table("t", many).search().to_arrow().equals(many)
        trusting = ssl.create_default_context(cafile=certificate)
        with trusting.wrap_socket(server.socket(), server_hostname="127.0.0.1") as secure:
            assert secure.version() == "TLSv1.3"
        with pytest.raises(ConnectionError):
            server.ask("/health", method="GET")


@pytest.mark.parametrize(
    "name",
    [
        *["..", ".", "", "..%2Foutside", "%2e%2e%2foutside", "%2Ftmp", "a%5Cb", "a%20b", "a%0Ab"],
        *["t%00", "%ff", "%C3%A9", "%", "%2", "%zz", "a$b", "s3:%2F%2Fa", "a" * 250],
    ],
    ids=lambda name: name[:20],
)
def test_a_name_cannot_leave_the_folder(server, name):
    for path in "create/", "drop/", "count_rows/":
        reply = server.ask(f"/v1/table/{name}/{path}", rows(1) if path == "create/" else None)
        assert reply.status == 400 and reply.text[:-1].isprintable(), reply.text
    assert [path.name for path in server.folder.parent.iterdir()] == ["served"]
    assert [path.name for path in server.folder.iterdir()] == ["t.lance"]


def text_query(query):
    return {"full_text_query": {"query": query}}


def nested(depth):
    return {"boolean": {"must": [nested(depth - 1)]}} if depth else {"match": {"terms": "a"}}


MALFORMED = [
    ("../t/drop/", None, 501, "not supported"),
    ("t/rename/", {}, 501, "rename/ is not supported"),
    ("absent/query/", {}, 404, "'absent' was not found"),
    ("t/query/", b'{"k": ', 400, "not JSON"),
    ("t/query/", b'{"k": 1, "k": 2}', 400, "duplicate"),
    ("t/query/", b'{"filter": "a\\u0000"}', 400, "not JSON"),
    ("t/query/", b'{"filter": "\xff"}', 400, "not JSON"),
    ("t/query/", b"[" * 60_000, 400, "depth"),
    ("t/query/", b"[1]", 400, "object"),
    ("t/query/?k=1", {"k": 2}, 400, "both"),
    ("t/query/?filter=%ff", None, 400, "UTF-8"),
    ("t/query/?" + "a&" * 100, None, 400, "at most 64"),
    ("t/query/", {"k": -1}, 400, "'k' must be a whole number"),
    ("t/query/", {"k": 1.5}, 400, "'k' must be a whole number"),
    ("t/query/", {"branch": "b"}, 400, "'branch' is not supported"),
    ("t/query/", {"filter": 1}, 400, "'filter' must be text"),
    ("t/query/", {"filter": "(" * 5_000}, 400, "200"),
    ("t/query/", {"filter": "`\x1b[2J` = 1"}, 400, "x1b[2J"),
    ("t/query/", {"columns": []}, 400, "at least one"),
    ("t/query/", {"columns": {"a": []}}, 400, "object of texts"),
    ("t/query/", {"order_by": [{}]}, 400, "'column_name' is missing"),
    ("t/query/", {"vector": [1, "2"]}, 400, "numbers"),
    ("t/query/", {"vector": [1, 1e300]}, 400, "float32"),
    ("t/query/", {"vector": [[1, 2], [1]]}, 400, "one length"),
    ("t/query/", {"vector": [[]]}, 400, "empty"),
    ("t/query/", {"vector": [1, 2, 3]}, 400, "3"),
    ("t/query/", {"vector": [1, 2], "distance_type": "far"}, 400, "dot or hamming"),
    ("t/query/", {"version": 99}, 404, "99"),
    ("t/query/", text_query({}), 400, "one member"),
    ("t/query/", text_query({"match": {"terms": "a", "boost": 0}}), 400, "boost"),
    ("t/query/", text_query({"match": {"terms": "a", "prefix_length": 1}}), 400, "prefix_length"),
    ("t/query/", text_query({"boolean": {}}), 400, "words or clauses"),
    ("t/query/", text_query(nested(40)), 400, "32 deep"),
    ("t/explain_plan/", {}, 400, "'query' must be an object"),
    ("t/delete/", {}, 400, "'predicate' is missing"),
    ("t/delete/", {"predicate": "true", "dry_run": True}, 400, "'dry_run' is not supported"),
    ("t/update/", {"updates": [["text"]]}, 400, "a column and an expression"),
    ("t/insert/", None, 400, "not Arrow"),
    ("t/insert/", b"id,text\n3,x\n", 400, "not Arrow"),
    ("t/insert/", arrow(rows(3))[:-40], 400, "not Arrow"),
    ("t/insert/", pa.table({"id": [3], "txet": ["x"]}), 400, "txet"),
    ("t/insert/", pa.table({"id": [3, None]}), 400, "null"),
    ("t/insert/?mode=overwrit", rows(3), 400, "choose from"),
    ("t/merge_insert/?on=id&when_matched_update_all=yes", rows(3), 400, "true or false"),
    ("t/set_lsm_write_spec/", {"sharding": {"mode": "range"}}, 400, "bucket or identity"),
    ("t/alter_columns/", {"alterations": [{"path": "text", "rename": "x"}, 1]}, 400, "object"),
    ("t/create_index/", {"index_type": "FTS"}, 400, "'column' is missing"),
]


def test_a_malformed_request_is_named_and_changes_nothing(server):
    with closing(server.connection()) as connection:
        for path, body, status, words in MALFORMED:
            assert ask(connection, path, body).refuses(status, words)
        assert ask(connection, "t/drop/", method="GET").refuses(405, "use POST")
        assert ask(connection, "t/query/", b"x", headers={"Content-Encoding": "gzip"}).status == 415
        assert ask(connection, "t/query/").rows().to_pylist() == rows(1, 2).to_pylist()
    for bytes_sent in (
        b"nonsense\r\n\r\n",
        b"GET /" + b"a" * 200_000,
        b"POST /v1/table/t/drop/ HTTP/1.1\r\nContent-Length: 9\r\n\r\n{",
    ):
        with server.socket() as raw:
            raw.sendall(bytes_sent)
    eventually(lambda: server.metrics()["upwell_connections"] == 1)
    everything = {"vector": [0, 0], "k": 2**63 - 1, "offset": 1, "filter": None}
    assert server.ask("t/query/", everything).rows()["id"].to_pylist() == [2]


def test_the_size_of_a_body_is_limited(server):
    large = rows(3, text="x" * 70_000)
    assert server.ask("t/insert/", large).refuses(413, "65,536 bytes")
    chunks = (b"x" * 10_000 for _ in range(500))
    assert server.ask("t/insert/", chunks).refuses(413, "--max-body")
    small = arrow(rows(3, text="x" * 10_000_000), "zstd")
    assert len(small) < 10_000 and server.ask("t/insert/", small).status == 413
    assert server.ask("t/insert/", headers={"Content-Length": str(2**40)}).status == 413
    with pytest.raises(Exception, match="413"):
        server.client().open_table("t").add(rows(*range(3, 50_000)))
    assert server.ask("t/count_rows/").json() == 2
    assert server.metrics()["upwell_body_bytes"] == 0


def test_connections_are_limited(tmp_path):
    with Server(tmp_path, "--max-connections", "2") as server:
        held = [server.connection() for _ in range(2)]
        assert [ask(each, "/v1/table/", method="GET").status for each in held] == [200, 200]
        assert server.ask("/v1/table/", method="GET").refuses(503, "its 2 connections")
        assert server.ask("/health", method="GET").status == 200
        assert server.metrics()["upwell_connections"] >= 3
        assert ask(held[0], "/v1/table/", method="GET").status == 200
        held[1].close()
        eventually(lambda: server.ask("/v1/table/", method="GET").status == 200)
        held[0].close()


def test_idle_and_dawdling_connections_are_closed_but_not_one_that_waits_for_the_server(tmp_path):
    table = command.create(tmp_path, "id int64", name="t")
    command.upsert(table, [{"id": 100}])
    flags = "--idle-timeout", "1s", "--wait", "1500ms"
    with (
        Server(tmp_path, *flags) as server,
        writers_locked_out(table),
        ThreadPoolExecutor() as threads,
    ):
        waiting = threads.submit(server.ask, "t/insert/", pa.table({"id": [1]}))
        silent, used, stalled = server.socket(), server.connection(), server.socket()
        assert ask(used, "t/count_rows/").json() == 1
        stalled.sendall(b"POST /v1/table/t/insert/ HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf")
        with server.socket() as dawdling:
            dawdling.sendall(b"GET /health HTTP/1.1\r\nSlow: ")
            for _ in range(600):
                if select.select([dawdling], [], [], 0.1)[0]:
                    break
                dawdling.send(b"a")
            else:
                pytest.fail("the headers may take for ever")
        for connection in silent, used.sock, stalled:
            with connection:
                assert is_closed(connection)
        assert waiting.result().refuses(429, "being repaired")


def test_another_process_may_write_replace_and_drop_a_table(tmp_path):
    table, row = command.create(tmp_path, "id int64", name="t"), pa.table({"id": [1]})
    with Server(tmp_path, "--wait", "10m") as server:
        with writers_locked_out(table):
            hurried = server.ask("t/insert/", row, headers={"x-request-timeout-ms": "50"})
            assert hurried.refuses(408, "nothing was written")
        with other_writer(table):
            server.ask("t/insert/", row).json()
        with other_writer(table, "--takeover"):
            assert server.ask("t/insert/", pa.table({"id": [2]})).status == 421
        server.ask("t/insert/", pa.table({"id": [3]})).json()
        assert sorted(server.ask("t/query/").rows()["id"].to_pylist()) == [1, 3, 100]

        shutil.rmtree(table)
        assert server.ask("t/count_rows/").status == 404
        command.create(tmp_path, "id int64", name="t")
        assert server.ask("t/count_rows/").json() == 0


def test_tables_come_and_go_under_other_requests(tmp_path):
    """With room for two open tables, so that handles are also closed and opened again."""
    with Server(tmp_path, "--max-tables", "2", "--durability", "os") as server:

        def write(name):
            server.ask(f"{name}/create/", rows()).json()
            for i in range(10):
                server.ask(f"{name}/{UPSERT}", rows(i)).json()
                assert server.ask("brief/count_rows/").body[:5] in (b"3", b"table")
            return server.ask(f"{name}/count_rows/").json()

        def replace(_):
            for _ in range(5):
                server.ask("brief/create/?mode=overwrite", rows(1, 2, 3)).json()
                assert server.ask("brief/drop/").status in (200, 404)

        with ThreadPoolExecutor(6) as threads:
            replaced = threads.map(replace, range(2))
            assert list(threads.map(write, "abcd")) == [10] * 4
            list(replaced)
        assert server.metrics()["upwell_open_tables"] <= 2


def test_clients_share_commits(tmp_path):
    with Server(tmp_path) as server:
        server.ask("t/create/", rows(0)).json()
        bodies = [arrow(rows(i)) for i in range(1, 33)]
        connections = [server.connection() for _ in bodies]

        def log_position():
            (bucket,) = server.ask("t/get_lsm_stats/").json()["lsm_stats"]["buckets"]
            return bucket["wal_entry_position_last_seen"]

        def burst():
            before = log_position()
            for connection, body in zip(connections, bodies, strict=True):
                connection.request("POST", f"/v1/table/t/{UPSERT}", body)
            assert all(reply_on(each).json()["num_rows"] == 1 for each in connections)
            return log_position() - before

        assert any(burst() < len(bodies) for _ in range(200))
        assert server.ask("t/count_rows/").json() == 33
        for connection in connections:
            connection.close()


def test_metrics_count_what_happened(tmp_path):
    with Server(tmp_path) as server:
        first, more = arrow(rows(1)), arrow(rows(2, 3))
        replies = [server.ask("t/create/", first), server.ask("t/insert/", more)]
        replies += [server.ask("t/query/"), server.ask("u/query/")]
        reply = server.ask("/metrics", method="GET")
        assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        types = dict(line.split()[2:] for line in reply.text.splitlines() if "# TYPE" in line)
        assert types["upwell_request_seconds"] == "histogram"
        metrics = server.metrics()
    for name, value in {
        'requests_total{route="query",status="200"}': 1,
        'requests_total{route="query",status="404"}': 1,
        'request_seconds_bucket{route="query",le="+Inf"}': 2,
        'request_seconds_count{route="query"}': 2,
        "received_bytes_total": len(first + more),
        "sent_bytes_total": sum(len(each.body) for each in [*replies, reply]),
        "written_rows_total": 3,
        "open_tables": 1,
        'table_rows{table="t"}': 3,
        'table_fresh_rows{table="t"}': 2,
        'table_failing{table="t"}': 0,
    }.items():
        assert metrics[f"upwell_{name}"] == value, name
    buckets = [count for name, count in metrics.items() if '_bucket{route="query"' in name]
    assert buckets == sorted(buckets) and metrics['upwell_request_seconds_sum{route="query"}'] > 0


def test_sigterm_finishes_what_has_begun(tmp_path):
    with Server(tmp_path, "--durability", "async", "--drain-timeout", "10m") as server:
        idle, kept = server.connection(), server.connection()
        ask(idle, "t/create/", rows(1)).json()
        ask(kept, "t/count_rows/").json()
        finish = begin_upload(server, f"t/{UPSERT}", arrow(rows(2, 3)))
        server.terminate()
        eventually(lambda: ask(kept, "/health", method="GET").status == 503)
        assert ask(idle, "t/insert/", rows(4)).refuses(503, "shutting down")
        time.sleep(0.1)
        assert server.process.poll() is None
        assert finish().json()["num_rows"] == 2
        server.wait()
        assert server.log() == ""
    assert [row["id"] for row in command.rows_of(tmp_path / "t.lance")] == [1, 2, 3]


def test_a_drain_has_a_deadline(tmp_path):
    table = command.create(tmp_path, "id int64", name="t")
    command.upsert(table, [{"id": 1}])
    flags = "--drain-timeout", "50ms", "--wait", "1h"
    with Server(tmp_path, *flags) as server, writers_locked_out(table):
        with closing(server.connection()) as blocked:
            blocked.request("POST", "/v1/table/t/delete/", json.dumps({"predicate": "true"}))
            eventually(lambda: server.metrics()["upwell_open_tables"] == 1)
            server.terminate()
            server.wait()
        assert "stopping 1 unfinished request" in server.log()
    assert command.count_of(table) == 1


def test_a_change_whose_client_has_gone_is_not_made(tmp_path):
    table = command.create(tmp_path, "id int64", name="t")
    command.upsert(table, [{"id": 1}])
    with Server(tmp_path, "--wait", "1h") as server, writers_locked_out(table):
        with closing(server.connection()) as blocked:
            blocked.request("POST", "/v1/table/t/delete/", json.dumps({"predicate": "true"}))
            eventually(lambda: server.metrics()["upwell_open_tables"] == 1)
        stopped = 'upwell_requests_total{route="delete",status="408"}'
        eventually(lambda: server.metrics().get(stopped) == 1)
    assert command.count_of(table) == 1


@contextmanager
def slow_count(server):
    """No row meets the filter, and finding that out would take minutes."""
    ids = pa.array(range(100_000))
    server.ask("t/create/", pa.table([ids], pa.schema([ID]))).json()
    slow = "regexp_like(repeat('a', 40 + id % 2) || 'x', '^(.*a){3}.*x[yz]')"
    with closing(server.connection()) as connection:
        connection.request("POST", "/v1/table/t/count_rows/", json.dumps({"predicate": slow}))
        eventually(lambda: server.metrics()["upwell_requests_in_flight"] == 2)
        yield connection


def test_a_slow_query_holds_up_no_change(tmp_path):
    with Server(tmp_path, "--durability", "os") as server, slow_count(server) as counting:
        server.ask("t/insert/", pa.table({"id": [-1]})).json()
        server.ask("t/delete/", {"predicate": "id = 5"}).json()
        server.ask("t/enable_rte/", {"sharding": {"mode": "unsharded"}}).json()
        assert not select.select([counting.sock], [], [], 0)[0]
        server.ask("t/drop/").json()
        assert reply_on(counting).refuses(503, "the table is being closed")


def test_a_slow_query_does_not_hold_up_sigterm(tmp_path):
    with Server(tmp_path, "--drain-timeout", "1h") as server, slow_count(server) as counting:
        server.terminate()
        assert reply_on(counting).refuses(503, "shutting down")
        server.wait()
