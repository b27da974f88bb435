"""Text top 10 on one thread, against Tantivy."""

import itertools
import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import tantivy

from bench import loops, real_data
from bench.harness import TOP, Run, alternate, check, heading, latencies, latency, median, time_each
from bench.library import Table

FORMS = {"OR": "{} {}", "AND": "+{} +{}", "phrase": '"{} {}"'}


def word_pairs(texts: Sequence[str], count: int) -> list[tuple[str, str]]:
    """Neighbouring words from random texts, so that words are as common as they are in use."""
    draw = random.Random(1)
    pairs: list[tuple[str, str]] = []
    while len(pairs) < count:
        words = re.findall("[a-z0-9]+", draw.choice(texts).lower())
        usable = [
            (a, b)
            for a, b in itertools.pairwise(words)
            if a != b and min(len(a), len(b)) >= 3 and (a + b).isalpha()
        ]
        if usable:
            pairs.append(draw.choice(usable))
    return pairs


def build_tantivy(folder: Path, texts: Sequence[str]) -> Any:
    """One segment, in which a document's number is its key."""
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("body", tokenizer_name="en_stem", index_option="position")
    folder.mkdir()
    index = tantivy.Index(schema.build(), str(folder))
    writer = index.writer(heap_size=1_000_000_000, num_threads=1)
    for text in texts:
        writer.add_document(tantivy.Document(body=text))
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    check(index.searcher().num_segments == 1, "Tantivy's index is in several segments")
    return index


def compare(
    run: Run, name: str, words: Sequence[str], table: Table, index: Any, target: float
) -> tuple[str, float]:
    """Also gives Tantivy's time and the ratio when it is spared parsing the queries."""
    searcher = index.searcher()
    queries = [index.parse_query(one, ["body"]) for one in words]
    searches = loops.Searches(table, [{"text": one, "operators": True} for one in words])

    def theirs(query: Any) -> Any:
        return searcher.search(query, TOP, count=False)

    # Tantivy rounds the lengths of texts, so the two rankings differ a little.
    their_keys = [{address.doc for _, address in theirs(query).hits} for query in queries]
    shared = sum(len(set(a) & b) for a, b in zip(searches.keys(), their_keys, strict=True))
    agreement = shared / sum(map(len, their_keys))
    check(agreement >= 0.85, f"only {agreement:.0%} of the {name} hits are Tantivy's")

    def parse_and_search(text: str) -> Any:
        return searcher.search(index.parse_query(text, ["body"]), TOP, count=False)

    sides = {
        "Upwell": searches.times_from_python,
        "Tantivy": lambda: time_each(parse_and_search, words),
        "parsed": lambda: time_each(theirs, queries),
    }
    seconds = alternate(5, sides)
    parsed, ours = seconds.pop("parsed"), median(seconds["Upwell"])
    figures = f"{latencies(seconds)}, {agreement:.0%} the same hits"
    run.judge(name, figures, median(seconds["Tantivy"]) / ours, at_least=target)
    return f"Tantivy {latency(parsed)}", median(parsed) / ours


def text_search(run: Run) -> None:
    entries = real_data.dictionary_entries()
    texts = random.Random(1).sample(entries, run.size(len(entries)))
    heading(f"Text top 10 of {len(texts):,} GCIDE entries (both called from Python)")
    index, pairs = build_tantivy(run.scratch / "tantivy", texts), word_pairs(texts, 500)
    with Table(run.scratch / "text.lance", "id int64, body string", threads=1) as table:
        table.upsert(pa.table({"id": np.arange(len(texts)), "body": texts}))
        table.upkeep("optimize")
        table.create_index("body", "text")
        table.upkeep("maintain")
        for name, form in FORMS.items():
            spared = compare(run, name, [form.format(*pair) for pair in pairs], table, index, 1.5)
            run.judge("  if only Upwell has to parse", *spared, at_least=1.5)
