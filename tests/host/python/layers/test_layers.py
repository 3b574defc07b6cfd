"""Each layer against NumPy, and what all layers share."""

import numpy as np
import ophost
import pytest
from ophost.layers import (
    LSTM,
    Convolution,
    Dense,
    Embedding,
    Module,
    Recurrence,
    Sequential,
    set_seed,
)


def test_dense_takes_its_size_and_type_from_its_first_input(std, normal, close):
    dense = Dense(2, activation=std.tanh)
    with pytest.raises(AttributeError, match="made by the first call"):
        _ = dense.weight
    for x in (normal(5, 3), normal(3), normal(2, 4, 3), normal(0, 3)):
        close(dense(x), np.tanh(x @ dense.weight.value + dense.bias.value))
    with pytest.raises(ophost.Error, match=r"needs a weight of float32\[4, 2\].*float32\[3, 2\]"):
        dense(normal(5, 4))
    assert Dense(2)(np.zeros((1, 3))).dtype == np.float64
    assert [p.shape for p in Dense(3, 2, bias=False).parameters()] == [(3, 2)]


def test_parameters_are_assigned_as_arrays_before_or_after_the_first_call():
    dense = Dense(1)
    dense.weight, dense.bias = [[1], [2]], [0]
    assert dense([[1, 1]]).tolist() == [[3]]
    weight = dense.weight
    dense.weight = np.float32([[3], [4]])
    assert (dense([[1, 1]]).tolist(), dense.weight is weight) == ([[7]], True)
    with pytest.raises(ophost.Error, match=r"\[3, 1\]"):
        dense.weight = np.zeros((3, 1), "float32")


def test_a_seed_fixes_the_initial_values():
    def weights(**options):
        return Dense(3, 2, **options).weight.value.tolist()

    assert weights(seed=1) == weights(seed=1) != weights(seed=2)
    set_seed(7)
    first, second = weights(), weights()
    set_seed(7)
    assert weights() == first != second


def test_embedding_looks_up_rows(close):
    table = Embedding(5, 2)
    close(table(np.uint8([[4, 0]])), table.weight.value[[[4, 0]]])
    close(table([[1, 2], [3]]), [table.weight.value[[1, 2]], table.weight.value[[3]]])
    with pytest.raises(ophost.Error, match="5"):
        table([5])
    with pytest.raises(ophost.Error, match="takes integers"):
        table(np.zeros(2, "float32"))


def test_convolution_slides_its_filters(normal, close):
    layer, x = Convolution(4, (2, 3), stride=(1, 2), padding=1), normal(2, 3, 5, 6)
    y = layer(x)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2, 3), (2, 3))[:, :, :, ::2]
    expected = np.einsum("nchwij,fcij->nfhw", windows, layer.weight.value)
    close(y, expected + layer.bias.value[:, None, None])
    assert Convolution(4, 3, padding="same", groups=2)(normal(1, 2, 7)).shape == (1, 4, 7)


def test_an_lstm_keeps_its_state_until_it_is_reset(python_halve, normal, reference, close):
    cell, x = LSTM(4), normal(2, 5, 3)
    model = python_halve >> cell
    steps = np.stack([model(x[:, t]) for t in range(5)], axis=1)
    close(steps, np.stack([reference.lstm(cell.parameters(), row / 2)[0] for row in x]))
    close(cell.state[0], steps[:, -1])
    with pytest.raises(ophost.Error, match="batch of 2, but its input is a batch of 1"):
        model(x[:1, 0])
    model.reset_state()
    close(cell(x[:1, 0] / 2), steps[:1, 0])


def test_an_lstm_steps_from_a_state_that_the_caller_keeps(normal, reference, close):
    cell, x, state = LSTM(4), normal(1, 3), (normal(1, 4), normal(1, 4))
    after = np.vstack(cell.step(x, state))
    close(after, np.array(reference.lstm(cell.parameters(), x, (state[0][0], state[1][0]))[1]))
    assert cell.state is None


def test_an_lstm_steps_on_symbols_too(normal, reference, close):
    cell, x = LSTM(4), normal(2, 3)
    step = ophost.input("step", "float32", [1, 3])
    cell(x[:1])
    y = ophost.Session({"y": cell(step)}).run({"step": x[1:]})["y"]
    close(y[0], reference.lstm(cell.parameters(), x)[0][1])
    with pytest.raises(ophost.Error, match="last stepped on symbols"):
        cell(x[:1])


def test_a_session_serves_every_batch_and_length_until_a_layer_changes(normal, close):
    traces = []

    class Scaled(Module):
        factor = 1

        def forward(self, x):
            traces.append(x)
            return x * self.factor

    scaled = Scaled()
    model = Sequential([Recurrence(LSTM(2)), scaled])
    x = normal(2, 5, 3)
    y, count = model(x), len(traces)
    model(normal(7, 9, 3))
    assert len(traces) == count
    scaled.factor = 2
    close(model(x), 2 * y)


def test_a_function_may_read_the_sizes_of_its_input(normal, close):
    model = Sequential([lambda x: x / x.shape[0]])
    for x in (normal(2, 3), normal(4, 3)):
        close(model(x), x / len(x))


class Residual(Module):
    def __init__(self, halve):
        self.halve = halve
        self.blocks = [Dense(3), Recurrence(LSTM(3))]
        self.gain = ophost.Parameter(2, "float32")

    def __call__(self, x):
        for block in self.blocks:
            x = x + self.halve(block(x))
        return x * self.gain


def test_a_module_collects_its_layers_and_runs_on_arrays_lists_and_symbols(halve, sequences, close):
    model = Residual(halve)
    outputs = model(sequences)
    close(outputs, [model(x[None])[0] for x in sequences])
    y = model(ophost.input("x", "float32", ["B", "T", 3]))
    close(ophost.Session({"y": y}).run({"x": sequences[0][None]})["y"][0], outputs[0])
    assert list(model.named_parameters()) == [
        *("blocks.0.weight", "blocks.0.bias", "blocks.1.cell.weight"),
        *("blocks.1.cell.recurrent_weight", "blocks.1.cell.bias", "gain"),
    ]


def test_a_module_follows_changes_to_its_lists(halve, sequences, close):
    model = Residual(halve)
    model(sequences)
    for change in (lambda: model.blocks.append(Dense(3)), model.blocks.reverse, model.blocks.pop):
        change()
        close(model(sequences), [model(x[None])[0] for x in sequences])


def test_a_module_may_do_anything_with_its_arguments(sequences, close):
    class Free(Module):
        def __init__(self):
            self.dense = Dense(2)

        def __call__(self, items, mode="sum"):
            return {mode: getattr(np, mode)([self.dense(item)[0] for item in items], axis=0)}

    model = Free()
    result = model(sequences, mode="max")
    close(result["max"], np.max([model.dense(x[0]) for x in sequences], axis=0))


def test_the_layers_that_a_function_names_count_as_its_own():
    dense = Dense(3, 2)
    assert Sequential([lambda x: dense(x) * 2, dense]).parameters() == [dense.weight, dense.bias]


def test_layers_run_in_the_host_of_their_ops(halve_path, normal, close):
    host = ophost.Host()
    dense = Dense(2)
    model = Sequential([dense, host.load_op_library(halve_path).halve, Recurrence(LSTM(2))])
    x = normal(1, 2, 3)
    close(model(list(x)), list(model(x)))
    assert dense.weight._node.host is host


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Dense(0), "sizes from 1 on, not 0"),
        (lambda: Dense(), r"Dense\(units\) or Dense\(inputs, units\)"),
        (lambda: Sequential([Dense]), "make one by calling the class"),
        (lambda: Sequential(Dense(1)), "takes a list"),
        (lambda: Dense(1)(np.zeros(2, "int32")), "takes floats"),
        (lambda: Dense(1)([1.0], [2.0]), r"Dense\(1\) was given 2 inputs"),
        (lambda: Dense(1)(ophost.input("x", "float32", [2, None])), "declare that size"),
        (lambda: Dense(1)([]), "empty list"),
        (lambda: LSTM(1)(np.zeros((1, 2, 3))), r"use Recurrence\(LSTM\(1\)\)"),
        (lambda: ophost.map_fn(LSTM(1), np.zeros((1, 2, 3))), "map_fn and scan do not carry"),
        (lambda: Sequential([np.tanh])([1.0]), "py_func|Symbol"),
        (lambda: Sequential([lambda x: None])([1.0]), "returned nothing"),
        (lambda: Module()(np.zeros(1)), "must define __call__ or forward"),
    ],
)
def test_misuse_is_named(make, message):
    with pytest.raises(ophost.Error, match=message):
        make()


def test_a_module_may_have_attributes_called_layers_and_graph(normal, tmp_path):
    class Stack(ophost.layers.Module):
        def __init__(self):
            self.layers, self.graph = [LSTM(2), Dense(3)], "mine"

        def __call__(self, x):
            return self.layers[1](self.layers[0](x))

    model = Stack().to_cpu()
    model(normal(2, 3))
    model.reset_state()
    model.save(tmp_path / "m.onnx")
    assert (model.layers[0].state, model.layers[1].device) == (None, "cpu")
