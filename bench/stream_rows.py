"""The rows that the write benchmarks stream: a key, 100 bytes of text and 128 floats."""

from functools import cache

import numpy as np
import pyarrow as pa

from bench import real_data
from bench.harness import PREPARED
from bench.real_data import Numbers

COLUMNS = "id int64, about string, image vector(128)"
PIXELS = slice(328, 456)
DISTINCT = 20_000
LARGEST_BATCH = 1_000


@cache
def _values() -> pa.RecordBatch:
    """WordNet's text cut every 100 bytes, and the middle of Fashion-MNIST's images."""
    path = PREPARED / "stream-rows.arrow"
    if not path.exists():
        count, text = DISTINCT + LARGEST_BATCH, " ".join(real_data.glosses())
        about = [text[row * 100 : (row + 1) * 100] for row in range(count)]
        image = real_data.vector_column(real_data.images(count)[:, PIXELS])
        partial = path.with_suffix(".partial")
        partial.write_bytes(real_data.ipc_stream(pa.table({"about": about, "image": image})))
        partial.rename(path)
    return pa.concat_batches(list(pa.ipc.open_stream(path.read_bytes())))


def key(position: int) -> int:
    """Keys are distinct, and arrive in no order."""
    return position * 2_654_435_761 % 2**32


def keys(positions: Numbers) -> Numbers:
    return positions * key(1) % 2**32


def positions(keys: Numbers) -> Numbers:
    return keys * pow(key(1), -1, 2**32) % 2**32


def batch(first: int, count: int) -> pa.Table:
    """The rows from this position, in memory of their own so that keeping them costs memory."""
    values = pa.concat_batches([_values().slice(first % DISTINCT, count)])
    ids = pa.array(keys(np.arange(first, first + count)))
    return pa.table([ids, *values.columns], schema=schema())


def distinct_batch(first: int, count: int) -> pa.Table:
    """The same with noise in the vectors, since an index has less to do for a repeated one."""
    rows = batch(first, count)
    noise = np.random.default_rng(first).standard_normal((count, 128), np.float32) * np.float32(8)
    vectors = real_data.vector_column(real_data.vectors_of(rows["image"]) + noise)
    return rows.set_column(2, schema().field(2), vectors)


@cache
def schema() -> pa.Schema:
    return _values().schema.insert(0, pa.field("id", pa.int64(), nullable=False))
