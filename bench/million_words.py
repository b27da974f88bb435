"""Text top 10 of a million texts on one thread, against Tantivy."""

from pathlib import Path
from typing import Any

import tantivy

from bench.harness import Run, heading
from bench.kept import kept
from bench.large_load import loaded
from bench.large_sets import MILLION, LargeSet, text_set, word_runs
from bench.large_tables import reopened
from bench.text import build_tantivy, compare


def tantivy_index(data: LargeSet) -> Any:
    def build(folder: Path) -> None:
        assert data.texts is not None
        build_tantivy(folder, data.texts.to_pylist())

    return tantivy.Index.open(str(kept(f"{data.label}-en_stem-positions.tantivy", build)))


def word_searches(run: Run) -> None:
    data = text_set(run.size(MILLION))
    heading(f"Text top 10 of {len(data.vectors):,} texts (both called from Python)")
    index = tantivy_index(data)
    with reopened(loaded(run, data), data, threads=1) as table:
        for length in (2, 5, 12):
            spared, ratio = compare(
                run, f"{length} words", word_runs(data, length), table, index, 3
            )
            run.note("  if only Upwell has to parse", f"{spared} | {ratio:.2f}x")
