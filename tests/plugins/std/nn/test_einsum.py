"""Einsum against NumPy, where the random nodes and ONNX's cases do not reach."""

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk", [(3, 0), (0, 4)]),
        ("ij,jk", [(0, 3), (3, 4)]),
        ("ij,jk", [(3, 1), (5, 4)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j...->...i", [(3, 2, 1, 4), (4, 5)]),
        ("aB,Bc", [(2, 3), (3, 4)]),
        ("aB", [(2, 3)]),
        ("iij,jkk->", [(3, 3, 2), (2, 4, 4)]),
        (",i,->i", [(), (3,), ()]),
        ("", [()]),
        ("bhqd,bhkd->bhqk", [(2, 3, 70, 64), (2, 3, 90, 64)]),
        ("ij,kj->ki", [(300, 500), (400, 500)]),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_einsum_agrees_with_numpy(node, draw, equation, shapes, dtype):
    inputs = [draw.tensor(shape, dtype, scale=0.2) for shape in shapes]
    node("Einsum", 12, inputs, {"equation": equation}).check([np.einsum(equation, *inputs)])
