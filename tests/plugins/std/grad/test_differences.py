"""Seeded random nodes: float64 gradients agree with finite differences, and narrower ones with
those."""

import os
import zlib

import numpy as np
import pytest

from ..one_node import WAYS, assert_same
from ..random_nodes import MAKERS, Draw
from ..test_random import opsets_of
from .differentiate import gradients, is_float, retyped, slope
from .nn_nodes import NN_MAKERS

ROUNDS = int(os.environ.get("OPHOST_TEST_ROUNDS", "30"))

# Their outputs are not floats, or are made from no float that varies.
NO_GRADIENT = """And ArgMax ArgMin Constant ConstantOfShape Equal Greater GreaterOrEqual IsInf IsNaN
Less LessOrEqual NonZero Not OneHot Or Range Shape Size Xor""".split()  # noqa: SIM905
ALL_MAKERS = {op: make for op, make in (MAKERS | NN_MAKERS).items() if op not in NO_GRADIENT}
ALL_MAKERS["Cast"] = lambda draw: draw.node(draw.tensor(draw.shape()), to=11)
ALL_MAKERS["CastLike"] = lambda draw: draw.node(draw.tensor(draw.shape()), np.zeros(1))


class DrawDoubles(Draw):
    def dtype(self, position=0, *among, **options):
        if "tensor(double)" in self.schema.inputs[position].types:
            return np.dtype(np.float64)
        return super().dtype(position, *among, **options)


def draw_case(op, turn):
    """A node, weights for its outputs, and the inputs to differentiate by."""
    opsets = opsets_of(op)
    random = np.random.default_rng([zlib.crc32(op.encode()), turn])
    draw = DrawDoubles(op, opsets[turn % len(opsets)], random)
    node = ALL_MAKERS[op](draw)
    floats = [index for index, x in enumerate(node.inputs) if is_float(x)]
    for index in floats:  # away from the ties that makers put in
        x = node.inputs[index]
        node.inputs[index] = np.asarray(x + random.uniform(0, 0.01, np.shape(x)))
    floats = floats[:1] if op == "CastLike" else floats
    outputs = node.run()
    used = [i for i, y in enumerate(outputs) if is_float(y) and (turn % 2 or draw.number(0, 1))]
    weights = [
        draw.tensor(y.shape, y.dtype, -1, 1) if i in (used or [0]) else None
        for i, y in enumerate(outputs)
    ]
    wanted = [index for index in floats if draw.number(0, 3)] or floats
    return draw, node, weights, wanted


@pytest.mark.parametrize("op", sorted(ALL_MAKERS))
def test_float64_gradients_agree_with_finite_differences(op):
    for turn in range(ROUNDS):
        draw, node, weights, wanted = draw_case(op, turn)
        ways = [draw.choice(WAYS[i in wanted :]) for i in range(len(node.inputs))]
        for index, gradient in zip(wanted, gradients(node, weights, wanted, ways), strict=True):
            note = f"{op}, turn {turn}, input {index}: {ways}"
            assert (gradient.shape, gradient.dtype) == (node.inputs[index].shape, np.float64), note
            direction = draw.tensor(gradient.shape, np.float64, -1, 1)
            expected = slope(node, weights, index, direction, 1e-7)
            tolerance = 1e-6 * (1 + np.abs(gradient).sum())
            assert np.sum(gradient * direction) == pytest.approx(expected, abs=tolerance), note


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float16, 2e-2)])
@pytest.mark.parametrize("op", sorted(ALL_MAKERS))
def test_narrower_gradients_agree_with_float64(op, dtype, tolerance):
    for turn in range(ROUNDS // (1 if dtype == np.float32 else 4)):
        _, node, weights, wanted = draw_case(op, turn)
        narrow = retyped(node, dtype)
        pairs = zip(weights, narrow.run(), strict=True)
        weights = [None if w is None else w.astype(dtype).astype(y.dtype) for w, y in pairs]
        wide = [None if w is None else w.astype(np.float64) for w in weights]
        references = gradients(retyped(narrow, np.float64), wide, wanted)
        for actual, expected in zip(gradients(narrow, weights, wanted), references, strict=True):
            room = tolerance * max(1, np.abs(expected).max(initial=0))
            assert_same(actual, expected.astype(dtype), 0, room, f"{op}, turn {turn}")
