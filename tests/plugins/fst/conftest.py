"""Runs the plugin's ops through `ophost run`, and OpenFst's tools as their oracle."""

import json
import os
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

MODEL = """<ir_version: 10, opset_import: ["": 21, "fst": 1]>
test ({inputs}) => ({outputs}) {{
    handle = fst.OpenFstLoad<{attributes}>()
    {nodes}
}}"""
ONNX_TYPES = {"i": "int32", "f": "float", "U": "string"}


@pytest.fixture(scope="session")
def openfst():
    """Runs one of OpenFst's tools, and returns its output."""
    if not shutil.which("fstcompile"):
        pytest.skip("OpenFst's tools are missing; install libfst-tools")
    extensions = ":".join(map(str, Path("/usr/lib").glob("*/fst/*")))  # libfst22-plugins-base

    def run(*command, data=b"", preload=""):
        data = data.encode() if isinstance(data, str) else data
        environment = {**os.environ, "LD_PRELOAD": preload, "LD_LIBRARY_PATH": extensions}
        return subprocess.check_output(command, input=data, env=environment)

    return run


@pytest.fixture
def run_ops(isolation, prefix, tmp_path):
    """Runs `nodes` with `handle` loaded. Gives the outputs by name, or with status=1 the error."""

    def run(load, nodes, outputs, status=0, threads=1, **inputs):
        arguments, declarations = [], []
        for name, value in inputs.items():
            array = np.asarray(value)
            np.save(tmp_path / name, array.astype(np.int32) if array.dtype.kind == "i" else array)
            arguments += ["-i", f"{name}={tmp_path / name}.npy"]
            dims = ",".join(map(str, array.shape))
            declarations.append(f"{ONNX_TYPES[array.dtype.kind]}[{dims}] {name}")
        attributes = [f"{key} = {json.dumps(value, default=str)}" for key, value in load.items()]
        model, folder = tmp_path / "model.onnxtxt", tmp_path / "outputs"
        model.write_text(
            MODEL.format(
                inputs=", ".join(declarations),
                outputs=", ".join(outputs),
                attributes=", ".join(attributes),
                nodes=nodes,
            )
        )
        shutil.rmtree(folder, ignore_errors=True)
        plugin = prefix / "lib/ophost/plugins/fst.so"
        arguments += ["-p", plugin, "-o", folder, "--threads", threads]
        result = isolation.cli("run", model, *arguments, plugin=plugin, status=status)
        if status:
            return result.stderr
        return {path.stem: np.load(path) for path in folder.iterdir()}

    return run


@pytest.fixture
def load_error(run_ops):
    """The message with which loading fails."""
    return lambda **load: run_ops(load, "start = fst.OpenFstStart(handle)", ["int32 start"], 1)


def parse_printed(text):
    """The start state, the arcs by state and label, and the final weights, from fstprint."""
    lines = [line.split() for line in text.decode().splitlines()]
    arcs, finals = defaultdict(list), {}
    for fields in lines:
        weight = float(np.float32(fields[-1])) if len(fields) in (2, 5) else 0.0
        finals.setdefault(int(fields[0]), np.inf)
        if len(fields) <= 2:
            finals[int(fields[0])] = weight
        else:
            state, next_state, label, output_label = map(int, fields[:4])
            arcs[state, label].append((next_state, weight, output_label))
    return int(lines[0][0]) if lines else -1, dict(arcs), finals


@pytest.fixture
def assert_same_fst(openfst, run_ops, tmp_path):
    """Checks that loading gives just the FST that fstprint finds in `binary`; counts its arcs."""

    def check(load, binary):
        reference = tmp_path / "reference.fst"  # OpenFst cannot read an aligned FST from a pipe
        reference.write_bytes(binary)
        start, arcs, finals = parse_printed(openfst("fstprint", "--numeric", reference))
        near_misses = [(state, label + 1) for state, label in arcs]
        queries = [*arcs, *near_misses, *((state, 0) for state in finals), (-1, 1)]
        states, labels = zip(*queries, strict=True)
        got = run_ops(
            load,
            """parent, arc_states, arc_scores, arc_labels = fst.OpenFstArcs(handle, states, labels)
            next, scores, outputs = fst.OpenFstTransition(handle, states, labels)
            finals = fst.OpenFstFinal(handle, states)
            start = fst.OpenFstStart(handle)
            count = fst.OpenFstStateCount(handle)
            source, inputs, targets, weights, words = fst.OpenFstStateArcs(handle, sources)""",
            ["int32[M] parent", "int32[M] arc_states", "float[M] arc_scores", "int32[M] arc_labels"]
            + ["int32[N] next", "float[N] scores", "int32[N] outputs", "float[N] finals"]
            + ["int32 start", "int32 count", "int32[A] source", "int32[A] inputs"]
            + ["int32[A] targets", "float[A] weights", "int32[A] words"],
            sources=[-1, *finals],
            states=states,
            labels=labels,
        )

        def rows(*names):
            return list(zip(*(got[name].tolist() for name in names), strict=True))

        assert got["start"] == start
        assert got["finals"].tolist() == [finals.get(state, np.inf) for state in states]
        assert rows("parent", "arc_states", "arc_scores", "arc_labels") == [
            (index, *arc) for index, query in enumerate(queries) for arc in arcs.get(query, [])
        ]
        assert rows("next", "scores", "outputs") == [
            arcs.get((state, label), [(-1, np.inf, -1)])[0] if label else (state, 0, 0)
            for state, label in queries
        ]
        assert got["count"] == len(finals)
        items = {state: index for index, state in enumerate(finals, 1)}
        in_order = sorted(arcs, key=lambda query: (items[query[0]], query[1] % 2**32))
        assert rows("source", "inputs", "targets", "weights", "words") == [
            (items[state], label, *arc) for state, label in in_order for arc in arcs[state, label]
        ]
        return sum(map(len, arcs.values()))

    return check
