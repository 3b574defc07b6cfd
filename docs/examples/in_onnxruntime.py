"""Runs a plugin's op in ONNX Runtime. Run it in a folder that has halve.so and halve.onnxtxt."""

from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import ophost.onnxruntime

options = onnxruntime.SessionOptions()
ophost.onnxruntime.register(options, "halve.so")

model = onnx.parser.parse_model(Path("halve.onnxtxt").read_text())
session = onnxruntime.InferenceSession(model.SerializeToString(), options)
print(session.run(None, {"x": np.array([1, 2, 3], np.float32)})[0])  # [0.5 1.  1.5]
