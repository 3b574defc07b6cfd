"""Seeded random nodes of each version that opsets 7 to 10 have, against ONNX Runtime."""

import zlib

import numpy as np
import onnxruntime
import pytest
from onnx import defs, parser

from .grad.nn_nodes import NN_MAKERS
from .one_node import WAYS, assert_close, run_model
from .random_nodes import Draw, by_element, ints
from .test_random import ALL_MAKERS

ROUNDS = 10


class EarlyDraw(Draw):
    """No axis is negative before opset 11, and ONNX Runtime has most of these for float32 only."""

    def axis(self, rank):
        return super().axis(rank) % rank

    def axes(self, rank, least=1):
        return [axis % rank for axis in super().axes(rank, least)]

    def shape(self, least_rank=0, empty=True):
        return super().shape(least_rank, empty=False)

    def dtype(self, position=0, **options):
        if "tensor(float)" in self.schema.inputs[position].types:
            return np.dtype(np.float32)
        return super().dtype(position, among=["int32", "int64", "bool"])


def clip(draw):
    return draw.node(draw.tensor(draw.shape()), min=draw.maybe(-1.5), max=draw.maybe(2.0))


def pad(draw):
    x = draw.tensor([size + 2 for size in draw.shape(1)])
    pads = [draw.number(0, 2) for _ in range(2 * x.ndim)]
    return draw.node(
        x, pads=pads, value=draw.maybe(1.5), mode=draw.choice([None, "edge", "reflect"])
    )


def slicing(draw):
    node = ALL_MAKERS["Slice"](draw if draw.opset == 10 else EarlyDraw("Slice", 11, draw.random))
    lists = dict(zip(("starts", "ends", "axes"), node.inputs[1:], strict=False))
    given = {name: items.tolist() for name, items in lists.items() if items is not None}
    return node if draw.opset == 10 else draw.node(node.inputs[0], **given)


def top(draw):
    x = draw.tensor(draw.shape(1))
    axis = draw.axis(x.ndim)
    k = draw.number(1, x.shape[axis])
    return draw.node(x, ints([k]), k=k, axis=axis, output_count=2)


def resize(draw):
    factors = [1, 1.5, 2, 3] + [0.5, 0.6, 0.75] * (draw.op == "Resize")
    scales = [1.0, 1.0, *(float(draw.choice(factors)) for _ in range(2))]
    x = draw.tensor([2, 2, draw.number(4, 9), draw.number(4, 9)])
    return draw.node(x, np.float32(scales), scales=scales, mode=draw.maybe("linear"))


def batch_normalization(draw):
    x, spatial = draw.tensor(draw.shape(3)), draw.number(0, 1)
    shape = x.shape[1:2] if spatial else x.shape[1:]
    return draw.node(x, *(draw.tensor(shape, low=0.5) for _ in range(4)), spatial=spatial)


def alike(draw):
    shape = draw.shape()
    return draw.node(*(draw.tensor(shape) for _ in range(draw.number(1, 3))))


def gemm(draw):
    return draw.node(*map(draw.tensor, [[3, 2], [4, 2], draw.part_of([3, 4])]), transB=1, beta=0.5)


def pool(draw):
    """Without dilations, which ONNX Runtime does not count in the padding of SAME."""
    x = draw.tensor([2, 2, draw.number(3, 8), draw.number(3, 8)])
    flags = {
        name: draw.number(0, 1) for name in ("count_include_pad", "storage_order", "ceil_mode")
    }
    window = {
        "kernel_shape": [2, 3],
        "pads": draw.maybe([1, 0, 0, 2]),
        "strides": draw.maybe([2, 1]),
    }
    return draw.node(x, output_count=draw.number(1, draw.schema.max_output), **window, **flags)


def conv(draw):
    x, w = draw.tensor([2, 4, 5, 6], low=-1, high=1), draw.tensor([4, 2, 3, 2], low=-1, high=1)
    return draw.node(x, w, group=2, strides=draw.maybe([2, 1]), pads=draw.maybe([1, 0, 1, 1]))


def along_an_axis(draw):
    x = draw.tensor(draw.shape(2))
    return draw.node(x, axis=draw.axis(x.ndim))


def one_hot(draw):
    indices = draw.tensor(draw.shape(1), np.int64, 0, 6)
    return draw.node(indices, ints(5), np.float32([2, 3]), axis=draw.axis(indices.ndim + 1))


MAKERS = {
    **ALL_MAKERS,
    **NN_MAKERS,
    **dict.fromkeys(["Max", "Min", "Sum", "Mean"], alike),
    **dict.fromkeys(["Resize", "Upsample"], resize),
    **dict.fromkeys(["AveragePool", "MaxPool"], pool),
    **dict.fromkeys(["Conv", "ConvTranspose"], conv),
    "BatchNormalization": batch_normalization,
    "Clip": clip,
    "Flatten": along_an_axis,
    "Gemm": gemm,
    "OneHot": one_hot,
    "Pad": pad,
    "Scatter": by_element,
    "Slice": slicing,
    "TopK": top,
}


def early_versions():
    """Each op with the first opset, from 7 on, of each version that is gone by opset 11."""
    for op in sorted(MAKERS):
        opsets = [opset for opset in range(7, 12) if defs.has(op, opset)]
        schemas = {defs.get_schema(op, opset).since_version: opset for opset in reversed(opsets)}
        yield from ((op, opset) for opset in sorted(schemas.values())[:-1])


@pytest.mark.parametrize(("op", "opset"), list(early_versions()))
def test_an_early_version_agrees_with_onnx_runtime(op, opset):
    for turn in range(ROUNDS):
        draw = EarlyDraw(op, opset, np.random.default_rng([zlib.crc32(op.encode()), opset, turn]))
        node = MAKERS[op](draw)
        ways = [draw.choice(WAYS) for _ in node.inputs]
        for actual, wanted in zip(node.run(ways), node.run_in_onnx_runtime(), strict=True):
            assert_close(actual, wanted, f"turn {turn}: {ways}")


def test_the_mask_of_an_early_dropout_has_the_type_of_its_data():
    draw = EarlyDraw("Dropout", 7, np.random.default_rng(0))
    _, mask = draw.node(np.float16([1, 2]), output_count=2).run()
    np.testing.assert_array_equal(mask, np.float16([1, 1]), strict=True)


@pytest.mark.parametrize(("batch", "steps"), [(1, 1), (3, 4), (9, 2)])
def test_the_scan_of_opset_8_agrees_with_onnx_runtime(batch, steps):
    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 8]>
        g (float[B, 2] start, float[B, T, 2] x, float[2] w) => (float[B, 2] end, float[B, T, 2] y) {
          end, y = Scan("", start, x, x) <num_scan_inputs = 2, directions = [1, 0],
            body = b (float[2] state, float[2] back, float[2] forth) => (float[2] new, float[2] out)
              { kept = Mul(state, w) new = Add(kept, back) out = Mul(new, forth) }>
        }""").SerializeToString()
    random, shapes = np.random.default_rng(0), {"start": (batch, 2), "x": (batch, steps, 2), "w": 2}
    feeds = {name: random.random(shape, "float32") for name, shape in shapes.items()}
    expected = onnxruntime.InferenceSession(model).run(None, feeds)
    for actual, wanted in zip(run_model(model, feeds, threads=2), expected, strict=True):
        assert_close(actual, wanted, "")
