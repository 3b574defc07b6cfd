"""Random nodes of the ops that the host runs by their definitions, and of their kin."""

import numpy as np
from onnx import TensorProto

from .random_nodes import DTYPES, NUMBERS, ints

DEFINED_MAKERS = {}
WIDE = ["float", "double"]


def maker(ops):
    def register(function):
        DEFINED_MAKERS.update(dict.fromkeys(ops.split(), function))
        return function

    return register


def packed(x):
    """From [batch, heads, length, width] to [batch, length, heads * width]."""
    return x.transpose(0, 2, 1, 3).reshape(len(x), x.shape[2], -1)


@maker("Attention")
def attention(draw):
    batch, kv_heads, queries, keys, width, value_width = map(int, draw.random.integers(1, 5, 6))
    heads, dtype = kv_heads * draw.number(1, 3), draw.dtype(among=WIDE)
    past = draw.maybe(draw.number(1, 4))

    def tensors(length, *heads_and_widths):
        return [draw.tensor([batch, n, length, w], dtype, -1, 1) for n, w in heads_and_widths]

    cached = (kv_heads, width), (kv_heads, value_width)
    given = tensors(queries, (heads, width)) + tensors(keys, *cached)
    attributes = {
        "is_causal": draw.number(0, 1),
        "scale": draw.maybe(0.75),
        "softcap": draw.maybe(0.5),
        "qk_matmul_output_mode": draw.choice([0, 1, 3]),  # in 2, ONNX Runtime has no infinities
        "left_window_size": draw.maybe(draw.number(0, 2)),
        "right_window_size": draw.maybe(draw.number(0, 2)),
    }
    if draw.number(0, 1):
        given = list(map(packed, given))
        attributes |= {"q_num_heads": heads, "kv_num_heads": kv_heads}
    length = keys + (past or 0)
    length = draw.choice([length, length, draw.number(1, length) if draw.opset > 23 else length])
    mask_shape = [*draw.part_of([batch, heads]), queries, length]
    mask = draw.maybe(draw.tensor(mask_shape, draw.choice([dtype, bool])))
    counts = None if past else draw.maybe(draw.tensor([batch], np.int64, 0, keys))
    pasts = tensors(past, *cached) if past else [None, None]
    # ONNX Runtime needs the present after a past, and refuses it after counts.
    output_count = draw.choice([3 if past else 1, 4 if counts is None else 1])
    return draw.node(*given, mask, *pasts, counts, output_count=output_count, **attributes)


@maker("RotaryEmbedding")
def rotary(draw):
    batch, heads, length, pairs = map(int, draw.random.integers(1, 5, 4))
    turned = draw.maybe(2 * draw.number(1, pairs))
    x = draw.tensor([batch, heads, length, 2 * pairs], np.float32)
    positions = draw.maybe(draw.tensor([batch, length], np.int64, 0, 6))
    shape = [*([batch, length] if positions is None else [7]), turned // 2 if turned else pairs]
    caches = [draw.tensor(shape, x.dtype, -1, 1) for _ in range(2)]
    return draw.node(
        draw.choice([x, packed(x)]),
        *caches,
        positions,
        num_heads=heads,
        rotary_embedding_dim=turned,
        interleaved=draw.number(0, 1),
    )


@maker("LinearAttention")
def linear_attention(draw):
    batch, length, heads, key_width, value_width = map(int, draw.random.integers(1, 4, 5))
    sharers = draw.number(1, 2)
    v_heads = draw.maybe(heads * sharers) if draw.opset >= 29 else None
    q_heads, states = (heads, v_heads) if v_heads else (heads * sharers, heads)
    rule = draw.choice(["linear", "gated", "delta", "gated_delta"])

    def tokens(width, low=-1, high=1):
        return draw.tensor([batch, length, width], np.float32, low, high)

    return draw.node(
        *map(tokens, [q_heads * key_width, heads * key_width, states * value_width]),
        draw.maybe(draw.tensor([batch, states, key_width, value_width], np.float32)),
        tokens(states * draw.choice([1, key_width]), high=0) if "gated" in rule else None,
        tokens(draw.choice([1, states]), low=0) if "delta" in rule else None,
        output_count=draw.schema.max_output,
        q_num_heads=q_heads,
        kv_num_heads=heads,
        v_num_heads=v_heads,
        update_rule=rule,
        scale=draw.maybe(0.5),
    )


@maker("CausalConvWithState")
def causal_conv(draw):
    batch, channels, length, taps = draw.random.integers(1, 6, 4)
    dilation = draw.number(1, 3) if draw.opset >= 29 else 1
    shapes = [batch, channels, length], [channels, 1, taps], [channels]
    x, weight, bias = (draw.tensor(shape, np.float32) for shape in shapes)
    past = draw.tensor([batch, channels, (taps - 1) * dilation], np.float32)
    attributes = {"dilation": dilation, "activation": draw.choice([None, "silu", "swish"])}
    return draw.node(x, weight, draw.maybe(bias), draw.maybe(past), output_count=2, **attributes)


@maker("GroupedMatMul")
def grouped(draw):
    rows, depth, columns, groups = draw.random.integers(1, 6, 4)
    dtype, is_flipped = draw.dtype(among=WIDE), draw.number(0, 1)
    weights = draw.tensor([groups, *[depth, columns][:: 1 - 2 * is_flipped]], dtype)
    indices = draw.tensor([rows, draw.number(0, 3)], draw.dtype(2), 0, groups - 1)
    bias = draw.maybe(draw.tensor([groups, columns], dtype))
    return draw.node(draw.tensor([rows, depth], dtype), weights, indices, bias, transB=is_flipped)


@maker("GeGLU SwiGLU")
def gated(draw):
    a = draw.tensor(draw.shape(1))
    b = draw.tensor(a.shape, a.dtype)
    return draw.node(a, b, approximate=draw.maybe("tanh"), alpha=draw.maybe(0.5))


@maker("RMSNormalization")
def rms(draw):
    x = draw.tensor(draw.shape(1, empty=False), draw.dtype(among=WIDE))
    axis = draw.axis(x.ndim)
    scale = draw.tensor(x.shape[axis:], x.dtype)
    return draw.node(x, scale, axis=axis, epsilon=draw.maybe(0.25))


@maker("GroupNormalization")
def by_group(draw):
    groups, size = draw.number(1, 3), draw.number(1, 3)
    x = draw.tensor([2, groups * size, *draw.shape(1, empty=False)[:2]], np.float32)
    scale, bias = (draw.tensor([x.shape[1] if draw.opset > 18 else groups], x.dtype) for _ in "sb")
    return draw.node(x, scale, bias, num_groups=groups, epsilon=0.25)


@maker("LRN")
def local_response(draw):
    x = draw.tensor(draw.random.integers(1, 8, 4), np.float32)
    numbers = {name: draw.maybe(draw.random.uniform(0.5, 2)) for name in ("alpha", "beta", "bias")}
    return draw.node(x, size=draw.choice([1, 3, 5, 9]), **numbers)


@maker("LpNormalization Hardmax")
def along_an_axis(draw):
    x = np.round(draw.tensor(draw.shape(2, empty=False), np.float32))
    return draw.node(x, axis=draw.axis(x.ndim), p=draw.number(1, 2))


@maker("MeanVarianceNormalization")
def standardizing(draw):
    x = draw.tensor(draw.random.integers(4, 7, 4), np.float32)
    axes = draw.maybe([axis % 4 for axis in draw.axes(4, least=2)])
    return draw.node(x, axes=axes, epsilon=draw.maybe(0.5))


@maker("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(draw):
    batch, classes, *rest = draw.random.integers(2, 5, draw.number(2, 4))
    scores = draw.tensor([batch, classes, *rest], draw.dtype(among=WIDE))
    targets = draw.tensor([batch, *rest], draw.dtype(1), 0, classes - 1)
    ignored = draw.choice([None, -100, 9])
    if ignored:
        targets.flat[1] = ignored
    return draw.node(
        scores,
        targets,
        draw.maybe(draw.tensor([classes], scores.dtype, 1, 2)),
        output_count=draw.number(1, draw.schema.max_output),
        ignore_index=ignored,
        reduction=draw.choice([None, "none", "sum"]),
    )


@maker("Celu ThresholdedRelu Shrink")
def activation(draw):
    numbers = {name: draw.maybe(draw.choice([0.5, 1.0, 2.0])) for name in ("alpha", "lambd")}
    x = draw.tensor(draw.shape(1), draw.dtype(among=NUMBERS[:7]))
    return draw.node(x, bias=draw.maybe(1.0), **numbers)


@maker("ReduceLogSum")
def log_sum(draw):
    x = draw.tensor(draw.shape(1, empty=False), draw.dtype(among=WIDE), low=0.1)
    return draw.with_axes(x, draw.maybe(draw.axes(x.ndim)), keepdims=draw.number(0, 1))


@maker("LpPool GlobalLpPool")
def pooled_norm(draw):
    kernel = [draw.number(1, 3) for _ in range(draw.number(1, 3))]
    return draw.node(
        draw.tensor([2, 2, *(2 * taps + draw.number(0, 4) for taps in kernel)], np.float32),
        p=draw.number(1, 3),
        kernel_shape=kernel,
        pads=draw.maybe([draw.number(0, taps - 1) for taps in 2 * kernel]),
        strides=draw.maybe([draw.number(1, 3) for _ in kernel]),
        dilations=draw.maybe([draw.number(1, 2) for _ in kernel]),
        ceil_mode=draw.number(0, 1),
    )


@maker("HannWindow HammingWindow BlackmanWindow")
def window(draw):
    size = ints(draw.number(2, 40), draw.dtype())
    return draw.node(size, periodic=draw.number(0, 1), alpha=draw.maybe(0.6), beta=draw.maybe(0.4))


@maker("AffineGrid")
def affine(draw):
    sizes = draw.random.integers(2, 6, draw.number(4, 5))
    theta = draw.tensor([sizes[0], len(sizes) - 2, len(sizes) - 1], np.float32)
    return draw.node(theta, ints(sizes), align_corners=draw.number(0, 1))


@maker("EyeLike")
def eye(draw):
    x = draw.tensor(draw.random.integers(1, 6, 2), draw.dtype(among=[*WIDE, "int32", "int64"]))
    return draw.node(x, k=draw.number(-6, 6), dtype=draw.maybe(TensorProto.DOUBLE))


@maker("CenterCropPad")
def centring(draw):
    x = draw.tensor(draw.shape(1, empty=False), draw.dtype(among=[*WIDE, "int32", "uint8"]))
    axes = draw.maybe(draw.axes(x.ndim))
    return draw.node(x, draw.tensor([len(axes or x.shape)], np.int64, 1, 8), axes=axes)


@maker("Compress")
def compressing(draw):
    x = draw.tensor(draw.shape(1, empty=False), draw.dtype(among=DTYPES))
    axis = draw.maybe(draw.axis(x.ndim))
    length = draw.number(1, x.size if axis is None else x.shape[axis])
    return draw.node(x, draw.tensor([length], bool), axis=axis)


@maker("Pack Unpack")
def packing(draw):
    bits, radix = draw.number(1, 8), draw.choice([2, 3, 10, 200])
    coding = draw.choice([{"bits": bits}, {"radix": radix, "group_size": draw.number(1, 8)}])
    codes = draw.tensor(draw.shape(1), np.uint8, 0, coding.get("radix", 2**bits) - 1)
    coding["axis"] = draw.axis(codes.ndim)
    word = draw.choice([TensorProto.UINT8, TensorProto.UINT32])
    node = type(draw)("Pack", draw.opset, draw.random).node(codes, output_type=word, **coding)
    if draw.op == "Pack":
        return node
    return draw.node(*node.run_in_reference(), ints(codes.shape[coding["axis"]]), **coding)
