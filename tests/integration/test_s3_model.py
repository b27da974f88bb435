"""The model and crash tests, on MinIO behind a proxy that fails one request in twenty.

UPWELL_SEED, UPWELL_ROUNDS, UPWELL_STEPS and UPWELL_KILLS make a longer run.
"""

import os
import re
import subprocess

import pytest
from paths import tool
from s3_proxy import at_random

SEED = os.environ.get("UPWELL_SEED", "1")


@pytest.fixture
def run(minio, proxy):
    def run(program, *arguments, **variables):
        proxy.rule = at_random(0.05, SEED)
        done = subprocess.run(
            [tool(program), *arguments],
            env={**variables, **os.environ, **minio.variables(proxy.port)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(done.stdout, f"{proxy.faults} faults in {len(proxy.requests)} requests")
        assert done.returncode == 0
        assert proxy.faults > 20
        return done.stdout

    return run


def test_histories_agree_with_the_model(run, s3_folder):
    size = os.environ.get("UPWELL_ROUNDS", "3"), os.environ.get("UPWELL_STEPS", "60")
    output = run("s3_histories", s3_folder, SEED, *size)
    counts = re.search(
        r"(\d+) failed calls, (\d+) deaths, (\d+) fenced writes, (\d+) beside", output
    )
    assert all(int(count) for count in counts.groups())


def test_a_killed_writer_loses_nothing_acknowledged(run, s3_folder):
    output = run("test_kill", UPWELL_FOLDER=s3_folder, UPWELL_KILLS="6")
    assert "writers killed" in output
