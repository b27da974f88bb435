"""Results of several batches reach the user whole. A batch ends near 16 MiB, so that no result is
too large for Arrow's offsets; tests/c/test_large_results.c tests the cutting itself."""

import command
import numpy as np
import pyarrow as pa
import pytest
from serving import Server

import upwell
from upwell.query import ColumnOrdering

ROWS = 40
BACKWARDS = list(reversed(range(ROWS)))


def body(key):
    return f"{key:08}" * 125_000


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rows = [{"id": key, "body": body(key)} for key in range(ROWS)]
    with upwell.connect(tmp_path_factory.mktemp("db"), durability="os") as db:
        table = db.create_table("t", rows, primary_key="id")
        table.checkpoint_lsm()
        yield table


def expect(rows, keys):
    assert rows["id"].to_pylist() == keys
    assert all(cell.as_py() == body(key) for cell, key in zip(rows["body"], keys, strict=True))
    assert max(chunk.nbytes for chunk in rows["body"].chunks) < 18 << 20


def test_python(table):
    expect(table.get_many([*BACKWARDS, -1, 3]), [*BACKWARDS, 3])
    expect(table.take_offsets(BACKWARDS).use_lsm(False).to_arrow(), BACKWARDS)
    ordered = table.query().order_by([ColumnOrdering("id", ascending=False)])
    expect(ordered.to_arrow(), BACKWARDS)
    assert [row["id"] for row in ordered.to_list()] == ordered.to_pandas()["id"].tolist()
    assert table.get_many([-1]).schema.names == ["id", "body"]


def test_the_command(table):
    output = command.run("get", table.uri, *BACKWARDS, "--output", "arrow").stdout
    expect(pa.ipc.open_stream(output).read_all(), BACKWARDS)


def test_the_server(table):
    offsets = ", ".join(map(str, BACKWARDS))
    take = {"filter": f"_rowoffset IN ({offsets})", "use_lsm": False, "k": ROWS}
    with Server(table.uri.removesuffix("/t.lance")) as server:
        expect(server.ask("t/query/", take).rows(), sorted(BACKWARDS))


def test_ray_merges_its_owners_rows_in_parts(table, monkeypatch):
    pytest.importorskip("ray")
    from upwell.ray import _table

    monkeypatch.setattr(_table, "MOST_JOINED_BYTES", 16 << 20)
    places = [np.arange(ROWS)[np.arange(ROWS) % 3 == owner] for owner in range(3)]
    shares = [table.get_many([BACKWARDS[place] for place in each]) for each in places]
    expect(_table._interleaved(shares, places), BACKWARDS)
