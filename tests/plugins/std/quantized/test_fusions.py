"""What quantizers put around a layer is fused, and its scaling gives the same bits."""

import re

import numpy as np
import onnx.parser
import ophost
import pytest
from onnx import numpy_helper

from ..one_node import assert_same

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return np.asarray(RANDOM.standard_normal(shape, "float32"))


@pytest.fixture
def fused_ops(cli, tmp_path):
    """Compares a run with one that has no rewrites, and gives what `ophost inspect` says."""

    def run(nodes, tolerance=0, **weights):
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": 13]> g (float[N, 20, 9] x) => (y) {{ {nodes} }}'
        )
        model.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in weights.items())
        onnx.save(model, path := tmp_path / "model.onnx")
        feeds = {"x": normal(3, 20, 9)}
        actual, expected = (ophost.Session(path, rewrites=on).run(feeds) for on in (True, False))
        if tolerance:
            np.testing.assert_allclose(actual["y"], expected["y"], tolerance, tolerance)
        else:
            assert_same(actual["y"], expected["y"])
        return cli("inspect", path).stdout

    return run


@pytest.mark.parametrize(
    ("scale", "bias", "is_fused"),
    [((), (20,), True), ((20,), (20,), True), ((20,), (20, 1), True), ((20, 1), (20,), False)],
)
def test_a_dynamically_quantized_layer(fused_ops, scale, bias, is_fused):
    nodes = """q, s, z = DynamicQuantizeLinear(x)  both = Mul(s, scale)
        p = MatMulInteger(q, w, z, zeros)  f = Cast<to = 1>(p)
        m = Mul(f, both)  y = Add(bias, m)"""
    w, zeros = (RANDOM.integers(-128, 128, shape, "int8") for shape in ((9, 20), 20))
    report = fused_ops(nodes, w=w, zeros=zeros, scale=normal(*scale), bias=normal(*bias))
    assert ("_ScaledMatMulInteger" in report) == is_fused


GELU = "u = Div(t, root)  e = Erf(u)  n = Add(e, one)  g = Mul(t, n)  y = Mul(g, half)"


@pytest.mark.parametrize("scale", [(), (70,)])
@pytest.mark.parametrize("activation", ["y = Relu(t)", "g = Sigmoid(t)  y = Mul(t, g)", GELU])
def test_a_dynamically_quantized_layer_takes_its_activation(fused_ops, scale, activation):
    nodes = f"""q, s, z = DynamicQuantizeLinear(x)  both = Mul(s, scale)
        p = MatMulInteger(q, w, z)  f = Cast<to = 1>(p)
        m = Mul(f, both)  t = Add(bias, m)  {activation}"""
    numbers = {"root": 2**0.5, "one": 1, "half": 0.5}
    weights = {name: np.array(number, "float32") for name, number in numbers.items()}
    weights |= {"w": RANDOM.integers(-128, 128, (9, 70), "int8"), "bias": normal(70)}
    report = fused_ops(nodes, 1e-5, scale=np.asarray(normal(*scale) / 100), **weights)
    assert re.search(r"_ScaledMatMulInteger replaces p, f, m, t, .*y\n", report)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@pytest.mark.parametrize("second", ["scale", "other"])
def test_quantizing_and_dequantizing(fused_ops, dtype, second):
    nodes = f"q = QuantizeLinear(x, scale, zero)  y = DequantizeLinear(q, {second}, zero)"
    scales = {"scale": np.array(0.01, "float32"), "other": np.array(0.02, "float32")}
    report = fused_ops(nodes, zero=np.array(101, dtype), **scales)
    assert ("_QuantizeAndDequantize" in report) == (second == "scale" and dtype != "int16")
