"""Placing layers and passing tensors, on the mock devices."""

import copy

import numpy as np
import ophost
import pytest
from ophost import layers
from ophost.layers import LSTM, Dense, Linear, Recurrence, Sequential, Trainer, squared_error


@pytest.fixture(scope="module", autouse=True)
def mock(build_dir):
    library = ophost.load_op_library(build_dir / "tests/host/devices/mock.so")
    yield library.path
    library.unload()


class Doubled(layers.Module):
    def __init__(self):
        self.dense = Dense(2)

    def __call__(self, x):
        return self.dense(x) * 2


class Negated(layers.Layer):
    def forward(self, x):
        return -x


def steps(graph):
    """The op, the device and the source of a copy, for each step."""
    return [(step.op, step.device, step.source_device) for step in graph.steps()]


# For each class: one of it, an input, and the op that must be on its device.
CASES = {
    layers.Bidirectional: (lambda: layers.Bidirectional(LSTM(2)), (2, 4, 3), "LSTM"),
    layers.Convolution: (lambda: layers.Convolution(2, 3), (2, 4, 3), "Conv"),
    layers.Dense: (lambda: Dense(2), (2, 3), "MatMul"),
    layers.Embedding: (lambda: layers.Embedding(4, 2), None, "Gather"),
    layers.Fold: (lambda: layers.Fold(lambda h, x: h + x), (2, 4, 3), "Add"),
    layers.Function: (lambda: layers.Function(abs(ophost.placeholder()) * 2), (2, 3), "Mul"),
    layers.Layer: (Negated, (2, 3), "Neg"),
    layers.LSTM: (lambda: LSTM(2), (2, 3), "LSTM"),
    layers.Module: (Doubled, (2, 3), "Mul"),
    layers.Recurrence: (lambda: Recurrence(LSTM(2)), (2, 4, 3), "LSTM"),
    layers.Sequential: (lambda: Dense(2) >> Dense(2), (2, 3), "MatMul"),
}
CLASSES = {x for x in vars(layers).values() if isinstance(x, type) and issubclass(x, layers.Layer)}


@pytest.mark.parametrize("kind", sorted(CLASSES, key=str), ids=lambda kind: kind.__name__)
def test_every_layer_moves_and_returns_itself(kind, normal, close):
    make, shape, op = CASES[kind]
    layer, x = make(), normal(*shape) if shape else np.array([1, 3])
    expected = layer(x)
    if op == "Conv":  # which the device lacks
        assert layer.to_cpu() is layer
        return
    assert layer.to_device("mock:1") is layer
    assert {each.device for each in layer.layers()} == {"mock:1"}
    layer.reset_state()
    close(layer(x), expected)
    assert (op, "mock:1", None) in steps(layer.graph())

    with pytest.raises(ophost.Error, match="mock:2"):
        layer.to_device("mock:3")
    with pytest.raises(ophost.Error, match="cuda:99"):
        layer.to_gpu(99)
    assert {each.device for each in layer.layers()} == {"mock:1"}

    assert layer.to_cpu() is layer
    layer.reset_state()
    close(layer(x), expected)
    assert {device for _, device, _ in steps(layer.graph())} == {"cpu"}


@pytest.mark.parametrize(
    ("make", "lacking"),
    [
        (lambda: layers.Convolution(2, 3), "float32 kernel for Conv"),
        (lambda: Dense(3, 2, dtype="float64"), "float64 kernel for MatMul"),
        (lambda: Recurrence(LSTM(2, dtype="float64")), "float64 kernel for LSTM"),
    ],
)
def test_a_layer_with_no_kernel_for_a_device_stays_where_it_was(make, lacking):
    model = Sequential([Dense(3), make()])
    with pytest.raises(ophost.Error, match=f"cannot go to mock:1, which has no {lacking}"):
        model.to_device("mock:1")
    assert {layer.device for layer in model.layers()} == {None}


def test_a_copy_of_an_lstm_on_a_device_carries_on(normal, close):
    cell, x = LSTM(2).to_device("mock:0"), normal(2, 3)
    cell(x)
    twin = copy.deepcopy(cell)
    assert twin.device == "mock:0"
    close(twin(x), cell(x))


def test_a_network_on_two_devices_equals_the_cpu_with_the_fewest_copies(c_halve, normal, close):
    first, cell, last = Linear(3000, 1000), LSTM(1000, 1000), Linear(1000, 3000)
    recurrence = Recurrence(cell)
    model = Sequential([first, c_halve, recurrence, last])
    x, target = normal(2, 3, 3000), normal(2, 3, 3000)
    trainer = Trainer(model, lambda y, t: y * t)
    expected, (loss, gradients) = model(x), trainer.gradients(x, target)

    first.to_device("mock:0"), recurrence.to_device("mock:1"), last.to_device("mock:1")
    close(model(x), expected, 1e-4)
    placed_loss, placed = trainer.gradients(x, target)
    close([placed_loss, *placed.values()], [loss, *gradients.values()], 1e-4)

    def copies(graph):
        """Apart from the uploads of parameters, which happen once."""
        moved = (s for s in graph.steps() if not s.node.startswith(("dense_", "lstm_")))
        return [(step.source_device, step.device) for step in moved if step.op == "Copy"]

    y = model(ophost.input("x", "float32", ["B", "T", 3000]))
    there = [("cpu", "mock:0"), ("mock:0", "cpu"), ("cpu", "mock:1")]
    assert copies(ophost.Graph(y)) == [*there, ("mock:1", "cpu")]
    backwards = ophost.Graph(ophost.grad(y, model.parameters()))
    assert copies(backwards)[:3] == there
    moved = [(step.node, step.device) for step in backwards.steps() if step.op == "Copy"]
    assert len(set(moved)) == len(moved)


def test_an_lstm_that_is_moved_in_mid_sequence_carries_on(normal, reference, close):
    cell, x, outputs = LSTM(4), normal(4, 1, 3), []
    for step, device in zip(x, ["cpu", "mock:0", "mock:2", "cpu"], strict=True):
        cell.to_device(device)
        for _ in range(2):
            outputs.append(cell(step))
            place = cell.state[1].__dlpack_device__()
            assert place == ((1, 0) if device == "cpu" else (12, int(device[-1])))
    close(np.vstack(outputs), reference.lstm(cell.parameters(), x.repeat(2, 0)[:, 0])[0])


def test_sequences_of_different_lengths_train_on_a_device(c_halve, sequences, close):
    model = Sequential(
        [Dense(3), c_halve, layers.Bidirectional(c_halve >> LSTM(3), LSTM(3)), Dense(3)]
    )
    trainer = Trainer(model, squared_error)
    expected, gradients = model(sequences), trainer.gradients(sequences, sequences)[1]
    model.to_device("mock")
    close(model(sequences), expected)
    close(list(trainer.gradients(sequences, sequences)[1].values()), list(gradients.values()))


def test_placement_is_saved(mock, normal, cli, close, tmp_path):
    model, x = Dense(2).to_device("mock:2") >> Dense(2), normal(1, 3)
    model.save(tmp_path / "m.onnx", x)
    session = ophost.Session(tmp_path / "m.onnx", device="mock:1", keep_on_device=True)
    y = session.run({"x": x})["y"]
    close(y.numpy(), model(x))
    assert y.__dlpack_device__() == (12, 1)
    assert "mock:2" in cli("inspect", tmp_path / "m.onnx", "-p", mock).stdout


def test_a_node_that_is_placed_by_name_needs_a_kernel(c_halve):
    x = ophost.input("x", "float32", [1])
    assert ophost.Session({"y": c_halve(x)}, device="mock:0").run({"x": [2]})["y"] == 1
    with ophost.on_device("mock:0"):
        y = c_halve(x)
    with pytest.raises(ophost.Error, match="Halve.*placed on mock:0"):
        ophost.Session(y)
    with pytest.raises(ophost.Error, match="mock:2"):
        ophost.Session(x + 1, device="mock:7")


class Foreign:
    """Another library's tensor, from before DLPack 1.0."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


def test_tensors_on_a_device_pass_by_dlpack(std, normal, close):
    x = normal(2, 3)
    resident = ophost.DeviceArray(x, "mock:1")
    assert (resident.shape, resident.dtype) == ((2, 3), np.float32)
    doubled = {"y": ophost.input("x", "float32", ["N", 3]) * 2}
    session = ophost.Session(doubled, device="mock:1", keep_on_device=True)
    y = session.run({"x": Foreign(resident)})["y"]
    again = session.run({"x": y})["y"]
    session.close()
    close([np.asarray(y), np.from_dlpack(again, device="cpu")], [2 * x, 4 * x])
    close(ophost.Session(doubled).run({"x": resident})["y"], 2 * x)
    close(std.neg(Foreign(resident)), -x)

    dense = Dense(2).to_device("mock:0")
    result = dense(resident)
    assert result.__dlpack_device__() == (12, 0)
    close(result.numpy(), dense(x))
    with pytest.raises(ophost.Error, match='"x" is int64, but must be float32'):
        ophost.Session(doubled).run({"x": ophost.DeviceArray([[1, 2, 3]], "mock:0")})


def test_a_cuda_producer_is_asked_for_the_legacy_default_stream():
    asked = []

    class Host:
        def find_device(self, name):
            asked.append(name)

    class Producer:
        def __dlpack_device__(self):
            return 2, 1

        def __dlpack__(self, stream, max_version):
            asked.append(stream)
            return np.zeros(2).__dlpack__(max_version=max_version)

    ophost._runtime.transfer.borrow(Producer(), Host())
    assert asked == ["cuda:1", 1]
