"""Bad arguments give an error that names the cause."""

import re

import numpy as np
import ophost
import pytest
from onnx import TensorProto, numpy_helper

from .one_node import Node

X = np.zeros((2, 3), np.float32)
ROW = np.zeros(4, np.float32)
CROP = "tf_crop_and_resize"
ONE_HEAD = {"q_num_heads": 1, "kv_num_heads": 1}
HUGE, LOWEST = 2**62, -(2**63)


def case(message, op, *inputs, output_count=1, opset=None, **attributes):
    node = Node(op, list(inputs), attributes, output_count)
    node.opset = opset or node.opset
    return pytest.param(node, message, id=f"{op}: {message}")


SHAPES = [
    case("cannot be broadcast to", "PRelu", X[0], X),
    case("needs a multiple of 4", "DepthToSpace", np.zeros((1, 6, 1, 1)), blocksize=2),
    case("needs a multiple of 2", "SpaceToDepth", np.zeros((1, 1, 2, 3)), blocksize=2),
    case('"blocksize" is 0', "SpaceToDepth", np.zeros((1, 1, 2, 2)), blocksize=0),
    case('"j" stands for sizes of both 3 and 4', "Einsum", X, ROW, equation="ij,j"),
    case('"i" stands for sizes of both 1 and 4', "Einsum", ROW[None], equation="ii"),
    case("no term for input 1", "Einsum", X, ROW, equation="ij->i"),
    case("more terms than", "Einsum", X, equation="ij,j"),
    case("its term names 3 axes", "Einsum", X, equation="i...jk"),
    case("its term names 1 axes", "Einsum", X, equation="i"),
    case('has "k", but no input does', "Einsum", X, equation="ij->k"),
    case('has "i" twice', "Einsum", X, equation="ij->ii"),
    case('but found "-"', "Einsum", X, equation="ij-"),
    case("two ellipses", "Einsum", X, equation="...i..."),
    case('one of "scales" and "sizes"', "Resize", X),
    case(
        '"not_large", but must',
        "Resize",
        ROW,
        None,
        ROW[:1] + 1,
        keep_aspect_ratio_policy="not_large",
    ),
    case('"round_mode" is "even"', "Cast", ROW, to=TensorProto.INT8, round_mode="even"),
    case('"round_mode" is "even"', "CastLike", ROW, ROW, round_mode="even"),
    case('"activations" is "Tan"', "RNN", *[ROW[:1, None, None]] * 3, activations=["Tanh", "Tan"]),
    case("but has both", "Resize", ROW, None, ROW[:1] + 1, [4]),
    case('"sizes" has 1 elements', "Resize", X, None, None, [4]),
    case('"scales" has 4 elements', "Resize", X, None, ROW + 1),
    case('"scales" holds 0', "Resize", ROW, None, ROW[:1]),
    case("overflows", "Resize", ROW, None, ROW[:1] + 1e30),
    case("cannot be negative", "Resize", ROW, None, None, [-1]),
    case("that axis is empty", "Resize", ROW[:0], None, None, [1]),
    case('must be "nearest"', "Resize", [True], None, None, [2], mode="linear"),
    case('"roi" has 0', "Resize", ROW, None, None, [2], coordinate_transformation_mode=CROP),
    case("crops too much", "ConvTranspose", X[None], X[:, None], pads=[3, 3]),
    case('"X" has 2 channels', "ConvTranspose", X[None], X[None]),
    case('"group" 3 must divide', "ConvTranspose", X[None], X[:, None], group=3),
    case('"output_shape" has 2', "ConvTranspose", X[None], X[:, None], output_shape=[5, 5]),
    case("[2, 3] and [4] cannot be broadcast", "Add", X, ROW),
    case("cannot be broadcast", "Where", [True, False], ROW, ROW),
    case("cannot be broadcast", "Expand", X, [4]),
    case("input 1 has shape [3, 2]", "Concat", X, X.T, axis=0),
    case("may differ only along axis 0", "Concat", X, ROW, axis=0),
    case("do not fit the shape [4]", "Reshape", X, [4]),
    case("do not fit the shape [-1, 4]", "Reshape", X, [-1, 4]),
    case("do not fit the shape [0, -1]", "Reshape", X[:0], [0, -1], allowzero=1),
    case("-1 more than once", "Reshape", X, [-1, -1]),
    case("copies axis 2", "Reshape", X, [2, 3, 0]),
    case("must be a vector", "Reshape", X, [[6]]),
    case("whose size is not 1", "Squeeze", X, [0]),
    case("needs one for each axis", "Tile", X, [2]),
    case('"perm" has 1 axes', "Transpose", X, perm=[0]),
    case('"ends" has 2 elements', "Slice", X, [0], [1, 1]),
    case('"starts" has 3 elements', "Slice", X, [0] * 3, [1] * 3),
    case("add up to 3", "Split", ROW, [1, 2], output_count=2),
    case("has 2 sizes, but the node has 3", "Split", ROW, [2, 2], output_count=3),
    case("does not divide into 3", "Split", ROW, output_count=3, opset=13),
    case("does not divide into 4", "Split", np.zeros(5), num_outputs=4, output_count=4),
    case('"num_outputs" is 0', "Split", ROW, num_outputs=0),
    case("needs 4", "Pad", X, [1, 1]),
    case("crops more than axis 0", "Pad", ROW, [-3, -2]),
    case("has none to repeat", "Pad", ROW[:0], [1, 1], mode="edge"),
    case("needs rank 2 or more", "Trilu", ROW),
    case('"min" has shape [4], but must be a scalar', "Clip", X, ROW),
    case('"limit" has shape [0], but must be a scalar', "Range", ROW[0], ROW[:0], ROW[0]),
    case('"axis" has shape [0], but must be a scalar', "CumSum", X, np.zeros(0, int)),
    case("ranks must be the same", "GatherElements", X, [0]),
    case("larger only along", "GatherElements", X, [[0] * 4]),
    case("more indices than there are axes", "GatherND", X, [[0, 0, 0]]),
    case('"batch_dims" must be', "GatherND", X, [[0]], batch_dims=-1),
    case('first "batch_dims" sizes', "GatherND", X, [[0]], batch_dims=1),
    case('"updates" has shape [4]', "ScatterND", X, [[0]], ROW),
    case('"updates"', "ScatterElements", ROW, [0], ROW),
    case("no elements along", "ArgMax", X[:0]),
    case("must have one element", "ConstantOfShape", [1], value=numpy_helper.from_array(ROW)),
]

HEADS, LONGER = np.zeros((1, 2, 3, 4), np.float32), np.zeros((1, 2, 5, 4), np.float32)
SIGNAL, BOXES = np.zeros((1, 8, 1), np.float32), np.zeros((1, 1, 4), np.float32)
LAYERS = [
    case("needs a multiple of the 2", "Attention", HEADS[:, :1], HEADS, HEADS),
    case("keys and the values must be the same", "Attention", HEADS, HEADS, LONGER),
    case('needs a "q_num_heads"', "Attention", *[HEADS[0]] * 3),
    case('"attn_mask" has shape [3, 4]', "Attention", *[HEADS] * 3, HEADS[0, 0]),
    case("go together", "Attention", *[HEADS] * 3, None, HEADS),
    case("half the turned width", "RotaryEmbedding", HEADS, *[HEADS[:, 0, :, :1]] * 2),
    case("are given as for", "LinearAttention", *[HEADS[0]] * 3, **ONE_HEAD, output_count=2),
    case('"scale" has shape [4]', "RMSNormalization", X, ROW),
    case('multiple of "num_groups"', "GroupNormalization", X, X[0], X[0], num_groups=2),
    case('"target"', "NegativeLogLikelihoodLoss", X, [0]),
    case("out of range", "SoftmaxCrossEntropyLoss", X, [0, 3]),
    case('"size" is -1', "HannWindow", np.int64(-1)),
    case("1 for real numbers or 2", "DFT", X),
    case("names the last axis", "DFT", SIGNAL, None, np.int64(-1)),
    case('"frame_step" is 0', "STFT", SIGNAL, np.int64(0)),
    case("but needs from 1 to the signal's 8", "STFT", SIGNAL, np.int64(1), None, np.int64(9)),
    case("at most half of", "MelWeightMatrix", 4, 16, 8000, np.float32(0), np.float32(7000)),
    case("must be from 0 to 1", "NonMaxSuppression", BOXES, BOXES[..., :1], [1], np.float32(2)),
    case('"batch_indices" holds 1', "RoiAlign", HEADS, BOXES[0], [1]),
    case("must be finite", "RoiAlign", HEADS, BOXES[0] + np.nan, [0]),
    case("a coordinate for each", "GridSample", HEADS, HEADS),
    case("a code must be below 4", "Pack", np.uint8([4]), bits=2),
    case("5 codes take 2 words", "Unpack", np.uint8([4]), np.int64(5), bits=2),
    case("needs a finite log-probability", "Multinomial", X - np.inf),
    case("not as wide as float32", "BitCast", X, to=TensorProto.INT64),
]

AXES = [
    case("names axis 2, but rank 2 has axes -2 to 1", "Concat", X, axis=2),
    case("names axis -3", "Gather", X, 0, axis=-3),
    case("a scalar has no axes", "Gather", ROW[0], 0),
    case("names axis 3", "Flatten", X, axis=3),
    case("names axis 2", "CumSum", X, 2),
    case("names axis 3", "OneHot", [0], 2, [0, 1], axis=3),
    case("names axis", "ReduceSum", X, [-HUGE + 1]),
    case("names axis", "Transpose", X, perm=[0, LOWEST]),
    case("names axis 1 twice", "ReduceSum", X, [1, -1]),
    case("names axis 0 twice", "Transpose", X, perm=[0, 0]),
    case("names axis 0 twice", "Unsqueeze", X, [0, 0]),
    case("names axis 0 twice", "Slice", X, [0, 0], [1, 1], [0, 0]),
    case("names axis 5", "Pad", X, [1, 1], None, [5]),
]

VALUES = [
    case("holds 2, which is out of range for axis 0", "Gather", X, [0, 2]),
    case("holds -4, which is out of range for axis 1", "Gather", X, np.int32(-4), axis=1),
    case("out of range", "Gather", [1, 2], [LOWEST]),
    case("out of range", "Gather", X[:0], 0),
    case("out of range", "GatherElements", ROW, [4]),
    case("out of range for axis 1", "GatherND", X, [1, 3]),
    case("out of range", "ScatterElements", ROW, [-5], ROW[:1]),
    case("out of range", "ScatterND", ROW, [[HUGE]], ROW[:1]),
    case('"K" is 4', "TopK", X, [4], output_count=2),
    case('"K" is -1', "TopK", X, [-1], output_count=2),
    case('integer division by zero: element 1 of "B"', "Div", [1, 2], [1, 0]),
    case("integer division by zero", "Mod", np.uint8(1), np.uint8(0)),
    case("integer division by zero", "Mod", np.int32(1), np.int32(0), fmod=1),
    case('"steps" holds 0', "Slice", ROW, [0], [1], [0], [0]),
    case('"delta" is 0', "Range", 0, 1, 0),
    case('"delta" is 0', "Range", 0.0, 1.0, 0.0),
    case("NaN", "Range", 0.0, np.nan, 1.0),
    case('is "12 cats", which is not a number', "Cast", ["1", "12 cats"], to=TensorProto.INT32),
    case('is "", which is not a number', "Cast", [""], to=TensorProto.FLOAT),
]

SIZES = [
    case("cannot be negative", "Reshape", X, [-2, -3]),
    case("cannot be negative", "ConstantOfShape", [-HUGE + 1]),
    case("cannot be negative", "Expand", X, [-1, 3]),
    case("cannot be negative", "Tile", ROW, [-1]),
    case("cannot be negative", "Split", ROW, [5, -1], output_count=2),
    case("cannot be negative", "OneHot", [0], -HUGE, [0, 1]),
    case("overflows", "ConstantOfShape", [HUGE, 4]),
    case("overflows", "ConstantOfShape", [HUGE, 0, HUGE]),
    case("overflows", "Expand", X, [HUGE, 2, 3]),
    case("overflows", "Reshape", X, [HUGE, 4]),
    case("overflows", "Tile", ROW, [HUGE]),
    case("overflows", "Pad", ROW, [HUGE, HUGE]),
    case("overflows", "Pad", ROW, [-HUGE // 2, -HUGE // 2 + 1]),
    case("overflows", "Split", ROW, [HUGE, HUGE], output_count=2),
    case("overflows", "OneHot", [0, 1], HUGE, [0, 1]),
    case("overflows", "Range", LOWEST, HUGE, 1),
    case("overflows", "Range", 0.0, np.inf, 1.0),
    case("rank 33", "Reshape", ROW[:1], [1] * 33),
    case("rank 33", "Unsqueeze", X, list(range(31))),
    case("rank 33", "Gather", X, np.zeros([1] * 32, int)),
    case("has 65 elements", "ReduceSum", X, [0] * 65),
]

MODES = [
    case('"training_mode" is true', "Dropout", X, None, True),
    case("float8e5m2, which is not supported", "Cast", X, to=TensorProto.FLOAT8E5M2),
    case("not the number of an ONNX type", "Cast", X, to=99),
    case('must be "none" or "tanh"', "Gelu", X, approximate="fast"),
    case('"mode" is "mirror"', "Pad", ROW, [1, 1], mode="mirror"),
    case('"reduction" is "sum"', "ScatterND", ROW, [[0]], ROW[:1], reduction="sum"),
    case("not defined for string", "ScatterND", ["a"], [[0]], ["b"], reduction="add"),
    case('"fmod" is 2', "Mod", X, X, fmod=2),
    case("exactly one attribute", "Constant"),
    case("exactly one attribute", "Constant", value_int=1, value_float=1.0),
    case("int64", "Sqrt", [4]),
]


@pytest.mark.parametrize("way", ["constant", "names", "nothing"])
@pytest.mark.parametrize(("node", "message"), SHAPES + LAYERS + AXES + VALUES + SIZES + MODES)
def test_bad_arguments_are_named_however_late_they_are_known(node, message, way):
    with pytest.raises(ophost.Error, match=re.escape(message)):
        node.run([way] * len(node.inputs))


@pytest.mark.parametrize(("node", "message"), MODES)
def test_a_mode_or_type_is_refused_when_the_session_is_created(node, message):
    model, _ = node.model(["nothing"] + ["constant"] * 2)
    with pytest.raises(ophost.Error, match=re.escape(message)):
        ophost.Session(model.SerializeToString())


def test_a_session_works_after_a_bad_index():
    model, _ = Node("Gather", [[10, 20], [0]]).model(["constant", "sizes"])
    with ophost.Session(model.SerializeToString()) as session:
        with pytest.raises(ophost.Error, match="out of range"):
            session.run({"in1": np.array([2])})
        assert session.run({"in1": np.array([1])})["out0"].tolist() == [20]
