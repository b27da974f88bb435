"""Pylance commits while Upwell merges fragments. Both then read the same rows."""

import threading
from concurrent.futures import ThreadPoolExecutor

import lance
import numpy as np
import pyarrow as pa
import pytest

import upwell

ROWS, FRAGMENTS, DIMENSION, ATTEMPTS = 8000, 4, 96, 5


def fragmented(db, name):
    """Its index makes the merge take long."""
    values = np.random.default_rng(1).random(ROWS * DIMENSION, np.float32)
    vectors = pa.FixedSizeListArray.from_arrays(values, DIMENSION)
    rows = pa.table({"id": range(ROWS), "n": [0] * ROWS, "vector": vectors})
    table = db.create_table(name, schema=rows.schema)
    table.create_index(vector_column_name="vector")
    for batch in rows.to_batches(ROWS // FRAGMENTS):
        table.add(batch)
    return table


def delete(dataset, model):
    dataset.delete("id % 1000 = 7")
    return {id: row for id, row in model.items() if id % 1000 != 7}


def update(dataset, model):
    dataset.update({"n": "id"}, where="id % 1000 = 7")
    return {id: row | {"n": id * (id % 1000 == 7)} for id, row in model.items()}


def add_column(dataset, model):
    dataset.add_columns({"twice": "id * 2"})
    return {id: row | {"twice": id * 2} for id, row in model.items()}


def by_id(rows):
    rows = rows.drop_columns("vector").to_pylist()
    found = {row["id"]: row for row in rows}
    assert len(found) == len(rows)
    return found


def race(table, rival):
    """Gives the rows that should result. The rival starts once the merge has reserved its id."""
    dataset, merged = lance.dataset(table.uri), threading.Event()

    def interfere():
        while dataset.latest_version == dataset.version and not merged.wait(0.001):
            pass
        return rival(lance.dataset(table.uri), {id: {"id": id, "n": 0} for id in range(ROWS)})

    with ThreadPoolExecutor(1) as threads:
        outcome = threads.submit(interfere)
        try:
            table.optimize()
        finally:
            merged.set()
        return outcome.result()


def rival_came_first(uri):
    """Whether a version lies between the reservation and the merge."""
    versions = [lance.dataset(uri, each["version"]) for each in lance.dataset(uri).versions()]
    unmerged = [each for each in versions if len(each.get_fragments()) >= FRAGMENTS]
    return by_id(unmerged[-1].to_table()) != by_id(unmerged[0].to_table())


@pytest.mark.parametrize("rival", [delete, update, add_column])
def test_a_merge_takes_in_what_was_committed_meanwhile(tmp_path, rival):
    db = upwell.connect(tmp_path, manual_maintenance=True)
    for attempt in range(ATTEMPTS):
        with fragmented(db, f"t{attempt}") as table:
            try:
                model = race(table, rival)
            except OSError as error:  # The merge won, and pylance gave up.
                assert "conflict" in str(error).lower()
                continue
            theirs = lance.dataset(table.uri)
            theirs.validate()
            assert by_id(theirs.to_table()) == by_id(table.to_arrow()) == model
            assert max(each.physical_rows for each in theirs.get_fragments()) > ROWS * 0.9
            assert upwell.verify(table.uri)["damage"] == []
            if rival_came_first(table.uri):
                return
    pytest.fail("the rival never committed during the merge")
