"""What is inferred before a run, and what is refused."""

import json
import re

import numpy as np
import ophost
import pytest

IMAGE = "float[N, 3, 8, 8] a"
LAYER = "float[T, N, 5] a, float[1, 8, 5] b, float[1, 8, 2] c"


def model_text(inputs, call, outputs="y", opset=22):
    header = f'<ir_version: 10, opset_import: ["": {opset}]>'
    return f"{header} g ({inputs}) => (y) {{ {outputs} = {call} }}"


@pytest.fixture
def model(tmp_path):
    def write(*arguments, **options):
        path = tmp_path / "model.onnxtxt"
        path.write_text(model_text(*arguments, **options))
        return path

    return write


@pytest.mark.parametrize(
    ("inputs", "call", "expected"),
    [
        ("float[N, 1, T, 4] a, float[H, 4, S] b", "MatMul(a, b)", "[N, H, T, S]"),
        ("float[K] a, float[N, K, 3] b", "MatMul(a, b)", "[N, 3]"),
        ("float[] a, float[2, 3] b", "MatMul(a, b)", "[...]"),
        ("float[4, N] a, float[M, 4] b", "Gemm<transA = 1, transB = 1>(a, b)", "[N, M]"),
        ("float[N, 3, H, 9] a, float[F, 3, 3, 3] b", "Conv(a, b)", "[N, F, ?, 7]"),
        ("float[N, 3, H] a, float[8, 3, 3] b", "Conv<pads = [1, 1]>(a, b)", "[N, 8, H]"),
        ("float[N, 3, 9] a, float[] b", "Conv<kernel_shape = [3]>(a, b)", "[N, ?, 7]"),
        ("float[] a, float[8, 3, 3] b", "Conv(a, b)", "[?, ?, ?]"),
        (
            "float[N, C, H] a",
            'MaxPool<kernel_shape = [3], auto_pad = "SAME_UPPER">(a)',
            "[N, C, H]",
        ),
        ("float[] a", "AveragePool<kernel_shape = [2, 2]>(a)", "[?, ?, ?, ?]"),
        ("float[N, C, H, W] a", "GlobalAveragePool(a)", "[N, C, 1, 1]"),
        ("float[N, T, 4] a, float[4] b", "LayerNormalization(a, b)", "[N, T, 4]"),
        ("float[N, 4, H, 5] a, float[4, 3, 2, 2] b", "ConvTranspose(a, b)", "[N, 3, ?, 6]"),
        (
            "float[N, T, 4] a, float[1, S, K] b",
            'Einsum<equation = "bik,bjk->bij">(a, b)',
            "[N, T, S]",
        ),
        ("float[N, 3, H] a, int64[1] b", 'Resize<axes = [-1]>(a, "", "", b)', "[N, 3, ?]"),
        ("float[N, 8, H, 3] a", "DepthToSpace<blocksize = 2>(a)", "[N, 2, ?, 6]"),
        (LAYER, "LSTM(a, b, c)", "[T, 1, N, 2]"),
        (LAYER, "LSTM<layout = 1>(a, b, c)", "[T, N, 1, 2]"),
        ("float[] a, float[] b, float[] c", "GRU<hidden_size = 7>(a, b, c)", "[?, 1, ?, 7]"),
    ],
)
def test_names_and_unknowns_pass_through(cli, model, inputs, call, expected):
    report = json.loads(cli("inspect", model(inputs, call), "--json").stdout)
    assert report["outputs"][0]["type"] == "float32" + expected


@pytest.mark.parametrize(
    ("inputs", "call", "message"),
    [
        ("float[N, 3] a, float[4, 2] b", "MatMul(a, b)", "inner dimensions, 3 and 4, must be"),
        ("float a, float[4, 2] b", "MatMul(a, b)", '"A" is a scalar'),
        ("float[2, 3, 4] a, float[3, 4, 2] b", "MatMul(a, b)", "cannot be broadcast"),
        ("int8[2, 2] a", "MatMul(a, a)", "int8"),
        ("float[2, 2] a, float[3] c", "Gemm(a, a, c)", '"C" has shape [3], which cannot be'),
        (f"{IMAGE}, float[4, 2, 3, 3] b", "Conv(a, b)", '"X" has 3 channels'),
        (f"{IMAGE}, float[4, 1, 3, 3] b", "Conv<group = 3>(a, b)", '"group" 3 must divide'),
        (f"{IMAGE}, float[4, 3, 3, 3] b", "Conv<group = 0>(a, b)", '"group" is 0'),
        (f"{IMAGE}, float[4, 3, 3] b", "Conv(a, b)", "ranks must be equal"),
        (f"{IMAGE}, float[4, 3, 0, 3] b", "Conv(a, b)", '"W" has 0 on axis 2'),
        (f"{IMAGE}, float[4, 3, 9, 3] b", "Conv(a, b)", "the window spans 9 on axis 2"),
        (f"{IMAGE}, float[4, 3, 3, 3] b, float[5] c", "Conv(a, b, c)", '"B" has 5 elements'),
        (f"{IMAGE}, float[4, 3, 3, 3] b", "Conv<kernel_shape = [3, 2]>(a, b)", '"W" has 3'),
        (IMAGE, "MaxPool<kernel_shape = [2]>(a)", '"kernel_shape" has 1 values, but needs 2'),
        (IMAGE, "MaxPool<kernel_shape = [2, 2], strides = [1, 0]>(a)", '"strides" holds 0'),
        (IMAGE, "MaxPool<kernel_shape = [2, 2], pads = [0, 0, -1, 0]>(a)", '"pads" holds -1'),
        (IMAGE, "MaxPool<kernel_shape = [2, 9223372036854775807]>(a)", "must be from 1 to"),
        (IMAGE, 'MaxPool<kernel_shape = [2, 2], auto_pad = "SAME">(a)', '"SAME_UPPER"'),
        (
            IMAGE,
            'MaxPool<kernel_shape = [2, 2], auto_pad = "VALID", pads = [1, 1, 1, 1]>(a)',
            "give one of them",
        ),
        ("float[2, 3] a", "AveragePool<kernel_shape = [2]>(a)", "a spatial axis"),
        (f"{IMAGE}, float[4] b", "BatchNormalization(a, b, b, b, b)", "has 3 channels"),
        (
            f"{IMAGE}, float[3] b",
            "BatchNormalization<training_mode = 1>(a, b, b, b, b)",
            '"training_mode" is not supported',
        ),
        (f"{IMAGE}, float[7] b", "LayerNormalization(a, b)", '"Scale" has shape [7]'),
        (f"{IMAGE}, float[8] b", "LayerNormalization<stash_type = 16>(a, b)", '"stash_type"'),
        (IMAGE, "Softmax<axis = 4>(a)", "names axis 4"),
        (LAYER, "GRU(a, b, c)", '"R" has shape [1, 8, 2], but must be [1, 6, 2]'),
        (LAYER, "LSTM<hidden_size = 3>(a, b, c)", "must be [1, 12, 3]"),
        (LAYER, "LSTM<hidden_size = -3>(a, b, c)", "cannot be negative"),
        (LAYER, 'LSTM<direction = "bidirectional">(a, b, c)', "must be [2, 8, 2]"),
        (LAYER, 'LSTM<direction = "up">(a, b, c)', '"direction" is "up"'),
        (LAYER, 'LSTM<activations = ["Tanh"]>(a, b, c)', "needs 3 for each direction"),
        (LAYER, 'LSTM<activations = ["Tanh", "Tan", "Tanh"]>(a, b, c)', '"Tan", but must be'),
        (LAYER, "LSTM<clip = -1.0>(a, b, c)", '"clip" is -1'),
        (LAYER, "LSTM<layout = 2>(a, b, c)", '"layout" is 2'),
        (f"{LAYER}, float[1, 8] d", "LSTM(a, b, c, d)", '"B" has shape [1, 8]'),
    ],
)
def test_a_bad_node_is_refused_when_the_session_is_created(model, inputs, call, message):
    with pytest.raises(ophost.Error, match=re.escape(message)):
        ophost.Session(model(inputs, call))


def test_training_outputs_of_old_batch_normalization_are_refused(model):
    call = "BatchNormalization(a, b, b, b, b)"
    with pytest.raises(ophost.Error, match="training mode"):
        ophost.Session(model(f"{IMAGE}, float[3] b", call, outputs="y, m, v, n, w", opset=11))


@pytest.mark.parametrize("length", [-1, 4])
def test_a_sequence_length_out_of_range_is_an_error(node, draw, length):
    x, weights = draw.tensor([3, 1, 2]), draw.tensor([1, 2, 2])
    layer = node("RNN", 22, [x, weights, weights, None, np.array([length], "int32")])
    with pytest.raises(ophost.Error, match=f'"sequence_lens" holds {length} .* has 3 steps'):
        layer.in_ophost()
