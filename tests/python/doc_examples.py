"""Runs a Markdown page's Python blocks, in order, in an empty folder."""

import contextlib
import os
import re
import sys
import tempfile
from pathlib import Path

from upwell._handles import release_all


def run_examples(page):
    """Returns the number of blocks."""
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    names = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.callback(os.chdir, Path.cwd())
        os.chdir(folder)
        for number, block in enumerate(blocks, 1):
            exec(compile(block, f"{page.name}, example {number}", "exec"), names)
        release_all()
    return len(blocks)


if __name__ == "__main__":
    sys.exit(0 if run_examples(Path(sys.argv[1])) else "the page has no examples")
