"""`ophost compare` on two files of 1 GiB, against numpy.allclose on arrays already in memory."""

import json
import subprocess
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from harness import Row, Side, Workspace, added_bytes, peak_bytes, timed

SIDE = 16384


def make_pair() -> tuple[Any, Any]:
    """Two values that are close, and nowhere equal."""
    rows, columns = np.random.default_rng(0).random((2, SIDE), np.float32) + 1
    return np.add.outer(rows + np.float32(2e-6), columns), np.add.outer(rows, columns)


def peak_of(command: list[str]) -> int:
    """Resident memory, which bounds the private memory."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = peak_bytes(process.pid) or peak
            time.sleep(0.01)
    return peak


def rows(workspace: Workspace) -> Iterator[Row]:
    folders = [workspace.scratch / name for name in ("ours", "reference")]
    command = [str(workspace.prefix / "bin" / "ophost"), "compare", "--json", *map(str, folders)]

    @cache
    def saved_pair() -> tuple[Any, Any]:
        pair = make_pair()
        for folder, array in zip(folders, pair, strict=True):
            folder.mkdir()
            np.save(folder / "x.npy", array)
        return pair

    def ours() -> Any:
        saved_pair()
        return json.loads(subprocess.check_output(command))["agree"]

    def peer() -> bool:
        return bool(np.allclose(*saved_pair()))

    def memory() -> tuple[Side, Side]:
        """The peer's is what it takes beyond the two arrays."""
        return Side(ours, lambda: peak_of(command)), Side(peer, lambda: added_bytes(peer)[1])

    name, peer_name = "Two float32 values of 1 GiB", "numpy.allclose"
    yield Row(name, peer_name, 1, lambda: (timed(ours), timed(peer)), rounds=3)
    yield Row(f"{name}: memory", peer_name, None, memory, unit="B", rounds=1, limit=100 << 20)
