"""Measures Upwell against its peers. docs/benchmarks.md has the method."""

import argparse
import importlib
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from pathlib import Path

from bench.harness import BUILD, PREPARED, Run

# A section's module is imported when it runs, so that it loads only its own peers. Those that
# time single writes come first: for a minute after many files are removed, ext4 without a journal
# is several times slower to make one.
SECTIONS = {
    "upsert": ("ingest", "upserts"),
    "python": ("package", "python_calls"),
    "merge": ("merges", "merges"),
    "commit": ("commits", "sync_commits"),
    "embedded": ("embedded", "one_row_commits"),
    "processes": ("processes", "local_writers"),
    "exact": ("exact", "exact_search"),
    "ingest": ("ingest", "ingest"),
    "scan": ("scan", "full_scans"),
    "threads": ("commits", "group_commits"),
    "csv": ("loading", "csv_loading"),
    "compressed": ("compressed", "compression"),
    "graph": ("graph", "graph_search"),
    "recall": ("recall", "default_recall"),
    "text": ("text", "text_search"),
    "generations": ("generations", "fresh_search"),
    "rocksdb": ("key_value", "key_value"),
    "indexed": ("indexed", "indexed_ingest"),
    "recovery": ("indexed", "recovery"),
    "mixed": ("mixed", "mixed_workload"),
    "upkeep": ("upkeep", "long_merges"),
    "server": ("serving", "server_requests"),
    "growth": ("growth", "growth"),
    "reader": ("shards", "reader_lookups"),
    "shards": ("shards", "identity_shards"),
    "s3-commit": ("s3", "commits"),
    "s3-processes": ("processes", "s3_writers"),
    "s3-search": ("s3", "warm_searches"),
    "s3-requests": ("s3", "request_counts"),
    "size": ("growth", "library_size"),
    "million-text": ("million", "text_embeddings"),
    "million-words": ("million_words", "word_searches"),
    "million-counts": ("million_counts", "filtered_counts"),
    "million-sift": ("million", "sift_descriptors"),
    "million-window": ("million_window", "sliding_windows"),
    "ten-million": ("ten_million", "ten_million"),
    "cold": ("cold", "first_queries"),
    "cold-ten-million": ("cold", "ten_million"),
}
USUAL = [name for name in SECTIONS if not name.endswith("ten-million")]
QUICK_SCALE = 0.15


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"default: {' '.join(USUAL)}")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the full sizes")
    parser.add_argument(
        "--quick",
        action="store_const",
        dest="scale",
        const=QUICK_SCALE,
        help=f"the same as --scale {QUICK_SCALE}",
    )
    parser.add_argument("--scratch", type=Path, default=BUILD, help="a folder on the disk to use")
    parser.add_argument(
        "--timeline",
        metavar="TEXT",
        help="list a cold query's requests under each line whose name has TEXT, as 'key: Upwell'",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section is called {min(unknown)}; choose from {' '.join(SECTIONS)}")
    if not 0.01 <= arguments.scale <= 1:
        parser.error("--scale goes from 0.01 to 1")
    if not arguments.scratch.is_dir():
        parser.error(f"{arguments.scratch} is not a folder")
    return arguments


def describe_machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    return f"{processor}, {len(os.sched_getaffinity(0))} cores, Linux {platform.release()}"


def run_section(run: Run, name: str) -> bool:
    """Whether it ran to its end."""
    module, function = SECTIONS[name]
    started, finished = time.perf_counter(), True
    with tempfile.TemporaryDirectory(dir=run.shared) as scratch:
        run.scratch = Path(scratch)
        try:
            getattr(importlib.import_module(f"bench.{module}"), function)(run)
        except Exception:
            traceback.print_exc()
            finished = False
    os.sync()  # The next section should not wait on this one's writes.
    print(f"  ({name} took {time.perf_counter() - started:.0f} s)", flush=True)
    return finished


def main() -> None:
    arguments = parse_arguments()
    PREPARED.mkdir(exist_ok=True)
    os.environ.setdefault("LANCEDB_LOG", "off")  # Or it logs at each search of a generation.
    print(f"{describe_machine()}; scale {arguments.scale:g}. Times are medians.")
    with tempfile.TemporaryDirectory(prefix="bench-", dir=arguments.scratch) as shared:
        run = Run(Path(shared), arguments.scale, Path(shared), arguments.timeline)
        failed = [name for name in arguments.sections or USUAL if not run_section(run, name)]
    print(f"\n{run.targets - run.missed} of {run.targets} targets met.")
    if failed:
        sys.exit(f"These sections failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
