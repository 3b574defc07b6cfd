"""Conv, MatMul and Gemm, fused with the nodes after them."""

import json

import numpy as np
import onnx
import onnxruntime
import ophost
import pytest

ACTIVATIONS = [
    "y = Identity(s)",
    "y = Relu(s)",
    "lo = Constant<value_float = -0.5>() hi = Constant<value_float = 1.0>() y = Clip(s, lo, hi)",
    "y = LeakyRelu<alpha = 0.3>(s)",
    "y = Sigmoid(s)",
    "y = HardSigmoid<alpha = 0.25>(s)",
    "y = HardSwish(s)",
    "gate = Sigmoid(s) y = Mul(gate, s)",
    "y = Gelu(s)",
    'y = Gelu<approximate = "tanh">(s)',
]
NORMALIZATION = "BatchNormalization<epsilon = 0.01, momentum = 0.99>(c, scale, shift, mean, var)"


def model_of(nodes, feeds, constants):
    """The sizes of the feeds are not known until the run."""
    inputs = ", ".join(f"float[{','.join('?' * x.ndim)}] {name}" for name, x in feeds.items())
    text = f'<ir_version: 10, opset_import: ["": 21]> g ({inputs}) => (float[] y) {{ {nodes} }}'
    model = onnx.parser.parse_model(text)
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name)
        for name, value in constants.items()
        if name in used
    )
    return model.SerializeToString()


def check(nodes, feeds, constants):
    model = model_of(nodes, feeds, constants)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    (expected,) = onnxruntime.InferenceSession(model, options).run(None, feeds)
    with ophost.Session(model, threads=2) as session:
        ours = session.run(feeds)["y"]
    case = f"{nodes} { {name: x.shape for name, x in (feeds | constants).items()} }"
    np.testing.assert_allclose(ours, expected, 1e-4, 1e-4, err_msg=case, strict=True)


def conv_constants(draw, weights):
    filters = weights[:1]
    vectors = {name: draw.tensor(filters) for name in ("b", "scale", "shift", "mean")}
    return vectors | {
        "w": draw.tensor(weights, scale=np.prod(weights[1:]) ** -0.5),
        "var": np.abs(draw.tensor(filters)) + 0.5,
        "factor": draw.tensor(draw.one_of([], [1], [*filters, 1, 1], [1, *filters, 1, 1])),
    }


@pytest.mark.parametrize(
    ("attributes", "channels", "weights"),
    [
        ("", 700, [20, 700, 1, 1]),
        ("<pads = [1, 1, 1, 1]>", 16, [20, 16, 3, 3]),
        ("<pads = [1, 1, 1, 1], group = 2>", 6, [20, 3, 3, 3]),
        ("<pads = [2, 2, 2, 2], group = 20>", 20, [20, 1, 5, 5]),
        ("<pads = [6, 6, 6, 6], dilations = [6, 6]>", 100, [20, 100, 3, 3]),
    ],
    ids=["pointwise", "Winograd", "grouped", "depthwise", "dilated"],
)
def test_each_kind_of_conv_takes_each_epilogue(draw, attributes, channels, weights):
    scalings = [f"n = {NORMALIZATION} p = Mul(factor, n)", f"p = {NORMALIZATION}"]
    scalings += ["p = Mul(c, factor)", "p = Identity(c)", "p = Identity(c)"]
    whole = [2, 20, 11, 15]
    for activation in 3 * ACTIVATIONS:
        nodes = [f"c = Conv{attributes}(x, w{draw.one_of('', ', b')})", draw.one_of(*scalings)]
        nodes += [draw.one_of("s = Add(p, z)", "s = Add(z, p)", "s = Identity(p)"), activation]
        addend = draw.one_of(whole, whole, [20, 1, 1], [1], [15], [2, 20, 1, 1], [2, *whole])
        feeds = {"x": draw.tensor([2, channels, 11, 15]), "z": draw.tensor(addend)}
        check(" ".join(nodes), feeds, conv_constants(draw, weights))


@pytest.mark.parametrize("factor", [[15], [2, 20, 11, 15], [3, 1, 1, 1, 1]])
def test_a_mul_that_is_not_by_channel_gives_the_same_result(draw, factor):
    constants = {"w": draw.tensor([20, 3, 1, 1]), "factor": draw.tensor(factor)}
    feeds = {"x": draw.tensor([2, 3, 11, 15])}
    check("c = Conv(x, w) s = Mul(c, factor) y = Relu(s)", feeds, constants)
    check("c = Conv(x, w) s = Mul(c, factor) y = Add(s, factor)", feeds, constants)


def test_products_take_each_epilogue(draw):
    for activation in 10 * ACTIVATIONS:
        rows, depth, columns = draw.one_of(1, 5, 40), draw.one_of(3, 400), draw.one_of(1, 19, 130)
        batch = draw.one_of([], [2])
        whole, w = [*batch, rows, columns], draw.tensor([depth, columns], scale=depth**-0.5)
        products = ["p = MatMul(x, w)", "m = MatMul(x, w) p = Add(b, m)"]
        products += [] if batch else ["p = Gemm(x, w, b)", "p = Gemm<transB = 1>(x, t, b)"]
        nodes = [draw.one_of(*products), draw.one_of("s = Add(p, z)", "s = Identity(p)")]
        addend = draw.one_of(whole, whole, [columns], [rows, 1], [1], [3, *whole])
        feeds = {"x": draw.tensor([*batch, rows, depth]), "z": draw.tensor(addend)}
        bias = draw.tensor(draw.one_of([columns], [columns], [rows, columns], [rows, 1]))
        check(" ".join([*nodes, activation]), feeds, {"w": w, "t": w.T.copy(), "b": bias})


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("steps", "op"),
    [
        (f"c = Conv(x, w, b) p = {NORMALIZATION} s = Add(x, p)", "_FusedConv"),
        ("p = MatMul(x, matrix) s = Add(p, b)", "_FusedMatMul"),
    ],
)
def test_the_nodes_run_as_one(cli, tmp_path, draw, steps, op, activation):
    feeds = {"x": draw.tensor([1, 4, 4, 4])}
    constants = conv_constants(draw, [4, 4, 1, 1]) | {"matrix": draw.tensor([4, 4])}
    (tmp_path / "model.onnx").write_bytes(model_of(f"{steps} {activation}", feeds, constants))
    np.save(tmp_path / "x.npy", feeds["x"])
    arguments = [tmp_path / "model.onnx", "-i", f"x={tmp_path / 'x.npy'}", "--runs", "1", "--json"]
    ran = [row["op"] for row in json.loads(cli("bench", *arguments).stdout)["ops"]]
    assert [name for name in ran if name != "Identity"] == [op]


def test_an_infinite_factor_scales_the_whole_sum():
    feeds = {"x": np.float32([[[1, -3]]]), "factor": np.float32([[np.inf], [2]])}
    constants = {"w": np.float32([[[1]], [[1]]]), "b": np.float32([2, 2])}
    check("c = Conv(x, w, b) y = Mul(c, factor)", feeds, constants)
