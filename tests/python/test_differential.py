"""Generated values through Upwell and LanceDB, with a plain model and DuckDB to settle disputes.

Upwell must always give what the model gives. So where LanceDB refuses a write or stores something
else, the fault is its own. Where the model has no answer, as for a value of another type than its
column's, a difference must be a row of docs/coming-from-lancedb.md, which `documented` names.

UPWELL_ROUNDS runs more seeds, starting at UPWELL_SEED.
"""

import datetime as dt
import math
import os
import random
import uuid
from decimal import Decimal

import duckdb
import lancedb
import peer
import pyarrow as pa
import pytest
from generated_values import OTHERS, SCALARS, SHAPES, column, comparable, shapes_for
from paths import ROOT

import upwell
from upwell.errors import InvalidError

FIRST_SEED = int(os.environ.get("UPWELL_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("UPWELL_ROUNDS", 1)))
PAGE = (ROOT / "docs" / "coming-from-lancedb.md").read_text()
REFUSED = "refused"

pytestmark = [peer.since(0, 42), pytest.mark.parametrize("seed", SEEDS)]


def documented(row):
    assert f"\n| {row} |" in PAGE, f"the page has no row '{row}'"
    return True


def contents(table):
    return comparable(table.to_arrow().sort_by("id").to_pylist())


def attempt(work, *arguments):
    """For LanceDB, which raises all manner of exceptions, and sometimes panics."""
    try:
        return work(*arguments)
    except KeyboardInterrupt:
        raise
    except BaseException:
        return REFUSED


def merge(table, rows):
    table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(rows)


def literal(value):
    """As SQL that the three engines read alike, or None."""
    if isinstance(value, bool | int | Decimal):
        return format(value, "f") if isinstance(value, Decimal) else str(value)
    if isinstance(value, float):
        return f"CAST('{value!r}' AS DOUBLE)"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, dt.datetime | dt.time | uuid.UUID):
        return f"'{value}'"
    return f"DATE '{value}'" if isinstance(value, dt.date) else None


class Sides:
    """One table in each engine, and a dict of what they should hold."""

    def __init__(self, folder, kind, rng):
        self.rng, self.kind, self.model = rng, kind, {}
        self.schema = pa.schema({"id": pa.int64(), "v": kind, "w": pa.int64()})
        db = upwell.connect(folder / "upwell", durability="os")
        self.keyed = db.create_table("keyed", schema=self.schema, primary_key="id")
        self.ours = [self.keyed, db.create_table("plain", schema=self.schema)]
        self.theirs = lancedb.connect(folder / "lancedb").create_table("t", schema=self.schema)
        self.agreements = 0

    def write(self, what, work):
        wanted = comparable([self.model[id] for id in sorted(self.model)])
        for table in self.ours:
            work(table)
            if table is self.keyed and self.rng.random() < 0.4:
                self.rng.choice([table.flush_lsm, table.checkpoint_lsm])()
            assert contents(table) == wanted, what
        if attempt(work, self.theirs) != REFUSED and attempt(contents, self.theirs) == wanted:
            self.agreements += 1
        else:
            self.theirs.add(self.keyed.to_arrow(), mode="overwrite")

    def send(self, call, shape, ids, names):
        values = {"id": ids, "v": column(self.rng, self.kind, len(ids)), "w": ids[::-1]}
        rows = pa.table({name: values[name] for name in names})
        for row in rows.to_pylist():
            if shape == "pandas" and comparable(row.get("v")) == "NaN":
                row["v"] = None  # It has no other null for floats.
            self.model[row["id"]] = self.model.get(row["id"], {"v": None, "w": None}) | row
        self.write((shape, rows.to_pylist()), lambda table: call(table, SHAPES[shape](rows)))

    def update(self):
        (value,) = column(self.rng, self.kind, 1).to_pylist()
        for id in range(0, len(self.model), 5):
            self.model[id]["v"] = value
        self.write(("update", value), lambda table: table.update("id % 5 = 0", {"v": value}))

    def filter(self, where, judge):
        def passing(table):
            found = table.search().where(where).select(["id"]).limit(1000).to_arrow()
            return sorted(found["id"].to_pylist())

        keyed, plain = map(passing, self.ours)
        assert keyed == plain, where
        if keyed == attempt(passing, self.theirs):
            self.agreements += 1
        else:
            assert keyed == judge(), where


COMPARISONS = {
    "=": lambda order: order == 0,
    "<>": lambda order: order != 0,
    "<": lambda order: order < 0,
    ">=": lambda order: order >= 0,
}


def rank(value):
    """NaN follows every number."""
    is_nan = isinstance(value, float) and math.isnan(value)
    return (is_nan, 0 if is_nan else comparable(value))


def check_filters(sides):
    rng, model = sides.rng, sides.model
    values = {id: row["v"] for id, row in sorted(model.items()) if row["v"] is not None}
    sides.filter("v IS NOT NULL", lambda: list(values))
    if sides.kind == pa.json_() or not values or literal(next(iter(values.values()))) is None:
        return

    def by_model(operator, bound):
        orders = {id: (rank(v) > rank(bound)) - (rank(v) < rank(bound)) for id, v in values.items()}
        return [id for id, order in orders.items() if COMPARISONS[operator](order)]

    def by_duckdb(where):
        rows = pa.table({"id": list(model), "v": pa.array([r["v"] for r in model.values()], kind)})
        return sorted(id for (id,) in duckdb.from_arrow(rows).filter(where).select("id").fetchall())

    kind = sides.kind
    for operator in COMPARISONS:
        bound = rng.choice(list(values.values()))
        sides.filter(f"v {operator} {literal(bound)}", lambda: by_model(operator, bound))  # noqa: B023
        counted = sides.keyed.count_rows(f"v {operator} ?", params=[bound])
        assert counted == len(by_model(operator, bound)), (operator, bound)
    if kind not in SCALARS:
        return
    a, b = map(literal, sorted(rng.choices(list(values.values()), k=2), key=rank))
    for where in (
        f"v IN ({a}, {b}) OR v IS NULL",
        f"v NOT IN ({a}, NULL)",
        f"v BETWEEN {a} AND {b}",
    ):
        sides.filter(where, lambda: by_duckdb(where))  # noqa: B023


@pytest.mark.parametrize("kind", SCALARS + OTHERS, ids=str)
def test_values_of_a_columns_own_type(tmp_path, kind, seed):
    rng = random.Random(f"{seed} {kind}")
    sides = Sides(tmp_path, kind, rng)
    for shape in shapes_for(kind):
        known = len(sides.model)
        sides.send(lambda t, rows: t.add(rows), shape, [*range(known, known + 5)], ["id", "v", "w"])
        ids = [*rng.sample(range(known + 5), 3), known + 5]
        sides.send(merge, shape, ids, rng.choice([["id", "v", "w"], ["v", "id"], ["id", "w"]]))
    if not (pa.types.is_decimal256(kind) and documented("Decimals of more than 38 digits")):
        sides.update()
        check_filters(sides)
    assert sides.agreements >= 3, "LanceDB hardly took part"
    for table in sides.ours:
        table.close()


# ---- Values of another type ----


def family(kind):
    tests = ("boolean", "integer", "floating", "decimal", "timestamp", "date", "time", "binary")
    return next((name for name in tests if getattr(pa.types, f"is_{name}")(kind)), "string")


NUMBERS = {"integer", "floating", "decimal"}
MOMENTS = {"timestamp", "date"}


def means_the_same(given, stored):
    """Whether the model can tell that nothing was lost."""
    if isinstance(stored, str) and isinstance(given, int | float | Decimal):
        return stored.lower() == str(given).lower() or type(given)(stored) == given
    return comparable(given) == comparable(stored)


def explain(source, target, given, ours, theirs):
    """Whether a difference is LanceDB's fault, or one that the page lists."""
    kinds = {family(source), family(target)}
    if theirs == REFUSED:
        return documented("Values of another type")
    if ours == REFUSED:
        if kinds <= NUMBERS | {"string"} and family(target) != "string":
            return not means_the_same(given, theirs) and documented("A number that does not fit")
        return len(kinds) > 1 and kinds != MOMENTS and documented("Values of an unrelated type")
    if means_the_same(given, ours):
        return True
    if kinds == {"floating", "decimal"}:
        return math.isclose(given, ours, rel_tol=1e-7) and documented("A float in a decimal column")
    if kinds == {"timestamp", "string"} and family(target) == "string":
        return ours == given.isoformat() and documented("Values of another type")
    if kinds <= MOMENTS | {"string"} and getattr(target, "tz", None) != getattr(source, "tz", None):
        return documented("A time without an offset")
    if kinds <= MOMENTS:
        return given.year < 1970 and documented("A time that is finer than its column")
    return False


@pytest.mark.parametrize("target", SCALARS, ids=str)
def test_values_of_another_type(tmp_path, target, seed):
    rng = random.Random(f"{seed} {target}")
    schema = pa.schema({"id": pa.int64(), "v": target})
    theirs = lancedb.connect(tmp_path).create_table("t", schema=schema)
    ours = upwell.connect("memory://").create_table("t", schema=schema, primary_key="id")
    related = [kind for kind in SCALARS if family(kind) == family(target)]
    odd = []
    for id, source in enumerate([*rng.sample(SCALARS, 8), *rng.choices(related, k=4)]):
        rows = pa.table({"id": [id], "v": column(rng, source, 1, nullable=False)})
        shape = rng.choice(list(SHAPES))

        def stored(table, rows=rows, shape=shape, id=id):
            table.add(SHAPES[shape](rows))
            (value,) = table.search().where(f"id = {id}").to_arrow()["v"]
            try:
                return value.as_py()
            except OverflowError:  # An integer has become a date beyond Python's.
                return value.value

        try:
            our = stored(ours)
        except InvalidError as error:
            assert "'v'" in str(error)
            our = REFUSED
        their, given = attempt(stored, theirs), rows["v"][0].as_py()
        if comparable(our) != comparable(their) and not explain(source, target, given, our, their):
            odd.append((str(source), shape, given, our, their))
    assert not odd, odd
    ours.close()
