"""MatMul and Gemm."""

import numpy as np
import pytest

# Around the edges of a tile, a panel, a block of rows and a slice of the depth.
SIDES = (1, 2, 3, 5, 7, 8, 15, 16, 17, 33, 64, 65, 100, 129, 200, 390)


def test_matmul_agrees_on_random_shapes(node, draw):
    for _ in range(150):
        dtype = draw.float_type()
        rows, depth, columns = (draw.one_of(*SIDES) for _ in range(3))
        batch = draw.integers(draw.integer(0, 2), 1, 3)
        a = draw.one_of([depth], *4 * [[*draw.broadcastable_to(batch), rows, depth]])
        b = draw.one_of([depth], *4 * [[*draw.broadcastable_to(batch), depth, columns]])
        inputs = [draw.tensor(a, dtype), draw.tensor(b, dtype, depth**-0.5)]
        node("MatMul", draw.one_of(11, 13), inputs).check()


def random_gemm(node, draw, dtype, sides):
    rows, depth, columns = (draw.one_of(*sides) for _ in range(3))
    attributes = {
        "transA": draw.integer(0, 1),
        "transB": draw.integer(0, 1),
        "alpha": draw.one_of(1.0, 1.0, -0.5),
        "beta": draw.one_of(1.0, 1.0, 0.0, 2.5),
    }
    a = [depth, rows] if attributes["transA"] else [rows, depth]
    b = [columns, depth] if attributes["transB"] else [depth, columns]
    c = draw.tensor(draw.broadcastable_to([rows, columns]), dtype)
    inputs = [draw.tensor(a, dtype), draw.tensor(b, dtype, (depth + 1) ** -0.5)]
    return node("Gemm", draw.one_of(11, 13), [*inputs, draw.one_of(c, c, None)], attributes)


def test_gemm_agrees_on_random_shapes_and_attributes(node, draw):
    for _ in range(150):
        random_gemm(node, draw, draw.float_type(), SIDES).check()


@pytest.mark.parametrize("rows", [1, 3, 6, 32])
@pytest.mark.parametrize("transposed", [0, 1])
def test_a_product_that_is_deeper_than_a_slice_of_its_weights(node, draw, rows, transposed):
    a, b = draw.tensor([rows, 2501]), draw.tensor([2501, 70], scale=0.02)
    node("Gemm", 13, [a.T.copy() if transposed else a, b], {"transA": transposed}).check()


@pytest.mark.parametrize("rows", [1, 5, 7, 300])
def test_products_that_are_wider_than_a_block_or_have_one_column(node, draw, rows):
    for depth, columns in [(50, 4200), (4200, 1), (4200, 3)]:
        a, b = draw.tensor([rows, depth]), draw.tensor([depth, columns], scale=depth**-0.5)
        node("MatMul", 13, [a, b]).check()
        node("Gemm", 13, [a, b.T.copy(), b[0]], {"transB": 1}).check()


@pytest.mark.parametrize("rows", [1, 4, 6])
@pytest.mark.parametrize("columns", [17, 128, 203])
def test_few_rows_that_stream_their_weights(node, draw, rows, columns):
    a, b = draw.tensor([2, rows, 2003]), draw.tensor([2, 2003, columns], scale=0.02)
    node("MatMul", 13, [a, b]).check()
    node("Gemm", 13, [a[0], b[0], draw.tensor([columns])]).check()


def test_float64_keeps_its_precision(node, draw):
    for _ in range(10):
        gemm = random_gemm(node, draw, "float64", SIDES)
        gemm.check(gemm.in_reference(), 1e-12)


def test_empty_sides_give_empty_or_zero_products(node, draw):
    for _ in range(40):
        gemm = random_gemm(node, draw, draw.float_type(), (0, 1, 20))
        gemm.check(gemm.in_reference())
        batch, rows, depth, columns = (draw.one_of(0, 2, 20) for _ in range(4))
        a = draw.tensor([batch, rows, depth])
        b = draw.tensor(draw.one_of([depth, columns], [batch, depth, columns]))
        node("MatMul", 13, [a, b]).check([a @ b])


@pytest.mark.parametrize(("a", "b"), [([700, 400], [400, 500]), ([2, 1, 600], [2, 600, 700])])
def test_large_products_of_two_variables(node, draw, a, b):
    node("MatMul", 13, [draw.tensor(a), draw.tensor(b, scale=0.05)]).check()


@pytest.mark.parametrize("shape", [[9], [4, 9], [3, 9, 9], [2, 3, 9, 9]])
@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm_29_takes_any_rank(node, draw, shape, transposed):
    a = draw.tensor(shape[::-1] if transposed and len(shape) == 2 else shape)
    for c in ([20], [*shape[:-1], 1]):
        gemm = node("Gemm", 29, [a, draw.tensor([9, 20]), draw.tensor(c)], {"transA": transposed})
        gemm.check(gemm.in_reference())


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint32", "uint64"])
def test_integer_products_are_exact_and_wrap(node, draw, dtype):
    a, b, c = (draw.tensor(shape, dtype) for shape in ([2, 3, 5], [5, 4], [4]))
    a[0, 0, 0] = np.iinfo(dtype).max - 1
    node("MatMul", 13, [a, b]).check([a @ b])
    transposed = {"transA": 1, "transB": 1}
    node("Gemm", 13, [a[0].T.copy(), b.T.copy(), c], transposed).check([a[0] @ b + c])


def test_scaled_integers_are_cut_towards_zero_and_saturate(node):
    a, b = np.array([[3], [-3], [2**30]], "int32"), np.array([[1]], "int32")
    expected = np.array([[8], [-7], [2**31 - 1]], "int32")
    node("Gemm", 13, [a, b, b], {"alpha": 2.5, "beta": 0.5}).check([expected])


def test_gemm_ignores_c_when_beta_is_zero(node, draw):
    a, b = draw.tensor([2, 3]), draw.tensor([3, 4])
    node("Gemm", 13, [a, b, np.full(4, np.nan, "float32")], {"beta": 0.0}).check([a @ b])
