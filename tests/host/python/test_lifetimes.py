"""Handles, the ledger, and dropping things in any order."""

import copy
import gc
import itertools
import pickle
import re

import ophost
import pytest

LOADS = "m () => (int64 h) { h = probe.CounterLoad<start = 3>() }"
TAKES = "m (int64 h, int64 by) => (int64 y) { y = probe.Increment(h, by) }"


def test_a_handle_prints_compares_and_copies(probe):
    handle = probe.counter_load(start=3)
    assert re.fullmatch(r"<probe\.Counter #\d+: at 3>", repr(handle))
    assert len({handle, probe.copy(handle), copy.deepcopy(handle), probe.counter_load()}) == 2
    with pytest.raises(ophost.Error, match="cannot be pickled"):
        pickle.dumps(handle)


def test_a_resource_goes_with_its_last_handle(probe):
    for make in (probe.counter_load, probe.counter_new, probe.counter_new):
        handle = make(start=3)
        assert [probe.increment(handle, 1) for _ in range(2)] == [4, 5]
        resource = ophost.ledger()[-1]
        assert (resource.type, resource.description) == ("probe.Counter", "at 5")
        assert resource.references["handle"] == sum(resource.references.values()) == 1
        del handle
        assert resource.id not in [item.id for item in ophost.ledger()]


def test_a_shared_resource_stays_until_its_container_is_cleared(probe):
    def load():
        return probe.counter_load(container="box", shared_name="n")

    assert [probe.increment(load(), 1) for _ in range(2)] == [1, 2]
    assert 'shared as "n" in container "box"' in str(ophost.ledger())
    kept = load()
    ophost.clear_container("box")
    assert (probe.increment(kept, 1), probe.increment(load(), 1)) == (3, 1)
    ophost.clear_container("box")


def test_handles_pass_between_sessions_and_direct_calls(probe, text_model):
    with ophost.Session(text_model(LOADS)) as session:
        fetched = session.run()["h"]
    with ophost.Session(text_model(TAKES)) as session:
        assert session.run({"h": fetched, "by": 1}) == {"y": 4}
        assert session.run({"h": probe.counter_load(), "by": 1}) == {"y": 1}
        with pytest.raises(ophost.Error, match="handle"):
            session.run({"h": 1, "by": 1})
    assert probe.increment(fetched, 1) == 5


def test_a_handle_of_another_host_is_refused(probe, probe_path):
    foreign = ophost.Host().load_op_library(probe_path).counter_load()
    with pytest.raises(ophost.Error, match="another host"):
        probe.increment(foreign, 1)


def test_a_graph_runs_on_the_very_handle_and_saves_its_loading_op(probe, text_model):
    for handle in (probe.counter_load(start=3), ophost.Session(text_model(LOADS)).run()["h"]):
        probe.increment(handle, 10)
        graph = ophost.Graph(probe.increment(probe.copy(handle), ophost.input("by", "int64", [])))
        session = ophost.Session(graph)
        assert (list(session.inputs), session.run({"by": 1})) == (["by"], {"output": 14})
        with pytest.warns(UserWarning, match="not what has changed"):
            saved = graph.serialize()
        assert ophost.Session(saved).run({"by": 1}) == {"output": 4}


def test_a_handle_with_no_loading_op_cannot_be_saved(probe):
    graph = ophost.Graph(probe.increment(probe.counter_new(), ophost.input("by", "int64", [])))
    assert ophost.Session(graph).run({"by": 2}) == {"output": 2}
    with pytest.raises(ophost.Error, match="did not come from a loading op"):
        graph.serialize()


def test_objects_can_be_dropped_in_any_order(probe_path, text_model):
    gc.collect()
    gc.freeze()  # so that each collection below is quick
    try:
        for order in itertools.permutations(["host", "probe", "session", "handle"]):
            alive = {"host": ophost.Host(threads=1)}
            alive["probe"] = alive["host"].load_op_library(probe_path)
            alive["session"] = ophost.Session(text_model(LOADS), host=alive["host"])
            alive["handle"] = alive["session"].run()["h"]
            for name in order:
                del alive[name]
                gc.collect()
                assert "handle" not in alive or "at 3" in repr(alive["handle"])
                assert "session" not in alive or "at 3" in repr(alive["session"].run()["h"])
                assert "probe" not in alive or alive["probe"].answer() == 42
    finally:
        gc.unfreeze()


def test_the_interpreter_exits_cleanly_with_everything_alive_and_running(run_python, probe_path):
    script = """
        import contextlib, sys, threading, numpy, ophost
        probe = ophost.load_op_library(sys.argv[1])
        handle = probe.counter_load(shared_name="kept")
        large = probe.copy(numpy.zeros(100_000))
        running = threading.Event()

        @ophost.op("Notify(x: T[*S]) -> (y: T[*S])")
        def notify(x):
            running.set()
            return x

        x = ophost.input("x", "float64", [None])
        mapped = ophost.Session(ophost.map_fn(notify, x), threads=4)
        cycle = [handle, mapped, ophost.Session(probe.increment.node(handle, 1))]
        cycle.append(cycle)

        def work():
            with contextlib.suppress(ophost.Error):
                while True:
                    mapped.run({"x": large})

        for target in work, work, probe.spin:
            threading.Thread(target=target, daemon=True).start()
        running.wait()
    """
    assert run_python(script, probe_path) == ""


def test_the_fixture_fails_a_test_that_leaks(run_python, probe_path, tmp_path):
    (tmp_path / "test_leaks.py").write_text(f"""
import ophost
probe = ophost.load_op_library({str(probe_path)!r})
kept = []
def test_leaks(no_leaked_resources):
    kept.append(probe.counter_load())
def test_is_clean(no_leaked_resources):
    cycle = [probe.counter_load()]
    cycle.append(cycle)
""")
    output = run_python("-mpytest", "-p", "ophost.testing", "-q", "test_leaks.py", status=1)
    assert "ERROR test_leaks.py::test_leaks" in output
    assert "probe.Counter #1" in output
    assert "2 passed, 1 error" in output
