"""The uses of standard ops that are known to treat each step of a sequence by itself.

An op that has no rule here is refused, and so is a use that its rule cannot show to be safe.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence

from . import _size_rules
from ._layouts import Layout, Use, require

# Gives the layout of all the outputs, or else one for each in the op's signature.
Rule = Callable[[Use], Layout | list[Layout]]


def _from_end(rank: int, last: Sequence[Hashable] = ()) -> list[Hashable]:
    """Labels for axes that are broadcast, and so lined up from the end, before the `last` ones."""
    return [*range(len(last) - rank, 0), *last]


# ---- Element by element ----


def _elementwise(use: Use) -> Layout:
    if not any(map(use.has_rank, use.stepped)):
        # Only a custom op gives steps of no known rank, and only scalars surely fit those.
        use.steps_only_in(*use.stepped)
        if any(use.shape(position) for position in use.present if position not in use.stepped):
            use.shape(use.stepped[0])  # which refuses, with advice
        return use.layout
    known = next(filter(use.has_rank, use.stepped))
    ranks = {
        i: use.rank(known if i in use.stepped and not use.has_rank(i) else i) for i in use.present
    }
    terms = {position: _from_end(rank) for position, rank in ranks.items()}
    return use.through(terms, _from_end(max(ranks.values())))


def _layer_normalization(use: Use) -> Layout:
    require(0 in use.stepped)
    _elementwise(use)
    return use.along(range(use.attribute("axis") % use.rank(), use.rank()))


# ---- Along some axes ----


def _along(axes_of: Callable[[Use], Iterable[int]]) -> Rule:
    """Of an op whose first input alone has steps."""

    def rule(use: Use) -> Layout:
        use.steps_only_in(0)
        return use.along(axes_of(use), removes=use.attribute("keepdims") == 0)

    return rule


def _all_along_axis(use: Use) -> Layout:
    use.steps_only_in(*use.present)
    return use.along([use.attribute("axis")])


def _by_first_axis(*positions: int, never: Sequence[int] = ()) -> Callable[[Use], Layout]:
    """Of an op that treats each item of the first axis of these inputs by itself, if it has none
    of those in `never`."""

    def rule(use: Use) -> Layout:
        use.steps_only_in(*filter(use.has, positions))
        require(use.layout.axes == (0,) and not any(map(use.has, never)))
        return use.layout

    return rule


def _loss(use: Use) -> list[Layout]:
    each = _by_first_axis(0, 1)(use)
    return [each if use.attribute("reduction") == "none" else use.pooled(), each]


def _compressed_axes(use: Use) -> Iterable[int]:
    return range(use.rank()) if use.attribute("axis") is None else [use.attribute("axis")]


def _scaled_axes(use: Use) -> Iterable[int]:
    """Those along which a quantization's scale varies."""
    if use.attribute("block_size"):
        return range(use.rank())
    return [use.attribute("axis")] if use.rank(1) else []


def _sliced_axes(use: Use) -> Iterable[int]:
    return use.numbers(3) if use.has(3) else range(len(use.numbers(1)))


def _padded_axes(use: Use) -> Iterable[int]:
    pads = use.numbers(1)
    axes = use.numbers(3) if use.has(3) else range(len(pads) // 2)
    return [axis for i, axis in enumerate(axes) if any(pads[i :: len(axes)])]


def _resized_axes(use: Use) -> Iterable[int]:
    axes = use.attribute("axes") or range(use.rank())
    if use.has(3) or use.attribute("coordinate_transformation_mode").startswith("tf_"):
        return axes
    return [axis for axis, scale in zip(axes, use.numbers(2), strict=False) if scale != 1]


def _image_axes(use: Use) -> Iterable[int]:
    """It treats each item of its first axis by itself."""
    require(not use.attribute("training_mode"))
    return range(1, use.rank())


def _pooled_axes(use: Use) -> Iterable[int]:
    require(not any(use.node.operation.outputs[1:]))  # MaxPool's indices count from the first item
    return range(2, use.rank())


def _reduce(use: Use) -> Layout:
    use.steps_only_in(0)
    axes = use.numbers(1) if use.has(1) else []
    if not axes:
        return use.layout if use.attribute("noop_with_empty_axes") else use.pooled()
    if len(use.layout.axes) == 1 and len(set(axes)) == use.rank():
        return use.pooled()
    return use.along(axes, removes=not use.attribute("keepdims"))


# ---- Moving axes ----


def _transpose(use: Use) -> Layout:
    axes = range(use.rank())
    return use.through({0: axes}, use.attribute("perm") or axes[::-1])


def _squeeze(use: Use) -> Layout:
    use.steps_only_in(0)
    require(use.has(1) and use.numbers(1))  # with no axes, a batch of 1 would go too
    return use.along(use.numbers(1), removes=True)


def _inserting(use: Use, axes: Sequence[int]) -> Layout:
    rank = use.rank() + len(axes)
    new = {axis % rank for axis in axes}
    return use.through({0: [axis for axis in range(rank) if axis not in new]}, range(rank))


# ---- Looking up ----


def _gather(use: Use) -> Layout:
    require(len(use.stepped) == 1)
    axis = use.attribute("axis") % use.rank()
    data, indices = range(use.rank()), _from_end(use.rank(1))
    return use.through({0: data, 1: indices}, [*data[:axis], *indices, *data[axis + 1 :]])


def _gather_nd(use: Use) -> Layout:
    shared = use.attribute("batch_dims")
    require(use.stepped == ([0, 1] if shared else [1]))
    use.steps_only_in(*use.stepped)
    require(max(use.layout.axes) < (shared or use.rank(1) - 1))
    return use.layout


# ---- Products ----


def _mat_mul(use: Use) -> Layout:
    left, right = use.rank(0), use.rank(1)
    terms = {0: _from_end(left, "mk"[-left:]), 1: _from_end(right, "kn"[:right])}
    return use.through(
        terms, [*_from_end(max(left, right) - 2), *"m"[: left - 1], *"n"[: right - 1]]
    )


def _gemm(use: Use) -> Layout:
    terms = {
        0: "km" if use.attribute("transA") else "mk",
        1: "nk" if use.attribute("transB") else "kn",
    }
    if use.has(2):
        terms[2] = "mn"[2 - use.rank(2) :]
    require(use.rank(0) == 2)
    return use.through(terms, "mn")


def _einsum(use: Use) -> Layout:
    given, arrow, result = use.attribute("equation").replace(" ", "").partition("->")
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))

    def spell(term: str, width: int) -> list[Hashable]:
        before, dots, after = term.partition("...")
        return [*before, *_from_end(width if dots else 0), *after]

    written = given.split(",")
    widths = [use.rank(i) - len(term.replace("...", "")) for i, term in enumerate(written)]
    return use.through(dict(enumerate(map(spell, written, widths))), spell(result, max(widths)))


def _recurrent(use: Use) -> list[Layout]:
    """The steps may be its batch."""
    is_batch_first = use.attribute("layout")
    given, y, state = ("btf", "btdh", "bdh") if is_batch_first else ("tbf", "tdbh", "dbh")
    terms = {0: given, 4: "b", 5: state, 6: state}
    terms = {position: term for position, term in terms.items() if use.has(position)}
    return [use.through(terms, result) for result in (y, state, state)]


_RULES_BY_NAMES: dict[str, Rule] = {
    """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Cos Cosh Elu Erf Exp Floor
    Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu
    Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu
    Bernoulli BitCast Expm1 GeGLU Log1p SwiGLU RandomNormalLike RandomUniformLike
    Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Clip Div Dropout Equal Greater GreaterOrEqual
    Less LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where Xor""": _elementwise,
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare""": _reduce,
    """ArgMax ArgMin Hardmax LogCumSumExp LogSoftmax LpNormalization Pack Softmax Split TopK
    Unpack""": _along(lambda use: [use.attribute("axis")]),
    "AveragePool GlobalAveragePool GlobalLpPool GlobalMaxPool LpPool MaxPool": _along(_pooled_axes),
    """BatchNormalization Conv ConvTranspose DepthToSpace GroupNormalization InstanceNormalization
    LRN SpaceToDepth""": _along(_image_axes),
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss": _loss,
    "Concat GatherElements ScatterElements": _all_along_axis,
    "GRU LSTM RNN": _recurrent,
    "Attention": _by_first_axis(0, 1, 2, 4, 5, 6, never=[3]),
    "CausalConvWithState": _by_first_axis(0, 3),
    "CenterCropPad": _along(lambda use: use.attribute("axes") or range(use.rank())),
    "Compress": _along(_compressed_axes),
    "CastLike": lambda use: use.layouts[0],
    "ConstantOfShape": _size_rules.constant_of_shape,
    "CumProd CumSum": _along(lambda use: use.numbers(1)),
    "DFT": _along(lambda use: [use.numbers(2)[0] if use.has(2) else -2, -1]),
    "DequantizeLinear QuantizeLinear": _along(_scaled_axes),
    "Einsum": _einsum,
    "Expand": _size_rules.expand,
    "Flatten": _size_rules.flatten,
    "Gather": _gather,
    "GatherND": _gather_nd,
    "Gemm": _gemm,
    "GridSample": _by_first_axis(0, 1),
    "LayerNormalization RMSNormalization": _layer_normalization,
    "LinearAttention": _by_first_axis(*range(6)),
    "MeanVarianceNormalization": _along(lambda use: use.attribute("axes") or range(use.rank())),
    "MatMul": _mat_mul,
    "OneHot": lambda use: _inserting(use, [use.attribute("axis")]),
    "Pad": _along(_padded_axes),
    "Reshape": _size_rules.reshape,
    "Resize": _along(_resized_axes),
    "RotaryEmbedding": lambda use: _by_first_axis(*([0, 3] if use.has(3) else range(3)))(use),
    "Shape": _size_rules.shape,
    "Slice": _along(_sliced_axes),
    "Squeeze": _squeeze,
    "STFT": _by_first_axis(0),
    "Tile": _along(lambda use: [axis for axis, n in enumerate(use.numbers(1)) if n != 1]),
    "Transpose": _transpose,
    "Trilu": _along(lambda use: [-2, -1]),
    "Unsqueeze": lambda use: _inserting(use, use.numbers(1)),
}
RULES = {name: rule for names, rule in _RULES_BY_NAMES.items() for name in names.split()}
