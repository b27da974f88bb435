"""Runs credential_cases.py where nothing but loopback exists, so no real service can be reached."""

import subprocess
import sys
from pathlib import Path

import pytest

ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]


def test_the_credential_chain():
    probe = subprocess.run([*ISOLATED, "true"], capture_output=True, text=True)
    if probe.returncode:
        pytest.skip(f"this machine gives no network namespace: {probe.stderr}")
    cases = Path(__file__).with_name("credential_cases.py")
    command = [*ISOLATED, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
