"""Streams a shop's catalogue into a table with the upwell command, and searches it as it changes.

Every command is a process of its own, and is printed as it could be typed.
"""

import json
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import lance
import numpy as np

from bench import real_data

BUILD = Path(__file__).resolve().parents[1] / "build"
FOLDER = BUILD / "demo"
TABLE = "shop.lance"
ROWS = 20_000
BOLD, FAINT, PLAIN = ("\033[1m", "\033[2m", "\033[0m") if sys.stdout.isatty() else ("", "", "")


def heading(text: str) -> None:
    print(f"\n{BOLD}== {text}{PLAIN}")


def run(command: str, *arguments: str, rows: bytes = b"") -> str:
    line = [str(BUILD / "upwell"), command, TABLE, *arguments]
    done = subprocess.run(line, cwd=FOLDER, input=rows, capture_output=True)
    if done.returncode:
        sys.exit(f"{shlex.join(line)} failed: {done.stderr.decode()}")
    return done.stdout.decode()


def quoted(word: str) -> str:
    return f'"{word}"' if "'" in word else shlex.quote(word)


def clipped(line: str) -> str:
    """The command fits its tables to a terminal, but here it writes to a pipe."""
    width = shutil.get_terminal_size((100, 24)).columns
    return line if len(line) <= width else line[: width - 1] + "…"


def show(command: str, *arguments: str, rows: bytes = b"", source: str = "") -> None:
    piped = f"{source} | " if source else ""
    print(f"\n$ {piped}upwell", command, TABLE, *map(quoted, arguments), flush=True)
    drawn = command in ("get", "query", "stats") and "--count" not in arguments
    started = time.perf_counter()
    printed = run(command, *arguments, *(["--output", "table"] if drawn else []), rows=rows)
    seconds = time.perf_counter() - started
    print(*map(clipped, printed.splitlines()), f"{FAINT}({seconds * 1e3:,.0f} ms){PLAIN}", sep="\n")


def records(command: str, *arguments: str) -> list[Any]:
    return [json.loads(line) for line in run(command, *arguments).splitlines()]


def draw(image: real_data.Vectors) -> None:
    """Two rows of pixels to a line, since a character is twice as tall as it is wide."""
    side = real_data.IMAGE_SIDE
    for line in image.reshape(side // 2, 2, side).mean(axis=1):
        if drawn := "".join(" .:+#@"[int(pixel) * 6 // 256] for pixel in line).rstrip():
            print("    " + drawn)


SELECT = ("--select", "id,kind,price,about")
BY_IMAGE = ("--near", "@photo.json", "--select", "id,kind,price", "--limit", "3")
BY_WORDS = ("--text", "leather boots", "--select", "id,about", "--limit", "3")
CHEAPEST = ("--where", "kind = 'boot' AND price < 5", "--order-by", "price", "--limit", "3")


def load() -> None:
    heading(f"Stream in {ROWS:,} Fashion-MNIST images, each with a WordNet definition as its text")
    show("create", "--key", "id", "--schema", real_data.CATALOGUE_COLUMNS)
    show("index", "about", "--type", "text")
    show("index", "image", "--type", "vector")
    stream = real_data.ipc_stream(real_data.catalogue(np.arange(ROWS)))
    show("upsert", "-", rows=stream, source="(Arrow stream)")
    show("query", "--count")


def search(photo: real_data.Vectors) -> None:
    heading("Look up, filter and search")
    show("get", "7", "8", *SELECT)
    show("query", *CHEAPEST, *SELECT)
    show("query", *BY_WORDS)
    print("\nphoto.json holds an image that is not in the table:")
    draw(photo)
    show("query", *BY_IMAGE)


def overwrite(photo: real_data.Vectors) -> None:
    heading("Overwrite row 7 with that image and new text: every read follows at once")
    row = {"id": 7, "kind": "boot", "price": 0.0, "about": "leather boots", "image": photo.tolist()}
    (FOLDER / "boots.jsonl").write_text(json.dumps(row) + "\n")
    show("upsert", "boots.jsonl")
    show("get", "7", *SELECT)
    show("query", *CHEAPEST, *SELECT)
    show("query", *BY_WORDS)
    show("query", *BY_IMAGE)


def delete() -> None:
    heading("Delete row 7, and everything that costs 90 or more")
    show("delete", "7")
    show("delete", "--where", "price >= 90")
    show("query", "--count")
    show("get", "7", "8", *SELECT)
    show("query", *CHEAPEST, *SELECT)
    show("query", *BY_WORDS)
    show("query", *BY_IMAGE)


def checkpoint() -> None:
    heading("Checkpoint: the fresh rows move into the base table, which any Lance reader can open")
    show("stats")
    show("checkpoint")
    show("stats")
    ours = sorted(row["id"] for row in records("query", "--select", "id"))
    theirs = sorted(lance.dataset(FOLDER / TABLE).to_table(columns=["id"])["id"].to_pylist())
    if ours != theirs:
        sys.exit(f"pylance reads {len(theirs):,} rows that differ from Upwell's {len(ours):,}")
    print(f"\npylance reads the same {len(theirs):,} keys from {TABLE}.")


def main() -> None:
    started = time.perf_counter()
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    photo = real_data.query_images(1)[0]
    (FOLDER / "photo.json").write_text(json.dumps(photo.tolist()))
    load()
    search(photo)
    overwrite(photo)
    delete()
    checkpoint()
    print(f"That took {time.perf_counter() - started:.1f} s. The table stays in build/demo/.")


if __name__ == "__main__":
    main()
