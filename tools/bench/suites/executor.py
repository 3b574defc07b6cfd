"""What the executor adds to a trivial custom op, beside ONNX Runtime and TVM-FFI, from C."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from halving import CHAIN_LENGTH, HALVE, chain, further_nodes, write_model
from harness import Driver, Row, Side, Workspace

SCAN_STEPS = 1000
SCAN = """y = Scan<num_scan_inputs = 1, body = step (float[1] item) => (float[1] half) {
    half = example.Halve(item)
}>(x)"""


def rows(workspace: Workspace) -> Iterator[Row]:
    @cache
    def programs() -> tuple[Path, Path, Path]:
        return (
            workspace.compile("executor_peer.c", flags=workspace.onnxruntime_flags()),
            workspace.compile("executor_ours.c"),
            workspace.compile_plugin(HALVE),
        )

    def fastest_peer(model: Path, steps: int) -> Side:
        """Tries both ways to run, with and without the arena and memory patterns."""
        ways = {}
        for memory in ("arena", "malloc"):
            driver = workspace.start(programs()[0], model, str(steps), memory)
            for call in ("Run", "RunWithBinding"):
                ways[f"{call} with {memory}"] = driver.side(call, steps)
        best = min(ways, key=lambda way: min(ways[way].measure() for _ in range(3)))
        return replace(ways[best], note=lambda: f"the peer's fastest way is {best}")

    def sides(name: str, nodes: str, steps: int = 1) -> tuple[Side, Side]:
        _, program, plugin = programs()
        model = write_model(workspace.scratch / f"{name}.onnx", nodes, steps)
        driver = workspace.start(program, model, str(steps), plugin)
        ours = replace(driver.side("run", steps), note=lambda: str(driver.result("allocations")))
        return ours, fastest_peer(model, steps)

    @cache
    def one_op() -> tuple[Side, Side]:
        return sides("single", chain(1))

    def each_node() -> tuple[Side, Side]:
        ours, peer = map(further_nodes, sides("chain", chain(CHAIN_LENGTH)), one_op())
        return ours, peer

    @cache
    def callers() -> Driver:
        flags = workspace.tvm_ffi_flags()
        return workspace.start(
            workspace.compile("caller.cc", flags=flags),
            workspace.compile_plugin(HALVE),
            workspace.compile_plugin("halve_tvm_ffi.cc", flags=flags),
        )

    def call(peer: str) -> tuple[Side, Side]:
        return callers().side("ours"), callers().side(peer)

    yield Row("One op, new buffers in each call", "TVM-FFI", 1, lambda: call("checked"))
    yield Row("The same, if the peer checks nothing", "TVM-FFI", None, lambda: call("unchecked"))
    peer = "ONNX Runtime"
    yield Row("One trivial op, outputs bound", peer, 10, one_op)
    yield Row(f"Each further node in a chain of {CHAIN_LENGTH}", peer, 15, each_node)
    yield Row("One Scan step", peer, 10, lambda: sides("scan", SCAN, SCAN_STEPS))
