"""For each op that the tests in nn/ do not draw, a function that draws a valid node at random."""

import numpy as np
from onnx import TensorProto, defs, helper, numpy_helper

from .one_node import Node

SIGNED = ["int8", "int16", "int32", "int64"]
NUMBERS = ["float16", "float", "double", *SIGNED, *(f"u{name}" for name in SIGNED)]
DTYPES = {
    name: helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name.upper()))
    for name in [*NUMBERS, "bool", "string"]
}
MAKERS = {}


class Draw:
    """Random choices for one version of an op, within what its schema allows."""

    def __init__(self, op, opset, random):
        self.op, self.opset, self.random = op, opset, random
        self.schema = defs.get_schema(op, opset)

    def node(self, *inputs, output_count=1, **attributes):
        given = {name: value for name, value in attributes.items() if value is not None}
        known = {name: value for name, value in given.items() if name in self.schema.attributes}
        inputs = list(inputs[: self.schema.max_input])
        while inputs and inputs[-1] is None:
            inputs.pop()
        return Node(self.op, inputs, known, output_count, self.opset)

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def choice(self, items):
        return items[self.number(0, len(items) - 1)]

    def maybe(self, value):
        return self.choice([value, None])

    def dtype(self, position=0, among=DTYPES):
        """A type for an input; float32, which has the most paths, half of the time."""
        allowed = [
            name for name in among if f"tensor({name})" in self.schema.inputs[position].types
        ]
        return DTYPES["float" if "float" in allowed and self.number(0, 1) else self.choice(allowed)]

    def shape(self, least_rank=0, empty=True):
        sizes = [self.choice([1, 2, 3, 4, 5]) for _ in range(self.number(least_rank, 4))]
        if sizes and self.number(0, 2) == 0:
            sizes[self.number(0, len(sizes) - 1)] = self.choice([0 if empty else 1, 17, 36, 70])
        return sizes

    def tensor(self, shape, dtype=None, low=-4, high=4):
        dtype = np.dtype(self.dtype() if dtype is None else dtype)
        if dtype.kind == "f":
            return np.asarray(self.random.uniform(low, high, shape)).astype(dtype)
        low, high = (
            (0, 1) if dtype.kind == "b" else (max(low, 0) if dtype.kind == "u" else low, high)
        )
        whole = np.asarray(self.random.integers(low, high + 1, shape))
        return whole.astype(str).astype(object) if dtype.kind == "O" else whole.astype(dtype)

    def part_of(self, shape):
        """A shape that broadcasts to `shape`."""
        return [self.choice([size, size, 1]) for size in shape[self.number(0, len(shape)) :]]

    def broadcasting(self, count):
        shape = self.shape()
        return [self.choice([shape, self.part_of(shape)]) for _ in range(count)]

    def axis(self, rank):
        return self.number(-rank, rank - 1)

    def axes(self, rank, least=1):
        chosen = self.random.permutation(rank)[: self.number(min(least, rank), rank)]
        return [int(axis) - rank * self.number(0, 1) for axis in chosen]

    def with_axes(self, data, axes, **attributes):
        """Passes `axes` as this version takes it."""
        listed = None if axes is None else ints(axes)
        return self.node(data, listed, axes=axes, **attributes)


def ints(values, dtype=np.int64):
    return np.array(values, dtype)


def maker(ops):
    def register(function):
        MAKERS.update(dict.fromkeys(ops.split(), function))
        return function

    return register


@maker("Abs Ceil Cos Exp Floor HardSwish Identity Neg Not Reciprocal Relu Round Sigmoid Sign")
@maker("Sin Size Softplus Tanh Gelu HardSigmoid LeakyRelu Dropout")
@maker("Atan Elu Mish Selu Swish")
def unary(draw):
    numbers = {name: draw.maybe(draw.random.uniform(0, 1)) for name in ("alpha", "beta", "gamma")}
    form = draw.choice([None, "none", "tanh"])
    return draw.node(draw.tensor(draw.shape()), approximate=form, **numbers)


@maker("Softsign")
def of_arrays(draw):
    """ONNX's reference fails on a scalar."""
    return draw.node(draw.tensor(draw.shape(1)))


@maker("Erf")
def of_floats(draw):
    return draw.node(draw.tensor(draw.shape(), draw.dtype(among=NUMBERS[:3])))


@maker("Log Sqrt")
def of_positive(draw):
    return draw.node(draw.tensor(draw.shape(), low=0.01))


@maker("Tan")
def between_poles(draw):
    return draw.node(draw.tensor(draw.shape(), low=-1.3, high=1.3))


@maker("PRelu")
def sloped(draw):
    x = draw.tensor(draw.shape())
    return draw.node(x, draw.tensor(draw.part_of(x.shape), x.dtype))


@maker("IsInf IsNaN")
def of_special(draw):
    x = draw.random.choice([1, np.inf, -np.inf, np.nan], draw.shape()).astype(draw.dtype())
    return draw.node(x, detect_negative=draw.number(0, 1), detect_positive=draw.number(0, 1))


@maker("Clip")
def clip(draw):
    x = draw.tensor(draw.shape())
    return draw.node(x, draw.maybe(draw.tensor([], x.dtype)), draw.maybe(draw.tensor([], x.dtype)))


@maker("Cast CastLike")
def cast(draw):
    target = DTYPES[draw.choice([*NUMBERS, "bool"])]
    x = draw.tensor(draw.shape(), draw.dtype(among=[*NUMBERS, "bool"]), 0, 100)
    return draw.node(x, draw.tensor([1], target), to=helper.np_dtype_to_tensor_dtype(target))


@maker("Add Sub Mul And Or Xor Equal Greater GreaterOrEqual Less LessOrEqual Max Min Sum Mean")
def broadcasting(draw):
    dtype = draw.dtype()
    count = 2 if draw.schema.max_input == 2 else draw.number(1, 4)
    inputs = [draw.tensor(shape, dtype) for shape in draw.broadcasting(count)]
    if dtype.kind == "f":  # so that some are equal
        inputs = [np.asarray(np.round(x * 2) / 2, dtype) for x in inputs]
    return draw.node(*inputs)


@maker("Div Mod")
def dividing(draw):
    dtype = draw.dtype()
    a, b = (draw.tensor(shape, dtype, -9, 9) for shape in draw.broadcasting(2))
    b[np.abs(b) < 0.5] = 2
    return draw.node(a, b, fmod=1 if dtype.kind == "f" and draw.opset < 28 else draw.number(0, 1))


@maker("Pow")
def power(draw):
    shapes = draw.broadcasting(2)
    base = draw.tensor(shapes[0], low=1)
    dtype = draw.dtype(1, ["float", "double", "int32", "int64"]) if draw.opset > 11 else base.dtype
    exponents = [draw.tensor(shapes[1], dtype, 0, 3), np.full([1], draw.number(2, 3), dtype)]
    return draw.node(base, draw.choice(exponents))


@maker("Where")
def where(draw):
    dtype, shapes = draw.dtype(1), draw.broadcasting(3)
    return draw.node(*map(draw.tensor, shapes, [bool, dtype, dtype]))


@maker("ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceLogSumExp")
@maker("ReduceL1 ReduceSumSquare")
def reducing(draw):
    # The oracles differ over the mean of nothing, and over integers that these round, saturate
    # or widen.
    floats_only = draw.op in ("ReduceProd", "ReduceLogSumExp", "ReduceSumSquare")
    dtype = draw.dtype(among=["float", "double"]) if floats_only else draw.dtype()
    shape = draw.shape(1, empty=draw.op != "ReduceMean" and dtype.kind != "b")
    axes = draw.choice([None, [-1], draw.axes(len(shape)), draw.axes(len(shape))])
    if 0 in shape and axes:  # ONNX Runtime ignores negative axes of an empty tensor
        axes = [axis % len(shape) for axis in axes]
    x = draw.tensor(shape, dtype, -2, 2)
    return draw.with_axes(x, axes, keepdims=draw.number(0, 1), noop_with_empty_axes=draw.maybe(1))


@maker("ArgMax ArgMin")
def position(draw):
    shape = draw.shape(1, empty=False)
    flags = {"keepdims": draw.number(0, 1), "select_last_index": draw.number(0, 1)}
    return draw.node(np.round(draw.tensor(shape)), axis=draw.axis(len(shape)), **flags)


@maker("TopK")
def top(draw):
    shape = draw.shape(1, empty=False)
    axis = draw.axis(len(shape))
    x = np.round(draw.tensor(shape))
    k = ints([draw.number(0 if x.dtype == np.float32 else 1, shape[axis])])
    return draw.node(x, k, axis=axis, largest=draw.number(0, 1), output_count=2)


@maker("CumSum")
def running(draw):
    shape = draw.shape(1)
    x, axis = np.round(draw.tensor(shape)), ints(draw.axis(len(shape)), draw.dtype(1))
    return draw.node(x, axis, exclusive=draw.number(0, 1), reverse=draw.number(0, 1))


@maker("NonZero")
def non_zero(draw):
    return draw.node(draw.tensor(draw.shape(1), np.int8, 0, 1).astype(draw.dtype(among=NUMBERS)))


@maker("Shape")
def shape_of(draw):
    start, end = draw.maybe(draw.number(-5, 5)), draw.maybe(draw.number(-5, 5))
    return draw.node(draw.tensor(draw.shape()), start=start, end=end)


@maker("Reshape")
def reshape(draw):
    shape = draw.shape()
    kept = draw.number(0, len(shape))
    if 0 in shape:
        target = list(draw.random.permutation(shape)) if draw.opset >= 14 else [0] * len(shape)
        return draw.node(draw.tensor(shape), ints(target), allowzero=1)
    target = [0] * kept + list(draw.random.permutation([*shape[kept:], 1]))
    if draw.number(0, 1):
        target[draw.axis(len(target))] = -1
    return draw.node(draw.tensor(shape), ints(target))


@maker("Flatten")
def flatten(draw):
    shape = draw.shape()
    return draw.node(draw.tensor(shape), axis=draw.number(-len(shape), len(shape)))


@maker("Squeeze")
def squeeze(draw):
    shape = draw.shape(1)
    axes = draw.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    return draw.with_axes(draw.tensor(shape), draw.maybe(axes))


@maker("Unsqueeze")
def unsqueeze(draw):
    rank = draw.number(1, 5)
    axes = draw.axes(rank)
    return draw.with_axes(draw.tensor([draw.number(0, 3) for _ in range(rank - len(axes))]), axes)


@maker("Transpose")
def transpose(draw):
    shape = draw.shape(1)
    order = draw.random.permutation(len(shape)).tolist()
    return draw.node(draw.tensor(shape), perm=draw.choice([order, order, None]))


@maker("Expand")
def expand(draw):
    shape, target = draw.broadcasting(2)
    return draw.node(draw.tensor(shape), ints(target))


@maker("Tile")
def tile(draw):
    shape = draw.shape(1)
    return draw.node(draw.tensor(shape), ints([draw.choice([0, 1, 1, 2, 2, 3]) for _ in shape]))


@maker("Slice")
def slicing(draw):
    shape, dtype = draw.shape(1), draw.dtype(1)
    axes = draw.maybe(draw.axes(len(shape)))
    sliced = [shape[axis] for axis in axes] if axes else shape
    steps = draw.maybe([draw.choice([1, 2, 3, -1, -2]) for _ in sliced])
    starts = [draw.choice([0, -1, draw.number(-size, size + 2)]) for size in sliced]
    ends = [draw.choice([1000, -1000, draw.number(-size, size)]) for size in sliced]
    lists = [None if items is None else ints(items, dtype) for items in (starts, ends, axes, steps)]
    return draw.node(draw.tensor(shape), *lists)


@maker("Concat")
def concat(draw):
    shape, dtype, parts = draw.shape(1), draw.dtype(), []
    axis = draw.axis(len(shape))
    for _ in range(draw.number(1, 4)):
        shape[axis] = draw.number(0, 4)
        parts.append(draw.tensor(shape, dtype))
    return draw.node(*parts, axis=axis)


@maker("Split")
def split(draw):
    shape, count = draw.shape(1), draw.number(1, 4)
    axis = draw.axis(len(shape))
    if draw.number(0, 1):
        sizes = [draw.number(0, 4) for _ in range(count)]
        shape[axis] = sum(sizes)
        return draw.node(
            draw.tensor(shape), ints(sizes), axis=axis, split=sizes, output_count=count
        )
    shape[axis] = 3 * count - (draw.number(0, 1) if draw.opset >= 18 else 0)
    return draw.node(draw.tensor(shape), axis=axis, num_outputs=count, output_count=count)


@maker("Pad")
def pad(draw):
    mode = draw.choice(["constant", "reflect", "edge", "wrap"][: 4 if draw.opset >= 19 else 3])
    shape = [size + 3 for size in draw.shape(1)]
    if mode == "constant" and draw.number(0, 4) == 0:
        shape[0] = 0
    x = draw.tensor(shape, draw.dtype(among=NUMBERS))
    axes = draw.maybe(draw.axes(len(shape))) if draw.opset >= 18 else None
    least = -1 if mode == "constant" and 0 not in shape else 0
    pads = ints([draw.number(least, 2) for _ in range(2 * len(axes or shape))])
    return draw.node(x, pads, draw.maybe(draw.tensor([], x.dtype)), axes and ints(axes), mode=mode)


@maker("Trilu")
def triangle(draw):
    x = draw.tensor(draw.shape(2), draw.dtype(among=NUMBERS))
    return draw.node(x, draw.maybe(ints(draw.number(-6, 6))), upper=draw.number(0, 1))


@maker("Gather")
def gather(draw):
    shape = draw.shape(1, empty=False)
    axis = draw.axis(len(shape))
    indices = draw.tensor(draw.shape()[:2], draw.dtype(1), -shape[axis], shape[axis] - 1)
    return draw.node(draw.tensor(shape), indices, axis=axis)


def reduction_of(draw, dtype):
    count = 1 if draw.opset < 16 else 3 if draw.opset < 18 else 5 if draw.opset < 29 else 6
    names = ["none", "add", "mul", "max", "min", "mean"][:count]
    return draw.choice(names) if dtype.kind in "iuf" and dtype != np.float16 else "none"


@maker("GatherElements ScatterElements")
def by_element(draw):
    shape = draw.shape(1, empty=False)
    axis, data = draw.axis(len(shape)), draw.tensor(shape)
    taken = [draw.number(1, size) for size in shape]
    taken[axis] = draw.number(0, 4)
    indices = draw.tensor(taken, draw.dtype(1), -shape[axis], shape[axis] - 1)
    updates = draw.tensor(taken, data.dtype)
    return draw.node(data, indices, updates, axis=axis, reduction=reduction_of(draw, data.dtype))


@maker("GatherND ScatterND")
def by_tuple(draw):
    shape = draw.shape(1, empty=False)
    batch = draw.number(0, len(shape) - 1) if "batch_dims" in draw.schema.attributes else 0
    indexed = shape[batch : draw.number(batch + 1, len(shape))]
    outer = shape[:batch] + [draw.number(1, 3) for _ in range(draw.number(0, 2))]
    dtype, data = draw.dtype(1), draw.tensor(shape)
    indices = np.stack([draw.tensor(outer, dtype, -size, size - 1) for size in indexed], -1)
    updates = draw.tensor(outer + shape[batch + len(indexed) :], data.dtype)
    reduction = reduction_of(draw, data.dtype)
    return draw.node(data, indices, updates, batch_dims=batch, reduction=reduction)


@maker("OneHot")
def one_hot(draw):
    indices = draw.tensor(draw.shape(1), np.int64, -4, 6)
    values = draw.tensor([2], DTYPES[draw.choice(["float", "int64", "string"])])
    return draw.node(indices, ints(draw.number(4, 5)), values, axis=draw.axis(indices.ndim + 1))


@maker("Range")
def counting(draw):
    dtype = draw.dtype()
    start, limit = (np.array(draw.number(-400, 400), dtype) for _ in range(2))
    steps = [1, 3, -1, -7] + ([0.25, -1.5] if dtype.kind == "f" else [])
    return draw.node(start, limit, np.array(draw.choice(steps), dtype))


@maker("ConstantOfShape")
def filled(draw):
    value = draw.tensor([1], DTYPES[draw.choice([*NUMBERS, "bool"])])
    return draw.node(ints(draw.shape()), value=draw.maybe(numpy_helper.from_array(value)))


@maker("Constant")
def constant(draw):
    value = draw.tensor(draw.shape(), DTYPES[draw.choice(list(DTYPES))])
    forms = [{"value": numpy_helper.from_array(value)}]
    if draw.opset >= 12:
        forms += [{"value_int": 7}, {"value_ints": [1, -2]}, {"value_string": "a"}]
        forms += [{"value_float": 0.5}, {"value_floats": [0.5]}, {"value_strings": ["a", ""]}]
    return draw.node(**draw.choice(forms))


@maker("DepthToSpace SpaceToDepth")
def blocks(draw):
    side, (batch, channels, rows, columns) = draw.number(1, 3), draw.random.integers(1, 5, 4)
    deep, wide = [channels * side**2, rows, columns], [channels, rows * side, columns * side]
    x = draw.tensor([batch - 1, *(deep if draw.op == "DepthToSpace" else wide)])
    return draw.node(x, blocksize=side, mode=draw.choice([None, "DCR", "CRD"]))


@maker("GlobalMaxPool InstanceNormalization")
def by_plane(draw):
    x = draw.tensor(draw.shape(3, empty=False))
    scale, bias = (draw.tensor(x.shape[1], x.dtype) for _ in range(2))
    return draw.node(x, scale, bias, epsilon=draw.choice([0.1, 0.5]))


@maker("ConvTranspose")
def spreading(draw):
    rank, dtype = draw.number(1, 3), draw.dtype()
    # float64 is left to ONNX's reference, which gives every group the bias of the first.
    groups = 1 if dtype == np.float64 else draw.number(1, 3)
    kernel, strides, dilations = ([draw.number(1, 3) for _ in range(rank)] for _ in range(3))
    sizes = [draw.choice([2, 3, 5, 40 if rank == 1 else 4]) for _ in kernel]
    attributes = {"group": groups, "strides": strides, "kernel_shape": draw.maybe(kernel)}
    if draw.number(0, 2):
        attributes["dilations"] = dilations
        attributes["pads"] = [draw.number(0, taps // 2) for taps in 2 * kernel]
        attributes["output_padding"] = [draw.number(0, stride - 1) for stride in strides]
    else:
        if dtype == np.float64:  # the reference lengthens an axis whose stride is above its kernel
            attributes["strides"] = list(map(min, strides, kernel))
        attributes["auto_pad"] = draw.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])
    channels, filters = groups * draw.choice([1, 2, 9]), draw.choice([1, 2, 9])
    x = draw.tensor([draw.number(1, 2), channels, *sizes], dtype, -1, 1)
    w = draw.tensor([channels, filters, *kernel], dtype, -1, 1)
    return draw.node(x, w, draw.maybe(draw.tensor([groups * filters], dtype)), **attributes)


@maker("Resize")
def resizing(draw):
    x = draw.tensor([draw.number(1, 2), 2, draw.number(2, 9), draw.number(2, 20)], np.float32)
    scales = np.float32([1, 1, draw.choice([0.5, 1, 1.5, 2]), draw.choice([0.625, 0.75, 1.25, 3])])
    mode = draw.choice(["nearest", "linear", "cubic"])
    places = draw.choice(["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"])
    attributes = {"mode": mode, "coordinate_transformation_mode": places}
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": draw.maybe(-0.5), "exclude_outside": draw.number(0, 1)}
    attributes["nearest_mode"] = draw.choice([None, "round_prefer_ceil", "floor", "ceil"])
    nothing = np.float32([]) if draw.opset < 13 else None
    if mode != "nearest" and draw.number(0, 1):  # at other scales, rounding decides who is nearest
        sizes = ints([*x.shape[:2], draw.number(1, 12), draw.number(21, 30)])
        return draw.node(x, nothing, nothing, sizes, **attributes)
    if places == "align_corners":
        attributes["mode"] = "cubic" if mode == "cubic" else "linear"
    scales[3] += x.shape[3] < 4  # ONNX Runtime copies an image whose shape stays, at any scale
    return draw.node(x, nothing, scales, **attributes)


@maker("Einsum")
def summing(draw):
    sizes = {letter: draw.choice([1, 2, 3, 4, 9]) for letter in "abcd"}
    batch, dtype = [draw.number(1, 3) for _ in range(draw.number(0, 1))], draw.dtype()
    terms = [draw.random.choice(list(sizes), draw.number(1, 3)) for _ in range(draw.number(1, 3))]
    shapes = [batch + [sizes[letter] for letter in term] for term in terms]
    equation = ", ".join("..." * len(batch) + "".join(term) for term in terms)
    if draw.number(0, 2):
        kept = draw.random.permutation(np.unique(np.concatenate(terms)))[: draw.number(0, 3)]
        equation += " -> " + "".join(kept) + "..." * len(batch)
    return draw.node(*(draw.tensor(shape, dtype, -1, 1) for shape in shapes), equation=equation)
