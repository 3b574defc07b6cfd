"""The budget for requests, and the memory of the whole process."""

import json
import re
from pathlib import Path

M = 1 << 20


def binary_request(size):
    """For a model that takes floats as x, with the reply in binary too."""
    tensor = {"name": "x", "datatype": "FP32", "shape": [size // 4]}
    inputs = [{**tensor, "parameters": {"binary_data_size": size}}]
    head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    return head + bytes(size), {"Inference-Header-Content-Length": len(head)}


def memory(server, field="VmRSS"):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(field + r":\s*(\d+)", status)[1]) << 10


def test_large_requests_reuse_their_memory_on_any_connection(folder, start):
    """Fresh pages for each would cost more than the work. One request has 256 in its body alone."""
    folder.add("floats")
    server, faults = start("--threads", 1), []
    with server.connect() as a, server.connect() as b:
        for connection in [a, b] * 10:
            reply = server.ask("POST", "/v2/models/floats/infer", *binary_request(M), connection)
            assert reply[0] == 200
            # A connection has freed its last reply by the time that it gives the next.
            assert server.ask("GET", "/v2", connection=connection)[0] == 200
            faults.append(int(Path(f"/proc/{server.process.pid}/stat").read_text().split()[9]))
    assert (faults[-1] - faults[9]) / 10 < 128
