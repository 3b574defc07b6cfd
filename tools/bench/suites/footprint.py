"""How small the host is, how soon it starts, and how it scales."""

import json
import subprocess
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Row, Side, Workspace, require_module, require_program, timed

from .executor import chain, write_model

STATES, LABELS = 20_000, 40
SHARED_FST = """<ir_version: 10, opset_import: ["fst" : 1]>
walk (int32[N] states, int32[N] inputs) => (int32[N] new_states) {
    handle = fst.OpenFstLoad<filename = "arcs.txt", shared_name = "arcs">()
    new_states, scores = fst.OpenFstTransition(handle, states, inputs)
}"""
# "In proportion" allows each item to cost half as much again, since caches hold less of the work.
IN_PROPORTION = 1 / 1.5


def either(_ours: Any, _peer: Any) -> bool:
    """For rows whose sides do different amounts of work."""
    return True


def first_result(case: str, *command: str | Path) -> Any:
    return json.loads(subprocess.check_output(command, input=f"result {case}\n".encode()))


def peak_bytes(workspace: Workspace, case: str, *command: str | Path) -> float:
    driver = workspace.start(*command)
    driver.result(case)
    status = Path(f"/proc/{driver.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def start_up_rows(workspace: Workspace) -> Iterator[Row]:
    @cache
    def commands() -> list[list[Any]]:
        """For each side, its driver's case and then its command."""
        model = write_model(workspace.scratch / "single.onnx", chain(1), 1)
        plugin = workspace.compile_plugin(workspace.root / "sdk" / "examples" / "halve.c")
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

    def memory_side(*command: Any) -> Side:
        return Side(partial(first_result, *command), partial(peak_bytes, workspace, *command))

    def size_side(library: Path) -> Side:
        stripped = workspace.scratch / library.name
        subprocess.run([require_program("strip", "binutils"), "-o", stripped, library], check=True)
        return Side(lambda: None, lambda: stripped.stat().st_size)

    def sizes() -> tuple[Side, Side]:
        workspace.onnxruntime_flags()
        peer = workspace.cache / "onnxruntime" / "lib" / "libonnxruntime.so"
        return size_side(workspace.prefix / "lib" / "libophost.so"), size_side(peer)

    peer = "ONNX Runtime"
    yield Row("Process start to first result", peer, 15, partial(sides, time_side))
    yield Row(
        "Memory at the first result", peer, 5, partial(sides, memory_side), unit="B", rounds=3
    )
    yield Row("Stripped library", peer, None, sizes, unit="B", rounds=1)


def sharing_sides(workspace: Workspace) -> tuple[Side, Side]:
    targets = np.random.default_rng(0).integers(STATES, size=(STATES, LABELS))
    arcs = (
        f"{state} {targets[state, label]} {label} {label}\n"
        for state in range(STATES)
        for label in range(1, LABELS, 4)
    )
    (workspace.scratch / "arcs.txt").write_text("".join(arcs))
    model = workspace.scratch / "walk.onnxtxt"
    model.write_text(SHARED_FST)
    program = workspace.compile("sharing.c", flags=["-pthread"])
    driver = workspace.start(program, model, str(STATES), str(LABELS))
    return driver.side("threads"), driver.side("processes")


def creation_sides(workspace: Workspace) -> tuple[Side, Side]:
    ophost = require_module("ophost")
    plugin = workspace.compile_plugin(workspace.root / "sdk" / "examples" / "halve.c")
    library = ophost.load_op_library(plugin)

    def side(nodes: int) -> Side:
        model = write_model(workspace.scratch / f"{nodes}.onnx", chain(nodes), 1)
        return timed(lambda: (library, ophost.Session(model, threads=1).close()), nodes)

    return side(100_000), side(10_000)


def rows(workspace: Workspace) -> Iterator[Row]:
    yield from start_up_rows(workspace)
    sharing, creation = partial(sharing_sides, workspace), partial(creation_sides, workspace)
    yield Row("Two threads on one session, with a shared FST", "two processes", 0.95, sharing)
    yield Row(
        "Creating a session, for each of 100,000 nodes",
        "of 10,000",
        IN_PROPORTION,
        creation,
        either,
    )
