"""Loading a CSV file: `upwell create --from` against pyarrow's reader and a LanceDB write.

Both infer the types and use every core. LanceDB leaves its data unsynced, whereas Upwell syncs a
load this large even with `--durability os`. Upwell is timed as a whole process, maintenance
included; the other side from inside a warm interpreter. LanceDB's table has no key, so Upwell is
timed both without one and with one.
"""

import csv
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import lancedb
import pyarrow.csv

ROUNDS = 5
COLUMNS = ["id", "sku", "title", "category", "price", "quantity", "in_stock", "added", "updated"]
ADJECTIVES = ["red", "waterproof", "compact", "hand-made", "wireless", "café", "vintage", "steel"]
NOUNS = ["running shoes", "desk lamp", "kettle", "rucksack", '27" monitor', "notebook", "chair"]
CATEGORIES = ["home", "garden", "sports", "office", "electronics", "clothing", "toys"]


def write_catalogue(path: Path, rows: int) -> None:
    """A shop's export, with some quoted titles, some accents and some missing values."""
    rng = random.Random(1)
    start = datetime(2024, 1, 1)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for row in range(rows):
            updated = start + timedelta(seconds=rng.getrandbits(26))
            title = f"{rng.choice(ADJECTIVES)} {rng.choice(NOUNS)}"
            if rng.random() < 0.2:
                title += f", pack of {rng.randint(2, 12)}"
            writer.writerow(
                [
                    row,
                    f"SKU-{rng.getrandbits(32):08X}",
                    title,
                    rng.choice(CATEGORIES),
                    f"{rng.lognormvariate(3, 1):.2f}",
                    rng.getrandbits(9) if rng.random() < 0.95 else "",
                    "true" if rng.random() < 0.8 else "false",
                    (updated - timedelta(days=rng.getrandbits(9))).date(),
                    updated.isoformat(),
                ]
            )


def load_with_upwell(command: Path, source: Path, folder: Path, *flags: str) -> tuple[float, int]:
    table = folder / "items.lance"
    started = time.perf_counter()
    subprocess.run(
        [command, "create", table, "--from", source, "--durability", "os", "--quiet", *flags],
        check=True,
    )
    seconds = time.perf_counter() - started
    return seconds, int(subprocess.check_output([command, "query", table, "--count"]))


def load_with_lancedb(source: Path, folder: Path) -> tuple[float, int]:
    database = lancedb.connect(folder)
    started = time.perf_counter()
    table = database.create_table("items", pyarrow.csv.read_csv(source))
    seconds = time.perf_counter() - started
    return seconds, int(table.count_rows())


def run(upwell_command: Path, scratch: Path, rows: int) -> dict[str, float]:
    """The file's size, and each loader's median time in seconds over alternating rounds."""
    source, folder = scratch / "catalogue.csv", scratch / "csv_load"
    write_catalogue(source, rows)
    loaders: dict[str, Callable[[], tuple[float, int]]] = {
        "upwell_seconds": lambda: load_with_upwell(upwell_command, source, folder),
        "upwell_keyed_seconds": lambda: load_with_upwell(
            upwell_command, source, folder, "--key", "id"
        ),
        "lancedb_seconds": lambda: load_with_lancedb(source, folder),
    }
    times: dict[str, list[float]] = {name: [] for name in loaders}
    for _ in range(ROUNDS):
        for name, load in loaders.items():
            folder.mkdir()
            seconds, loaded = load()
            shutil.rmtree(folder)
            if loaded != rows:
                raise RuntimeError(f"{name}: loaded {loaded} rows of {rows}")
            times[name].append(seconds)
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    return {"rows": rows, "csv_bytes": source.stat().st_size, **medians}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(run(Path(sys.argv[1]), Path(temporary), 1_000_000))
