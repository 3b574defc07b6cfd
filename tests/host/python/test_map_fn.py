"""Mapping an op or a subgraph over a batch."""

import threading
import time

import numpy as np
import ophost
import pytest

BATCH = np.arange(24, dtype=np.float32).reshape(4, 2, 3)


def test_arrays_are_mapped_at_once(probe):
    np.testing.assert_array_equal(ophost.map_fn(probe.affine, BATCH), BATCH, strict=True)
    total, same = ophost.map_fn(lambda a, b: (a + b, a), BATCH, BATCH[::-1])
    np.testing.assert_array_equal(total, BATCH + BATCH[::-1])
    np.testing.assert_array_equal(same, BATCH)


def test_a_list_takes_the_type_that_the_op_declares():
    double = ophost.op("Double(x: int8[*S]) -> (y: int8[*S])")(lambda x: x + x)
    np.testing.assert_array_equal(ophost.map_fn(double, [1, 2]), np.int8([2, 4]), strict=True)
    with pytest.raises(ophost.ArgumentError, match="does not fit int8"):
        ophost.map_fn(double, [300])


@pytest.mark.parametrize("batch", ["N", None])
@pytest.mark.parametrize("size", [0, 1, 4])
def test_the_result_keeps_its_inferred_shape(std, batch, size):
    y = ophost.map_fn(std.transpose, ophost.input("x", "float32", [batch, 2, 3]))
    assert y.shape == (batch, 3, 2)
    result = ophost.Session(y).run({"x": BATCH[:size]})["output"]
    np.testing.assert_array_equal(result, BATCH[:size].transpose(0, 2, 1), strict=True)


def test_a_python_function_over_an_empty_batch_is_never_called():
    result = ophost.map_fn(lambda x: ophost.py_func(pytest.fail, [x], "int8", [5]), BATCH[:0])
    assert (result.dtype, result.shape) == (np.int8, (0, 5))


def test_nested_bodies_capture_outer_values():
    x, scale = ophost.input("x", "float32", ["N", 2, 3]), ophost.input("scale", "float32", [])
    twice = scale * 2
    bias = ophost.Parameter(np.float32(1))

    def per_matrix(matrix):
        negated = -matrix
        return ophost.map_fn(lambda row: row * twice + negated + bias, matrix)

    y = ophost.map_fn(per_matrix, x)
    assert y.shape == ("N", 2, 2, 3)
    result = ophost.Session(y).run({"x": BATCH, "scale": 5})["output"]
    np.testing.assert_array_equal(result, BATCH[:, :, None] * 10 - BATCH[:, None] + 1)


def test_effects_run_once_for_each_item_in_order(probe):
    handle = probe.counter_load()
    assert ophost.map_fn(lambda x: probe.increment(handle, x), [1, 2, 3]).tolist() == [1, 3, 6]
    assert ophost.map_fn(lambda _: probe.increment.node(handle, 1), [0, 0]).tolist() == [7, 8]


def test_a_pure_body_runs_on_several_threads_at_once():
    threads = set()
    met = threading.Event()

    def meet(x):
        threads.add(threading.get_ident())
        if len(threads) > 1:
            met.set()
        met.wait(0.5)
        return x

    x = ophost.input("x", "int64", [None])
    y = ophost.map_fn(lambda item: ophost.py_func(meet, [item], "int64", [], stateful=False), x)
    assert ophost.Session(y, threads=2).run({"x": range(40)})["output"].tolist() == list(range(40))
    assert len(threads) == 2


def test_an_exception_on_any_thread_reaches_the_caller():
    @ophost.op("Invert(x: int64[]) -> (y: int64[])")
    def invert(x):
        return 1 // int(x)

    session = ophost.Session(ophost.map_fn(invert, ophost.input("x", "int64", [None])), threads=4)
    with pytest.raises(ophost.Error) as caught:
        session.run({"x": [1, 0] * 50})
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert session.run({"x": [1]}) == {"output": 1}


def test_ctrl_c_in_one_item_stops_the_items_of_other_threads():
    helped = []

    def slow(x):
        if threading.current_thread() is not threading.main_thread():
            helped.append(x)
        elif helped:
            raise KeyboardInterrupt
        time.sleep(0.01)
        return x

    host = ophost.Host(threads=2)
    y = ophost.map_fn(
        lambda item: ophost.py_func(slow, [item], "int64", [], stateful=False, host=host),
        ophost.input("x", "int64", [None]),
    )
    with pytest.raises(KeyboardInterrupt):
        ophost.Session(y).run({"x": np.arange(20000)})
    assert len(helped) < 500  # a thread takes over a thousand at a time


def test_set_shape_in_a_body_is_checked():
    def body(item):
        return ophost.py_func(np.arange, [item], "int64").set_shape([2])

    assert ophost.map_fn(body, [2, 2]).tolist() == [[0, 1], [0, 1]]
    with pytest.raises(ophost.Error, match=r"\[3\]"):
        ophost.map_fn(body, [3, 3])


def test_misuse_is_an_error(probe):
    escaped = []
    ophost.map_fn(lambda item: escaped.append(item) or item, BATCH)
    for attempt, message in [
        (lambda: ophost.Session(escaped[0] + 1), "belongs to a mapped function"),
        (lambda: ophost.map_fn(probe.copy, 3), "first axis"),
        (lambda: ophost.map_fn(BATCH, probe.copy), "a function and then a batch"),
        (lambda: ophost.map_fn(lambda item: None, BATCH), "returned nothing"),
        (lambda: ophost.map_fn(np.sum, BATCH), "py_func"),
        (lambda: ophost.map_fn(lambda a, b: a + b, BATCH, BATCH[:3]), "4.*3|3.*4"),
    ]:
        with pytest.raises(ophost.Error, match=message):
            attempt()
