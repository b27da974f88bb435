"""Random values of every type, edge values among them, and the shapes in which they come."""

import datetime as dt
import math
import uuid
from decimal import Decimal

import polars as pl
import pyarrow as pa

DAY = 86_400
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
POINT = pa.struct({"x": pa.int32(), "name": pa.string()})

SCALARS = [
    *(pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64()),
    *(pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64(), pa.float32(), pa.float64()),
    *(pa.decimal128(9, 2), pa.decimal128(38, 0), pa.decimal128(38, 18)),
    *(pa.string(), pa.large_string(), pa.binary(), pa.date32()),
    *(pa.timestamp("s"), pa.timestamp("ms", "UTC"), pa.timestamp("us"), pa.timestamp("ns")),
    *(pa.timestamp("us", "America/New_York"), pa.time64("us")),
]
OTHERS = [
    *(pa.float16(), pa.decimal256(60, 5), pa.large_binary(), pa.binary(3), pa.uuid(), pa.json_()),
    *(pa.date64(), pa.time32("s"), pa.duration("ms"), pa.duration("ns")),
    *(pa.dictionary(pa.int32(), pa.string()), pa.list_(pa.float32(), 2)),
    *(pa.list_(pa.int64()), pa.large_list(pa.string()), pa.list_(POINT)),
    *(pa.list_(pa.timestamp("ns")), pa.map_(pa.string(), pa.int64()), POINT),
    pa.struct({"at": pa.timestamp("ms"), "price": pa.decimal128(9, 2), "inner": POINT}),
]

TEXTS = [
    "",
    " ",
    "a",
    "A",
    "it's",
    'say "x"',
    "a\\b",
    "50%",
    "naïve",
    "日本語",
    "😀",
    "null",
    "007",
]
TEXTS += ["12", "-1.5", "true", "2024-03-10", "line\nbreak", "x" * 300]
FLOATS = [
    0.0,
    1.0,
    -1.5,
    0.1,
    255.0,
    1e-7,
    16_777_217.0,
    2.0**63,
    3e38,
    math.inf,
    -math.inf,
    math.nan,
]
# Around 1970, a leap day, New York's two changes of clock in 2024, and the ends of what all hold.
SECONDS = [0, -1, 951_782_400, 1_710_053_999, 1_710_054_000, 1_730_611_800, 1_730_615_400]
SECONDS += [-9_000_000_000, 9_000_000_000]


def _between(rng, least, most):
    edges = [n for n in (least, most, 0, 1, -1, 127, 128, 2**53 + 1) if least <= n <= most]
    return rng.choice([rng.choice(edges), rng.randint(least, most), rng.randint(max(least, -9), 9)])


def _stored(rng, kind, nullable=True):
    """A value as Arrow stores it, so a time is a count."""
    is_a = pa.types
    if nullable and rng.random() < 0.15:
        return None
    if is_a.is_boolean(kind):
        return rng.random() < 0.5
    if is_a.is_integer(kind):
        least = -(2 ** (kind.bit_width - 1)) if is_a.is_signed_integer(kind) else 0
        return _between(rng, least, least + 2**kind.bit_width - 1)
    if is_a.is_floating(kind):
        return rng.choice([rng.choice(FLOATS), rng.uniform(-100, 100)])
    if is_a.is_decimal(kind):
        most = 10**kind.precision - 1
        return Decimal(f"{_between(rng, -most, most)}e-{kind.scale}")
    if is_a.is_timestamp(kind) or is_a.is_duration(kind):
        unit = PER_SECOND[kind.unit]
        second = rng.choice([rng.choice(SECONDS), rng.randint(-(2**31), 2**31)])
        return second * unit + rng.choice([0, unit - 1, rng.randrange(unit)])
    if is_a.is_time(kind):
        return _between(rng, 0, DAY * PER_SECOND[kind.unit] - 1)
    if is_a.is_date(kind):
        return dt.date(1970, 1, 1) + dt.timedelta(_between(rng, -100_000, 100_000))
    if kind == pa.uuid():
        return uuid.UUID(int=_between(rng, 0, 2**128 - 1)).bytes
    if kind == pa.json_():
        return rng.choice(["1", '"a"', "[]", "true", '{"a":[1,2.5,null],"b":{"c":"é"}}'])
    if is_a.is_fixed_size_binary(kind):
        return rng.randbytes(kind.byte_width)
    if is_a.is_binary(kind) or is_a.is_large_binary(kind):
        return rng.choice([b"", b"\0", b"\xff'", b"12", rng.randbytes(20)])
    if is_a.is_struct(kind):
        return {field.name: _stored(rng, field.type) for field in kind}
    if is_a.is_map(kind):
        return [(key, _stored(rng, kind.item_type)) for key in rng.sample(TEXTS, rng.randrange(3))]
    if is_a.is_fixed_size_list(kind):
        return [rng.uniform(-1, 1) for _ in range(kind.list_size)]
    if kind.num_fields:
        return [_stored(rng, kind.value_type) for _ in range(rng.randrange(4))]
    return rng.choice(TEXTS)


def column(rng, kind, count, nullable=True):
    values = [_stored(rng, kind, nullable) for _ in range(count)]
    if kind == pa.float16():
        return pa.array(values, pa.float32()).cast(kind, safe=False)
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, pa.array(values, kind.storage_type))
    return pa.array(values, kind)


def comparable(value):
    """A Python value in a form in which NaN equals itself, and so does an ambiguous wall time."""
    if isinstance(value, dict):
        return {name: comparable(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(comparable, value))
    if isinstance(value, dt.datetime) and value.tzinfo:
        return value.astimezone(dt.timezone.utc)
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


SHAPES = {
    "dicts": pa.Table.to_pylist,
    "pandas": lambda rows: rows.to_pandas(integer_object_nulls=True),
    "polars": pl.from_arrow,
    "arrow": lambda rows: rows,
}


def shapes_for(kind):
    """Polars has no decimal of more than 38 digits."""
    return [shape for shape in SHAPES if shape != "polars" or not pa.types.is_decimal256(kind)]
