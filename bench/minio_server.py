"""A MinIO server on loopback, for the benchmarks and the integration tests."""

import base64
import contextlib
import http.client
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BUCKET = "upwell"
KMS_KEY = "upwell-key"
INSTALLED = Path(__file__).resolve().parents[1] / "build" / "minio" / "bin"


@dataclass(frozen=True)
class Minio:
    port: int
    key: str
    secret: str

    def storage_options(self, port: int | None = None) -> dict[str, str]:
        """For Upwell and LanceDB alike. `port` is that of a proxy in front of the server."""
        return {
            "endpoint": f"http://127.0.0.1:{port or self.port}",
            "allow_http": "true",
            "region": "us-east-1",
            "access_key_id": self.key,
            "secret_access_key": self.secret,
        }

    def variables(self, port: int | None = None) -> dict[str, str]:
        """The same settings, for a program's environment."""
        named = {f"AWS_{key.upper()}": value for key, value in self.storage_options(port).items()}
        return {**named, "AWS_EC2_METADATA_DISABLED": "true"}


def _is_ready(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as link:
        try:
            link.request("GET", "/minio/health/cluster")
            return link.getresponse().status == 200
        except OSError:
            return False


@contextlib.contextmanager
def running(folder: Path) -> Iterator[Minio]:
    """Serves one empty bucket from the folder."""
    program = shutil.which("minio") or shutil.which("minio", path=INSTALLED)
    if not program:
        raise RuntimeError("MinIO is missing; install it with: sh scripts/setup.sh integration")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        server = Minio(probe.getsockname()[1], "tester", secrets.token_hex(16))
    (folder / "objects" / BUCKET).mkdir(parents=True)
    settings = {
        "MINIO_ROOT_USER": server.key,
        "MINIO_ROOT_PASSWORD": server.secret,
        "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{base64.b64encode(os.urandom(32)).decode()}",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "HOME": str(folder),
    }
    command = [program, "server", "--address", f"127.0.0.1:{server.port}", "objects"]
    log = folder / "minio.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env={**os.environ, **settings}, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 120
        while not _is_ready(server.port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"MinIO did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield server
    finally:
        process.kill()
        process.wait()
