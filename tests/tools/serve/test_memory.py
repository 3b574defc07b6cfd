"""The budget for requests, and the memory of the whole process."""

import gzip
import json
import re
import select
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPException
from pathlib import Path

import pytest

K, M = 1 << 10, 1 << 20
SIZE = "g (x) => (y) { s = Shape(x) y = ReduceSum(s) }"
ZEROS = "g (int64[1] x) => (y) { y = ConstantOfShape(x) }"
COUNT, HELD = "/v2/models/count/infer", "request_memory_bytes"
CUT_OFF = ConnectionError, HTTPException  # as a client on a busy machine may be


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
    server, faults = start("--threads", 1), []
    with server.connect() as a, server.connect() as b:
        for connection in [a, b] * 10:
            reply = server.ask("POST", "/v2/models/floats/infer", *binary_request(M), connection)
            assert reply[0] == 200
            # A connection has freed its last reply by the time that it gives the next.
            assert server.ask("GET", "/v2", connection=connection)[0] == 200
            faults.append(int(Path(f"/proc/{server.process.pid}/stat").read_text().split()[9]))
    assert (faults[-1] - faults[9]) / 10 < 128


def zeros_request(size):
    x = {"name": "x", "datatype": "INT64", "shape": [1], "data": [size // 4]}
    return json.dumps({"inputs": [x], "parameters": {"binary_data_output": True}})


def json_request(datatype, element, count):
    tensor = {"name": "x", "datatype": datatype, "shape": [count], "data": "?"}
    data = ",".join([element] * count)
    return json.dumps({"inputs": [tensor]}).replace('"?"', f"[{data}]").encode()


def leave_unread(server, stack, size):
    """Returns the status, having read nothing more of the reply."""
    connection = stack.enter_context(server.connect())
    connection.request("POST", "/v2/models/zeros/infer", zeros_request(size))
    return stack.enter_context(connection.getresponse()).status


def send_part(server, stack, announced, sent):
    socket = stack.enter_context(server.socket())
    socket.sendall(f"POST {COUNT} HTTP/1.1\r\nContent-Length: {announced}\r\n\r\n".encode())
    socket.sendall(bytes(sent))
    return socket


@pytest.fixture
def folder(folder):
    return folder.add("count", SIZE).add("zeros", ZEROS).add("floats")


@pytest.mark.sanitized
def test_routes_other_than_inference_take_small_bodies(start):
    server = start()
    refusal = 413, {"error": "the body is over the limit of 16384 bytes"}
    for method, path in [
        ("POST", "/v2/repository/index"),
        ("POST", "/v2/repository/models/stamps/load"),
        ("GET", "/v2/health/live"),
        ("GET", "/metrics"),
    ]:
        assert server.ask(method, path, "{}".ljust(16 * K), server.token)[0] == 200
        assert server.ask(method, path, "{}".ljust(16 * K + 1), server.token) == refusal
        assert server.ask(method, path, iter([bytes(16 * K), b" "]), server.token) == refusal


@pytest.mark.sanitized
def test_what_a_body_unpacks_or_parses_to_is_limited_too(start):
    server = start("--body-size", "1M", "--request-memory", "3M")
    packed = gzip.compress(bytes(M + 1)), {"Content-Encoding": "gzip"}
    assert server.ask("POST", COUNT, *packed) == (
        413,
        {"error": "the body unpacks to over the limit of 1048576 bytes"},
    )
    for body in (
        json_request("INT64", "1", 400_000),
        json_request("BYTES", '""', 300_000),
        json.dumps({"inputs": [], "padding": [{}] * 100_000}),
    ):
        status, reply = server.ask("POST", COUNT, body)
        assert (status, "needs more than the server's 3145728 bytes" in reply["error"]) == (
            413,
            True,
        )
    assert server.ask("POST", COUNT, json_request("INT8", "1", 400_000))[0] == 200
    server.wait_for_metric(HELD, 0)


@pytest.mark.sanitized
def test_unread_replies_spend_the_budget_and_small_requests_go_on(start):
    server = start("--request-memory", "50M", "--deadline", 2)
    with ExitStack() as stack:
        assert [leave_unread(server, stack, 24 * M) for _ in range(3)] == [200, 200, 503]
        assert 47 * M < server.metrics()[HELD] < 49 * M
        assert server.stamps() == {1}
        status, reply = server.ask("POST", COUNT, *binary_request(4 * M))
        assert (status, "--request-memory" in reply["error"]) == (503, True)
    server.wait_for_metric(HELD, 0)
    assert server.ask("POST", "/v2/models/zeros/infer", zeros_request(48 * M))[0] == 200
    status, reply = server.ask("POST", "/v2/models/zeros/infer", zeros_request(51 * M))
    assert (status, "the reply cannot be kept" in reply["error"]) == (503, True)


@pytest.mark.sanitized
def test_a_body_holds_memory_for_what_has_come_and_not_for_what_it_announces(start):
    server = start()
    with ExitStack() as stack:
        send_part(server, stack, 128 * M, 100 * K)
        assert server.wait_for(lambda: server.metrics()[HELD]) <= 16 * 100 * K
    server.wait_for_metric(HELD, 0)


@pytest.mark.sanitized
def test_large_requests_wait_for_room_and_all_succeed(start):
    """Each needs 4 MiB, for its body and its tensor, so 12 need four times the budget."""
    server = start("--request-memory", "12M")
    with ThreadPoolExecutor(12) as pool:
        asked = [pool.submit(server.ask, "POST", COUNT, *binary_request(2 * M)) for _ in range(36)]
    assert [each.result()[0] for each in asked] == [200] * 36
    server.wait_for_metric(HELD, 0)


@pytest.mark.sanitized
def test_the_end_cancels_a_wait_for_room(start):
    server = start("--request-memory", "30M", "--deadline", 1000, "--drain-time", 0)
    with ExitStack() as stack:
        assert leave_unread(server, stack, 28 * M) == 200
        send_part(server, stack, 4 * M, 300 * K)
        server.wait_for(lambda: server.metrics()[HELD] > 28 * M + 100 * K)
        server.process.terminate()
        assert server.process.wait(60) == 0


@pytest.mark.sanitized
@pytest.mark.parametrize("options", [[], ["--isolate"]], ids=["in process", "isolated"])
def test_metrics_show_what_each_plugin_holds_in_all_its_generations(folder, start, options):
    """Each load of the model allocates one block."""
    server, held = start(*options), 'plugin_allocated_bytes{plugin="stamp.so"}'
    assert server.metrics()[held] == M
    with ThreadPoolExecutor() as pool, folder.holding():
        pool.submit(server.stamps)
        server.wait_for_metric('running_requests{model="stamps"}', 1)
        folder.write_plugin(2)
        assert server.control("load", "stamps")[0] == 200
        assert server.metrics()[held] == 2 * M
    assert server.metrics()[held] == M
    assert server.control("unload", "stamps")[0] == 200
    assert server.metrics()[held] == 0


def test_a_soak_stays_under_the_documented_peak(start):
    """Without the budget, the unread replies alone would take more."""
    budget, limit, runs, connections, largest_output = 48 * M, 16 * M, 2, 64, 12 * M
    server = start(
        *("--request-memory", budget, "--memory-limit", limit, "--runs", runs, "--threads", 1),
        *("--connections", connections, "--deadline", 1, "--request-time", 2),
    )
    models = 4
    peak = memory(server) + budget + models * limit + runs * (largest_output + 4 * M)
    peak += (connections + 128) * M + 64 * M
    many = [
        {"name": f"x{i}", "datatype": "INT64", "shape": [7000], "data": [1] * 7000}
        for i in range(200)
    ]
    requests = [
        (COUNT, *binary_request(10 * M)),
        ("/v2/models/floats/infer", *binary_request(4 * M)),
        (COUNT, json_request("INT64", "1", M)),
        (COUNT, json_request("BYTES", '"a"', M // 4)),
        (COUNT, json.dumps({"inputs": [], "padding": [{}] * 190_000})),
        (COUNT, json.dumps({"inputs": many})),
        (COUNT, gzip.compress(bytes(100 * M), 1), {"Content-Encoding": "gzip"}),
        ("/v2/repository/index", bytes(3 * M)),
    ]
    end, statuses = time.monotonic() + 4, set()

    def keep_sending(request):
        while time.monotonic() < end:
            with ExitStack() as stack, suppress(*CUT_OFF):
                connection = stack.enter_context(server.connect())
                statuses.add(server.ask("POST", *request, connection=connection)[0])
                time.sleep(0.1)

    def keep_stalling():
        while time.monotonic() < end:
            with ExitStack() as stack, suppress(*CUT_OFF):
                statuses.update(leave_unread(server, stack, largest_output) for _ in range(12))
                select.select([send_part(server, stack, 100 * M, 64 * K)], [], [], 0.3)
            time.sleep(0.3)

    with ThreadPoolExecutor(32) as pool:
        clients = [pool.submit(keep_sending, request) for request in requests * 2]
        clients += [pool.submit(keep_stalling) for _ in range(4)]
        while not all(client.done() for client in clients):
            assert server.ask("GET", "/v2/health/ready")[0] == 200
            time.sleep(0.1)
    for client in clients:
        client.result()
    server.wait_for_metric(HELD, 0)
    reached = memory(server, "VmHWM")
    print(f"peak {reached // M} MiB of {peak // M}, then {memory(server) // M}; {statuses}")
    assert {503} <= statuses <= {200, 400, 413, 503}
    assert reached < peak
    metrics = server.metrics()
    assert metrics["process_peak_memory_bytes"] == pytest.approx(reached, abs=2 * M)
    assert metrics["process_resident_memory_bytes"] == pytest.approx(memory(server), abs=8 * M)
