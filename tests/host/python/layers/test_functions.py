"""Placeholders, `>>`, scan and grad."""

import functools
import operator

import numpy as np
import ophost
import pytest
from ophost.layers import Dense, Sequential


def test_a_function_takes_any_shape_any_number_of_times(halve, normal, close):
    f = halve(ophost.placeholder())
    for shape in [(), (3,), (2, 0, 4), (5,)]:
        x = normal(*shape)
        close(f(x), x / 2)
    close(f([2, 4]), np.array([1, 2]))
    y = f(f(ophost.input("x", "float32", ["N", 2])))
    assert str(y.type) == "float32[N, 2]"
    close(ophost.Session({"y": y}).run({"x": [[4, 8]]})["y"], np.array([[1, 2]]))


def test_ops_functions_and_symbols_chain_from_either_side(halve, std, close):
    f = halve(ophost.placeholder() + 2)
    x = np.float32([6])
    close((f >> halve >> std.neg)(x), [-2.0] * np.ones(1))
    close(((lambda v: v * 3) >> f)(x), np.array([10]))
    close((halve >> (lambda v: v - 1))(x), np.array([2]))


def test_each_use_is_inferred_for_its_own_types(std):
    f = ophost.placeholder() * 2 + 1
    assert f(np.int32([1])).dtype == np.int32
    assert f(np.float64([1.5])).tolist() == [4]


def test_placeholders_are_bound_in_the_order_of_their_making():
    a, b = ophost.placeholder(), ophost.placeholder()
    assert (b - a)(np.float32([1]), np.float32([10])).tolist() == [9]


def test_uses_share_parameters_and_see_assignments():
    weight = ophost.Parameter([2], "float32")
    f = ophost.placeholder() * weight
    twice = f >> f
    assert twice.parameters() == [weight]
    assert twice([1.0]).tolist() == [4]
    weight.assign(weight.value + 1)
    assert (twice([1.0]).tolist(), np.asarray(weight).tolist()) == ([9], [3])


def test_each_use_has_its_own_kernel_state(compile_plugin, tmp_path):
    source = tmp_path / "running.c"
    source.write_text("""
        #include <ophost/plugin.h>
        static oph_code create(oph_call *call, void **state) {
            *state = oph_allocate(call, sizeof(float));
            *(float *)*state = 0;
            return OPH_OK;
        }
        static void destroy(oph_call *call, void *state) { oph_free(call, state); }
        static oph_code add(oph_call *call) {
            *oph_f32(oph_output(call, 0)) = *(float *)call->state += *oph_f32(oph_input(call, 0));
            return OPH_OK;
        }
        static const oph_op op = {.size = sizeof op, .create = create, .destroy = destroy,
            .compute = add, .signature = "Total(x: float32[1]) -> (y: float32[1])"};
        OPH_PLUGIN("running", &op)
    """)
    f = ophost.load_op_library(compile_plugin(source)).total(ophost.placeholder())
    twice = f >> f
    # The first total is 1, 2, 3, and the second sums those.
    assert [twice([1.0]).item() for _ in range(3)] == [1, 3, 6]


def test_layers_and_maps_wait_for_their_placeholder(normal, close):
    dense, p = Dense(2), ophost.placeholder()
    f = ophost.map_fn(lambda row: dense(row) + dense(p), p)
    assert dense.parameters() == []
    x = normal(4, 3)
    y = f(x)
    rows = x @ dense.weight.value + dense.bias.value
    close(y, rows[:, None] + rows)
    assert Sequential([f]).parameters() == dense.parameters()


def test_misused_functions_say_what_is_wrong(halve):
    f = halve(ophost.placeholder())
    with pytest.raises(ophost.Error, match="is not bound"):
        ophost.Session(f)
    with pytest.raises(ophost.Error, match="function of 1 placeholder, but was given 2"):
        f([1.0], [2.0])
    with pytest.raises(ophost.Error, match="Halve.*float64"):
        f(np.zeros(2))
    with pytest.raises(ophost.Error, match=r"float32\[2\]> cannot be bound to float32\[3\]"):
        halve(ophost.placeholder("float32", [2]))(np.zeros(3, "float32"))
    with pytest.raises(ophost.Error, match="has no placeholder"):
        ophost.input("x")([1.0])
    with pytest.raises(ophost.Error, match="3 is not a layer"):
        f >> 3


def test_scan_carries_states_in_either_direction():
    def step(total, item):
        return total + item, total

    last, before = ophost.scan(step, [0], [[1, 2, 3]])
    assert (last, before.tolist()) == (6, [0, 1, 3])
    assert ophost.scan(step, [0], [[1, 2, 3]], go_backwards=True)[1].tolist() == [5, 3, 0]
    with pytest.raises(ophost.Error, match="2 states, but the function returned 1"):
        ophost.scan(lambda a, b, item: a, [0, 0], [[1]])


def test_a_loss_and_its_gradients_come_from_one_run(std):
    calls = []

    @ophost.op("Cube(x: T[*S]) -> (y: T[*S])", backward=lambda x, y_grad: 3 * x * x * y_grad)
    def cube(x):
        calls.append(x)
        return x**3

    x, w = ophost.input("x", "float32", [2]), ophost.Parameter([1, 2], "float32")
    loss = std.reduce_sum((cube(ophost.placeholder()) * w)(x))
    gradients = ophost.grad(loss, {"dx": x, "dw": w})
    results = ophost.Session({"loss": loss, **gradients}).run({"x": [2, 3]})
    assert [value.tolist() for value in results.values()] == [[62], [12, 54], [8, 27]]
    assert len(calls) == 1


def test_a_gradient_is_a_function_of_its_placeholder():
    p = ophost.placeholder()
    assert ophost.grad(p * p * 0.5, p)([1.0, 3.0]).tolist() == [1, 3]


def test_a_missing_gradient_is_an_error_that_names_the_op():
    opaque = ophost.op("Opaque(x: T[*S]) -> (y: T[*S])")(lambda x: x)
    x, unused = ophost.input("x", "float32", [2]), ophost.input("unused", "float32", [2])
    with pytest.raises(ophost.Error, match="python.Opaque.*has none"):
        ophost.grad(opaque(x) + x, x)
    with pytest.raises(ophost.Error, match='does not depend on "unused"'):
        ophost.grad(x * 2, [x, unused])
    with pytest.raises(ophost.Error, match="call the model on an ophost.input"):
        ophost.grad(np.zeros(2), x)


def test_variadic_python_ops_have_gradients():
    @ophost.op(
        "Product<power: int>(xs: T...) -> (y: float32[])",
        backward=lambda xs, y, y_grad, power: [y_grad * y * power / x for x in xs],
    )
    def product(*xs, power):
        return np.float32(np.prod(xs) ** power)

    @ophost.op(
        "Triple(xs: T...[*S]) -> (ys: T...[*S])", backward=lambda ys_grad: [3 * g for g in ys_grad]
    )
    def triple(*xs):
        return [3 * x for x in xs]

    a, b = ophost.input("a", "float32", []), ophost.input("b", "float64", [])
    y = product(*triple(a, ophost.constant(1, "int32"), b), power=2)
    results = ophost.Session([y, *ophost.grad(y, [a, b])]).run({"a": 1, "b": 2})
    assert list(results.values()) == [54**2, 2 * 54**2, 54**2]
    with pytest.raises(ophost.Error, match="takes xs and ys_grad, but an op has one variadic"):
        ophost.op("Both(xs: T...) -> (ys: T...)", backward=lambda xs, ys_grad: xs)(lambda *xs: xs)


def test_a_chain_may_be_longer_than_python_s_recursion_limit(std):
    chain = functools.reduce(operator.rshift, [std.neg] * 1001)
    assert (len(chain), chain([1.0]).tolist(), chain[1:]([1.0]).tolist()) == (1001, [-1], [1])
