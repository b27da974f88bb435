"""The examples in the docs and in examples/ run."""

import os
import runpy
import subprocess

import pytest
from doc_examples import run_examples
from paths import ROOT

PAGES = [*ROOT.glob("README.md"), ROOT / "docs" / "python.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_python_runs(page):
    assert run_examples(page) > 0


def test_the_c_example_finds_the_latest_rows(tmp_path):
    libraries, program = ROOT / "build" / "release", tmp_path / "example"
    source = ROOT / "examples" / "upsert_and_search.c"
    flags = [f"-I{ROOT}/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lupwell"]
    subprocess.run(["cc", "-Wall", "-Werror", source, "-o", program, *flags], check=True)
    assert subprocess.check_output([program], text=True) == "green shoes\nblue hat\n"


@pytest.mark.skipif(
    not os.environ.get("UPWELL_TEST_MODEL"),
    reason="it downloads a model; run `scripts/setup.sh bench` and set UPWELL_TEST_MODEL",
)
def test_the_change_stream_example_follows_its_changes(capsys):
    runpy.run_path(ROOT / "examples" / "change_stream.py")
    _, added, deleted = capsys.readouterr().out.splitlines()
    assert "boots" in added
    assert "boots" not in deleted and deleted.startswith("['rain shoes")
