"""ONNX's own test models mean the same after we have read and written them."""

import re
import warnings
from pathlib import Path

import onnx
import pytest
from onnx.backend.test.case import node

UNSUPPORTED = re.compile(
    r"(?<![\w\"])(float[468]e\w+|u?int[24]|complex\d+|seq(?=\()|optional(?=\()|map(?=\()"
    r"|type_proto|sparse_tensor)(?![\w\"])"
)


@pytest.fixture(scope="module")
def cases():
    """Each node test that passes the checker, with its printed form."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        models = {case.name: case.model for case in node.collect_testcases(None)}
    return {name: (model, onnx.printer.to_text(model)) for name, model in models.items()}


def passes_checker(model):
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError:
        return False
    return True


@pytest.mark.parametrize("syntax", ["binary", "text"])
def test_each_node_test_survives_or_is_refused_by_name(host, meaning, cases, syntax):
    survived = 0
    for name, (model, text) in cases.items():
        try:
            ours = host.proto(host.parse(text if syntax == "text" else model))
        except host.Refusal as refusal:
            named = re.search(r"the type (\w+).*not supported", str(refusal))
            assert named, f"{name}: {refusal}"
            assert named[1].replace("sequence", "seq") in UNSUPPORTED.findall(text), name
            continue
        assert meaning(ours) == meaning(model), name
        assert passes_checker(ours) or not passes_checker(model), name
        survived += 1
    assert survived > 0.8 * len(cases)


def test_whole_networks_of_ir_version_3_lose_only_their_constant_inputs(host, meaning):
    paths = sorted(Path(onnx.__file__).parent.glob("backend/test/data/light/*.onnx"))
    assert paths
    for path in paths:
        model, ours = onnx.load(path), host.proto(host.load(path))
        expected = meaning(model)
        assert model.ir_version == 3
        expected["inputs"] = [i for i in expected["inputs"] if i[0] not in expected["initializers"]]
        assert meaning(ours) == expected, path.name
        onnx.checker.check_model(ours)
