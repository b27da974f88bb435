"""The examples in the docs and in examples/ run."""

import os
import runpy
import subprocess
from pathlib import Path

import pytest
from doc_examples import examples_of, run_examples
from paths import ROOT, UPWELL

import upwell

# These two need a cluster and a server. tests/integration runs the first.
NEED_MORE = {"ray.md", "server.md"}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [page for page in PAGES if examples_of(page) and page.name not in NEED_MORE]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_print_what_it_shows(page, monkeypatch):
    # The tutorial starts the command, and a second Python that imports the package.
    monkeypatch.setenv("PATH", str(UPWELL.resolve().parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(Path(upwell.__file__).parents[1]), prepend=os.pathsep)
    assert run_examples(page, all_output_is_shown=True) > 0


def test_each_output_in_the_tutorial_is_compared():
    page = ROOT / "docs" / "tutorial.md"
    compared = [example for example in examples_of(page) if example.shown]
    assert page in PAGES
    assert len(compared) == page.read_text().count("```text") > 0


@pytest.mark.parametrize(
    "text",
    [
        "```python\nprint(1)\n```\n\n```text\n2\n```\n",
        "```sh\necho 1\n```\n\n```text\n2\n```\n",
        "```python\nprint(1)\n```\n",
    ],
)
def test_an_output_that_is_wrong_or_missing_is_noticed(text, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match="prints instead:\n1"):
        run_examples(tmp_path / "page.md", all_output_is_shown=True)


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
