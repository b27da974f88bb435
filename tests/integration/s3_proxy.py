"""An HTTP proxy in front of MinIO, which records requests and can make any of them go wrong.

A test sets `rule` to a function from a Request to a fault, or to None for a request that is to be
passed on. A fault is a function of the request that returns the Reply, or None to hang up.
"""

import contextlib
import random
import re
import socket
import socketserver
import threading
import time
from dataclasses import dataclass, field
from urllib.parse import unquote


def _read_message(stream, has_body=True):
    """The first line, the headers in lower case, and the body."""
    first = stream.readline().decode()
    if not first:
        raise ConnectionError("the other side hung up")
    headers = {}
    while line := stream.readline().decode().strip():
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    if first.startswith("HTTP/1.1 100"):
        return _read_message(stream, has_body)
    body = b""
    if has_body and headers.pop("transfer-encoding", None):
        while size := int(stream.readline(), 16):
            body += stream.read(size + 2)[:size]
        stream.readline()
    elif has_body:
        body = stream.read(size := int(headers.get("content-length", 0)))
        if len(body) < size:
            raise ConnectionError("the body is cut short")
    return first.split(), headers, body


def _write_message(link, first, headers, body):
    lines = [first, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    link.sendall("\r\n".join(lines).encode() + body)


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None  # Hang up after so many bytes of the body.


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes
    upstream: object

    @property
    def path(self):
        return unquote(self.target.partition("?")[0])

    def matches(self, pattern):
        return re.search(pattern, f"{self.method} {unquote(self.target)}")

    def forward(self):
        link, stream = self.upstream()
        _write_message(link, f"{self.method} {self.target} HTTP/1.1", self.headers, self.body)
        first, headers, body = _read_message(stream, self.method != "HEAD")
        # MinIO may hang up unannounced on a body that it has refused.
        if headers.pop("connection", "") == "close" or (self.body and int(first[1]) >= 400):
            self.upstream(anew=True)
        return Reply(int(first[1]), body, headers)


def error(status, code, message="injected", **headers):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()
    return lambda request: Reply(status, body, dict(headers))


def drop_request(request):
    return None


def drop_reply(request):
    request.forward()


def fail_after_effect(request):
    request.forward()
    return error(500, "InternalError")(request)


def cut_reply(request):
    reply = request.forward()
    reply.cut_at = len(reply.body) // 2
    return reply


def conflict(request):
    conditional = "if-none-match" in request.headers and request.method == "PUT"
    return error(409, "ConditionalRequestConflict")(request) if conditional else request.forward()


PASSING_FAULTS = [
    error(503, "SlowDown"),
    error(500, "InternalError"),
    error(429, "TooManyRequests"),
    conflict,
    drop_request,
    drop_reply,
    fail_after_effect,
    cut_reply,
]


def at_random(share, seed=1):
    """A rule under which that share of the requests meets a fault that a retry gets past."""
    chance = random.Random(seed)
    return lambda request: chance.choice(PASSING_FAULTS) if chance.random() < share else None


def in_turn(pattern, *faults):
    """A rule under which the next requests that match meet these faults, one each."""
    left = list(faults)
    return lambda request: left.pop(0) if left and request.matches(pattern) else None


def always(pattern, fault):
    return lambda request: fault if request.matches(pattern) else None


class _Connection(socketserver.BaseRequestHandler):
    behind = None

    def upstream(self, anew=False):
        if anew and self.behind:
            for each in self.behind:
                each.close()
            self.behind = None
        if not anew and not self.behind:
            link = socket.create_connection(("127.0.0.1", self.server.upstream_port))
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.behind = link, link.makefile("rb")
        return self.behind

    def handle(self):
        self.server.connections += 1
        link = self.request
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(self.upstream, anew=True)
            if self.server.tls:
                link = stack.enter_context(self.server.tls.wrap_socket(link, server_side=True))
            stream = stack.enter_context(link.makefile("rb"))
            while self.answer(link, stream):
                pass

    def answer(self, link, stream):
        (method, target, _), headers, body = _read_message(stream)
        headers.pop("expect", None)
        request = Request(method, target, headers, body, self.upstream)
        proxy = self.server
        proxy.requests.append(request)
        fault = proxy.rule(request) if proxy.rule else None
        proxy.faults += fault is not None
        time.sleep(proxy.delay)
        reply = (fault or Request.forward)(request)
        request.body = b""
        if reply is None:
            return False
        if method != "HEAD":
            reply.headers["content-length"] = len(reply.body)
        body = b"" if method == "HEAD" else reply.body[: reply.cut_at]
        _write_message(link, f"HTTP/1.1 {reply.status} -", reply.headers, body)
        return reply.cut_at is None


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream_port, self.port = upstream_port, self.server_address[1]
        self.rule = self.tls = None
        self.requests = []
        self.connections = self.faults = self.delay = 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def seen(self, pattern):
        return [request for request in self.requests if request.matches(pattern)]

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)
