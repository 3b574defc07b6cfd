"""How small the host is, how soon it starts, and how soon a plugin compiles."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from halving import HALVE, chain, write_model
from harness import (
    Row,
    Side,
    Workspace,
    in_new_process,
    peak_bytes,
    require_module,
    require_program,
    sampled,
    timed,
)

X = np.array([1, 2, 3], np.float32)


def first_result(case: str, *command: str | Path) -> Any:
    return json.loads(subprocess.check_output(command, input=f"result {case}\n".encode()))


def start_up_rows(workspace: Workspace) -> Iterator[Row]:
    @cache
    def commands() -> list[list[Any]]:
        """For each side, its driver's case and then its command."""
        model = write_model(workspace.scratch / "single.onnx", chain(1), 1)
        plugin = workspace.compile_plugin(HALVE)
        peer = workspace.compile("executor_peer.c", flags=workspace.onnxruntime_flags())
        return [
            ["run", workspace.compile("executor_ours.c"), model, "1", plugin],
            ["Run", peer, model, "1", "malloc"],
        ]

    def sides(side: Callable[..., Side]) -> tuple[Side, Side]:
        ours, peer = (side(*command) for command in commands())
        return ours, peer

    def time_side(*command: Any) -> Side:
        return timed(partial(first_result, *command))

    def memory_side(case: str, *command: Any) -> Side:
        def measure() -> float:
            driver = workspace.start(*command)
            driver.result(case)
            return peak_bytes(driver.process.pid)

        return Side(partial(first_result, case, *command), measure)

    peer = "ONNX Runtime"
    yield Row("Process start to first result", peer, 15, partial(sides, time_side))
    yield Row(
        "Memory at the first result", peer, 5, partial(sides, memory_side), unit="B", rounds=3
    )


def sizes(workspace: Workspace) -> tuple[Side, Side]:
    def side(library: Path) -> Side:
        stripped = workspace.scratch / library.name
        subprocess.run([require_program("strip", "binutils"), "-o", stripped, library], check=True)
        return Side(lambda: None, lambda: stripped.stat().st_size)

    workspace.onnxruntime_flags()
    peer = workspace.cache / "onnxruntime" / "lib" / "libonnxruntime.so"
    return side(workspace.prefix / "lib" / "libophost.so"), side(peer)


def halve_in_ophost(library: Path) -> Any:
    return require_module("ophost").load_op_library(library).halve(X)


def halve_in_tensorflow(library: Path) -> Any:
    return require_module("tensorflow").load_op_library(str(library)).native_halve(X).numpy()


def compiling(workspace: Workspace) -> tuple[Side, Side]:
    """The commands are those of our README and of TensorFlow's guide "Create an op". Looking up
    their flags is timed on neither side. Each op is loaded where no other suite meets it."""

    def side(command: list[Any], halve: Callable[[Path], Any]) -> Side:
        library = workspace.scratch / f"{halve.__name__}.so"
        environment = {**os.environ, "CCACHE_DISABLE": "1"}

        def build() -> tuple[None, float]:
            start = time.perf_counter()
            subprocess.run([*command, "-o", library], env=environment, check=True)
            return None, time.perf_counter() - start

        built = sampled(build)

        def result() -> Any:
            built.result()
            return in_new_process(halve, library)

        return replace(built, result=result)

    settings = require_module("tensorflow").sysconfig
    ours = ["cc", "-shared", "-fPIC", *workspace.pkg_config("ophost-plugin"), HALVE]
    peer = ["g++", "-shared", workspace.drivers / "halve_tensorflow.cc", "-fPIC", "-O2", "-w"]
    peer += [*settings.get_compile_flags(), *settings.get_link_flags()]
    return side(ours, halve_in_ophost), side(peer, halve_in_tensorflow)


def rows(workspace: Workspace) -> Iterator[Row]:
    yield from start_up_rows(workspace)
    yield Row(
        "Stripped library",
        peer="ONNX Runtime",
        target=None,
        limit=500_000,
        sides=partial(sizes, workspace),
        unit="B",
        rounds=1,
    )
    yield Row(
        "Compiling the example plugin",
        peer="TensorFlow's C++ op",
        target=50,
        sides=partial(compiling, workspace),
        rounds=3,
    )
