"""Gradients of random nodes in one run of the command, which is how their kernels get to run under
the sanitizers. tests/plugins/std/grad has the thorough tests."""

import numpy as np
import pytest
from onnx import compose, helper, save

from ..plugins.std.grad.differentiate import gradient_model, retyped
from ..plugins.std.grad.random_cases import ALL_MAKERS, draw_case
from ..plugins.std.one_node import NEWEST


def run_together(cli, folder, cases):
    """The outputs of each model on its feeds, from one model that holds them all."""
    graph, arguments, names = helper.make_graph([], "many", [], []), [], []
    folder.mkdir()
    for index, (model, feeds) in enumerate(cases):
        part = compose.add_prefix_graph(model.graph, prefix := f"case{index}_")
        for attribute in part.node[-1].attribute if part.node[-1].op_type == "Gradient" else []:
            if attribute.name == "y":
                attribute.s = prefix.encode() + attribute.s
            attribute.strings[:] = [prefix.encode() + name for name in attribute.strings]
        graph.MergeFrom(part)
        names.append([output.name for output in part.output])
        for name, value in feeds.items():
            np.save(folder / f"{prefix}{name}.npy", value)
            arguments += ["-i", f"{prefix}{name}={prefix}{name}.npy"]
    model.graph.CopyFrom(graph)
    save(model, folder / "many.onnx")
    cli("run", "many.onnx", "-o", "results", *arguments, cwd=folder)
    return [[np.load(folder / "results" / f"{name}.npy") for name in row] for row in names]


@pytest.mark.sanitized
def test_float32_gradients_of_many_random_nodes_agree_with_float64(cli, tmp_path):
    wide = [draw_case(op, turn, NEWEST)[1:] for op in sorted(ALL_MAKERS) for turn in range(4)]
    cases = [(retyped(node, dtype), wanted) for node, wanted in wide for dtype in "fd"]
    outputs = run_together(cli, tmp_path / "forward", [node.model() for node, _ in cases])
    models = []
    for (node, wanted), (y, *_) in zip(cases, outputs, strict=True):
        weights = np.cos(np.arange(y.size)).reshape(y.shape).astype(y.dtype)
        models.append(gradient_model(node, [weights], wanted))
    found = run_together(cli, tmp_path / "backward", models)
    for (node, _), narrow, exact in zip(wide, found[::2], found[1::2], strict=True):
        for actual, expected in zip(narrow, exact, strict=True):
            room = 1e-4 * max(1, np.abs(expected).max(initial=0))
            np.testing.assert_allclose(actual, expected, 0, room, err_msg=node.op)


def test_a_second_derivative_is_refused_as_such(cli, tmp_path):
    (tmp_path / "twice.onnxtxt").write_text("""twice (float x) => (second) {
        y = Sin(x)
        first = ai.onnx.preview.training.Gradient<xs = ["x"], y = "y">(x)
        second = ai.onnx.preview.training.Gradient<xs = ["x"], y = "first">(x)
    }""")
    result = cli("run", tmp_path / "twice.onnxtxt", "-i", "x=1", status=1)
    assert "the standard ops have no second derivatives" in result.stderr
