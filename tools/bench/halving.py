"""Models of the example's one trivial op, for the suites that time what lies around a kernel."""

from dataclasses import replace
from pathlib import Path

from harness import Side, Workspace, require_module

HALVE = Workspace.root / "sdk" / "examples" / "halve.c"
CHAIN_LENGTH = 100


def chain(length: int) -> str:
    names = ["x", *(f"v{index}" for index in range(1, length)), "y"]
    return "\n".join(f"{names[i + 1]} = example.Halve({names[i]})" for i in range(length))


def write_model(path: Path, nodes: str, rows: int) -> Path:
    model = require_module("onnx.parser").parse_model(
        '<ir_version: 10, opset_import: ["" : 21, "example" : 1]>'
        f"bench (float[{rows}, 1] x) => (float[{rows}, 1] y) {{ {nodes} }}"
    )
    path.write_bytes(model.SerializeToString())
    return path


def further_nodes(long: Side, single: Side) -> Side:
    """The cost of each node of a chain after the first."""
    single.result()  # or its compilation would count when the length of a sample is chosen
    return replace(long, measure=lambda: (long.measure() - single.measure()) / (CHAIN_LENGTH - 1))
