"""Rows for the tests on S3."""

import numpy as np
import pyarrow as pa

SCHEMA = pa.schema([pa.field("id", pa.int64(), False), ("word", pa.string())])
DIMENSION = 256  # So that a row takes a kibibyte.
WIDE = SCHEMA.append(pa.field("vector", pa.list_(pa.float32(), DIMENSION)))


def rows(keys, word):
    return pa.table({"id": list(keys), "word": [word] * len(keys)}, SCHEMA)


def wide_rows(count, first=0):
    numbers = np.random.default_rng(first).random(count * DIMENSION, np.float32)
    vectors = pa.FixedSizeListArray.from_arrays(numbers, DIMENSION)
    return rows(range(first, first + count), "wide").append_column(WIDE.field("vector"), vectors)


def create(db, schema=SCHEMA, **options):
    return db.create_table("items", schema=schema, primary_key="id", **options)


def words(table):
    """Of a table's handle, or of its rows. No key may come twice."""
    found = (table if isinstance(table, pa.Table) else table.to_arrow()).to_pylist()
    by_key = {row["id"]: row["word"] for row in found}
    assert len(by_key) == len(found)
    return by_key


def sent(table):
    """The handle's count of requests."""
    counts = table.stats()["requests"]
    return sum(counts[kind] for kind in ("get", "head", "put", "list", "delete"))
