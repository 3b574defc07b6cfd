"""`ophost compare` on two files of 1 GiB, against numpy.allclose on arrays already in memory."""

import json
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Row, Side, Workspace

SHAPE = (16384, 16384)


def save_pair(folder: Path, is_fortran: bool) -> tuple[Path, Path]:
    """Two values that are close, and nowhere equal."""
    block = np.random.default_rng(0).random((256, SHAPE[1]), np.float32) + 1
    paths = folder / "ours" / "x.npy", folder / "reference" / "x.npy"
    for path, scale, order in zip(paths, (1 + 1e-6, 1), (False, is_fortran), strict=True):
        path.parent.mkdir(exist_ok=True)
        array = np.lib.format.open_memmap(path, "w+", np.float32, SHAPE, order)
        for start in range(0, SHAPE[0], len(block)):
            array[start : start + len(block)] = block * np.float32(scale)
        array.flush()
    return paths


def resident_bytes(process: "subprocess.Popen[bytes]") -> int:
    """The peak, which bounds the private memory. getrusage would count what it was forked from."""
    peak = 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        if "VmHWM:" in status:
            peak = int(status.split("VmHWM:")[1].split()[0]) << 10
        time.sleep(0.01)
    return peak


def seconds_of(work: Any) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def sides(workspace: Workspace, is_fortran: bool) -> tuple[Side, Side]:
    paths = save_pair(workspace.scratch, is_fortran)
    command: list[str | Path] = [
        workspace.prefix / "bin/ophost",
        "compare",
        "--json",
        *(path.parent for path in paths),
    ]
    value, reference = map(np.load, paths)

    def ours() -> Any:
        return json.loads(subprocess.check_output(command))["agree"]

    def peer() -> bool:
        return bool(np.allclose(value, reference))

    def note() -> str:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            return f"peak resident memory {resident_bytes(process) / 2**20:.1f} MiB"

    return Side(ours, partial(seconds_of, ours), note), Side(peer, partial(seconds_of, peer))


def rows(workspace: Workspace) -> Iterator[Row]:
    for name, is_fortran in ("both in C order", False), ("one in Fortran order", True):
        yield Row(
            f"Two float32 values of 1 GiB, {name}",
            peer="numpy.allclose",
            target=1,
            sides=partial(sides, workspace, is_fortran),
            rounds=3,
        )
