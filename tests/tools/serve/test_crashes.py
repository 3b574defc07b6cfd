"""With no isolation: what the server says of a crash, and of a kernel that does not stop."""

import http.client
import signal
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

SEGV, ABORT, EXIT, HANG, OVERFLOW, SEGV_IN_TASK = 1, 2, 3, 4, 7, 8
WEDGE = 'g () => (y) { h = faults.Load()  y = faults.Wedge<while_exists = "hold">(h) }'


def last_words(server, ask):
    with pytest.raises((http.client.HTTPException, ConnectionError)):
        ask()
    return server.wait_for_end(), "\n".join(server.log())


@pytest.mark.parametrize(
    ("risk", "ending"),
    [
        (SEGV, signal.SIGSEGV),
        (ABORT, signal.SIGABRT),
        (OVERFLOW, signal.SIGSEGV),
        (SEGV_IN_TASK, signal.SIGSEGV),
    ],
)
def test_a_crash_is_logged_with_its_model_op_and_plugin(start, risky_folder, risk, ending):
    server = start("--threads", 2)
    status, log = last_words(server, lambda: server.risk(risk))
    assert status == -ending
    [line] = [line for line in log.splitlines() if line.startswith("the server died")]
    assert ending.name in line
    assert line.endswith(
        f'{risky_folder.path}/risk/model.onnxtxt:2: node "step" (risky.Risk) '
        f"of the plugin {risky_folder.path}/plugins/risky.so"
    )
    assert any(line.startswith("frame") and "risky.so" in line for line in log.splitlines())


def test_so_is_an_exit_in_a_binary_model(start, risky_folder):
    text = risky_folder.path / "risk" / "model.onnxtxt"
    onnx.save(onnx.parser.parse_model(text.read_text()), text.with_suffix(".onnx"))
    text.unlink()
    server = start()
    status, log = last_words(server, lambda: server.risk(EXIT))
    assert status == 7
    assert f'exited with status 7 in {risky_folder.path}/risk/model.onnx: node "step"' in log


@pytest.mark.parametrize(
    ("op", "words"), [("OverflowInTask", "fault) in"), ("OwnThread", "another thread was in")]
)
def test_so_is_a_crash_on_another_thread(start, risky_folder, op, words):
    risky_folder.add("other", f"g () => (y) {{ y = faults.{op}() }}")
    server = start("--threads", 2)
    status, log = last_words(server, lambda: server.infer("other"))
    assert status == -signal.SIGSEGV
    assert f'{words} {risky_folder.path}/other/model.onnxtxt:2: node "y" (faults.{op})' in log


def test_so_is_a_crash_while_a_model_loads(start, risky_folder):
    server = start()
    risky_folder.add("shape", "g (float[2] x) => (y) { y = risky.BadShape(x) }")
    _, log = last_words(server, lambda: server.control("load", "shape"))
    assert '/shape/model.onnxtxt:2: node "y" (risky.BadShape) of the plugin' in log


@pytest.mark.sanitized
@pytest.mark.parametrize("remedy", ["the run ends", "a load"])
def test_a_stuck_run_makes_its_model_not_ready(start, risky_folder, remedy):
    hold = risky_folder.add("wedge", WEDGE).path / "wedge" / "hold"
    server = start("--deadline", 0.5, "--runs", 1)
    hold.touch()
    with ThreadPoolExecutor() as pool:
        try:
            stuck = pool.submit(server.infer, "wedge")
            server.wait_for(lambda: not server.is_ready("wedge"))
            assert server.ask("GET", "/v2/health/live")[0] == 200
            assert server.is_ready("risk")
            assert server.metrics()['running_requests{model="wedge"}'] == 1
            entry = server.index()["wedge"]
            assert (entry["state"], "stuck" in entry["reason"]) == ("UNAVAILABLE", True)
            status, body = server.infer("wedge")
            assert (status, "not ready: a run is stuck" in body["error"]) == (503, True)
            if remedy == "a load":
                risky_folder.add("wedge", WEDGE.replace("hold", "nothing"))
                assert server.control("load", "wedge")[0] == 200
                server.wait_for(lambda: server.infer("wedge")[0] == 200)
                assert not stuck.done()
        finally:
            hold.unlink()
        assert stuck.result()[0] == 503
    assert server.is_ready("wedge")
    server.wait_for(lambda: server.infer("wedge")[0] == 200)


@pytest.mark.parametrize("drain_time", [0, 1000])
def test_a_stuck_run_does_not_keep_the_server_from_ending(start, risky_folder, drain_time):
    server = start("--deadline", 0.5, "--drain-time", drain_time)
    with ThreadPoolExecutor() as pool:
        pool.submit(server.risk, HANG)
        server.wait_for_metric('running_requests{model="risk"}', 1)
        server.process.terminate()
        assert server.wait_for_end() == 1
    assert server.log()[-1] == "stopped without the runs that are stuck"
