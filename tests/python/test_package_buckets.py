"""Handles on some buckets, and the package without Ray. tests/integration has the rest."""

import importlib
import sys

import pytest

import upwell
from upwell.errors import InvalidError


def test_handles_on_buckets_divide_the_table(tmp_path):
    db = upwell.connect(tmp_path)
    rows = [{"id": key} for key in range(40)]
    spec = upwell.LsmWriteSpec.bucket("id", 4)
    db.create_table("items", rows, primary_key="id", write_spec=spec).close()
    tables = [db.open_table("items", buckets=buckets) for buckets in ([3], range(3), ())]
    one, others, none = (table.query().to_list() for table in tables)
    assert one and others and not none
    assert sorted(row["id"] for row in one + others) == list(range(40))
    with pytest.raises(InvalidError, match="outside this handle's scope"):
        tables[0].upsert(others)
    for buckets, words in [([4], "no bucket 4"), ([-1], "from 0"), (2, "list"), ("1", "list")]:
        with pytest.raises(InvalidError, match=words):
            db.open_table("items", buckets=buckets)


def test_upwell_ray_names_the_extra_that_it_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "upwell.ray", raising=False)
    with pytest.raises(ModuleNotFoundError, match=r"upwell\[ray\]"):
        importlib.import_module("upwell.ray")
