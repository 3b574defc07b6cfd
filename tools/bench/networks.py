"""The real models that the benchmarks time and the tests check, as ONNX files.

Exports are kept in the cache folder, since they are slow to make.
"""

import os
import warnings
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


def minilm() -> Path:
    hub = require_module("huggingface_hub")
    return Path(hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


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
