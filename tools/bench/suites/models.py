"""Whole models on the standard operators, against ONNX Runtime with all its optimizations."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import networks
from harness import (
    Row,
    Side,
    Skipped,
    Workspace,
    added_bytes,
    close,
    require_module,
    timed,
    weighed,
)
from runtimes import RUNTIMES, open_model

PEER = "ONNX Runtime"

# ONNX Runtime's threads spin for a while after a run, and would take a core from our turn.
SETTLING_SECONDS = 0.1

Work = tuple[Callable[[], Path], Callable[[], networks.Feeds]]


def lstm(steps: int, batch: int) -> Work:
    return networks.lstm, partial(networks.lstm_feeds, steps, batch)


def minilm(batch: int, model: Callable[[], Path] = networks.minilm) -> Work:
    return model, partial(networks.minilm_feeds, batch, 128)


def on_noise(model: Callable[[], Path], shape: tuple[int, ...] = networks.IMAGE) -> Work:
    return model, partial(networks.random_feeds, shape)


def vision(name: str) -> Work:
    return on_noise(partial(networks.vision, name))


@dataclass(frozen=True)
class Case:
    name: str
    work: Work
    target: float = 1.0
    tolerance: float = 1e-4
    rounds: int = 9


# The geometric mean is of these.
COMMON = [
    Case("EfficientNet-B0", vision("efficientnet_b0")),
    Case("MobileNetV2", vision("mobilenet_v2")),
    Case("MobileNetV3-Large", vision("mobilenet_v3_large")),
    Case("ConvNeXt-Tiny", vision("convnext_tiny"), rounds=5),
    Case("DeepLabV3, 320x320", on_noise(networks.segmentation, networks.SCENE)),
    Case("PP-OCRv4 detector, 640x640", on_noise(networks.rapidocr, networks.PAGE), rounds=5),
    Case("ResNet-18, batch 1", (networks.resnet18, partial(networks.resnet18_feeds, 1))),
    Case("wav2vec2-base, 2 s", on_noise(networks.wav2vec2, networks.SPEECH), 1.0, 1e-3, 3),
    Case(
        "Whisper-tiny encoder",
        on_noise(networks.whisper_encoder, networks.SPECTROGRAM),
        tolerance=1e-3,
        rounds=3,
    ),
    Case("ViT-S/16", on_noise(networks.vit), rounds=5),
    Case("MiniLM, 128 tokens, batch 1", minilm(1)),
    # A last bit can move a value to the next of its 256 levels.
    Case("Quantized MiniLM, 128 tokens", minilm(1, networks.quantized_minilm), tolerance=0.3),
]
LARGE_BATCH = Case("MiniLM, 128 tokens, batch 8", minilm(8), 0.9, rounds=5)
OTHERS = [
    LARGE_BATCH,
    Case("LSTM network, 32 steps, batch 1", lstm(32, 1), 1.2),
    Case("LSTM network, 32 steps, batch 32", lstm(32, 32), 1.05, rounds=5),
    Case("LSTM network, one step, batch 32", lstm(1, 32), 1.4),
    Case("LSTM network, one step, batch 1", lstm(1, 1)),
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


@lru_cache(maxsize=1)
def kept_side(work_index: int) -> Side:
    """Our side of one of COMMON, in the process that is limited to AVX2."""
    model, make_feeds = COMMON[work_index].work
    run, feeds = open_model("ophost", model(), 1), make_feeds()
    return undisturbed(lambda: run(feeds), 1)


def ask_kept_side(work_index: int, method: str) -> Any:
    return getattr(kept_side(work_index), method)()


def limit_to_avx2() -> None:
    os.environ["OPHOST_STD_SIMD"] = "avx2"


def avx2_sides(process: ProcessPoolExecutor, work_index: int) -> tuple[Side, Side]:
    """ONNX Runtime has no such setting, so it still uses all that the processor has."""

    def ask(method: str) -> Any:
        return process.submit(ask_kept_side, work_index, method).result()

    require_module("onnxruntime")
    model, make_feeds = COMMON[work_index].work
    peer, feeds = open_model("onnxruntime", model(), 1), make_feeds()
    return Side(partial(ask, "result"), partial(ask, "measure")), undisturbed(
        lambda: peer(feeds), 1
    )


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


def common_rows(
    suffix: str, sides_of: Callable[[int], tuple[Side, Side]], has_targets: bool
) -> Iterator[Row]:
    """A row for each of COMMON, and one for the geometric mean of the samples that they took."""
    samples: list[tuple[list[float], list[float]]] = [([], []) for _ in COMMON]

    def recorded(side: Side, costs: list[float]) -> Side:
        def measure() -> float:
            costs.append(side.measure())
            return costs[-1]

        return Side(side.result, measure)

    def sides(index: int) -> tuple[Side, Side]:
        ours, peer = map(recorded, sides_of(index), samples[index])
        return ours, peer

    def mean(costs: tuple[list[float], ...]) -> Side:
        if not all(costs):
            raise Skipped("it needs all the rows that it is the mean of")
        return Side(lambda: True, lambda: geometric_mean(map(median, costs)))

    def means() -> tuple[Side, Side]:
        ours, peer = map(mean, zip(*samples, strict=True))
        return ours, peer

    for index, case in enumerate(COMMON):
        target, same = case.target if has_targets else None, close(case.tolerance)
        name = f"{case.name}, {suffix}"
        yield Row(name, PEER, target, partial(sides, index), same, rounds=case.rounds)
    yield Row(f"Geometric mean, {suffix}", PEER, 1.25 if has_targets else None, means, rounds=1)


def rows(workspace: Workspace) -> Iterator[Row]:
    def common_sides(threads: int, index: int) -> tuple[Side, Side]:
        return time_sides(COMMON[index].work, threads)

    for threads, suffix in ((1, "1 thread"), (2, "2 threads")):
        yield from common_rows(suffix, partial(common_sides, threads), threads == 1)
        for case in OTHERS:
            sides, same = partial(time_sides, case.work, threads), close(case.tolerance)
            yield Row(f"{case.name}, {suffix}", PEER, case.target, sides, same, rounds=case.rounds)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), limit_to_avx2) as process:
        yield from common_rows("ours on AVX2", partial(avx2_sides, process), False)
    for case in (*COMMON, LARGE_BATCH):
        sides, same = partial(memory_sides, case.work, 1), close(case.tolerance)
        yield Row(f"Peak memory of {case.name}", PEER, 1.0, sides, same, unit="B", rounds=1)
