"""Exports wav2vec2 as wav2vec2.onnx, for audio of any length."""

import warnings
from pathlib import Path

import torch
import transformers

target = Path("wav2vec2.onnx").resolve()
partial = target.with_suffix(".partial")
network = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h").eval()
with warnings.catch_warnings(action="ignore"):
    torch.onnx.export(
        network,
        (torch.zeros(1, 16000),),
        partial,
        input_names=["audio"],
        output_names=["logits"],
        dynamic_axes={"audio": {1: "samples"}, "logits": {1: "frames"}},
        opset_version=17,
        dynamo=False,
    )
partial.replace(target)
