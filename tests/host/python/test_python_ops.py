"""Python functions as ops."""

import gc
import inspect
import traceback
import weakref

import numpy as np
import ophost
import pytest

X = np.array([1, 2], np.float32)
SAME = "Same(x: float32[*S]) -> (y: float32[*S])"


def widen(x):
    return x.astype(np.float64) / 2


def failure(function, *declaration, **options):
    with pytest.raises(ophost.Error) as caught:
        ophost.py_func(function, [X], *declaration, **options)
    assert len(str(caught.value).splitlines()) <= 3
    return caught.value


def test_py_func_runs_at_once_on_arrays_and_adds_a_node_on_symbols():
    assert ophost.py_func(np.add, [X, X], np.float32).tolist() == [2, 4]
    x = ophost.input("x", "float32", ["N"])
    y, count = ophost.py_func(lambda v: (-v, len(v)), [x], ["float32", "int32"], [["N"], []])
    assert (str(y.type), str(count.type)) == ("float32[N]", "int32[]")
    results = ophost.Session({"y": y, "count": count}).run({"x": X})
    assert (results["y"].tolist(), results["count"].dtype) == ([-1, -2], np.int32)


def test_a_list_of_one_dtype_gives_a_tuple():
    (y,) = ophost.py_func(lambda x: x[::-1], [X], [np.float32], [[2]])
    assert y.tolist() == [2, 1]
    assert ophost.py_func(lambda x: [x], [X], [np.float32])[0].shape == (2,)
    assert ophost.py_func(lambda x: [x], [X], np.float32).shape == (1, 2)


def test_a_shape_may_change_from_call_to_call():
    session = ophost.Session(ophost.py_func(np.arange, [ophost.input("n", "int64", [])], "int64"))
    for n in (3, 3, 0, 5000, 1):
        assert session.run({"n": n})["output"].tolist() == list(range(n))


def test_strings_pass_through():
    result = ophost.py_func(lambda words: [word * 2 for word in words], [["a", "é"]], "string")
    assert result.tolist() == ["aa", "éé"]


def test_the_wrong_type_gives_a_short_message_with_both_fixes():
    error = failure(widen, np.float32)
    place = f"test_python_ops.py:{inspect.getsourcelines(widen)[1]})"
    for part in ("widen (", place, "output 0", "float64", '.astype("float32")', "cast=True"):
        assert part in str(error)
    assert error.__cause__ is error.__context__ is None
    result = ophost.py_func(widen, [X], np.float32, cast=True)
    np.testing.assert_array_equal(result, X / 2, strict=True)


@pytest.mark.parametrize(
    ("function", "declaration", "message"),
    [
        (lambda x: x, ("float32", [3]), "returned shape [2] for output 0"),
        (lambda x: x, ("float32", [0]), "but [0] was declared"),
        (lambda x: x, ("float32", [None, 3]), "but [?, 3] was declared"),
        (lambda x: (x, x), ("float32",), "returned 2 values, but 1 output was declared"),
        (lambda x: x, (["float32"] * 2,), "returned 1 value, but 2 outputs were declared"),
        (lambda x: None, ("float32",), "returned None"),
        (lambda x: (x, None), (["float32"] * 2,), "returned None for output 1"),
        (lambda x: [1.5], ("int32",), "does not fit int32"),
        (lambda x: x, ("string",), "returned float32"),
    ],
)
def test_the_wrong_shape_or_count_is_treated_alike(function, declaration, message):
    error = failure(function, *declaration)
    assert "<lambda> (" in str(error)
    assert message in str(error)


def test_an_exception_is_the_cause_and_keeps_its_traceback():
    def explode(x):
        raise KeyError("gone")

    error = failure(explode, np.float32)
    assert "raised KeyError: 'gone'" in str(error)
    assert traceback.extract_tb(error.__cause__.__traceback__)[-1].name == "explode"


def test_keyboard_interrupt_stays_itself():
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ophost.py_func(interrupt, [], [])


@pytest.mark.parametrize("exception", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("size", [2, 5000], ids=["as shapes are inferred", "afterwards"])
def test_an_interrupt_is_not_lost_while_constants_are_folded(text_model, exception, size):
    @ophost.op(SAME)
    def same(x):
        raise exception

    ones = ", ".join(["1"] * size)
    graph = f"g () => (float[] y) <float[{size}] x = {{{ones}}}> {{ y = python.Same(x) }}"
    with pytest.raises(exception):
        ophost.Session(text_model(graph, "python"))


def test_a_function_may_keep_and_change_its_inputs():
    kept = []

    def spoil(x):
        kept.append(x)
        x += 1
        return x

    session = ophost.Session(ophost.py_func(spoil, [ophost.input("x", "float32")], "float32"))
    session.run({"x": X}), session.run({"x": X * 10})
    session.close()
    assert [x.tolist() for x in (X, *kept)] == [[1, 2], [2, 3], [11, 21]]


def test_a_stateful_function_runs_every_time_even_on_constants():
    values = iter(range(9))
    session = ophost.Session(ophost.py_func(lambda _: next(values), [ophost.constant(0)], "int64"))
    assert [session.run()["output"] for _ in range(3)] == [0, 1, 2]


def test_a_function_may_run_its_own_session():
    def factorial(n):
        return n * session.run({"n": n - 1})["output"] if n else 1

    session = ophost.Session(ophost.py_func(factorial, [ophost.input("n", "int64", [])], "int64"))
    assert session.run({"n": 5}) == {"output": 120}


def test_the_decorator_passes_attributes_and_optional_inputs():
    @ophost.op(
        'Mix<k: int = 2, axes?: ints, tag: string = "t">'
        "(x: T[N], y?: T[N]) -> (z: T[N], s: string[])"
    )
    def mix(x, y, k, axes, tag):
        """Mixes."""
        return (x * k if y is None else x + y), f"{axes} {tag}"

    assert mix.__doc__.startswith("Mixes.")
    assert [value.tolist() for value in mix(X)] == [[2, 4], "None t"]
    assert [value.tolist() for value in mix([1], [5], axes=[0, 1], tag="é")] == [[6], "(0, 1) é"]


def test_a_variadic_op_takes_mixed_types_and_handles(probe):
    forward = ophost.op("Pass(xs: T...[*S]) -> (ys: T...[*S])")(lambda *xs: xs)
    handle = probe.counter_load()
    numbers, text, same = forward(X, "a", handle)
    assert (numbers.tolist(), text.item(), same) == ([1, 2], "a", handle)


def test_an_op_may_declare_a_resource(probe):
    @ophost.op("Peek(handle: resource<probe.Counter>) -> (y: int64[])")
    def peek(handle):
        return probe.increment(handle, 0)

    assert peek(probe.counter_load(start=4)) == 4


def test_backward_becomes_the_gradient_op(text_model):
    signature = "Scale<k: float = 1>(x: T[*S], n: int64[]) -> (y: T[*S]) where T: float"
    scale = ophost.op(signature, backward=lambda y_grad, k: y_grad * k)(lambda x, n, k: x * k)
    graph = """m (float[2] x, int64 n, float[2] g) => (float[2] d) {
        d = python.ScaleGrad<k = 3.0>(x, n, g)
    }"""
    session = ophost.Session(text_model(graph, "python"))
    assert session.run({"x": X, "n": 0, "g": X})["d"].tolist() == [3, 6]
    assert scale(X, 0, k=3).tolist() == [3, 6]
    with pytest.raises(ophost.Error, match='takes "dy".*only x, n, y, y_grad, k'):
        ophost.op(signature, backward=lambda dy: dy)(np.negative)


@pytest.mark.parametrize("signature", ["Broken(x: float32", "", "A\0() -> ()", np.negative])
def test_a_bad_signature_is_refused(signature):
    with pytest.raises(ophost.Error, match="signature"):
        ophost.op(signature)(np.negative)


def test_ops_of_one_name_each_keep_their_function():
    first, second = ophost.op(SAME)(np.negative), ophost.op(SAME)(np.square)
    x = ophost.input("x", "float32")
    sessions = [ophost.Session(first(x)), ophost.Session(second(x))]
    assert [first(X).tolist(), second(X).tolist()] == [[-1, -2], [1, 4]]
    assert [s.run({"x": X})["output"].tolist() for s in sessions] == [[-1, -2], [1, 4]]
    with pytest.raises(ophost.Error, match="two different ops"):
        ophost.Session(first(second(x)))


def test_saving_says_what_loading_needs(tmp_path):
    y = ophost.py_func(widen, [ophost.input("x", "float32", [2])], "float64", [2])
    with pytest.warns(UserWarning, match=r"Before loading it.*@ophost\.op\('Widen") as caught:
        ophost.Graph(y).save(tmp_path / "m.onnx")
    signature = str(caught[0].message).split("'")[1]
    del y
    gc.collect()
    with pytest.raises(ophost.Error, match="Widen"):
        ophost.Session(tmp_path / "m.onnx")
    registered = ophost.op(signature)(widen)
    session = ophost.Session(tmp_path / "m.onnx")
    del registered
    gc.collect()
    assert session.run({"x": X})["output"].tolist() == [0.5, 1]


def test_loading_says_how_to_supply_a_python_op():
    model = b'<ir_version: 10, opset_import: ["python": 1]> g (float x) => (y) { y = python.F(x) }'
    with pytest.raises(ophost.Error, match=r'"python\.F" .*register the function with @ophost'):
        ophost.Session(model, host=ophost.Host())


def test_a_function_that_refers_to_its_session_is_collected_and_unloaded():
    class Model:
        def __init__(self, host):
            x = ophost.input("x", "float32")
            self.session = ophost.Session(ophost.py_func(self.step, [x], "float32", host=host))

        def step(self, x):
            return x

    host = ophost.Host()
    model = Model(host)
    assert model.session.run({"x": 1}) == {"output": 1}
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert (reference(), host.ledger().libraries, host.ledger().sessions) == (None, 0, 0)
