"""Random nodes of the ops that have kernels but no gradient: bits, searches, signals and vision."""

import numpy as np
from onnx import helper

from .random_nodes import DTYPES, NUMBERS, broadcasting, ints, running, unary

SPECIAL_MAKERS = {
    **dict.fromkeys(["Asinh", "Sinh", "Cosh", "Expm1", "BitwiseNot"], unary),
    **dict.fromkeys(["BitwiseAnd", "BitwiseOr", "BitwiseXor"], broadcasting),
}


def maker(ops):
    def register(function):
        SPECIAL_MAKERS.update(dict.fromkeys(ops.split(), function))
        return function

    return register


@maker("Asin Acos Atanh Log1p")
def within_one(draw):
    return draw.node(draw.tensor(draw.shape(), low=-0.9, high=0.9))


@maker("Acosh")
def above_one(draw):
    return draw.node(draw.tensor(draw.shape(), low=1.1))


@maker("BitShift")
def shifting(draw):
    dtype, shapes = draw.dtype(), draw.broadcasting(2)
    x = draw.tensor(shapes[0], dtype, -100, 100)
    places = draw.tensor(shapes[1], dtype, 0, 8 * dtype.itemsize - 1)
    return draw.node(x, places, direction=draw.choice(["LEFT", "RIGHT"]))


@maker("BitCast")
def same_bits(draw):
    x = draw.tensor(draw.shape(), draw.dtype(among=NUMBERS), 0, 100)
    to = draw.choice([DTYPES[name] for name in NUMBERS if DTYPES[name].itemsize == x.itemsize])
    return draw.node(x, to=helper.np_dtype_to_tensor_dtype(to))


@maker("CumProd")
def running_product(draw):
    node = running(draw)
    node.inputs[0] = np.clip(node.inputs[0], 0, 1) + (node.inputs[0] == 4)
    return node


@maker("LogCumSumExp")
def running_log_sum(draw):
    shape = draw.shape(1)
    return draw.node(draw.tensor(shape, low=-90, high=90), axis=draw.axis(len(shape)))


@maker("Unique")
def distinct(draw):
    shape = draw.shape(1, empty=False)
    dtype = draw.dtype(among=["float", "double", "int8", "int64", "string"])
    x = draw.tensor(shape, np.int8, -1, draw.choice([0, 1, 9]))
    x = x.astype(str).astype(object) if dtype.kind == "O" else x.astype(dtype)
    axis = draw.maybe(draw.axis(len(shape)))
    return draw.node(x, axis=axis, sorted=draw.number(0, 1), output_count=draw.number(1, 4))


@maker("DFT")
def spectrum(draw):
    shape = [draw.choice([2, 3, 4, 6, 8, 15]) for _ in range(draw.number(2, 3))]
    axis, inverse, onesided = draw.number(1, len(shape) - 1), draw.number(0, 1), draw.number(0, 1)
    x = draw.tensor([*shape, 1 + inverse if onesided else draw.number(1, 2)], np.float64)
    length = None if inverse and onesided else draw.maybe(ints(draw.number(2, 40)))
    axis -= x.ndim * draw.number(0, 1)
    return draw.node(x, length, ints(axis), axis=axis, inverse=inverse, onesided=onesided)


@maker("STFT")
def frames(draw):
    length, step = draw.number(2, 20), ints(draw.number(1, 7))
    signal = draw.tensor([draw.number(1, 3), length + draw.number(0, 30), 1], np.float64)
    window, stated = draw.tensor([length], np.float64), ints(length)
    sizes = draw.choice([(window, stated), (window, None), (None, stated)])
    return draw.node(signal, step, *sizes, onesided=draw.number(0, 1))


@maker("MelWeightMatrix")
def mel(draw):
    sizes = [draw.number(1, 40), draw.choice([16, 100, 400, 512]), 16000]
    edges = [draw.choice([0, 20, 300]), draw.choice([4000, 7600, 8000])]
    return draw.node(*map(ints, sizes), *map(np.float32, edges), output_datatype=draw.maybe(11))


@maker("NonMaxSuppression")
def suppressing(draw):
    images, classes, count = draw.number(1, 2), draw.number(1, 3), draw.choice([1, 5, 60])
    boxes = np.round(draw.tensor([images, count, 4], np.float32, 0, 9))
    scores = np.round(draw.tensor([images, classes, count], np.float32, 0, 20))
    limits = ints([draw.number(0, 30)]), np.float32([draw.choice([0, 0.25, 0.5, 1])])
    least = draw.maybe(np.float32([draw.number(0, 20)]))
    return draw.node(boxes, scores, *limits, least, center_point_box=draw.number(0, 1))


@maker("RoiAlign")
def aligning(draw):
    dtype, count = draw.dtype(among=["float", "double"]), draw.number(1, 5)
    x = draw.tensor(
        [2, draw.choice([1, 3, 11]), draw.number(1, 9), draw.number(1, 9)], dtype, -1, 1
    )
    corners = np.sort(draw.tensor([count, 2, 2], dtype, -3, 12), axis=1)
    return draw.node(
        x,
        corners.reshape(count, 4),
        draw.tensor([count], np.int64, 0, 1),
        output_height=draw.number(1, 4),
        output_width=draw.number(1, 4),
        sampling_ratio=draw.choice([0, 0, 1, 2]),
        spatial_scale=draw.choice([None, 0.5, 0.3]),
        mode=draw.choice(["avg", "max"]),
        coordinate_transformation_mode=draw.maybe("output_half_pixel"),
    )


@maker("GridSample")
def sampling(draw):
    rank = 2 if draw.opset < 20 else draw.number(2, 3)
    dtype = np.float32  # ONNX Runtime reflects in that, whatever the type
    x = draw.tensor([2, draw.number(1, 3), *draw.random.integers(2, 7, rank)], dtype, -1, 1)
    grid = draw.tensor([2, *draw.random.choice([1, 3, 19], rank), rank], dtype, -2.5, 2.5)
    mode = draw.choice(["nearest", "linear", "cubic"][: 5 - rank])
    return draw.node(
        x,
        grid,
        mode="bi" * (draw.opset < 20 and mode != "nearest") + mode,
        padding_mode=draw.choice(["zeros", "border", "reflection"]),
        align_corners=draw.number(0, 1),
    )
