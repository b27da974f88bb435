"""Drives tests/tools/manifest_tool.c. pylance writes the data files that its commits add."""

import json
import subprocess

import lance
from paths import tool

UNSHARDED, BUCKET, IDENTITY, OTHER = range(4)


class Refused(Exception):
    pass


def run(*arguments):
    command = [tool("manifest_tool"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 1 and done.stderr.startswith("status "):
        raise Refused(done.stderr)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def show(table, *which):
    return run("show", table, *which)


def commit(table, kind, **members):
    return run("commit", table, json.dumps({"kind": kind, **members}))


def fragments(table, rows, **options):
    """Writes data files, and describes them for a commit's `added`."""
    return [f.to_json() for f in lance.fragment.write_fragments(rows, table, **options)]


def deleting(fragment_id, physical_rows, rows):
    """An entry for a commit's `updated`."""
    return {"id": fragment_id, "physical_rows": physical_rows, "deleted": list(rows)}
