"""Ophost against itself: two threads, ten times the nodes, and ten times the batch or length."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import networks
import numpy as np
from halving import HALVE, chain, write_model
from harness import Row, Side, Workspace, added_bytes, close, require_module, timed, weighed
from runtimes import Arrays, open_model

# "In proportion" allows each item to cost half as much again, since caches hold less of the work.
IN_PROPORTION = 1 / 1.5

STATES, LABELS = 20_000, 40
SHARED_FST = """<ir_version: 10, opset_import: ["fst" : 1]>
step (int32[N] states, int32[N] inputs) => (int32[N] new_states) {
    handle = fst.OpenFstLoad<filename = "arcs.txt", shared_name = "arcs">()
    new_states, scores = fst.OpenFstTransition(handle, states, inputs)
}"""
WALK = """<ir_version: 10, opset_import: ["" : 21, "fst" : 1]>
walk (int32[N] starts, int32[T, N] labels) => (int32[N] ends, float[T, N] y) {
    handle = fst.OpenFstLoad<filename = "arcs.txt">()
    ends, y = Scan<num_scan_inputs = 1, body = step (int32[N] states, int32[N] inputs)
                                               => (int32[N] new_states, float[N] scores) {
        new_states, scores = fst.OpenFstTransition(handle, states, inputs)
    }>(starts, labels)
}"""
ARC_LABELS = range(1, LABELS, 4)


def write_fst_model(workspace: Workspace, name: str, text: str) -> Path:
    targets = np.random.default_rng(0).integers(STATES, size=(STATES, LABELS))
    arcs = (
        f"{state} {targets[state, label]} {label} {label} {state % 8}\n"
        for state in range(STATES)
        for label in ARC_LABELS
    )
    (workspace.scratch / "arcs.txt").write_text("".join(arcs))
    model = workspace.scratch / f"{name}.onnxtxt"
    model.write_text(text)
    return model


# ---- Threads ----


def sharing(workspace: Workspace) -> tuple[Side, Side]:
    model = write_fst_model(workspace, "step", SHARED_FST)
    program = workspace.compile("sharing.c", flags=["-pthread"])
    driver = workspace.start(program, model, str(STATES), str(LABELS))
    return driver.side("threads"), driver.side("processes")


# ---- Nodes ----


def run_chain(session: Any) -> Any:
    """So many halvings leave only an infinity as it was, whatever their number."""
    return session.run({"x": np.array([[1], [np.inf]], np.float32)})["y"]


def weigh_creation(plugin: Path, model: Path) -> tuple[Any, int]:
    ophost = require_module("ophost")
    ophost.load_op_library(plugin)
    session, added = added_bytes(lambda: ophost.Session(model, threads=1))
    return run_chain(session), added


def creation_rows(workspace: Workspace) -> Iterator[Row]:
    plugin = cache(lambda: workspace.compile_plugin(HALVE))
    model = cache(lambda nodes: write_model(workspace.scratch / f"{nodes}.onnx", chain(nodes), 2))

    def time_side(nodes: int) -> Side:
        ophost = require_module("ophost")
        host = ophost.Host(threads=1)
        host.load_op_library(plugin())
        create = partial(ophost.Session, model(nodes), host=host)
        return replace(timed(lambda: create().close(), nodes), result=lambda: run_chain(create()))

    def memory_side(nodes: int) -> Side:
        return weighed(weigh_creation, plugin(), model(nodes), items=nodes)

    def sides(side: Callable[[int], Side]) -> tuple[Side, Side]:
        return side(100_000), side(10_000)

    name, peer = "a session, for each of 100,000 nodes", "of 10,000"
    yield Row(f"Creating {name}", peer, IN_PROPORTION, partial(sides, time_side))
    in_memory = partial(sides, memory_side)
    yield Row(f"Memory in creating {name}", peer, IN_PROPORTION, in_memory, unit="B", rounds=3)


# ---- Batch and length ----


def walk_feeds(steps: int, batch: int) -> Arrays:
    labels = np.random.default_rng(0).choice(ARC_LABELS, (steps, batch)).astype("int32")
    return {"starts": np.arange(batch, dtype="int32") % STATES, "labels": labels}


@dataclass(frozen=True)
class Work:
    """A model whose output y starts with the axes of time and batch, at one size."""

    model: Path
    make_feeds: Callable[[int, int], Arrays]
    steps: int
    batch: int

    def feeds(self, steps: int, batch: int) -> Arrays:
        """Those of a part of the work, which then gives the same part of y."""
        cuts: Any = {
            "starts": np.s_[:batch],
            "h": np.s_[:, :batch],
            "c": np.s_[:, :batch],
        }
        whole = self.make_feeds(self.steps, self.batch)
        return {
            name: np.ascontiguousarray(array[cuts.get(name, np.s_[:steps, :batch])])
            for name, array in whole.items()
        }


def time_run(work: Work, steps: int, batch: int) -> Side:
    run, feeds = open_model("ophost", work.model, 1), work.feeds(steps, batch)
    return timed(lambda: run(feeds)["y"], steps * batch)


def weigh_run(work: Work, steps: int, batch: int) -> tuple[Any, int]:
    """The first run packs the weights, which are not counted."""
    run, feeds = open_model("ophost", work.model, 1), work.feeds(steps, batch)
    run(work.make_feeds(2, 2))
    return added_bytes(lambda: run(feeds)["y"])


def memory_of_run(work: Work, steps: int, batch: int) -> Side:
    return weighed(weigh_run, work, steps, batch, items=steps * batch)


def same_where_both_ran(large: Any, usual: Any) -> bool:
    return close(1e-4)(large[: usual.shape[0], : usual.shape[1]], usual)


def growth_rows(name: str, find_usual: Callable[[], Work]) -> Iterator[Row]:
    """A cost is for one step of one sequence."""

    def sides(side: Callable[[Work, int, int], Side], axis: str) -> tuple[Side, Side]:
        usual = find_usual()
        large = replace(usual, **{axis: 10 * getattr(usual, axis)})
        return side(large, large.steps, large.batch), side(large, usual.steps, usual.batch)

    for axis, word in (("batch", "batch"), ("steps", "length")):
        row = Row(
            f"{name}, ten times the {word}",
            peer=f"the usual {word}",
            target=IN_PROPORTION,
            sides=partial(sides, time_run, axis),
            same=same_where_both_ran,
            rounds=3,
        )
        yield row
        in_memory = partial(sides, memory_of_run, axis)
        yield replace(row, name=f"{row.name}: memory", sides=in_memory, unit="B", rounds=1)


def rows(workspace: Workspace) -> Iterator[Row]:
    threads = partial(sharing, workspace)
    yield Row("Two threads on one session, with a shared FST", "two processes", 0.95, threads)
    yield from creation_rows(workspace)
    walk = cache(lambda: write_fst_model(workspace, "walk", WALK))
    yield from growth_rows("FST walk", lambda: Work(walk(), walk_feeds, 100, 1024))
    yield from growth_rows(
        "LSTM network", lambda: Work(networks.lstm(), networks.lstm_feeds, 32, 32)
    )
