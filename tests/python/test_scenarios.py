"""One file of scenarios gives the same results through C, the command, Python and the server."""

import json
import subprocess

import command
import lancedb.index
import pyarrow as pa
import pytest
from paths import ROOT, tool
from serving import KEY, Server

import upwell
import upwell.index

SCENARIOS = json.loads((ROOT / "tests/scenarios/scenarios.json").read_text())
each_scenario = pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda each: each["name"])


class Package:
    """Makes each step with the calls that Upwell's package and LanceDB's client have in common."""

    configs = upwell.index

    def __init__(self, db):
        self.db, self.table = db, None

    def given(self, rows):
        return rows

    def create(self, schema, rows, key=None, **how):
        how = {"exist_ok": True} if how == {"mode": "exist_ok"} else how
        self.table = self.db.create_table("t", **self.contents(schema, rows, key), **how)

    def contents(self, schema, rows, key):
        return {"data": rows, "schema": schema, "primary_key": key}

    def add(self, rows):
        self.table.add(self.given(rows))

    def merge(self, rows, update, insert, update_if=None):
        merge = self.table.merge_insert("id")
        merge = merge.when_matched_update_all(where=update_if) if update else merge
        merge = merge.when_not_matched_insert_all() if insert else merge
        merge.execute(self.given(rows))

    def update(self, set, where=None):
        self.table.update(where, values_sql=set)

    def delete(self, where):
        self.table.delete(where)

    def index(self, column, index_type, **options):
        self.table.create_index(column, config=getattr(self.configs, index_type)(**options))

    def tag(self, name):
        self.table.tags.create(name, self.table.version)

    def restore(self, tag):
        self.table.restore(tag)

    def version(self):
        return self.table.version

    def query(self, select, where=None, text=None, near=None, limit=None):
        search = self.table.search(text or near)
        search = search.where(where) if where else search
        search = search.limit(limit) if limit else search
        return search.select(select).to_arrow().to_pylist()


class Client(Package):
    configs = lancedb.index

    def given(self, rows):
        return pa.Table.from_pylist(rows)

    def contents(self, schema, rows, key):
        rows = upwell.connect("memory://").create_table("t", rows, schema).to_arrow()
        keyed = [
            f.with_nullable(False).with_metadata(KEY) if f.name == key else f for f in rows.schema
        ]
        return {"data": rows.cast(pa.schema(keyed)), "schema": pa.schema(keyed)}


def flags(**values):
    given = [(name, value) for name, value in values.items() if value is not None]
    return [part for name, value in given for part in (f"--{name.replace('_', '-')}", value)]


INDEX_TYPES = {"FTS": "text"}
TURNS_OFF = {
    "remove_stop_words": "--keep-stop-words",
    "stem": "--keep-suffixes",
    "lower_case": "--keep-case",
    "ascii_folding": "--keep-accents",
}


class Command:
    def __init__(self, folder):
        self.folder = folder

    def run(self, verb, *arguments):
        return command.json_lines(verb, self.folder / "t.lance", *arguments)

    def file(self, rows):
        path = self.folder / "rows.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    def create(self, schema, rows, key=None, mode=None):
        how = [f"--{mode.replace('_', '-')}"] if mode else []
        self.run("create", "--from", self.file(rows), *flags(schema=schema, key=key), *how)

    def add(self, rows):
        self.run("upsert", self.file(rows))

    def merge(self, rows, update, insert, update_if=None):
        only = ["--update-only"] * (not insert) + ["--if-absent"] * (not update)
        partial = ["--partial"] * update
        self.run("upsert", self.file(rows), *partial, *only, *flags(update_if=update_if))

    def update(self, set, where=None):
        settings = [part for name, to in set.items() for part in ("--set", f"{name} = {to}")]
        self.run("update", *settings, *flags(where=where))

    def delete(self, where):
        self.run("delete", "--where", where)

    def index(self, column, index_type, language=None, **switches):
        assert not any(switches.values())
        off = [TURNS_OFF[name] for name in switches]
        self.run(
            "index", column, "--type", INDEX_TYPES[index_type], *flags(language=language), *off
        )

    def tag(self, name):
        self.run("tag", name)

    def restore(self, tag):
        self.run("restore", "--tag", tag)

    def version(self):
        return json.loads(command.run("stats", self.folder / "t.lance").stdout)["version"]

    def query(self, select, near=None, **others):
        return self.run(
            "query", *flags(select=",".join(select), near=near and json.dumps(near), **others)
        )


def play(scenario, front_end):
    for step in scenario["steps"]:
        given = {
            name: value for name, value in step.items() if name not in ("do", "expect", "refused")
        }
        make = getattr(front_end, step["do"])
        if "refused" in step:
            with pytest.raises(Exception, match=step["refused"]):
                make(**given)
        elif step["do"] == "query":
            found = [[row[name] for name in step["select"]] for row in make(**given)]
            assert sorted(found, key=str) == sorted(step["expect"], key=str), step
        else:
            assert make(**given) == step.get("expect"), step


@each_scenario
def test_in_c(scenario, tmp_path):
    subprocess.run(
        [tool("play_scenario"), tmp_path / "t.lance"],
        input=json.dumps(scenario),
        text=True,
        check=True,
    )


@each_scenario
def test_with_the_command(scenario, tmp_path):
    play(scenario, Command(tmp_path))


@each_scenario
def test_in_python(scenario, tmp_path):
    with upwell.connect(tmp_path) as db:
        play(scenario, Package(db))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "scenario",
    [each for each in SCENARIOS if not each.get("needs_objects")],
    ids=lambda each: each["name"],
)
def test_through_the_server(scenario, tmp_path):
    with Server(tmp_path) as server:
        play(scenario, Client(server.client()))
