"""Whole models that need the rarer ops or the early opsets, against ONNX Runtime."""

import importlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import ophost
import pytest
from onnx import helper
from PIL import Image, ImageDraw

from . import exports

pytestmark = pytest.mark.full

LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))


@pytest.fixture
def networks(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "tools" / "bench")
    return importlib.import_module("networks")


def download(repository, file):
    return importlib.import_module("huggingface_hub").hf_hub_download(repository, file)


def run_peer(model, all_feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    peer = onnxruntime.InferenceSession(model, options)
    names = [output.name for output in peer.get_outputs()]
    return [dict(zip(names, peer.run(None, feeds), strict=True)) for feeds in all_feeds]


def run_here(model, all_feeds):
    with ophost.Session(model, threads=2) as session:
        return list(map(session.run, all_feeds))


def run_both(model, all_feeds):
    return zip(run_here(model, all_feeds), run_peer(model, all_feeds), strict=True)


def assert_near(ours, theirs, tolerance=1e-4):
    """The tolerance is a share of the largest element."""
    assert np.abs(theirs).max() > 0
    np.testing.assert_allclose(ours, theirs, 0, tolerance * np.abs(theirs).max(), strict=True)


def assert_agreement(model, all_feeds, tolerance=1e-4):
    for ours, theirs in run_both(model, all_feeds):
        for name in theirs:
            assert_near(ours[name], theirs[name], tolerance)


def ops_of(path):
    return {node.op_type for node in onnx.load(path).graph.node}


def also_output(model, name):
    model.graph.output.append(helper.make_empty_tensor_value_info(name))
    return name


def test_piper_speaks_alike_without_noise_and_differently_each_time_with_it():
    path = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    phonemes = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    feeds = {"input": phonemes, "input_lengths": np.array([phonemes.size])}
    assert_agreement(path, [feeds | {"scales": np.float32([0, 1, 0])}], 1e-3)
    with ophost.Session(path, threads=2) as session:
        noisy = feeds | {"scales": np.float32([0.667, 1, 0])}
        first, second = (session.run(noisy)["output"] for _ in range(2))
    assert np.isfinite(first).all() and not np.allclose(first, second, atol=1e-3)


def test_kokoro_agrees_up_to_its_stft_and_from_there_on():
    """The phase of a bin that is nearly zero magnifies rounding, so our second half is given ONNX
    Runtime's spectrum."""
    model = onnx.load(download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    (spectrum,) = (also_output(model, n.output[0]) for n in model.graph.node if n.op_type == "STFT")
    feeds = {
        "input_ids": np.array([[0, 50, 83, 54, 0]]),
        "style": np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype("float32"),
        "speed": np.float32([4]),
    }
    (theirs,) = run_peer(model.SerializeToString(), [feeds])
    model.graph.input.append(helper.make_tensor_value_info("given", onnx.TensorProto.FLOAT, None))
    for node in model.graph.node:
        node.input[:] = ["given" if name == spectrum else name for name in node.input]
    (ours,) = run_here(model.SerializeToString(), [feeds | {"given": theirs[spectrum]}])
    assert_near(ours[spectrum], theirs[spectrum], 1e-2)
    assert_near(ours["waveform"], theirs["waveform"], 1e-3)


@pytest.mark.parametrize(
    ("name", "batch", "ops"),
    [
        ("llama", 1, {"Attention", "RMSNormalization", "RotaryEmbedding"}),
        ("bert", 3, {"Attention"}),
    ],
)
def test_a_transformer_of_opset_23(networks, name, batch, ops):
    """The Llama's sentences share their angles, which ONNX Runtime refuses for more than one."""
    path = networks.cached(f"small_{name}.onnx", getattr(exports, name))
    assert ops <= ops_of(path)
    assert_agreement(path, [exports.tokens(batch, length) for length in (1, 9, 70)])


@pytest.mark.parametrize("name", ["ssdlite", "faster_rcnn"])
def test_a_detector_finds_the_same_boxes(networks, name):
    """Rounding may reorder scores that nearly tie, and so change the last few boxes."""
    path = networks.cached(f"small_{name}.onnx", getattr(exports, name))
    ((ours, theirs),) = run_both(path, [{"image": exports.scene()}])
    a, b = (np.column_stack([y["boxes"] / 320, y["scores"], y["labels"]]) for y in (ours, theirs))
    assert a.shape == b.shape and len(np.unique(b[:, 4])) > 50
    assert np.mean(np.abs(a - b[:, None]).max(axis=2).min(axis=1) < 1e-4) >= 0.95


def printed(shape):
    image = Image.new("L", shape[:1:-1], 255)
    ImageDraw.Draw(image).text((2, 8), "Hosts run ops", font_size=24)
    return np.broadcast_to(np.asarray(image, "float32") / 127.5 - 1, shape).copy()


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("ch_PP-OCRv4_det_infer.onnx", [(1, 3, 64, 160), (2, 3, 96, 32)]),
        ("ch_PP-OCRv4_rec_infer.onnx", [(1, 3, 48, 160), (2, 3, 48, 40)]),
        ("ch_ppocr_mobile_v2.0_cls_infer.onnx", [(1, 3, 48, 192), (3, 3, 48, 96)]),
    ],
)
def test_a_model_of_rapidocr(networks, name, shapes):
    assert_agreement(networks.rapidocr(name), [{"x": printed(shape)} for shape in shapes], 1e-3)


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_a_light_model_of_opset_9(path):
    """Its weights are all one number, which gives each class the same share. So the values on the
    way, which depend on the image, are compared too."""
    model = onnx.load(path)
    constants = {tensor.name for tensor in model.graph.initializer}
    (image,) = (value.name for value in model.graph.input if value.name not in constants)
    result = model.graph.output[0].name
    for node in model.graph.node:
        if node.op_type.endswith(("LRN", "Pool")) and node.output[0] != result:
            also_output(model, node.output[0])
    feeds = {image: np.random.default_rng(0).random((1, 3, 224, 224), "float32")}
    assert_agreement(model.SerializeToString(), [feeds], 1e-3)
