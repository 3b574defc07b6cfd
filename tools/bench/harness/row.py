"""One row of a benchmark: its two sides, and how they are compared and measured."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

# Long enough that the clock and a pipe do not count, short enough that both sides see one machine.
SAMPLE_SECONDS = 0.05


class Skipped(Exception):
    """A row cannot run here. The message says why, and what to install."""


@dataclass(frozen=True)
class Side:
    """One way to do a row's work."""

    result: Callable[[], Any]  # does the work, and returns what the other side must also give
    measure: Callable[[], float]  # one sample of the cost of one item, in the row's unit
    note: Callable[[], str] | None = None  # a remark for the report, asked for after the samples
    details: Callable[[], dict[str, str]] | None = None  # likewise, a line of a table of its own


def close(tolerance: float) -> Callable[[Any, Any], bool]:
    """Compares numbers within a relative and absolute tolerance, through lists and dicts."""

    def same(ours: Any, peer: Any) -> bool:
        if isinstance(ours, dict) and isinstance(peer, dict):
            return ours.keys() == peer.keys() and all(same(ours[key], peer[key]) for key in ours)
        if isinstance(ours, list | tuple) and isinstance(peer, list | tuple):
            return len(ours) == len(peer) and all(map(same, ours, peer))
        left, right = np.asarray(ours), np.asarray(peer)
        if left.shape != right.shape:
            return False
        if {left.dtype.kind, right.dtype.kind} in ({"f"}, {"f", "i"}, {"f", "u"}):
            return bool(np.allclose(left, right, tolerance, tolerance, equal_nan=True))
        return bool(np.array_equal(left, right))

    return same


equal = close(0)


@dataclass(frozen=True)
class Row:
    """A piece of work, and the ratio of the peer's cost to ours that it should reach."""

    name: str
    peer: str
    target: float | None
    sides: Callable[[], tuple[Side, Side]]
    same: Callable[[Any, Any], bool] = equal
    unit: Literal["s", "B"] = "s"
    rounds: int = 9
    limit: float | None = None  # in place of a target: what our cost must stay under


def repeated(seconds_for: Callable[[int], float], items: int = 1) -> Callable[[], float]:
    """Turns "seconds for so many repeats" into a sampler of seconds per item."""
    repeats = 0

    def measure() -> float:
        nonlocal repeats
        if not repeats:
            count = 1
            while (seconds := seconds_for(count)) < SAMPLE_SECONDS / 10:
                count *= 4
            repeats = math.ceil(count * SAMPLE_SECONDS / seconds)
            if repeats == count:  # slow work is not done an extra time
                return seconds / count / items
        return seconds_for(repeats) / repeats / items

    return measure


def sampled(work: Callable[[], tuple[Any, float]]) -> Side:
    """The side for slow work that returns its result and its cost. The check is a sample too."""
    costs: list[float] = []

    def result() -> Any:
        given, cost = work()
        costs.append(cost)
        return given

    return Side(result, lambda: costs.pop() if costs else work()[1])


def timed(work: Callable[[], Any], items: int = 1) -> Side:
    """The side that calls `work`, which does `items` items and returns its result."""

    def seconds_for(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        return time.perf_counter() - start

    return Side(work, repeated(seconds_for, items))


@dataclass(frozen=True)
class Figure:
    """The median of a side's samples, and their interquartile range as a share of it."""

    median: float
    spread: float

    @staticmethod
    def of(samples: list[float]) -> "Figure":
        median = statistics.median(samples)
        low, high = np.percentile(samples, [25, 75])
        return Figure(median, float(high - low) / median if median else 0.0)


@dataclass(frozen=True)
class Outcome:
    """What came of a row. "met" and "missed" refer to its target; "measured" means it has none."""

    row: Row
    status: Literal["met", "missed", "measured", "skipped", "failed"]
    note: str = ""
    ours: Figure | None = None
    peer: Figure | None = None
    ratio: float | None = None
    details: tuple[dict[str, str], ...] = ()


def run_row(row: Row) -> Outcome:
    """Checks that the sides agree, then samples them in turns."""
    try:
        sides = row.sides()
    except Skipped as reason:
        return Outcome(row, "skipped", str(reason))
    if not row.same(sides[0].result(), sides[1].result()):
        return Outcome(row, "failed", "the two sides give different results")
    samples: tuple[list[float], list[float]] = ([], [])
    for turn in range(row.rounds):
        for index in (turn % 2, 1 - turn % 2):
            samples[index].append(sides[index].measure())
    ours, peer = Figure.of(samples[0]), Figure.of(samples[1])
    if ours.median <= 0:
        return Outcome(row, "failed", "our cost is too small to measure")
    ratio = peer.median / ours.median
    note = "; ".join(side.note() for side in sides if side.note)
    details = tuple(side.details() for side in sides if side.details)
    if row.target is None and row.limit is None:
        return Outcome(row, "measured", note, ours, peer, ratio, details)
    is_met = ratio >= (row.target or 0) and ours.median < (row.limit or math.inf)
    return Outcome(row, "met" if is_met else "missed", note, ours, peer, ratio, details)
