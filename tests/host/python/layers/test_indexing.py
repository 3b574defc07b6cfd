"""Indexing symbols, against NumPy."""

import numpy as np
import ophost
import pytest
from ophost.layers import LSTM, Fold, Module, Trainer

KEYS = np.s_[
    1, (slice(None), -1), (..., 0), (1, ..., None, 2), (None, 0, slice(1, None)), ..., ::2,
    ::-1, -9::-1, 9:0:-2, 1:-9:-1, :0, (0, 1, 2), (..., slice(None, None, -2), 1),
]  # fmt: skip


@pytest.mark.parametrize("shape", [None, [3, 4, 5]])
def test_a_symbol_is_indexed_as_an_array_is(shape, normal):
    x, array = ophost.input("x", "float32", shape), normal(3, 4, 5)
    outputs = ophost.Session({f"y{i}": x[key] for i, key in enumerate(KEYS)}).run({"x": array})
    for i, key in enumerate(KEYS):
        np.testing.assert_array_equal(outputs[f"y{i}"], array[key], str(key), strict=True)


@pytest.mark.parametrize("key", [(0, 0), (..., ...), [0], 0.5, True, slice(None, None, 0)])
def test_other_indices_are_refused(key):
    with pytest.raises(ophost.Error, match="too few axes|indexed by integers|cannot be zero"):
        ophost.input("x", "float32", [3])[key]


def test_a_module_that_steps_by_index_trains(normal, close):
    class Unrolled(Module):
        def __init__(self):
            self.cell = LSTM(2)

        def __call__(self, x):
            return [self.cell(x[:, step]) for step in range(x.shape[1])][-1]

    model, x = Unrolled(), normal(2, 4, 3)
    ours = Trainer(model).gradients(x)[1]
    for parameter, expected in Trainer(Fold(model.cell)).gradients(x)[1].items():
        close(ours[parameter], expected)


def test_a_module_that_indexes_a_list_gets_the_list(sequences, close):
    class Second(Module):
        def __call__(self, items):
            return items[1] * 2

    close(Second()(sequences), sequences[1] * 2)
