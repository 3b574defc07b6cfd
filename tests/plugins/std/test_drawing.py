"""The ops that draw random numbers: their distributions, and what a seed promises."""

import math

import numpy as np
import ophost
import pytest
from onnx import TensorProto

from .one_node import Node

COUNT = 100_001
LIKE = np.zeros(COUNT, np.float32)
NODES = {
    "RandomNormal": ([], {"shape": [COUNT]}),
    "RandomNormalLike": ([LIKE], {}),
    "RandomUniform": ([], {"shape": [COUNT]}),
    "RandomUniformLike": ([LIKE], {}),
    "Bernoulli": ([LIKE + 0.5], {}),
    "Multinomial": ([np.zeros((1, 5), np.float32)], {"sample_size": COUNT}),
}


def draw(op, **attributes):
    inputs, needed = NODES[op]
    return Node(op, inputs, needed | {"seed": 1.0} | attributes).run()[0]


def assert_uniform(shares):
    """By Kolmogorov's test, which a true sample fails one time in a thousand; and neighbours are
    not correlated."""
    assert np.abs(np.sort(shares) - np.linspace(0, 1, COUNT)).max() < 1.95 / math.sqrt(COUNT)
    assert abs(np.corrcoef(shares[1:], shares[:-1])[0, 1]) < 4 / math.sqrt(COUNT)


@pytest.mark.parametrize("op", ["RandomNormal", "RandomNormalLike"])
def test_normal_numbers_have_their_distribution(op):
    x = draw(op, mean=3.0, scale=0.5, dtype=TensorProto.DOUBLE)
    assert (x.dtype, x.shape) == (np.float64, (COUNT,))
    assert_uniform(np.vectorize(math.erfc)((3 - x) / 0.5 / math.sqrt(2)) / 2)


@pytest.mark.parametrize("op", ["RandomUniform", "RandomUniformLike"])
def test_uniform_numbers_have_their_distribution_and_never_round_up_to_high(op):
    assert_uniform((draw(op, low=-2.0, high=6.0) + 2) / 8)
    halves = draw(op, dtype=TensorProto.FLOAT16)
    assert halves.dtype == np.float16 and halves.min() >= 0 and halves.max() < 1


def test_bernoulli_gives_one_with_each_probability():
    chances = np.tile(np.float32([0, 0.1, 0.5, 1]), (COUNT, 1))
    (ones,) = Node("Bernoulli", [chances], {"seed": 1.0, "dtype": TensorProto.BOOL}).run()
    assert ones.dtype == bool and not ones[:, 0].any() and ones[:, 3].all()
    np.testing.assert_allclose(ones.mean(0), chances[0], atol=0.005)


def test_multinomial_draws_by_the_softmax_of_each_row():
    logits = np.float32([[-np.inf, 500, 500 + math.log(3), -np.inf], [0, 0, -np.inf, 0]])
    (classes,) = Node("Multinomial", [logits], {"seed": 1.0, "sample_size": COUNT}).run()
    shares = np.array([np.bincount(row, minlength=4) for row in classes]) / COUNT
    assert classes.dtype == np.int32 and not shares[np.isinf(logits)].any()
    np.testing.assert_allclose(shares, [[0, 0.25, 0.75, 0], [1 / 3, 1 / 3, 0, 1 / 3]], atol=0.005)


@pytest.mark.parametrize("op", NODES)
def test_each_run_draws_anew_and_only_a_seed_repeats_the_series(op):
    def series(seed, threads=1):
        inputs, attributes = NODES[op]
        model, _ = Node(op, inputs, attributes | {"seed": seed}).model(["constant"])
        with ophost.Session(model.SerializeToString(), threads=threads) as session:
            return [session.run({})["out0"].tobytes() for _ in range(2)]

    assert series(7.0) == series(7.0, threads=3)
    assert len({*series(7.0), *series(7.5), *series(None), *series(None)}) == 8
