"""With --isolate: a plugin crashes or hangs, and the server goes on."""

import os
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

NONE, SEGV, ABORT, EXIT, HANG, POLL, MALLOC_MUCH = 0, 1, 2, 3, 4, 5, 11
RESTARTS = 'worker_restarts_total{plugin="%s.so"}'
MEMORY = 'worker_memory_bytes{plugin="%s.so"}'

pytestmark = pytest.mark.usefixtures("risky_folder")
sanitized = pytest.mark.sanitized


def workers(server, plugin):
    """The ids of the server's live workers that were started for a plugin."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_bytes().decode(errors="replace").split("\0")
        except OSError:
            continue
        if words[1:2] == [str(server.process.pid)] and words[-2] == f"{plugin}.so":
            found.append(int(process.name))
    return found


def kill_worker(server, plugin):
    [worker] = workers(server, plugin)
    os.kill(worker, signal.SIGKILL)
    server.wait_for(lambda: server.metrics()[MEMORY % plugin] == 0 and not is_alive(worker))


def is_alive(process):
    return Path(f"/proc/{process}").exists()


def number(server, model):
    status, body = server.infer(model)
    assert status == 200, body
    return body["outputs"][0]["data"][0]


@sanitized
@pytest.mark.parametrize(
    ("risk", "words"), [(SEGV, "SIGSEGV"), (ABORT, "SIGABRT"), (EXIT, "exited with status 7")]
)
def test_a_crash_fails_its_own_request_and_no_other(start, risk, words):
    server = start("--isolate")
    assert "risky.so" not in Path(f"/proc/{server.process.pid}/maps").read_text()
    status, error = server.risk(risk)
    assert status == 500
    assert all(each in error for each in ("risky.so", 'node "step" (risky.Risk)', words))
    assert server.is_ready("risk")
    assert server.risk(NONE) == (200, None)
    assert server.stamps() == {1}
    metrics = server.metrics()
    assert (metrics[RESTARTS % "risky"], metrics[RESTARTS % "stamp"]) == (1, 0)
    assert metrics[MEMORY % "stamp"] > 1 << 20


@sanitized
def test_a_hang_is_killed_at_the_deadline(start):
    server = start("--isolate", "--deadline", 0.5)
    server.wait_for(lambda: "did not stop" in server.risk(HANG)[1])
    server.wait_for(lambda: server.risk(NONE) == (200, None))


@sanitized
def test_another_run_in_the_worker_is_told_to_try_again(start, folder):
    server = start("--isolate", "--runs", 2)
    [worker] = workers(server, "risky")

    def switches():
        statuses = (each.read_text() for each in Path(f"/proc/{worker}/task").glob("*/status"))
        return sum(int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", s)[1]) for s in statuses)

    before = switches()
    with ThreadPoolExecutor() as pool:
        other = pool.submit(server.risk, POLL)
        server.wait_for(lambda: switches() > before + 100)  # it sleeps between polls
        assert server.risk(SEGV)[0] == 500
        status, error = other.result()
    assert (status, "may be tried again" in error) == (503, True)


def test_a_model_is_not_ready_while_its_worker_waits(start):
    server = start("--isolate")

    def is_waiting_long():
        status, error = server.risk(SEGV)
        assert status in (500, 503)
        return status == 503 and int(re.search(r"starts again in (\d+) ms", error)[1]) > 300

    def look():
        """On a busy machine the delay may end meanwhile. The next is then twice as long."""
        server.wait_for(is_waiting_long)
        listed = server.ask("POST", "/v2/repository/index", {"ready": True})[1]
        seen = server.is_ready("risk"), server.index(), [entry["name"] for entry in listed]
        return server.risk(SEGV)[0] == 503 and seen

    is_ready, index, listed = server.wait_for(look)
    assert (is_ready, index["risk"]["state"], listed) == (False, "UNAVAILABLE", ["stamps"])
    assert "risky.so has died again and again" in index["risk"]["reason"]
    server.wait_for(lambda: server.is_ready("risk"))
    assert server.risk(NONE) == (200, None)


@sanitized
@pytest.mark.parametrize("remedy", ["load", "SIGHUP"])
def test_lost_state_is_never_silently_reset(start, folder, remedy):
    changed = {
        "state": "y = risky.Tick()",
        "private": "h = risky.Load()  y = risky.AddOne(h)",
        "shared": 'h = risky.Load<shared_name = "s">()  y = risky.AddOne(h)',
    }
    for name, nodes in changed.items():
        folder.add(name, f"g () => (y) {{ {nodes} }}")
    folder.add("read", 'g () => (y) { h = risky.Load<shared_name = "s">()  y = risky.Read(h) }')
    server = start("--isolate")
    for name in changed:
        assert [number(server, name), number(server, name)] == [1, 2]
    assert server.risk(SEGV)[0] == 500

    for name in changed:
        assert not server.is_ready(name)
        assert "was lost when the worker died" in server.index()[name]["reason"]
    assert server.is_ready("read")
    assert number(server, "read") == 0
    for name in changed:
        status, body = server.infer(name)
        assert (status, "lost state, and the load route" in body["error"]) == (503, True)

    if remedy == "SIGHUP":
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_log("reloaded the folder")
    for name in changed:
        assert remedy == "SIGHUP" or server.control("load", name)[0] == 200
        assert server.is_ready(name)
        assert number(server, name) == 1


@sanitized
def test_reloads_bring_new_code_and_keep_the_count_of_restarts(start, folder):
    folder.add("floats")
    server = start("--isolate")
    for build in (2, 3):
        kill_worker(server, "stamp")
        assert server.stamps() == {build - 1}
        folder.write_plugin(build)
        assert server.control("load", "stamps")[0] == 200
        assert server.stamps() == {build}
        assert server.metrics()[RESTARTS % "stamp"] == build - 1
    assert server.control("load", "floats")[0] == 200, "std stays in the server's process"
    assert not workers(server, "std")

    folder.plugin.unlink()
    assert server.control("unload", "stamps")[0] == 200
    server.process.send_signal(signal.SIGHUP)
    server.wait_for(lambda: not workers(server, "stamp"))
    metrics = server.metrics()
    assert (metrics[RESTARTS % "stamp"], metrics[MEMORY % "stamp"]) == (2, 0)

    folder.write_plugin(1)
    assert server.control("load", "stamps")[0] == 200
    kill_worker(server, "stamp")
    assert server.stamps() == {1}
    assert server.metrics()[RESTARTS % "stamp"] == 3


def test_a_worker_that_plugins_share_is_counted_once(start, folder, root, compile_plugin):
    shutil.copy(compile_plugin(root / "tests/host/worker/borrower.c"), folder.path / "plugins")
    server = start("--isolate")
    assert server.risk(SEGV)[0] == 500
    assert server.risk(NONE)[0] == 200
    restarts = {name: value for name, value in server.metrics().items() if "restarts" in name}
    assert restarts == {RESTARTS % "borrower": 1, RESTARTS % "faults": 0, RESTARTS % "stamp": 0}


def test_a_plugin_that_is_found_for_a_model_is_isolated(start, folder, tmp_path, monkeypatch):
    shutil.move(folder.path / "plugins" / "risky.so", tmp_path)
    monkeypatch.setenv("OPHOST_PLUGIN_PATH", str(tmp_path))
    server = start("--isolate")
    assert server.control("load", "risk")[0] == 200
    assert server.risk(SEGV)[0] == 500
    assert server.risk(NONE)[0] == 200


def test_a_crash_while_a_model_loads_fails_that_load(start, folder):
    folder.add("shape", "g (float[2] x) => (y) { y = risky.BadShape(x) }")
    server = start("--isolate")
    assert "SIGSEGV" in server.index()["shape"]["reason"]
    assert server.risk(NONE)[0] == 200


def test_a_worker_has_its_memory_limit(start):
    server = start("--isolate", "--worker-memory-limit", "128M")
    status, error = server.risk(MALLOC_MUCH)
    assert (status, "malloc gave NULL" in error) == (503, True)


def test_a_failing_call_is_saved_on_request(start, tmp_path):
    server = start("--isolate", "--save-crashes", tmp_path / "new")
    assert server.risk(SEGV)[0] == 500
    assert list((tmp_path / "new").rglob("*.npy"))
