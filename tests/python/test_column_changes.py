"""Lance reads the same rows as Upwell after Upwell has changed a table's columns or key."""

import lance
import pyarrow as pa
import pytest
from command import rows_of, run, upsert

LEAVES = pa.struct([("x", pa.int64()), ("y", pa.int64())])
# The type of column c, how it wraps the struct of leaves, and the path to that struct.
SHAPES = {
    "struct": (LEAVES, lambda leaves: leaves, "c"),
    "list": (pa.list_(LEAVES), lambda leaves: [leaves, leaves], "c"),
    "large_list": (pa.large_list(LEAVES), lambda leaves: [leaves], "c"),
    "fixed_list": (pa.list_(LEAVES, 2), lambda leaves: [leaves, leaves], "c"),
    "map": (pa.map_(pa.string(), LEAVES), lambda leaves: {"k": leaves}, "c.value"),
}
CASES = [(shape, "2.2") for shape in SHAPES] + [("struct", "2.1"), ("list", "2.1"), ("list", "2.0")]


def enabled(folder, rows, version="2.2"):
    table = folder / "t.lance"
    lance.write_dataset(rows, table, data_storage_version=version)
    run("enable", table, "--key", "id")
    return table


def read_by_lance(table):
    """A column at a time, since Lance cannot read a fixed list of structs beside another."""
    dataset = lance.dataset(table)
    columns = {name: dataset.to_table([name])[name] for name in dataset.schema.names}
    rows = pa.table(columns).to_pylist(maps_as_pydicts="strict")
    return sorted(rows, key=lambda row: row["id"])


def expect(table, rows):
    assert rows_of(table) == rows
    assert read_by_lance(table) == rows


@pytest.mark.parametrize(("shape", "version"), CASES)
def test_nested_changes(tmp_path, shape, version):
    kind, wrap, path = SHAPES[shape]
    columns = {"id": [1, 2], "c": pa.array([wrap({"x": 1, "y": 2}), None], kind)}
    table = enabled(tmp_path, pa.table(columns), version)

    def with_leaves(leaves):
        return [{"id": 1, "c": wrap(leaves)}, {"id": 2, "c": None}]

    run("alter", table, "add", "z string", "--parent", path)
    run("alter", table, "rename", f"{path}.x", "w")
    expect(table, with_leaves({"w": 1, "y": 2, "z": None}))
    run("alter", table, "drop", f"{path}.y")
    run("alter", table, "drop", f"{path}.w")
    expect(table, with_leaves({"z": None}))
    if shape != "fixed_list":
        lance.dataset(table).validate()
        assert lance.dataset(table).take([0]).num_rows == 1


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_top_level_changes(tmp_path, version):
    table = enabled(tmp_path, pa.table({"id": [1, 2, 3], "n": [0, 2, 3]}), version)
    upsert(table, [{"id": 1, "n": 6}])
    run("alter", table, "compute", "share = 6 / n")
    run("alter", table, "drop", "n")
    run("alter", table, "add", "n string")
    run("update", table, "--set", "n = 'set'", "--where", "share = 3")
    run("checkpoint", table)
    rows = [
        {"id": i, "share": s, "n": n} for i, s, n in [(1, 1, None), (2, 3, "set"), (3, 2, None)]
    ]
    expect(table, rows)
    lance.dataset(table).validate()
    lance.dataset(table).optimize.compact_files()
    expect(table, rows)


def test_a_key_whose_nulls_were_deleted(tmp_path):
    table = tmp_path / "t.lance"
    lance.write_dataset(pa.table({"id": [1, None, 3]}), table)
    assert "null in 1" in run("enable", table, "--key", "id", status=1).stderr
    run("delete", table, "--where", "id IS NULL")
    run("enable", table, "--key", "id")
    expect(table, [{"id": 1}, {"id": 3}])
