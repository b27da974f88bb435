"""Runs the `upwell` command for the tests."""

import contextlib
import fcntl
import io
import json
import os
import pathlib
import pty
import struct
import subprocess
import termios

import pyarrow as pa
from paths import UPWELL


def run(*arguments, stdin=b"", status=0, env=None):
    """The finished process, with its output in `.stdout` (bytes) and `.stderr` (text)."""
    done = subprocess.run(
        [UPWELL, *map(str, arguments)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        env={**os.environ, **(env or {})},
        timeout=120,
    )
    done.stderr = done.stderr.decode()
    assert done.returncode == status, done.stderr
    assert "Sanitizer" not in done.stderr, done.stderr
    return done


def refusal(*arguments, status=1, **options):
    """The message of a run that must fail."""
    return run(*arguments, status=status, **options).stderr


def json_lines(*arguments, **options):
    return [json.loads(line) for line in run(*arguments, **options).stdout.splitlines()]


def rows_of(table, *flags):
    return json_lines("query", table, "--order-by", "id", *flags)


def count_of(table, *flags):
    return int(run("query", table, "--count", *flags).stdout)


def types_of(table):
    return {column["name"]: column["type"] for column in json_lines("schema", table)}


def create(folder, schema, *flags, key="id", name="items"):
    table = folder / f"{name}.lance"
    run("create", table, "--schema", schema, *(["--key", key] if key else []), *flags)
    return table


def upsert(table, rows, *flags):
    return run("upsert", table, "-", *flags, stdin="".join(json.dumps(row) + "\n" for row in rows))


def write(folder, name, content):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def created_from(folder, content, *flags, name="rows"):
    """The table that `create --from` makes of a file, and what the command said."""
    table = folder / f"{name}.lance"
    return table, run("create", table, "--from", write(folder, name, content), *flags).stderr


def arrow_stream(table, **options):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, **options)
    return sink.getvalue()


def start_stream(*arguments):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([UPWELL, *map(str, arguments), "--ack"], bufsize=0, **pipes)


class Terminal:
    """The command, with its output and messages on a pseudo-terminal."""

    def __init__(self, *arguments, columns=80):
        self.screen, child = pty.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        self.process = subprocess.Popen(
            [UPWELL, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=child,
            stderr=child,
            env={**os.environ, "TERM": "xterm"},
        )
        os.close(child)

    def finish(self):
        self.process.stdin.close()
        shown = b""
        try:
            while part := os.read(self.screen, 65536):
                shown += part
        except OSError:  # How Linux ends a terminal's output.
            pass
        os.close(self.screen)
        assert self.process.wait() == 0, shown
        return shown.decode().replace("\r\n", "\n")


@contextlib.contextmanager
def writers_locked_out(table):
    """Takes the lock that a repair takes, and gives a function that lets go of it early."""
    folder = pathlib.Path(table, "_upwell")
    folder.mkdir(exist_ok=True)
    writers_lock = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 1 << 32, 0, 0)
    with open(folder / "lock", "ab") as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, writers_lock)
        yield file.close
