"""Gradients against PyTorch's autograd: at sizes that reach the packed products and the threads,
and at the kinks and ties where finite differences say nothing."""

import numpy as np
import pytest

from ..one_node import Node, assert_same
from ..random_nodes import ints
from .differentiate import gradients, is_float

pytestmark = pytest.mark.full

RANDOM = np.random.default_rng(6)
TIED = np.float32([[0, 2, 2], [0, 0, -3], [3, 1, -1]])


def normal(*shape, scale=1.0):
    return (scale * RANDOM.standard_normal(shape)).astype(np.float32)


def lstm(torch, x, w, r, b, lengths, h, c):
    """ONNX's bidirectional LSTM, from PyTorch's, whose gates are input, forget, cell, output."""
    rnn = torch.nn.utils.rnn
    layer, weights = torch.nn.LSTM(w.shape[2], r.shape[2], bidirectional=True), {}
    for side, suffix in enumerate(["_l0", "_l0_reverse"]):
        parts = [w[side], r[side], *b[side].chunk(2)]
        for name, part in zip(["weight_ih", "weight_hh", "bias_ih", "bias_hh"], parts, strict=True):
            weights[name + suffix] = torch.cat([part.chunk(4)[gate] for gate in (0, 2, 3, 1)])
    packed = rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
    y, state = torch.func.functional_call(layer, weights, (packed, (h, c)))
    y = rnn.pad_packed_sequence(y, total_length=len(x))[0]
    return y.unflatten(2, (2, -1)).transpose(1, 2), *state


def cases():
    weights = [normal(2, 400, 60, scale=0.1), normal(2, 400, 100, scale=0.1), normal(2, 800)]
    lengths = RANDOM.integers(1, 41, 24).astype(np.int32)
    inputs = [normal(40, 24, 60), *weights, lengths, normal(2, 24, 100), normal(2, 24, 100)]
    yield Node("LSTM", inputs, {"direction": "bidirectional"}, 3), lstm
    yield Node("MatMul", [normal(8, 90, 130), normal(130, 300)]), lambda t, a, b: a @ b
    yield Node("MatMul", [normal(3, 1, 70, 40), normal(4, 40, 70)]), lambda t, a, b: a @ b
    yield (
        Node("Gemm", [normal(300, 400), normal(70, 300), normal(70)], {"transA": 1, "transB": 1}),
        lambda t, a, b, c: a.T @ b.T + c,
    )
    window = {"group": 2, "pads": [1, 2, 1, 2], "strides": [1, 2], "dilations": [2, 1]}
    yield (
        Node("Conv", [normal(2, 128, 40, 70), normal(24, 64, 3, 3), normal(24)], window),
        lambda t, x, w, b: t.nn.functional.conv2d(x, w, b, (1, 2), (1, 2), (2, 1), 2),
    )
    yield (
        Node("LayerNormalization", [normal(300, 256), normal(256), normal(256)]),
        lambda t, x, scale, b: t.nn.functional.layer_norm(x, [256], scale, b),
    )
    yield Node("Mul", [normal(300, 400), normal(400)]), lambda t, a, b: a * b
    yield Node("Gelu", [normal(300, 400, scale=4)]), lambda t, x: t.nn.functional.gelu(x)
    yield Node("LogSoftmax", [normal(300, 400, scale=30)]), lambda t, x: x.log_softmax(-1)

    for op, name in [("Abs", "abs"), ("Relu", "relu"), ("Sign", "sign"), ("Floor", "floor")]:
        yield Node(op, [TIED]), lambda t, x, name=name: getattr(t, name)(x)
    yield Node("Max", [TIED, TIED.T.copy()]), lambda t, a, b: t.maximum(a, b)
    yield Node("Pow", [abs(TIED), np.float32([0, 1, 2])]), lambda t, a, b: a**b
    yield Node("ReduceMax", [TIED, ints([1])]), lambda t, x, _: x.amax(1, True)
    yield Node("ReduceProd", [TIED, ints([1])]), lambda t, x, _: x.prod(1, True)
    yield Node("ReduceL2", [TIED * [[0], [1], [1]], ints([1])]), lambda t, x, _: x.norm(2, 1, True)
    yield (
        Node("MaxPool", [TIED[None]], {"kernel_shape": [2]}),
        lambda t, x: t.nn.functional.max_pool1d(x, 2, 1),
    )


@pytest.mark.parametrize(("node", "peer"), [pytest.param(*c, id=c[0].op) for c in cases()])
def test_gradients_agree_with_autograd(node, peer):
    import torch

    wanted = [index for index, x in enumerate(node.inputs) if is_float(x)]
    inputs = [torch.tensor(x, requires_grad=i in wanted) for i, x in enumerate(node.inputs)]
    outputs = peer(torch, *inputs)
    outputs = outputs if isinstance(outputs, tuple) else [outputs]
    weights = [torch.tensor(normal(*y.shape), dtype=y.dtype) for y in outputs]
    references = torch.autograd.grad(outputs, [inputs[i] for i in wanted], weights)
    for threads in (1, 3):
        found = gradients(node, [w.numpy() for w in weights], wanted, threads=threads)
        for actual, expected in zip(found, references, strict=True):
            assert_same(actual, expected.numpy(), 0, 2e-5 * max(1, expected.abs().max().item()))
