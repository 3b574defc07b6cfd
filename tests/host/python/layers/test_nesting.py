"""Random nests of custom ops, against NumPy."""

import functools
import random

import numpy as np
import ophost
import pytest
from ophost.layers import LSTM, Dense, Fold, Recurrence, Sequential

WIDTH = 2


class Nests:
    """Makes a layer and its NumPy twin. Both keep the shape of an input of the given rank."""

    def __init__(self, seed, ops, lstm):
        self.random = random.Random(seed)
        self.ops, self.lstm = ops, lstm

    def any(self, rank, depth):
        kinds = [self.leaf] if not depth else [self.sequential, self.chain, self.function]
        kinds += [self.mapped] * (depth > 0 and rank > 1)
        kinds += [self.recurrence, self.recurrence] * (depth > 0 and rank > 2)
        return self.random.choice(kinds)(rank, depth - 1)

    def leaf(self, rank, depth):
        c_halve, python_halve, affine, _ = self.ops
        scale = self.random.choice([-1, 1.5])
        dense = Dense(WIDTH, WIDTH, seed=self.random.randrange(99))
        return self.random.choice(
            [
                (c_halve, lambda x: x / 2),
                (python_halve, lambda x: x / 2),
                (functools.partial(affine, scale=scale), lambda x: x * scale),
                (dense, lambda x: x @ dense.weight.value + dense.bias.value),
            ]
        )

    def sequential(self, rank, depth):
        parts = [self.any(rank, depth) for _ in range(self.random.randint(1, 3))]
        twins = [twin for _, twin in parts]
        return Sequential(layer for layer, _ in parts), lambda x: functools.reduce(
            lambda value, twin: twin(value), twins, x
        )

    def chain(self, rank, depth):
        (f, first), (g, second) = self.any(rank, depth), self.any(rank, depth)
        return f(ophost.placeholder()) >> g, lambda x: second(first(x))

    def function(self, rank, depth):
        (f, twin), p = self.any(rank, depth), ophost.placeholder()
        return f(p) - p, lambda x: twin(x) - x

    def mapped(self, rank, depth):
        f, twin = self.any(rank - 1, depth)
        return (lambda x: ophost.map_fn(f, x)), lambda x: np.stack(list(map(twin, x)))

    def recurrence(self, rank, depth):
        f, twin = self.any(rank - 1, depth)
        backwards = self.random.random() < 0.5
        uses_lstm = rank == 3 and self.random.random() < 0.5
        cell = LSTM(WIDTH, seed=self.random.randrange(99)) if uses_lstm else self.ops[-1]

        def run(x):
            steps = np.stack([twin(x[:, t]) for t in range(x.shape[1])], axis=1)
            steps = steps[:, ::-1] if backwards else steps
            if uses_lstm:
                steps = np.stack([self.lstm(cell.parameters(), row)[0] for row in steps])
            for t in range(0 if uses_lstm else steps.shape[1] - 1):
                steps[:, t + 1] += steps[:, t] / 2
            return steps[:, ::-1] if backwards else steps

        return Recurrence(Sequential([f, cell]), go_backwards=backwards), run


@pytest.fixture(scope="module")
def ops(c_halve, python_halve, probe):
    @ophost.op("Leak(h: T[*S], x: T[*S]) -> (y: T[*S])")
    def leak(h, x):
        return h / 2 + x

    return c_halve, python_halve, probe.affine, leak


@pytest.mark.parametrize("seed", range(60))
def test_a_random_nest_agrees_with_numpy(seed, ops, reference, normal, close):
    rank = 3 + seed % 2
    layer, twin = Nests(seed, ops, reference.lstm).any(rank, depth=3)
    model, x = Sequential([layer]), normal(*(3, 4, 2)[: rank - 1], WIDTH)
    close(model(x), twin(x), 1e-4)
    sequences = [row[:length] for row, length in zip(x, (2, 4, 1), strict=True)]
    close(model(sequences), [twin(row[None])[0] for row in sequences], 1e-4)


def test_ill_formed_nests_give_errors(ops, normal):
    choose = random.Random(0).choice

    def nest(depth):
        if not depth:
            return choose([*ops, LSTM(2), Dense(3), ophost.placeholder() + ophost.placeholder()])
        inner = nest(depth - 1)
        return choose(
            [
                lambda: Recurrence(inner),
                lambda: Fold(inner),
                lambda: lambda x: ophost.map_fn(inner, x),
                lambda: Sequential([inner, nest(depth - 1)]),
                lambda: Sequential([inner])(ophost.placeholder()),
            ]
        )()

    inputs = [
        normal(),
        normal(2),
        normal(2, 3),
        normal(2, 3, 2),
        normal(2, 0, 2),
        np.ones((2, 2, 2), int),
    ]
    inputs.append([normal(2, 2), normal(3, 2)])
    failures = 0
    for _ in range(300):
        try:
            Sequential([nest(choose([1, 2, 3]))])(choose(inputs))
        except ophost.Error:
            failures += 1
    assert 150 < failures < 300
