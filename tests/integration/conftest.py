"""Fixtures of the tests that need a real server. Everything stays on loopback."""

import os
import ssl
import subprocess
import uuid

import pytest
from s3_proxy import Proxy

import upwell
from bench import minio_server
from upwell import _handles


@pytest.fixture(scope="session", autouse=True)
def no_cloud_account(tmp_path_factory):
    """Hides the developer's own AWS settings and cache from the tests and what they start."""
    empty = tmp_path_factory.mktemp("account")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(empty / "credentials"))
        patch.setenv("AWS_CONFIG_FILE", str(empty / "config"))
        patch.setenv("XDG_CACHE_HOME", str(empty / "cache"))
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with minio_server.running(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def s3_folder(minio):
    """The URI of an empty folder on the server."""
    return f"s3://{minio_server.BUCKET}/{uuid.uuid4().hex[:12]}"


@pytest.fixture
def proxy(minio):
    with Proxy(minio.port) as running:
        yield running


@pytest.fixture
def connect(minio, proxy, s3_folder, tmp_path):
    """Connects to the folder through the proxy. Connections share neither handles nor a cache."""
    made = []

    def connect(storage=None, **options):
        cache = {"cache_directory": str(tmp_path / f"cache-{len(made)}")}
        settings = {**minio.storage_options(proxy.port), **cache, **(storage or {})}
        made.append(upwell.connect(s3_folder, storage_options=settings, **options))
        return made[-1]

    yield connect
    proxy.rule, proxy.delay = None, 0
    _handles.release_all()


@pytest.fixture
def tls_options(proxy, tmp_path):
    """Has the proxy speak TLS, and gives the storage options with which to reach it."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*making.split(), *files], check=True, capture_output=True)
    proxy.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    proxy.tls.load_cert_chain(certificate, key)
    return {"endpoint": f"https://127.0.0.1:{proxy.port}", "ca_file": str(certificate)}
