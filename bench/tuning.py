"""Finds the quickest settings with which a search reaches a recall."""

import bisect
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bench.large_truth import Truth
from bench.real_data import Numbers

STRIDE = 8  # Settings are first tried this far apart, and then bisected.


@dataclass
class Way:
    """One way to search, with a setting that trades speed for recall."""

    name: str  # With {} for the setting.
    settings: Sequence[Any]  # From the quickest to the most thorough.
    # Prepares the search of every query; calling the result gives each one's keys.
    prepare: Callable[[Any], Callable[[], Numbers]]
    # Other programs disturb the processor's time least, but it suits only a search on one thread.
    clock: Callable[[], float] = time.process_time


class Choice(NamedTuple):
    seconds: float
    way: int
    setting: Any


def ladder(least: int, most: int, step: float = 1.07) -> list[int]:
    """Small steps, so that no side is made to overshoot the recall by much."""
    count = round(math.log(max(most / least, 1), step)) + 1
    return sorted({round(setting) for setting in np.geomspace(least, most, count)})


def _least_setting(
    way: Way, truth: Truth, recall: float, start: int, seconds_allowed: float
) -> tuple[int, float] | None:
    """Its place among the settings, from `start` on, and its time."""

    @cache
    def trial(place: int) -> tuple[float, float]:
        search, started = way.prepare(way.settings[place]), way.clock()
        keys = search()
        seconds = way.clock() - started
        return truth.recall(keys), seconds

    low, high, last = start, start, len(way.settings) - 1
    while trial(high)[0] < recall:
        if high == last or trial(high)[1] > seconds_allowed:
            return None
        low, high = high + 1, min(high + STRIDE, last)
    place = bisect.bisect_left(range(high), recall, low, key=lambda place: trial(place)[0])
    return place, trial(place)[1]


def tune(families: Sequence[Sequence[Way]], truth: Truth, recall: float) -> list[Choice]:
    """The ways that reach the recall, quickest first, numbered through all the families.

    A family's ways have the same settings, and each reranks fewer rows than the one before. So it
    needs no lower a setting, and once one has grown too slow without reaching the recall, the rest
    would too.
    """
    choices: list[Choice] = []
    first = 0
    for family in families:
        start, quickest = 0, math.inf
        for number, way in enumerate(family, first):
            if not (found := _least_setting(way, truth, recall, start, 1.5 * quickest)):
                break
            start, seconds = found
            quickest = min(quickest, seconds)
            choices.append(Choice(seconds, number, way.settings[start]))
        first += len(family)
    return sorted(choices)
