"""Each kernel of a standard op gives what the CPU's does, which has oracles of its own."""

import json
import re
import zlib

import numpy as np
import pytest
from onnx import numpy_helper

from ..std.one_node import WAYS, Node
from ..std.random_nodes import MAKERS, Draw
from ..std.test_random import ROUNDS, opsets_of

BASIC = """Abs Neg Sign Ceil Floor Round Reciprocal Sqrt Exp Log Sin Cos Erf Tanh Sigmoid
    HardSigmoid HardSwish Relu LeakyRelu Softplus Gelu Clip Add Sub Mul Div Max Min Sum Mean
    ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL2 ReduceLogSumExp
    Transpose Expand Tile Slice Concat Split Gather GatherElements Where ConstantOfShape"""
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = """Sigmoid Tanh HardSigmoid Softsign ScaledTanh Relu Affine LeakyRelu
    ThresholdedRelu Elu Softplus"""
EDGES = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 0.5, 1.5, -2.5, 80, -80, 1e30, -1e30], "f")


class DrawFloats(Draw):
    def dtype(self, position=0, among=None):
        if (position == 0 and self.op != "ConstantOfShape") or self.op == "Where":
            return np.dtype("float32")
        return super().dtype(position, among) if among else super().dtype(position)

    def small(self, *shape):
        return self.tensor(shape, "float32", -0.5, 0.5)

    def size(self):
        return self.choice([1, 1, 2, 2, 3, 3, 5, 5, 19, 19, 0])


def softmax(draw):
    shape = draw.shape(1)
    axis = draw.axis(len(shape))
    return draw.node(draw.tensor(shape, low=-100, high=100), axis=axis)


def matmul(draw):
    batch = [draw.number(1, 3) for _ in range(draw.number(0, 3))]
    rows, depth, columns = draw.size(), draw.size(), draw.size()
    a, b = [*batch, rows, depth], [*batch, depth, columns]
    a[:-2], b[:-2] = draw.part_of(batch), draw.part_of(batch)
    a, b = draw.choice([(a, b), (a, b), (a, b), ([depth], b), (a, [depth]), ([depth], [depth])])
    return draw.node(draw.small(*a), draw.small(*b))


def gemm(draw):
    batch = [draw.number(1, 3) for _ in range(draw.number(0, 2) if draw.opset >= 29 else 0)]
    rows, depth, columns = draw.size(), draw.size(), draw.size()
    transpose_a, transpose_b = draw.number(0, 1), draw.number(0, 1)
    return draw.node(
        draw.small(*batch, *([depth, rows] if transpose_a else [rows, depth])),
        draw.small(*([columns, depth] if transpose_b else [depth, columns])),
        draw.maybe(draw.small(*draw.part_of([*batch, rows, columns]))),
        transA=transpose_a,
        transB=transpose_b,
        alpha=draw.maybe(-1.5),
        beta=draw.choice([None, 0.0, 0.25]),
    )


def recurrent(draw):
    steps, batch, features, hidden = draw.choice([0, 1, 2, 4, 4]), *(draw.size() for _ in "bfh")
    direction = draw.choice(["forward", "reverse", "bidirectional"])
    ways, gates = 1 + (direction == "bidirectional"), GATES[draw.op] * hidden
    layout = draw.number(0, 1) if draw.opset >= 14 else 0
    state = [batch, ways, hidden] if layout else [ways, batch, hidden]
    names = [draw.choice(ACTIVATIONS.split()) for _ in range(ways * max(GATES[draw.op] - 1, 1))]
    return draw.node(
        draw.small(*([batch, steps] if layout else [steps, batch]), features),
        draw.small(ways, gates, features),
        draw.small(ways, gates, hidden) / 2,
        draw.maybe(draw.small(ways, 2 * gates)),
        draw.maybe(draw.tensor([batch], "int32", 0, steps)),
        draw.maybe(draw.small(*state)),
        draw.maybe(draw.small(*state)),
        draw.maybe(draw.small(ways, 3 * hidden)),
        output_count=draw.number(1, draw.schema.max_output),
        direction=direction,
        layout=layout,
        clip=draw.maybe(0.3),
        input_forget=draw.number(0, 1),
        linear_before_reset=draw.number(0, 1),
        activations=draw.maybe(names),
        activation_alpha=draw.maybe([0.3, 0.4, 0.1]),
        activation_beta=draw.maybe([0.6, 0.2]),
    )


CASES = {
    **{op: MAKERS[op] for op in BASIC.split()},
    **dict.fromkeys(["Softmax", "LogSoftmax"], softmax),
    **dict.fromkeys(GATES, recurrent),
    "MatMul": matmul,
    "Gemm": gemm,
}


def test_every_kernel_of_the_mock_plugin_has_cases_and_is_in_the_manual(cli, mock_plugin, root):
    kernels = json.loads(cli("inspect", mock_plugin, "--json").stdout)["kernels"]
    forward = {kernel["op"] for kernel in kernels if not kernel["op"].startswith("ophost.grad.")}
    assert forward == {*CASES, "fst.OpenFstTransition"}
    table = (root / "docs/devices.md").read_text().split("| Kind | Ops |")[1].split("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) == {*CASES, "OpenFstTransition"}


@pytest.mark.parametrize("op", CASES)
def test_random_nodes_agree_with_the_cpu(device, op):
    opsets = opsets_of(op)
    for turn in range(ROUNDS if op in MAKERS else 4 * ROUNDS):
        random = np.random.default_rng([zlib.crc32(op.encode()), turn])
        draw = DrawFloats(op, opsets[turn % len(opsets)], random)
        node = CASES[op](draw)
        # With a first input that is a constant, the node might be folded on the CPU.
        ways = [draw.choice(WAYS[index == 0 :]) for index in range(len(node.inputs))]
        device.assert_agrees(*node.model(ways), 1e-4, f"{op}, turn {turn}: {node.attributes}")


@pytest.mark.parametrize(
    ("op", "attributes"),
    [("Clip", {"min": -1.0, "max": 2.0}), ("Slice", {"starts": [2], "ends": [7]}), ("Softmax", {})],
)
def test_a_node_of_opset_9_runs_on_the_kernel_of_a_later_version(device, op, attributes):
    node = Node(op, [np.linspace(-3, 3, 20, dtype="f").reshape(10, 2)], attributes, opset=9)
    device.assert_agrees(*node.model(), 1e-4, op)


@pytest.mark.parametrize("op", BASIC.split()[: BASIC.split().index("Transpose")])
def test_infinities_and_nans_come_out_as_on_the_cpu(device, op):
    pairs = np.stack(np.meshgrid(EDGES, EDGES), axis=-1)
    if op in ("ReduceL2", "ReduceProd"):  # the CPU has float64's range for what lies between
        pairs = np.where(np.abs(pairs) == np.float32(1e30), 3, pairs)
    if op.startswith("Reduce"):
        inputs = [pairs, np.array([2])]
    elif op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "Mean"):
        inputs = [EDGES[:, None], EDGES]
    else:
        inputs = [EDGES]
    device.assert_agrees(*Node(op, inputs).model())


@pytest.mark.parametrize("op", ["ReduceMean", "ReduceLogSumExp", "ReduceMax", "LogSoftmax"])
@pytest.mark.parametrize("shape", [(2, 64, 1), (2, 65, 3), (1, 4097, 2), (1, 300_000, 1)])
def test_long_axes_take_several_passes(device, op, shape):
    x = np.random.default_rng(1).uniform(0, 9, shape).astype("float32")
    node = Node(op, [x], {"axis": 1}) if op == "LogSoftmax" else Node(op, [x, np.array([1])])
    device.assert_agrees(*node.model())


def test_more_elements_than_a_launch_has_threads(device):
    if device.name.startswith("mock"):
        pytest.skip("only a GPU has a grid")
    x = np.arange(2**24 + 5).astype("float32")
    device.assert_agrees(*Node("Neg", [x]).model())


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "int64"])
def test_constant_of_shape_fills_elements_of_each_size(device, dtype):
    value = numpy_helper.from_array(np.array([-3]).astype(dtype))
    device.assert_agrees(*Node("ConstantOfShape", [np.array([2, 3])], {"value": value}).model())


def test_a_part_of_a_split_may_be_left_out(device):
    inputs = [np.arange(12, dtype="float32").reshape(2, 6), np.array([1, 2, 3])]
    model, feeds = Node("Split", inputs, {"axis": 1}, output_count=3).model()
    model.graph.node[0].output[1] = ""
    del model.graph.output[1]
    device.assert_agrees(model, feeds)


def test_wrong_indices_and_lengths_are_refused_in_the_words_of_the_cpu(device):
    ones = np.ones([1, 1, 1], "float32")
    gather = Node("Gather", [EDGES, np.array([0, -13])])
    device.assert_fails_alike(*gather.model(), '"indices" holds -13')
    layer = Node("RNN", [ones, ones, ones, None, np.array([2], "int32")])
    device.assert_fails_alike(*layer.model(), '"sequence_lens" holds 2')
