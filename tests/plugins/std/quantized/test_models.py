"""Real quantized models, against ONNX Runtime.

A last bit can move a value to the next of its 256 levels, and later layers magnify that. So whole
runs agree only roughly, and the close comparison feeds each quantization with the peer's input.
"""

import importlib

import numpy as np
import onnx
import onnxruntime
import ophost
import pytest

pytestmark = pytest.mark.full


@pytest.fixture
def networks(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "tools" / "bench")
    return importlib.import_module("networks")


def in_peer(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.x64quantprecision", "1")  # or AVX2 saturates
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def in_ophost(model, feeds):
    with ophost.Session(model.SerializeToString(), threads=2) as session:
        return session.run(feeds)


def assert_agreement(path, feeds, quantizer, least_count):
    model = onnx.load(path)
    ours = in_ophost(model, feeds)
    nodes = [node for node in model.graph.node if node.op_type == quantizer]
    names = dict.fromkeys(node.input[0] for node in nodes)
    inner = [name for name in names if name not in feeds]
    assert len(inner) >= least_count
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, inner))
    theirs = in_peer(model, feeds)
    for name, result in ours.items():
        assert np.corrcoef(result.ravel(), theirs[name].ravel())[0, 1] > 0.98

    for node in nodes:
        node.input[0] += " fed" * (node.input[0] in inner)
    for name in inner:
        feeds[f"{name} fed"] = theirs[name]
        declared = f"{name} fed", onnx.TensorProto.FLOAT, theirs[name].shape
        model.graph.input.append(onnx.helper.make_tensor_value_info(*declared))
    for name, result in in_ophost(model, feeds).items():
        np.testing.assert_allclose(result, theirs[name], 1e-4, 1e-4, err_msg=name, strict=True)


@pytest.mark.parametrize("size", [(1, 128), (3, 17)])
def test_dynamically_quantized_minilm(networks, size):
    feeds = networks.minilm_feeds(*size)
    assert_agreement(networks.quantized_minilm(), feeds, "DynamicQuantizeLinear", 24)


def test_mobilenet_v3_in_the_qdq_form(networks):
    feeds = networks.random_feeds(networks.IMAGE)
    assert_agreement(networks.quantized_mobilenet(), feeds, "QuantizeLinear", 60)
