"""Threads and deadlines in the long kernels."""

import numpy as np
import ophost
import pytest


def test_the_number_of_threads_does_not_change_a_bit(node, draw):
    nodes = [
        node("MatMul", 13, [draw.tensor([n, 500]), draw.tensor([500, 70])]) for n in range(85, 99)
    ]
    nodes.append(node("MatMul", 13, [draw.tensor([2, 500]), draw.tensor([500, 700])]))
    for size, side, attributes in [
        (13, 3, {}),
        (45, 3, {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
        (14, 1, {}),
        (20, 3, {"dilations": [7, 7], "pads": [7, 7, 7, 7]}),
    ]:
        inputs = [draw.tensor([1, 300, size, size]), draw.tensor([70, 300, side, side])]
        nodes.append(node("Conv", 22, inputs, attributes))
    for one in nodes:
        alone = one.in_ophost(weights_are_constant=True)
        for threads in (2, 5):
            np.testing.assert_array_equal(one.in_ophost(True, threads), alone)


@pytest.mark.parametrize(
    ("op", "dtype", "shapes", "attributes"),
    [
        ("MatMul", "float32", [[4000, 2000], [2000, 2000]], {}),
        ("MatMul", "int32", [[2000, 2000], [2000, 2000]], {}),
        ("Conv", "float32", [[1, 1, 600, 600], [16, 1, 200, 200]], {}),
        ("Conv", "float64", [[1, 1, 1000, 1000], [1, 1, 100, 100]], {}),
        ("MaxPool", "float64", [[1, 1, 1000, 1000]], {"kernel_shape": [500, 500]}),
        ("RNN", "float32", [[200000, 1, 1], [1, 1000, 1], [1, 1000, 1000]], {}),
    ],
)
def test_a_long_kernel_stops_at_the_deadline(node, op, dtype, shapes, attributes):
    """Each is the only node, so only its own polling can end the run."""
    outputs = ("", "h") if op == "RNN" else ("y",)
    long = node(op, 22, [np.ones(shape, dtype) for shape in shapes], attributes, outputs)
    model, feeds = long.model(weights_are_constant=True)
    session = ophost.Session(model.SerializeToString(), threads=2, deadline=0.03)
    with session, pytest.raises(ophost.Error, match="deadline"):
        session.run(feeds)
