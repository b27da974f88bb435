"""Creating, overwriting, restoring and tagging, through each front end and beside LanceDB."""

import asyncio
import json
from datetime import timedelta

import lance
import lancedb
import peer
import pyarrow as pa
import pytest
from command import count_of, json_lines, refusal, rows_of, run, start_stream, write
from serving import Server

import upwell
from upwell import errors


def rows(*ids, v="a"):
    return [{"id": id, "v": v} for id in ids]


def ids(table):
    return sorted(table.to_arrow()["id"].to_pylist())


def versions(table):
    return [each["version"] for each in table.list_versions()]


def lance_ids(table, version=None):
    return sorted(lance.dataset(table.uri, version=version).to_table()["id"].to_pylist())


@pytest.fixture
def db(tmp_path):
    with upwell.connect(tmp_path) as connection:
        yield connection


@pytest.fixture
def keyed(db):
    """Version 1 has row 0, and 210 more are fresh."""
    table = db.create_table("t", rows(0), primary_key="id")
    table.upsert(rows(*range(1, 211)))
    return table


class Writer:
    """Another process, which keeps writing the table."""

    def __init__(self, uri):
        self.process = start_stream("upsert", uri, "-")

    def send(self, row):
        self.process.stdin.write(json.dumps(row).encode() + b"\n")
        assert self.process.stdout.readline(), self.process.stderr.read()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _, messages = self.process.communicate()
        assert self.process.returncode == 0, messages


def test_the_same_calls_make_the_same_versions_as_in_lancedb(tmp_path):
    def story(db):
        table = db.create_table("t", rows(1, 2))
        table.add(rows(3))
        table.tags.create("three", table.version)
        table.delete("id = 1")
        table.add(rows(4), mode="overwrite")
        table = db.create_table("t", [{"id": 5, "x": 1.5, "y": 1, "z": 2}], mode="overwrite")
        table.alter_columns({"path": "x", "rename": "w"}, {"path": "y", "rename": "x"})
        table.drop_columns(["w", "z"])
        table.restore("three")
        table.checkout(4)
        table.restore()
        table.add(rows(6))
        seen = {}
        for version in versions(table):
            table.checkout(version)
            seen[version] = table.to_arrow().sort_by("id").to_pylist()
        return seen

    expected = story(lancedb.connect(tmp_path / "theirs"))
    with upwell.connect(tmp_path / "ours", manual_maintenance=True) as db:
        assert story(db) == expected
    theirs = lancedb.connect(tmp_path / "ours").open_table("t")
    assert versions(theirs) == list(expected)
    for version, wanted in expected.items():
        theirs.checkout(version)
        assert theirs.to_arrow().sort_by("id").to_pylist() == wanted


@pytest.mark.parametrize("schema", [None, "id int64, v string"])
def test_a_stream_makes_one_version(db, monkeypatch, schema):
    monkeypatch.setattr(upwell.db, "_PIECE_BYTES", 100)
    stream = (pa.Table.from_pylist(rows(*range(i, i + 20), v=str(i))) for i in range(0, 50, 10))
    table = db.create_table("t", stream, schema, primary_key="id")
    assert versions(table) == [1]
    assert lance_ids(table) == list(range(60))
    assert table.get(15)["v"] == "10"
    assert table.get_lsm_write_spec()


@pytest.mark.parametrize("exists", [False, True])
def test_a_stream_that_fails_changes_nothing(db, tmp_path, monkeypatch, exists):
    def stream():
        yield from [pa.Table.from_pylist(rows(*range(20)))] * 3
        raise KeyError("the source broke")

    monkeypatch.setattr(upwell.db, "_PIECE_BYTES", 100)
    if exists:
        db.create_table("t", rows(1))
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(Exception, match="the source broke"):
        db.create_table("t", stream(), mode="overwrite")
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("key", [None, "name"])
def test_an_overwrite_is_a_version_that_handles_follow(db, keyed, key):
    keyed.create_scalar_index("v")
    keyed.tags.create("old", 1)
    reader = db.open_table("t", read_only=True)
    assert len(reader) == 211
    spec = key and upwell.LsmWriteSpec.bucket("name", 2)
    new = db.create_table("t", [{"name": "x"}], mode="overwrite", primary_key=key, write_spec=spec)
    assert len(lance_ids(new, new.version - 1)) == 211
    assert new.list_indices() == []
    assert new.tags.get_version("old") == 1
    keyed.add([{"name": "y"}])
    new.add([{"name": "z"}])
    new.optimize(cleanup_older_than=timedelta(0))
    for table in (keyed, new, reader, lancedb.connect(db.uri).open_table("t")):
        assert sorted(table.to_arrow()["name"].to_pylist()) == ["x", "y", "z"]
    new.restore("old")
    new.upsert(rows(5))
    assert ids(reader) == [0, 5]
    assert upwell.verify(new.uri)["damage"] == []


def test_overwriting_the_rows_is_one_version_on_the_lsm_path(keyed):
    made = keyed.add(rows(7), mode="overwrite").version
    assert made == keyed.version
    assert (len(lance_ids(keyed, made - 1)), lance_ids(keyed, made)) == (211, [7])


def test_another_writer_pauses_and_goes_on(db):
    table = db.create_table("t", rows(0), primary_key="id")
    with Writer(table.uri) as writer:
        writer.send({"id": 1})
        table.tags.create("two", table.version)
        assert lance_ids(table, "two") == [0, 1]
        writer.send({"id": 2})
        db.create_table("t", rows(9), mode="overwrite", primary_key="id")
        assert lance_ids(table, table.version - 1) == [0, 1, 2]
        writer.send({"id": 3})
        assert ids(table) == [3, 9]
        table.restore("two")
        writer.send({"id": 4})
    assert ids(table) == [0, 1, 4]


def test_a_restore_brings_back_indexes_spec_and_columns(db, keyed):
    keyed.create_fts_index("v")
    keyed.tags.create("indexed", keyed.version)
    keyed.drop_columns("v")
    keyed.upsert([{"id": 500}])
    keyed.unset_lsm_write_spec()
    keyed.restore("indexed")
    assert [index.name for index in keyed.list_indices()] == ["v_idx"]
    assert keyed.get_lsm_write_spec() and keyed.get(500) is None
    keyed.upsert(rows(600, v="fresh"))
    assert [hit["id"] for hit in keyed.search("fresh").to_list()] == [600]
    keyed.flush_lsm()
    theirs = lancedb.connect(db.uri).open_table("t")
    assert sorted(row["id"] for row in theirs.search().limit(999).to_list()) == [*range(211), 600]


def test_a_version_with_lancedbs_own_spec_is_restored(db):
    theirs = lancedb.connect(db.uri).create_table(
        "t", schema=pa.schema([pa.field("id", pa.int64(), False)])
    )
    theirs.add([{"id": 1}])
    theirs.set_unenforced_primary_key("id")
    theirs.enable_rte(peer.RTEWriteSpec.unsharded())
    table = db.open_table("t")
    first = table.version
    table.upsert([{"id": 2}])
    db.create_table("t", rows(7), mode="overwrite", primary_key="id").upsert(rows(8))
    assert ids(table) == [7, 8]
    table.restore(first)
    table.upsert([{"id": 3}])
    table.flush_lsm()
    theirs = lancedb.connect(db.uri).open_table("t")
    assert sorted(row["id"] for row in theirs.search().to_list()) == ids(table) == [1, 3]
    table.gc(timedelta(0))
    assert upwell.verify(table.uri)["damage"] == []


def test_a_tag_has_the_fresh_rows_and_simply_reads(keyed):
    keyed.tags.create("all", keyed.version)
    keyed.delete("id > 0")
    keyed.checkout("all")
    assert (len(keyed), keyed.get(7)["v"]) == (211, "a")
    with pytest.raises(errors.NotFoundError):
        keyed.restore("absent")
    keyed.checkout_latest()
    with pytest.raises(errors.InvalidError, match="checkout"):
        keyed.restore()


def test_a_number_that_was_noted_beside_fresh_rows_is_restored_only_once_checked_out(keyed):
    noted = keyed.version
    keyed.delete("id > 0")
    with pytest.raises(errors.InvalidError, match="tag"):
        keyed.restore(noted)
    assert len(keyed) == 1
    keyed.upsert(rows(5))
    keyed.checkout(noted)
    keyed.restore()
    assert ids(keyed) == [0]


def test_a_number_that_was_noted_without_fresh_rows_means_just_that_version(db):
    table = db.create_table("t", rows(1), primary_key="id")
    good = table.version
    table.delete("id > 0")
    table.tags.create("good", good)
    table.tags.create("copy", table.tags.get_version("good"))
    run("tag", table.uri, "by-command", "--version", good)
    assert [tag["version"] for tag in table.tags.list().values()] == [good] * 3
    assert ids(table) == []
    table.restore(good)
    assert ids(table) == [1]


def test_async_restore(keyed):
    async def main():
        table = upwell.AsyncTable(keyed)
        await table.checkout(1)
        await table.restore()
        return await table.count_rows()

    assert asyncio.run(main()) == 1


def test_a_users_versions_outlast_the_retention(db):
    table = db.create_table("t", rows(*range(100)), retention=timedelta(0))
    table.delete("true")
    table.optimize()
    assert versions(table) == [1, 2]
    assert len(lance_ids(table, 1)) == 100
    table.optimize(cleanup_older_than=timedelta(0))
    assert versions(table) == [2]


def test_overwrites_through_the_log_leave_the_disk_level(db, tmp_path):
    options = {"retention": timedelta(0), "manual_maintenance": True}
    table = db.create_table("t", rows(*range(500)), primary_key="id", **options)
    table.create_scalar_index("v")
    counts = []
    for round in range(12):
        table.upsert(rows(*range(500), v=str(round)))
        if round == 1:
            table.tags.create("kept", table.version)
        table.checkpoint_lsm()
        table.maintain()
        counts.append(
            sum(path.is_file() for path in tmp_path.rglob("*") if "manifest" not in path.parts)
        )
    assert counts[-1] <= counts[4]
    assert len(lance_ids(table, "kept")) == len(lance_ids(table, 1)) == 500


def test_a_refused_column_change_undoes_the_whole_call(keyed):
    with pytest.raises(errors.InvalidError):
        keyed.drop_columns(["v", "id"])
    with pytest.raises(errors.UpwellError):
        keyed.alter_columns({"path": "v", "rename": "w"}, {"path": "absent", "rename": "x"})
    assert (keyed.schema.names, keyed.version) == (["id", "v"], 1)


def test_the_command(tmp_path):
    table, source = tmp_path / "t.lance", write(tmp_path, "a.csv", "id,v\n1,a\n2,b\n")
    create = ("create", table, "--key", "id", "--from")
    run(*create, source)
    assert "already a table" in refusal(*create, source)
    other = write(tmp_path, "b.csv", "id,n\n5,1\n")
    assert "another schema" in refusal(*create, other, "--exist-ok")
    run("upsert", table, "-", stdin='{"id": 3}\n')
    run(*create, source, "--exist-ok")
    run("tag", table, "three")
    run(*create, other, "--overwrite")
    refusal(*create, write(tmp_path, "c.csv", "id,n\n,1\n6,2\n"), "--overwrite")
    assert rows_of(table) == [{"id": 5, "n": 1}]
    run("restore", table, "--tag", "three")
    run("tag", table, "first", "--version", 1)
    listed = [(v["version"], v["rows"], v["tags"]) for v in json_lines("versions", table)]
    assert listed == [(1, 2, "first"), (2, 3, "three"), (3, 1, None), (4, 3, None)]
    run("restore", table, "--version", 3)
    assert count_of(table) == 1
    run("tag", table, "three", "--drop")
    assert "no tag" in refusal("restore", table, "--tag", "three")
    assert "--version or --tag" in refusal("restore", table, status=2)


def test_the_server(db, tmp_path):
    db.create_table("t", rows(0), primary_key="id")
    with Server(tmp_path) as server:
        table = server.client().open_table("t")
        table.add(rows(1, 2))
        table.tags.create("three", table.version)
        table.add(rows(3))
        db.create_table("t", rows(9), mode="overwrite", primary_key="id")
        table.add(rows(10))
        assert table.count_rows() == 2
        table.checkout("three")
        assert table.count_rows() == 3
        table.restore()
        assert table.count_rows() == 3
        before = table.version
        server.client().create_table("t", [{"x": 1}], mode="overwrite")
        assert versions(table) == list(range(1, before + 2))
        server.ask("t/restore", {"version": 99}).refuses(400, "no version 99")
