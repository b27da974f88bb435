"""Fields that a later Lance may add to the MemWAL's messages; test_commit.c has the others."""

import peer
import pytest
from side_by_side import Table, rows, words

FIELD_99 = b"\x98\x06\x01"  # With the value 1.


@pytest.fixture
def table(tmp_path):
    table = Table(tmp_path)
    table.lancedb_create(
        rows([1], "base"), peer.RTEWriteSpec.unsharded().with_writer_config_defaults({"a": "bc"})
    )
    table.lancedb_flush(rows([2], "flushed"))
    table.gc()
    table.run("flush")
    return table


def edit_manifest(table, old, new):
    """The lengths are equal, so every position in the file holds."""
    latest = min((table.path / "_versions").glob("*.manifest"))
    content = latest.read_bytes()
    assert old in content and len(old) == len(new)
    latest.write_bytes(content.replace(old, new))


def expect_only_reads(table, message):
    done = table.attempt("query", "--count")
    assert (done.returncode, done.stdout.strip()) == (0, b"2")
    assert b"field 99" in done.stderr
    for verb in (
        ["upsert", table.input(rows([3], "ours"))],
        ["checkpoint"],
        ["gc", "--retention", 0],
    ):
        assert f"field 99 of the message {message}" in table.refusal(*verb)


def test_a_field_in_the_spec_stops_writes_and_names_the_writer(table):
    writer_default = b"\x5a\x07\x0a\x01a\x12\x02bc"
    edit_manifest(table, writer_default, FIELD_99 * 3)
    expect_only_reads(table, "MemWalDetails")
    assert "lance 1" in table.refusal("delete", 1).lower()


def test_a_field_in_a_shard_manifest_stops_writes(table):
    for path in table.path.glob("*_mem_wal/*/manifest/*.binpb"):
        path.write_bytes(path.read_bytes() + FIELD_99)
    expect_only_reads(table, "ShardManifest")


@peer.since(0, 42)
def test_a_directory_name_cannot_lead_out_of_the_table(table):
    name = table.lance().mem_wal_index_details()["dir_id"].encode()
    assert words(table.query()) == {1: "base", 2: "flushed"}
    edit_manifest(table, name, b"../" + name[3:])
    assert "dir_id" in table.refusal("query")
