"""Our clean-up, beside LanceDB and pylance handles that stay at the version which they opened."""

import contextlib

import pytest
from side_by_side import Table, rows, words

BASE = dict.fromkeys(range(6), "base")


@pytest.fixture(params=["upwell", "lancedb"])
def table(tmp_path, request):
    table = Table(tmp_path)
    (table.create if request.param == "upwell" else table.lancedb_create)(rows(range(6), "base"))
    return table


def go_on_without_them(table):
    """Gives the model."""
    table.run("delete", 3)
    table.run("checkpoint")
    table.upsert(rows([7], "ours"))
    table.run("checkpoint")
    table.gc("--foreign-versions")
    assert table.generations() == []
    return {key: word for key, word in BASE.items() if key != 3} | {7: "ours"}


def test_a_read_that_would_go_back_in_time_fails(table):
    stale = table.lancedb()
    model = go_on_without_them(table)
    with pytest.raises(Exception, match="cleaned_up_since_this_handle_was_opened"):
        stale.search().limit(None).to_arrow()
    stale.checkout_latest()
    assert words(stale.search().limit(None).to_arrow()) == model


def test_a_handle_that_has_every_compaction_reads_on(table):
    table.upsert(rows([7], "ours"))
    table.run("checkpoint")
    handle = table.lancedb()
    table.gc()
    assert table.generations() == []
    assert words(handle.search().limit(None).to_arrow()) == BASE | {7: "ours"}


WRITES = {
    "delete": (lambda handle: handle.delete("id = 2"), lambda model: model.pop(2)),
    "update": (
        lambda handle: handle.update(where="id = 2", values={"word": "theirs"}),
        lambda model: model.update({2: "theirs"}),
    ),
    "optimize": (lambda handle: handle.optimize(), lambda model: None),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_commits_rightly_or_not_at_all(table, write):
    table.lancedb().add(rows([9], "added"))
    stale = table.lancedb()
    model = go_on_without_them(table) | {9: "added"}
    attempt, apply = WRITES[write]
    with contextlib.suppress(RuntimeError, OSError, ValueError):
        attempt(stale)
        apply(model)
    table.expect(model)
    assert words(table.lance().to_table()) == model


def test_pylances_delete_revives_no_row(table):
    stale = table.lance()
    model = go_on_without_them(table)
    with contextlib.suppress(RuntimeError, OSError, ValueError):
        stale.delete("id = 2")
        del model[2]
    assert words(table.lance().to_table()) == model


def test_an_append_still_commits(table):
    stale = table.lancedb()
    model = go_on_without_them(table)
    stale.add(rows([9], "added"))
    table.expect(model | {9: "added"})


def test_clean_up_of_a_quiet_table_makes_no_further_version(table):
    go_on_without_them(table)
    version = table.lance().version
    table.gc("--foreign-versions")
    assert [v["version"] for v in table.lance().versions()] == [version]
