"""Ten million SIFT rows within a memory budget of 1 GiB, against one million and FAISS."""

from bench.harness import Run, alternate, duration, heading, latencies, median
from bench.large_load import loading
from bench.large_rates import compare_rates
from bench.large_recall import RECALL, recalls, searches
from bench.large_sets import MILLION, sift_set
from bench.large_tables import reopened
from bench.large_truth import Truth

BUDGET = {"memory_bytes": 1 << 30, "share_memory": False}


def ten_million(run: Run) -> None:
    small, large = sift_set(run.size(MILLION)), sift_set(10 * run.size(MILLION))
    heading(f"{len(large.vectors):,} SIFT vectors, streamed in with a budget of 1 GiB")
    truth = Truth(large)
    small_path, large_path = run.scratch / "small.lance", run.scratch / "large.lance"
    with loading(run, small_path, small, **BUDGET) as (_, load):
        usual = load.searchable / len(small.vectors)
    with loading(run, large_path, large, **BUDGET) as (table, load):
        each = load.searchable / len(large.vectors)
        figures = f"{duration(each)}, at a tenth of the size {duration(usual)}"
        run.judge("load time for each row", figures, each / usual, at_most=1.5)
        run.judge("recall", *recalls(table, truth), at_least=RECALL, unit="")
        stats = table.stats()
        held, spilled = stats["memory_bytes"] >> 20, stats["spilled_bytes"] >> 20
        run.note("memory", f"{held:,} MiB held, {spilled:,} MiB spilled")
        with reopened(small_path, small, **BUDGET) as tenth:
            sides = {"all": searches(table, large).times, "a tenth": searches(tenth, small).times}
            seconds = alternate(5, sides)
    ratio = median(seconds["all"]) / median(seconds["a tenth"])
    run.judge("default search's time", latencies(seconds), ratio, at_most=3)
    compare_rates(run, large_path, truth, [RECALL], ["FAISS IVF"], times=1, **BUDGET)
