"""Seeded random nodes of each op that has a gradient, with what to differentiate."""

import zlib

import numpy as np

from ..random_nodes import MAKERS, Draw
from ..test_random import opsets_of
from .differentiate import is_float
from .nn_nodes import NN_MAKERS

NO_GRADIENT = """And ArgMax ArgMin Constant ConstantOfShape Equal Greater GreaterOrEqual IsInf IsNaN
Less LessOrEqual NonZero Not OneHot Or Range Shape Size Xor
ConvTranspose DepthToSpace Einsum GlobalMaxPool InstanceNormalization Resize
SpaceToDepth""".split()  # noqa: SIM905
ALL_MAKERS = {op: make for op, make in (MAKERS | NN_MAKERS).items() if op not in NO_GRADIENT}
ALL_MAKERS["Cast"] = lambda draw: draw.node(draw.tensor(draw.shape()), to=11)
ALL_MAKERS["CastLike"] = lambda draw: draw.node(draw.tensor(draw.shape()), np.zeros(1))


class DrawDoubles(Draw):
    def dtype(self, position=0, *among, **options):
        if "tensor(double)" in self.schema.inputs[position].types:
            return np.dtype(np.float64)
        return super().dtype(position, *among, **options)


def draw_case(op, turn, opset=None):
    """The source of further choices, a node, and the inputs to differentiate by."""
    opsets = opsets_of(op)
    random = np.random.default_rng([zlib.crc32(op.encode()), turn])
    draw = DrawDoubles(op, opset or opsets[turn % len(opsets)], random)
    node = ALL_MAKERS[op](draw)
    floats = [index for index, x in enumerate(node.inputs) if is_float(x)]
    for index in floats:  # away from the ties that makers put in
        x = node.inputs[index]
        node.inputs[index] = np.asarray(x + random.uniform(0, 0.01, np.shape(x)))
    floats = floats[:1] if op == "CastLike" else floats
    return draw, node, [index for index in floats if draw.number(0, 3)] or floats


def draw_weights(draw, node):
    """Weights for some of the node's float outputs, and None for the rest."""
    outputs = node.run()
    used = [i for i, y in enumerate(outputs) if is_float(y) and draw.number(0, 2)] or [0]
    return [
        draw.tensor(y.shape, y.dtype, -1, 1) if i in used else None for i, y in enumerate(outputs)
    ]
