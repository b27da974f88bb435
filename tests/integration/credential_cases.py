"""Each source of credentials, and their renewal. test_s3_credentials.py runs these."""

import hashlib
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import command
import pytest
from aws_stand_ins import ROLES, Services, iso_time, key_of, temporary_keys
from s3_proxy import Proxy, Reply, always, error, in_turn
from s3_rows import create, rows

import upwell
from bench.minio_server import BUCKET
from upwell.errors import StoreError, UpwellError

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    raise RuntimeError("these cases run only in a network namespace that has just loopback")

FOLDER = f"s3://{BUCKET}/credentials"
ARN = "arn:aws:iam::123456789012:role/reader"


@pytest.fixture(scope="module", autouse=True)
def stored(minio):
    with create(upwell.connect(FOLDER, storage_options=minio.storage_options())) as table:
        table.upsert(rows([0], "first"))


@pytest.fixture(autouse=True)
def services(minio, proxy, monkeypatch, tmp_path):
    """Points each of AWS's endpoint variables at the stand-ins."""
    with Services(minio) as running:
        for name in "ENDPOINT_URL_STS", "ENDPOINT_URL_SSO", "EC2_METADATA_SERVICE_ENDPOINT":
            monkeypatch.setenv(f"AWS_{name}", running.url)
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.setenv("HOME", str(tmp_path))
        yield running


@pytest.fixture
def profile(tmp_path):
    return lambda *lines: (tmp_path / "config").write_text("\n".join(["[default]", *lines]))


@pytest.fixture
def container(services, monkeypatch, tmp_path):
    """The query sets the source apart from that of any earlier test."""
    uri = f"{services.url}/container?hunter2-{tmp_path.name}"
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", uri)


@pytest.fixture
def web_token(monkeypatch, tmp_path):
    (token := tmp_path / "token").write_text("hunter2+/=\n")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token))
    monkeypatch.setenv("AWS_ROLE_ARN", ARN)
    return token


def reader():
    return upwell.connect(FOLDER, read_only=True).open_table("items")


def count():
    return command.count_of(f"{FOLDER}/items.lance")


def refusal():
    message = command.refusal("query", f"{FOLDER}/items.lance")
    assert "hunter2" not in message
    return message


def keys_used(proxy):
    return {key_of(request) for request in proxy.requests}


def refuse(proxy, key):
    proxy.rule = lambda request: error(400, "ExpiredToken") if key_of(request) == key else None


def test_a_web_identity_is_renewed_with_the_token_that_its_file_has_by_then(
    services, proxy, web_token
):
    services.fault = in_turn("", error(400, "IDPCommunicationError"))
    with reader() as table:
        assert services.forms == [
            {
                "Action": "AssumeRoleWithWebIdentity",
                "Version": "2011-06-15",
                "RoleArn": ARN,
                "RoleSessionName": "upwell",
                "WebIdentityToken": "hunter2+/=",
            }
        ]
        web_token.write_text("second")
        refuse(proxy, services.issued[0])
        assert table.count_rows() == 1
    assert services.forms[1]["WebIdentityToken"] == "second"


def test_a_refusal_by_sts_is_quoted_without_the_token(services, web_token, container):
    services.fault = always("POST", error(400, "InvalidIdentityToken", "not hunter2+/="))
    assert "HTTP 400: InvalidIdentityToken: not ***" in refusal()
    web_token.unlink()
    assert f"cannot read {web_token}" in refusal()
    assert len(services.requests) == 1  # The container's role is not taken instead.


def test_minio_accepts_the_request_for_a_role(minio, services, proxy, profile):
    keys = f"aws_access_key_id={minio.key}", f"aws_secret_access_key={minio.secret}"
    profile(f"role_arn={ARN}", "source_profile=default", *keys)
    services.rule = None
    assert count() == 1
    assert len(services.requests) == len(keys_used(proxy) - {minio.key}) == 1


def test_roles_are_chained_from_an_instance(services, proxy, profile, monkeypatch):
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    outer = "role_arn=outer", "source_profile=inner", "external_id=a b", "duration_seconds=900"
    profile(*outer, "[profile inner]", "role_arn=inner", "credential_source=Ec2InstanceMetadata")
    assert count() == 1
    asked = [(f["RoleArn"], f.get("ExternalId"), f.get("DurationSeconds")) for f in services.forms]
    assert asked == [("inner", None, None), ("outer", "a b", "900")]
    assert [*map(key_of, services.seen("POST")), *keys_used(proxy)] == services.issued


def test_a_process_gives_keys_or_its_status(minio, proxy, profile, tmp_path):
    keys = dict(
        zip(["AccessKeyId", "SecretAccessKey", "SessionToken"], temporary_keys(minio), strict=True)
    )
    (tmp_path / "a b").write_text(json.dumps({"Version": 1, **keys}))
    profile(f'credential_process = cat - "{tmp_path}/a b"')
    counted = command.run("query", f"{FOLDER}/items.lance", "--count", stdin="not for the process")
    assert (counted.stdout, keys_used(proxy)) == (b"1\n", {keys["AccessKeyId"]})
    for process, words in [
        ("echo hunter2; exit 3", 'profile "default": it exited with status 3'),
        ("echo hunter2", "not a JSON object"),
        ("exec yes hunter2", "over 1 MiB"),
    ]:
        profile(f"credential_process = {process}")
        assert words in refusal()


@pytest.mark.parametrize("name", ["work", "https://start.invalid"])
def test_single_sign_on_takes_the_cached_token(services, profile, tmp_path, name):
    session = ["sso_session=work", "[sso-session work]"] if name == "work" else []
    portal = "sso_start_url=https://start.invalid", "sso_region=eu-west-1"
    profile("sso_account_id=12", "sso_role_name=a+b", *session, *portal)
    cached = tmp_path / ".aws/sso/cache" / f"{hashlib.sha1(name.encode()).hexdigest()}.json"
    cached.parent.mkdir(parents=True)
    cached.write_text(json.dumps({"accessToken": "hunter2", "expiresAt": iso_time(1)}))
    assert "has expired. Run: aws sso login --profile default" in refusal()
    cached.write_text(json.dumps({"accessToken": "hunter2", "expiresAt": iso_time(2**32)}))
    assert count() == 1
    (request,) = services.requests
    assert request.target == "/federation/credentials?account_id=12&role_name=a%2Bb"
    assert request.headers["x-amz-sso_bearer_token"] == "hunter2"


def test_a_container_is_shown_its_token(services, container, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", "Basic variable")
    assert count() == 1
    (token := tmp_path / "token").write_text("file\n")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", str(token))
    services.fault = always("", error(403, "Denied", "hunter2"))
    assert f"container's agent at 127.0.0.1:{services.port}: HTTP 403" in refusal()
    token.write_text("hunter2\r\nHost: other")
    assert "not one line" in refusal()
    assert [r.headers["authorization"] for r in services.requests] == ["Basic variable", "file"]


def test_an_instance_is_asked_last_and_only_with_a_session(services, monkeypatch):
    assert "no S3 credentials" in refusal()
    assert services.requests == []
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    services.fault = always("PUT", lambda request: Reply(403))
    assert "no S3 credentials" in refusal()
    assert services.seen("GET") == []
    services.fault = always(f"{ROLES}$", lambda request: Reply(404))
    assert "the instance has no role" in refusal()


@pytest.mark.parametrize("source", ["container", "instance"])
def test_metadata_is_never_asked_through_a_proxy(minio, services, monkeypatch, request, source):
    if source == "container":
        request.getfixturevalue("container")
    else:
        monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    monkeypatch.delenv("no_proxy")
    monkeypatch.delenv("NO_PROXY", raising=False)
    with Proxy(minio.port) as outbound:
        monkeypatch.setenv("http_proxy", url := f"http://127.0.0.1:{outbound.port}")
        assert count() == 1
        assert command.count_of(f"{FOLDER}/items.lance", f"--storage=proxy_url={url}") == 1
    assert len(outbound.seen(BUCKET)) == len(outbound.requests) > 0
    assert len(services.issued) == 2


def test_tables_share_keys_and_one_renewal(services, proxy, container):
    tables = [reader() for _ in range(8)]
    assert len(services.issued) == 1
    refuse(proxy, services.issued[0])
    services.delay = 0.05
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda table: table.count_rows(), tables)) == [1] * 8
    for table in tables:
        table.close()
    reader().close()
    assert len(services.issued) == 2


def test_requests_go_on_while_keys_are_renewed_early(services, proxy, container):
    services.lifetime = 3
    asked, may_answer = threading.Event(), threading.Event()

    def slowly(request):
        asked.set()
        may_answer.wait(30)
        return services.answer(request)

    with reader() as table:
        services.fault = always("", slowly)
        while not asked.wait(0.02):
            table.count_rows()
        assert table.count_rows() == 1
        assert (len(services.requests), len(services.issued)) == (2, 1)
        may_answer.set()
        while len(keys_used(proxy)) == 1:
            table.count_rows()
        assert table.stats()["requests"]["retries"] == 0


def test_old_keys_serve_while_their_source_is_down(services, proxy, container):
    services.lifetime = -60  # As an instance gives them during an outage.
    with reader() as table:
        services.fault = always("", error(404, "Gone"))
        assert table.count_rows() == 1
        assert len(services.requests) == 1
        refuse(proxy, services.issued[0])
        with pytest.raises(StoreError, match=r"not renewed: .* container's agent .* HTTP 404"):
            table.count_rows()
        proxy.rule = None
        assert table.count_rows() == 1


def test_a_missing_permission_does_not_flood_the_source(services, proxy, container):
    with reader() as table:
        proxy.rule = always("", error(403, "AccessDenied"))
        started = time.monotonic()
        for _ in range(20):
            with pytest.raises(StoreError, match="HTTP 403"):
                table.count_rows()
        assert 2 <= len(services.issued) <= 2 + (time.monotonic() - started)


def test_a_skewed_clock_is_named_by_sts_too(services, profile, container):
    profile(f"role_arn={ARN}", "credential_source=EcsContainer")
    date = formatdate(time.time() + 3600, usegmt=True)
    services.fault = always("POST", error(403, "SignatureDoesNotMatch", date=date))
    with pytest.raises(UpwellError, match=r"STS.* clock is 60 minutes behind"):
        reader()
