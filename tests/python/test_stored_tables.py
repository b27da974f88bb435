"""Tables that each release wrote still read the same, and still take writes."""

import json
import subprocess

import lance
import pyarrow as pa
import pytest
from command import run
from stored_tables import STORED

ARCHIVES = sorted(STORED.glob("*.tar.gz"))
NAMES = ["unsharded", "bucket", "identity", "plain", "log"]


def unpack(archive, folder):
    subprocess.run(["tar", "-xzf", archive, "-C", folder], check=True)


def query(table, *flags):
    output = run("query", table, "--output", "arrow", *flags).stdout
    return pa.ipc.open_stream(output).read_all()


def in_order(rows):
    return sorted(rows.to_pylist(), key=lambda row: row["id"])


def test_this_release_has_its_tables_with_every_kind_of_file(tmp_path):
    version = run("--version").stdout.decode().split()[-1]
    unpack(STORED / f"{version}.tar.gz", tmp_path)
    patterns = ["data/*", "_deletions/*", "_mem_wal/*/wal/*", "_upwell/spare.manifest"]
    patterns += [f"_mem_wal/*/*_gen_*/{part}*" for part in ["data/", "_deletions/", "upwell."]]
    patterns += [f"_upwell/sidecars/*.{kind}-*" for kind in ["key", "vector", "text", "scalar"]]
    table = tmp_path / "unsharded.lance"
    assert [pattern for pattern in patterns if not list(table.glob(pattern))] == []


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_stored_table_reads_the_same_and_goes_on(tmp_path, archive, name):
    unpack(archive, tmp_path)
    table, source = tmp_path / f"{name}.lance", tmp_path / f"{name}.arrow"
    wanted = pa.ipc.open_stream(source.read_bytes()).read_all()

    def expect_the_same():
        found = query(table)
        assert found.schema.types == wanted.schema.types
        assert in_order(found) == wanted.to_pylist()
        for asked in json.loads((tmp_path / f"{name}.json").read_text()):
            assert sorted(query(table, *asked["flags"])["id"].to_pylist()) == asked["ids"]

    expect_the_same()
    # A release may retire the format of a sidecar, which it then builds again.
    damage = json.loads(run("repair", table, "--dry-run").stdout)["repairs"]
    assert [file for file in damage if "upwell" not in file["path"]] == []
    if name in ("plain", "log"):
        run("checkpoint" if name == "log" else "optimize", table)
    else:
        # Each row must find the shard, and the key index entry, that its old copy has.
        run("upsert", table, source)
        run("optimize", table)
    run("gc", table, "--retention", 0)
    expect_the_same()
    assert in_order(lance.dataset(table).to_table()) == wanted.to_pylist()
