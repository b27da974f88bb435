"""Runs ray_cases.py where there is no network but loopback, since Ray probes outside addresses."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from paths import ROOT

# A namespace of processes also ends whatever Ray leaves running.
OWN_PROCESSES = ["--pid", "--fork", "--kill-child", "--mount-proc"]


def isolation():
    """The first form of `unshare` that this system allows, or None."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    for more in (OWN_PROCESSES, []):
        command = ["unshare", "--net", *user, *more]
        if subprocess.run([*command, "true"], capture_output=True).returncode == 0:
            return command
    return None


def test_ray(capfd):
    """UPWELL_RAY_CASES chooses cases as pytest's -k does."""
    prefix = isolation()
    if prefix is None and not os.environ.get("UPWELL_RAY_ON_HOST_NETWORK"):
        pytest.skip("no network namespace can be made; UPWELL_RAY_ON_HOST_NETWORK=1 runs without")
    cases = [Path(__file__).with_name("ray_cases.py"), "-k", os.environ.get("UPWELL_RAY_CASES", "")]
    command = [*(prefix or []), sys.executable, "-m", "pytest", "-q", *cases]
    env = os.environ | {"UPWELL_RAY_ON_HOST_NETWORK": "" if prefix else "1"}
    with capfd.disabled():
        assert subprocess.run(command, cwd=ROOT, env=env, timeout=1200).returncode == 0
