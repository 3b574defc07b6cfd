"""Ops, data and a NumPy reference for the tests of layers."""

from types import SimpleNamespace

import numpy as np
import ophost
import pytest


@pytest.fixture(scope="session")
def halve_path(halve_so):
    return halve_so


@pytest.fixture(scope="module")
def c_halve(halve_path):
    library = ophost.load_op_library(halve_path)
    yield library.halve
    library.unload()


@pytest.fixture(scope="module")
def python_halve():
    @ophost.op("Halve(x: float32[*S]) -> (y: float32[*S])", backward=lambda y_grad: y_grad / 2)
    def halve(x):
        return x / 2

    return halve


@pytest.fixture(params=["c_halve", "python_halve"])
def halve(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def normal():
    """Seeded float32 arrays."""
    random = np.random.default_rng(0)
    ophost.layers.set_seed(0)
    return lambda *shape: random.standard_normal(shape).astype(np.float32)


@pytest.fixture
def sequences(normal):
    return [normal(length, 3) for length in (4, 1, 6, 3)]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(weights, x, state=None):
    """ONNX's equations for one sequence, in float64: each step's h, and the last state."""
    w, r, b = (np.asarray(each, np.float64)[0] for each in weights)
    h, c = state or np.zeros((2, r.shape[1]))
    outputs = []
    for step in x:
        i, o, f, g = np.split(w @ step + r @ h + b.reshape(2, -1).sum(0), 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        outputs.append(h)
    return np.reshape(outputs, (len(x), r.shape[1])), (h, c)


def slopes(loss, values):
    """Central differences of `loss(values)` by each element of each array."""
    values = [np.array(value, np.float64) for value in values]
    gradients = [np.zeros_like(value) for value in values]
    for value, gradient in zip(values, gradients, strict=True):
        for index in np.ndindex(value.shape):
            for sign in (1, -1):
                value[index] += sign * 1e-6
                gradient[index] += sign * loss(values) / 2e-6
                value[index] -= sign * 1e-6
    return gradients


def assert_close(actual, expected, tolerance=1e-5):
    if isinstance(expected, list):
        assert isinstance(actual, list)
        for one, other in zip(actual, expected, strict=True):
            assert_close(one, other, tolerance)
        return
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, equal_nan=False)


def pad(sequences, filler, extra=0):
    longest = max(map(len, sequences)) + extra
    padded = np.full((len(sequences), longest, *sequences[0].shape[1:]), filler, sequences[0].dtype)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    return padded


@pytest.fixture(scope="session")
def reference():
    return SimpleNamespace(lstm=lstm, slopes=slopes, pad=pad)


@pytest.fixture(scope="session")
def close():
    return assert_close
