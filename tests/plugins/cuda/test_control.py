"""If, Loop and Scan give the CPU's values on a device, and keep theirs in its memory."""

import numpy as np
import ophost
import pytest

from ..std.one_node import assert_same
from .control_models import BODIES, GROWING, feeds, model
from .traffic import so_far, traffic_of, warm_traffic_of

MODELS = {**{name: model(nodes) for name, nodes in BODIES.items()}, "grows": model(GROWING, False)}


def assert_agrees(session, model, given, more=()):
    with ophost.Session(model, threads=1) as on_cpu:
        names = [*on_cpu.outputs, *more]
        results = session.run(given, names)
        for name, expected in on_cpu.run(given, names).items():
            assert_same(results[name], expected, 1e-4, 1e-4, name)


@pytest.mark.parametrize("name", MODELS)
def test_values_and_gradients_are_the_cpus(device, name):
    with ophost.Session(MODELS[name], plugins=device.plugins, device=device.name) as session:
        for steps in (3, 0, 1, 6, 2):
            assert_agrees(session, MODELS[name], feeds(steps), ["all"])


@pytest.mark.parametrize("name", MODELS)
def test_only_inputs_go_up_and_only_outputs_come_down(counted, name):
    with ophost.Session(MODELS[name], device="mock:1", threads=2) as session:
        for given in map(feeds, (2, 7)):
            results = session.run(given)
            traffic = traffic_of(counted, lambda given=given: session.run(given))
            assert traffic.with_host == (2, len(results), len(results))
            assert traffic.uploaded_bytes == sum(x.nbytes for x in given.values())
            assert traffic.downloaded_bytes == sum(y.nbytes for y in results.values())
            assert traffic.allocations == 0


@pytest.mark.parametrize("where", ["mock:1", "cpu"])
def test_a_loop_is_listed_where_it_keeps_its_results(counted, where):
    x = ophost.input("x", "float32", ["T", 3])
    steps = ophost.Graph(ophost.map_fn(lambda item: item * item, x)).steps(device=where)
    assert [step.device for step in steps if step.op == "Scan"] == [where]


def test_a_step_copies_each_state_and_each_stacked_item_once(counted):
    with ophost.Session(model(BODIES["scan"], False), device="mock:1") as session:
        for steps in (2, 7):
            traffic = warm_traffic_of(counted, lambda steps=steps: session.run(feeds(steps)))
            assert traffic.device_copies == 2 * steps + 1  # and the last state


def test_a_sequence_and_a_capture_go_once_to_each_device_that_reads_them(counted):
    x, scale = ophost.input("x", "float32", ["T", 3]), ophost.input("scale", "float32", [3])
    with ophost.on_device("mock:0"):
        doubled = scale * 2

    def on_each(item):
        results = []
        for name in ("mock:0", "mock:1", "cpu"):
            with ophost.on_device(name):
                results.append(item * doubled)
        return tuple(results)

    with ophost.Session(list(ophost.map_fn(on_each, x))) as session:
        for steps in (2, 7):
            given = {"x": np.arange(3 * steps, dtype="float32").reshape(-1, 3), "scale": [1, 2, 3]}
            for result in session.run(given).values():
                assert np.array_equal(result, given["x"] * [2, 4, 6])
            traffic = traffic_of(counted, lambda given=given: session.run(given))
            assert (traffic.uploads, traffic.downloads) == (3, 3)
            assert traffic.device_copies == 1 + 2 * steps


def test_a_watched_value_of_a_body_is_that_of_each_step(counted, cli, tmp_path):
    (tmp_path / "m.onnx").write_bytes(MODELS["other axes"])
    inputs = []
    for name, array in feeds(3).items():
        np.save(tmp_path / f"{name}.npy", array)
        inputs += ["-i", f"{name}={tmp_path / name}.npy"]
    for device in ("cpu", "mock"):
        options = ["-p", counted.path, "--device", device, "--watch", tmp_path / device]
        cli("run", tmp_path / "m.onnx", *inputs, *options)
    files = sorted((tmp_path / "cpu").glob("*.npy"))
    assert any("next" in file.name for file in files)
    for file in files:
        assert_same(np.load(tmp_path / "mock" / file.name), np.load(file), 1e-4, 1e-4, file.name)


def test_an_effect_that_passes_a_state_on_happens_in_each_step(counted, caplog):
    x = ophost.input("x", "float32", ["T", 1])
    total = ophost.scan(lambda h, item: counted.log_first(h) + item, [x[0] * 2], [x])
    with ophost.Session({"y": total}, device="mock:0") as session:
        assert session.run({"x": [[1], [2], [3]]})["y"] == 8
    assert [message[-1] for message in caplog.messages] == ["2", "3", "5"]


# ---- Failures in mid-loop ----

PICKING = """
    last, all = Loop(steps, "", start) <body = step (i, go, h) => (on, next, out) {
        on = Identity(go)
        next = MatMul(h, w)
        out = Gather(next, i)
    }>"""


def test_an_error_in_a_step_is_the_cpus_and_spares_the_next_run(device):
    picking, messages = model(PICKING, False), []
    for name in ("cpu", device.name):
        with ophost.Session(picking, plugins=device.plugins, device=name) as session:
            with pytest.raises(ophost.Error, match="holds 2, which is out of range") as raised:
                session.run(feeds(5))
            messages.append(str(raised.value))
            assert_agrees(session, picking, feeds(2))
    assert messages[0] == messages[1]


def test_a_stacked_item_that_changes_its_shape_is_an_error(device):
    changing = model(BODIES["sizes that change"].replace("next, out)", "next, bent)"), False)
    with ophost.Session(changing, plugins=device.plugins, device=device.name) as session:
        with pytest.raises(ophost.Error, match="must keep its type and shape"):
            session.run(feeds(3))
        assert_agrees(session, changing, feeds(1))


def test_a_run_that_is_cancelled_in_a_step_spares_the_next(counted):
    stop_at = [2]

    def note(step):
        if step in stop_at:
            session.cancel()
        return np.float32(1)

    def step(total, item, number):
        return total + item * ophost.py_func(note, [number], "float32", shapes=[()])

    x, numbers = ophost.input("x", "float32", ["T", 2]), ophost.input("n", "int64", ["T"])
    total = ophost.scan(step, [np.zeros(2, "float32")], [x, numbers])
    given = {"x": np.ones((5, 2), "float32"), "n": np.arange(5)}
    with ophost.Session({"y": total}, device="mock:0") as session:
        with pytest.raises(ophost.Error, match="cancelled"):
            session.run(given)
        stop_at.clear()
        assert session.run(given)["y"].tolist() == [5, 5]


def test_the_host_does_not_run_far_ahead_of_a_device_under_a_deadline(counted):
    with ophost.Session(model(BODIES["scan"], False), device="mock:1", deadline=1e6) as session:
        session.run(feeds(32))
        assert traffic_of(counted, lambda: session.run(feeds(32))).waits == 32 // 16 + 1


@pytest.mark.parametrize("name", ["other axes", "sizes that change", "grows"])
def test_each_allocation_on_the_device_may_fail(mock_plugin, name):
    host = ophost.Host()
    counted, failures = host.load_op_library(mock_plugin.with_name("counted.so")), 0
    with ophost.Session(MODELS[name], device="mock:2", host=host) as session:
        # A failed run gives its memory back, so each run gets one block further than the last.
        for allowed in range(200):
            counted.limit_allocations(so_far(counted).allocations + allowed)
            try:
                assert_agrees(session, MODELS[name], feeds(3))
                break
            except ophost.Error as error:
                assert "the device is out of memory" in str(error)
                failures += 1
            finally:
                counted.limit_allocations(-1)
    counted.unload()
    assert 3 < failures < 200


@pytest.mark.parametrize(
    ("values", "dtype"), [([1.5, 2.5], "float32"), ([1, 2], "int64"), (["a", "b"], "string")]
)
def test_where_goes_to_a_device_only_for_the_type_that_it_has_a_kernel_for(counted, values, dtype):
    x = ophost.constant(values, dtype)
    y = ophost.load_op_library("std").where(ophost.input("c", "bool", [2]), x, x[0])
    with ophost.Session({"y": y}, device="mock:0") as session:
        traffic = traffic_of(counted, lambda: session.run({"c": [False, True]}))
        assert len(set(session.run({"c": [False, True]})["y"])) == 2
    assert traffic.downloads == (dtype == "float32")
