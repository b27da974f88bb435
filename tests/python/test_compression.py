"""The encodings that we choose for a page, which pylance must read; and the size of tables."""

import decimal
import json
import re

import lance
import numpy as np
import pyarrow as pa
import pytest
from command import refusal, run
from test_data_files import Files, hinted
from test_stored_tables import query

ROWS = 5000
NEW, NEWEST, OLD = ("2.1", "2.2"), ("2.2",), ("2.0",)


def samples():
    """What `describe` must say of each column's pages, in which versions, and the column."""
    rng = np.random.default_rng(0)
    rising, nulls = np.arange(ROWS), rng.random(ROWS) < 0.2
    text = pa.array(
        [f"row {i} of the naïve sample" * (i % 50 > 0) for i in range(ROWS)], mask=nulls
    )
    wide_text = pa.array([f"entry number {i}, " * 25 for i in range(300)], mask=nulls[:300])
    long_text = pa.array([f"line {i}\n" * 2000 * (i != 2) if i != 4 else None for i in range(9)])
    few = pa.array(np.array(["red", "", "a long name of a colour"])[rising % 3], mask=nulls)
    many = pa.array([f"customer {i % 700} of many" for i in range(ROWS)], pa.large_string())
    floats, prices = pa.array(rng.random(ROWS)), pa.array(rng.integers(30, size=ROWS) / 7)
    costs = pa.array([decimal.Decimal(i % 9) for i in range(ROWS)])
    noise = pa.array([rng.bytes(40) for _ in range(1000)])
    long_noise = pa.array([rng.bytes(9000) for _ in range(5)])
    runs, short_runs = pa.array(rising // 300, pa.int32()), pa.array(rising // 9, pa.int32())
    lists = pa.array([None if i % 9 == 0 else list(range(i % 4)) for i in range(ROWS)])
    tags = pa.array([["new", None, "sale"][: i % 4] for i in range(ROWS)])

    def vectors(null_share):
        items, mask = rng.random(300 * 64, np.float32), pa.array(rng.random(300) < null_share)
        return pa.FixedSizeListArray.from_arrays(items, 64, mask=mask)

    chosen = [
        (r"values: inline-bit-packed\(8\)$", NEW, pa.array(rising % 50, pa.uint8())),
        (r"values: inline-bit-packed\(16\)$", NEW, pa.array(rising, pa.uint16())),
        (r"values: inline-bit-packed\(32\)$", NEW, pa.array(rising, pa.int32())),
        (r"packed\(64\), def: inline-bit-packed", NEW, pa.array(rising**3, mask=nulls)),
        (r"values: flat\(1\), def: inline-bit-packed", NEW, pa.array(rising % 2 > 0, mask=nulls)),
        (r"values: rle\(32\)$", NEW, runs),
        (r"full-zip, no levels, values: flat\(64\)", NEW, floats),
        (r"packed\(8\), dictionary: flat\(64\)", NEWEST, prices),
        (r"packed\(8\), dictionary: flat\(128\)", NEW, costs),
        (r"packed\(8\), dictionary: variable\(32\), def", NEW, few),
        (r"packed\(16\), dictionary: variable\(64\)", NEW, many),
        (r"packed\(8\), dictionary: variable", NEW, few.dictionary_encode().cast(few_kind())),
        (r"mini-block.*values: fsst variable\(32\), def", NEW, text),
        (r"mini-block.*values: fsst variable\(64\)", NEW, wide_text.cast(pa.large_binary())),
        (r"full-zip.*values: zstd variable", NEW, long_text),
        (r"mini-block.*values: variable", NEW, noise),
        (r"mini-block.*values: variable\(32\)$", NEW, long_noise),
        (r"values: inline-bit-packed\(64\), rep: bit-packed.*def: bit-packed", NEW, lists),
        (r"dictionary: variable\(32\), rep: bit-packed", NEW, tags),
        (r"full-zip, no levels, values: items flat", NEW, vectors(0)),
        (r"values: items flat\(32\), def: flat", NEW, vectors(0.1)),
        (r"values: lz4 items flat", NEW, vectors(0.6)),
        (r"dictionary: binary", OLD, few),
    ]
    asked = [
        (r"values: variable\(32\), def: flat", NEWEST, hinted(few, compression="none")),
        (r"mini-block.*values: zstd variable", NEWEST, hinted(text, compression="zstd")),
        (r"mini-block.*values: lz4 variable", NEWEST, hinted(text, compression="lz4")),
        (r"full-zip.*values: zstd variable", NEWEST, hinted(wide_text, compression="zstd")),
        (r"full-zip.*values: zstd variable", NEWEST, hinted(wide_text, compression="lz4")),
        (r"values: fsst variable", NEWEST, hinted(noise, compression="fsst")),
        (r"values: zstd inline-bit-packed", NEWEST, hinted(pa.array(rising), compression="zstd")),
        (r"values: zstd rle", NEWEST, hinted(runs, compression="zstd")),
        (r"values: lz4 byte-split\(64\)", NEWEST, hinted(floats, compression="lz4")),
        (r"values: lz4 flat\(64\)", NEWEST, hinted(floats, compression="lz4", bss="off")),
        (r"zstd byte-split\(32\)", NEWEST, hinted(runs, compression="zstd", bss="on")),
        (r"values: inline-bit-packed\(32\)$", NEWEST, hinted(runs, rle_threshold="0")),
        (r"values: inline-bit-packed\(32\)$", NEWEST, short_runs),
        (r"values: rle\(32\)$", NEWEST, hinted(short_runs, rle_threshold="0.5")),
        (r"values: fsst variable\(64\)$", NEWEST, hinted(many, dict_divisor="100")),
        (r"values: fsst variable\(64\)$", NEWEST, hinted(many, dict_size_ratio="0.01")),
        (r"dictionary: zstd variable", NEWEST, hinted(many, dict_values_compression="zstd")),
        (r"dictionary: lz4 flat", NEWEST, hinted(prices, dict_values_compression="lz4")),
        (r"full-zip.*values: fsst variable", NEWEST, hinted(text, structural_encoding="fullzip")),
        (r"full-zip.*values: flat", NEWEST, hinted(lists, structural_encoding="fullzip")),
        (r"mini-block.*values: flat", NEWEST, hinted(floats, structural_encoding="miniblock")),
        (r"mini-block.*values: items", NEWEST, hinted(vectors(0), structural_encoding="miniblock")),
        (r"mini-block, 157 chunks", NEWEST, hinted(text, minichunk_size="256")),
        (r"values: fsst variable", NEWEST, hinted(text, compression="brotli")),
        (r"fsst binary", OLD, hinted(text, compression="fsst")),
        (r"zstd binary", OLD, hinted(text, compression="zstd")),
        (r"lz4 binary", OLD, hinted(text, compression="lz4")),
    ]
    for number, (pattern, versions, column) in enumerate(chosen + asked):
        yield pytest.param(pattern, versions, table_of(column), id=f"{number} {pattern}")


def few_kind():
    return pa.dictionary(pa.int8(), pa.string())


def table_of(column):
    array, metadata = column if isinstance(column, tuple) else (column, None)
    return pa.table([array], pa.schema([pa.field("a", array.type, metadata=metadata)]))


@pytest.mark.parametrize(("pattern", "versions", "table"), list(samples()))
def test_both_read_the_encoding_that_we_choose(tmp_path, pattern, versions, table):
    files = Files(tmp_path)
    for version in versions:
        files.write(table, version, verb="compress")
        (page,) = (line for line in files.describe().splitlines() if line.startswith("    page"))
        assert re.search(pattern, page), version
        files.expect_lance_reads(table, np.random.default_rng(0))
    files.expect_we_read(table, np.random.default_rng(0))


def compressed_size(folder, column):
    Files(folder).write(table_of(column), "2.2", verb="compress")
    return (folder / "t.lance").stat().st_size


def test_a_higher_level_compresses_more(tmp_path):
    text = pa.array([f"{i * i} is the square of {i}" for i in range(ROWS)])
    low, high = (
        compressed_size(tmp_path, hinted(text, compression="zstd", compression_level=level))
        for level in ("-20", "9")
    )
    assert high < 0.8 * low


def test_scattered_null_vectors_take_no_room(tmp_path):
    rng = np.random.default_rng(0)
    items, mask = rng.random(1000 * 256, np.float32), pa.array(rng.random(1000) < 0.5)
    vectors = pa.FixedSizeListArray.from_arrays(items, 256, mask=mask)
    assert compressed_size(tmp_path, vectors) < 1.06 * (1000 - vectors.null_count) * 256 * 4


def orders(count, sentences=1):
    rng = np.random.default_rng(0)
    streets = np.array(["Mill Lane", "High Street", "Station Road", "Church Close"])
    numbers = rng.integers(9999, size=count).astype(str)
    rows = pa.table(
        {
            "id": np.arange(count),
            "customer": rng.integers(50_000, size=count),
            "status": np.array(["delivered", "shipped", "returned"])[rng.integers(3, size=count)],
            "price": pa.array(rng.integers(500, size=count) + 0.99, mask=rng.random(count) < 0.1),
            "address": np.char.add(streets[rng.integers(4, size=count)], numbers),
            "note": [
                f"Order {i} was packed, weighed and handed to the carrier" * sentences
                for i in range(count)
            ],
        }
    )
    return rows.cast(rows.schema.set(0, pa.field("id", pa.int64(), nullable=False)))


def stored(folder, rows):
    with pa.ipc.new_stream(folder / "rows.arrow", rows.schema) as stream:
        stream.write_table(rows)
    return folder / "rows.arrow"


def data_files(table):
    fragments = lance.dataset(table).get_fragments()
    return [table / "data" / file.path for each in fragments for file in each.data_files()]


def data_bytes(table):
    return sum(path.stat().st_size for path in data_files(table))


@pytest.mark.parametrize(
    ("count", "sentences", "is_linked"), [(10_000, 1, False), (45_000, 1, True), (4000, 20, False)]
)
def test_streamed_rows_end_up_about_as_small_as_lances(tmp_path, count, sentences, is_linked):
    rows, ours, theirs = (
        orders(count, sentences),
        tmp_path / "ours.lance",
        tmp_path / "theirs.lance",
    )
    run("create", ours, "--from", stored(tmp_path, rows[:0]), "--key", "id")
    run("upsert", ours, stored(tmp_path, rows))
    run("checkpoint", ours)
    lance.write_dataset(rows, theirs)
    assert data_bytes(ours) <= 1.2 * data_bytes(theirs)
    assert [path.stat().st_nlink > 1 for path in data_files(ours)] == [is_linked]
    assert lance.dataset(ours).to_table().equals(rows)


def test_an_uncompressed_table_shrinks_once_when_it_is_optimised(tmp_path):
    """Its one file is as release 0.1.0 wrote them."""
    rows, table = orders(5000), tmp_path / "table.lance"
    (table / "data").mkdir(parents=True)
    Files(table / "data").write(rows, "2.2")
    columns = list(range(rows.num_columns))
    size = (table / "data" / "t.lance").stat().st_size
    file = lance.fragment.DataFile("t.lance", columns, columns, 2, 2, size)
    fragment = lance.FragmentMetadata(0, [file], len(rows))
    lance.LanceDataset.commit(table, lance.LanceOperation.Overwrite(rows.schema, [fragment]))

    run("optimize", table)
    files = data_files(table)
    assert data_bytes(table) < size / 3
    run("optimize", table)
    assert data_files(table) == files
    assert query(table).equals(rows)
    assert lance.dataset(table).to_table().equals(rows)


def test_repair_salvages_the_rows_beside_a_damaged_chunk(tmp_path):
    rows, table = orders(20_000).select(["id", "note"]), tmp_path / "table.lance"
    run("create", table, "--from", stored(tmp_path, rows), "--key", "id")
    run("optimize", table)
    (path,) = data_files(table)
    damaged = bytearray(path.read_bytes())
    middle = len(damaged) * 3 // 4
    damaged[middle : middle + 16] = b"not what it was."
    path.write_bytes(damaged)

    found = run("verify", table, status=1)
    assert path.name in found.stdout.decode() + found.stderr
    assert not json.loads(run("repair", table, status=3).stdout)["lossless"]
    run("verify", table)
    left = query(table)
    assert len(rows) - 3000 < len(left) < len(rows)
    assert left.equals(rows.take(left["id"]))
    assert data_bytes(table) < rows.nbytes / 2


@pytest.mark.parametrize("scheme", ["brotli", "ZSTD"])
def test_a_hint_that_means_nothing_to_lance_is_refused(tmp_path, scheme):
    source = stored(tmp_path, table_of(hinted(pa.array(["a"]), compression=scheme)))
    message = refusal("create", tmp_path / "table.lance", "--from", source)
    assert f'lance-encoding:compression is "{scheme}", but must be none, fsst' in message
