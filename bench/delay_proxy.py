"""Makes a server on loopback seem far away, and tells what passed. delay_proxy.c does the work."""

import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO
from urllib.parse import unquote

from bench.library import RELEASE


@dataclass
class Request:
    """Times are by `time.monotonic`."""

    started: float
    method: str
    path: str
    range: str
    ended: float = float("inf")  # When the last of its reply passed.
    status: int = 0
    size: int = 0  # Of the reply, with its headers.


@dataclass
class Proxy:
    port: int
    log: IO[str]

    def take_requests(self) -> list[Request]:
        """Those since the last call, in order. Their clients must have finished."""
        requests, latest = [], {}
        for line in self.log.readlines():
            direction, connection, time, first, second = line.rstrip("\n").split("\t")
            if direction == ">":
                method, path, _ = first.split(" ")
                latest[connection] = Request(float(time), method, unquote(path), second)
                requests.append(latest[connection])
            elif request := latest.get(connection):
                request.ended, request.status = float(time), int(first)
                request.size += int(second)
        return sorted(requests, key=lambda request: request.started)


def round_trips(requests: Sequence[Request]) -> int:
    """The longest chain of requests, each of which began after the one before had ended."""
    count, free_since = 0, 0.0
    for request in sorted(requests, key=lambda request: request.ended):
        if request.started >= free_since:
            count, free_since = count + 1, request.ended
    return count


@contextmanager
def running(port: int, delay: float) -> Iterator[Proxy]:
    """A proxy through which the server of `port` answers `delay` seconds later."""
    command = [str(RELEASE / "bench" / "bench_delay_proxy"), str(port), str(delay)]
    with (
        socket.create_server(("127.0.0.1", 0), backlog=512) as listener,
        tempfile.NamedTemporaryFile() as output,
        open(output.name, errors="replace") as log,
        subprocess.Popen(command, stdin=listener.fileno(), stdout=output) as process,
    ):
        try:
            yield Proxy(listener.getsockname()[1], log)
        finally:
            process.kill()
