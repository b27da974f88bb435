"""A float column takes an integer only if no digit of it is lost, however the integer arrives."""

import math
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from command import count_of, create, created_from, refusal, rows_of, run, types_of, write

import upwell
from upwell.errors import InvalidError

ROUNDED = [
    ("float16", 2049),
    ("float32", 2**24 + 1),
    ("float32", -(2**24) - 1),
    ("float32", 123456789),
    ("float64", 2**53 + 1),
    ("float64", 2**64 - 1),
    ("float64", 10**20 + 1),
]


def values(table):
    with upwell.connect(table.parent) as db:
        return db.open_table(table.stem).query().order_by("id").to_arrow()["v"].to_pylist()


@pytest.mark.parametrize(("kind", "integer"), ROUNDED)
def test_the_command_refuses_an_integer_that_would_be_rounded(tmp_path, kind, integer):
    table = create(tmp_path, f"id int64, v {kind}, e vector(2, {kind}), s struct<x: {kind}>")
    for content in [
        f"id,v\n1,{integer}\n",
        f'id,v\n1,"{integer:_}"\n'.replace("_", "'"),
        f'id,e\n1,"[0.5, {integer}]"\n',
        f'{{"id": 1, "v": {integer}}}\n',
        f'{{"id": 1, "v": "{integer}"}}\n',
        f'{{"id": 1, "s": {{"x": {integer}}}}}\n',
    ]:
        said = refusal("upsert", table, "-", stdin=content)
        assert f"'{integer}' is not a value of type {kind}, which would round" in said, content
    assert count_of(table) == 0


@pytest.mark.parametrize(("kind", "integer"), ROUNDED)
def test_the_package_refuses_it_too(kind, integer):
    with upwell.connect("memory://") as db:
        table = db.create_table("t", [{"v": 0.5}], schema=f"v {kind}")
        for write_it in [
            lambda: table.add([{"v": integer}]),
            lambda: table.add([{"v": 0.5}, {"v": str(integer)}]),
            lambda: table.add(pa.table({"v": [str(integer)]})),
            lambda: table.add(pa.table({"v": [Decimal(integer)]})),
            lambda: table.update(values={"v": integer}),
            lambda: table.update(values={"v": str(integer)}),
            lambda: table.update(values_sql={"v": "?"}, params=[integer]),
        ]:
            with pytest.raises(InvalidError, match="would round"):
                write_it()
        assert table.to_arrow()["v"].to_pylist() == [0.5]
        table.update(values_sql={"v": f"CAST({integer} AS DOUBLE)"})
        assert table.to_arrow()["v"].to_pylist() == [float(np.dtype(kind).type(float(integer)))]
        db.drop_table("t")


@pytest.mark.parametrize(("kind", "integer"), ROUNDED[:5])
def test_an_update_refuses_it_inside_a_list_or_struct(kind, integer):
    with upwell.connect("memory://") as db:
        schema = f"e vector(2, {kind}), l list<{kind}>, s struct<x: {kind}>"
        row = {"e": [0.5, 1], "l": [0.5], "s": {"x": 0.5}}
        table = db.create_table("t", [row], schema=schema)
        for column, value in [("e", "[{}, 1]"), ("l", "[0.5, {}]"), ("s", "named_struct('x', {})")]:
            with pytest.raises(InvalidError, match="would round"):
                table.update(values_sql={column: value.format(integer)})
            table.update(values_sql={column: value.format(2)})
        assert table.to_arrow().to_pylist() == [{"e": [2, 1], "l": [0.5, 2], "s": {"x": 2}}]
        db.drop_table("t")


def large_floats(kind):
    """Whole floats of every size, with the powers of two and ten, where printing has its edges."""
    limits, rng = np.finfo(kind), random.Random(1)
    powers = range(limits.nmant, limits.maxexp - 1)
    found = [math.ldexp(m, power) for power in powers for m in (1, -1 - rng.random())]
    found += [float(10**power) for power in range(int(math.log10(limits.max)) + 1)]
    return [limits.dtype.type(each) for each in found] + [limits.max]


SPELLINGS = {
    "exact, as by printf": lambda real: str(int(real)),
    "shortest, as by JavaScript and Go": lambda real: str(int(Decimal(str(real)))),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("kind", ["float16", "float32", "float64"])
def test_floats_that_were_written_as_integers_load(tmp_path, kind, spell):
    floats = large_floats(kind)
    table = create(tmp_path, f"id int64, v {kind}")
    content = "id,v\n" + "".join(f"{i},{spell(real)}\n" for i, real in enumerate(floats))
    run("upsert", table, write(tmp_path, "floats.csv", content))
    assert values(table) == floats
    for form in ["csv", "jsonl"]:
        again = create(tmp_path, f"id int64, v {kind}", name=form)
        run("upsert", again, "-", stdin=run("query", table, "-o", form).stdout)
        assert values(again) == floats


def test_a_number_with_a_point_or_an_exponent_is_a_float_and_is_rounded(tmp_path):
    table = create(tmp_path, "id int64, v float32")
    run("upsert", table, "-", stdin="id,v\n1,16777217.0\n2,16777217e0\n3,016777216\n")
    assert values(table) == [2**24] * 3


@pytest.mark.parametrize("earlier_rows", [1, 1500])
def test_inference_gives_a_large_integer_among_decimals_a_type_that_keeps_it(
    tmp_path, earlier_rows
):
    content = "id,a,b,e\n" + "".join(f'{i},0.5,0.5,"[0.5, 1]"\n' for i in range(earlier_rows))
    content += f'-1,{2**24 + 1},{2**53 + 1},"[0.5, {2**24 + 1}]"\n'
    table, _ = created_from(tmp_path, content)
    assert types_of(table)["a"] == "float64"
    assert rows_of(table, "--limit", 1) == [
        {"id": -1, "a": 2**24 + 1, "b": str(2**53 + 1), "e": [0.5, 2**24 + 1]}
    ]
