"""Makes the files that every later release must open: models, a watch folder and crosstalk's."""

import ctypes
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import ophost
from ophost import crosstalk, layers

from .interfaces import ROOT, frozen_plugin, output_of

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


MODELS: dict[str, Callable[[Path, Any], Inputs]] = {
    "control": save_control,
    "devices": save_devices,
    "external": save_external,
    "fst": save_fst,
    "gradient": save_gradient,
    "layers": save_layers,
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


def save_all(build: Path, folder: Path) -> None:
    plugin = frozen_plugin(build)
    frozen = ophost.load_op_library(plugin)
    for name, save in MODELS.items():
        (folder / name).mkdir(parents=True)
        inputs = save(folder / name / "model.onnx", frozen)
        model = folder / name / ("model.onnxtxt" if name == "text" else "model.onnx")
        words = [f"--input={key}={json.dumps(value)}" for key, value in inputs.items()]
        words += ["--watch", str(folder / "watch")] if name == "control" else []
        outputs = json.loads(output_of(build, "run", model, "-p", plugin, *words, "--json"))
        expected = {"model": model.name, "inputs": inputs, "outputs": outputs}
        (folder / name / "expected.json").write_text(json.dumps(expected) + "\n")
    save_crosstalk(folder / "crosstalk")
