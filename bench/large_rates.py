"""Queries a second at equal recall, on one thread, against the dedicated libraries."""

import json
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench import loops
from bench.harness import Run, alternate, check, timed
from bench.kept import kept
from bench.large_peers import EF_CONSTRUCTION, EFS, PEERS, Families, M
from bench.large_sets import LargeSet
from bench.large_tables import reopened, settle, tiers
from bench.large_truth import Truth
from bench.library import Table
from bench.real_data import Numbers
from bench.tuning import Choice, Way, tune

TARGET_RECALLS = [round(1 - missed, 5) for missed in np.geomspace(0.8, 0.0002, 81).tolist()]
ROUNDS = 3

Tuned = tuple[Way, Any]  # With its setting.


class Turn(NamedTuple):
    rate: float
    cores: float
    recall: float


def our_way(table: Table, data: LargeSet, option: str, settings: Sequence[Any]) -> Way:
    def prepare(setting: Any) -> Callable[[], Numbers]:
        shapes = [{"near": near, option: setting} for near in data.queries]
        return loops.Searches(table, shapes).keys

    return Way(f"{option} {{}}", settings, prepare)


def tune_ours(ways: Mapping[str, Way], truth: Truth, recall: float) -> dict[str, Tuned | None]:
    choices = {name: tune([[way]], truth, recall) for name, way in ways.items()}
    return {name: (ways[name], c[0].setting) if c else None for name, c in choices.items()}


def tune_peer(name: str, families: Families, truth: Truth, recall: float) -> Tuned | None:
    """The settings that reach a recall are as lasting as the index, so they are kept with it.
    Which of the best three is quickest is measured anew.
    """

    def save(path: Path) -> None:
        path.write_text(json.dumps(tune(families, truth, recall)))

    data, ways = truth.data, [way for family in families for way in family]
    tried = zlib.crc32(repr([(way.name, way.settings) for way in ways]).encode())
    case = f"{name.replace(' ', '-')}-M{M}-efc{EF_CONSTRUCTION}-{tried:08x}-at-{recall}"
    path = kept(f"{data.label}-{len(data.queries)}-queries-{case}.json", save)
    choices = [Choice(*choice) for choice in json.loads(path.read_text())[:3]]
    best = [(ways[choice.way], choice.setting) for choice in choices]
    if len(best) > 1:
        best.sort(key=lambda tuned: timed(tuned[0].prepare(tuned[1])))
    return best[0] if best else None


def take_turns(sides: Mapping[str, Tuned | None], truth: Truth) -> dict[str, list[Turn]]:
    def turn(way: Way, setting: Any) -> list[Turn]:
        search = way.prepare(setting)
        started, used = time.perf_counter(), time.process_time()
        keys = search()
        seconds, used = time.perf_counter() - started, time.process_time() - used
        return [Turn(len(keys) / seconds, used / seconds, truth.recall(keys))]

    return alternate(ROUNDS, {name: partial(turn, *way) for name, way in sides.items() if way})


def measure(
    run: Run,
    table: Table,
    ours: Mapping[str, Way],
    theirs: Mapping[str, Tuned | None],
    truth: Truth,
    recall: float,
) -> dict[str, float]:
    """Prints and gives each side's rate, which is 0 if it does not reach the recall."""
    # The last rows are flushed and compacted when they come of age. A round that this falls into
    # has slowed every side and outdated our settings, so it is repeated.
    before = None
    while before != tiers(table):
        before = tiers(table)
        sides = {**tune_ours(ours, truth, recall), **theirs}
        turns = take_turns(sides, truth)
        settle(table, 0.5)
    rates = dict.fromkeys(sides, 0.0)
    for name, tuned in sides.items():
        if not tuned:
            run.note(f"  {name}", f"does not reach {recall:.3f}")
            continue
        rates[name], cores, reached = np.median(turns[name], axis=0)
        # A peer's kept settings could fall short if its index had been built again.
        check(reached > recall - 0.002, f"{name} has recall {reached:.3f}")
        check(cores < 1.2, f"{name} used {cores:.1f} cores")
        setting = tuned[0].name.format(tuned[1])
        run.note(f"  {name}", f"{rates[name]:,.0f} queries/s, recall {reached:.3f}, {setting}")
    return rates


def compare_rates(
    run: Run,
    path: Path,
    truth: Truth,
    recalls: Sequence[float],
    peers: Sequence[str],
    times: float,
    **options: Any,
) -> None:
    """`times` is the target against the best peer, and `options` are for opening the table."""
    data = truth.data
    ways = {name: PEERS[name](data) for name in peers}
    theirs = {
        at: {name: tune_peer(name, ways[name], truth, at) for name in peers} for at in recalls
    }
    with reopened(path, data, threads=1, **options) as table:
        by_target = our_way(table, data, "target_recall", TARGET_RECALLS)
        by_ef = {"Upwell by ef": our_way(table, data, "ef", EFS)}
        for recall in recalls:
            run.note(f"at recall {recall}", "on one thread")
            rates = measure(
                run, table, {"Upwell": by_target} | by_ef, theirs[recall], truth, recall
            )
            best = max(peers, key=rates.__getitem__)
            check(rates[best], f"no peer reaches recall {recall}")
            figures = f"Upwell {rates['Upwell']:,.0f}, {best} {rates[best]:,.0f}"
            ratio = rates["Upwell"] / rates[best]
            run.judge(f"queries/s at recall {recall}", figures, ratio, at_least=times)
        default = Way("by default", [None], by_target.prepare)
        run.note("at the default's recall", "on one thread")
        recall = truth.recall(default.prepare(None)())
        measure(run, table, {"Upwell": default} | by_ef, {}, truth, recall)
