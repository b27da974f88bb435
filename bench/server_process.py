"""Runs `upwell serve` on loopback, for the tests and the benchmark."""

import signal
import subprocess
import tempfile
from pathlib import Path


class ServerProcess:
    """Leaving `with` stops it with SIGTERM, and fails unless it exits cleanly."""

    def __init__(self, command: Path, folder: object, *flags: object, port: int = 0) -> None:
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        arguments = [command, "serve", folder, "--listen", f"127.0.0.1:{port}", *flags]
        self.process = subprocess.Popen(
            list(map(str, arguments)), stdout=subprocess.PIPE, stderr=self._log, text=True
        )
        assert self.process.stdout
        with self.process.stdout as output:
            line = output.readline()
        if not line.startswith("Listening on "):
            self.kill()
            raise RuntimeError(f"the server did not start: {self.log()}")
        self.url = line.split()[-1]
        self.port = int(self.url.rpartition(":")[2])

    def log(self) -> str:
        return Path(f"/proc/self/fd/{self._log.fileno()}").read_text()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def terminate(self) -> None:
        self.process.send_signal(signal.SIGTERM)

    def wait(self) -> None:
        try:
            status = self.process.wait(120)
        finally:
            self.kill()
        if status != 0:
            raise RuntimeError(f"the server exited with {status}: {self.log()}")

    def __enter__(self) -> "ServerProcess":
        return self

    def __exit__(self, *_: object) -> None:
        with self._log:
            if self.process.returncode is None:
                self.terminate()
                self.wait()
