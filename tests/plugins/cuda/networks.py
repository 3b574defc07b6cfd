"""Small networks that train alike on the CPU, the mock devices and a GPU."""

import numpy as np
import ophost
import pytest
from numpy.testing import assert_allclose
from ophost.layers import (
    LSTM,
    Bidirectional,
    Dense,
    Linear,
    Recurrence,
    Sequential,
    Trainer,
    set_seed,
    squared_error,
)

BATCH, WIDTH = 3, 4


def batch_of(steps, seed=0):
    random = np.random.default_rng([steps, seed])
    return [random.uniform(-1, 1, (BATCH, steps, WIDTH)).astype("float32") for _ in "xy"]


def uneven(batch):
    lengths = (batch[0].shape[1] - 1, 0, batch[0].shape[1])
    return [[row[:n] for row, n in zip(each, lengths, strict=True)] for each in batch]


def simple_cell():
    mix, std = Dense(WIDTH), ophost.load_op_library("std")
    return lambda h, x: std.tanh(mix(h) + x)


# Each makes a list of layers, from an op.
NETWORKS = {
    "f >> LSTM": lambda f: [Dense(WIDTH), Recurrence(f >> LSTM(WIDTH))],
    "Linear, LSTM, Linear": lambda f: [Linear(5), Recurrence(LSTM(6)), Linear(WIDTH)],
    "LSTM >> f": lambda f: [Recurrence(LSTM(WIDTH) >> f)],
    "backwards": lambda f: [Recurrence(f >> LSTM(WIDTH) >> f, go_backwards=True)],
    "function": lambda f: [Dense(WIDTH), Recurrence(simple_cell())],
    "both ways": lambda f: [Bidirectional(f >> LSTM(2)), Dense(WIDTH)],
}


def build(name, library, devices=()):
    """The model, with the library's `cube` in it, and its Trainer."""
    set_seed(0)
    layers = NETWORKS[name](library.cube(ophost.placeholder()))
    for layer, device in zip(layers, devices, strict=False):
        layer.to_device(device)
    model = Sequential(layers)
    return model, Trainer(model, squared_error, learning_rate=0.5)


def assert_same_weights(model, other):
    for ours, theirs in zip(model.parameters(), other.parameters(), strict=True):
        assert_allclose(ours.value, theirs.value, 1e-4, 1e-6)


def assert_trains_alike(model, trainer, on_cpu, cpu_trainer):
    for turn, batch in enumerate([batch_of(3), batch_of(1), uneven(batch_of(4)), batch_of(2)]):
        trainer.learning_rate = cpu_trainer.learning_rate = 0.5 / (1 + turn // 2)
        assert trainer.step(*batch) == pytest.approx(cpu_trainer.step(*batch), 1e-4)
    assert_same_weights(model, on_cpu)
