"""What is slow to make and the same in every run is kept under build/bench-data."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.harness import PREPARED


def kept(name: str, make: Callable[[Path], object]) -> Path:
    """The file or folder of this name, which `make` writes at the path it is given if need be.

    The name has to hold every setting that the contents depend on.
    """
    path = PREPARED / "kept" / name
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        started = time.perf_counter()
        with tempfile.TemporaryDirectory(dir=path.parent) as work:
            make(Path(work, name))
            Path(work, name).rename(path)
        print(f"  (made {name} in {time.perf_counter() - started:.0f} s, and kept it)", flush=True)
    return path
