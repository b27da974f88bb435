"""Release 0.1.0 and this one on the same table at once.

UPWELL_FIRST_RELEASE names the `upwell` command of 0.1.0. `make test-first-release` builds it.
"""

import contextlib
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from paths import UPWELL as NEW

OLD = os.environ.get("UPWELL_FIRST_RELEASE")
pytestmark = pytest.mark.skipif(not OLD, reason="needs release 0.1.0: make test-first-release")
EITHER_WAY = pytest.mark.parametrize(
    ("first", "second"), [(OLD, NEW), (NEW, OLD)], ids=["old first", "new first"]
)


def attempt(release, *arguments, stdin=""):
    command = [release, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)


def run(release, *arguments, stdin=""):
    done = attempt(release, *arguments, stdin=stdin)
    assert done.returncode == 0, done.stderr
    return done.stdout


def keys(release, table):
    lines = run(release, "query", table, "--order-by", "id").splitlines()
    return [json.loads(line)["id"] for line in lines]


def shard(table):
    return json.loads(run(NEW, "stats", table))["buckets"][0]


@contextlib.contextmanager
def stream(release, table, *flags):
    """A running writer, as a function that gives whether one more key was acknowledged."""
    command = [release, "upsert", table, "-", "--format", "jsonl", "--ack"]
    if release == NEW:
        command.append("--no-maintenance")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*command, *flags], bufsize=0, **pipes) as process:

        def send(key):
            process.stdin.write(b'{"id": %d}\n' % key)
            return process.stdout.readline() != b""

        send.process = process
        try:
            yield send
        finally:
            process.kill()


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "t.lance"
    run(OLD, "create", path, "--schema", "id int64, word string", "--key", "id")
    return path


@EITHER_WAY
def test_each_is_busy_beside_the_other(table, first, second):
    with stream(first, table) as send:
        assert send(1)
        refused = attempt(second, "upsert", table, "-", "--wait", 0, stdin='{"id": 2}\n')
        assert refused.returncode == 1
        assert "busy" in refused.stderr or "another process" in refused.stderr, refused.stderr
        assert send(3)
    run(second, "upsert", table, "-", stdin='{"id": 4}\n')
    assert keys(OLD, table) == keys(NEW, table) == [1, 3, 4]


@EITHER_WAY
@pytest.mark.parametrize("clean_up", [False, True])
def test_a_takeover_fences_the_other(table, first, second, clean_up):
    with stream(first, table) as loser:
        assert loser(1)
        with stream(second, table, "--takeover") as winner:
            assert winner(2)
            assert winner(3)
        if clean_up:
            run(second, "checkpoint", table, "--takeover")
            run(second, "gc", table, "--retention", 0)
        assert not loser(4)
        assert loser.process.wait() == 1
    assert keys(OLD, table) == keys(NEW, table) == [1, 2, 3]


@EITHER_WAY
def test_a_takeover_in_mid_stream_loses_nothing_that_was_acknowledged(table, first, second):
    with stream(first, table) as loser, stream(second, table, "--takeover") as winner:
        assert loser(0)
        with ThreadPoolExecutor(1) as pool:
            refused = pool.submit(next, (key for key in range(1, 10**5) if not loser(key)))
            assert all(winner(-key) for key in range(1, 21))
            first_refused = refused.result()
    assert keys(OLD, table) == keys(NEW, table) == list(range(-20, first_refused))


def test_it_reads_what_several_new_writers_leave(table):
    with stream(NEW, table) as one, stream(NEW, table) as other:
        for key in range(0, 12, 2):
            assert one(key)
            assert other(key + 1)
            if key % 4 == 0:
                run(NEW, "flush", table)
            assert keys(OLD, table) == list(range(key + 2))
    run(OLD, "verify", table)
    run(OLD, "checkpoint", table)
    assert keys(OLD, table) == keys(NEW, table) == list(range(12))


def test_it_takes_over_a_shard_whose_manifests_were_pruned(table):
    with stream(NEW, table) as send:
        for key in range(20):
            assert send(key)
            run(NEW, "flush", table)
    for path in table.glob("_mem_wal/*/manifest/*.binpb"):
        os.utime(path, (1e9, 1e9))
    assert "shard_manifest" in run(NEW, "gc", table)
    run(OLD, "upsert", table, "-", stdin='{"id": 20}\n')
    assert keys(OLD, table) == keys(NEW, table) == list(range(21))


def test_its_clean_up_leaves_the_epoch_shared(table):
    with stream(NEW, table) as one:
        assert one(1)
        run(NEW, "checkpoint", table)
        before = shard(table)
        run(OLD, "gc", table, "--retention", 0)
        assert shard(table)["manifest_version"] > before["manifest_version"]
        with stream(NEW, table) as other:
            assert other(2)
            assert one(3)
    assert shard(table)["writer_epoch"] == before["writer_epoch"]
    assert keys(OLD, table) == keys(NEW, table) == [1, 2, 3]
