"""The kernel of each gradient op gives what the CPU's does, which has oracles of its own."""

import json
import re

import numpy as np
import pytest

from ..std.grad.differentiate import gradient_model, retyped
from ..std.grad.random_cases import draw_case, draw_weights
from ..std.one_node import Node
from ..std.test_random import ROUNDS

OPS = """Abs Neg Reciprocal Sqrt Exp Log Sin Cos Erf Tanh Sigmoid HardSigmoid HardSwish Relu
    LeakyRelu Softplus Add Sub Mul Div Sum Mean ReduceSum ReduceMean Softmax LogSoftmax
    Transpose Expand Slice Concat Split MatMul Gemm LSTM Where Gather GatherElements""".split()  # noqa: SIM905


def assert_gradients_agree(device, node, weights, wanted, note=""):
    model, feeds = gradient_model(node, weights, wanted)
    device.assert_agrees(model, feeds, 2e-4, note, placed=1)


def test_the_ops_with_cases_are_those_with_kernels_and_those_in_the_manual(cli, mock_plugin, root):
    kernels = json.loads(cli("inspect", mock_plugin, "--json").stdout)["kernels"]
    served = {k["op"].replace("Early", "") for k in kernels if k["op"].startswith("ophost.grad.")}
    assert served == {f"ophost.grad._{op}Grad" for op in OPS}
    listed = (root / "docs/devices.md").read_text().split("have kernels too:")[1].split(".")[0]
    assert set(re.findall(r"`(\w+)`", listed)) == set(OPS)


@pytest.mark.parametrize("op", OPS)
def test_a_gradient_op_runs_where_its_forward_op_does(device, op, cli, tmp_path):
    draw, node, wanted = draw_case(op, 0)
    node = retyped(node, "float32")
    model, _ = gradient_model(node, draw_weights(draw, node), wanted)
    (tmp_path / "model.onnx").write_bytes(device.place(model, 1))
    plugins = [word for path in device.plugins for word in ("-p", path)]
    steps = cli("inspect", tmp_path / "model.onnx", "--device", "cpu", *plugins).stdout
    assert f"{op}Grad on {device.name}" in steps


@pytest.mark.parametrize("op", OPS)
def test_random_gradients_agree_with_the_cpu(device, op):
    for turn in range(3 * ROUNDS if op in ("MatMul", "Gemm", "LSTM") else ROUNDS):
        draw, node, wanted = draw_case(op, turn)
        node = retyped(node, "float32")
        note = f"{op}, turn {turn}: {node.attributes}"
        assert_gradients_agree(device, node, draw_weights(draw, node), wanted, note)


def test_the_gradient_of_a_bias_is_summed_in_several_passes(device):
    random = np.random.default_rng(0)
    x, bias, weights = (
        random.random(shape, "float32") for shape in ([70, 3, 65], [3, 1], [70, 3, 65])
    )
    assert_gradients_agree(device, Node("Mul", [x, bias]), [weights], [0, 1])


def test_the_padding_of_sequences_never_reaches_a_gradient(device):
    random = np.random.default_rng(0)
    shapes = [3, 2, 5], [2, 8, 5], [2, 8, 2], [3, 2, 2, 2]
    x, w, r, weights = (random.random(shape, "float32") for shape in shapes)
    x[1:, 0] = weights[1:, :, 0] = np.nan
    node = Node("LSTM", [x, w, r, None, np.array([1, 3], "int32")], {"direction": "bidirectional"})
    model, feeds = gradient_model(node, [weights], [0, 1, 2])
    with device.session(model, placed=1) as session:
        assert all(np.isfinite(gradient).all() for gradient in session.run(feeds).values())
    device.assert_agrees(model, feeds, placed=1)
