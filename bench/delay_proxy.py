"""Makes a server on loopback seem far away, by holding back all that its clients send.

It runs in a process of its own and parses nothing, so that it takes little from what is measured.
"""

import asyncio
import multiprocessing
import socket
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

CHUNK_BYTES = 1 << 18


async def _relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    """Each chunk is timed from its own arrival, so a request in several is delayed only once."""
    loop = asyncio.get_running_loop()
    held: deque[bytes] = deque()

    def pass_on() -> None:
        chunk = held.popleft()
        if not chunk:
            sink.close()
        elif not sink.is_closing():
            sink.write(chunk)

    with suppress(OSError):
        while chunk := await source.read(CHUNK_BYTES):
            held.append(chunk)
            loop.call_later(delay, pass_on)
    held.append(b"")
    loop.call_later(delay, pass_on)


def _serve(listener: socket.socket, port: int, delay: float) -> None:
    async def connect(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies, server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(_relay(requests, server, delay), _relay(replies, client, 0))

    async def accept() -> None:
        await (await asyncio.start_server(connect, sock=listener, backlog=512)).serve_forever()

    asyncio.run(accept())


@contextmanager
def running(port: int, delay: float) -> Iterator[int]:
    """Gives the port on which the server of `port` answers `delay` seconds later."""
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        spawning = multiprocessing.get_context("spawn")
        process = spawning.Process(target=_serve, args=(listener, port, delay), daemon=True)
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.kill()
            process.join()
