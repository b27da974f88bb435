"""Checksums, encryption, the clock, and connections."""

import base64
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from s3_proxy import always, error, in_turn
from s3_rows import WIDE, create, rows, wide_rows

from bench.minio_server import KMS_KEY
from upwell.errors import StoreError, UpwellError

ENCRYPTION = "x-amz-server-side-encryption"


def flip_a_bit(request):
    request.body = bytes([request.body[0] ^ 1]) + request.body[1:]
    return request.forward()


def test_a_put_that_is_damaged_on_its_way_is_sent_again(connect, proxy):
    table = create(connect())
    table.upsert(rows([0], "first"))
    sums = []

    def damage(request):
        sums.append(base64.b64encode(zlib.crc32(request.body).to_bytes(4, "big")).decode())
        return flip_a_bit(request)

    proxy.rule = in_turn("PUT .*/wal/", damage)
    table.upsert(rows([1], "second"))
    assert [r.headers["x-amz-checksum-crc32"] for r in proxy.seen("PUT .*/wal/")[-2:]] == sums * 2
    assert all("x-amz-checksum-crc32" in request.headers for request in proxy.seen("^PUT"))
    assert connect().open_table("items").count_rows() == 2


def test_each_part_has_a_checksum_and_the_whole_a_kms_key(connect, proxy):
    table = connect({"aws_sse_kms_key_id": KMS_KEY}).create_table("items", schema=WIDE)
    proxy.rule = in_turn("partNumber=2", flip_a_bit)
    table.add(data := wide_rows(17_000))
    assert len(proxy.seen("partNumber=2")) == 2
    (start,) = proxy.seen(r"POST .*\?uploads")
    assert start.headers["x-amz-checksum-algorithm"] == "CRC32"
    assert start.headers[f"{ENCRYPTION}-aws-kms-key-id"] == KMS_KEY
    assert not any(ENCRYPTION in request.headers for request in proxy.seen("uploadId"))
    assert connect().open_table("items").to_arrow().equals(data)


def test_every_object_is_encrypted_with_the_kms_key(connect, proxy):
    storage = {"sse_kms_key_id": KMS_KEY, "sse_bucket_key_enabled": "true"}
    storage["checksum_algorithm"] = "sha256"
    table = connect(storage).create_table("items", schema=WIDE, primary_key="id")
    table.upsert(data := wide_rows(5000))
    table.checkpoint_lsm()
    assert any("x-amz-copy-source" in request.headers for request in proxy.requests)
    for put in proxy.seen("^PUT"):
        assert put.headers[f"{ENCRYPTION}-aws-kms-key-id"] == KMS_KEY
        assert put.headers[f"{ENCRYPTION}-bucket-key-enabled"] == "true"
        assert ("x-amz-checksum-sha256" in put.headers) != ("x-amz-copy-source" in put.headers)
    kinds = set()

    def note_encryption(request):
        reply = request.forward()
        kinds.add(reply.headers.get(ENCRYPTION) if reply.status < 300 else "aws:kms")
        return reply

    proxy.rule = always("^GET [^?]*$", note_encryption)
    assert connect().open_table("items").to_arrow().sort_by("id").equals(data)
    assert kinds == {"aws:kms"}
    with pytest.raises(UpwellError, match=r"(?i)kms.*(not|exist)"):
        connect({"sse_kms_key_id": "absent"}).create_table("other", schema=WIDE)


def test_a_store_without_checksums_is_told_from_one_without_conditions(connect, proxy):
    unknown = error(501, "NotImplemented", "Header 'x-amz-checksum-crc32' not implemented")
    proxy.rule = lambda request: unknown if "x-amz-checksum-crc32" in request.headers else None
    with pytest.raises(StoreError, match="checksum_algorithm=none"):
        create(connect())
    assert create(connect({"checksum_algorithm": "none"})).count_rows() == 0


@pytest.mark.parametrize(
    ("code", "seconds", "words"),
    [
        ("RequestTimeTooSkewed", -1200, "clock is 20 minutes ahead of the server's"),
        ("", 7200, "clock is 120 minutes behind the server's"),
        ("AccessDenied", 0, "check the credentials"),
    ],
)
def test_a_skewed_clock_is_named(connect, proxy, code, seconds, words):
    proxy.rule = always("", error(403, code, date=formatdate(time.time() + seconds, usegmt=True)))
    with pytest.raises(StoreError, match=words):
        connect().open_table("items")


def test_64_connections_are_kept_and_resume_one_tls_session(connect, proxy, tls_options):
    table = create(connect(tls_options))  # Connections are kept while a table is open.
    together = threading.Barrier(64, timeout=30)

    def in_step(request):
        together.wait()
        return request.forward()

    proxy.rule = always("list-type=2&prefix=[^/]*/$", in_step)
    db = connect(tls_options)
    with ThreadPoolExecutor(64) as pool:
        for _ in range(2):
            before = proxy.connections
            assert list(pool.map(lambda _: db.table_names(), range(64))) == [["items"]] * 64
    assert proxy.connections == before
    assert proxy.tls.session_stats()["hits"] > 0
    table.close()


def test_a_connection_serves_only_tables_that_trust_it(connect, proxy, tls_options, tmp_path):
    table = create(connect(tls_options))
    with pytest.raises(StoreError, match="ca_file"):
        connect({**tls_options, "ca_file": None}).table_names()
    with pytest.raises(StoreError, match="CA cert"):
        connect({**tls_options, "ca_file": str(tmp_path / "absent")}).table_names()
    misnamed = {**tls_options, "endpoint": f"https://localhost:{proxy.port}"}
    unchecked = connect({**misnamed, "allow_invalid_certificates": "true"})
    with unchecked.open_table("items"), pytest.raises(StoreError, match="certificate"):
        connect(misnamed).table_names()
    table.close()
