"""The types of a new table's columns, from its first rows."""

import datetime as dt
import math
import uuid
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from upwell._hooks import plain
from upwell.errors import InvalidError

_MOST_DEPTH = 32
# A decimal column gets up to so many places, if that leaves so many spare digits before the point.
_PLACES, _SPARE_DIGITS = 18, 10


def _leaves(type: pa.DataType) -> Iterator[pa.DataType]:
    if not type.num_fields:
        yield type
    for i in range(type.num_fields):
        yield from _leaves(type.field(i).type)


def exact_array(values: Any, from_pandas: bool = False) -> pa.Array | None:
    """pyarrow's conversion, which is quick, or None where it fails or may do harm.

    It drops nanoseconds, drops the time of a datetime that follows a date, and gives a decimal just
    the digits that it saw.
    """
    try:
        array = pa.array(values, from_pandas=from_pandas)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return None
    doubts = (pa.types.is_timestamp, pa.types.is_date, pa.types.is_duration, pa.types.is_decimal)
    return None if any(doubt(leaf) for leaf in _leaves(array.type) for doubt in doubts) else array


def _decimal_type(values: list[Any]) -> pa.DataType:
    numbers = [
        Decimal(str(value)) if isinstance(value, float) else Decimal(value) for value in values
    ]
    finite = [number for number in numbers if number.is_finite()]
    whole = max([1, *(number.adjusted() + 1 for number in finite)])
    places = max([0, *(-int(number.as_tuple().exponent) for number in finite)])
    precision = 38 if whole + places <= 38 else 76
    if whole + places > precision:
        raise InvalidError("a decimal has at most 76 digits")
    if not all(isinstance(value, int) for value in values):
        places = max(places, min(_PLACES, precision - whole - _SPARE_DIGITS))
    return pa.decimal128(38, places) if precision == 38 else pa.decimal256(76, places)


def _numpy_kind(value: Any) -> str:
    return str(getattr(getattr(value, "dtype", None), "kind", ""))


def _unit(values: list[Any]) -> str:
    def is_fine(value: Any) -> bool:
        return getattr(value, "unit", "") == "ns" or "[ns]" in str(getattr(value, "dtype", ""))

    return "ns" if any(map(is_fine, values)) else "us"


def _leaf_type(values: list[Any]) -> pa.DataType:
    kinds = set(map(type, values))
    if all(issubclass(kind, uuid.UUID) for kind in kinds):
        return pa.uuid()
    if kinds <= {int, float, Decimal} and (
        Decimal in kinds or (kinds == {int} and not -(2**63) <= min(values) <= max(values) < 2**63)
    ):
        return _decimal_type(values)
    if len(kinds) == 1 and _numpy_kind(values[0]) and len({v.dtype for v in values}) == 1:
        return pa.array(values[:1]).type
    if any(issubclass(kind, dt.datetime) or kind.__name__ == "datetime64" for kind in kinds):
        zoned = next((value for value in values if getattr(value, "tzinfo", None)), None)
        return pa.timestamp(_unit(values), None if zoned is None else pa.scalar(zoned).type.tz)
    if any(issubclass(kind, dt.timedelta) or kind.__name__ == "timedelta64" for kind in kinds):
        return pa.duration(_unit(values))
    return pa.infer_type(values)


def _is_missing(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or (type(value).__name__ in _MAY_BE_MISSING and plain(value) is None)


_MAY_BE_MISSING = ("NAType", "NaTType", "datetime64", "timedelta64")


def _type_of(given: Sequence[Any], depth: int) -> pa.DataType:
    if depth > _MOST_DEPTH:
        raise InvalidError("a value is circular, or nested too deeply")
    values = [value for value in given if not _is_missing(value)]
    if not values:
        return pa.float64() if any(isinstance(value, float) for value in given) else pa.null()
    if all(isinstance(value, Mapping) for value in values):
        names = dict.fromkeys(name for value in values for name in value)
        return pa.struct({n: _type_of([v.get(n) for v in values], depth + 1) for n in names})
    if all(isinstance(v, list | tuple | set | frozenset) or getattr(v, "ndim", 0) for v in values):
        return pa.list_(_type_of([item for value in values for item in value], depth + 1))
    return _leaf_type(values)


def field_of(name: str, values: Sequence[Any]) -> pa.Field:
    """A column that holds all of these Python values whole, and others like them."""
    try:
        return pa.field(name, _type_of(values, 0))
    except (pa.ArrowException, TypeError, ValueError) as cause:
        raise InvalidError(f"cannot infer the type of column '{name}': {cause}") from None


def _common_field(fields: list[pa.Field]) -> pa.Field:
    try:
        schemas = [pa.schema([field]) for field in fields]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except pa.ArrowException as cause:
        for field in fields:  # Some chunks of a text column may hold only numbers.
            if pa.types.is_string(field.type) or pa.types.is_large_string(field.type):
                return field
        raise InvalidError(f"the batches disagree on column '{fields[0].name}': {cause}") from None


def common_schema(tables: Sequence[pa.Table]) -> pa.Schema:
    """Every column that any of them has. One that is all null there has no say in the type."""
    seen: dict[str, list[tuple[pa.Field, bool]]] = {}
    for table in tables:
        for field, column in zip(table.schema, table.columns, strict=True):
            seen.setdefault(field.name, []).append((field, column.null_count < len(column)))
    fields = []
    for each in seen.values():
        field = _common_field([field for field, filled in each if filled] or [each[0][0]])
        nullable = len(each) < len(tables) or any(field.nullable for field, _ in each)
        fields.append(field.with_nullable(nullable))
    return pa.schema(fields, tables[0].schema.metadata)


def as_vector(field: pa.Field, column: pa.ChunkedArray) -> pa.Field:
    """As in LanceDB, a list of numbers is a vector if its name says so and its length is steady."""
    import pyarrow.compute as pc

    named = "vector" in field.name.lower() or "embedding" in field.name.lower()
    if not named or not (pa.types.is_list(field.type) or pa.types.is_large_list(field.type)):
        return field
    lengths = pc.list_value_length(column).drop_null().unique().to_pylist()
    item = field.type.value_type
    if not lengths or not (pa.types.is_floating(item) or pa.types.is_integer(item)):
        return field
    if len(lengths) > 1:
        raise InvalidError(f"the vectors in column '{field.name}' differ in length")
    item = pa.uint8() if pa.types.is_integer(item) else pa.float32()
    if item == pa.uint8():
        extent = pc.min_max(pc.list_flatten(column)).as_py()
        if extent["min"] is None or extent["min"] < 0 or extent["max"] > 255:
            item = pa.float32()
    return field.with_type(pa.list_(item, lengths[0]))
