"""Recurrence, Fold and Bidirectional, and sequences of different lengths."""

import numpy as np
import onnx
import ophost
import pytest
from ophost.layers import (
    LSTM,
    Bidirectional,
    Dense,
    Fold,
    Module,
    Recurrence,
    Sequential,
    Trainer,
    squared_error,
)


class Stepper(Module):
    """Hides an LSTM from the fast op."""

    def __init__(self, cell):
        self.cell = cell

    def __call__(self, x):
        return self.cell(x)


@pytest.mark.parametrize("wrap", [lambda cell: cell, Stepper], ids=["op", "scan"])
@pytest.mark.parametrize("backwards", [False, True])
def test_an_lstm_runs_either_way_from_any_state(
    wrap, backwards, sequences, normal, reference, close
):
    sequences.append(normal(0, 3))
    cell, state = LSTM(3, 2), (normal(5, 2), normal(2))
    order = slice(None, None, -1 if backwards else 1)
    expected = [
        reference.lstm(cell.parameters(), x[order], (h, state[1]))
        for x, h in zip(sequences, state[0], strict=True)
    ]
    close(
        Recurrence(wrap(cell), go_backwards=backwards, initial_state=state)(sequences),
        [y[order] for y, _ in expected],
    )
    last = Fold(wrap(cell), go_backwards=backwards, return_full_state=True)(
        sequences, initial_state=state
    )
    close(np.stack(last, axis=1), np.array([each for _, each in expected]))
    assert cell.state is None


def test_only_a_chain_that_ends_in_its_lstm_uses_the_op_for_all_steps(python_halve, normal):
    def outermost(cell):
        graph = Recurrence(cell).graph(normal(1, 2, 3))
        return [node.op_type for node in onnx.load_from_string(graph.serialize()).graph.node]

    assert "Scan" not in outermost(LSTM(2))
    assert {"MatMul", "LSTM"} <= set(outermost(Dense(2) >> LSTM(2))) - {"Scan"}
    with pytest.warns(UserWarning, match="Python op"):
        assert "LSTM" in outermost(python_halve >> LSTM(2))
    assert "LSTM" not in outermost(LSTM(2) >> Dense(2))


def test_what_comes_before_the_cell_sees_one_step_at_a_time(std, normal, reference, close):
    cell, x = LSTM(2), normal(4, 5, 3)
    y = Recurrence((lambda step: step - std.reduce_mean(step)) >> cell)(x)
    centred = x - x.mean(axis=(0, 2), keepdims=True)
    close(y, np.stack([reference.lstm(cell.parameters(), row)[0] for row in centred]))


def test_initial_states_may_be_in_a_list(sequences, normal, close):
    cell, states = LSTM(2), [normal(4, 2), normal(4, 2)]
    expected = Recurrence(cell, initial_state=tuple(states))(sequences)
    close(Recurrence(cell, initial_state=states)(sequences), expected)
    close(Recurrence(cell)(sequences, initial_state=states), expected)


def test_stacked_cells_each_carry_their_state(sequences, reference, close):
    first, dense, second = LSTM(4), Dense(2), LSTM(2)
    outputs = Recurrence(first >> second >> dense)(sequences)
    hidden = (reference.lstm(first.parameters(), x)[0] for x in sequences)
    hidden = (reference.lstm(second.parameters(), x)[0] for x in hidden)
    close(outputs, [h @ dense.weight.value + dense.bias.value for h in hidden])
    close(Fold(first >> second >> dense)(sequences), np.stack([y[-1] for y in outputs]))


def test_any_function_of_a_state_and_a_step_is_a_cell(std, halve, sequences, close):
    close(Recurrence(std.add)(sequences), [x.cumsum(0) for x in sequences])
    close(
        Fold(halve >> std.max, initial_state=-9)(sequences),
        np.stack([x.max(0) / 2 for x in sequences]),
    )
    previous = Recurrence(lambda held, x: (x, held), go_backwards=True, initial_state=7)
    close(previous(sequences), [np.vstack([x[1:], [[7] * 3]]) for x in sequences])
    count = Fold(lambda n, _: n + 1, initial_state=np.zeros(1, "int32"))(sequences)
    assert count.tolist() == [[len(x)] for x in sequences]


def test_bidirectional_joins_both_directions(sequences, reference, close):
    layer = Bidirectional(LSTM(2))
    outputs = layer(sequences)
    forwards, backwards = layer.forwards.parameters(), layer.backwards.parameters()
    assert not np.array_equal(forwards[0], backwards[0])
    for x, y in zip(sequences, outputs, strict=True):
        halves = reference.lstm(forwards, x)[0], reference.lstm(backwards, x[::-1])[0][::-1]
        close(y, np.hstack(halves))
    assert Bidirectional(Fold(LSTM(2)))(sequences).shape == (4, 4)


def test_a_handle_passes_through_a_recurrence(root):
    fst = ophost.load_op_library("fst")
    folder = root / "plugins/fst/example"
    lexicon = fst.open_fst_load(
        filename=folder / "lexicon.txt",
        isymbols=folder / "phones.txt",
        osymbols=folder / "words.txt",
    )
    walk = Recurrence(lambda state, label: fst.open_fst_transition(lexicon, state, label)[0])
    phones = [fst.open_fst_symbols_to_labels(lexicon, word) for word in (["K", "AE", "T"], ["T"])]
    assert [states.tolist() for states in walk(phones)] == [[1, 2, 3], [-1]]


@pytest.mark.parametrize("wrap", [lambda cell: cell, Stepper], ids=["op", "scan"])
def test_padding_reaches_no_output_or_gradient(wrap, std, sequences, reference, close):
    gain = ophost.Parameter([1, 2, 3], "float32")

    def logarithm(x):  # zeros and NaN would both poison its gradient
        return std.log(x * x * gain)

    model = Sequential([logarithm, Recurrence(logarithm >> Sequential([wrap(LSTM(3))])), logarithm])
    lengths = [len(x) for x in sequences]
    padded = reference.pad(sequences, np.nan, extra=2)
    alone = [model(x[None])[0] for x in sequences]
    close(model(padded, lengths=lengths), reference.pad(alone, 0, extra=2), 1e-4)

    trainer = Trainer(model)
    together = trainer.gradients(padded, lengths=lengths)[1]
    for parameter in model.parameters():
        close(
            together[parameter],
            sum(trainer.gradients(x[None])[1][parameter] for x in sequences),
            1e-3,
        )

    x, counts = ophost.input("x", "float32", ["B", "T", 3]), ophost.input("counts", "int32", ["B"])
    slope = ophost.Session({"dx": ophost.grad(model(x, lengths=counts), x)})
    dx = slope.run({"x": padded, "counts": lengths})["dx"]
    assert np.isfinite(dx).all() and np.array_equal(dx == 0, np.isnan(padded))


@pytest.mark.parametrize("place", ["outside", "before the cell", "in the loop"])
def test_an_op_with_an_effect_sees_each_real_step_once(place, sequences, close):
    seen = []

    @ophost.op("Spy(x: T[*S]) -> (y: T[*S])", backward=lambda x, y_grad: y_grad, stateful=True)
    def spy(x):
        seen.extend(x.reshape(-1, 3).tolist())
        return x

    def build(f):
        first, cell = Dense(3, seed=1), LSTM(2, seed=2)
        if place == "outside":
            return Sequential([first, f, Recurrence(cell)])
        return Sequential(
            [first, Recurrence(f >> (Stepper(cell) if place == "in the loop" else cell))]
        )

    model, plain = build(spy), build(Sequential([]))
    close(model(sequences), plain(sequences))
    real = np.vstack(model[0](sequences)).tolist()
    close(np.array(sorted(seen)), np.array(sorted(real)))
    seen.clear()
    ours, expected = (
        list(Trainer(each).gradients(sequences)[1].values()) for each in (model, plain)
    )
    close(ours, expected)
    assert len(seen) == len(real)


def test_a_loss_is_a_mean_over_the_real_steps(sequences):
    zeros = [np.zeros_like(x) for x in sequences]
    assert squared_error(sequences, zeros) == pytest.approx((np.vstack(sequences) ** 2).mean())


def test_axes_that_do_not_agree_name_both_inputs(sequences, normal):
    layer = Recurrence(lambda h, a, b: h + a * b)
    layer(normal(2, 5, 3), normal(2, 5, 3))
    with pytest.raises(ophost.Error, match=r"batch axis of <Symbol x:.* 2, .*<Symbol x_1:.* 1;"):
        layer(normal(2, 5, 3), normal(1, 5, 3))
    with pytest.raises(ophost.Error, match=r"time axis of <Symbol x:.* 5, .*<Symbol x_1:.* 4;"):
        layer(normal(2, 5, 3), normal(2, 4, 3))
    with pytest.raises(
        ophost.Error, match=r'"x" \(lengths 4, 1, 6, 3\).*"x_1" \(lengths 3, 6, 1, 4'
    ):
        layer(sequences, sequences[::-1])
    with pytest.raises(ophost.Error, match='"x_1" .* and of an array'):
        layer(normal(4, 6, 3), sequences)


def test_axes_that_inference_cannot_compare_are_checked_in_the_run(normal, close):
    a, b = (ophost.input(name, "float32", [None, None, 3]) for name in "ab")
    session = ophost.Session({"y": Recurrence(lambda h, a, b: h + a * b)(a, b)})
    x = normal(2, 5, 3)
    close(session.run({"a": x, "b": x})["y"], (x * x).cumsum(1))
    for axis, other in [("batch", x[:1]), ("time", x[:, :1])]:
        with pytest.raises(ophost.Error, match=f"{axis} axes of a and b must agree"):
            session.run({"a": x, "b": other})


def test_an_op_along_time_is_refused_for_different_lengths(std, sequences):
    for along_time in (
        lambda x: std.reduce_mean(x, [1], keepdims=0),
        lambda x: std.cum_sum(x, 1),
        lambda x: std.softmax(x, axis=-2),
        lambda x: std.slice(x, [-1], [-99], [1], [-1]),
        lambda x: std.concat(x, x, axis=1),
        lambda x: std.reduce_mean(x * std.unsqueeze(Fold(std.add)(x), [1])),
        lambda x: ophost.map_fn(lambda one: one - std.reduce_mean(one, [0]), x),
        lambda x: ophost.map_fn(lambda one: one / std.reduce_max(one), x),
        lambda x: ophost.map_fn(lambda one: std.softmax(one, axis=0), x),
        lambda x: ophost.while_loop(None, lambda y: std.softmax(y, axis=1), [x], max_steps=1),
        ophost.Model(b"g (x) => (y) { y = Softmax<axis = 1>(x) }").__call__,
        lambda x: ophost.map_fn(
            lambda one: ophost.scan(lambda s, v: (s + v,) * 2, [np.zeros(3, "f")], [one])[1], x
        ),
    ):
        with pytest.raises(ophost.Error, match="works along the batch or time axis"):
            Sequential([along_time])(sequences)


def test_a_map_over_sequences_may_work_along_their_features(std, sequences, close):
    def centre(one):
        return one - std.reduce_mean(one, [-1])

    outputs = Sequential([lambda x: ophost.map_fn(centre, x)])(sequences)
    close(outputs, [x - x.mean(-1, keepdims=True) for x in sequences])


def test_ill_formed_recurrences_are_named(std, python_halve, sequences, normal):
    x = normal(2, 5, 3)
    for call, message in [
        (lambda: Recurrence(python_halve)(x), "has no state"),
        (
            lambda: ((lambda v: ophost.py_func(abs, v, "float32")) >> Recurrence(LSTM(2)))(x),
            "give py_func its shapes",
        ),
        (lambda: Recurrence(LSTM(2))(x[0]), r"takes one \[batch, features\] at each step"),
        (lambda: Recurrence(std.add)(x[0, 0]), r"takes \[batch, time, ...\]"),
        (lambda: Recurrence(lambda h, v: Dense(2)(h + v))(x), "give an initial_state of that"),
        (
            lambda: Recurrence(LSTM(2), initial_state=(0,))(x),
            "2 states, but its initial_state has 1",
        ),
        (lambda: Recurrence(std.add, initial_state=x[0])(x), "batch axis of the initial state"),
        (lambda: Recurrence(std.add)([x[0], x[0, :, :2]]), r"sequence 1 .*\[5, 2\].*\[5, 3\]"),
        (lambda: Recurrence(std.add)(x, lengths=[1, 6]), "room for 0 to 5 steps"),
        (lambda: Recurrence(std.add)(x, lengths=[1]), "an integer for each sequence"),
        (lambda: Recurrence(std.add)(sequences, lengths=[1]), "has its own lengths"),
        (lambda: Bidirectional(LSTM(1), Recurrence(LSTM(1))), "one with go_backwards"),
    ]:
        with pytest.raises(ophost.Error, match=message):
            call()
