"""Fixtures of the tests that need a real server. Everything stays on loopback."""

import os
import uuid

import pytest

from bench import minio_server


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
