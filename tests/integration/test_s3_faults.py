"""Servers that fail, stall or fall short, and credentials."""

import itertools
import shutil
import time
from datetime import timedelta

import command
import pytest
import s3_proxy
from s3_proxy import Reply, always, drop_reply, drop_request, error, in_turn
from s3_rows import WIDE, create, rows, wide_rows, words

from upwell.errors import (
    CancelledError,
    CorruptError,
    ExistsError,
    OutcomeUnknownError,
    StoreError,
    UnsupportedError,
)

ENTRY = r"PUT .*/wal/"


@pytest.fixture
def table(connect):
    table = create(connect())
    table.upsert(rows([0], "first"))
    return table


def test_a_commit_gets_past_each_passing_fault_and_is_logged_once(table, proxy, connect):
    for key, fault in enumerate(s3_proxy.PASSING_FAULTS[:-1], 1):
        proxy.rule = in_turn(ENTRY, fault, fault)
        proxy.requests.clear()
        table.upsert(rows([key], "kept"))
        assert len(proxy.seen(ENTRY)) == 3, key
        assert len({request.path for request in proxy.seen(ENTRY)}) == 1
    assert connect().open_table("items").count_rows() == len(s3_proxy.PASSING_FAULTS)


def test_a_lost_reply_is_not_taken_for_a_rival(table, proxy):
    proxy.rule = in_turn(r"PUT .*/tags/", drop_reply)
    table.tags.create("ours", 1)
    proxy.rule = in_turn(r"PUT .*/tags/", drop_reply)
    with pytest.raises(ExistsError):
        table.tags.create("ours", 1)


def test_pauses_grow_and_end_at_the_deadline(connect, proxy):
    table = create(connect({"client_retry_timeout": "1s", "client_max_retries": 100}))
    table.upsert(rows([0], "first"))
    times = []

    def refuse(request):
        times.append(time.monotonic())
        return error(429, "SlowDown")(request)

    proxy.rule = always(ENTRY, refuse)
    with pytest.raises(StoreError, match=r"HTTP 429: SlowDown.*tried \d times"):
        table.upsert(rows([1], "refused"))
    pauses = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert all(pause >= 0.0125 * 2**n for n, pause in enumerate(pauses))
    proxy.rule = None
    table.upsert(rows([2], "later"))
    assert words(table) == {0: "first", 2: "later"}


def test_an_outcome_that_cannot_be_learnt_is_reported_as_unknown(connect, proxy):
    table = create(connect({"client_max_retries": 1}))
    table.upsert(rows([0], "first"))
    proxy.rule = always("/wal/", drop_reply)
    with pytest.raises(OutcomeUnknownError):
        table.upsert(rows([1], "landed"))
    proxy.rule = None
    table.upsert(rows([2], "later"))
    assert words(table) == {0: "first", 1: "landed", 2: "later"}


def test_a_request_that_lands_after_its_retry_changes_nothing(connect, proxy):
    table = create(connect({"timeout": "200ms"}))
    table.upsert(rows([0], "first"))
    statuses = []

    def late(request):
        while len(proxy.seen(ENTRY)) < 3:
            time.sleep(0.02)
        statuses.append(request.forward().status)

    proxy.requests.clear()
    proxy.rule = in_turn(ENTRY, late)
    table.upsert(rows([1], "once"))
    table.upsert(rows([1], "twice"))
    while not statuses:
        time.sleep(0.02)
    assert statuses == [412]
    assert words(connect().open_table("items")) == {0: "first", 1: "twice"}


def test_a_read_from_a_failing_server_can_be_stopped(table, connect, proxy):
    reader = connect({"client_retry_timeout": "1h", "client_max_retries": 999}).open_table("items")
    proxy.rule = always("", error(503, "SlowDown"))
    with pytest.raises((CancelledError, TimeoutError)):
        reader.search().to_arrow(timeout=timedelta(seconds=0.2))


def without_condition(request):
    """The header is signed and so cannot be taken out, but the refusal can."""
    reply = request.forward()
    return Reply(200) if reply.status == 412 else reply


@pytest.mark.parametrize("fault", [without_condition, error(501, "NotImplemented")])
def test_a_server_without_conditional_puts_is_read_but_not_written(table, connect, proxy, fault):
    proxy.rule = lambda request: fault if "if-none-match" in request.headers else None
    proxy.requests.clear()
    db = connect()
    with pytest.raises(UnsupportedError, match="If-None-Match"):
        db.create_table("other", [{"id": 1}])
    again = db.open_table("items")
    with pytest.raises(UnsupportedError, match="If-None-Match"):
        again.upsert(rows([1], "refused"))
    assert all(request.path.endswith("/table_id") for request in proxy.seen("^PUT"))
    assert words(again) == {0: "first"}
    assert db.table_names() == ["items"]


@pytest.mark.parametrize(
    ("fault", "uploads"),
    [
        (drop_reply, 1),
        (error(200, "InternalError"), 1),
        (error(409, "ConditionalRequestConflict"), 2),
    ],
)
def test_an_upload_in_parts_survives_its_completion_failing(connect, proxy, fault, uploads):
    table = connect().create_table("items", schema=WIDE)
    proxy.rule = in_turn(r"POST .*uploadId", fault)
    table.add(data := wide_rows(17_000))
    assert len(proxy.seen(r"POST .*\?uploads")) == uploads
    assert len(proxy.seen(r"DELETE .*uploadId")) == uploads - 1
    assert connect().open_table("items").to_arrow().equals(data)


def test_a_failed_upload_is_aborted(connect, proxy):
    table = connect({"client_max_retries": 0}).create_table("items", schema=WIDE)
    proxy.rule = always("partNumber=2", drop_request)
    with pytest.raises(StoreError):
        table.add(wide_rows(17_000))
    assert len(proxy.seen(r"DELETE .*uploadId")) == 1
    assert table.count_rows() == 0


def test_a_reply_that_is_damaged_on_its_way_is_not_taken_for_a_damaged_file(
    connect, minio, proxy, s3_folder, tmp_path
):
    def flip(request):
        reply = request.forward()
        reply.body = bytes(byte ^ 1 for byte in reply.body)
        return reply

    data = wide_rows(2000)
    connect().create_table("items", data).close()
    storage = minio.storage_options(proxy.port) | {"cache_directory": str(tmp_path / "shared")}
    # Opening tries a damaged tail twice. After a sound one, the rows are damaged.
    for faults in ([flip, flip], [None, flip]):
        proxy.rule = in_turn(r"^GET .*/data/", *faults)
        with pytest.raises(CorruptError), connect(storage).open_table("items") as table:
            table.to_arrow()
        with connect(storage).open_table("items") as table:
            assert table.to_arrow().equals(data)
        shutil.rmtree(tmp_path / "shared")

    # Damage can also lie in the cache unnoticed, so `verify` does not read from there.
    with connect(storage).open_table("items") as table:
        table.to_arrow()
    settings = [part for item in storage.items() for part in ("--storage", "=".join(item))]
    proxy.requests.clear()
    command.run("verify", f"{s3_folder}/items.lance", *settings)
    ranges = [each.headers.get("range", "") for each in proxy.seen(r"^GET .*/data/")]
    assert "bytes=0-0" not in ranges  # That is all that is asked of a file in the cache.
    assert any(each.startswith("bytes=-") for each in ranges)


def test_a_reply_with_the_wrong_range_is_refused(connect, proxy):
    connect().create_table("items", wide_rows(3000))

    def shifted(request):
        reply = request.forward()
        reply.headers["content-range"] = reply.headers["content-range"].replace("bytes ", "bytes 1")
        return reply

    proxy.rule = lambda request: shifted if "if-match" in request.headers else None
    with pytest.raises(StoreError, match="range"):
        connect().open_table("items").to_arrow()


def test_no_message_shows_a_credential(connect, proxy):
    secrets = {"access_key_id": "KEY123", "secret_access_key": "SECRET456", "token": "TOKEN789"}
    with pytest.raises(StoreError, match="HTTP 403") as refused:
        connect(secrets).open_table("items")
    assert proxy.requests[0].headers["x-amz-security-token"] == "TOKEN789"
    assert "x-amz-security-token" in proxy.requests[0].headers["authorization"]
    proxy.rule = always("", error(403, "Denied", " ".join(secrets.values()) + "\x9b2J"))
    db = connect(secrets)
    with pytest.raises(StoreError, match="Denied") as quoted:
        db.open_table("items")
    shown = f"{refused.value} {quoted.value} {db!r}"
    assert not any(secret in shown for secret in [*secrets.values(), "\x9b"])
    assert "*********" in shown


def test_credentials_that_are_replaced_in_their_file_are_taken_up(
    table, connect, minio, proxy, monkeypatch, tmp_path
):
    table.close()  # A request from its background thread would use up the rule below.
    file = tmp_path / "credentials"
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    profile = f"[work]\naws_access_key_id={minio.key}\naws_secret_access_key="
    file.write_text(profile + "expired")

    def renew_meanwhile(request):
        file.write_text(profile + minio.secret)
        return request.forward()

    proxy.rule = in_turn("", renew_meanwhile)
    storage = {"access_key_id": None, "secret_access_key": None, "profile": "work"}
    reader = connect(storage).open_table("items")
    assert reader.stats()["requests"]["retries"] >= 1  # Opening sends several at once.
    assert reader.count_rows() == 1


def test_a_bucket_is_followed_to_its_region_unless_one_was_given(table, connect, proxy):
    moved = error(400, "AuthorizationHeaderMalformed", **{"x-amz-bucket-region": "eu-west-1"})
    proxy.rule = lambda request: None if "eu-west-1" in request.headers["authorization"] else moved
    assert connect({"region": None}).open_table("items").count_rows() == 1
    with pytest.raises(StoreError, match="region eu-west-1, not us-east-1"):
        connect().open_table("items")


def test_tls_is_verified(minio, tls_options, s3_folder):
    table = f"{s3_folder}/items.lance"
    env = {**minio.variables(), "AWS_ENDPOINT": tls_options["endpoint"]}
    creating = "create", table, "--schema", "id int64"
    assert "ca_file" in command.refusal(*creating, env=env)
    command.run(*creating, f"--storage=ca_file={tls_options['ca_file']}", env=env)
    assert (
        command.count_of(table, *(f"--storage={k}={v}" for k, v in minio.storage_options().items()))
        == 0
    )
