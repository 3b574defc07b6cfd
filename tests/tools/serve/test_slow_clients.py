"""Clients that take their time hold nothing for long, and never shut out health checks."""

import json
import select
from contextlib import ExitStack, suppress

import pytest

pytestmark = pytest.mark.sanitized
LINE = b"POST /v2/models/stamps/infer HTTP/1.1\r\n"
CUT_OFF = "closed a connection whose client took over the request time of 1 s"


def trickle(server, socket):
    """Sends a byte at a time until the server hangs up."""

    def is_closed():
        with suppress(ConnectionError):
            socket.send(b"a")
        return select.select([socket], [], [], 0.02)[0]

    server.wait_for(is_closed)


@pytest.mark.parametrize(
    "beginning",
    [b"POST /", LINE + b"X-Slow: ", LINE + b"Content-Length: 1000000\r\n\r\n"],
    ids=["first line", "headers", "body"],
)
def test_a_request_that_trickles_is_cut_off(start, beginning):
    server = start("--request-time", 1, "--idle-time", 1000)
    with server.connect() as connection:
        assert server.stamps(connection=connection) == {1}
        connection.sock.sendall(beginning)
        trickle(server, connection.sock)
    server.wait_for_log(CUT_OFF)


def test_so_is_a_reply_that_is_not_read(folder, start):
    folder.add("zeros", "g (int64[1] x) => (y) { y = ConstantOfShape(x) }")
    server = start("--request-time", 1, "--idle-time", 1000)
    x = {"name": "x", "datatype": "INT64", "shape": [1], "data": [10_000_000]}
    body = json.dumps({"inputs": [x], "parameters": {"binary_data_output": True}})
    with server.connect() as connection:
        connection.request("POST", "/v2/models/zeros/infer", body)
        server.wait_for_log(CUT_OFF)
        server.wait_for_metric("request_memory_bytes", 0)


def test_neither_a_slow_run_nor_a_pause_between_requests_counts(folder, start):
    server = start("--request-time", 1, "--idle-time", 1000)
    with server.connect() as idle, server.connect() as running, server.socket() as slow:
        assert server.stamps(connection=idle) == {1}
        with folder.holding():
            running.request("POST", "/v2/models/stamps/infer", b'{"inputs": []}')
            server.wait_for_metric('running_requests{model="stamps"}', 1)
            slow.sendall(b"GET /")
            trickle(server, slow)  # so the request time has passed for the others
        assert running.getresponse().status == 200
        assert server.stamps(connection=idle) == {1}


def test_a_health_check_displaces_the_oldest_spare_connection(start):
    server = start("--connections", 1, "--idle-time", 1000)
    with server.connect() as first, ExitStack() as stack:
        assert server.stamps(connection=first) == {1}
        spares = [stack.enter_context(server.socket()) for _ in range(100)]
        assert server.ask("GET", "/v2/health/live") == (200, {"live": True})
        assert [spare.recv(1) for spare in spares[:37]] == [b""] * 37
        assert not select.select(spares[37:], [], [], 0)[0]
        assert server.stamps(connection=first) == {1}
