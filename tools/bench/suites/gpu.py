"""The CUDA plugin: the LSTM network and a training step against PyTorch with cuDNN, and transitions
against our CPU kernel. Each side takes and gives arrays in host memory, so its copies count."""

import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import networks
import numpy as np
from harness import Row, Side, Skipped, Workspace, close, require_module, timed

from . import training

DEVICE = "cuda:0"
STATES, ARCS_PER_STATE, LABELS = 100_000, 10, 50


def require_gpu() -> Any:
    """Returns the package."""
    command = [str(Workspace.prefix / "bin" / "ophost"), "inspect", "cuda", "--json"]
    shown = subprocess.run(command, capture_output=True, text=True, check=False)
    problem = (
        shown.stderr if shown.returncode else json.loads(shown.stdout)["devices"][0]["problem"]
    )
    if problem:
        raise Skipped(problem.strip())
    return require_module("ophost")


def require_cudnn() -> Any:
    """Returns PyTorch."""
    torch = require_module("torch")
    if not torch.cuda.is_available() or not torch.backends.cudnn.is_available():
        raise Skipped("this PyTorch has no CUDA or no cuDNN; install a build that has both")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    return torch


def open_in_torch(path: Path) -> Any:
    torch, onnx = require_cudnn(), require_module("onnx")
    weights = {
        tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor), device=DEVICE)
        for tensor in onnx.load(path).graph.initializer
    }

    def reordered(gates: Any) -> Any:
        """From ONNX's input, output, forget and cell, to PyTorch's input, forget, cell, output."""
        return torch.cat([gates.chunk(4)[index] for index in (0, 2, 3, 1)])

    lstm = torch.nn.LSTM(networks.HIDDEN, networks.HIDDEN, device=DEVICE).eval()
    names = ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")
    values = (weights["w"][0], weights["r"][0], *weights["b"][0].chunk(2))
    lstm.load_state_dict(dict(zip(names, map(reordered, values), strict=True)))
    linear = torch.nn.functional.linear

    def run(feeds: networks.Feeds) -> networks.Feeds:
        with torch.inference_mode():
            x, h, c = (torch.from_numpy(feeds[name]).to(DEVICE) for name in "xhc")
            states, (h, c) = lstm(linear(x, weights["in_weights"].T, weights["in_bias"]), (h, c))
            y = linear(states, weights["out_weights"].T, weights["out_bias"])
            return {"y": y.cpu().numpy(), "new_h": h.cpu().numpy(), "new_c": c.cpu().numpy()}

    return run


def network(steps: int, batch: int) -> tuple[Side, Side]:
    ophost = require_gpu()
    path, feeds = networks.lstm(), networks.lstm_feeds(steps, batch)
    peer, ours = open_in_torch(path), ophost.Session(path, device=DEVICE).run
    return timed(lambda: ours(feeds)), timed(lambda: peer(feeds))


def training_step(is_ragged: bool) -> tuple[Side, Side]:
    require_gpu()
    require_cudnn()
    return training.step("ONNX", is_ragged, DEVICE)


def transitions(workspace: Workspace, batch: int) -> tuple[Side, Side]:
    ophost, random = require_gpu(), np.random.default_rng(0)
    sources = np.repeat(np.arange(STATES), ARCS_PER_STATE)
    labels = random.integers(1, LABELS, sources.size)
    arcs = [sources, random.integers(STATES, size=sources.size), labels, labels, labels]
    np.savetxt(workspace.scratch / "random.txt", np.column_stack(arcs), "%d")
    model = workspace.scratch / "step.onnxtxt"
    model.write_text("""<ir_version: 10, opset_import: ["fst": 1]>
        step (int32[N] states, int32[N] inputs) => (int32[N] new_states, float[N] scores) {
            handle = fst.OpenFstLoad<filename = "random.txt", keep_state_numbering = 1>()
            new_states, scores = fst.OpenFstTransition(handle, states, inputs)
        }""")
    chosen = random.integers(sources.size, size=batch)
    feeds = {"states": sources[chosen].astype("int32"), "inputs": labels[chosen].astype("int32")}
    ours, peer = ophost.Session(model, device=DEVICE).run, ophost.Session(model, threads=1).run
    return timed(lambda: ours(feeds), batch), timed(lambda: peer(feeds), batch)


def rows(workspace: Workspace) -> Iterator[Row]:
    for steps, batch in ((32, 1), (32, 32), (1, 32)):
        name = f"LSTM network on a GPU, {steps} step{'s' * (steps > 1)}, batch {batch}"
        yield Row(name, "PyTorch with cuDNN", 1, partial(network, steps, batch), close(1e-3))
    for shortest, is_ragged in (("", False), (f"{training.STEPS // 2} to ", True)):
        name = f"Training step on a GPU, batch {training.BATCH}, {shortest}{training.STEPS} steps"
        yield Row(name, "PyTorch with cuDNN", None, partial(training_step, is_ragged), close(1e-4))
    for batch in (1024, 1 << 20):
        sides = partial(transitions, workspace, batch)
        yield Row(f"Transition on a GPU, batch {batch:,}", "ophost on one CPU thread", None, sides)
