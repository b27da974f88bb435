"""WAL entries that leave columns out or compress their nulls, as LanceDB and pyarrow read them."""

import lance
import numpy as np
import pyarrow as pa
import pytest
from side_by_side import KEY, Table

WIDTH = 1536
VECTOR = pa.list_(pa.float32(), WIDTH)
NESTED = pa.struct([("tags", pa.list_(pa.string())), ("part", pa.list_(pa.float32(), 256))])
SCHEMA = pa.schema(
    [KEY, pa.field("word", pa.string(), nullable=False), ("v", VECTOR), ("s", NESTED)],
    metadata={"note": "x" * 20_000},
)


def full(key: int, word: str = "full") -> dict:
    vector = np.random.default_rng(key).random(WIDTH, dtype=np.float32).tolist()
    return {"id": key, "word": word, "v": vector, "s": {"tags": [word], "part": vector[:256]}}


def bare(key: int, word: str = "bare") -> dict:
    return {"id": key, "word": word, "v": None, "s": None}


def batch(rows: list[dict]) -> pa.Table:
    return pa.Table.from_pylist(rows, SCHEMA)


def by_key(rows: pa.Table) -> list[dict]:
    return rows.sort_by("id").to_pylist()


def log_bytes(table: Table) -> int:
    return sum((table.path / name).stat().st_size for name in table.files("*_mem_wal/*/wal/*"))


def write_sparse_entries(table: Table) -> list[dict]:
    """Gives the rows that the table then has."""
    table.create(batch([full(key) for key in range(4)]))
    before = log_bytes(table)
    table.run("delete", 0, *range(5000, 6000))
    table.upsert(batch([bare(key) for key in range(100, 600)]).select(["id", "word"]))
    scattered = [full(key) if key % 100 == 0 else bare(key) for key in range(1000, 1500)]
    table.upsert(batch(scattered))
    # One entry with deletions of two keys, and rows that have every column.
    table.run("update", "--where", "id IN (1, 2)", "--set", "id = id + 10")
    assert log_bytes(table) - before < 130_000
    moved = [full(key) | {"id": key + 10} for key in (1, 2)]
    return [full(3), *moved, *map(bare, range(100, 600)), *scattered]


def test_lancedb_replays_them(tmp_path):
    table = Table(tmp_path)
    rows = write_sparse_entries(table)
    for name in table.files("*_mem_wal/*/wal/*"):
        pa.ipc.open_stream((table.path / name).read_bytes()).read_all().validate(full=True)
    assert by_key(table.query()) == rows
    table.lancedb_flush(batch([full(9000)]))
    assert by_key(table.lancedb_rows()) == [*rows, full(9000)]
    assert by_key(table.query()) == [*rows, full(9000)]


def test_lance_reads_the_pages_of_nulls_that_they_become(tmp_path):
    table = Table(tmp_path)
    rows = write_sparse_entries(table)
    table.run("flush")
    assert by_key(table.lancedb_rows()) == rows
    table.run("checkpoint")
    assert by_key(table.lance().to_table()) == rows


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_runs_of_null_vectors_take_no_room_in_any_file_version(tmp_path, version):
    table = Table(tmp_path)
    columns = ["id", "word", "v"]
    lance.write_dataset(batch([full(0)]).select(columns), table.path, data_storage_version=version)
    table.run("enable", "--key", "id")
    rows = batch([full(key) if key % 100 == 0 else bare(key) for key in range(500)]).select(columns)
    table.upsert(rows)
    table.run("checkpoint")
    assert by_key(table.lance().to_table()) == rows.to_pylist()
    assert by_key(table.query()) == rows.to_pylist()
    assert sum((table.path / name).stat().st_size for name in table.files("data/*")) < 100_000
