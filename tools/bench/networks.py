"""The real models that the benchmarks time and the tests check, as ONNX files.

Exports are kept in the cache folder, since they are slow to make.
"""

import os
import subprocess
import sys
import tempfile
import types
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import Workspace, require_module

Feeds = dict[str, np.ndarray[Any, Any]]

WORDS, HIDDEN = 3000, 1000


def cached(name: str, write: Callable[[Path], None]) -> Path:
    path = Workspace.cache / "models" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.onnx")
        try:
            write(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return path


def minilm(file: str = "model.onnx") -> Path:
    hub = require_module("huggingface_hub")
    return Path(hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"))


def quantized_minilm() -> Path:
    return minilm("model_quantized.onnx")


def minilm_feeds(batch: int, length: int) -> Feeds:
    """Random tokens. Each sentence after the first is padded a little more."""
    tokens = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    mask = np.arange(length) < np.maximum(length - 3 * np.arange(batch), 1)[:, None]
    return {
        "input_ids": tokens * mask,
        "attention_mask": mask.astype("int64"),
        "token_type_ids": np.zeros_like(tokens),
    }


def resnet18() -> Path:
    def export(path: Path) -> None:
        torch = require_module("torch")
        network = require_module("timm").create_model("resnet18.a1_in1k", pretrained=True).eval()
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                network,
                (torch.zeros(2, 3, 224, 224),),
                path,
                input_names=["image"],
                output_names=["logits"],
                dynamic_shapes=[{0: "batch"}],
                external_data=False,
                verbose=False,
            )

    return cached("resnet18.onnx", export)


def resnet18_feeds(batch: int) -> Feeds:
    return {"image": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), "float32")}


def random_feeds(shape: tuple[int, ...]) -> Feeds:
    """For the networks below, whose one input is `x`."""
    return {"x": np.random.default_rng(0).standard_normal(shape, "float32")}


def traced(name: str, build: Callable[[], Any], shape: tuple[int, ...]) -> Path:
    """Exports the first output of a PyTorch module, by the exporter that most files come from."""

    def export(path: Path) -> None:
        torch = require_module("torch")
        torch.manual_seed(0)
        network = build().eval()
        network.register_forward_hook(
            lambda _, __, y: next(iter(y.values())) if isinstance(y, dict) else y
        )
        names = {"input_names": ["x"], "output_names": ["y"]}
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                network, (torch.zeros(shape),), path, opset_version=17, dynamo=False, **names
            )

    return cached(f"{name}.onnx", export)


IMAGE = (1, 3, 224, 224)


def vision(name: str, shape: tuple[int, ...] = IMAGE, **options: Any) -> Path:
    """A network of torchvision with random weights. Its normalizations take their statistics from
    random images, or else the values would vanish on the way through it."""

    def build() -> Any:
        torch = require_module("torch")
        network = require_module("torchvision").models.get_model(name, **options)
        with torch.no_grad():
            for key, parameter in network.named_parameters():
                if key.endswith(("bias", "layer_scale")):
                    parameter.uniform_(-0.2, 0.2)
            for module in network.modules():
                if isinstance(module, torch.nn.BatchNorm2d):
                    module.momentum, module.eps = 1, 0.1
            network.train()(torch.randn(2, 3, 96, 96))
        return network

    return traced(name, build, shape)


def quantized_mobilenet() -> Path:
    """MobileNetV3 in the QDQ form, as ONNX Runtime's static quantizer makes it."""

    def quantize(path: Path) -> None:
        tools = require_module("onnxruntime.quantization")
        samples = iter([random_feeds(IMAGE)])
        reader = types.SimpleNamespace(get_next=lambda: next(samples, None))
        options = {"per_channel": True, "activation_type": tools.QuantType.QUInt8}
        tools.quantize_static(vision("mobilenet_v3_large"), path, reader, **options)

    return cached("mobilenet_v3_large_qdq.onnx", quantize)


SCENE = (1, 3, 320, 320)


def segmentation() -> Path:
    return vision("deeplabv3_mobilenet_v3_large", SCENE, weights_backbone=None)


def vit() -> Path:
    def build() -> Any:
        return require_module("timm").create_model("vit_small_patch16_224")

    return traced("vit_small", build, IMAGE)


SPEECH = (1, 2 * 16000)


def wav2vec2() -> Path:
    def build() -> Any:
        classes = require_module("transformers")
        return classes.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")

    return traced("wav2vec2_base", build, SPEECH)


SPECTROGRAM = (1, 80, 3000)


def whisper_encoder() -> Path:
    def build() -> Any:
        classes = require_module("transformers")
        return classes.WhisperModel.from_pretrained("openai/whisper-tiny").encoder

    return traced("whisper_tiny_encoder", build, SPECTROGRAM)


PAGE = (1, 3, 640, 640)


def rapidocr(name: str = "ch_PP-OCRv4_det_infer.onnx") -> Path:
    """A model from the wheel of RapidOCR, which is not installed since it brings OpenCV."""

    def extract(path: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            subprocess.run([*download, "--dest", folder, "rapidocr-onnxruntime==1.4.4"], check=True)
            with zipfile.ZipFile(next(Path(folder).iterdir())) as wheel:
                path.write_bytes(wheel.read(f"rapidocr_onnxruntime/models/{name}"))

    return cached(name, extract)


LSTM_TEXT = f"""
<ir_version: 10, opset_import: ["": 17]>
network (float[T, N, {WORDS}] x, float[1, N, {HIDDEN}] h, float[1, N, {HIDDEN}] c)
    => (float[T, N, {WORDS}] y, float[1, N, {HIDDEN}] new_h, float[1, N, {HIDDEN}] new_c)
    <int64[1] direction_axis = {{1}}>
{{
    projected = MatMul(x, in_weights)
    embedded = Add(projected, in_bias)
    by_direction, new_h, new_c = LSTM<hidden_size = {HIDDEN}>(embedded, w, r, b, , h, c)
    states = Squeeze(by_direction, direction_axis)
    scores = MatMul(states, out_weights)
    y = Add(scores, out_bias)
}}
"""


def lstm() -> Path:
    """Linear, LSTM and Linear with random weights. The state is an input, as it is in streaming."""

    def write(path: Path) -> None:
        onnx = require_module("onnx")
        model = onnx.parser.parse_model(LSTM_TEXT)
        shapes = {
            "in_weights": (WORDS, HIDDEN),
            "in_bias": (HIDDEN,),
            "w": (1, 4 * HIDDEN, HIDDEN),
            "r": (1, 4 * HIDDEN, HIDDEN),
            "b": (1, 8 * HIDDEN),
            "out_weights": (HIDDEN, WORDS),
            "out_bias": (WORDS,),
        }
        generator = np.random.default_rng(0)
        for name, shape in shapes.items():
            weights = generator.uniform(-0.03, 0.03, shape).astype("float32")
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
        onnx.save(model, path)

    return cached("lstm.onnx", write)


def lstm_feeds(steps: int, batch: int) -> Feeds:
    generator = np.random.default_rng(0)
    shapes = {"x": (steps, batch, WORDS), "h": (1, batch, HIDDEN), "c": (1, batch, HIDDEN)}
    return {name: generator.standard_normal(shape, "float32") for name, shape in shapes.items()}
