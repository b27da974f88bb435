"""Tables that are replaced, and files that are cut short, under the package and the server."""

import json
import os
import subprocess
import sys

import command
import numpy as np
import pyarrow as pa
import pytest
from serving import Server

import upwell
from upwell import errors


def make(folder, word):
    """Another process makes folder/t.lance, with one row in the log."""
    table = command.create(folder, "id int64, word string", name="t")
    command.upsert(table, [{"id": 1, "word": word}], "--durability", "os")
    return table


def words(table):
    return sorted(row["word"] for row in command.rows_of(table))


# Each gives the folder of tables, and what puts another table at its path and gives the old one's.


def moved(root):
    old, new = make(root / "db", "old"), make(root / "next", "new")

    def replace():
        kept = old.rename(root / "kept.lance")
        new.rename(old)
        return kept

    return root / "db", replace


def parent_moved(root):
    make(root / "db", "old"), make(root / "next", "new")

    def replace():
        (root / "db").rename(root / "kept")
        (root / "next").rename(root / "db")
        return root / "kept/t.lance"

    return root / "db", replace


def linked(link, old, new):
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(old)
    return lambda: (link.unlink(), link.symlink_to(new))


def relinked(root):
    old, new = make(root / "blue", "old"), make(root / "green", "new")
    point = linked(root / "db/t.lance", old, new)
    return root / "db", lambda: point() and old


def parent_relinked(root):
    old, new = make(root / "blue", "old"), make(root / "green", "new")
    point = linked(root / "db", old.parent, new.parent)
    return root / "db", lambda: point() and old


def created_again(root):
    old = make(root / "db", "old")

    def replace():
        subprocess.run(["rm", "-r", old], check=True)
        make(root / "db", "new")

    return root / "db", replace


WAYS = pytest.mark.parametrize(
    "way", [moved, parent_moved, relinked, parent_relinked, created_again]
)


@WAYS
def test_the_package_opens_the_new_table_and_refuses_writes_to_the_old(tmp_path, way):
    folder, replace = way(tmp_path)
    with upwell.connect(folder, durability="os") as db:
        old = db.open_table("t")
        old.upsert({"id": 2, "word": "before"})
        kept = replace()
        with pytest.raises(errors.NotFoundError, match="replaced"):
            old.upsert({"id": 3, "word": "refused"})
        new = db.open_table("t")
        assert new.query().to_list() == [{"id": 1, "word": "new"}]
        new.upsert({"id": 4, "word": "after"})
    assert words(folder / "t.lance") == ["after", "new"]
    assert kept is None or words(kept) == ["before", "old"]


@WAYS
def test_a_handle_that_has_not_noticed_is_not_shared(tmp_path, way):
    folder, replace = way(tmp_path)
    with upwell.connect(folder) as db, db.open_table("t") as old:
        assert old.get(1)["word"] == "old"
        replace()
        assert db.open_table("t").get(1)["word"] == "new"


@WAYS
def test_the_server_serves_the_new_table(tmp_path, way):
    folder, replace = way(tmp_path)
    with Server(folder, "--durability", "os") as server:
        server.ask("t/insert/", pa.table({"id": [2], "word": ["before"]})).json()
        kept = replace()
        assert server.ask("t/query/").rows()["word"].to_pylist() == ["new"]
        server.ask("t/insert/", pa.table({"id": [4], "word": ["after"]})).json()
    assert words(folder / "t.lance") == ["after", "new"]
    assert kept is None or words(kept) == ["before", "old"]


def test_a_relative_path_means_where_it_led_at_the_time(tmp_path, monkeypatch):
    first, second = make(tmp_path / "a/db", "a"), make(tmp_path / "b/db", "b")
    monkeypatch.chdir(tmp_path / "a")
    with upwell.connect("db") as one, one.open_table("t") as table:
        monkeypatch.chdir(tmp_path / "b")
        with upwell.connect("db") as other:
            other.open_table("t").upsert({"id": 2, "word": "second"})
        table.upsert({"id": 2, "word": "first"})
    monkeypatch.undo()
    assert (words(first), words(second)) == (["a", "first"], ["b", "second"])


@pytest.fixture
def data_file(tmp_path):
    with upwell.connect(tmp_path) as db:
        db.create_table("t", pa.table({"id": np.arange(100_000)}))
    (found,) = (tmp_path / "t.lance/data").iterdir()
    return found


CUTTING = """
import faulthandler, os, sys, upwell
folder, file, when = sys.argv[1:]
if when == "before": faulthandler.enable()
table = upwell.connect(folder).open_table("t")
rows = table.to_arrow()
if when == "after": faulthandler.enable()
os.truncate(file, 1000)
assert len(rows["id"].to_pylist()) == 100_000
try:
    table.count_rows("id % 7 = 1")
except upwell.errors.CorruptError as error:
    print(error)
"""


@pytest.mark.parametrize("faulthandler", ["never", "before", "after"])
def test_python_survives_a_file_that_is_cut_short(tmp_path, data_file, faulthandler):
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    arguments = [sys.executable, "-c", CUTTING, tmp_path, data_file, faulthandler]
    done = subprocess.run(arguments, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert f"{data_file.name} was cut short" in done.stdout


def test_the_server_survives_a_file_that_is_cut_short(tmp_path, data_file):
    content, counting = data_file.read_bytes(), json.dumps({"predicate": "id % 2 = 1"})
    with Server(tmp_path) as server:
        assert server.ask("t/count_rows/", counting).json() == 50_000
        os.truncate(data_file, 1000)
        assert server.ask("t/count_rows/", counting).refuses(500, data_file.name)
        data_file.write_bytes(content)
        assert server.ask("t/count_rows/", counting).json() == 50_000
