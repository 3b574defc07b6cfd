"""Seeded random nodes: float64 gradients agree with finite differences, and narrower ones with
those."""

import os

import numpy as np
import pytest

from ..one_node import WAYS, assert_same
from .differentiate import gradients, retyped, slope
from .random_cases import ALL_MAKERS, draw_case, draw_weights

ROUNDS = int(os.environ.get("OPHOST_TEST_ROUNDS", "20"))


@pytest.mark.parametrize("op", sorted(ALL_MAKERS))
def test_float64_gradients_agree_with_finite_differences(op):
    for turn in range(ROUNDS):
        draw, node, wanted = draw_case(op, turn)
        weights = draw_weights(draw, node)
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
        draw, node, wanted = draw_case(op, turn)
        narrow = retyped(node, dtype)
        weights = draw_weights(draw, narrow)
        wide = [None if w is None else w.astype(np.float64) for w in weights]
        references = gradients(retyped(narrow, np.float64), wide, wanted)
        for actual, expected in zip(gradients(narrow, weights, wanted), references, strict=True):
            room = tolerance * max(1, np.abs(expected).max(initial=0))
            assert_same(actual, expected.astype(dtype), 0, room, f"{op}, turn {turn}")
