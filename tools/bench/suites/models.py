"""Whole models on the standard operators, against ONNX Runtime with all its optimizations."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import networks
from harness import Row, Side, Workspace, added_bytes, close, require_module, timed, weighed
from runtimes import RUNTIMES, open_model

PEER = "ONNX Runtime"

# ONNX Runtime's threads spin for a while after a run, and would take a core from our turn.
SETTLING_SECONDS = 0.1

Work = tuple[Callable[[], Path], Callable[[], networks.Feeds]]


def lstm(steps: int, batch: int) -> Work:
    return networks.lstm, partial(networks.lstm_feeds, steps, batch)


def minilm(batch: int) -> Work:
    return networks.minilm, partial(networks.minilm_feeds, batch, 128)


TIMED: list[tuple[str, Work, float]] = [
    ("LSTM network, 32 steps, batch 1", lstm(32, 1), 1.2),
    ("LSTM network, 32 steps, batch 32", lstm(32, 32), 1.05),
    ("LSTM network, one step, batch 32", lstm(1, 32), 1.4),
    ("LSTM network, one step, batch 1", lstm(1, 1), 1.0),
    ("MiniLM, 128 tokens, batch 1", minilm(1), 0.9),
    ("MiniLM, 128 tokens, batch 8", minilm(8), 0.9),
    ("ResNet-18, batch 1", (networks.resnet18, partial(networks.resnet18_feeds, 1)), 0.7),
]


def undisturbed(run: Callable[[], Any], threads: int) -> Side:
    """Times `run` once the other side's threads are asleep, and its own caches are warm."""
    side = timed(run)

    def measure() -> float:
        time.sleep(SETTLING_SECONDS if threads > 1 else 0)
        run()
        return side.measure()

    return Side(side.result, measure)


def time_sides(work: Work, threads: int) -> tuple[Side, Side]:
    require_module("onnxruntime")
    path, feeds = work[0](), work[1]()
    ours, peer = (open_model(name, path, threads) for name in RUNTIMES)
    return undisturbed(lambda: ours(feeds), threads), undisturbed(lambda: peer(feeds), threads)


def weigh(runtime: str, path: Path, feeds: networks.Feeds, threads: int) -> tuple[Any, int]:
    """Loads the model and runs it three times. The runtime's own import is not counted."""

    def load_and_run() -> Any:
        run = open_model(runtime, path, threads)
        for _ in range(3):
            results = run(feeds)
        return results

    require_module(runtime)
    return added_bytes(load_and_run)


def memory_sides(work: Work, threads: int) -> tuple[Side, Side]:
    require_module("onnxruntime")
    ours, peer = (weighed(weigh, name, work[0](), work[1](), threads) for name in RUNTIMES)
    return ours, peer


def rows(workspace: Workspace) -> Iterator[Row]:
    for threads, suffix in ((1, "1 thread"), (2, "2 threads")):
        for name, work, target in TIMED:
            sides = partial(time_sides, work, threads)
            yield Row(f"{name}, {suffix}", PEER, target, sides, close(1e-4))
        for batch in (1, 8):
            name = f"Peak memory of MiniLM, batch {batch}, {suffix}"
            sides = partial(memory_sides, minilm(batch), threads)
            yield Row(name, PEER, 1.0, sides, close(1e-4), unit="B", rounds=2)
