"""What every section shares: its size, taking turns, checking answers and printing lines."""

import multiprocessing
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bench.real_data import Numbers, Vectors

BUILD = Path(__file__).resolve().parents[1] / "build"
PREPARED = BUILD / "bench-data"
TOP = 10

K = TypeVar("K")
T = TypeVar("T")


@dataclass
class Run:
    scratch: Path
    scale: float
    shared: Path  # Like `scratch`, but it lasts from one section to the next.
    timeline: str | None = None  # The cold queries whose requests are to be listed.
    missed: int = 0
    targets: int = 0

    def size(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.scale))

    def note(self, name: str, figures: str) -> None:
        print(f"  {name:<34} {figures}", flush=True)

    def judge(
        self,
        name: str,
        figures: str,
        value: float,
        *,
        at_least: float = 0,
        at_most: float = float("inf"),
        unit: str = "x",
    ) -> None:
        met = at_least <= value <= at_most
        target = f">= {at_least:g}" if at_least else f"<= {at_most:g}"
        shown = f"{value:.2f}" if unit else f"{value:.3f}"
        verdict = "met" if met else "MISSED"
        self.note(name, f"{figures} | {shown}{unit}, target {target}{unit}: {verdict}")
        self.targets += 1
        if not met:
            self.missed += 1


def heading(text: str) -> None:
    print(f"\n{text}", flush=True)


def check(holds: object, complaint: str) -> None:
    """A figure for a wrong answer is worth nothing, so this stops the section."""
    if not holds:
        raise RuntimeError(f"wrong answer: {complaint}")


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def time_each(work: Callable[[T], object], inputs: Iterable[T]) -> list[float]:
    seconds = []
    for item in inputs:
        started = time.perf_counter()
        work(item)
        seconds.append(time.perf_counter() - started)
    return seconds


def alternate(rounds: int, sides: Mapping[K, Callable[[], Sequence[T]]]) -> dict[K, list[T]]:
    """Gathers each side's samples. Every round has a turn for each, in the last one's reverse."""
    samples: dict[K, list[T]] = {name: [] for name in sides}
    order = list(sides)
    for _ in range(rounds):
        for name in order:
            samples[name].extend(sides[name]())
        order.reverse()
    return samples


def in_new_process(work: Callable[..., T], *arguments: object) -> T:
    """So that no side is charged for another's memory or background threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def median(samples: Sequence[float]) -> float:
    return float(np.median(samples))


def p99(samples: Sequence[float]) -> float:
    return float(np.percentile(samples, 99))


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} us" if seconds < 999e-6 else "1 ms"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB" if size >= 100e6 else f"{size / 1e6:.3g} MB"


def latency(samples: Sequence[float]) -> str:
    """The median, and the 99th percentile where there are samples enough for one."""
    if len(samples) < 100:
        return duration(median(samples))
    return f"{duration(median(samples))} (p99 {duration(p99(samples))})"


def latencies(samples: Mapping[str, Sequence[float]]) -> str:
    return ", ".join(f"{name} {latency(seconds)}" for name, seconds in samples.items())


def within_reach(vectors: Vectors, queries: Vectors, keys: Numbers, reach: Any) -> Any:
    """Marks the hits that are near enough to their query. Each query's keys are in order, and
    neither a repeated key nor the -1 that pads them counts.
    """
    distances = ((vectors[keys] - queries[:, None]) ** 2).sum(axis=2)
    return (np.diff(keys, prepend=-1) > 0) & (distances <= reach)


class Neighbours:
    """The true nearest rows by L2, among those that `passing` marks. A key is a row's position."""

    def __init__(self, vectors: Vectors, queries: Vectors, passing: object = True) -> None:
        self.vectors, self.queries = vectors, queries
        self.passing = np.broadcast_to(np.asarray(passing), len(vectors))
        self.wanted = min(TOP, int(self.passing.sum()))
        rows = vectors[self.passing].astype(np.float64)
        squares = np.einsum("ij,ij->i", rows, rows)
        reaches = []
        for part in np.array_split(queries.astype(np.float64), len(queries) // 100 + 1):
            distances = squares - 2 * part @ rows.T + (part * part).sum(axis=1)[:, None]
            reaches.append(np.partition(distances, self.wanted - 1)[:, self.wanted - 1])
        self.reach = np.concatenate(reaches)[:, None] * (1 + 1e-5) + 1e-7

    def recall(self, found: Numbers) -> float:
        """A row as near as the tenth nearest counts, so that ties cost nothing."""
        keys = np.sort(np.asarray(found, np.int64))
        right = self.passing[keys] & within_reach(self.vectors, self.queries, keys, self.reach)
        return float(right.sum() / (len(keys) * self.wanted))
