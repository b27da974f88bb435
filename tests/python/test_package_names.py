"""Both of LanceDB's sets of names, from names/lancedb.txt, in the package and the server."""

import asyncio
import importlib
import inspect
import re
import runpy
import subprocess
import sys

import lance
import peer
import pyarrow as pa
import pytest
from paths import ROOT
from serving import ID, Server

import upwell

GENERATOR = runpy.run_path(str(ROOT / "names" / "generate.py"))
CALLS, OPTIONS, FIELDS = (dict(GENERATOR["pairs"](kind)) for kind in ("call", "option", "field"))


def classes(package, modules):
    for module in modules:
        members = vars(importlib.import_module(f"{package}.{module}")).values()
        yield from (each for each in members if inspect.isclass(each))


def test_the_sources_are_what_the_table_generates():
    assert GENERATOR["outdated"]() == []


def test_the_table_has_every_name_that_lancedb_changed():
    word = "rte" if peer.RELEASE >= (0, 41) else "lsm"
    used = set()
    for owner in classes("lancedb", ["table", "remote.table", "query", "merge"]):
        for name, method in inspect.getmembers(owner, inspect.isfunction):
            if name[0] != "_" and word in name.split("_"):
                used |= {name, *inspect.signature(method).parameters}
    listed = {*CALLS.items(), *OPTIONS.items()}
    assert used - {"self", "spec", "enable"} == {pair[word == "rte"] for pair in listed}


def test_every_class_and_keyword_has_both_names():
    seen = set()
    for owner in classes("upwell", ["table", "query", "merge"]):
        for old, current in CALLS.items():
            assert hasattr(owner, old) == hasattr(owner, current), (owner, old)
            seen |= {old} if hasattr(owner, old) else set()
        for name, method in inspect.getmembers(owner, inspect.isfunction):
            keywords = inspect.signature(method).parameters.keys()
            for old in OPTIONS.keys() & keywords:
                twin = getattr(owner, CALLS.get(name, name))
                assert OPTIONS[old] in inspect.signature(twin).parameters, (owner, name)
    assert seen == CALLS.keys()
    assert upwell.RTEWriteSpec is upwell.LsmWriteSpec


def test_a_type_checker_sees_the_current_names(tmp_path):
    pytest.importorskip("mypy", reason="the linters are not installed")
    (tmp_path / "user.py").write_text(
        "import upwell\n"
        "async def use(t: upwell.Table, a: upwell.AsyncTable) -> None:\n"
        "    t.enable_rte(upwell.RTEWriteSpec.unsharded())\n"
        "    t.query().use_rte(False).to_arrow()\n"
        "    spec: upwell.RTEWriteSpec | None = await a.get_rte_spec()\n"
        "    t.enable_rte('bucket')\n"
    )
    checker = [sys.executable, "-m", "mypy", "--cache-dir=/dev/null", "--no-site-packages"]
    done = subprocess.run(
        [*checker, tmp_path / "user.py"], cwd=ROOT, capture_output=True, text=True
    )
    assert re.findall(r"user\.py:(\d+): error", done.stdout) == ["6"], done.stdout


def test_a_tables_life_under_the_current_names(tmp_path):
    table = upwell.connect(tmp_path, manual_maintenance=True).create_table("t", [{"id": 1, "n": 1}])
    assert (table.get_rte_spec(), table.get_rte_stats()) == (None, None)
    table.set_unenforced_primary_key("id")
    table.enable_rte(upwell.RTEWriteSpec.bucket("id", 1))
    table.create_scalar_index("n", name="buckets")
    assert table.get_rte_spec().maintained_indexes is None

    table.merge_insert("id").when_not_matched_insert_all().use_rte(False).execute([{"id": 2}])
    table.upsert({"id": 3}, use_rte=False)
    table.upsert({"id": 4}, use_rte=True)
    assert (len(table), table.query().use_rte(False).count()) == (4, 3)
    assert (table.get(4, use_rte=False), len(table.get_many([3, 4], use_rte=False))) == (None, 1)
    assert table.key_states([4], use_rte=False) == ["absent"]
    with pytest.raises(ValueError, match="the same option"):
        table.upsert({"id": 5}, use_lsm=True, use_rte=False)

    table.flush_rte()
    (shard,) = table.get_rte_stats(include_sstable_rows=True)["table_shards"]
    assert "generations" not in shard
    assert shard["sstables"] == table.get_lsm_stats()["buckets"][0]["generations"]
    assert [(each["rows"], *each["indexed_rows"]) for each in shard["sstables"]] == [(1, "buckets")]
    table.compact_rte()
    assert lance.dataset(table.uri).count_rows() == 4

    async def rest(awaited):
        await awaited.upsert({"id": 5})
        await awaited.checkpoint_rte()
        assert await awaited.query().use_rte(False).count() == 5
        await awaited.close_rte_writers()
        assert not (await awaited.get_rte_stats())["table_shards"][0]["owned"]
        await awaited.disable_rte()
        assert await awaited.get_rte_spec() is None

    asyncio.run(rest(upwell.AsyncTable(table)))


@pytest.mark.parametrize("current", [False, True])
def test_the_server_replies_in_the_names_of_the_request(tmp_path, current):
    def named(names, old):
        return names[old] if current else old

    with Server(tmp_path) as server:

        def call(old, body=None):
            return server.ask(f"t/{named(CALLS, old)}/", body).json()

        def shard():
            stats = call("get_lsm_stats", {named(OPTIONS, "include_generation_rows"): True})
            ((only,),) = stats[named(FIELDS, "lsm_stats")].values()
            assert stats == {named(FIELDS, "lsm_stats"): {named(FIELDS, "buckets"): [only]}}
            return only

        def in_base():
            return server.ask("t/count_rows/", {named(OPTIONS, "use_lsm"): False}).json()

        server.ask("t/create/", pa.schema([ID]).empty_table()).json()
        server.ask("t/create_index/", {"column": "id", "index_type": "BTREE"}).json()
        for given, old_reply in (None, ["id_idx"]), ([], []), (["id_idx"], ["id_idx"]):
            call("unset_lsm_write_spec")
            assert call("get_lsm_write_spec") == {named(FIELDS, "lsm_write_spec"): None}
            spec = {"sharding": {"mode": "unsharded"}, "maintained_indexes": given}
            call("set_lsm_write_spec", spec)
            stored = call("get_lsm_write_spec")[named(FIELDS, "lsm_write_spec")]
            assert stored["maintained_indexes"] == (given if current else old_reply)

        server.ask("t/insert/", pa.table({"id": [1]})).json()
        assert in_base() == 0
        assert shard().keys() & {"generations", "sstables"} == {named(FIELDS, "generations")}
        call("flush_lsm")
        assert shard()["memtables"] == [] or shard()["memtables"][0]["rows"] == 0
        call("compact_lsm")
        server.ask("t/insert/", pa.table({"id": [2]})).json()
        assert in_base() == 1
        call("checkpoint_lsm")
        assert in_base() == 2
        both = {"use_lsm": True, "use_rte": False}
        assert server.ask("t/query/", both).refuses(400, "the same option")
