"""Runs the `upwell` command for the tests."""

import json
import os
import subprocess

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
