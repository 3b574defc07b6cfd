"""ONNX's own node test cases, from the binary and from the text form of each model."""

import re
import warnings

import numpy as np
import onnx
import onnxruntime
import ophost
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from .one_node import assert_same, run_model
from .random_nodes import DTYPES
from .test_registry import OPS

TYPES = {TensorProto.DataType.Value(name.upper()) for name in [*DTYPES, "bfloat16"]}
REASONS = ("other ops", "other types", "training mode")

# Cases within our ops and types that give other values. docs/std.md says why.
UNREACHABLE = r"test_logsoftmax_small_log_probability_.*_expanded(_ver18)?"
OVERHANGING = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
ROUNDED_ZEROS = r"test_dft_inverse(_opset19)?"
DIFFERING = [UNREACHABLE, OVERHANGING, ROUNDED_ZEROS, r"test_bernoulli.*"]


def differs(case):
    return any(re.fullmatch(pattern, case.name) for pattern in DIFFERING)


def graphs_in(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def types_in(graph):
    """The element types that a graph names; None for a sequence or an optional."""
    for value in (*graph.input, *graph.output):
        if value.type.WhichOneof("value"):
            yield value.type.tensor_type.elem_type or None
    yield from (tensor.data_type for tensor in graph.initializer)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t.data_type
            elif node.op_type == "Cast" and attribute.name == "to":
                yield attribute.i


def trains(case, node):
    if node.op_type == "Dropout" and len(node.input) == 3:
        return bool(case.data_sets[0][0][2])
    return any(attribute.name == "training_mode" and attribute.i for attribute in node.attribute)


def why_unsupported(case):
    """One of REASONS, or None. It is decided from the model alone, without asking ophost."""
    graphs = list(graphs_in(case.model.graph))
    nodes = [node for graph in graphs for node in graph.node]
    if any(node.domain or node.op_type not in {*OPS, "If", "Loop", "Scan"} for node in nodes):
        return "other ops"
    if any(kind not in TYPES for graph in graphs for kind in types_in(graph)):
        return "other types"
    if any(trains(case, node) for node in nodes):
        return "training mode"
    return None


@pytest.fixture(scope="module")
def cases():
    """The cases by why they are unsupported. The onnx package makes them as it is imported."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = collect_testcases()
    groups = {reason: [] for reason in (None, *REASONS)}
    for case in found:
        groups[why_unsupported(case)].append(case)
    return groups


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def check(case, model):
    for inputs, outputs in case.data_sets:
        names = [value.name for value in case.model.graph.input]
        feeds = dict(zip(names, map(as_array, inputs), strict=True))
        for actual, expected in zip(run_model(model, feeds), outputs, strict=True):
            # As in ONNX's own runner, bfloat16 may be two units out in its last place.
            rtol = max(case.rtol, 2**-6) if actual.dtype.name == "bfloat16" else case.rtol
            assert_same(actual, as_array(expected), rtol, case.atol)


def write_text(case, folder):
    path = folder / "case.onnxtxt"
    path.write_text(onnx.printer.to_text(case.model))
    return path


@pytest.mark.parametrize("form", ["binary", "text"])
def test_every_supported_case_passes_but_those_listed(cases, form, tmp_path):
    failures = {}
    for case in cases[None]:
        model = write_text(case, tmp_path) if form == "text" else case.model.SerializeToString()
        try:
            check(case, model)
        except AssertionError as error:
            failures[case.name] = " ".join(str(error).split())[:300]
        except ophost.Error as error:
            pytest.fail(f"{case.name}: {error}")
    listed = {case.name for case in cases[None] if differs(case)}
    assert {name: why for name, why in failures.items() if name not in listed} == {}
    assert listed <= set(failures), "these pass now; take them off the list and out of the docs"


def test_the_unreachable_cases_fail_in_the_reference_implementation_too(cases):
    unreachable = [case for case in cases[None] if re.fullmatch(UNREACHABLE, case.name)]
    assert len(unreachable) == 18
    for case in unreachable:
        ((x,), (expected,)) = case.data_sets[0]
        (actual,) = ReferenceEvaluator(case.model).run(None, {"x": x})
        assert not np.allclose(actual, expected, case.rtol, case.atol), case.name


def test_the_overhanging_average_is_that_of_onnx_runtime(cases):
    (case,) = (case for case in cases[None] if case.name == OVERHANGING)
    model, feeds = case.model.SerializeToString(), {"x": case.data_sets[0][0][0]}
    (expected,) = onnxruntime.InferenceSession(model).run(None, feeds)
    assert_same(run_model(model, feeds)[0], expected, 1e-5, 1e-6)


def test_a_case_with_another_op_or_type_is_refused_by_op_and_sent_to_the_bridge(cases):
    for case in cases["other ops"] + cases["other types"]:
        with pytest.raises(ophost.Error) as refusal:
            ophost.Session(case.model.SerializeToString(), threads=1).close()
            pytest.fail(f"{case.name} was accepted")
        message = str(refusal.value)
        ops = {node.op_type for graph in graphs_in(case.model.graph) for node in graph.node}
        named = {op for op in ops if re.search(rf'[".(]{op}[")]', message)}
        assert named and ops - {*OPS, "If", "Loop", "Scan"} <= named, message
        assert "the ONNX Runtime bridge" in message, message


def test_a_case_that_trains_is_refused_by_name(cases):
    for case in cases["training mode"]:
        with pytest.raises(ophost.Error, match="training_mode"):
            check(case, case.model.SerializeToString())


def test_the_docs_give_the_counts(cases, root):
    counts = {f"unsupported: {reason.lower()}": len(cases[reason]) for reason in REASONS}
    counts["failed"] = sum(map(differs, cases[None]))
    counts["passed"] = len(cases[None]) - counts["failed"]
    counts["total"] = sum(map(len, cases.values()))
    text = (root / "docs/std.md").read_text()
    rows = re.findall(
        r"^\| ((?:Passed|Failed|Unsupported|Total)[^|]*) \| (\d+) \|$", text, re.MULTILINE
    )
    assert {name.lower(): int(count) for name, count in rows} == counts
