"""Full scans of tables that LanceDB wrote, against pylance."""

from collections.abc import Iterable

import lance
import lancedb
import numpy as np
import pyarrow as pa

from bench import loops, real_data
from bench.harness import Run, alternate, check, heading, latencies, median, timed
from bench.library import Table


def consume(batches: Iterable[pa.RecordBatch]) -> None:
    """Reads the results, or a scan that only maps its file would seem to cost nothing."""
    for batch in batches:
        for column in batch.columns:
            for buffer in filter(None, column.buffers()):
                loops.read(buffer.slice(0, min(buffer.size, column.nbytes)))


def compare(run: Run, name: str, rows: pa.Table) -> None:
    lancedb.connect(run.scratch).create_table(name, rows)
    path = run.scratch / f"{name}.lance"
    with Table(path, read_only=True) as table:
        check(table.query().equals(lance.dataset(path).to_table()), f"the scans of {name} differ")

    def ours() -> None:
        with Table(path, read_only=True) as table:
            consume(table.batches())

    def streamed() -> None:
        consume(lance.dataset(path).to_batches(batch_size=65_536))

    def whole() -> None:
        consume(lance.dataset(path).to_table().to_batches())

    sides = {
        "Upwell": lambda: [timed(ours)],
        "streamed": lambda: [timed(streamed)],
        "whole": lambda: [timed(whole)],
    }
    seconds = alternate(7, sides)
    seconds["pylance"] = min(seconds.pop("streamed"), seconds.pop("whole"), key=median)
    ratio = median(seconds["pylance"]) / median(seconds["Upwell"])
    run.judge(f"scan of {len(rows):,} {name}", latencies(seconds), ratio, at_least=1)


def full_scans(run: Run) -> None:
    heading("Opening and scanning a table that LanceDB wrote (from Python)")
    shop = real_data.catalogue(np.arange(run.size(60_000)))
    compare(run, "images", shop)
    keys = np.arange(run.size(1_000_000))
    plain = shop.drop_columns("image").take(keys % len(shop)).set_column(0, "id", pa.array(keys))
    compare(run, "texts", plain)
