"""Merges and partial writes change only what each row names, and every write counts its rows."""

import json
import os
import random
import threading

import pandas as pd
import pyarrow as pa
import pytest
from command import create, rows_of, run, upsert, write

import upwell
from upwell.errors import InvalidError

NESTED = "id int64, a string, b string, s struct<x: int64, t: struct<y: int64, z: list<int64>>>"
SHAPE = {"a": None, "b": None, "s": {"x": None, "t": {"y": None, "z": None}}}
ROUNDS, SEED = int(os.environ.get("UPWELL_ROUNDS", 3)), int(os.environ.get("UPWELL_SEED", 0))


@pytest.fixture
def db(tmp_path):
    with upwell.connect(tmp_path, durability="os") as db:
        yield db


def merge(table, rows, where=None):
    clauses = table.merge_insert("id").when_matched_update_all(where=where)
    return clauses.when_not_matched_insert_all().execute(rows)


def rows(table):
    return table.to_arrow().sort_by("id").to_pylist()


def counts(result):
    return result.inserted, result.updated, result.deleted


def draw(rng, shape):
    def value(name, inner):
        if rng.random() < 0.2:
            return None
        number = rng.randrange(100)
        return (
            draw(rng, inner)
            if inner
            else {"a": "a", "b": f"b{number}", "z": [number]}.get(name, number)
        )

    return {name: value(name, inner) for name, inner in shape.items() if rng.random() < 0.6}


def overlaid(old, new, shape):
    """The rule, on Python's own values."""
    result = {name: (old or {}).get(name) for name in shape}
    for name in new.keys() & shape.keys():
        goes_deeper = shape[name] and new[name] is not None
        result[name] = overlaid(result[name], new[name], shape[name]) if goes_deeper else new[name]
    return result


def random_batch(rng):
    return [{"id": rng.randrange(6)} | draw(rng, SHAPE) for _ in range(rng.randrange(1, 20))]


def apply_to_model(model, batch, deletes):
    inserted = updated = deleted = 0
    for row, is_deleted in zip(batch, deletes, strict=True):
        if is_deleted:
            deleted += model.pop(row["id"], None) is not None
            continue
        updated += row["id"] in model
        inserted += row["id"] not in model
        model[row["id"]] = {"id": row["id"]} | overlaid(model.get(row["id"]), row, SHAPE)
    return inserted, updated, deleted


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize("seed", range(SEED, SEED + ROUNDS))
def test_each_row_changes_what_it_names(db, key, seed):
    rng, model = random.Random(seed), {}
    table = db.create_table("t", schema=NESTED, primary_key=key)
    for _ in range(40):
        batch = random_batch(rng)
        way = rng.choice(["merge", "chunks", "conditional", *(["upsert", "apply"] if key else [])])
        deletes = [way == "apply" and rng.random() < 0.3 for _ in batch]
        expected = apply_to_model(model, batch, deletes)
        if way == "upsert":
            assert counts(table.upsert(batch, partial=True)) == expected
        elif way == "apply":
            assert counts(table.apply(batch, deletes, partial=True)) == expected
        else:
            given = iter([batch[:3], batch[3:4], batch[4:]]) if way == "chunks" else batch
            always = "target.s.x IS NULL OR target.s.x >= 0" if way == "conditional" else None
            done = merge(table, given, always)
            assert (done.num_inserted_rows, done.num_updated_rows, 0) == expected
        if key and rng.random() < 0.2:
            rng.choice([table.flush_lsm, table.checkpoint_lsm])()
        assert rows(table) == [model[id] for id in sorted(model)]


def test_the_command_keeps_the_same_rule(tmp_path):
    rng, model = random.Random(SEED), {}
    table = create(tmp_path, NESTED)
    for flags in (["--partial"], ["--partial", "--update-if", "true"], ["--partial"]):
        batch = random_batch(rng) + random_batch(rng)
        apply_to_model(model, batch, [False] * len(batch))
        path = write(tmp_path, "rows.jsonl", "".join(json.dumps(row) + "\n" for row in batch))
        run("upsert", table, path, *flags)
        assert rows_of(table) == [model[id] for id in sorted(model)]


@pytest.mark.parametrize("flags", [[], ["--update-only"], ["--update-if", "true"]])
def test_the_command_replaces_whole_rows_without_partial(tmp_path, flags):
    table = create(tmp_path, "id int64, a string, s struct<x: int64, y: int64>")
    upsert(table, [{"id": 1, "a": "old", "s": {"x": 1, "y": 2}}])
    upsert(table, [{"id": 1, "s": {"x": 5}}], *flags)
    assert rows_of(table) == [{"id": 1, "a": None, "s": {"x": 5, "y": None}}]


def test_arrow_and_pandas_keep_the_columns_and_fields_that_they_lack(db):
    table = db.create_table("t", schema=NESTED, primary_key="id")
    old = {"a": "a", "b": "b", "s": {"x": 1, "t": {"y": 2, "z": [3]}}}
    table.upsert([{"id": id} | old for id in (1, 2)])
    merge(table, pa.table({"id": [1], "a": [None], "b": ["B"], "s": [{"t": {"y": 7}}]}))
    merge(table, iter([pa.table({"id": [2], "a": ["A"]}), pa.table({"b": ["C"], "id": [1]})]))
    merge(table, pd.DataFrame({"id": [1, 2], "s": [{"x": 8}, {"t": {"z": []}}]}))
    assert rows(table) == [
        {"id": 1, "a": None, "b": "C", "s": {"x": 8, "t": {"y": 7, "z": [3]}}},
        {"id": 2, "a": "A", "b": "b", "s": {"x": 1, "t": {"y": 2, "z": []}}},
    ]


def test_a_required_value_may_be_left_out_only_where_one_is_stored(db):
    schema = "id int64, n int64 not null, s struct<x: int64 not null, y: int64>"
    table = db.create_table("t", schema=schema, primary_key="id")
    table.upsert({"id": 1, "n": 1, "s": {"x": 1, "y": 1}})
    merge(table, [{"id": 1, "s": {"y": 2}}, {"id": 2, "n": 2}])
    before = rows(table)
    assert before == [{"id": 1, "n": 1, "s": {"x": 1, "y": 2}}, {"id": 2, "n": 2, "s": None}]
    for message, batch in [
        ("'n' is missing, and is not nullable, but row 1 is new", [{"id": 1, "n": 5}, {"id": 3}]),
        ("field 'x' is missing", [{"id": 2, "s": {"y": 1}}]),
        ("field 'x' is missing", [{"id": 1, "s": None}, {"id": 1, "s": {"y": 1}}]),
        ("row 1: null", [{"id": 1}, {"id": 2, "n": None}]),
        ("not nullable", [{"id": 1, "s": {"x": None}}]),
    ]:
        with pytest.raises(InvalidError, match=message):
            merge(table, batch)
    with pytest.raises(InvalidError, match="field 'x' is null"):
        table.upsert({"id": 1, "n": 1, "s": {"y": 3}})
    assert rows(table) == before


def test_lists_and_maps_are_replaced_whole(db):
    schema = "id int64, l list<struct<x: int64, y: int64>>, m map<string, int64>"
    table = db.create_table("t", schema=schema, primary_key="id")
    table.upsert({"id": 1, "l": [{"x": 1, "y": 2}], "m": {"p": 1}})
    merge(table, [{"id": 1, "l": [{"x": 5}], "m": {"q": 2}}])
    assert rows(table) == [{"id": 1, "l": [{"x": 5, "y": None}], "m": [("q", 2)]}]


def test_rows_that_name_different_columns_leave_no_embedding_stale(db):
    function = {"name": "f", "model": {}, "source_column": "text", "vector_column": "v"}
    columns = {"id": pa.int64(), "text": pa.string(), "v": pa.list_(pa.float32(), 1)}
    schema = pa.schema(columns, {"embedding_functions": json.dumps([function])})
    table = db.create_table("t", schema=schema, primary_key="id")
    table.upsert([{"id": id, "text": "old", "v": [0.0]} for id in (1, 2)])
    both = {"id": 1, "text": "new", "v": [1.0]}
    for id in (1, 2):
        with pytest.raises(InvalidError, match="stale"):
            merge(table, [both, {"id": id, "text": "newer"}])
    merge(table, [both, {"id": 2, "text": "old"}, {"id": 1}])
    assert rows(table) == [both, {"id": 2, "text": "old", "v": [0.0]}]


SPECS = {
    "unsharded": None,
    "by the key": upwell.LsmWriteSpec.bucket("id", 3),
    "outside the key": upwell.LsmWriteSpec.identity("zone"),
}


@pytest.mark.parametrize("spec", SPECS)
def test_writes_by_key_are_counted_one_row_at_a_time(db, spec):
    rng, model = random.Random(SEED), {}
    schema = "id int64, zone int64"
    table = db.create_table("t", schema=schema, primary_key="id", write_spec=SPECS[spec])
    for _ in range(80):
        ids = [rng.randrange(8) for _ in range(rng.randrange(1, 12))]
        batch = [{"id": id, "zone": rng.randrange(2)} for id in ids]
        share = rng.choice([0, 0.4, 0.4, 1])
        deletes = [rng.random() < share for _ in ids]
        wait = rng.random() < 0.7
        if share == 1:
            done = table.delete_keys(ids, wait=wait)
        else:
            done = table.apply(batch, deletes, wait=wait) if share else table.upsert(batch)
        assert counts(done) == apply_to_model(model, batch, deletes)
        if rng.random() < 0.15:
            rng.choice([table.flush_lsm, table.checkpoint_lsm])()


def test_a_merge_is_counted_by_a_writer_without_a_memtable(db):
    spec = upwell.LsmWriteSpec.unsharded().with_writer_config_defaults({"enable_memtable": "false"})
    table = db.create_table("t", schema="id int64", primary_key="id", write_spec=spec)
    assert counts(table.upsert({"id": 1})) == (0, 0, 0)
    done = merge(table, [{"id": 1}, {"id": 2}])
    assert (done.num_inserted_rows, done.num_updated_rows) == (1, 1)


def test_of_threads_that_merge_one_key_exactly_one_inserts_it(db):
    table, done = db.create_table("t", schema="id int64, n int64", primary_key="id"), []

    def work():
        done.extend(merge(table, [{"id": id, "n": 0}]) for id in range(50))

    threads = [threading.Thread(target=work) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(each.num_inserted_rows for each in done) == 50
    assert sum(each.num_updated_rows for each in done) == 350
