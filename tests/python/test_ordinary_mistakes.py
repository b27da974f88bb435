"""Undoing a change, and rows that come in objects which are easy to misread."""

import uuid

import command
import numpy as np
import pandas as pd
import polars as pl
import pydantic
import pytest

import upwell


@pytest.fixture
def db(tmp_path):
    with upwell.connect(tmp_path) as connection:
        yield connection


def rows(table):
    return table.query().order_by("id").to_list()


def test_a_tag_of_the_checked_out_version_holds_what_it_reads(db):
    table = db.create_table("t", [{"id": 1, "a": "good"}], primary_key="id")
    table.update(values={"a": "bad"})
    table.checkout(1)
    table.tags.create("good", 1)
    table.checkout("good")
    assert rows(table) == [{"id": 1, "a": "good"}]


def test_restoring_a_dropped_column_brings_back_its_fresh_values(db):
    table = db.create_table("t", [{"id": 1, "a": "old"}], primary_key="id")
    fresh = [{"id": 1, "a": "new"}, {"id": 2, "a": "y"}]
    table.upsert(fresh)
    table.restore(table.drop_columns(["a"]).version - 1)
    assert rows(table) == fresh


def test_a_column_is_computed_beside_another_writer(db):
    table = db.create_table("t", schema="id int64, a string", primary_key="id")
    table.upsert({"id": 1, "a": "x"})
    command.run("alter", table.uri, "compute", "c = upper(a)")
    table.upsert({"id": 2, "c": "Y"})
    assert [row["c"] for row in rows(table)] == ["X", "Y"]


def test_a_generator_may_reuse_its_row(db):
    def reused():
        row = {"v": np.zeros(2, np.float32)}
        for row["id"] in range(3):
            row["v"][0] = row["id"]
            yield row

    table = db.create_table("t", schema="id int64, v vector(2)", primary_key="id")
    table.upsert(reused())
    assert rows(table) == [{"id": i, "v": [i, 0]} for i in range(3)]


def test_objects_in_frames_keep_their_meaning(db):
    one = uuid.uuid4()
    table = db.create_table("t", pl.DataFrame({"id": [1], "u": [one]}), primary_key="id")
    table.add_columns("month string")
    table.upsert(pd.DataFrame({"id": [2, 3], "month": pd.PeriodIndex(["2024-01", None], freq="M")}))
    assert [(row["u"], row["month"]) for row in rows(table)] == [
        (one, None),
        (None, "2024-01"),
        (None, None),
    ]


def test_a_model_names_only_the_fields_that_were_set(db):
    class Item(pydantic.BaseModel):
        id: int
        a: str | None = None
        b: str | None = "default"

    table = db.create_table("t", [{"id": 1, "a": "a", "b": "b"}], primary_key="id")
    table.upsert([Item(id=1, a="z")], partial=True)
    table.upsert([Item(id=2)])
    assert rows(table) == [{"id": 1, "a": "z", "b": "b"}, {"id": 2, "a": None, "b": "default"}]


def test_inference_keeps_the_cents_of_a_large_amount(tmp_path):
    (tmp_path / "v.csv").write_text("id,amount,x\n1,99999999999999.99,0.10000000000000001\n")
    command.run("create", tmp_path / "t.lance", "--key", "id", "--from", tmp_path / "v.csv")
    assert command.rows_of(tmp_path / "t.lance") == [
        {"id": 1, "amount": "99999999999999.99", "x": 0.1}
    ]


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize(
    "empty", [pd.DataFrame(), pl.DataFrame(), pd.DataFrame(columns=["id"]), []]
)
def test_an_empty_frame_is_no_rows(db, key, empty):
    table = db.create_table(
        "t", [{"id": 1, "v": "a"}], "id int64 not null, v string", primary_key=key
    )
    table.add(empty)
    table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(empty)
    if key:
        assert table.upsert(empty, partial=True).rows == table.delete_keys(empty).rows == 0
    assert rows(table) == [{"id": 1, "v": "a"}]
