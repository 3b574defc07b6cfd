"""Whole models on the standard operators, against ONNX Runtime with all its optimizations."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import networks
import numpy as np
import runtimes
from harness import Row, Side, Workspace, close, require_module, timed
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


def undisturbed(run: Callable[[], Any]) -> Side:
    """Times `run` once the other side's threads are asleep, and its own caches are warm."""
    side = timed(run)

    def measure() -> float:
        time.sleep(SETTLING_SECONDS)
        run()
        return side.measure()

    return Side(side.result, measure)


def time_sides(work: Work, threads: int) -> tuple[Side, Side]:
    require_module("onnxruntime")
    path, feeds = work[0](), work[1]()
    ours, peer = (open_model(name, path, threads) for name in RUNTIMES)
    return undisturbed(lambda: ours(feeds)), undisturbed(lambda: peer(feeds))


def memory_sides(workspace: Workspace, work: Work, threads: int) -> tuple[Side, Side]:
    """Each sample is a new process, which loads the model and runs it three times."""
    require_module("onnxruntime")
    path, feeds, results = work[0](), workspace.scratch / "in.npz", workspace.scratch / "out.npz"
    np.savez(feeds, allow_pickle=False, **work[1]())

    def side(runtime: str) -> Side:
        def peak() -> float:
            arguments = map(str, (runtime, path, threads, feeds, results))
            command = [sys.executable, runtimes.__file__, *arguments]
            environment = {**os.environ, "PYTHONPATH": str(workspace.prefix / "python")}
            return float(subprocess.check_output(command, env=environment))

        def result() -> Any:
            peak()
            with np.load(results) as arrays:
                return dict(arrays)

        return Side(result, peak)

    return side(RUNTIMES[0]), side(RUNTIMES[1])


def rows(workspace: Workspace) -> Iterator[Row]:
    for threads, suffix in ((1, "1 thread"), (2, "2 threads")):
        for name, work, target in TIMED:
            sides = partial(time_sides, work, threads)
            yield Row(f"{name}, {suffix}", PEER, target, sides, close(1e-4))
        for batch in (1, 8):
            name = f"Peak memory of MiniLM, batch {batch}, {suffix}"
            sides = partial(memory_sides, workspace, minilm(batch), threads)
            yield Row(name, PEER, 1.0, sides, close(1e-4), unit="B", rounds=3)
