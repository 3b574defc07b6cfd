"""Uses isolated plugins in one framework. Usage: isolated.py FRAMEWORK RISKY_SO HALVE_SO"""

import pickle
import sys
from pathlib import Path

import numpy as np
import ophost
import pytest

framework, risky_so, halve_so = sys.argv[1:]
NONE, SEGV, MALLOC_MUCH = 0, 1, 11
LIMITED = ophost.WorkerOptions(memory_limit=64 << 20)
CRASH = "risky.so died of SIGSEGV .* in risky.Risk"


def check_calls(bridge, risk, crashed, lost):
    """`risk` calls that op on [3, 6]. The others are the framework's exceptions."""
    ops = bridge.load_op_library(risky_so, isolated=True)
    loaded, changed = ops.load(start=5), ops.load()
    assert [int(ops.add_one(changed)), int(ops.tick()), int(ops.tick())] == [1, 1, 2]
    assert [resource.description for resource in bridge.ledger()] == ["at 5", "at 1"]
    with pytest.raises(crashed, match=CRASH):
        risk(SEGV)
    assert np.asarray(risk(NONE)).tolist() == [1, 2]
    assert int(ops.read(loaded)) == 5
    with pytest.raises(lost, match="worker died"):
        ops.read(changed)
    with pytest.raises(lost, match=r"worker died.*reset_states\(\)"):
        ops.tick()
    bridge.reset_states()
    assert [int(ops.tick()), int(ops.tick())] == [1, 2]
    with pytest.raises(Exception, match="malloc gave NULL"):
        risk(MALLOC_MUCH)
    for plugin in (risky_so, "risky"):
        with pytest.raises(ophost.Error, match="already loaded with isolation"):
            bridge.load_op_library(plugin)
    with pytest.raises(ophost.Error, match="already isolated"):
        bridge.load_op_library(risky_so, isolated=ophost.WorkerOptions(memory_limit=1 << 30))


def in_torch():
    import torch

    ops = ophost.torch.load_op_library(risky_so, isolated=LIMITED)
    example = ophost.torch.load_op_library(halve_so, isolated=True)
    assert pickle.loads(pickle.dumps(example)) is example
    x = torch.tensor([3.0, 6.0])
    check_calls(ophost.torch, lambda risk: ops.risk(risk, x), RuntimeError, RuntimeError)

    options = {"backend": "aot_eager", "fullgraph": True}
    compiled = torch.compile(lambda risk, x: ops.risk(risk, x) + 1, **options)
    with pytest.raises(RuntimeError, match=CRASH):
        compiled(torch.tensor(SEGV), x)
    assert compiled(torch.tensor(NONE), x).tolist() == [2, 3]
    for halve in (example.halve, torch.compile(lambda x: example.halve(x), **options)):
        leaf = x.clone().requires_grad_()
        halve(leaf).sum().backward()
        assert leaf.grad.tolist() == [0.5, 0.5]


def in_tensorflow():
    import tensorflow as tf

    ops = ophost.tensorflow.load_op_library(risky_so, isolated=LIMITED)
    example = ophost.tensorflow.load_op_library(halve_so, isolated=True)
    x = tf.Variable([3.0, 6.0])
    errors = tf.errors.InternalError, tf.errors.FailedPreconditionError
    check_calls(ophost.tensorflow, lambda risk: ops.risk(risk, x), *errors)

    traced = tf.function(lambda risk: ops.risk(risk, x), autograph=False)
    with pytest.raises(tf.errors.InternalError, match=CRASH):
        traced(tf.constant(SEGV, tf.int64))
    assert traced(tf.constant(NONE, tf.int64)).numpy().tolist() == [1, 2]
    with tf.GradientTape() as tape:
        y = example.halve(x)
    assert tape.gradient(y, x).numpy().tolist() == [0.5, 0.5]


def in_jax():
    import jax

    jax.config.update("jax_platforms", "cpu")
    ops = ophost.jax.load_op_library(risky_so, isolated=LIMITED)
    example = ophost.jax.load_op_library(halve_so, isolated=True)
    assert pickle.loads(pickle.dumps(example)) is example
    x, failure = jax.numpy.array([3.0, 6.0]), jax.errors.JaxRuntimeError
    compiled = jax.jit(ops.risk)
    check_calls(ophost.jax, lambda risk: compiled(risk, x).block_until_ready(), failure, failure)
    assert jax.grad(lambda x: example.halve(x).sum())(x).tolist() == [0.5, 0.5]


def in_onnxruntime():
    import onnx.parser
    import onnxruntime
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail

    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "risky": 1, "example": 1]>
        g (int64 risk, float[N] x) => (float[N] y, int64 number) {
            third = risky.Risk(risk, x)
            y = example.Halve(third)
            handle = risky.Load<start = 5>()
            number = risky.Read(handle)
        }""").SerializeToString()

    def as_from_c(*switches):
        options = onnxruntime.SessionOptions()
        for key, plugin, switch in zip(("", ".1"), (risky_so, halve_so), switches, strict=True):
            options.add_session_config_entry(f"ophost.plugin{key}", plugin)
            options.add_session_config_entry(f"ophost.plugin{key}.isolated", switch)
        options.register_custom_ops_library(ophost.onnxruntime.get_library_path())
        return options

    from_c, registered = as_from_c("1", "1"), onnxruntime.SessionOptions()
    ophost.onnxruntime.register(registered, risky_so, halve_so, isolated=True)
    for options in (from_c, registered):
        session = onnxruntime.InferenceSession(model, options)
        x = np.array([3, 6], np.float32)
        with pytest.raises(Fail, match=CRASH):
            session.run(None, {"risk": np.array(SEGV), "x": x})
        y, number = session.run(None, {"risk": np.array(NONE), "x": x})
        assert (y.tolist(), number) == ([0.5, 1], 5)
    with pytest.raises(Exception, match="already loaded with isolation"):
        as_from_c("1", "0")
    with pytest.raises(Exception, match=r"ophost.plugin.1.isolated must be 0 or 1"):
        as_from_c("1", "yes")


globals()[f"in_{framework}"]()
maps = Path("/proc/self/maps").read_text()
assert risky_so not in maps
assert halve_so not in maps
print("done")
