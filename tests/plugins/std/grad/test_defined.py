"""The gradients that ops get from their definitions agree with finite differences."""

import zlib

import numpy as np
import pytest

from ..defined_nodes import DEFINED_MAKERS
from ..test_early_opsets import MAKERS, EarlyDraw
from .differentiate import gradients, is_float, retyped, slope
from .random_cases import DrawDoubles

DEFINED = """Attention CausalConvWithState Celu CenterCropPad Compress GeGLU GlobalLpPool
GroupedMatMul GroupNormalization LpPool LRN MeanVarianceNormalization NegativeLogLikelihoodLoss
ReduceLogSum RMSNormalization RotaryEmbedding SoftmaxCrossEntropyLoss SwiGLU"""
EARLY = "AveragePool BatchNormalization Clip MaxPool Pad Slice TopK"


@pytest.mark.parametrize("op", DEFINED.split() + EARLY.split())
def test_the_gradient_of_a_definition_agrees_with_finite_differences(op):
    for turn in range(5):
        random = np.random.default_rng([zlib.crc32(op.encode()), turn])
        draw = DrawDoubles(op, 29, random) if op in DEFINED_MAKERS else EarlyDraw(op, 7, random)
        node = retyped(MAKERS[op](draw), np.float64)
        wanted = [index for index, x in enumerate(node.inputs) if is_float(x)]
        weights = [draw.tensor(y.shape, y.dtype) if is_float(y) else None for y in node.run()]
        for index, gradient in zip(wanted, gradients(node, weights, wanted), strict=True):
            direction = draw.tensor(gradient.shape, np.float64, -1, 1)
            expected = slope(node, weights, index, direction, 1e-7)
            tolerance = 1e-6 * (1 + np.abs(gradient).sum())
            assert np.sum(gradient * direction) == pytest.approx(expected, abs=tolerance), turn
