"""Text and scalar sidecars, whose blocks are verified only as queries read them."""

import struct
import subprocess

import pyarrow as pa
import pytest
from stored_tables import STORED

import upwell
from upwell.index import FTS, BTree

ROWS = 30_000
PAYLOAD = 64  # Where it starts in a sidecar.


def sidecars(folder, kind):
    return sorted(folder.glob(f"*.lance/**/*.{kind}-*"))


def answers(table):
    """Between them these read the middle of both sidecars."""
    texts = table.search("w1* w2*", query_type="fts").operators().limit(20).to_list()
    return texts, table.count_rows("n >= 100 AND n < 9000"), table.count_rows("n = 15000")


@pytest.mark.parametrize("kind", ["text", "scalar"])
@pytest.mark.parametrize("read_only", [True, False])
def test_a_block_that_is_found_damaged_in_a_query_changes_no_answer(tmp_path, kind, read_only):
    rows = pa.table(
        {
            "id": range(ROWS),
            "n": [i * 7 % ROWS for i in range(ROWS)],
            "body": [f"w{i} w{i % 50}" for i in range(ROWS)],
        }
    )
    with upwell.connect(tmp_path).create_table("items", rows, primary_key="id") as table:
        table.create_index("body", config=FTS())
        table.create_index("n", config=BTree())
        table.optimize()
        wanted = answers(table)
    assert wanted[1:] == (8900, 1)
    (sidecar,) = [path for path in sidecars(tmp_path, kind) if path.parent.name == "sidecars"]
    intact = sidecar.read_bytes()
    damaged = bytearray(intact)
    for at in range(len(intact) // 10, len(intact) * 9 // 10, 4096):
        damaged[at] ^= 1
    sidecar.write_bytes(damaged)

    db = upwell.connect(tmp_path, read_only=read_only, manual_maintenance=True)
    with db.open_table("items") as table:
        assert answers(table) == wanted
        if not read_only:
            table.maintain()
    assert sidecar.read_bytes() == (damaged if read_only else intact)


def test_sidecars_of_the_first_release_serve_until_they_are_rewritten(tmp_path):
    subprocess.run(["tar", "-xzf", STORED / "0.1.0.tar.gz", "-C", tmp_path], check=True)

    def versions():
        """A text part starts with its version. Only today's scalar index starts with a mark."""
        starts = [
            (kind, struct.unpack_from("<Ii", path.read_bytes(), PAYLOAD))
            for kind in ("text", "scalar")
            for path in sidecars(tmp_path, kind)
            if path.parent.name == "sidecars"
        ]
        return {(kind, low if kind == "text" or high < 0 else 1) for kind, (low, high) in starts}

    def ask(table):
        texts = table.search("runs gre* hatz~1", query_type="fts").operators().limit(1000)
        return {row["id"]: row["_score"] for row in texts.to_list()}, table.count_rows("price < 9")

    with upwell.connect(tmp_path, manual_maintenance=True).open_table("unsharded") as table:
        wanted = ask(table)
        assert all(wanted)
        assert "scalar index" in table.search().where("price = 20.125").explain_plan()
        # A search that could not use a sidecar would have stored a new one.
        assert versions() == {("text", 1), ("scalar", 1)}
        table.maintain()
        assert versions() == {("text", 2), ("scalar", 2)}
        assert ask(table) == wanted
