"""What a call from Python costs, on one thread, with a tensor too small to matter."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from harness import Row, Side, Workspace, require_module, timed

X = np.array([1, 2, 3, 4], np.float32)
CHAIN = 51  # nodes in one run, so that the cost of the run itself is small beside theirs


def session_run() -> tuple[Side, Side]:
    ophost, onnxruntime = require_module("ophost"), require_module("onnxruntime")
    text = '<ir_version: 10, opset_import: ["" : 21]> m (float[4] x) => (float[4] y) { y = Neg(x) }'
    model = require_module("onnx.parser").parse_model(text).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ours, peer = ophost.Session(model, threads=1), onnxruntime.InferenceSession(model, options)
    feeds = {"x": X}
    return timed(lambda: ours.run(feeds)["y"]), timed(lambda: peer.run(None, feeds)[0])


def direct_call() -> tuple[Side, Side]:
    ophost, torch = require_module("ophost"), require_module("torch")
    torch.set_num_threads(1)
    # With its overload chosen beforehand, which is the quickest way through torch.ops.
    ours, peer = ophost.Host(threads=1).load_op_library("std").neg, torch.ops.aten.neg.default
    tensor = torch.from_numpy(X)
    return timed(lambda: ours(X)), timed(lambda: peer(tensor))


def python_node() -> tuple[Side, Side]:
    ophost, tensorflow = require_module("ophost"), require_module("tensorflow")
    tensorflow.config.threading.set_inter_op_parallelism_threads(1)
    tensorflow.config.threading.set_intra_op_parallelism_threads(1)

    def negate(x: Any) -> Any:
        return -x

    def chain(wrap: Any, x: Any) -> Any:
        for _ in range(CHAIN):
            x = wrap(negate, [x], np.float32)
        return x

    ours = ophost.Session(chain(ophost.py_func, ophost.input("x", "float32", [4])), threads=1)
    tensor = tensorflow.constant(X)
    traced = tensorflow.function(lambda x: chain(tensorflow.numpy_function, x), autograph=False)
    peer = traced.get_concrete_function(tensor)
    feeds = {"x": X}
    return timed(lambda: ours.run(feeds)["output"], CHAIN), timed(lambda: peer(tensor), CHAIN)


def rows(workspace: Workspace) -> Iterator[Row]:
    yield Row("Session.run of one op", peer="ONNX Runtime", target=4, sides=session_run)
    yield Row("A direct op call", peer="torch.ops", target=1, sides=direct_call)
    yield Row("A py_func node", peer="tf.numpy_function", target=5, sides=python_node)
