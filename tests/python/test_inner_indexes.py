"""Scalar indexes on lists, nested fields and JSON paths, from the package and the command."""

from pathlib import Path

import command
import pytest

import upwell
from upwell.errors import InvalidError
from upwell.index import BTree, LabelList

SCHEMA = "id int64, tags list<string>, meta struct<tenant: string>, body json"
ROWS = [
    {"id": 1, "tags": ["a", "b"], "meta": {"tenant": "x"}, "body": {"n": 1, "N": 2}},
    {"id": 2, "tags": ["b"], "meta": None, "body": {"n": "2"}},
]
FILTERS = ["array_has(tags, 'a')", "meta.tenant IS NULL", "json_get_int(body, 'n') = 2"]


def test_the_package_builds_lists_and_drops_them(tmp_path: Path) -> None:
    table = upwell.connect(tmp_path).create_table("t", ROWS, schema=SCHEMA, primary_key="id")
    table.create_index("tags", config=LabelList())
    table.create_scalar_index("tags", index_type="LABEL_LIST")
    table.create_scalar_index("meta.tenant")
    table.create_index("body", config=BTree(path="n"))
    table.create_scalar_index("body", path="$.N")
    table.checkpoint_lsm()
    assert [(i.name, i.index_type, i.columns) for i in table.list_indices()] == [
        ("body.N_idx", "BTree", ["body"]),
        ("body.n_idx", "BTree", ["body"]),
        ("meta.tenant_idx", "BTree", ["meta.tenant"]),
        ("tags_idx", "LabelList", ["tags"]),
    ]
    assert table.index_stats("tags_idx").index_type == "LABEL_LIST"
    table.wait_for_index(["tags_idx"])
    for where in FILTERS:
        assert table.count_rows(where) == 1
        assert "scalar index" in table.query().where(where).explain_plan()
    table.drop_index("body.n_idx")
    assert "scalar index" not in table.query().where(FILTERS[2]).explain_plan()
    with pytest.raises(InvalidError, match="needs json"):
        table.create_scalar_index("tags", path="$[0]")


def test_the_command_builds_lists_and_drops_them(tmp_path: Path) -> None:
    table = command.create(tmp_path, SCHEMA)
    for target in (["tags"], ["meta.tenant"], ["body", "--path", "n"], ["body", "--path", "$.N"]):
        command.run("index", table, *target, "--type", "scalar")
    assert "--path" in command.refusal("index", table, "body", "--drop")
    command.run("index", table, "body", "--path", "n", "--drop")
    command.run("index", table, "meta.tenant", "--drop")
    assert command.json_lines("index", table) == [
        {"name": "body.N_idx", "type": "scalar", "column": "body", "path": "$.N"},
        {"name": "tags_idx", "type": "scalar", "column": "tags", "items": True},
    ]
