"""Limits, tokens, slow clients and models, metrics, and the way out."""

import gzip
import http.client
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = pytest.mark.sanitized
INFER = "/v2/models/stamps/infer"
RUNNING, QUEUED = (f'{name}_requests{{model="stamps"}}' for name in ("running", "queued"))


def head(length):
    return f"POST {INFER} HTTP/1.1\r\nHost: test\r\nContent-Length: {length}\r\n\r\n".encode()


def read_reply(socket):
    with http.client.HTTPResponse(socket) as reply:
        reply.begin()
        return reply.status, json.loads(reply.read())


def test_an_oversized_body_gets_413_however_it_is_sent(start):
    server = start("--body-size", 1000)
    refusal = (413, {"error": "the body is over the limit of 1000 bytes"})
    with server.socket() as announcing:
        announcing.sendall(head(10**12))
        assert read_reply(announcing) == refusal
    assert server.ask("POST", INFER, bytes(8 << 20)) == refusal
    assert server.ask("POST", INFER, (bytes(600) for _ in range(100))) == refusal
    assert server.ask("POST", INFER, '{"inputs": []}'.ljust(1001)) == refusal
    assert server.ask("POST", INFER, '{"inputs": []}'.ljust(1000))[0] == 200
    assert server.ask("POST", INFER, iter([b'{"inputs"', b": []}"]))[0] == 200


def test_dropped_connections_leave_nothing_behind(folder, start):
    server = start()
    with server.socket() as socket:
        socket.sendall(head(100) + b'{"inputs"')
        server.wait_for_metric("open_connections", 2)
    server.wait_for_log("the connection was dropped")
    with folder.holding(), server.socket() as socket:
        socket.sendall(head(14) + b'{"inputs": []}')
        server.wait_for_metric(RUNNING, 1)
    server.wait_for_metric("open_connections", 1)
    assert server.stamps() == {1}


def test_silent_connections_are_closed_but_a_slow_run_is_not_silence(folder, start):
    server = start("--idle-time", 2)
    with ThreadPoolExecutor() as pool:
        with folder.holding():
            slow = pool.submit(server.stamps)
            server.wait_for_metric(RUNNING, 1)
            with server.socket() as idle, server.socket() as stalled:  # so the run is older
                stalled.sendall(head(100) + b"{")
                assert server.ask("GET", "/v2/health/ready") == (200, {"ready": True})
                assert idle.recv(1) == stalled.recv(1) == b""
        assert slow.result() == {1}


def test_a_full_queue_refuses_at_once_and_blocks_nothing_else(folder, start):
    folder.add("other", "stamps")
    server = start("--runs", 1, "--queue", 2)
    with ThreadPoolExecutor() as pool:
        with folder.holding():
            answers = [pool.submit(server.stamps) for _ in range(3)]
            server.wait_for_metric(QUEUED, 2)
            assert server.infer("stamps") == (503, {"error": "the model's queue of 2 is full"})
            assert server.ask("GET", "/v2/health/live") == (200, {"live": True})
            assert server.stamps("other") == {1}
        assert [answer.result() for answer in answers] == [{1}] * 3


def test_connections_past_the_limit_get_503_but_for_health_checks(start):
    server = start("--connections", 1)
    with server.connect() as first:
        assert server.stamps(connection=first) == {1}
        assert server.infer("stamps") == (
            503,
            {"error": "the server has its limit of 1 connections"},
        )
        assert server.ask("GET", "/v2/health/ready") == (200, {"ready": True})
        assert server.stamps(connection=first) == {1}
    server.wait_for(lambda: server.infer("stamps")[0] == 200)


def test_the_deadline_bounds_runs_and_their_waits(folder, start):
    server = start("--deadline", 0.3, "--runs", 1)
    with ThreadPoolExecutor(6) as pool, folder.holding():
        replies = list(pool.map(server.infer, ["stamps"] * 6))
    assert {status for status, _ in replies} == {503}
    assert all("deadline of 300 ms" in body["error"] for _, body in replies)
    server.wait_for(lambda: server.infer("stamps")[0] == 200)  # a busy machine may miss it too


def test_the_limits_on_memory_and_depth(folder, start):
    folder.add("fill")
    server = start("--memory-limit", "1M", "--json-depth", 4)
    count = {"name": "x", "datatype": "INT64", "shape": [1]}
    status, body = server.infer("fill", {**count, "data": [1 << 20]})
    assert (status, "limit" in body["error"]) == (503, True)
    status, body = server.infer("fill", {**count, "data": [[9]]})
    assert (status, "nests more than 4 deep" in body["error"]) == (400, True)
    assert server.infer("fill", {**count, "data": [9]}, id='"[[[[[')[0] == 200


def test_load_and_unload_are_off_without_a_token(start):
    server = start(token=None)
    assert [server.control(action, "stamps")[0] for action in ("load", "unload")] == [403, 403]
    assert server.stamps() == {1}


@pytest.mark.parametrize(
    "given", [None, "", "Bearer ", "Bearer open", "Bearer open-sesame!", "open-sesame"]
)
def test_a_wrong_token_gets_401(server, given):
    headers = {} if given is None else {"Authorization": given}
    for action in ("load", "unload"):
        assert server.ask("POST", f"/v2/repository/models/stamps/{action}", "{}", headers)[0] == 401
    assert server.stamps() == {1}


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_a_token_from_a_file_can_cover_inference(start, tmp_path, encoding):
    (tmp_path / "token").write_bytes("from-a-file \r\n\r\n".encode(encoding))
    server = start("--token-file", tmp_path / "token", "--protect-inference")
    assert server.infer("stamps")[0] == server.infer("stamps", headers=server.token)[0] == 401
    assert server.ask("GET", "/metrics")[0] == 401
    assert server.infer("stamps", headers={"Authorization": "bearer from-a-file"})[0] == 200
    assert server.ask("GET", "/v2/models/stamps/ready")[0] == 200


def test_what_cannot_start_says_why(cli, server, tmp_path):
    (tmp_path / "words").write_text("two words")
    (tmp_path / "blank").write_text("\n")
    (tmp_path / "packed").write_bytes(gzip.compress(b"word", mtime=0))
    (tmp_path / "half").write_bytes("word".encode("utf-16")[:-1])
    for arguments, status, message in [
        (["missing", "--port", 0], 1, "cannot read missing: No such file"),
        ([".", "--port", server.port], 1, "Address already in use"),
        ([".", "--address", "nowhere"], 1, "needs an IPv4 or IPv6 address"),
        ([".", "--token-file", "words"], 1, "words: a token is one word"),
        ([".", "--token-file", "blank"], 1, "blank: the token is empty"),
        ([".", "--token-file", "packed"], 1, "gzipped"),
        ([".", "--token-file", "half"], 1, "not valid UTF-16"),
        ([".", "--protect-inference"], 2, "needs --token-file"),
        ([".", "--port", 65536], 2, "from 0 to 65535"),
        ([".", "--port", "8K"], 2, "--port needs a whole number"),
        ([".", "--queue", "many"], 2, "--queue needs a whole number"),
        ([".", "--body-size", "1MB"], 2, "--body-size needs bytes, such as 1000, 64K, 16M or 2G"),
        ([".", "--memory-limit", "9999999999G"], 2, "--memory-limit needs bytes"),
        ([".", "--deadline", "0"], 2, "--deadline needs seconds from 0.001 to 86400"),
        ([".", "--deadline", "nan"], 2, "--deadline needs seconds"),
        ([], 2, "DIR is missing"),
    ]:
        assert message in cli("serve", *arguments, status=status, cwd=tmp_path, timeout=60).stderr


def test_metrics(folder, start):
    folder.add('odd "name"\\', "fail")
    server = start("--log-requests")
    assert [server.ask("POST", INFER, body)[0] for body in ({"inputs": []}, "{")] == [200, 400]
    expected = {
        'inference_requests_total{model="stamps"}': 2,
        'inference_errors_total{model="stamps"}': 1,
        'inference_duration_seconds_bucket{model="stamps",le="+Inf"}': 2,
        'inference_duration_seconds_count{model="stamps"}': 2,
        r'inference_requests_total{model="odd \"name\"\\"}': 0,
        'plugin_generation{model="stamps",version="1",plugin="stamp.so"}': 1,
        'http_responses_total{code="400"}': 1,
        "live_resources": 1,
        "live_resource_bytes": 1 << 20,
        QUEUED: 0,
    }
    metrics = server.metrics()
    assert {name: metrics[name] for name in expected} == expected
    assert f"POST {INFER}: 200" in server.log()


def test_sigterm_lets_requests_finish_and_takes_no_more(folder, start):
    server = start("--runs", 1)
    with ThreadPoolExecutor() as pool, server.connect() as kept:
        assert server.stamps(connection=kept) == {1}
        with folder.holding():
            answers = [pool.submit(server.stamps) for _ in range(2)]
            server.wait_for_metric(QUEUED, 1)
            server.process.terminate()
            with pytest.raises(ConnectionError):
                server.wait_for(lambda: server.socket().close())
            assert server.ask("GET", "/v2/health/ready", connection=kept)[0] == 400
        assert [answer.result() for answer in answers] == [{1}, {1}]
    assert server.process.wait(60) == 0


def test_a_stalled_client_delays_the_end_only_by_the_drain_time(start):
    server = start("--drain-time", 1, "--idle-time", 1000)
    with server.socket() as stalled:
        stalled.sendall(head(100) + b"{")
        server.wait_for_metric("open_connections", 2)
        server.process.terminate()
        assert server.process.wait(60) == 0


def test_threads_reach_the_pool_and_openblas_before_it_loads(start, folder, probe):
    shutil.copyfile(probe, folder.path / "plugins" / "probe.so")
    (folder.path / "counts").mkdir()
    (folder.path / "counts" / "model.onnxtxt").write_text(
        '<ir_version: 10, opset_import: ["probe": 1]> g () => (int64[2] y) { y = probe.Threads() }'
    )
    assert start("--threads", 3).infer("counts")[1]["outputs"][0]["data"] == [3, 3]
