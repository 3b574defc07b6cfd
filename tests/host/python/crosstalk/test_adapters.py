"""The adapters for ophost and ONNX Runtime, and `ophost compare` on what they save."""

import importlib
import json
import subprocess
import sys

import numpy as np
import onnx
import ophost
import pytest
from ophost import layers
from ophost.crosstalk import Conv2DArgs, Conv2DAttr, EmbedAttr, RnnArgs, RnnAttr
from ophost.crosstalk.crosstalk_onnxruntime import OnnxRuntimeCrosstalk
from ophost.crosstalk.crosstalk_ophost import DictParameterType, OphostCrosstalk

RANDOM = np.random.default_rng(0)


def test_no_framework_is_imported_until_it_is_used(prefix):
    adapters = [f"crosstalk_{name}" for name in ("keras", "onnxruntime", "ophost", "torch")]
    script = f"import sys; from ophost.crosstalk import {', '.join(adapters)}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=prefix / "python").split()
    assert not {b"keras", b"tensorflow", b"torch", b"onnx", b"onnxruntime"} & set(modules)


def test_an_lstm_takes_its_gates_as_input_cell_forget_output():
    weights = RnnArgs(*(RANDOM.random(shape, "float32") - 0.5 for shape in [(2, 12), (3, 12), 12]))
    steps = RANDOM.random((4, 2), "float32")
    hidden = memory = np.zeros(3)
    for step in steps:
        gates = (step @ weights.fw_W + hidden @ weights.fw_H + weights.fw_b).reshape(4, 3)
        keep = 1 / (1 + np.exp(-gates))
        memory = keep[2] * memory + keep[0] * np.tanh(gates[1])
        hidden = keep[3] * np.tanh(memory)

    talk, layer = OphostCrosstalk(), layers.Recurrence(layers.LSTM(2, 3))
    talk.watch(layer, "lstm", RnnAttr, RnnAttr(False, "lstm", 2, 3, forget_bias=1))
    talk.watch(layer, "output")
    talk.set_data(steps[None])
    talk.assign("lstm", weights)
    np.testing.assert_allclose(talk.fetch("output")[0, -1], hidden, atol=1e-6)
    np.testing.assert_equal(talk.fetch("lstm"), weights)
    with pytest.raises(ophost.Error, match='"lstm": the layer has no bw_W'):
        talk.assign("lstm", RnnArgs(*weights[:3], *weights[:3]))


@pytest.mark.parametrize(("channels", "shape"), [(1, (5, 2, 3)), (4, (5, 4, 2, 3))])
def test_filters_have_a_channel_axis_only_if_there_are_several(channels, shape):
    talk, layer = OphostCrosstalk(), layers.Convolution(5, (2, 3))
    talk.watch(layer, "conv", Conv2DAttr, Conv2DAttr((2, 3), 5))
    with pytest.raises(ophost.Error, match="made by the first call"):
        talk.fetch("conv")
    x = ophost.input("x", "float32", [1, channels, 2, 3])
    talk.watch(layer(x), "y")
    talk.set_data({x: np.ones(x.shape, "float32"), "unused": 1})
    filters = RANDOM.random(shape)
    talk.assign("conv", Conv2DArgs(filters, None))
    with pytest.raises(ophost.Error, match=r"b must have the shape \(5,\), not \(4,\)"):
        talk.assign("conv", Conv2DArgs(filters * 0, np.ones(4)))
    np.testing.assert_allclose(talk.fetch("y").ravel(), filters.reshape(5, -1).sum(1), rtol=1e-5)


def test_layers_that_were_never_called_take_their_weights():
    lstm = RnnArgs(*(RANDOM.random(shape, "float32") for shape in [(2, 12), (3, 12), 12] * 2))
    filters = Conv2DArgs(RANDOM.random((2, 4, 3, 3), "float32"), RANDOM.random(2, "float32"))
    talk, convolution = OphostCrosstalk(), layers.Convolution(2, 3)
    talk.watch(layers.Bidirectional(layers.LSTM(3)), "l", RnnAttr, RnnAttr(True, "lstm", 2, 3, 0))
    talk.watch(convolution, "c", Conv2DAttr, Conv2DAttr((3, 3), 2))
    for name, value in ("l", lstm), ("c", filters):
        talk.assign(name, value)
        np.testing.assert_equal(talk.fetch(name), value)
    y = convolution(np.ones((1, 4, 3, 3), "float32"))
    np.testing.assert_allclose(y.ravel(), filters.W.sum((1, 2, 3)) + filters.b, rtol=1e-5)


def test_fetching_does_not_step_an_lstm(tmp_path):
    talk, cell = OphostCrosstalk(), layers.LSTM(3)
    talk.set_workdir(tmp_path)
    talk.watch(cell, "h")
    talk.set_data(np.ones((1, 2), "float32"))
    talk.save_all()
    assert talk.compare("h")
    assert cell.state is None


def test_parameters_alone_and_in_a_dict(tmp_path):
    talk, first, second = OphostCrosstalk(), ophost.Parameter([1.0]), ophost.Parameter([2.0])
    talk.set_workdir(tmp_path)
    talk.watch(first, "one")
    talk.watch({"k": second}, "many", DictParameterType)
    talk.watch(first + second, "sum")
    talk.save_all_params()
    talk.assign("one", np.array([10.0]))
    talk.assign("many", {"k": np.array([20.0])})
    assert talk.fetch("sum") == 30
    talk.load_all_params()
    assert talk.fetch("sum") == 3


def test_a_vocabulary_must_cover_the_table():
    talk = OphostCrosstalk()
    talk.watch(layers.Embedding(2, 1), "twice", EmbedAttr, EmbedAttr(["a", "a"], 2))
    talk.watch(layers.Embedding(2, 1), "words", EmbedAttr, EmbedAttr(["a", "b"], 2))
    with pytest.raises(ophost.Error, match="2 rows, but its EmbedAttr lists 1 different"):
        talk.fetch("twice")
    with pytest.raises(ophost.Error, match="no vector for the word 'b'"):
        talk.assign("words", {"a": np.ones(1)})


def save_with_onnxruntime(model, feeds, folder):
    talk = OnnxRuntimeCrosstalk()
    talk.set_workdir(folder)
    talk.set_data(model, feeds)
    talk.watch_all()
    talk.save_all()


def test_two_crosstalk_folders_are_compared_in_the_order_of_saving(root, cli, tmp_path):
    feeds = {"x": np.float32([1, -2])}
    model = onnx.parser.parse_model((root / "docs/examples/original.onnxtxt").read_text())
    save_with_onnxruntime(model, feeds, tmp_path / "theirs")
    talk = OphostCrosstalk()
    talk.set_workdir(tmp_path / "ours")
    for name in "scaled", "active", "y":
        talk.watch(name, name)
    with ophost.Session(root / "docs/examples/port.onnxtxt") as session:
        talk.set_data(feeds, session)
        talk.save_all()
    result = json.loads(cli("compare", "ours", "theirs", "--json", cwd=tmp_path, status=1).stdout)
    assert [(value["name"], value["result"]) for value in result["values"]] == [
        ("0_scaled", "close"),
        ("0_active", "differs"),
        ("0_y", "differs"),
        ("0_x", "only in reference"),
    ]


@pytest.mark.full
def test_one_changed_weight_in_minilm_is_traced_to_its_node(root, cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(root / "tools" / "bench")
    networks = importlib.import_module("networks")
    feeds = networks.minilm_feeds(2, 9)
    model = onnx.load(networks.minilm())
    save_with_onnxruntime(model, feeds, tmp_path / "theirs")
    inputs = [f"-i{name}=theirs/0_{name}.npy" for name in feeds]

    def compare(path, status):
        cli("run", path, *inputs, "--watch", "ours", "--watch-only", "/*", cwd=tmp_path)
        options = "--rtol", 1e-3, "--atol", 1e-3, "--json"
        return json.loads(
            cli("compare", "ours", "theirs", *options, cwd=tmp_path, status=status).stdout
        )

    assert compare(networks.minilm(), 0)["compared"] > 500

    node = next(
        node for node in model.graph.node if "layer.3/intermediate/dense/MatMul" in node.name
    )
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == node.input[1])
    weights = onnx.numpy_helper.to_array(tensor).copy()
    weights[100, 200] += 0.5
    tensor.raw_data = weights.tobytes()
    onnx.save(model, tmp_path / "changed.onnx")
    (tmp_path / "ours").rename(tmp_path / "before")
    first = compare("changed.onnx", 1)["first_difference"]
    assert (first["node"], first["op"], first["index"][-1]) == (node.name, "MatMul", 200)
