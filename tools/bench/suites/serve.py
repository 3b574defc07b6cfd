"""`ophost serve` under wrk, on loopback: a small FST request against FastAPI and a health check."""

import http.client
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from harness import Row, Side, Workspace, require_file, require_module, require_program

CONNECTIONS, SECONDS, ROUNDS = 16, 1, 7
INFER, HEALTH = "/v2/models/step/infer", "/v2/health/live"
MODEL = """<ir_version: 10, opset_import: ["": 21, "fst": 1]>
step (int32[N] states, int32[N] inputs) => (int32[N] next, float[N] costs) {{
    lexicon = fst.OpenFstLoad<filename = "{0}/lexicon.txt", isymbols = "{0}/phones.txt",
                              osymbols = "{0}/words.txt">()
    next, costs = fst.OpenFstTransition(lexicon, states, inputs)
}}"""
BODY = json.dumps(
    {
        "inputs": [
            {"name": "states", "datatype": "INT32", "shape": [2], "data": [0, 2]},
            {"name": "inputs", "datatype": "INT32", "shape": [2], "data": [3, 4]},
        ]
    }
)
POST = f"""wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = [==[{BODY}]==]
"""
REPORT = """function done(summary, latency)
    local errors = summary.errors
    print(summary.duration / summary.requests, latency:percentile(50), latency:percentile(99),
          errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def answer(port: int) -> Any:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", INFER, BODY)
        return json.load(connection.getresponse())["outputs"]


def start(workspace: Workspace, *command: str | Path, **environment: str) -> int:
    """Starts a server, and returns its port once it answers."""
    port = free_port()
    log = workspace.scratch / f"{port}.log"
    with log.open("w") as stream:
        process = subprocess.Popen(
            [*command, "--port", str(port)], stderr=stream, env={**os.environ, **environment}
        )
    workspace.cleanup.enter_context(process)
    workspace.cleanup.callback(process.terminate)
    for _ in range(600):
        try:
            answer(port)
            return port
        except ConnectionError:
            if process.poll() is not None:
                break
            time.sleep(0.1)
    raise RuntimeError(f"{command[0]} did not start: {log.read_text()}")


def under_load(workspace: Workspace, label: str, port: int, path: str) -> Side:
    """The cost is the time between answers, so the ratio is one of requests per second."""
    wrk = require_program("wrk", "wrk")
    script = workspace.scratch / ("infer.lua" if path == INFER else "health.lua")
    script.write_text((POST if path == INFER else "") + REPORT)
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", str(script)]
    samples: list[list[float]] = []

    def measure() -> float:
        output = subprocess.check_output([wrk, *options, f"http://127.0.0.1:{port}{path}"])
        *microseconds, errors = map(float, output.splitlines()[-1].split())
        if errors:
            raise RuntimeError(f"{errors:.0f} requests to {label} failed")
        samples.append(microseconds)
        return microseconds[0] / 1e6

    def details() -> dict[str, str]:
        interval, p50, p99 = map(statistics.median, zip(*samples, strict=True))
        return {
            "Side": label,
            "Requests a second": f"{round(1e6 / interval, -2):,.0f}",
            "p50": f"{p50 / 1000:.2f} ms",
            "p99": f"{p99 / 1000:.2f} ms",
        }

    return Side(lambda: answer(port), measure, details=details)


def rows(workspace: Workspace) -> Iterator[Row]:
    folder = workspace.scratch / "models" / "step"

    @cache
    def our_port() -> int:
        require_file(workspace.prefix / "bin" / "ophost-serve", "libmicrohttpd-dev, and build")
        onnx = require_module("onnx")
        shutil.copytree(workspace.root / "plugins" / "fst" / "example", folder)
        onnx.save(onnx.parser.parse_model(MODEL.format(folder)), folder / "model.onnx")
        return start(workspace, workspace.prefix / "bin" / "ophost", "serve", folder.parent)

    def against_fastapi(workers: int) -> tuple[Side, Side]:
        for name in ("fastapi", "uvicorn", "uvloop", "httptools", "ophost.onnxruntime"):
            require_module(name)
        one = workers == 1
        ours = under_load(workspace, "ophost" if one else "ophost, again", our_port(), INFER)
        port = start(
            workspace,
            *(sys.executable, "-m", "uvicorn", "fastapi_peer:app", "--host", "127.0.0.1"),
            *("--app-dir", str(workspace.drivers)),
            *("--no-access-log", "--workers", str(workers)),
            PEER_MODEL=str(folder / "model.onnx"),
            PYTHONPATH=str(workspace.prefix / "python"),
        )
        return ours, under_load(
            workspace, f"FastAPI, {'one worker' if one else 'all workers'}", port, INFER
        )

    def against_health() -> tuple[Side, Side]:
        ours = under_load(workspace, "ophost, again", our_port(), INFER)
        return ours, under_load(workspace, "ophost's health route", our_port(), HEALTH)

    name, peer = f"Small FST request, {CONNECTIONS} connections", "FastAPI on ONNX Runtime"
    processors = len(os.sched_getaffinity(0))
    yield Row(
        f"{name}, one worker for the peer", peer, 10, lambda: against_fastapi(1), rounds=ROUNDS
    )
    yield Row(
        f"{name}, one for each processor",
        peer,
        None,
        lambda: against_fastapi(processors),
        rounds=ROUNDS,
    )
    yield Row(
        f"{name}, against a health check", "our own route", 0.5, against_health, rounds=ROUNDS
    )
