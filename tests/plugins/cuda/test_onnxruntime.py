"""The example's CUDA kernel in ONNX Runtime's CUDA provider. tests/host/bridges/test_interfaces.py
shows the same on a mock device."""

import json

import numpy as np
import onnx.parser
import pytest

pytestmark = pytest.mark.usefixtures("needs_gpu")

MODEL = """<ir_version: 10, opset_import: ["": 21, "cube": 1]>
    g (float[N] x) => (float[N] y) { a = Neg(x) b = cube.Cube(a) y = Neg(b) }"""


def test_a_node_between_two_of_the_providers_runs_there_with_no_copy(cube_so, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("needs the package onnxruntime-gpu")
    import ophost.onnxruntime

    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    ophost.onnxruntime.register(options, cube_so)
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, providers=["CUDAExecutionProvider"])
    for size in (1 << 22, 3, 0):
        x = np.arange(size, dtype=np.float32) % 100
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], x * x * x)
    with open(session.end_profiling()) as file:
        nodes = [event["args"] for event in json.load(file) if event["cat"] == "Node"]
    ran = {(node["op_name"], node["provider"]) for node in nodes if "provider" in node}
    assert ran == {("Neg", "CUDAExecutionProvider"), ("Cube", "CUDAExecutionProvider")}
