"""Random nodes of the standard operators in one run of the command, which is how their kernels get
to run under the sanitizers. tests/plugins/std has the thorough tests."""

import numpy as np
import pytest
from onnx import compose, helper, save

from ..plugins.std.one_node import NEWEST_IN_RUNTIME, assert_close
from ..plugins.std.random_nodes import MAKERS, Draw


@pytest.mark.sanitized
def test_a_model_of_many_random_nodes_agrees_with_the_oracle(cli, tmp_path):
    random, expected = np.random.default_rng(0), {}
    graph = helper.make_graph([], "many", [], [])
    for index, op in enumerate(sorted(MAKERS) * 8):
        node = MAKERS[op](Draw(op, NEWEST_IN_RUNTIME, random))
        model, _ = node.model(["constant"] * len(node.inputs))
        part = compose.add_prefix_graph(model.graph, f"{op}_{index}_")
        graph.MergeFrom(part)
        results = node.run_in_onnx_runtime() or node.run_in_reference()
        expected |= zip([output.name for output in part.output], results, strict=True)
    model.graph.CopyFrom(graph)
    save(model, tmp_path / "many.onnx")

    cli("run", tmp_path / "many.onnx", "-o", tmp_path / "results")
    for name, wanted in expected.items():
        assert_close(np.load(tmp_path / "results" / f"{name}.npy"), wanted, name)
