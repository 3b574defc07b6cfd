"""Plugins in worker processes. Each test has its own copy of a file, to see who maps it."""

import logging
import os
import pickle
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import ophost
import pytest

NONE, SEGV, ABORT, EXIT, HANG, MALLOC_MUCH, FAIL = 0, 1, 2, 3, 4, 11, 13
X = np.array([3, 6], np.float32)
RISK = "g (int64 risk, float[N] x) => (y) { [step] y = risky.Risk(risk, x) }"


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


@pytest.fixture
def host():
    return ophost.Host()


@pytest.fixture
def risky(risky_so, tmp_path):
    return shutil.copy(risky_so, tmp_path)


@pytest.fixture
def never_mapped(risky):
    yield risky
    assert not is_mapped(risky)


@pytest.fixture
def ops(host, never_mapped):
    return host.load_op_library(never_mapped, isolated=True)


@pytest.fixture(scope="module")
def where_so(compile_plugin):
    return compile_plugin(Path(__file__).with_name("where.c"))


@pytest.fixture
def where(where_so, tmp_path):
    return shutil.copy(where_so, tmp_path)


@pytest.fixture
def model(text_model):
    return text_model("g () => (pid) { pid = where.Process() }", "where")


def is_here(result):
    return int(result["pid"] if isinstance(result, dict) else result) == os.getpid()


def crash(ops):
    with pytest.raises(ophost.Error, match="SIGSEGV"):
        ops.risk(SEGV, X)


# ---- Faults ----


@pytest.mark.parametrize(("risk", "cause"), [(SEGV, "SIGSEGV"), (ABORT, "SIGABRT"), (EXIT, "7")])
def test_a_crash_is_an_error_and_the_next_call_works(ops, risk, cause):
    with pytest.raises(ophost.Error, match=f"risky.so .*{cause}.* in risky.Risk") as caught:
        ops.risk(risk, X)
    assert caught.value.code == "crashed"
    assert ops.risk(NONE, X).tolist() == [1, 2]


def test_a_session_kills_a_kernel_at_its_deadline(never_mapped, text_model):
    model = text_model(RISK, "risky")
    with ophost.Session(model, plugins=[never_mapped], isolated=True, deadline=1) as session:
        with pytest.raises(ophost.Error, match='"step".*did not stop') as caught:
            session.run({"risk": HANG, "x": X})
        assert caught.value.code == "deadline exceeded"
        assert session.run({"risk": NONE, "x": X})["y"].tolist() == [1, 2]


def test_the_deadline_also_holds_for_a_constant_that_is_folded(never_mapped, text_model):
    graph = "g () => (y) <int64 r = {4}, float[1] x = {1}> { y = risky.Risk(r, x) }"
    options = {"plugins": never_mapped, "isolated": True, "deadline": 0.05}
    with pytest.raises(ophost.Error, match="did not stop"):
        ophost.Session(text_model(graph, "risky"), **options).run()


def test_a_crash_while_inferring_or_loading_is_an_error(ops, monkeypatch):
    with pytest.raises(ophost.Error, match="SIGSEGV"):
        ops.bad_shape(ophost.input("x", "float32", [2]))
    monkeypatch.setenv("RISKY_CRASHES_ON_LOAD", "1")
    with pytest.raises(ophost.Error, match="SIGSEGV"):
        ophost.Host().load_op_library(ops.path, isolated=True)


def test_ctrl_c_stops_a_direct_call_that_hangs(python, risky, await_hang):
    script = """
        import sys, ophost
        ops = ophost.load_op_library(sys.argv[1], isolated=True)
        try:
            ops.risk(4, [3])
        except KeyboardInterrupt:
            print("then", ops.risk(0, [3]))
    """
    with python(script, risky) as process:
        await_hang(process)
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().endswith("then [1.]\n")
    assert process.returncode == 0


def test_a_lost_state_says_how_to_start_anew(host, ops):
    assert [ops.tick(), ops.tick()] == [1, 2]
    crash(ops)
    for _ in range(2):
        with pytest.raises(ophost.Error, match=r"worker died.*forget_calls\(\)") as caught:
            ops.tick()
        assert caught.value.code == "state lost"
    host.forget_calls()
    assert ops.tick() == 1


def test_only_a_resource_that_was_changed_is_lost(host, ops):
    loaded, changed = ops.load(start=5), ops.load(start=7)
    assert ops.add_one(changed) == 8
    assert [resource.description for resource in host.ledger()] == ["at 5", "at 8"]
    crash(ops)
    assert ops.read(loaded) == 5
    with pytest.raises(ophost.Error, match="worker died"):
        ops.read(changed)


def test_logs_and_deaths_reach_the_logger(ops, caplog):
    with pytest.raises(ophost.Error, match=r"no luck with \[2\]"):
        ops.risk(FAIL, X)
    crash(ops)
    warning, death = caplog.records
    assert (warning.name, warning.levelno, death.levelno) == ("ophost", 30, logging.ERROR)
    assert "about to fail" in warning.getMessage()
    assert "risky_write_nowhere" in death.getMessage()


# ---- Options ----


def test_a_worker_has_a_memory_limit_and_saves_its_crashes(host, never_mapped, tmp_path):
    folder = tmp_path / "new" / "crashes"
    worker = ophost.WorkerOptions(memory_limit=64 << 20, save_crashes=folder)
    ops = host.load_op_library(never_mapped, isolated=worker)
    with pytest.raises(ophost.Error, match="malloc gave NULL"):
        ops.risk(MALLOC_MUCH, X)
    crash(ops)
    [script] = folder.glob("*/repeat.sh")
    assert "SIGSEGV" in subprocess.run(script, capture_output=True, text=True).stderr


def test_options_are_never_ignored(host, never_mapped):
    limited = ophost.WorkerOptions(memory_limit=64 << 20)
    ops = host.load_op_library(never_mapped, isolated=True)
    with pytest.raises(ophost.Error, match="already isolated"):
        host.load_op_library(never_mapped, isolated=limited)
    del ops
    ops = host.load_op_library(never_mapped, isolated=limited)
    assert host.load_op_library(never_mapped, isolated=True) is ops
    with pytest.raises(ophost.Error, match="malloc gave NULL"):
        ops.risk(MALLOC_MUCH, X)


def test_wrong_options_are_refused(host, never_mapped):
    for isolated in ("no", None, {"memory_limit": 1}):
        with pytest.raises(ophost.ArgumentError, match="isolated is True, False or"):
            host.load_op_library(never_mapped, isolated=isolated)
    with pytest.raises(ophost.ArgumentError, match="memory_limit"):
        ophost.WorkerOptions(memory_limit=-1)
    with pytest.raises(ophost.Error, match="cannot make the folder"):
        host.load_op_library(never_mapped, isolated=ophost.WorkerOptions(save_crashes=never_mapped))


# ---- It is never mapped ----


def test_gradients_layers_and_saving_leave_it_in_its_worker(halve_so, tmp_path, run_python):
    script = """
        import pickle, sys, ophost
        from ophost.layers import Dense, Sequential
        ops = ophost.load_op_library(sys.argv[1], isolated=True)
        x = ophost.input("x", "float32", [1, 2])
        y = Sequential([Dense(2), ops.halve])(x)
        graph = ophost.Graph({"y": y, "dx": ophost.grad(ops.halve(x * 6), x)})
        graph.save("model.onnx")
        copy = pickle.loads(pickle.dumps(ophost.Session(graph)))
        for session in (ophost.Session(graph), ophost.Session("model.onnx"), copy):
            print(session.run({"x": [[1, 2]]})["dx"])
        with open("/proc/self/maps") as maps:
            print("halve.so" in maps.read())
    """
    assert run_python(script, halve_so) == "[[3. 3.]]\n" * 3 + "False\n"


def test_pickles_stay_isolated_in_another_process(where, model, host, tmp_path, run_python):
    ops = host.load_op_library(where, isolated=True)
    sessions = [
        ophost.Session(model, plugins=where, isolated=True),
        ophost.Session({"pid": ops.process.node()}),
    ]
    predictor = ophost.ray.Predictor(sessions[0])
    (tmp_path / "all").write_bytes(pickle.dumps((ops.process, predictor, sessions)))
    script = """
        import os, pickle
        with open("all", "rb") as file:
            op, predictor, sessions = pickle.load(file)
        ids = [op(), predictor({})["pid"], *(session.run()["pid"] for session in sessions)]
        with open("/proc/self/maps") as maps:
            print(os.getpid() in ids, "where.so" in maps.read())
    """
    assert run_python(script) == "False False\n"


def test_a_plugin_that_the_model_finds_is_isolated_too(where, model, tmp_path):
    host = ophost.Host(plugin_path=tmp_path)
    with ophost.Session(model, isolated=True, host=host) as session:
        assert not is_here(session.run())
        assert not is_here(ophost.Session(session).run())
    assert not is_mapped(where)
    with pytest.raises(ophost.Error, match="where.Process"):
        ophost.Session(model, isolated=True, host=ophost.Host(plugin_path=tmp_path, search=False))


def test_a_model_cannot_name_a_file_as_a_domain(where, text_model):
    with pytest.raises(ophost.Error, match="where.Process"):
        model = text_model("g () => (pid) { pid = where.Process() }", "where", where)
        ophost.Session(model, isolated=True, host=ophost.Host())


def test_a_reloaded_plugin_stays_isolated(never_mapped, risky_so):
    ops = ophost.Host(reload=True).load_op_library(never_mapped, isolated=True)
    shutil.copy(risky_so.with_name("risky_2.so"), never_mapped)
    assert [ops.build(), ops.reload().build()] == [1, 2]
    crash(ops)


# ---- Both ways at once ----

ORDERS = pytest.mark.parametrize("order", [(False, True), (True, False)], ids=str)


@ORDERS
@pytest.mark.parametrize("by_domain", [False, True])
def test_two_libraries_each_run_where_they_were_asked_to(where, tmp_path, order, by_domain):
    host = ophost.Host(plugin_path=tmp_path)
    name = "where" if by_domain else where
    libraries = {isolated: host.load_op_library(name, isolated=isolated) for isolated in order}
    std, zero = host.load_op_library("std"), ophost.Parameter(0, "int64", host=host)
    for isolated in order * 2:
        ops = libraries[isolated]
        assert host.load_op_library(name, isolated=isolated) is ops
        host.forget_calls()
        for other in order:
            assert is_here(libraries[other].process()) != other
        graph = ophost.Graph({"pid": std.add(ops.process.node(), zero)})
        assert is_here(ophost.Session(graph).run()) != isolated
        assert not is_here(ophost.Session(graph, isolated=True).run())
    with pytest.raises(ophost.ArgumentError, match="two different ops"):
        ophost.Session([ops.process.node() for ops in libraries.values()])
    with pytest.raises(ophost.ArgumentError, match="only one is isolated"):
        ophost.Session([libraries[True].process.node(), libraries[False].loader.node()])


@ORDERS
@pytest.mark.parametrize("plugins", ["path", "domain", "found"])
def test_two_sessions_each_run_where_they_were_asked_to(where, model, tmp_path, order, plugins):
    options = {"plugins": {"path": where, "domain": "where", "found": None}[plugins]}
    options["host"] = ophost.Host(plugin_path=tmp_path)
    sessions = [(way, ophost.Session(model, isolated=way, **options)) for way in order * 2]
    for isolated, session in sessions:
        assert is_here(session.run()) != isolated
        assert is_here(ophost.Session(session).run()) != isolated
        session.close()


@ORDERS
def test_what_is_left_serves_models_when_the_other_is_unloaded(host, where, model, order):
    first, second = (host.load_op_library(where, isolated=isolated) for isolated in order)
    second.unload()
    assert is_here(ophost.Session(model, host=host).run()) != order[0]
    assert is_here(first.process()) != order[0]


def test_a_failed_load_leaves_the_other_in_place(host, risky, text_model, monkeypatch):
    host.load_op_library(risky)
    monkeypatch.setenv("RISKY_CRASHES_ON_LOAD", "1")
    with pytest.raises(ophost.Error, match="SIGSEGV"):
        host.load_op_library(risky, isolated=True)
    session = ophost.Session(text_model(RISK, "risky"), host=host)
    assert session.run({"risk": NONE, "x": X})["y"].tolist() == [1, 2]


@ORDERS
def test_each_way_has_its_own_shared_resource_which_outlasts_sessions(
    host, risky, text_model, order
):
    graph = 'g () => (y) { h = risky.Load<shared_name = "n">()  y = risky.AddOne(h) }'
    counts = []
    for isolated in order * 2:
        options = {"plugins": risky, "isolated": isolated, "host": host}
        with ophost.Session(text_model(graph, "risky"), **options) as session:
            counts.append(int(session.run()["y"]))
    host.clear_container()
    assert counts == [1, 1, 2, 2]


def test_a_handle_of_one_way_is_refused_by_the_other(host, risky):
    here, there = (host.load_op_library(risky, isolated=isolated) for isolated in (False, True))
    for maker, user in [(here, there), (there, here)]:
        with pytest.raises(ophost.Error, match="lives in"):
            user.read(maker.load())


def test_a_kernel_loads_resources_with_the_op_of_its_own_way(host, where):
    libraries = [host.load_op_library(where, isolated=isolated) for isolated in (False, True)]
    assert [is_here(ops.loader()) for ops in libraries * 2] == [True, False] * 2


# ---- The interpreter's life ----


def test_a_fork_gets_its_own_worker_and_no_worker_outlives_python(where, run_python):
    script = """
        import os, sys, ophost
        ops = ophost.load_op_library(sys.argv[1], isolated=True)
        before = int(ops.process())
        if (child := os.fork()) == 0:
            print(ops.process(), flush=True)
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        print(before, ops.process())
        ophost.kept = ops
    """
    # The output ends only when every worker, which shares it, has gone.
    child, before, after = map(int, run_python(script, where).split())
    assert child != before == after


def test_closing_the_last_session_ends_the_worker(where, model, host):
    with ophost.Session(model, plugins=where, isolated=True, host=host) as session:
        worker = Path(f"/proc/{session.run()['pid']}")
        assert worker.exists()
    assert not worker.exists()
