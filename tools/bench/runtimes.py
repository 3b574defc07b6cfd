"""Opens a model in ophost or in ONNX Runtime, behind one interface."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

RUNTIMES = ("ophost", "onnxruntime")

Arrays = dict[str, Any]


def open_model(runtime: str, path: Path, threads: int) -> Callable[[Arrays], Arrays]:
    module = importlib.import_module(runtime)
    if runtime == "ophost":
        run: Callable[[Arrays], Arrays] = module.Session(path, threads=threads).run
        return run
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    session = module.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))
