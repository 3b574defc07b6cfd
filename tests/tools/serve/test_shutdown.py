"""The drain time bounds the way out, whatever is running."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = pytest.mark.sanitized
HANG = 4
HANGING_PLUGIN = r"""
#include <stdio.h>
#include <unistd.h>
#include <ophost/plugin.h>

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    fputs("{\"message\": \"hanging\"}\n", stderr);
    for (;;) pause();
}
"""


def test_runs_and_waits_are_cancelled_and_their_clients_are_told(folder, start):
    server = start("--drain-time", 0.2, "--deadline", 1000, "--runs", 1)
    with ThreadPoolExecutor() as pool, folder.holding():
        replies = [pool.submit(server.infer, "stamps") for _ in range(3)]
        server.wait_for_metric('queued_requests{model="stamps"}', 2)
        server.process.terminate()
        assert server.process.wait(60) == 0
    assert [reply.result()[0] for reply in replies] == [503] * 3
    errors = [reply.result()[1]["error"] for reply in replies]
    assert (errors.count("the server is stopping"), "cancelled" in "".join(errors)) == (2, True)


@pytest.fixture
def hung(risky_folder, start):
    """Starts a server, and in it a run that never polls."""
    with ThreadPoolExecutor() as pool:

        def begin(*options):
            server = start("--deadline", 1000, *options)
            pool.submit(server.risk, HANG)
            server.wait_for_metric('running_requests{model="risk"}', 1)
            return server

        yield begin


def test_a_kernel_that_does_not_stop_is_named_and_left_behind(hung):
    server = hung("--drain-time", 1)
    server.process.terminate()
    assert server.wait_for_end() == 1
    model, op, end = server.log()[-3:]
    assert model == 'a run of model "risk" did not stop'
    assert 'node "step" (risky.Risk) of the plugin' in op and op.endswith("risky.so")
    assert end == "stopped without the runs that are stuck"


def test_an_isolated_one_is_killed_and_the_end_is_clean(hung):
    server = hung("--drain-time", 0, "--isolate")
    server.process.terminate()
    assert server.process.wait(60) == 0


@pytest.mark.parametrize("second", [signal.SIGTERM, signal.SIGINT])
def test_a_second_signal_ends_it_at_once(hung, second):
    server = hung("--drain-time", 1000)
    server.process.terminate()
    server.wait_for_log("draining")
    server.process.send_signal(second)
    assert server.wait_for_end() == 1
    assert server.log()[-1] == "stopped at once by a second signal"


def test_a_reload_that_never_ends_does_not_keep_it(folder, start, compile_plugin, tmp_path):
    server = start("--drain-time", 0)
    (tmp_path / "hang.c").write_text(HANGING_PLUGIN)
    shutil.copy(compile_plugin(tmp_path / "hang.c"), folder.path / "plugins")
    server.process.send_signal(signal.SIGHUP)
    server.wait_for_log("hanging")
    server.process.terminate()
    assert server.wait_for_end() == 1
    assert "while still loading" in server.log()[-1]
