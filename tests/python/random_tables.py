"""Seeded random Arrow schemas and tables, of every type that a Lance file version can hold.

Each column draws its own share of nulls and its own distribution (constant, runs, few values, small
or full range; short, wordy or huge strings), because those decide which encodings Lance chooses.
Floats are finite, so that tables can be compared with `equals`.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

VERSIONS = ("2.0", "2.1", "2.2")

INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64()]
INTEGERS += [pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
FLOATS = [pa.float16(), pa.float32(), pa.float64()]
TEMPORAL = [pa.date32(), pa.date64(), pa.time32("ms"), pa.time64("us"), pa.duration("ns")]
TEMPORAL += [pa.timestamp("us"), pa.timestamp("ms", "UTC"), pa.timestamp("s", "Europe/Paris")]
WIDE = [pa.decimal128(20, 3), pa.decimal256(45, 0), pa.binary(3), pa.binary(16), pa.binary(300)]
VARIABLE = [pa.string(), pa.large_string(), pa.binary(), pa.large_binary()]

WORDS = ["the", "lance", "upsert", "of", "naïve", "向量", "stream", "a", "tombstone", "é", "🌊"]


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_leaf_type(rng):
    kind = pick(rng, ["fixed"] * 5 + ["variable"] * 3 + ["vector"] * 2 + ["other"] * 2)
    if kind == "fixed":
        return pick(rng, pick(rng, [INTEGERS, INTEGERS, FLOATS, TEMPORAL, WIDE]))
    if kind == "variable":
        return pick(rng, VARIABLE)
    if kind == "vector":
        item = pick(rng, [*FLOATS, pa.float32(), pa.uint8(), pa.bool_(), pa.list_(pa.int16(), 3)])
        return pa.list_(item, pick(rng, [1, 3, 8, 70]))
    dictionary = pa.dictionary(pick(rng, INTEGERS), pick(rng, [*VARIABLE, pa.int64()]))
    return pick(rng, [pa.bool_(), pa.bool_(), pa.null(), dictionary, dictionary])


def random_struct_type(rng, version, depth, lists=True):
    names = "abc"[: rng.integers(1, 4)]
    return pa.struct([(name, random_type(rng, version, depth - 1, lists)) for name in names])


def random_type(rng, version="2.2", depth=3, lists=True):
    """Never a fixed-size list of structs, which pylance cannot read beside another column."""
    kinds = ["leaf", "leaf", "struct"]
    if lists:
        kinds += ["list", "large_list"] + ["map"] * (version == "2.2")
    kind = pick(rng, kinds) if depth else "leaf"
    if kind == "leaf":
        return random_leaf_type(rng)
    if kind == "struct":
        return random_struct_type(rng, version, depth, lists)
    item = random_type(rng, version, depth - 1)
    if kind == "map":
        return pa.map_(pick(rng, [pa.string(), pa.int32()]), item)
    return pa.list_(item) if kind == "list" else pa.large_list(item)


def random_schema(rng, version="2.2", columns=4):
    return pa.schema([(f"c{i}", random_type(rng, version)) for i in range(columns)])


def random_numbers(rng, count, bound):
    """Integers in [0, bound), in one of the distributions that Lance tells apart."""
    shape = pick(rng, ["constant", "runs", "few", "small", "rising", "any", "any"])
    numbers = rng.integers(bound, size=count, dtype=np.uint64)
    if count == 0 or shape == "any":
        return numbers
    if shape == "constant":
        return numbers[np.zeros(count, int)]
    if shape == "runs":
        return numbers[np.cumsum(rng.random(count) < pick(rng, [0.002, 0.1])) % count]
    if shape == "few":
        return numbers[rng.integers(min(count, 12), size=count)]
    if shape == "rising":
        return np.arange(count, dtype=np.uint64) % np.uint64(min(bound, 2**63))
    return numbers >> np.uint64(rng.integers(int(bound).bit_length() - 1))


def random_fixed_values(rng, kind, count):
    if pa.types.is_boolean(kind):
        return pa.array(random_numbers(rng, count, 2).astype(bool))
    if pa.types.is_floating(kind):
        values = (random_numbers(rng, count, 2**40) / 2**30).astype(kind.to_pandas_dtype())
    elif pa.types.is_decimal(kind):
        values = np.zeros((count, kind.byte_width // 8), np.uint64)
        values[:, 0] = random_numbers(rng, count, 2**63)
    elif pa.types.is_fixed_size_binary(kind):
        pool = rng.integers(256, size=(max(count, 2), kind.byte_width), dtype=np.uint8)
        values = pool[random_numbers(rng, count, len(pool))]
    elif pa.types.is_date64(kind):
        values = random_numbers(rng, count, 40_000) * np.uint64(86_400_000)
    else:
        bound = 2**kind.bit_width if pa.types.is_integer(kind) else 2_000_000
        values = random_numbers(rng, count, bound).astype(f"u{kind.byte_width}")
    return pa.Array.from_buffers(kind, count, [None, pa.py_buffer(values.tobytes())])


def random_strings(rng, kind, count):
    longest = pick(rng, [1, 4, 12, 12, 200, 20_000])
    longest = max(1, min(longest, 200_000 // max(count, 1)))
    lengths = rng.integers(longest + 1, size=max(count, 2))
    words = pa.array(WORDS).take(rng.integers(len(WORDS), size=lengths.sum()))
    pool = pc.binary_join(pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)), words), " ")
    if rng.random() < 0.5:
        pool = pc.binary_join_element_wise(pool, pa.array(range(len(pool))).cast(pa.string()), "")
    return pool.take(random_numbers(rng, count, len(pool))).cast(kind)


def random_nulls(rng, count):
    share = pick(rng, [0, 0, 0, 0.01, 0.3, 0.3, 0.97, 1])
    if rng.random() < 0.3:
        return np.repeat(rng.random(count // 50 + 1) < share, 50)[:count]
    return rng.random(count) < share


def random_lists(rng, kind, count, mask, version):
    longest = max(1, min(pick(rng, [1, 3, 3, 40, 3000]), 20_000 // max(count, 1)))
    lengths = rng.integers(rng.integers(2), longest + 1, size=count) * ~mask
    offsets, total, mask = np.append(0, np.cumsum(lengths)), int(lengths.sum()), pa.array(mask)
    if pa.types.is_map(kind):
        keys = random_array(rng, kind.key_type, total, version, nullable=False)
        items = random_array(rng, kind.item_type, total, version)
        return pa.MapArray.from_arrays(offsets.astype(np.int32), keys, items, type=kind, mask=mask)
    lists = pa.LargeListArray if pa.types.is_large_list(kind) else pa.ListArray
    items = random_array(rng, kind.value_type, total, version)
    return lists.from_arrays(offsets, items, type=kind, mask=mask)


def random_array(rng, kind, count, version="2.2", nullable=True):
    if pa.types.is_null(kind):
        return pa.nulls(count)
    if pa.types.is_struct(kind) and version == "2.0":
        nullable = False
    mask = random_nulls(rng, count) & nullable
    if pa.types.is_struct(kind):
        children = [random_array(rng, child.type, count, version) for child in kind]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=pa.array(mask))
    if pa.types.is_fixed_size_list(kind):
        item, size = kind.value_type, kind.list_size
        items = random_array(rng, item, count * size, version, nullable=rng.random() < 0.4)
        return pa.FixedSizeListArray.from_arrays(items, type=kind, mask=pa.array(mask))
    if pa.types.is_nested(kind):
        return random_lists(rng, kind, count, mask, version)
    if pa.types.is_dictionary(kind):
        entries = pc.unique(random_array(rng, kind.value_type, 2000, nullable=False)[:40])
        indices = random_numbers(rng, count, 2**20) % np.uint64(len(entries))
        return pa.DictionaryArray.from_arrays(pa.array(indices, kind.index_type, mask), entries)
    make = random_strings if kind in VARIABLE else random_fixed_values
    return make(rng, kind, count).take(pa.array(np.arange(count), mask=mask))


def random_table(rng, schema, rows, version="2.2"):
    """Version 2.0 has no null structs. A field that is not nullable gets no nulls of its own."""
    columns = [random_array(rng, f.type, rows, version, f.nullable) for f in schema]
    return pa.table(columns, schema=schema)


def without_dictionaries(array):
    """The same rows, so that they compare equal whatever the order of a dictionary's entries."""
    kind = array.type
    if "dictionary" not in str(kind):
        return array
    if isinstance(array, pa.ChunkedArray):
        chunks = array.chunks or [pa.nulls(0, kind)]
        return pa.chunked_array([without_dictionaries(chunk) for chunk in chunks])
    if pa.types.is_dictionary(kind):
        return array.dictionary_decode()
    mask = array.is_null()
    if pa.types.is_struct(kind):
        children = [without_dictionaries(array.field(i)) for i in range(kind.num_fields)]
        return pa.StructArray.from_arrays(children, [f.name for f in kind], mask=mask)
    if pa.types.is_fixed_size_list(kind):
        size = kind.list_size
        items = without_dictionaries(array.values.slice(array.offset * size, len(array) * size))
        return pa.FixedSizeListArray.from_arrays(items, size, mask=mask)
    offsets = pa.array(array.offsets.to_numpy() if len(array) else [0], pa.int64())
    return pa.LargeListArray.from_arrays(offsets, without_dictionaries(array.values), mask=mask)


def widened(kind):
    """The type as text, with the wider dictionary indices that an Upwell table gives it."""
    return re.sub(r"indices=u?int(8|16)\b", "indices=int32", str(kind))


def same_types(got, expected):
    return got == expected or ("dictionary" in str(got) and str(got) == widened(expected))


def differing_columns(got, expected):
    """The names of the columns of `expected` whose type or rows `got` does not have."""
    return [
        name
        for name in expected.column_names
        if not same_types(got[name].type, expected[name].type)
        or not without_dictionaries(got[name]).equals(without_dictionaries(expected[name]))
    ]
