"""Servers on loopback, and the load that wrk puts on them."""

import http.client
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Side, Workspace, require_program

JSON_LENGTH = "Inference-Header-Content-Length"
REPORT = """function done(summary, latency)
    local errors = summary.errors
    print(summary.duration / summary.requests, latency:percentile(50), latency:percentile(99),
          errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end
"""
IN_TURNS = """local requests, turn = {}, 0
function init()
    for i, body in ipairs(bodies) do requests[i] = wrk.format(nil, nil, nil, body) end
end
function request()
    turn = turn % #requests + 1
    return requests[turn]
end
"""


@dataclass(frozen=True)
class Load:
    """Requests that are sent in turns. With no bodies, the method is GET."""

    path: str
    bodies: Sequence[bytes] = ()
    json_length: int | None = None  # of each body, if binary tensors follow
    connections: int = 16
    seconds: int = 1

    def headers(self) -> dict[str, str]:
        if self.json_length is None:
            return {"Content-Type": "application/json"}
        return {JSON_LENGTH: str(self.json_length)}

    def script(self) -> str:
        if not self.bodies:
            return REPORT
        quoted = ('"' + "".join(f"\\{byte:03}" for byte in body) + '"' for body in self.bodies)
        lines = ['wrk.method = "POST"', f"local bodies = {{{', '.join(quoted)}}}"]
        lines += [f'wrk.headers["{name}"] = "{value}"' for name, value in self.headers().items()]
        lines += [IN_TURNS if len(self.bodies) > 1 else "wrk.body = bodies[1]", REPORT]
        return "\n".join(lines)

    def ask(self, port: int, body: bytes) -> tuple[Any, bytes]:
        """The outputs of one answer, and its binary data."""
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("POST", self.path, body, self.headers())
            reply = connection.getresponse()
            data = reply.read()
        if reply.status != 200:
            raise RuntimeError(f"{self.path} gave {reply.status}: {data!r}")
        length = int(reply.getheader(JSON_LENGTH, len(data)))
        return json.loads(data[:length])["outputs"], data[length:]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def start(workspace: Workspace, probe: Load, *command: str | Path, **environment: str) -> int:
    """Starts a server, and returns its port once it answers the probe."""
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
            probe.ask(port, probe.bodies[0])
            return port
        except ConnectionError:
            if process.poll() is not None:
                break
            time.sleep(0.1)
    raise RuntimeError(f"{command[0]} did not start: {log.read_text()}")


def under_load(
    workspace: Workspace, label: str, port: int, load: Load, result: Callable[[], Any]
) -> Side:
    """The cost is the time between answers, so the ratio is one of requests per second."""
    wrk = require_program("wrk", "wrk")
    with tempfile.NamedTemporaryFile("w", dir=workspace.scratch, delete=False) as script:
        script.write(load.script())
    options = ["-t1", f"-c{load.connections}", f"-d{load.seconds}s", "-s", script.name]
    samples: list[list[float]] = []

    def measure() -> float:
        output = subprocess.check_output([wrk, *options, f"http://127.0.0.1:{port}{load.path}"])
        *microseconds, errors = map(float, output.splitlines()[-1].split())
        if errors:
            raise RuntimeError(f"{errors:.0f} requests to {label} failed")
        if load.bodies:  # what wrk left in the queue must not run in the other side's time
            load.ask(port, load.bodies[0])
        samples.append(microseconds)
        return microseconds[0] / 1e6

    def details() -> dict[str, str]:
        interval, p50, p99 = map(statistics.median, zip(*samples, strict=True))
        return {
            "Side": label,
            "Requests a second": f"{float(f'{1e6 / interval:.3g}'):,.0f}",
            "p50": f"{p50 / 1000:.2f} ms",
            "p99": f"{p99 / 1000:.2f} ms",
        }

    return Side(result, measure, details=details)
