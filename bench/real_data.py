"""Real data from Debian's packages, for the demo, the tests and the benchmarks."""

import gzip
import string
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Numbers = NDArray[np.int64]

KINDS = ["top", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]
IMAGE_SIDE = 28


def _installed(path: str, package: str) -> Path:
    file = Path("/usr/share") / path
    if not file.exists():
        raise FileNotFoundError(f"{file} is missing. Install it with: apt-get install {package}")
    return file


def _read(path: str, package: str) -> bytes:
    file = _installed(path, package)
    stored = file.read_bytes()
    return gzip.decompress(stored) if file.suffix == ".gz" else stored


@cache
def _fashion(name: str, header_bytes: int) -> NDArray[np.uint8]:
    stored = _read(f"datasets/fashion-mnist/{name}-ubyte.gz", "dataset-fashion-mnist")
    return np.frombuffer(stored, np.uint8, offset=header_bytes)


def _pixels(part: str) -> NDArray[np.uint8]:
    return _fashion(f"{part}-images-idx3", 16).reshape(-1, IMAGE_SIDE * IMAGE_SIDE)


def images(count: int) -> Vectors:
    """The first of Fashion-MNIST's 60,000 training images."""
    return _pixels("train")[:count].astype(np.float32)


def query_images(count: int) -> Vectors:
    """The first of its 10,000 test images."""
    return _pixels("t10k")[:count].astype(np.float32)


@cache
def glosses() -> list[str]:
    """WordNet's 117,659 definitions, shuffled the same way every time."""
    found = []
    for part in ("noun", "verb", "adj", "adv"):
        for line in _read(f"wordnet/data.{part}", "wordnet-base").decode().splitlines():
            if line[0].isdigit():
                found.append(line.partition(" | ")[2].strip())
    return [found[i] for i in np.random.default_rng(1).permutation(len(found))]


def read_dictionary(index: Path) -> list[bytes]:
    """The entries of a dictd dictionary, whose index gives their places in base 64."""
    digits = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"

    def number(text: str) -> int:
        return sum(digits.index(digit) << 6 * place for place, digit in enumerate(reversed(text)))

    entries = gzip.decompress(index.with_suffix(".dict.dz").read_bytes())
    lines = index.read_bytes().decode("latin-1").rstrip("\n").split("\n")
    spans = sorted({tuple(map(number, line.split("\t")[1:3])) for line in lines})
    return [entries[start : start + size] for start, size in spans]


def dictionary_entries() -> list[str]:
    """The entries of GCIDE, which are longer texts."""
    entries = read_dictionary(_installed("dictd/gcide.index", "dict-gcide"))
    return [entry.decode("ascii", "ignore") for entry in entries]


def vector_column(vectors: Vectors) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(vectors.reshape(-1)), vectors.shape[1])


def vectors_of(column: pa.ChunkedArray) -> Vectors:
    items = column.combine_chunks().flatten().to_numpy()
    return np.asarray(items, np.float32).reshape(-1, column.type.list_size)


CATALOGUE_COLUMNS = "id int64, kind string, price float64, about string, image vector(784)"


def catalogue(keys: Numbers, edition: int = 0) -> pa.Table:
    """A shop's rows: a Fashion-MNIST image and its label, a WordNet gloss and a made-up price.

    Each edition gives a key other values in every column. Prices are spread evenly over 0 to 100.
    """
    pixels, labels, texts = _pixels("train"), _fashion("train-labels-idx1", 8), glosses()
    source = keys + edition * 30_011
    pictured = source % len(pixels)
    rows = pa.table(
        {
            "id": keys,
            "kind": pa.array(KINDS).take(labels[pictured]),
            "price": source * 7_919 % 10_000 / 100,
            "about": pa.array([texts[i] for i in source % len(texts)], pa.string()),
            "image": vector_column(pixels[pictured].astype(np.float32)),
        }
    )
    return rows.cast(rows.schema.set(0, rows.schema.field("id").with_nullable(False)))


def ipc_stream(rows: pa.Table) -> bytes:
    """The rows as `upwell upsert -` takes them."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows, max_chunksize=1_000)
    return bytes(sink.getvalue())
