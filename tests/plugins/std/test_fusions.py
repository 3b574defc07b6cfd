"""The standard ops that replace nodes: what they match, and that they give those nodes' results."""

import itertools
import json
import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import ophost
import pytest

RANDOM = np.random.default_rng(0)
NUMBERS = {
    "zero": 0.0,
    "half": 0.5,
    "one": 1.0,
    "two": 2.0,
    "three": 3.0,
    "six": 6.0,
    "root2": 2**0.5,
    "cubic": 0.044715,
    "slope": (2 / np.pi) ** 0.5,
    "tiny": 1e-3,
}


def normal(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def model_of(nodes, feeds, opset=17, named=True):
    """Sizes other than 1 are names, or else each is a size of its own."""

    def declare(name, array):
        dims = [f"n{size}" if size != 1 else "1" for size in array.shape]
        element = {"float32": "float", "bool": "bool"}[array.dtype.name]
        sizes = ", ".join(dims if named else "?" * array.ndim)
        return f"{element}[{sizes}] {name}" if array.ndim else f"{element} {name}"

    inputs = ", ".join(itertools.starmap(declare, feeds.items()))
    constants = ", ".join(f"float {name} = {{{value}}}" for name, value in NUMBERS.items())
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}]> g ({inputs}) => (float[] y) <{constants}>'
        f"{{ {nodes} }}"
    ).SerializeToString()


@pytest.fixture
def rewrites(cli, tmp_path):
    def find(model):
        (tmp_path / "model.onnx").write_bytes(model)
        listed = json.loads(cli("inspect", tmp_path / "model.onnx", "--json").stdout)["rewrites"]
        return [rewrite["op"] for rewrite in listed]

    return find


def assert_as_in_onnx_runtime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(model, options).run(None, feeds)[0]
    for threads in (1, 3):
        actual = ophost.Session(model, threads=threads).run(feeds)["y"]
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)


TANH = "m = Mul(cubic, c)  n = Add(x, m)  u = Mul(slope, n)  t = Tanh(u)  s = Add(one, t) "
MEAN_SQUARE = "v = ReduceMean<axes = [-1]>(q)  e = Add(v, tiny)  r = Sqrt(e) "
CENTRED = f"m = ReduceMean<axes = [2]>(x)  d = Sub(x, m)  q = Pow(d, two)  {MEAN_SQUARE}"
FORMS = [
    ("Gelu", "u = Div(x, root2)  t = Erf(u)  s = Add(t, one)  p = Mul(x, s)  y = Mul(p, half)"),
    ("Gelu", "h = Mul(x, half)  u = Div(x, root2)  t = Erf(u)  s = Add(one, t)  y = Mul(h, s)"),
    ("Gelu", f"c = Pow(x, three) {TANH} h = Mul(half, x)  y = Mul(h, s)"),
    ("Gelu", f"q = Mul(x, x)  c = Mul(x, q) {TANH} h = Mul(half, s)  y = Mul(x, h)"),
    ("_Silu", "s = Sigmoid(x)  y = Mul(s, x)"),
    ("HardSwish", "s = HardSigmoid<alpha = 0.16666667>(x)  y = Mul(x, s)"),
    ("HardSwish", "s = Add(x, three)  c = Clip(s, zero, six)  p = Mul(x, c)  y = Div(p, six)"),
    ("_LayerNorm", f"{CENTRED} n = Div(d, r)  p = Mul(n, w)  y = Add(p, b)"),
    ("_LayerNorm", f"{CENTRED} y = Div(d, r)"),
    ("_RmsNorm", f"q = Pow(x, two) {MEAN_SQUARE} i = Div(one, r)  n = Mul(x, i)  y = Mul(w, n)"),
    ("_RmsNorm", f"q = Mul(x, x) {MEAN_SQUARE} i = Reciprocal(r)  n = Mul(i, x)  y = Mul(n, w)"),
    (None, "s = Sigmoid(x)  y = Mul(s, w)"),
    (None, "s = HardSigmoid(x)  y = Mul(x, s)"),
    (None, "u = Div(x, two)  t = Erf(u)  s = Add(t, one)  p = Mul(x, s)  y = Mul(p, half)"),
]


@pytest.mark.parametrize(("op", "nodes"), FORMS)
@pytest.mark.parametrize("opset", [11, 17])
def test_a_spelt_out_form_is_replaced(rewrites, op, nodes, opset):
    feeds = {"x": 3 * normal(2, 3, 37), "w": normal(37), "b": normal(37)}
    model = model_of(nodes, feeds, opset)
    assert rewrites(model) == ([op] if op else [])
    assert_as_in_onnx_runtime(model, feeds)


ATTENTION = (
    "s = MatMul(q, k)  d = Div(s, three)  m = Add(d, mask)  p = Softmax(m)  y = MatMul(p, v)"
)
SHAPES = [
    ((2, 3, 50, 16), (2, 3, 16, 70), (2, 3, 70, 24), (2, 1, 1, 70)),
    ((2, 101, 130), (130, 333), (1, 333, 80), (101, 333)),
    ((4, 1, 64), (4, 64, 200), (4, 200, 64), (200,)),
    ((1, 8), (8, 9), (3, 9, 5), (2, 1, 7, 9)),  # the mask gives the rows and a batch
    ((7, 8), (8, 1), (9, 5), (7, 9)),  # and the keys
    ((7, 8), (8, 9), (9, 5), (7, 1)),
    ((7, 8), (8, 9), (9, 5), ()),
    ((0, 7, 8), (8, 9), (9, 5), (9,)),
]


def attention_feeds(shapes):
    return {
        name: normal(*shape) for name, shape in zip(["q", "k", "v", "mask"], shapes, strict=True)
    }


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_attention_broadcasts_as_its_nodes_do(rewrites, shapes):
    feeds = attention_feeds(shapes)
    model = model_of(ATTENTION, feeds, named=False)
    assert rewrites(model) == ["_Attention"]
    assert_as_in_onnx_runtime(model, feeds)


@pytest.mark.parametrize("level", ["plain", "avx2"])
def test_the_other_vector_levels_give_the_same(level):
    chosen = "broadcasts_as or hidden_rows or (spelt_out and 17 and Norm)"
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", chosen],
        env=os.environ | {"OPHOST_STD_SIMD": level},
        check=True,
    )


@pytest.mark.parametrize("guard", ["p = Identity(w)", "nan = IsNaN(w)  p = Where(nan, zero, w)"])
def test_hidden_rows_and_nans_come_out_as_without_rewrites(rewrites, guard):
    feeds = attention_feeds([(9, 8), (8, 20), (20, 5), (9, 20)])
    feeds["mask"][0], feeds["mask"][1, 3:], feeds["mask"][2] = -np.inf, -np.inf, -3e38
    feeds["mask"][3, 5], feeds["mask"][4, 19] = np.nan, np.inf
    scores = "a = Mul(q, half)  b = Mul(k, three)  s = MatMul(a, b)  m = Add(s, mask)"
    model = model_of(f"{scores}  w = Softmax(m)  {guard}  y = MatMul(p, v)", feeds)
    assert rewrites(model) == ["_Attention"]
    fused, plain = (ophost.Session(model, rewrites=on).run(feeds)["y"] for on in (True, False))
    assert np.isnan(plain).any() == ("IsNaN" not in guard)
    np.testing.assert_allclose(fused, plain, rtol=1e-4, atol=1e-5)


def test_a_softmax_over_other_axes_is_left_alone(rewrites):
    feeds = attention_feeds(SHAPES[0])
    for opset, axis, expected in [(11, 3, ["_Attention"]), (11, 2, []), (13, 2, [])]:
        nodes = ATTENTION.replace("Softmax", f"Softmax<axis = {axis}>")
        assert [op for op in rewrites(model_of(nodes, feeds, opset)) if "Att" in op] == expected


@pytest.mark.parametrize("node", ["Attention(q, k, v)", "Attention<is_causal = 1>(q, k, v, mask)"])
@pytest.mark.parametrize("length", [2, 40])
def test_the_op_attention_runs_on_the_fused_kernel(rewrites, node, length):
    feeds = {"q": normal(3, 4, length, 16), "k": normal(3, 2, 40, 16), "v": normal(3, 2, 40, 8)}
    feeds["mask"] = RANDOM.random((3, 4, length, 40)) < 0.8
    feeds["mask"][..., 0] = True
    model = onnx.load_from_string(model_of(f"y = {node}", feeds, 23))
    for value in model.graph.input[:2]:
        value.type.tensor_type.shape.dim[3].dim_value = 16
    assert rewrites(model.SerializeToString()) == ["_Attention"]
    assert_as_in_onnx_runtime(model.SerializeToString(), feeds)


def test_the_op_rms_normalization_runs_on_the_fused_kernel(rewrites):
    feeds = {"x": normal(5, 70), "w": normal(70)}
    model = model_of("y = RMSNormalization(x, w)", feeds, 23)
    assert rewrites(model) == ["_RmsNorm"]
    assert_as_in_onnx_runtime(model, feeds)


OWN_SIGMOID = """
#include <ophost/plugin.h>

static oph_code threes(oph_call *call) {
    const oph_tensor *y = oph_output(call, 0);
    for (int64_t i = 0; i < oph_count(y); i++) oph_f32(y)[i] = 3;
    return OPH_OK;
}
static const oph_kernel kernel = {
    .size = sizeof kernel, .op = ".Sigmoid", .dtype = OPH_FLOAT32, .compute = threes};
static const oph_kernel *const kernels[] = {&kernel, NULL};
static const oph_plugin plugin = {.size = sizeof plugin, .domain = "own", .kernels = kernels};
const oph_plugin *oph_plugin_entry(const oph_api *api) { return &plugin; }
"""


def test_a_users_kernel_for_a_standard_op_is_not_fused_away(cli, compile_plugin, tmp_path):
    (tmp_path / "own.c").write_text(OWN_SIGMOID)
    model = tmp_path / "model.onnx"
    model.write_bytes(model_of("s = Sigmoid(x)  y = Mul(s, x)", {"x": normal(2)}))
    result = cli("run", model, "-p", compile_plugin(tmp_path / "own.c"), "-i", "x=[1, 2]")
    assert result.stdout == "y: float32[2] = [3.0, 6.0]\n"
