"""Sessions: opening, running, stopping and closing."""

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import ophost
import pytest

TWO_STEPS = """m (float[N] x) => (float[N] y) {
    doubled = probe.Affine<scale = 2.0>(x)
    y = probe.Affine<scale = 3.0>(doubled)
}"""
ANSWER = "m () => (int64 y) { y = probe.Answer() }"


@pytest.fixture
def session(probe, text_model):
    with ophost.Session(text_model(TWO_STEPS)) as opened:
        yield opened


def wait_for(path):
    limit = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < limit
        time.sleep(0.005)


def test_a_model_is_a_path_or_bytes_in_either_format(probe, text_model, tmp_path):
    graph = ophost.Graph({"y": probe.affine(ophost.input("x", "float32", ["N"]), scale=6)})
    graph.save(tmp_path / "m.onnx")
    (tmp_path / "m.onnxtxt").write_bytes(text_model(TWO_STEPS))
    binary, text = graph.serialize(), text_model(TWO_STEPS)
    paths = [tmp_path / "m.onnx", str(tmp_path / "m.onnxtxt")]
    for model in [graph, *paths, binary, bytearray(binary), text, b"\xef\xbb\xbf\r\n" + text]:
        session = ophost.Session(model)
        assert repr(session) == "<ophost.Session (x: float32[N]) -> (y: float32[N])>"
        assert session.run({"x": [1, 2]})["y"].tolist() == [6, 12]


def test_inputs_and_outputs_have_types(session):
    assert list(session.inputs) == ["x"]
    assert (session.outputs["y"].dtype, session.outputs["y"].shape) == (np.float32, ("N",))


@pytest.mark.parametrize("fetch", ["doubled", ["doubled"], ("doubled",), {"doubled"}])
def test_fetch_gives_any_named_value(session, fetch):
    assert session.run(MappingProxyType({"x": [1]}), fetch=fetch) == {"doubled": 2}


def test_a_default_returns_when_its_input_is_no_longer_fed(probe, text_model):
    session = ophost.Session(text_model("m (float x = {5}) => (float y) { y = probe.Copy(x) }"))
    assert [session.run(feeds)["y"] for feeds in (None, {"x": 1}, {})] == [5, 1, 5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({},), '"x"'),
        (({"xx": [1]},), 'no input "xx" .did you mean "x"'),
        (({3: [1]},), 'no input "3"'),
        (([1],), r"feeds must be a dict by input name \(x\)"),
        (({"x": [[1]]},), r"\[1, 1\]"),
        (({"x": [1]}, ["dobled"]), "dobled"),
        (({"x": [1]}, [3]), "fetch takes the names of values"),
        (({"x": [1]}, ["y\0"]), "not a valid name"),
        (({"x": [1]}, None, None), "takes only feeds"),
    ],
)
def test_a_bad_run_names_its_cause_and_harms_nothing(session, arguments, message):
    session.run({"x": [1]})
    with pytest.raises(ophost.Error, match=message):
        session.run(*arguments)
    assert session.run({"x": [1]}) == {"y": 6}


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("missing.onnx", {}, "missing.onnx"),
        (b"\xff\xff", {}, "."),
        (3, {}, "a model is a path, bytes, a Graph, symbols or a Session, not int"),
        ("m.onnx", {"threads": -1}, "threads must be a count"),
        ("m.onnx", {"memory_limit": "1G"}, "memory_limit must be a count"),
        ("m.onnx", {"deadline": 0}, "positive number of seconds"),
        ("m.onnx", {"plugins": [3]}, "must be a path"),
        ("m.onnx", {"host": "cpu"}, "must be an ophost.Host"),
    ],
)
def test_a_bad_model_or_option_is_an_error(model, options, message):
    with pytest.raises(ophost.Error, match=message):
        ophost.Session(model, **options)


def test_a_closed_session_says_so(session):
    session.close()
    session.close()
    session.cancel()
    with pytest.raises(ophost.Error, match="closed"):
        session.run({"x": [1]})


def test_runs_leak_no_references(session, probe):
    x = np.ones(3, np.float32)
    session.run({"x": x}, ["y"]), probe.affine(x, scale=2)
    references, blocks = sys.getrefcount(x), sys.getallocatedblocks()
    for _ in range(2000):
        session.run({"x": x}), session.run({"x": x}, ["y"]), probe.affine(x, scale=2)
    assert sys.getrefcount(x) == references
    assert sys.getallocatedblocks() - blocks < 500


def test_threads_share_a_session(session):
    def work(seed):
        x = np.full(1 + seed * 3000, seed, np.float32)
        return all((session.run({"x": x})["y"] == 6 * x).all() for _ in range(200))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


def test_another_thread_runs_meanwhile_and_can_cancel(probe, tmp_path):
    session = ophost.Session(probe.spin.node(marker=tmp_path / "started"), deadline=60)
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(session.run)
        wait_for(tmp_path / "started")
        session.cancel()
        session.close()
        assert run.exception().code == "cancelled"


def test_a_deadline_stops_a_run(probe):
    with pytest.raises(ophost.Error) as caught:
        ophost.Session(probe.spin.node(), deadline=0.01).run()
    assert caught.value.code == "deadline exceeded"


def test_a_memory_limit_stops_a_run(probe, text_model):
    session = ophost.Session(text_model(TWO_STEPS), memory_limit=100_000)
    with pytest.raises(ophost.Error, match="limit"):
        session.run({"x": np.zeros(100_000, np.float32)})
    assert session.run({"x": [1]}) == {"y": 6}


def test_ctrl_c_stops_a_session_and_a_direct_call(python, probe_path, tmp_path):
    script = """
        import signal, sys, ophost
        signal.signal(signal.SIGINT, signal.default_int_handler)
        probe = ophost.load_op_library(sys.argv[1])
        session = ophost.Session(probe.spin.node(marker="first"))
        for run in session.run, lambda: probe.spin(marker="second"):
            try:
                run()
            except KeyboardInterrupt:
                print("stopped", probe.answer())
    """
    with python(script, probe_path) as process:
        try:
            for marker in ("first", "second"):
                wait_for(tmp_path / marker)
                process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "stopped 42\n" * 2
        finally:
            process.kill()


def test_plugins_stay_loaded_only_while_their_sessions_are_open(
    probe_path, other_probe_path, text_model
):
    host = ophost.Host()
    model = text_model(ANSWER)
    for path, answer in [(probe_path, 42), (other_probe_path, 7), (probe_path, 42)]:
        assert ophost.Session(model, plugins=[path], host=host).run() == {"y": answer}
    with pytest.raises(ophost.Error, match="probe"):
        ophost.Session(model, host=host)
    assert host.ledger().libraries == 0


def test_a_session_whose_plugin_has_a_rival_gets_its_own_host(probe, other_probe_path, text_model):
    with ophost.Session(text_model(ANSWER), plugins=other_probe_path) as session:
        assert (session.run()["y"], probe.answer()) == (7, 42)
        assert session.host is not ophost.default_host()


def test_a_session_does_not_unload_a_library(probe, probe_path, text_model):
    ophost.Session(text_model(ANSWER), plugins=[probe_path]).close()
    assert ophost.Session(text_model(ANSWER)).run() == {"y": 42}
