"""Where the tests find the programs under test and the outside test files."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("UPWELL_BUILD", ROOT / "build" / "asan"))
UPWELL = BUILD / "upwell"
TEST_DATA = Path(os.environ.get("UPWELL_TEST_DATA", ROOT.parent / "shared" / "data"))


def tool(name):
    """The program built from tests/tools/NAME.c."""
    return BUILD / "tests" / name


def outside_files(folder, pattern):
    """Parameters for a test over outside files, or one skipped case when they are absent."""
    found = sorted((TEST_DATA / folder).glob(pattern))
    if not found:
        reason = f"{folder} is absent; set UPWELL_TEST_DATA to the folder that holds it"
        return [pytest.param(None, marks=pytest.mark.skip(reason=reason))]
    return [pytest.param(path, id=path.name) for path in found]
