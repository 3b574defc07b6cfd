"""Random nodes of the standard operators in one run of the command, which is how their kernels get
to run under the sanitizers. tests/plugins/std has the thorough tests."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import compose, defs, helper, save

from ..plugins.std.one_node import NEWEST_IN_RUNTIME, Node, assert_close
from ..plugins.std.random_nodes import Draw
from ..plugins.std.test_random import ALL_MAKERS


def quantized_nodes(random):
    """Of uint8 alone, in which ONNX Runtime's sums are exact on any processor."""

    def bytes_(*shape):
        return random.integers(0, 256, shape, "uint8")

    rows, depth, columns = random.integers(1, 70, 3)
    a, b, zero, scale = bytes_(rows, depth), bytes_(depth, columns), bytes_(), np.float32(2**-6)
    x, w = bytes_(2, 4, *random.integers(5, 20, 2)), bytes_(6, 2, *random.integers(1, 4, 2))
    window = {"group": 2, "pads": random.integers(0, 3, 4).tolist(), "strides": [2, 1]}
    real = random.normal(size=(rows, depth)).astype("float32")
    yield Node("QuantizeLinear", [real, scale, zero])
    yield Node("DequantizeLinear", [a, real[0], a[0]])
    yield Node("DynamicQuantizeLinear", [real], output_count=3)
    yield Node("MatMulInteger", [a, b, zero, b[0]])
    yield Node("QLinearMatMul", [a, scale, zero, b, scale, zero, np.float32(1), zero])
    yield Node("ConvInteger", [x, w, zero, zero], window)
    yield Node("QLinearConv", [x, scale, zero, w, scale, zero, np.float32(1), zero], window)


def random_nodes(random):
    for op in sorted(ALL_MAKERS):
        if defs.has(op, NEWEST_IN_RUNTIME):
            yield ALL_MAKERS[op](Draw(op, NEWEST_IN_RUNTIME, random))
    yield from (replace(node, opset=NEWEST_IN_RUNTIME) for node in quantized_nodes(random))


@pytest.mark.sanitized
def test_a_model_of_many_random_nodes_agrees_with_the_oracle(cli, tmp_path):
    random, expected = np.random.default_rng(0), {}
    graph = helper.make_graph([], "many", [], [])
    for index, node in enumerate(node for _ in range(8) for node in random_nodes(random)):
        model, _ = node.model(["constant"] * len(node.inputs))
        part = compose.add_prefix_graph(model.graph, f"{node.op}_{index}_")
        graph.MergeFrom(part)
        results = node.run_in_onnx_runtime() or node.run_in_reference()
        expected |= zip([output.name for output in part.output], results, strict=True)
    model.graph.CopyFrom(graph)
    save(model, tmp_path / "many.onnx")

    cli("run", tmp_path / "many.onnx", "-o", tmp_path / "results")
    for name, wanted in expected.items():
        assert_close(np.load(tmp_path / "results" / f"{name}.npy"), wanted, name)
