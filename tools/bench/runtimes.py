"""Opens a model in ophost or in ONNX Runtime, behind one interface.

As a program, `runtimes.py RUNTIME MODEL THREADS IN.npz OUT.npz` prints the most bytes that loading
and running the model added to the process. Python and the runtime's own import are not counted.
"""

import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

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


def resident_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def print_peak(runtime: str, model: str, threads: str, inputs: str, outputs: str) -> None:
    feeds = dict(np.load(inputs))
    importlib.import_module(runtime)
    before = resident_bytes("VmRSS")
    run = open_model(runtime, Path(model), int(threads))
    for _ in range(3):
        results = run(feeds)
    print(resident_bytes("VmHWM") - before)
    np.savez(outputs, **results)


if __name__ == "__main__":
    print_peak(*sys.argv[1:])
