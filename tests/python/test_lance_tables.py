"""Whole tables of every type, between the upwell command and pylance.

UPWELL_SEED and UPWELL_ROUNDS choose the random tables.
"""

import os

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance.file import LanceFileReader
from paths import outside_files
from random_tables import (
    FLOATS,
    INTEGERS,
    TEMPORAL,
    VARIABLE,
    VERSIONS,
    WIDE,
    differing_columns,
    pick,
    random_array,
    random_schema,
    random_table,
)
from side_by_side import KEY, Table, merge, rows, words
from test_arrow_ipc import cells, read

FIRST_SEED = int(os.environ.get("UPWELL_SEED", 1))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("UPWELL_ROUNDS", 2)))


@pytest.fixture
def table(tmp_path):
    return Table(tmp_path)


def keyed(batch, first=0):
    return batch.add_column(0, KEY, [np.arange(first, first + len(batch))])


def writable(batch):
    """Upwell refuses to write a vector of floats that is null only in part."""
    for i, field in enumerate(batch.schema):
        if pa.types.is_fixed_size_list(field.type) and field.type.value_type in FLOATS:
            vectors = batch[i].chunk(0)
            items = np.nan_to_num(vectors.values.to_numpy(zero_copy_only=False))
            items = pa.array(items.astype(field.type.value_type.to_pandas_dtype()))
            whole = type(vectors).from_arrays(items, type=field.type, mask=vectors.is_null())
            batch = batch.set_column(i, field, whole)
    return batch


def expect_rows(got, expected):
    """`expected` is in order of id. Slices are compared, as pyarrow cannot `take` every type."""
    ids = got["id"].to_numpy()
    assert np.array_equal(np.sort(ids), expected["id"].to_numpy())
    assert got.column_names == expected.column_names
    places = np.searchsorted(expected["id"].to_numpy(), ids)
    starts = np.append(0, np.flatnonzero(np.diff(places) != 1) + 1)
    for start, end in zip(starts, [*starts[1:], len(ids)], strict=True):
        assert not differing_columns(got[start:end], expected.slice(places[start], end - start))


def lance_keeps(directory, column, version):
    """It fails on some nested nulls, such as a column of type null in a list of structs."""
    try:
        written = lance.write_dataset(column, directory, data_storage_version=version)
        return not differing_columns(written.to_table(), column)
    except BaseException as error:  # A Rust panic is no Exception.
        if type(error).__name__ not in (
            "PanicException",
            "RuntimeError",
            "OSError",
            "ArrowInvalid",
        ):
            raise
        return False


def draw(directory, seed, version):
    """Two random tables of one schema, whose keys overlap."""
    rng = np.random.default_rng([seed, VERSIONS.index(version)])
    schema = random_schema(rng, version, columns=6)
    count = pick(rng, [9, 300, 2500])
    old, new = (random_table(rng, schema, count, version) for _ in range(2))
    names = [n for n in schema.names if lance_keeps(directory / n, old.select([n]), version)]
    assert len(names) >= 2
    return keyed(old.select(names)), keyed(writable(new.select(names)), count // 2)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_tables_pass_from_pylance_to_us_and_back(table, seed, version):
    old, new = draw(table.directory, seed, version)
    lance.write_dataset(old, table.path, data_storage_version=version).delete("id = 0")
    expect_rows(table.query(), old[1:])
    table.run("enable", "--key", "id")
    table.upsert(new)
    table.run("optimize")
    expected = pa.concat_tables([old[1 : len(old) // 2], new])
    expect_rows(table.query(), expected)
    expect_rows(table.lance().to_table(), expected)


def every_type():
    leaves = [*INTEGERS, *FLOATS, *TEMPORAL, *WIDE, *VARIABLE, pa.bool_(), pa.null()]
    vectors = [pa.list_(item, 5) for item in (*FLOATS, pa.uint8())]
    pair = pa.struct([("a", pa.list_(pa.string())), ("b", pa.struct([("c", pa.int8())]))])
    nested = [pair, pa.list_(pair), pa.large_list(vectors[1]), pa.map_(pa.string(), pair)]
    nested += [pa.dictionary(pa.int16(), pa.string()), pa.list_(pa.map_(pa.int32(), pa.bool_()))]
    fields = [pa.field(f"c{i}", kind) for i, kind in enumerate(leaves + vectors + nested)]
    fields[0] = fields[0].with_metadata({"unit": "métre"})
    return pa.schema(fields, {"owner": "tests"})


def test_every_type_passes_through_every_tier(table):
    rng = np.random.default_rng(FIRST_SEED)
    old, new = (keyed(writable(random_table(rng, every_type(), 200)), first) for first in (0, 150))
    table.create(old)
    table.run("checkpoint")
    table.upsert(new)
    table.run("delete", 0, 349)
    expected = pa.concat_tables([old[1:150], new[:-1]])
    for step, tiers in [(None, (202, 0, 200)), ("flush", (0, 202, 200)), ("optimize", None)]:
        if step:
            table.run(step)
        assert not tiers or table.tiers() == tiers
        got = table.query()
        expect_rows(got, expected)
        expect_rows(table.arrow("get", 7, 200), pa.concat_tables([old[7:8], new[50:51]]))
    for result in (got, table.lance().to_table()):
        expect_rows(result, expected)
        assert result.schema.metadata == {b"owner": b"tests"}
        assert result.schema.field("c0").metadata == {b"unit": "métre".encode()}
    assert table.json("verify")["damage"] == []


@pytest.mark.parametrize("flusher", ["upwell", "lancedb"])
def test_every_type_passes_through_the_other_sides_wal_and_sstable(table, flusher):
    rng = np.random.default_rng(FIRST_SEED)
    old, new, last = (keyed(writable(random_table(rng, every_type(), 20)), n) for n in (0, 10, 20))
    writer = table.lancedb_create(old)
    if flusher == "upwell":
        merge(writer, new)
        table.upsert(last)
        table.run("flush")
    else:
        table.upsert(new)
        table.lancedb_flush(last)
    expected = pa.concat_tables([old[:10], new[:10], last])
    expect_rows(table.query(), expected)
    expect_rows(table.lancedb_rows(), expected)
    table.run("compact")
    expect_rows(table.lance().to_table(), expected)


def test_views_are_accepted_as_input(table):
    table.create(rows([1], "plain"))
    views = pa.array(["short", "longer than twelve bytes"], pa.string_view())
    table.upsert(pa.table({"id": [2, 3], "word": views}))
    assert words(table.query()) == {1: "plain", 2: "short", 3: "longer than twelve bytes"}


UNSTORABLE = {"interval": "interval", "union": "union", "duplicate_fieldnames": "name"}
UNSTORABLE |= {"nested_dictionary": "cannot store dictionary"}


@pytest.mark.parametrize("path", outside_files("arrow-ipc", "generated_*.stream"))
def test_arrows_integration_files_load_into_a_table(table, path):
    reason = next((why for part, why in UNSTORABLE.items() if part in path.name), None)
    if reason:
        assert reason in table.refusal("create", "--from", path)
        return
    table.run("create", "--from", path)
    assert cells(table.query()) == cells(read(path.read_bytes()))


KEY_TYPES = [pa.int8(), pa.int64(), pa.uint16(), pa.uint64(), *VARIABLE, pa.binary(16)]
KEY_TYPES += [pa.date32(), pa.date64(), pa.timestamp("us"), pa.timestamp("s", "Europe/Paris")]


@pytest.mark.parametrize("kind", KEY_TYPES, ids=str)
def test_enable_takes_every_type_of_key(table, kind):
    rng = np.random.default_rng(FIRST_SEED)
    keys = pa.array([], kind)
    while len(keys) < 6:
        keys = pa.concat_arrays([keys, random_array(rng, kind, 20, nullable=False)]).unique()
    lance.write_dataset(pa.table({"id": keys[:4], "word": ["old"] * 4}), table.path)
    table.run("enable", "--key", "id")
    table.upsert(pa.table({"id": keys[2:6], "word": ["new"] * 4}))
    table.run("checkpoint")
    model = dict(zip(keys[:6].to_pylist(), ["old"] * 2 + ["new"] * 4, strict=True))
    assert words(table.lance().to_table()) == model


def test_a_composite_key_tells_rows_apart_by_every_column(table):
    old = {"region": ["eu", "eu", "us", "e"], "day": [1, 2, 1, 1], "n": [0, 1, 2, 3]}
    lance.write_dataset(pa.table(old), table.path)
    table.run("enable", "--key", "day,region")
    table.upsert(pa.table({"region": ["eu", "us"], "day": [1, 2], "n": [4, 5]}))
    table.run("delete", "1,us")
    assert table.arrow("get", "1,eu", "1,us", "2,eu")["n"].to_pylist() == [4, 1]
    table.run("checkpoint")
    assert sorted(table.lance().to_table()["n"].to_pylist()) == [1, 3, 4, 5]


def test_repeated_keys_are_reported_and_a_write_replaces_every_copy(table):
    lance.write_dataset(rows([1, 1, 2, 3, 1, 2, 3, 4], "old"), table.path, max_rows_per_file=3)
    done = table.attempt("enable", "--key", "id")
    assert done.returncode == 0
    assert b"4 duplicate" in done.stderr
    table.upsert(rows([1], "new"))
    table.run("delete", 2)
    for _ in range(2):
        assert sorted(table.query()["id"].to_pylist()) == [1, 3, 3, 4]
        table.run("checkpoint")
    assert sorted(table.lance().to_table()["id"].to_pylist()) == [1, 3, 3, 4]


@pytest.mark.parametrize(
    ("key", "reason"), [("gap", "null"), ("real", "a key holds"), ("absent", "absent")]
)
def test_enable_refuses_a_column_that_cannot_be_a_key(table, key, reason):
    lance.write_dataset(pa.table({"gap": [1, None], "real": [0.5, 1.5]}), table.path)
    assert reason in table.refusal("enable", "--key", key)


@pytest.mark.parametrize("inverted_names", [False, True])
@pytest.mark.parametrize("version", VERSIONS[:2])
def test_an_older_table_keeps_its_file_version_and_naming(table, version, inverted_names):
    options = {"data_storage_version": version, "enable_v2_manifest_paths": inverted_names}
    lance.write_dataset(rows(range(4), "old"), table.path, **options)
    table.run("enable", "--key", "id")
    table.upsert(rows([3, 4], "new"))
    table.run("optimize")
    table.run("alter", "compute", "twice = id * 2")
    assert table.lance().data_storage_version == version
    files = [LanceFileReader(str(table.path / f)).metadata() for f in table.files("**/*.lance")]
    assert len({(file.major_version, file.minor_version) for file in files}) == 1
    manifests = [name.removeprefix("_versions/") for name in table.files("_versions/*.manifest")]
    assert {len(name) == 29 for name in manifests} == {inverted_names}
    assert words(table.lance().to_table(), "twice") == {key: key * 2 for key in range(5)}


def test_what_an_older_file_version_cannot_hold_is_refused(table):
    pairs = pa.array([{"a": 1}, None])
    lance.write_dataset(
        keyed(pa.table({"pair": pairs[:1]})), table.path, data_storage_version="2.0"
    )
    table.run("enable", "--key", "id")
    assert "pair" in table.refusal("upsert", table.input(keyed(pa.table({"pair": pairs}))))
    assert "2.0" in table.refusal("alter", "add", "tags map<string, int32>")


def test_fragments_with_several_files_or_missing_columns(table):
    dataset = lance.write_dataset(rows(range(6), "old"), table.path, max_rows_per_file=4)
    dataset.add_columns({"twice": "nullif(id * 2, 4)"})
    dataset.add_columns(pa.field("later", pa.int32()))
    lance.write_dataset(rows([6], "short"), table.path, mode="append")
    assert table.query().equals(table.lance().to_table())


def test_earlier_versions_read_as_pylance_reads_them(table):
    dataset = lance.write_dataset(rows(range(6), "old"), table.path)
    dataset.delete("id = 2")
    dataset.add_columns({"twice": "nullif(id * 2, 8)"})
    table.run("enable", "--key", "id")
    table.upsert(rows([1, 9], "new"))
    table.run("checkpoint")
    table.upsert(rows([0], "fresh"))
    for version in range(1, table.lance().version + 1):
        assert table.query("--version", version).equals(table.lance(version=version).to_table())
    assert "no version 99" in table.refusal("query", "--version", 99)


BLOB = pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})


@pytest.mark.parametrize(
    ("options", "column", "reason"),
    [
        ({"data_storage_version": "0.1"}, None, "legacy"),
        ({"enable_stable_row_ids": True}, None, "stable row ids"),
        ({"data_storage_version": "2.1"}, BLOB, "blob"),
    ],
)
def test_what_we_do_not_implement_is_refused_by_name(table, options, column, reason):
    batch = rows([1], "old")
    lance.write_dataset(
        batch.append_column(column, pa.array([b"x"], column.type)) if column else batch,
        table.path,
        **options,
    )
    for command in (["query"], ["enable", "--key", "id"], ["upsert", table.input(batch)], ["gc"]):
        assert reason in table.refusal(*command)
