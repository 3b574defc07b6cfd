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

SIDE = 16384


def make_pair() -> tuple[Any, Any]:
    """Two values that are close, and nowhere equal."""
    rows, columns = np.random.default_rng(0).random((2, SIDE), np.float32) + 1
    return np.add.outer(rows + np.float32(2e-6), columns), np.add.outer(rows, columns)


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


def sides(workspace: Workspace) -> tuple[Side, Side]:
    value, reference = make_pair()
    command = [str(workspace.prefix / "bin" / "ophost"), "compare", "--json"]
    for name, array in ("ours", value), ("reference", reference):
        (workspace.scratch / name).mkdir()
        np.save(workspace.scratch / name / "x.npy", array)
        command.append(str(workspace.scratch / name))

    def ours() -> Any:
        return json.loads(subprocess.check_output(command))["agree"]

    def peer() -> bool:
        return bool(np.allclose(value, reference))

    def note() -> str:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            return f"peak resident memory {resident_bytes(process) / 2**20:.1f} MiB"

    return Side(ours, partial(seconds_of, ours), note), Side(peer, partial(seconds_of, peer))


def rows(workspace: Workspace) -> Iterator[Row]:
    yield Row(
        "Two float32 values of 1 GiB",
        peer="numpy.allclose",
        target=1,
        sides=partial(sides, workspace),
        rounds=3,
    )
