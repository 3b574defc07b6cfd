"""cond and while_loop, against worked examples and ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import ophost
import pytest


def run_both(outputs, **feeds):
    """The outputs of a saved model, on which ONNX Runtime must agree."""
    graph = ophost.Graph(outputs)
    data = graph.serialize()
    onnx.checker.check_model(onnx.load_from_string(data))
    ours = list(ophost.Session(data).run(feeds).values())
    for got, expected in zip(
        ours, onnxruntime.InferenceSession(data).run(None, feeds), strict=True
    ):
        np.testing.assert_array_equal(got, expected, strict=True)
    return [value.tolist() for value in ours]


def test_a_loop_with_a_branch_follows_collatz(std):
    def step(n, steps):
        is_even = std.equal(std.mod(n, 2), 0)
        following = ophost.cond(is_even, lambda: n / 2, lambda: 3 * n + 1)
        return following, steps + 1, following

    start = ophost.input("start", "int64", [])
    results = ophost.while_loop(lambda n, _: n > 1, step, [start, 0])
    assert [result.shape for result in results] == [(), (), (None,)]
    assert run_both(results, start=np.array(6)) == [1, 8, [3, 10, 5, 16, 8, 4, 2, 1]]
    assert run_both(results, start=np.array(1)) == [1, 0, []]


def test_a_state_may_grow_and_the_function_never_relies_on_its_first_shape(std):
    seen = []

    def double(x):
        seen.append(x.shape)
        return std.concat([x, x + 1], axis=0)

    steps = ophost.input("steps", "int64", [])
    result = ophost.while_loop(None, double, [np.zeros((1, 1), "float32")], max_steps=steps)
    assert seen[-1] == result.shape == (None, 1)
    assert run_both(result, steps=np.array(2)) == [[[0], [1], [1], [2]]]


def test_only_the_chosen_branch_runs(std):
    index = ophost.input("index", "int64", [])
    found, flag = ophost.cond(index < 2, lambda: (std.gather([7, 8], index), 1), lambda: (-1, 0))
    assert run_both([found, flag], index=np.array(1)) == [8, 1]
    assert run_both([found, flag], index=np.array(5)) == [-1, 0]


def test_on_arrays_they_run_at_once():
    assert ophost.cond(False, lambda: [1.5], lambda: [2.5]) == (2.5,)
    assert ophost.while_loop(lambda x: x < 100, lambda x: x * 3, [1]) == 243
    assert ophost.while_loop(lambda x: x < 100, lambda x: x * 3, [1], max_steps=2) == 9


def test_they_may_be_part_of_a_function_of_placeholders(std):
    x = ophost.placeholder()
    halved = ophost.while_loop(lambda y: y > 1, lambda y: y / 2, [x])
    function = ophost.cond(x < 0, lambda: -x, lambda: halved + x)
    result = function(ophost.input("x", "float32", []))
    assert run_both(result, x=np.array(6, "float32")) == [6.75]
    assert run_both(result, x=np.array(-6, "float32")) == [6]


def test_gradients_flow_through_both():
    x = ophost.input("x", "float32", [])
    power = ophost.while_loop(lambda y: y < 20, lambda y: y * x, [x])
    y = ophost.cond(x > 0, lambda: power, lambda: x)
    assert ophost.Session({"slope": ophost.grad(y, x)}).run({"x": 3})["slope"] == 3 * 3**2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: ophost.cond(x > 0, x.dtype, x), "two functions"),
        (lambda x: ophost.cond(x > 0, lambda: x, lambda: (x, x)), "as many values, not 1 and 2"),
        (lambda x: ophost.cond(x > 0, lambda: x, lambda: x > 0), "bool"),
        (lambda x: ophost.cond(x, lambda: x, lambda: x), "bool"),
        (lambda x: ophost.cond(x > 0, lambda: None, lambda: x), "returned nothing"),
        (lambda x: ophost.while_loop(None, lambda y: y, [x]), "would never end"),
        (lambda x: ophost.while_loop(None, lambda y: y, x, max_steps=1), "a list of states"),
        (lambda x: ophost.while_loop(None, lambda y, z: y, [x, x], max_steps=1), "2 states"),
        (lambda x: ophost.while_loop(None, lambda y: y > 0, [x], max_steps=1), "becomes bool"),
        (lambda x: ophost.while_loop(lambda y: y, lambda y: y, [x]), "bool"),
        (lambda x: ophost.while_loop(lambda y: (y > 0, y > 1), lambda y: y, [x]), "one value"),
    ],
)
def test_a_mistake_is_reported_at_once(build, message):
    with pytest.raises(ophost.ArgumentError, match=message):
        build(ophost.input("x", "float32", []))
