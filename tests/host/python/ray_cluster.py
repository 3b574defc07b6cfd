"""Runs a dataset on two worker nodes on loopback, and kills one of its own workers on the way.

Usage: ray_cluster.py FOLDER EXAMPLE. FOLDER holds the FST example, and is deleted. It is a process
of its own because Ray takes over the signals and the logging of the one that starts it.
"""

import ctypes
import fcntl
import json
import os
import pickle
import runpy
import shutil
import signal
import socket
import struct
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import ophost
from ophost.ray import Predictor

# These keep Ray on loopback, and must be set before it is imported.
os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # or it still reports that reporting is off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or it trades 127.0.0.1 for an outside address
}

import ray  # noqa: E402
from ray.cluster_utils import Cluster  # noqa: E402

ROWS, BLOCKS, PATIENCE = 2400, 24, 100
MEETING = Path("meeting").absolute()


class Witness(Predictor):
    """Adds who ran each row. The first worker to reach its third batch kills itself in it."""

    batches = 0

    def __call__(self, batch):
        node = ray.get_runtime_context().get_node_id()
        (MEETING / f"node-{node}").touch()
        end = time.monotonic() + PATIENCE
        while len(list(MEETING.glob("node-*"))) < 2 and time.monotonic() < end:
            time.sleep(0.05)
        result = super().__call__(batch)
        self.batches += 1
        if self.batches == 3 and claim("killed"):
            os.kill(os.getpid(), signal.SIGKILL)
        ledger = self.session.host.ledger()
        facts = {"node": node, "sessions": ledger.sessions, "loads": ledger.created}
        return result | {name: np.full(len(batch["row"]), fact) for name, fact in facts.items()}


def claim(name):
    try:
        (MEETING / name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def run_jobs(folder, example):
    sys.argv = [example, str(folder / "step.onnxtxt")]
    runpy.run_path(example)

    generator = np.random.default_rng(0)
    feeds = {
        "states": generator.integers(0, 4, ROWS, "int32"),
        "phones": generator.choice(["K", "AE", "T", "B"], ROWS),
    }
    with ophost.Session(folder / "step.onnxtxt", threads=1) as session:
        expected = session.run(feeds)
        session = pickle.loads(pickle.dumps(session))
    shutil.rmtree(folder)
    dataset = ray.data.range(ROWS, override_num_blocks=BLOCKS).map_batches(
        lambda batch: {"row": batch["id"], **{name: feeds[name][batch["id"]] for name in feeds}}
    )
    pool = ray.data.ActorPoolStrategy(size=2)
    results = dataset.materialize().map_batches(
        Witness, fn_constructor_args=[session], compute=pool
    )
    rows = sorted(results.take_all(), key=lambda row: row["row"])
    for name, column in {"row": np.arange(ROWS), **expected}.items():
        assert [row[name] for row in rows] == column.tolist(), name
    seen = {name: sorted({row[name] for row in rows}) for name in ("node", "sessions", "loads")}
    Path("seen.json").write_text(json.dumps(seen))


def leave_the_network():
    """Where that is allowed, as in CI, moves to a network of its own that has only loopback."""
    clone_newnet, set_interface_flags, up = 0x40000000, 0x8914, 1
    if ctypes.CDLL(None).unshare(clone_newnet) == 0:
        with socket.socket() as control:
            fcntl.ioctl(control, set_interface_flags, struct.pack("16sH22x", b"lo", up))


def main():
    leave_the_network()
    MEETING.mkdir()
    # Without this file Ray asks cloud metadata services where it is, even with reporting off.
    os.environ["HOME"] = str(MEETING)
    (MEETING / "ray_bootstrap_config.yaml").write_text("{}")
    common = {"node_ip_address": "127.0.0.1", "object_store_memory": 80 << 20}
    # The path of a socket must be short, which that of a test's folder is not.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as scratch:
        os.environ["RAY_TMPDIR"] = scratch
        cluster = Cluster()
        try:
            cluster.add_node(num_cpus=0, include_dashboard=False, **common)
            for _ in range(2):
                cluster.add_node(num_cpus=1, **common)
            ray.init(address=cluster.address, _node_ip_address="127.0.0.1")
            run_jobs(Path(sys.argv[1]), sys.argv[2])
        finally:
            ray.shutdown()
            cluster.shutdown()


if __name__ == "__main__":
    main()
