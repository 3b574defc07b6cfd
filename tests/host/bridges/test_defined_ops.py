"""The bridges run and differentiate an op's definition. Gate's kernel adds 1000.

A framework never forgets an op, so each runs in a process of its own.
"""

import os
import subprocess
import sys

import pytest

ONNX_RUNTIME = """
import onnx.parser, onnxruntime, ophost.onnxruntime
options = onnxruntime.SessionOptions()
ophost.onnxruntime.register(options, plugin)
model = onnx.parser.parse_model('''<ir_version: 10, opset_import: ["" : 21, "defined" : 1]>
    g (double[N] x) => (double y) { a = defined.Affine<by = 3.0>(x, x)  b = defined.Gate(a)
                                    y = defined.Total(b) }''')
session = onnxruntime.InferenceSession(model.SerializeToString(), options)
assert session.run(None, {"x": np.float64([1, 2])})[0] == 3**2 + 12**2
"""

# The total of 3 x w, squared where it is positive.
TORCH = """
import torch, ophost.torch
ops = ophost.torch.load_op_library(plugin)
function = lambda x, w: ops.total(ops.gate(ops.affine(x, w, by=3)))
for run in (function, torch.compile(function, backend="aot_eager", fullgraph=True)):
    for dtype, added in [(torch.float32, 2000), (torch.float64, 0)]:
        x = torch.tensor([1, -2], dtype=dtype, requires_grad=True)
        w = torch.tensor([5, 7], dtype=dtype, requires_grad=True)
        y = run(x, w)
        y.backward()
        assert (y.item(), x.grad.tolist(), w.grad.tolist()) == (225 + added, [450, 0], [90, 0])
"""

TENSORFLOW = """
import tensorflow as tf, ophost.tensorflow
ops = ophost.tensorflow.load_op_library(plugin)
def function(x, w):
    with tf.GradientTape() as tape:
        tape.watch(w)
        y = ops.total(ops.gate(ops.affine(x, w, by=3)))
    return y, tape.gradient(y, w)
for run in (function, tf.function(function)):
    y, slope = run(tf.constant([1.0, -2.0]), tf.constant([5.0, 7.0]))
    assert (y.numpy(), slope.numpy().tolist()) == (2225, [90, 0])
"""


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(ONNX_RUNTIME, id="onnxruntime"),
        pytest.param(TORCH, id="torch", marks=pytest.mark.full),
        pytest.param(TENSORFLOW, id="tensorflow", marks=pytest.mark.full),
    ],
)
def test_a_framework_runs_definitions(compile_plugin, root, prefix, script):
    plugin = compile_plugin(root / "tests/host/python/defined.c")
    result = subprocess.run(
        [sys.executable, "-c", f"import numpy as np; plugin = {str(plugin)!r}{script}"],
        env=os.environ | {"PYTHONPATH": str(prefix / "python")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
