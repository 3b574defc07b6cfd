"""Work that is cut into slices, to poll between them, gives the results of the whole."""

import numpy as np
import pytest

from .one_node import Node, assert_same, run


def whole_numbers(*shape, dtype="float32"):
    """Small enough that their sums and products are exact in any order."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("sides", [(301, 403, 205), (1, 2500, 2001), (3, 900_001, 2)])
def test_an_integer_product_in_slabs(sides, transposed):
    rows, depth, columns = sides
    a, b = whole_numbers(rows, depth), whole_numbers(depth, columns)
    stored = [(x.T if transposed else x).astype("int32") for x in (a, b)]
    result = run("Gemm", *stored, transA=transposed, transB=transposed)
    assert_same(result, (a @ b).astype("int32"))


def test_a_product_with_no_depth_gives_each_slab_its_part_of_the_bias():
    bias = whole_numbers(300_001)
    result = run("Gemm", whole_numbers(3, 0), whole_numbers(0, 300_001), bias)
    assert_same(result, np.tile(bias, (3, 1)))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("threads", [1, 3])
def test_slices_of_pad_end_in_each_part_of_a_row(mode, threads):
    x, pads = whole_numbers(2, 300_001, dtype="float64"), [(1, 0), (400_003, 200_005)]
    (result,) = Node("Pad", [x, np.ravel(pads, "F")], {"mode": mode}).run(threads=threads)
    assert_same(result, np.pad(x, pads, mode))


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("shape", [(2, 9001), (90, 2600)], ids=["parts of lines", "whole lines"])
def test_a_window_slides_in_pieces(shape, stride):
    x, w = whole_numbers(1, 1, *shape), whole_numbers(1, 1, 1, 2000)
    expected = [np.correlate(line, w.ravel())[::stride] for line in x[0, 0]]
    assert_same(run("Conv", x, w, strides=[1, stride])[0, 0], np.array(expected))


def test_long_rows_of_one_element():
    x = whole_numbers(3, 1, dtype="float64")
    assert_same(run("Expand", x, np.array([600_001])), np.broadcast_to(x, (3, 600_001)))


def test_each_plane_gets_its_own_bias():
    bias, empty = np.float32([1, 2, 3]), np.zeros((1, 0, 1), "float32")
    result = run("Conv", empty, np.zeros((3, 0, 1), "float32"), bias, pads=[0, 500_000])
    assert_same(result[0], np.broadcast_to(bias[:, None], (3, 500_001)))
