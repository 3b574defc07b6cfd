"""Makes the files that every later release must open: models, folders and saved states."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import ophost
from ophost import crosstalk, layers

from .interfaces import ROOT, output_of
from .releases import HERE, NEWEST, frozen_plugin, plugin_options

Inputs = dict[str, Any]

TEXT_MODEL = """\
<ir_version: 10, opset_import: ["" : 21, "local" : 1, "frozen" : 1]>

# `gain` has a default, and the version of `frozen` chooses the first Name.
text (float[N, 2] x, float gain = {2}, bool flip = {1}) => (float[N, 2] y, string name)
<float[2] bias = {0.5, -0.5}, int64 turns = {3}>
{
    [amplify] "x * gain" = Mul(x, gain)
    clipped = Clip("x * gain", "", gain)
    shifted = local.Shift <slope = 0.25> (clipped, bias)
    summed = Loop(turns, "", shifted) <body = turn (i, go, before) => (on, after) {
        on = Identity(go)
        after = Add(before, bias)
    }>
    y = If(flip) <then_branch = yes () => (r) { r = Neg(summed) },
                  else_branch = no () => (r) { r = Identity(summed) }>
    name = frozen.Name()
}

<domain: "local", opset_import: ["" : 21]>
Shift <slope: float = 0.01> (a, b) => (c) {
    sum = Add(a, b)
    c = LeakyRelu <alpha: float = @slope> (sum)
}
"""

CONTROL_MODEL = """
<ir_version: 10, opset_import: ["" : 21, "local" : 1, "frozen" : 1]>
control (float[N] x) => (float[N] y) <float zero = {0}> {
    last, y = Scan(zero, x) <num_scan_inputs = 1, body = step (total, item) => (next, out) {
        next = local.Step <factor = 3.0> (total, item)
        out = Neg(next)
    }>
}
<domain: "local", opset_import: ["" : 21, "frozen" : 1]>
Step <factor> (total, item) => (next) {
    scaled = frozen.Scale <factor: float = @factor> (item)
    next = Add(total, scaled)
}
"""

# Of release 1.1: an op with only a definition, its gradient, a rewrite, bfloat16 and quantization.
ADDITIONS_MODEL = """
<ir_version: 10, opset_import: ["" : 23, "frozen2" : 1, "ai.onnx.preview.training" : 1]>
additions (float[N] x) => (float[N] y, float[N] slope, float[N] rounded) <float scale = {0.5}> {
    square = Mul(x, x)
    difference = frozen2.Minus(square, x)
    total = ReduceSum <keepdims = 0> (difference)
    slope = ai.onnx.preview.training.Gradient <xs = ["x"], y = "total"> (x)
    narrow = Cast <to = 16> (x)
    doubled = frozen2.Plus(narrow, narrow)
    wide = Cast <to = 1> (doubled)
    y = frozen2.Plus(wide, wide)
    quantized = QuantizeLinear(x, scale)
    rounded = DequantizeLinear(quantized, scale)
}
"""

# A model and its serve.json, for each kind of scheduling.
SERVED = {
    "batched": (
        "batched (float[N, 1] x) => (float[N, 1] y) { y = Neg(x) }",
        {"max_batch_size": 4, "dynamic_batching": {"max_queue_delay_microseconds": 500}},
    ),
    "total": (
        "total (float[1] x, float[1] before) => (float[1] y, float[1] after) "
        "{ y = Add(before, x)  after = Identity(y) }",
        {
            "sequence_batching": {
                "max_sequence_idle_microseconds": 600000000,
                "state": [{"input_name": "before", "output_name": "after"}],
            }
        },
    ),
}

# Those of states.py.
STATES = ("resources", "session")
FRAMEWORK_STATES = ("jax", "tensorflow", "torch")


def save_layers(model: Path, frozen: Any) -> Inputs:
    layers.set_seed(1)
    scale = frozen.scale(ophost.placeholder())
    network = layers.Sequential(
        [layers.Dense(3), scale, layers.Recurrence(scale >> layers.LSTM(2))]
    )
    network.save(model, [np.ones((length, 2), "float32") for length in (2, 1)])
    return {"x": [[[1, 2], [3, 4]], [[-1, 0.5], [0, 0]]], "lengths": [2, 1]}


def save_gradient(model: Path, frozen: Any) -> Inputs:
    weight = ophost.Parameter([1, 2], "float32")
    y = frozen.scale(ophost.input("x", "float32", [2]) * weight, factor=3)
    loss: Any = ophost.load_op_library("std").reduce_sum(y * y)
    ophost.Graph({"slope": ophost.grad(loss, weight)}).save(model)
    return {"x": [1, 0.5]}


def save_fst(model: Path, frozen: Any) -> Inputs:
    files = {"filename": "lexicon.txt", "isymbols": "phones.txt", "osymbols": "words.txt"}
    example = ROOT / "plugins/fst/example"
    paths = {key: shutil.copy(example / name, model.parent) for key, name in files.items()}
    fst = ophost.load_op_library("fst")
    states = ophost.input("states", "int32", [1])
    handle = fst.open_fst_load(**paths, shared_name="lexicon")
    after, cost = fst.open_fst_transition(handle, states, [4])
    ophost.Graph({"next": after, "cost": cost}).save(model)
    return {"states": [2]}


def save_devices(model: Path, frozen: Any) -> Inputs:
    value = ophost.input("x", "float32", ["N"])
    for device in ("heap:1", "heap:0"):
        with ophost.on_device(device):
            value = frozen.scale(value)
    ophost.Graph({"y": value}).save(model)
    return {"x": [1, 2]}


def save_external(model: Path, frozen: Any) -> Inputs:
    table = ophost.Parameter(np.arange(256, dtype="float32").reshape(2, 128))
    y: Any = ophost.input("x", "float32", [2]) @ table
    ophost.Graph({"y": y[::127]}).save(model, external_data=True)
    return {"x": [1, 2]}


def resave(text: str, model: Path) -> None:
    """Has the C library write a model that is in the text syntax, which Python cannot ask for."""
    api = ctypes.CDLL("libophost.so.1")  # the package has loaded it
    host, graph = ctypes.c_void_p(), ctypes.c_void_p()
    data, text_format = text.encode(), 1
    if (
        api.oph_host_create(None, ctypes.byref(host))
        or api.oph_graph_parse(
            host, data, ctypes.c_uint64(len(data)), text_format, None, ctypes.byref(graph)
        )
        or api.oph_graph_save(graph, bytes(model), ctypes.c_uint64(0))
    ):
        raise RuntimeError(f"cannot save {model}")
    api.oph_graph_release(graph)
    api.oph_host_release(host)


def save_control(model: Path, frozen: Any) -> Inputs:
    resave(CONTROL_MODEL, model)
    return {"x": [1, 2]}


def save_text(model: Path, frozen: Any) -> Inputs:
    model.with_suffix(".onnxtxt").write_text(TEXT_MODEL)
    return {"x": [[3, -4]]}


def save_additions(model: Path, frozen: Any) -> Inputs:
    resave(ADDITIONS_MODEL, model)
    return {"x": [1.001, 3.2]}


def save_nested(model: Path, frozen: Any) -> Inputs:
    """Triples what another model gives for its first item until it is large, and negates it."""
    inner = ophost.Model(model.parents[1] / "external/model.onnx")
    x = ophost.input("x", "float32", [2])
    grown = ophost.while_loop(lambda v: v < 1000, lambda v: v * 3, [inner(x)[0]], max_steps=9)
    ophost.Graph({"y": ophost.cond(x[0] > 0, lambda: -grown, lambda: grown)}).save(model)
    return {"x": [1, 2]}


def save_search(model: Path, frozen: Any) -> Inputs:
    (model.parent / "graph.txt").write_text("0 1 1 66 0.5\n0 1 2 67\n0 1 97 65 2\n1\n")
    fst = ophost.load_op_library("fst")
    handle = fst.open_fst_load(filename=model.parent / "graph.txt")
    log_probs = ophost.input("x", "float32", [1, 1, 97])
    labels, costs = fst.open_fst_decode(handle, log_probs)
    texts, _ = fst.open_fst_rewrite(handle, ["a"])
    ophost.Graph({"labels": labels, "costs": costs, "texts": texts}).save(model)
    return {"x": [[[-1] + [-9] * 96]]}


MODELS: dict[str, Callable[[Path, Any], Inputs]] = {
    "additions": save_additions,
    "control": save_control,
    "devices": save_devices,
    "external": save_external,
    "fst": save_fst,
    "gradient": save_gradient,
    "layers": save_layers,
    "nested": save_nested,
    "search": save_search,
    "text": save_text,
}


def save_crosstalk(folder: Path) -> None:
    talk = crosstalk.Crosstalk()
    talk.set_workdir(folder)
    talk.register_funcs(object, getter=lambda value, attr: value)
    numbers = np.arange(4, dtype="float32")
    values = {
        "layer/array": numbers.reshape(2, 2),
        "sequences": [numbers[:1], numbers[1:]],
        "words": {"cat": numbers},
        "convolution": crosstalk.Conv2DArgs(numbers.reshape(1, 2, 2), numbers[:1]),
        "lstm": crosstalk.RnnArgs(numbers[None], numbers[None], numbers, None, None, None),
    }
    for name, value in values.items():
        talk.watch(value, name, var_type=object)
    talk.save_all()
    talk.next_pass()
    talk.save(["layer/array"])


def save_served(folder: Path) -> None:
    for name, (model, settings) in SERVED.items():
        (folder / name).mkdir(parents=True)
        header = '<ir_version: 10, opset_import: ["" : 21]>'
        (folder / name / "model.onnxtxt").write_text(f"{header}\n{model}\n")
        (folder / name / "serve.json").write_text(json.dumps(settings) + "\n")


def run_states(build: Path, release: str, step: str, folder: Path) -> str:
    """Runs the release's states.py in a new process, since each framework needs its own."""
    with tempfile.TemporaryDirectory() as plugins:
        shutil.copy(frozen_plugin(build, release), Path(plugins, "frozen2.so"))
        paths = {"OPHOST_PLUGIN_PATH": plugins, "PYTHONPATH": str(build / "install/python")}
        command = [sys.executable, str(HERE / release / "states.py"), step, folder.name]
        return subprocess.check_output(command, cwd=folder, env=os.environ | paths, text=True)


def save_states(build: Path, folder: Path) -> None:
    """They are saved elsewhere and moved, so that none can depend on where it was made."""
    for name in STATES + FRAMEWORK_STATES:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, name).mkdir()
            run_states(build, NEWEST, "save", Path(scratch, name))
            shutil.copytree(Path(scratch, name), folder / name)
        (folder / name / "expected.json").write_text(
            run_states(build, NEWEST, "load", folder / name)
        )


def save_all(build: Path, folder: Path) -> None:
    """As the newest release saves them."""
    frozen = ophost.load_op_library(frozen_plugin(build))
    for name, save in MODELS.items():
        (folder / name).mkdir(parents=True)
        inputs = save(folder / name / "model.onnx", frozen)
        model = folder / name / ("model.onnxtxt" if name == "text" else "model.onnx")
        words = [f"--input={key}={json.dumps(value)}" for key, value in inputs.items()]
        words += ["--watch", str(folder / "watch")] if name == "control" else []
        words += plugin_options(build, NEWEST)
        outputs = json.loads(output_of(build, "run", model, *words, "--json"))
        expected = {"model": model.name, "inputs": inputs, "outputs": outputs}
        (folder / name / "expected.json").write_text(json.dumps(expected) + "\n")
    save_crosstalk(folder / "crosstalk")
    save_served(folder / "served")
    save_states(build, folder / "states")
