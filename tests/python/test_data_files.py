"""Data files against pylance: each side reads what the other wrote, in every file version.

UPWELL_SEED and UPWELL_ROUNDS choose the random tables, and UPWELL_MUTATIONS how often each of
Lance's files is damaged.
"""

import os
import re
import subprocess

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance.file import LanceFileReader, LanceFileWriter
from paths import tool
from random_tables import (
    VERSIONS,
    differing_columns,
    pick,
    random_schema,
    random_struct_type,
    random_table,
)

FIRST_SEED = int(os.environ.get("UPWELL_SEED", 1))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("UPWELL_ROUNDS", 10)))


MUTATIONS = int(os.environ.get("UPWELL_MUTATIONS", 40))


class Files:
    """Runs both implementations on the file t.lance of one directory."""

    def __init__(self, directory):
        self.directory = directory
        self.path = str(directory / "t.lance")

    def run(self, *arguments):
        command = [tool("data_file_tool"), self.directory, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 3:
            raise OSError(done.stderr)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def write(self, table, version, batch_rows=None, verb="write"):
        with pa.ipc.new_stream(self.directory / "in.arrow", table.schema) as stream:
            stream.write_table(table, max_chunksize=batch_rows)
        self.run(verb, "in.arrow", "t.lance", version[-1])

    def read(self, verb, argument):
        self.run(verb, "t.lance", "out.arrow", argument)
        table = pa.ipc.open_stream((self.directory / "out.arrow").read_bytes()).read_all()
        table.validate(full=True)
        return table

    def take(self, rows):
        np.asarray(rows, np.uint32).tofile(self.directory / "rows")
        return self.read("take", "rows")

    def describe(self):
        return self.run("describe", "t.lance")

    def lance_write(self, table, version, batch_rows=None, **options):
        with LanceFileWriter(self.path, table.schema, version=version, **options) as writer:
            for batch in table.to_batches(batch_rows):
                writer.write_batch(batch.take(np.arange(len(batch))))  # Lance mishandles slices.

    def lance_can_write(self, table, version):
        """It fails on some nested nulls, such as a column of type null in a list of structs."""
        try:
            self.lance_write(table, version)
        except BaseException as error:  # A Rust panic is no Exception.
            if type(error).__name__ not in ("PanicException", "RuntimeError"):
                raise
            return False
        return True

    def expect_we_read(self, table, rng):
        most = pick(rng, [len(table) // 7 + 1, 1 << 20])
        assert not differing_columns(self.read("scan", most), table)
        count = int(np.clip(1e6 * len(table) / (table.nbytes + 1), 1, 60))
        rows = rng.integers(len(table), size=count)
        rows = np.concatenate([rows, np.sort(rows), (rows[0] + np.arange(count)) % len(table)])
        assert not differing_columns(self.take(rows), table.take(rows))

    def expect_lance_reads(self, table, rng):
        reader = LanceFileReader(self.path)
        assert not differing_columns(reader.read_all().to_table(), table)
        rows = np.unique(rng.integers(len(table), size=40))
        assert not differing_columns(reader.take_rows(rows.tolist()).to_table(), table.take(rows))


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def draw(seed, version):
    rng = np.random.default_rng([seed, VERSIONS.index(version)])
    rows = pick(rng, [1, 9, 300, 1024, 2500, 9000])
    table = random_table(rng, random_schema(rng, version, columns=6), rows, version)
    return rng, table, pick(rng, [rows, rows // 3 + 1])


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("seed", SEEDS)
def test_we_read_random_tables_from_lance(files, seed, version):
    rng, table, batch_rows = draw(seed, version)
    names = [n for n in table.column_names if files.lance_can_write(table.select([n]), version)]
    assert len(names) >= 3
    table = table.select(names)
    files.lance_write(table, version, batch_rows, data_cache_bytes=pick(rng, [None, 1]))
    files.expect_we_read(table, rng)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("seed", SEEDS)
def test_lance_reads_our_random_tables(files, seed, version):
    rng, table, batch_rows = draw(seed, version)
    for verb in ("write", "compress"):
        files.write(table, version, batch_rows, verb)
        files.expect_lance_reads(table, rng)
    files.expect_we_read(table, rng)


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_fixed_lists_of_structs_cross_both_ways(files, seed):
    rng = np.random.default_rng(seed)
    kind = pa.list_(random_struct_type(rng, "2.2", depth=2, lists=False), 3)
    table = random_table(rng, pa.schema([("a", kind)]), 3000)
    if files.lance_can_write(table, "2.2"):
        files.expect_we_read(table, rng)
    for verb in ("write", "compress"):
        files.write(table, "2.2", verb=verb)
        files.expect_lance_reads(table, rng)


def hinted(array, **hints):
    metadata = {f"lance-encoding:{key.replace('_', '-')}": value for key, value in hints.items()}
    return array, metadata


def encoding_samples():
    """What `describe` must say of each column, in which versions, and the column."""
    rng = np.random.default_rng(0)
    n = 5000
    new, newest, old = ("2.1", "2.2"), ("2.2",), ("2.0",)
    rising, nulls = np.arange(n), rng.random(n) < 0.2
    text = pa.array([f"row {i} of the naïve sample" for i in range(n)], mask=nulls)
    long_text = pa.array([f"entry number {i}, " * 25 for i in range(n)], mask=nulls)
    huge_text = pa.array([f"{i}" * 70_000 if i != 4 else None for i in range(9)])
    few = pa.array(np.array(["red", "green", "blue"])[rng.integers(3, size=n)], mask=nulls)
    floats = pa.array(rng.random(n))
    vectors = pa.FixedSizeListArray.from_arrays(rng.random(n * 64, np.float32), 64)
    null_vector = pa.array([[1.0] * 70, None], pa.list_(pa.float32(), 70))
    matrix = pa.list_(pa.list_(pa.int16(), 2), 3)
    lists = pa.array([None if i % 9 == 0 else list(range(i % 4)) for i in range(n)])
    long_lists = pa.array([list(range(i, i + 3000 * (i % 1000 == 3))) for i in range(n)])
    pairs = pa.StructArray.from_arrays([rising, rising.astype(np.int8)], ["a", "b"])
    mixed = pa.StructArray.from_arrays([rising, text.fill_null("")], ["a", "b"])
    no_dictionary = {"dict_divisor": "1000000"}
    samples = [
        (r"values: flat\(1\)", new, pa.array(nulls)),
        (r"values: inline-bit-packed\(8\)", new, pa.array(rising % 100, pa.uint8())),
        (r"values: inline-bit-packed\(16\)", new, pa.array(rising, pa.uint16())),
        (r"values: inline-bit-packed\(32\)", new, pa.array(rising, pa.int32())),
        (r"inline-bit-packed\(64\), def: \S*bit-packed", new, pa.array(rising**3, mask=nulls)),
        (r"values: rle\(32\)", new, hinted(pa.array(rising // 300, pa.int32()), **no_dictionary)),
        (r"def: rle", newest, pa.array(rising, mask=rising // 900 % 2 == 0)),
        (r"mini-block.*values: fsst variable", new, text),
        (r"mini-block.*values: zstd variable", new, hinted(text, compression="zstd")),
        (r"lz4 byte-split\(64\)", new, hinted(floats, compression="lz4", bss="on")),
        (r"dictionary: lz4 variable", newest, few),
        (r"dictionary: variable", ("2.1",), few),
        (r"full-zip.*values: fsst variable", new, long_text),
        (r"full-zip.*values: zstd variable", new, huge_text),
        (r"full-zip, no levels, values: items flat", new, vectors),
        (
            r"full-zip.*nullable-items",
            new,
            null_vector,
        ),
        (r"nullable-items all-null", new, pa.array([[None] * 3] * 4, matrix)),
        (r"mini-block.*rep: .*def: ", new, lists),
        (r"mini-block.*rep: ", new, long_lists),
        (r"constant, no value", new, pa.nulls(n, pa.string())),
        (r"constant, no value, rep: .*def: ", new, pa.array([[], None] * (n // 2), lists.type)),
        (r"constant, one value$", newest, pa.array([7] * n)),
        (r"constant, one value, def: ", newest, pa.array(["same"] * n, mask=nulls)),
        (r"packed-struct", VERSIONS, hinted(pairs, packed="true")),
        (r"packed-struct\(flat\(64\), .*variable", newest, hinted(mixed, packed="true")),
        (r"nullable flat", old, pa.array(rising, mask=nulls)),
        (r"all-null", old, pa.nulls(n, pa.int8())),
        (r"list", old, lists),
        (r"flat, dictionary: binary", old, few),
        (r"zstd binary", old, hinted(text, compression="zstd")),
        (r"fsst binary", old, hinted(pa.concat_arrays([long_text] * 2), compression="fsst")),
    ]
    for pattern, versions, column in samples:
        array, metadata = column if isinstance(column, tuple) else (column, None)
        table = pa.table([array], pa.schema([pa.field("a", array.type, metadata=metadata)]))
        for version in versions:
            yield pytest.param(pattern, version, table, id=f"{version} {pattern}")


@pytest.mark.parametrize(("pattern", "version", "table"), list(encoding_samples()))
def test_we_read_each_encoding(files, pattern, version, table):
    files.lance_write(table, version)
    pages = [line for line in files.describe().splitlines() if line.startswith("    page")]
    assert any(re.search(pattern, page) for page in pages), pages
    files.expect_we_read(table, np.random.default_rng(0))
    if version != "2.1":  # Its decoders are those of 2.2.
        assert int(files.run("abuse", "t.lance", MUTATIONS)) > 0


def awkward_columns():
    """Columns that overflow a chunk or a page of ours."""
    rng = np.random.default_rng(0)
    wide = pa.FixedSizeListArray.from_arrays(rng.random(5000 * 40, np.float32), 5000)
    many = pa.FixedSizeListArray.from_arrays(rng.random(256 * 9000, np.float32), 256)
    rows = 1_100_000
    offsets = np.maximum(np.arange(rows + 1) - (rows - 10), 0)
    late = pa.ListArray.from_arrays(offsets, pa.array([{"n": i} for i in range(10)]))
    return {
        "a page without items": late,
        "sparse booleans": pa.array([[True] if i % 40_000 == 7 else [] for i in range(100_000)]),
        "one sparse row": pa.array([[[True]] + [[]] * 40_000 + [[False]], None]),
        "long boolean lists": pa.array([(rng.random(9000) < 0.5).tolist() for _ in range(4)]),
        "wide vectors": wide.take(pa.array(range(40), mask=rng.random(40) < 0.3)),
        "several pages": pa.StructArray.from_arrays([many], ["vector"]),
        "uneven strings": pa.array(["y" * (50_000 if i % 700 == 0 else 3) for i in range(3000)]),
        "only null entries": pa.array([[None], None], pa.list_(pa.dictionary("int8", "int64"))),
        "no children": pa.array([{}] * 3, pa.struct([])),
    }


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("verb", ["write", "compress"])
def test_both_read_our_awkward_columns(files, version, verb):
    for name, array in awkward_columns().items():
        table = pa.table({name: array})
        files.write(table, version, 1000, verb)
        files.expect_lance_reads(table, np.random.default_rng(0))
        files.expect_we_read(table, np.random.default_rng(0))


@pytest.mark.parametrize("version", VERSIONS)
def test_metadata_and_empty_files_cross_both_ways(files, version):
    column = pa.field("a", pa.list_(pa.int8()), nullable=False, metadata={"unit": "m"})
    table = pa.schema([column], metadata={"made by": "a test"}).empty_table()
    files.write(table, version)
    assert LanceFileReader(files.path).metadata().schema.equals(table.schema, check_metadata=True)
    files.lance_write(table, version)
    assert files.read("scan", 1).equals(table, check_metadata=True)


def test_blobs_are_refused_by_name(files):
    blob = pa.field("image", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    files.lance_write(pa.table([[b"abc"]], pa.schema([blob])), "2.1")
    with pytest.raises(OSError, match=r't\.lance: column "image" is a Lance blob'):
        files.read("scan", 1)


def test_legacy_files_are_refused_by_name(files):
    table = files.directory / "legacy"
    lance.write_dataset(pa.table({"a": [1, 2]}), table, data_storage_version="legacy")
    next(table.glob("data/*.lance")).rename(files.path)
    with pytest.raises(OSError, match=r"t\.lance: it has the legacy format 0\.1"):
        files.describe()
