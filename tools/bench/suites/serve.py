"""`ophost serve` under wrk, on loopback: a small FST request, sequences and batching."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import networks
import numpy as np
from harness import Row, Side, Workspace, close, require_file, require_module
from http_load import Load, start, under_load

ROUNDS, SEQUENCES, CLIENTS = 7, 50, 32
MODEL = """<ir_version: 10, opset_import: ["": 21, "fst": 1]>
step (int32[N] states, int32[N] inputs) => (int32[N] next, float[N] costs) {{
    lexicon = fst.OpenFstLoad<filename = "{0}/lexicon.txt", isymbols = "{0}/phones.txt",
                              osymbols = "{0}/words.txt">()
    next, costs = fst.OpenFstTransition(lexicon, states, inputs)
}}"""
BATCHING = {"max_batch_size": CLIENTS, "dynamic_batching": {"max_queue_delay_microseconds": 500}}


def small_body(**members: Any) -> bytes:
    inputs = [
        {"name": "states", "datatype": "INT32", "shape": [2], "data": [0, 2]},
        {"name": "inputs", "datatype": "INT32", "shape": [2], "data": [3, 4]},
    ]
    return json.dumps({"inputs": inputs, **members}).encode()


SMALL = Load("/v2/models/step/infer", [small_body()])


def start_ours(workspace: Workspace, probe: Load, folder: Path) -> int:
    require_file(workspace.prefix / "bin" / "ophost-serve", "libmicrohttpd-dev, and build")
    return start(workspace, probe, workspace.prefix / "bin" / "ophost", "serve", folder)


def save_lstm_step(path: Path) -> None:
    """The network for one step. That drops the first axis of each tensor, and so puts N first."""
    onnx = require_module("onnx")
    model = onnx.load(networks.lstm())
    graph = model.graph
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([0]), "first_axis"))
    for value in graph.input:
        inner, value.name = value.name, f"step_{value.name}"
        graph.node.insert(
            0, onnx.helper.make_node("Unsqueeze", [value.name, "first_axis"], [inner])
        )
    for value in graph.output:
        inner, value.name = value.name, f"step_{value.name}"
        graph.node.append(onnx.helper.make_node("Squeeze", [inner, "first_axis"], [value.name]))
    for value in (*graph.input, *graph.output):
        del value.type.tensor_type.shape.dim[0]
    onnx.save(model, path)


def lstm_load(model: str) -> Load:
    """Each client has its own row, in binary."""
    feeds = {f"step_{name}": array[0] for name, array in networks.lstm_feeds(1, CLIENTS).items()}
    inputs = [
        {
            "name": name,
            "datatype": "FP32",
            "shape": array[:1].shape,
            "parameters": {"binary_data_size": array[0].nbytes},
        }
        for name, array in feeds.items()
    ]
    head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    bodies = [head + row.tobytes() for row in np.hstack(list(feeds.values()))]
    return Load(f"/v2/models/{model}/infer", bodies, len(head), CLIENTS, seconds=2)


def with_and_without_batching(workspace: Workspace) -> tuple[Side, Side]:
    folder = workspace.scratch / "lstm"
    for name in ("batched", "alone"):
        (folder / name).mkdir(parents=True)
        save_lstm_step(folder / name / "model.onnx")
    (folder / "batched" / "serve.json").write_text(json.dumps(BATCHING))
    port = start_ours(workspace, lstm_load("alone"), folder)

    def side(label: str, load: Load) -> Side:
        def ask_at_once() -> list[Any]:
            with ThreadPoolExecutor(CLIENTS) as pool:
                answers = pool.map(lambda body: load.ask(port, body), load.bodies)
                return [np.frombuffer(data, "float32") for _, data in answers]

        return under_load(workspace, label, port, load, ask_at_once)

    return side("LSTM, batched", lstm_load("batched")), side("LSTM, alone", lstm_load("alone"))


def rows(workspace: Workspace) -> Iterator[Row]:
    folder = workspace.scratch / "models" / "step"

    @cache
    def our_port() -> int:
        onnx = require_module("onnx")
        shutil.copytree(workspace.root / "plugins" / "fst" / "example", folder)
        onnx.save(onnx.parser.parse_model(MODEL.format(folder)), folder / "model.onnx")
        return start_ours(workspace, SMALL, folder.parent)

    def small(label: str, port: int, load: Load = SMALL) -> Side:
        return under_load(workspace, label, port, load, lambda: SMALL.ask(port, SMALL.bodies[0]))

    def against_fastapi(workers: int) -> tuple[Side, Side]:
        for name in ("fastapi", "uvicorn", "uvloop", "httptools", "ophost.onnxruntime"):
            require_module(name)
        one = workers == 1
        ours = small("ophost" if one else "ophost, again", our_port())
        port = start(
            workspace,
            SMALL,
            *(sys.executable, "-m", "uvicorn", "fastapi_peer:app", "--host", "127.0.0.1"),
            *("--app-dir", str(workspace.drivers)),
            *("--no-access-log", "--workers", str(workers)),
            PEER_MODEL=str(folder / "model.onnx"),
            PYTHONPATH=str(workspace.prefix / "python"),
        )
        return ours, small(f"FastAPI, {'one worker' if one else 'all workers'}", port)

    def against_health() -> tuple[Side, Side]:
        ours = small("ophost, again", our_port())
        return ours, small("ophost's health route", our_port(), Load("/v2/health/live"))

    def in_sequences() -> tuple[Side, Side]:
        port, ids = our_port(), range(1, SEQUENCES + 1)
        for id in ids:
            SMALL.ask(port, small_body(parameters={"sequence_id": id, "sequence_start": True}))
        ours = Load(SMALL.path, [small_body(parameters={"sequence_id": id}) for id in ids])
        plain = Load(SMALL.path, [small_body() for _ in ids])
        return (
            under_load(
                workspace, "In sequences", port, ours, lambda: ours.ask(port, ours.bodies[0])
            ),
            small("In no sequence", port, plain),
        )

    name, peer = f"Small FST request, {SMALL.connections} connections", "FastAPI on ONNX Runtime"
    processors = len(os.sched_getaffinity(0))
    yield Row(
        f"{name}, one worker for the peer", peer, 12, lambda: against_fastapi(1), rounds=ROUNDS
    )
    yield Row(
        f"{name}, one for each processor",
        peer,
        None,
        lambda: against_fastapi(processors),
        rounds=ROUNDS,
    )
    yield Row(
        f"{name}, against a health check", "our own route", 0.5, against_health, rounds=ROUNDS
    )
    yield Row(
        f"{name}, in {SEQUENCES} sequences", "a plain request", 1 / 1.2, in_sequences, rounds=ROUNDS
    )
    yield Row(
        f"One step of the LSTM network, {CLIENTS} connections, batched",
        "no batching",
        4,
        lambda: with_and_without_batching(workspace),
        same=close(1e-4),
        rounds=5,
    )
