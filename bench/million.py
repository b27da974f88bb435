"""Loading a million vectors, and searching them during the load and after it."""

import shutil

from bench import large_lancedb
from bench.harness import Run, duration, heading, in_new_process, median, p99
from bench.large_load import Load, loading, shared_path
from bench.large_peers import PEERS
from bench.large_rates import compare_rates
from bench.large_recall import RECALL, range_filters, recalls, tenant_filters
from bench.large_sets import MILLION, LargeSet, sift_set, text_set
from bench.large_truth import Truth


def against_lancedb(run: Run, data: LargeSet, ours: Load) -> None:
    theirs = in_new_process(
        large_lancedb.load_and_search, run.scratch, data.name, len(data.vectors)
    )
    steps = ", ".join(f"{step} {duration(seconds)}" for step, seconds in theirs.steps.items())
    figures = f"Upwell {duration(ours.searchable)}; LanceDB's {steps}"
    ratio = ours.searchable / sum(theirs.steps.values())
    run.judge("time to load and search well", figures, ratio, at_most=1)
    bar = median(theirs.latencies["vector"])
    run.note(
        "LanceDB's vector median", f"{duration(bar)}, recall {theirs.recall:.3f}, {theirs.setting}"
    )
    for kind, seconds in ours.latencies.items():
        figures = (
            f"{duration(p99(seconds))} of {len(seconds)} searches (median "
            f"{duration(median(seconds))}, settled {duration(ours.settled_medians[kind])})"
        )
        run.judge(f"{kind} p99 in the load, against it", figures, p99(seconds) / bar, at_most=1)
    if "text" in ours.latencies:
        bar, worst = median(theirs.latencies["text"]), p99(ours.latencies["text"])
        run.note("LanceDB's text median", f"{duration(bar)} | the text p99 is {worst / bar:.2f}x")


def load_and_search(run: Run, data: LargeSet) -> None:
    rows, dimension = data.vectors.shape
    heading(f"{rows:,} x {dimension} {data.name} vectors, streamed in at default settings")
    truth, path = Truth(data), shared_path(run, data)
    shutil.rmtree(path, ignore_errors=True)  # Another section's, whose load was not judged.
    with loading(run, path, data) as (table, load):
        run.judge("no filter: recall", *recalls(table, truth), at_least=RECALL, unit="")
        for width in (500, 50, 5):
            range_filters(run, table, data, width)
        tenant_filters(run, table, data)
    against_lancedb(run, data, load)
    compare_rates(run, path, truth, (0.95, 0.99), list(PEERS), times=2)


def text_embeddings(run: Run) -> None:
    load_and_search(run, text_set(run.size(MILLION)))


def sift_descriptors(run: Run) -> None:
    load_and_search(run, sift_set(run.size(MILLION)))
