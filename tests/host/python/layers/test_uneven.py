"""On sequences of different lengths, an op agrees with one sequence at a time, or is refused."""

import numpy as np
import ophost
import pytest
from ophost.layers import Function, squared_error

SIZE = 4  # of each axis of a step, and the number of all steps, so that wrong axes fit too
STD = ophost.load_op_library("std")
RANDOM = np.random.default_rng(0)
TABLE = RANDOM.uniform(1, 2, (SIZE,) * 5).astype(np.float32)
BATCHES = [
    [RANDOM.uniform(0, SIZE, (length, SIZE, SIZE)).astype(np.float32) for length in lengths]
    for lengths in ((3, 1), (2, 2))
]


def table(rank):
    return TABLE[(0,) * (5 - rank)].copy()


def along(x, axis, value, others):
    """A list with an item for each axis of `x`."""
    return [value if each == axis % len(x.shape) else others for each in range(len(x.shape))]


def varying(x, axis):
    """A constant that differs along that axis of `x`."""
    return table(1).reshape(along(x, axis, SIZE, 1))


def whole(x):
    return STD.cast(x, to=7)


def flag(x):
    return STD.greater(x, 2)


def letters(x, axis, replacement):
    return "".join(
        new or old
        for new, old in zip(along(x, axis, replacement, ""), "abcd"[: len(x.shape)], strict=True)
    )


def moved(x, axis, to):
    order = list(range(len(x.shape)))
    order[axis], order[to] = order[to], order[axis]
    return STD.transpose(x, perm=order)


def recurrent(gates):
    def use(op, x, axis):
        weights = np.tile(table(2) / 9, (1, gates, 1))
        x = x[..., 0] if len(x.shape) > 3 else x
        y = op(x, weights, weights, hidden_size=SIZE, layout=axis % 2)
        return STD.squeeze(y, [1 + axis % 2])

    return use


def window(x):
    return [2] * (len(x.shape) - 2)


# For some ops, uses that may depend on an axis. Any other op gets `x` for each input that it needs.
USES = {
    "Add Sub Mul Div Pow Max Min Sum Mean Equal Less Greater LessOrEqual GreaterOrEqual PRelu": [
        lambda op, x, axis: op(x, varying(x, axis)),
        lambda op, x, axis: op(x, STD.reduce_max(x, [axis], keepdims=0)),
    ],
    "And Or Xor": [lambda op, x, axis: op(flag(x), varying(x, axis) > 1.5)],
    "BitwiseAnd BitwiseOr BitwiseXor": [lambda op, x, axis: op(whole(x), whole(varying(x, axis)))],
    "BitwiseNot": [lambda op, x, axis: op(whole(x))],
    "BitShift": [lambda op, x, axis: op(whole(x), whole(varying(x, axis)), direction="LEFT")],
    "Asin Acos Atanh": [lambda op, x, axis: op(x / SIZE)],
    "Acosh": [lambda op, x, axis: op(x + 1)],
    "Not": [lambda op, x, axis: op(flag(x))],
    "Mod": [lambda op, x, axis: op(x, varying(x, axis), fmod=1)],
    "Where": [lambda op, x, axis: op(varying(x, axis) > 1.5, x, -x)],
    "Cast BitCast": [lambda op, x, axis: op(x, to=6)],
    "CastLike": [lambda op, x, axis: x + op(axis, x), lambda op, x, axis: op(x, np.int32(0))],
    "Softmax LogSoftmax ArgMax ArgMin LogCumSumExp Hardmax LpNormalization": [
        lambda op, x, axis: op(x, axis=axis)
    ],
    """ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMin ReduceMean ReduceProd ReduceSum
    ReduceSumSquare ReduceLogSum""": [
        lambda op, x, axis: op(x, [axis], keepdims=axis % 2),
        lambda op, x, axis: op(x, STD.neg.node([-axis])),
    ],
    "CumSum CumProd": [
        lambda op, x, axis: op(x, axis),
        lambda op, x, axis: op(x, STD.neg.node(-axis)),
    ],
    "DFT": [lambda op, x, axis: op(x[..., :2], None, axis)],
    "STFT": [lambda op, x, axis: op(moved(x, axis, 1)[..., :1], 1, None, 2)],
    "GridSample": [lambda op, x, axis: op(x, moved(x, axis, 1)[..., :1] / SIZE)],
    "Bernoulli": [lambda op, x, axis: op(STD.cast(flag(x), to=1))],
    "RandomNormalLike": [lambda op, x, axis: x + op(x, mean=1.0, scale=0.0)],
    "RandomUniformLike": [lambda op, x, axis: x + op(x, low=1.0, high=1.0)],
    "TopK": [lambda op, x, axis: op(x, [1], axis=axis)[0]],
    "LayerNormalization": [
        lambda op, x, axis: op(x, table(1), axis=axis),
        lambda op, x, axis: op(x, varying(x, axis)),
    ],
    "Concat": [lambda op, x, axis: op(x, -x, axis=axis)],
    "Split": [lambda op, x, axis: op(x, axis=axis, num_outputs=2, outputs=2)[1]],
    "Slice": [
        lambda op, x, axis: op(x, [-1], [-9], [axis], [-1]),
        lambda op, x, axis: op(x, along(x, axis, 1, 0), along(x, axis, 9, 9)),
    ],
    "Pad": [
        lambda op, x, axis: op(x, along(x, axis, 1, 0) + along(x, axis, -1, 0)),
        lambda op, x, axis: op(x, [1, -1], None, [axis], mode="edge"),
    ],
    "Tile": [lambda op, x, axis: op(x, along(x, axis, 2, 1))],
    "Trilu": [lambda op, x, axis: moved(op(moved(x, axis, -1)), axis, -1)],
    "Transpose": [lambda op, x, axis: moved(x, axis, -1), lambda op, x, axis: op(op(x))],
    "Unsqueeze": [lambda op, x, axis: op(x, [axis])],
    "Squeeze": [
        lambda op, x, axis: op(STD.unsqueeze(x, [axis]), [axis]),
        lambda op, x, axis: op(STD.unsqueeze(x, [axis])),
    ],
    "Reshape": [
        lambda op, x, axis: op(x, [0] * (axis % 4) + [-1]),
        lambda op, x, axis: op(STD.softmax(op(x, [-1, 2 ** (axis % 4 + 2)])), STD.shape(x)),
        lambda op, x, axis: op(moved(x, axis, -1), STD.shape(x)),
    ],
    "Flatten": [lambda op, x, axis: STD.reshape(STD.softmax(op(x, axis=axis)), STD.shape(x))],
    "Shape": [lambda op, x, axis: x / STD.cast(op(x)[axis], to=1), lambda op, x, axis: op(x)],
    "Size": [lambda op, x, axis: x / STD.cast(op(x), to=1)],
    "Range": [lambda op, x, axis: op(0, STD.shape(x)[axis], 1) + whole(x)],
    "Expand": [
        lambda op, x, axis: op(varying(x, axis), STD.shape(x)),
        lambda op, x, axis: op(STD.unsqueeze(x, [-1]), [*along(x, axis, SIZE, 1), 2]),
    ],
    "ConstantOfShape": [lambda op, x, axis: op(STD.shape(x, end=axis or 9), value=table(1)[:1])],
    "Constant": [lambda op, x, axis: x + op.node(value=varying(x, axis))],
    "Gather": [
        lambda op, x, axis: op(x, [0, 0], axis=axis),
        lambda op, x, axis: op(table(2), whole(x), axis=axis % 2),
        lambda op, x, axis: op(x, whole(x[..., 0]) * 0, axis=axis),
    ],
    "GatherElements": [
        lambda op, x, axis: op(x, whole(x) * 0, axis=axis),
        lambda op, x, axis: op(table(len(x.shape)), whole(x), axis=axis),
    ],
    "GatherND": [
        lambda op, x, axis: op(x, whole(x[..., :1]) * 0, batch_dims=axis % 3),
        lambda op, x, axis: op(table(2), whole(x[..., :2])),
    ],
    "ScatterElements": [lambda op, x, axis: op(x, whole(x) * 0, x, axis=axis, reduction="add")],
    "ScatterND": [lambda op, x, axis: op(x, [[0] * len(x.shape)], [9])],
    "OneHot": [lambda op, x, axis: op(whole(x), SIZE, [0.0, 1], axis=axis)],
    "MatMul": [
        lambda op, x, axis: op(x, table(axis % 4 + 1)),
        lambda op, x, axis: op(table(axis % 4 + 1), x),
        lambda op, x, axis: op(x, moved(x, axis, -1)),
        lambda op, x, axis: op(table(2), x[..., 0]),
    ],
    "Gemm": [
        lambda op, x, axis: STD.reshape(
            op(STD.reshape(x, [-1, SIZE**2]), np.tile(table(2), (4, 4)), transA=axis % 2),
            STD.shape(x),
        )
    ],
    "Einsum": [
        lambda op, x, axis: op(
            x, table(2), equation=f"{letters(x, axis, 'y')},yz->{letters(x, axis, 'z')}"
        ),
        lambda op, x, axis: op(
            x,
            x,
            equation=f"{letters(x, axis, 'y')},{letters(x, axis, 'z')}->{letters(x, axis, 'z')}",
        ),
        lambda op, x, axis: op(x, varying(x, axis), equation="...y,...y"),
    ],
    "Conv ConvTranspose": [lambda op, x, axis: op(x, table(len(x.shape))[:, :, :2])],
    "AveragePool LpPool MaxPool": [lambda op, x, axis: op(x, kernel_shape=window(x))],
    "BatchNormalization": [lambda op, x, axis: op(x, *table(2), training_mode=axis % 2)],
    "InstanceNormalization": [lambda op, x, axis: op(x, *table(2)[:2])],
    "DepthToSpace SpaceToDepth": [
        lambda op, x, axis: op(STD.concat(*[STD.unsqueeze(x, [-1])] * 2, axis=-1), blocksize=2),
        lambda op, x, axis: op(x, blocksize=2),
    ],
    "Resize": [
        lambda op, x, axis: op(x, None, along(x, axis, 2, 1), mode="linear"),
        lambda op, x, axis: op(x, None, None, [SIZE], axes=[axis]),
    ],
    "Attention": [lambda op, x, axis: op(*[moved(x, axis, -2)] * 3, q_num_heads=1, kv_num_heads=1)],
    "LinearAttention": [
        lambda op, x, axis: op(
            *[moved(x, axis, 1)] * 3, q_num_heads=1, kv_num_heads=1, update_rule="linear"
        )[0]
    ],
    "RotaryEmbedding": [lambda op, x, axis: op(x, x[..., :2], x[..., 2:], num_heads=1)],
    "CausalConvWithState": [lambda op, x, axis: op(moved(x, axis, -1), table(3)[:, :1])[0]],
    "RMSNormalization": [
        lambda op, x, axis: op(x, table(1), axis=axis),
        lambda op, x, axis: op(x, varying(x, axis)),
    ],
    "GroupNormalization": [lambda op, x, axis: op(x, *table(2)[:2], num_groups=2)],
    "LRN": [lambda op, x, axis: op(x, size=3, alpha=1.0)],
    "MeanVarianceNormalization": [
        lambda op, x, axis: op(x, axes=[axis]),
        lambda op, x, axis: op(x, axes=[]),
    ],
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss": [
        lambda op, x, axis: op(x, whole(x[..., 0]), reduction=["none", "sum"][axis % 2])
    ],
    "CenterCropPad": [lambda op, x, axis: op(x, [2], axes=[axis])],
    "Compress": [lambda op, x, axis: op(x, [False, True], axis=axis)],
    "QuantizeLinear": [
        lambda op, x, axis: op(x, np.float32(0.5)),
        lambda op, x, axis: op(x, table(1), axis=axis),
    ],
    "DequantizeLinear": [
        lambda op, x, axis: op(STD.cast(x, to=2), np.float32(0.5)),
        lambda op, x, axis: op(STD.cast(x, to=2), table(1), axis=axis),
    ],
    "Pack": [lambda op, x, axis: op(STD.cast(x, to=2), bits=2, axis=axis)],
    "Unpack": [lambda op, x, axis: op(STD.cast(x, to=2), 2 * SIZE, bits=4, axis=axis)],
    "RNN": [recurrent(1)],
    "GRU": [recurrent(3)],
    "LSTM": [recurrent(4)],
}
USES = {name: uses for names, uses in USES.items() for name in names.split()}
NEVER = set(
    """AffineGrid BlackmanWindow ConvInteger DynamicQuantizeLinear EyeLike GroupedMatMul
    HammingWindow HannWindow MatMulInteger MelWeightMatrix Multinomial NonMaxSuppression
    NonZero QLinearConv QLinearMatMul RandomNormal RandomUniform RoiAlign Scatter ScatterND
    Size Unique Upsample""".split()  # noqa: SIM905
)


def on_every_input(op, x, axis):
    required = [p for p in op.__signature__.parameters.values() if p.default is p.empty]
    return op(*(x for each in required if each.kind != each.KEYWORD_ONLY))


def agrees(function, close):
    """Whether the function is accepted. If so, it must agree."""
    layer = Function(function)
    for sequences in BATCHES:
        try:
            results = layer(sequences)
        except ophost.Error:
            return False
        close(results, [layer(each[None])[0] for each in sequences], 1e-4)
    return True


@pytest.mark.parametrize("op", list(STD), ids=lambda op: op.__name__)
def test_each_standard_op_agrees_or_is_refused(op, close):
    name = repr(op).removeprefix("<op ").partition("(")[0].partition("<")[0]
    is_private = "." in name or name.startswith("_")
    accepted = []
    for use in USES.get(name, [on_every_input]):
        for axis in (0, 1, 2, -1) if name in USES else [0]:

            def function(x, use=use, axis=axis):
                return use(op, x, axis)

            accepted.append(agrees(function, close))
            if axis != 2 and not is_private:
                accepted.append(agrees(lambda x, f=function: ophost.map_fn(f, x), close))
    assert any(accepted) != (is_private or name in NEVER)


def test_steps_are_followed_to_other_axes_and_back(close):
    def swapped(function):
        return lambda x: moved(function(moved(x, 1, 3)), 1, 3)

    assert agrees(swapped(lambda x: STD.softmax(x, axis=1)), close)
    assert agrees(swapped(lambda x: STD.conv(x, table(4)[:, :, :1, :1])), close) is False
    assert agrees(swapped(STD.softmax), close) is False


def test_a_scan_over_something_else_may_carry_the_steps(close):
    def stack(x):
        return ophost.scan(lambda h, w: STD.tanh(h @ w), [x], [table(3)])

    assert agrees(stack, close)
    assert not agrees(lambda x: ophost.map_fn(lambda w: x @ w, table(3)), close)
    assert not agrees(lambda x: ophost.map_fn(lambda one: one + STD.reduce_max(x, [0]), x), close)


def test_a_loss_is_over_all_the_real_steps_however_they_are_laid_out(close):
    def flat(x):
        return STD.reduce_mean(STD.reshape(x, [-1, SIZE**2]))

    for sequences in BATCHES:
        mean = np.concatenate(sequences).mean()
        close(Function(flat)(sequences).item(), mean)
        close(
            squared_error(sequences, [0 * x for x in sequences]),
            np.mean(np.concatenate(sequences) ** 2),
        )


@pytest.mark.parametrize(
    ("result", "function", "is_accepted"),
    [
        ("[B, T, F]", lambda x: x.sum(-1), True),
        ("[?, ?, F]", lambda x: x.sum(-1), True),
        ("[T, B, F]", lambda x: x.sum(-1).swapaxes(0, 1), False),
        ("[B, F]", lambda x: x.sum((1, 3)), False),
        ("[B, T, T]", lambda x: x[..., 0, 0, None] * x[:, None, :, 0, 0], False),
        ("[?]", np.ravel, False),
    ],
)
def test_a_custom_op_is_trusted_unless_its_shapes_show_mixing(result, function, is_accepted, close):
    op = ophost.op(f"Custom(x: float32[B, T, F, G]) -> (y: float32{result})")(function)
    assert agrees(op, close) == is_accepted


def test_a_refusal_says_what_would_help():
    def unshaped(x):
        return STD.softmax(ophost.py_func(np.negative, [x], "float32"))

    with pytest.raises(ophost.Error, match="Softmax may work along .* with set_shape"):
        Function(unshaped)(BATCHES[0])
    with pytest.raises(ophost.Error, match="give it a constant"):
        Function(lambda x: STD.cum_sum(x, STD.neg.node(1)))(BATCHES[0])
