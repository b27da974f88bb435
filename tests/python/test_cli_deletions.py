"""Deletions from files: no key is passed over, and nothing but the key counts."""

import json

import pytest
from command import create, created_from, refusal, rows_of, run, types_of, upsert, write


def table_of(folder, *keys):
    table = create(folder, "id string")
    upsert(table, [{"id": key} for key in keys])
    return table


def keys_of(table):
    return [row["id"] for row in rows_of(table)]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("line", "key"), [("id", "id"), ("ID", "ID"), ("_id", "_id"), ('"id"', "id")]
)
def test_a_header_that_is_also_a_live_key_must_be_settled(tmp_path, line, key, streamed):
    table = table_of(tmp_path, key, "x", "y")
    content = f"{line}\nx\n"
    delete = ["delete", table, "--file", "-" if streamed else write(tmp_path, "keys", content)]
    said = refusal(*delete, "--skip-bad-rows", stdin=content)
    assert "Pass --no-header to delete that row too, or --header-line 1 to keep it" in said
    assert keys_of(table) == [key, "x", "y"]
    run(*delete, "--header-line", 1, stdin=content)
    assert keys_of(table) == [key, "y"]
    run(*delete, "--no-header", stdin=content)
    assert keys_of(table) == ["y"]
    run("delete", table, "--file", "-", stdin=f"{line}\ny\n")
    assert keys_of(table) == []


@pytest.mark.parametrize("keys", [["id;1", "x;2"], ["a,1", "id,2", "x,3"], ["sep=;", "id", "x"]])
def test_keys_that_look_like_a_table_with_a_header(tmp_path, keys):
    table = table_of(tmp_path, *keys, "x")
    delete = ["delete", table, "--file", write(tmp_path, "keys", "\n".join(keys))]
    assert f"line 1: '{keys[0]}' looks like" in refusal(*delete)
    assert keys_of(table) == sorted({*keys, "x"})


def test_the_advice_for_such_keys_works(tmp_path):
    table = table_of(tmp_path, "id;1", "x;2", "x")
    delete = ["delete", table, "--file", write(tmp_path, "keys", "id;1\nx;2\n")]
    assert "Pass --no-header --delimiter none to" in refusal(*delete)
    run(*delete, "--no-header", "--delimiter", "none")
    assert keys_of(table) == ["x"]


@pytest.mark.parametrize("content", ["id,part\nx,1\n", "x,1\nid,part\n"])
def test_a_composite_key_that_spells_the_header(tmp_path, content):
    table = create(tmp_path, "id string, part string", key="id,part")
    upsert(table, [{"id": "id", "part": "part"}, {"id": "x", "part": "1"}])
    delete = ["delete", table, "--file", write(tmp_path, "keys", content)]
    assert "--no-header" in refusal(*delete)
    run(*delete, "--no-header")
    assert keys_of(table) == []


@pytest.mark.parametrize("header", [[], ["id"]])
@pytest.mark.parametrize(
    "keys",
    [
        ["a;b", "c"],
        ["c", "a,b"],
        ["a|b", "a\tb", "a,", "c", "d"],
        [f"k{i}" for i in range(100)] + ["a,b"],
    ],
)
def test_a_list_of_keys_may_have_delimiters_in_some(tmp_path, header, keys):
    table = table_of(tmp_path, *keys, "a", "b", "q,r")
    run("delete", table, "--file", "-", stdin="\n".join([*header, *keys, '"q,r"']))
    assert keys_of(table) == ["a", "b"]


@pytest.mark.parametrize("header", ["", "id\n"])
def test_lines_that_all_have_a_delimiter_may_be_rows(tmp_path, header):
    table = table_of(tmp_path, "Doe", "Doe, Jane", "Roe, Ann")
    delete = ["delete", table, "--file", write(tmp_path, "keys", header + "Doe, Jane\nRoe, Ann\n")]
    said = refusal(*delete)
    assert "'Doe, Jane' has 2 fields, but the key is one column" in said
    assert "pass --delimiter none" in said
    run(*delete, "--delimiter", "none")
    assert keys_of(table) == ["Doe"]


COLUMNS = "id int64, n int32 not null, day date32, price float64, e vector(2)"
FIRST = {"id": 1, "n": 1, "day": "2026-03-04", "price": 1.5, "e": [0.5, 1]}
JUNK = {"id": 1, "n": "?", "day": "03/04/2026", "price": "n/d", "e": [1, 2, 3]}


def change_file(folder, form, changes):
    if form == "jsonl":
        return write(folder, "changes.jsonl", "".join(json.dumps(row) + "\n" for row in changes))
    lines = [changes[0], *(row.values() for row in changes)]
    text = "".join(";".join(map(str, line)) + "\n" for line in lines)
    return write(folder, "changes.csv", text)


def with_operation(place, operation, row):
    return {"op": operation, **row} if place == "first" else {**row, "op": operation}


@pytest.mark.parametrize("place", ["first", "last"])
@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_only_the_key_of_a_deletion_counts(tmp_path, form, place):
    def changes(*rows):
        path = change_file(tmp_path, form, [with_operation(place, *row) for row in rows])
        return [path, "--op-column", "op"]

    kept = {**FIRST, "id": 2}
    stream = changes(("i", FIRST), ("d", JUNK), ("i", kept))
    table, declared, inferred = create(tmp_path, COLUMNS), tmp_path / "declared", tmp_path / "new"
    run("upsert", table, *stream)
    run("upsert", table, *stream, "--partial")
    run("create", declared, "--key", "ID", "--schema", COLUMNS, "--from", *stream)
    run("create", inferred, "--key", "id", "--from", *stream)
    assert rows_of(table) == rows_of(declared) == rows_of(inferred) == [kept]
    assert types_of(inferred) == types_of(table) | {"n": "int64"}

    assert "column 'n'" in refusal("upsert", table, *changes(("d", JUNK), ("u", JUNK)))
    assert "column 'id'" in refusal("upsert", table, *changes(("d", {**JUNK, "id": "?"})))
    assert "no column 'other'" in refusal("upsert", table, *changes(("d", {"id": 2, "other": 1})))


def test_a_deletion_settles_no_other_row_s_date(tmp_path):
    content = "op,id,day\nd,1,25/12/2026\nu,2,03/04/2026\n"
    table = create(tmp_path, "id int64, day date32")
    assert "ambiguous" in refusal("upsert", table, "-", "--op-column", "op", stdin=content)


def test_the_key_of_a_deletion_has_a_say_in_its_type(tmp_path):
    table, _ = created_from(tmp_path, "op,id\ni,1\nd,x\n", "--key", "id", "--op-column", "op")
    assert keys_of(table) == ["1"]
