"""Starts a server for a test, and talks to it as a stock client or in plain HTTP."""

import http.client
import json
import socket
import time
from dataclasses import dataclass

import lancedb
import pyarrow as pa
from paths import UPWELL

from bench.server_process import ServerProcess

NO_RETRIES = {"retry_config": {"retries": 0, "connect_retries": 0, "read_retries": 0}}
KEY = {"lance-schema:unenforced-primary-key": "true"}
ID = pa.field("id", pa.int64(), nullable=False, metadata=KEY)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)

    def rows(self):
        assert self.status == 200, self.body
        return pa.ipc.open_stream(self.body).read_all()

    def refuses(self, status, words):
        assert (self.status, words in self.text) == (status, True), self.text
        return True


def arrow(table, compression=None):
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write(table)
    return sink.getvalue().to_pybytes()


def reply_on(connection):
    response = connection.getresponse()
    return Reply(response.status, response.headers, response.read())


def ask(connection, path, body=None, method="POST", headers=None):
    """A relative path is under /v1/table/. A dict is sent as JSON, and a table as Arrow."""
    if isinstance(body, dict):
        body = json.dumps(body).encode()
    elif isinstance(body, pa.Table):
        body = arrow(body)
    connection.request(method, path if path[0] == "/" else f"/v1/table/{path}", body, headers or {})
    return reply_on(connection)


def eventually(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class Server(ServerProcess):
    def __init__(self, folder, *flags, port=0):
        super().__init__(UPWELL, folder, *flags, port=port)
        self.folder = folder

    def client_options(self, key="unused", **config):
        config = NO_RETRIES | config
        return {"api_key": key, "region": "x", "host_override": self.url, "client_config": config}

    def client(self, key="unused", **config):
        return lancedb.connect("db://test", **self.client_options(key, **config))

    def connection(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=120)

    def ask(self, *arguments, **options):
        connection = self.connection()
        try:
            return ask(connection, *arguments, **options)
        finally:
            connection.close()

    def metrics(self, **options):
        lines = self.ask("/metrics", method="GET", **options).text.splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in samples}
