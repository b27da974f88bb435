"""Runs a Markdown page's examples, in order, in an empty folder.

Every Python block is an example. A `text` block straight after an example is what it must print. A
shell block is an example only if its output is shown, since the others install things or need files
of the reader's.
"""

import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from upwell._handles import release_all

LINES = r"((?:(?!```).*\n)*)"
BLOCK = re.compile(rf"^```(python|sh)\n{LINES}```\n(?:\n```text\n{LINES}```)?", re.MULTILINE)


class Example(NamedTuple):
    language: str
    code: str
    shown: str | None


def examples_of(page: Path) -> list[Example]:
    blocks = [Example(*match.groups()) for match in BLOCK.finditer(page.read_text())]
    return [block for block in blocks if block.language == "python" or block.shown is not None]


def output_of(example: Example, label: str, names: dict[str, Any]) -> str:
    if example.language == "sh":
        return subprocess.check_output(["sh", "-ec", example.code], text=True)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(example.code, label, "exec"), names)
    return printed.getvalue()


def run_examples(page: Path, all_output_is_shown: bool = False) -> int:
    """Returns the number of examples."""
    examples = examples_of(page)
    names: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.callback(os.chdir, Path.cwd())
        stack.callback(release_all)
        os.chdir(folder)
        for number, example in enumerate(examples, 1):
            label = f"{page.name}, example {number}"
            printed = output_of(example, label, names)
            if example.shown is not None or all_output_is_shown:
                assert printed == (example.shown or ""), f"{label} prints instead:\n{printed}"
    return len(examples)


if __name__ == "__main__":
    sys.exit(0 if run_examples(Path(sys.argv[1])) else "the page has no examples")
