"""Usage: fuzz_seeds.py CORPUS

Adds to the fuzzers' seeds what Upwell reads and never writes: Lance's compressed encodings, its
manifests and deletion files, and compressed Arrow IPC.
"""

import gzip
import itertools
import sys
import tempfile
from pathlib import Path

import lance
import pyarrow as pa
from lance.file import LanceFileWriter
from test_data_files import encoding_samples

MOST_BYTES = 48 << 10

# The first byte of an input, as in tests/fuzz/parsers/parsers.h.
ARROW_IPC = MANIFEST = NO_OPTIONS = b"\0"
DELETIONS = b"\1"


def data_files(scratch):
    path = scratch / "file.lance"
    for sample in encoding_samples():
        _, version, table = sample.values
        # Lance chooses some encodings only for enough rows.
        for rows in (70, 1100, 2000):
            with LanceFileWriter(str(path), table.schema, version=version) as writer:
                writer.write_batch(table.slice(0, rows))
            yield "data_file", path.read_bytes()


def metadata(scratch):
    table = pa.table({"id": range(12000), "tags": [[{"name": "a"}]] * 12000})
    dataset = lance.write_dataset(table, scratch / "table", max_rows_per_file=11000)
    dataset.create_scalar_index("id", "BTREE")
    dataset.delete("id % 2 = 0 AND id < 11010")
    dataset.add_columns({"twice": "id * 2"})
    for path in sorted(scratch.glob("table/_versions/*.manifest")):
        yield "metadata", MANIFEST + path.read_bytes()
    for path in sorted(scratch.glob("table/_deletions/*")):
        yield "metadata", DELETIONS + path.read_bytes()


def arrow_streams():
    words = pa.array(["red", None, "a word too long to lie in a view"] * 4)
    columns = [words, words.dictionary_encode(), words.cast(pa.string_view())]
    for codec in (None, "lz4", "zstd"):
        for column, new in itertools.product(columns, (pa.ipc.new_stream, pa.ipc.new_file)):
            table, sink = pa.table({"s": column}), pa.BufferOutputStream()
            options = pa.ipc.IpcWriteOptions(compression=codec)
            with new(sink, table.schema, options=options) as stream:
                stream.write_table(table)
            yield "arrow", ARROW_IPC + sink.getvalue().to_pybytes()
            yield "cli_input", NO_OPTIONS + sink.getvalue().to_pybytes()


def input_files():
    text = "id,s\n1,é\n"
    zstd = pa.compress(text.encode(), "zstd", asbytes=True)
    for content in (gzip.compress(text.encode(), mtime=0), zstd, text.encode("utf-16")):
        yield "cli_input", NO_OPTIONS + content


def main(corpus):
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        seeds = [*data_files(scratch), *metadata(scratch), *arrow_streams(), *input_files()]
    for number, (target, content) in enumerate(seeds):
        if len(content) <= MOST_BYTES:
            (corpus / f"fuzz_{target}" / f"foreign-{number}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
