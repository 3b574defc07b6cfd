"""The JAX bridge, on two CPU devices, in the process that test_jax.py starts for these cases."""

import gc
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import ophost
import ophost.jax as bridge
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

HERE = Path(__file__).parent
Failure = jax.errors.JaxRuntimeError
Refusal = ophost.Error

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
fst, image, std = map(bridge.load_op_library, ("fst", "image", "std"))
gc.freeze()  # or each collection would walk all of JAX


def library(name):
    @pytest.fixture(scope="module")
    def fixture(request):
        return bridge.load_op_library(request.getfixturevalue(f"{name}_so"))

    return fixture


def compiled(path):
    @pytest.fixture(scope="module")
    def fixture(compile_plugin):
        return bridge.load_op_library(compile_plugin(HERE / path))

    return fixture


example, ops, derivatives, risky = map(library, ("halve", "sampler", "derivatives", "risky"))
short_floats = library("short_floats")
ordered, defined = compiled("ordered.c"), compiled("../python/defined.c")
views = compiled("views.c")


@pytest.fixture(params=["eager", "jit"])
def mode(request):
    """Wraps a function, so that a case runs both ways."""
    return jax.jit if request.param == "jit" else lambda function: function


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


def floats(*values):
    return jnp.array(values, float)


def lists(tree):
    return jax.tree.map(lambda array: array.tolist(), tree)


def total(function):
    return lambda *arguments: function(*arguments).sum()


# ---- Results and arguments ----


def test_halve_gives_the_hosts_results(example, halve_so, mode):
    hosts = ophost.load_op_library(halve_so)
    for shape in [(2, 3), (), (0, 4)]:
        x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        y = mode(lambda x: example.halve(x.T))(x)
        assert isinstance(y, jax.Array)
        assert_array_equal(y, hosts.halve(x.T), strict=True)


def test_a_library_is_loaded_once_and_describes_its_ops(example, halve_so, ops):
    assert bridge.load_op_library(halve_so) is example
    assert pickle.loads(pickle.dumps(example)) is example
    assert "Divides" in example["Halve"].__doc__
    assert list(inspect.signature(ops.bend).parameters)[:3] == ["x", "bias", "factor"]
    assert "ophost[call=example.Halve]" in str(jax.make_jaxpr(example.halve)(1.0))


def test_arrays_are_not_copied(ops, x64):
    x = jnp.ones(64, "float32")
    y = ops.address(x)
    assert y.tolist() == [x.unsafe_buffer_pointer(), y.unsafe_buffer_pointer()]


def test_the_shipped_plugins(lexicon, x64, mode):
    hosts, arguments = ophost.load_op_library("fst"), {"states": [0, 2, 2], "inputs": [1, 4, 99]}
    step = partial(fst.open_fst_transition, **arguments, outputs="output_labels")
    expected = hosts.open_fst_transition(
        hosts.open_fst_load(**lexicon), **arguments, outputs="output_labels"
    )
    assert lists(mode(step)(fst.open_fst_load(**lexicon))) == lists(expected)
    assert lists(mode(lambda: step(fst.open_fst_load(**lexicon)))()) == lists(expected)
    pixels = np.random.default_rng(0).integers(256, size=(24, 32), dtype=np.uint8)
    equalized = ophost.load_op_library("image").equalize_adapt_hist(pixels, kernel_size=[8, 4])
    result = mode(partial(image.equalize_adapt_hist, kernel_size=[8, 4]))(pixels)
    assert_array_equal(result, equalized, strict=True)


def test_optional_and_variadic_arguments(ops, x64, mode):
    def function(x, small):
        return (
            ops.bend(x, factor=2),
            ops.bend(x, [10, 20], outputs="total"),
            ops.last(second=x),
            ops.forward(x, small),
            ops.total([small] * 40),
        )

    results = mode(function)(floats(1, 2), jnp.ones(1, "float32"))
    assert lists(results) == ([2, 8], ([11, 24], 35), [1, 2], ([1, 2], [1]), [40])


def test_every_kind_of_attribute(ops, x64, monkeypatch):
    monkeypatch.chdir("/")
    assert ops.summarize(1).tolist() == [7, -1, -1, -1, -1, -1, 1.5, -1]
    sums = ops.summarize(
        1,
        i=-(2**40),
        f=0.25,
        s=b"a\0\xffdefgh",
        p="file",
        t=jnp.ones((2, 3), "float32"),
        ints=[],
        floats=[1, 2, 4],
        strings=["", "ab", "c"],
    )
    assert sums.tolist() == [-(2**40), 0.25, 8, 5, 6, 0, 7, 3]
    with pytest.raises(Refusal, match='attribute "f" has no value while JAX traces'):
        jax.jit(lambda f: ops.summarize(1, f=f))(1.0)


def test_every_element_type(ops, short_floats, x64):
    names = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
    arrays = [np.arange(2).astype(name) for name in (*names, "float16", "float32", "bool")]
    results = jax.jit(lambda: [ops.last(second=x) for x in arrays])()
    for x, y in zip(arrays, results, strict=True):
        assert_array_equal(y, x, strict=True)
    x = jnp.array([1, 2], jnp.bfloat16)
    y, slope = jax.value_and_grad(total(short_floats.triple))(x)
    assert (y.dtype, slope.dtype, y, slope.tolist()) == (x.dtype, x.dtype, 9, [3, 3])
    assert_array_equal(std.tile(x, [2]), jnp.tile(x, 2), strict=True)


def test_numbers_take_the_type_that_the_op_needs(example, mode):
    assert mode(example.halve)(3) == 1.5
    assert example.halve(np.float64([3])).dtype == "float32"
    assert example.halve([jnp.float32(3), 5]).tolist() == [1.5, 2.5]
    result = mode(std.add)(2, jnp.ones(1, "float16"))
    assert (result.dtype, result.tolist()) == ("float16", [3])


def test_what_does_not_fit_is_refused_by_name(example, ops, lexicon, mode):
    for call, message in [
        (lambda: example.halve(jnp.ones(1, "int32")), '"x" is int32, but must be float32'),
        (lambda: example.halve(jax.random.key(0)), '"x" is key<fry>, but must be float32'),
        (lambda: example.halve(np.float16(1)), '"x" is float16, but must be float32;'),
        (lambda: example.halve(1, fctor=2), 'no argument "fctor"'),
        (lambda: ops.total(jnp.ones(2), jnp.ones(3)), "sampler.Total"),
        (lambda: ops.tally_add(jnp.ones(2), 1), r"must be a handle from an op.* or int\(\)"),
        (lambda: fst.open_fst_symbols_to_labels(0, ["a"]), "needs strings"),
        (lambda: fst.open_fst_labels_to_symbols(0, [1]), "needs strings"),
    ]:
        with pytest.raises(Refusal, match=message):
            mode(call)()


def test_a_kernels_error_reaches_the_caller(ops, mode):
    with pytest.raises(Failure, match="std.Gather|Gather.*7"):
        mode(std.gather)(floats(1, 2), jnp.array([7])).block_until_ready()
    with pytest.raises(Refusal, match="element 1 is not a number"):
        ops.positives([1, np.nan])


# ---- 64 bits ----


def test_without_x64_an_int64_is_an_int32_that_is_checked(ops, risky, mode):
    tally, add = ops.tally_create(), mode(ops.tally_add)
    count = add(tally, 2**31 - 2)
    assert (count.dtype, count, add(tally, jnp.int32(1))) == ("int32", 2**31 - 2, 2**31 - 1)
    with pytest.raises(Failure, match='"count" has 2147483648, .* set jax_enable_x64'):
        add(tally, 1).block_until_ready()
    for large in (2**32 + 1, np.int64(2**32 + 1)):
        with pytest.raises(Refusal, match="4294967297, which does not fit int32; set jax_enable"):
            ops.tally_add(tally, large)
    numbers = risky.count_up(3)
    assert (numbers.dtype, numbers.tolist()) == ("int32", [0, 1, 2])
    with pytest.raises(Refusal, match="has 4294967296, .* set jax_enable_x64"):
        std.constant_of_shape([1], value=np.int64([2**32]))


def test_the_handler_names_a_standard_op_without_a_dot():
    with pytest.raises(Failure, match=r'(?<![.\w])Cast: "output" has 4294967296'):
        jax.jit(partial(std.cast, to=7))(jnp.float32([2**32])).block_until_ready()


def test_without_x64_a_float64_is_refused(ops, mode):
    with pytest.raises(Refusal, match='"x" is float64, .* set jax_enable_x64'):
        mode(ops.square)(np.float64([1]))
    with pytest.raises(Refusal, match='"sums" is float64, .* set jax_enable_x64'):
        mode(ops.summarize)(1)


def test_with_x64_all_bits_are_kept(ops, x64, mode):
    assert mode(ops.tally_add)(ops.tally_create(), 2**62 + 1) == 2**62 + 1
    assert mode(ops.square)(1 + 2**-40) == (1 + 2**-40) ** 2


# ---- Sizes ----


def test_a_size_that_depends_on_the_data_works_eagerly(ops, lexicon):
    assert ops.positives(floats(1, -2, 3)).tolist() == [1, 3]
    assert ops.positives(floats(-1)).shape == (0,)
    elsewhere = jax.device_put(floats(1), jax.devices()[1])
    assert ops.positives(elsewhere).devices() == elsewhere.devices()
    hosts, arguments = ophost.load_op_library("fst"), ([0, 2], [1, 4])
    expected = hosts.open_fst_arcs(hosts.open_fst_load(**lexicon), *arguments)
    assert lists(fst.open_fst_arcs(fst.open_fst_load(**lexicon), *arguments)) == lists(expected)
    for transform in (jax.jit, jax.vmap):
        with pytest.raises(Refusal, match='Positives: the size of "y" depends on values'):
            transform(ops.positives)(jnp.ones((2, 2) if transform is jax.vmap else 2))


def test_a_shape_function_sees_sizes_and_constants(ops, mode):
    assert mode(ops.twice)(floats(1, 2)).tolist() == [1, 2, 1, 2]
    assert mode(lambda x: std.reshape(x, [2, -1]))(jnp.ones(6)).shape == (2, 3)
    slope = mode(jax.grad(lambda x: (std.reshape(x, [2, 1]) * floats([1], [2])).sum()))
    assert slope(floats(5, 6)).tolist() == [1, 2]


# ---- Gradients ----


def test_gradients_of_optional_and_variadic_arguments(ops, x64, mode):
    def loss(x, bias):
        y, sum_of_y = ops.bend(x, bias, factor=3, outputs="total")
        first, _, _ = ops.forward(x, bias, jnp.ones(1, int))
        return y[0] + 10 * sum_of_y + 100 * ops.cube(first).sum()

    slopes = mode(jax.grad(loss, (0, 1)))(floats(1, 2), floats(0, 0))
    assert lists(slopes) == ([66 + 300, 120 + 1200], [11, 10])
    only_total = mode(jax.grad(lambda x: ops.bend(x, outputs="total")[1]))
    assert only_total(floats(1, 2)).tolist() == [2, 4]


def test_the_gradient_op_gets_the_forward_attributes_and_version(derivatives, x64):
    weight = np.float64(4)
    for function, slope in [
        (derivatives.stretch, 3),
        (partial(derivatives.stretch, factor=5), 5),
        (partial(derivatives.weigh, weight=weight), 4),
        (derivatives.twice, 2),
        (lambda x: derivatives.fork(x)[1], 3),
        (lambda x: x * derivatives.is_positive(x), 1),
    ]:
        assert jax.grad(function)(1.0) == slope


def test_a_definition_is_differentiated(defined, mode):
    def function(x, w):
        return defined.total(defined.gate(defined.affine(x, w, by=3)))

    y, slopes = mode(jax.value_and_grad(function, (0, 1)))(floats(1, -2), floats(5, 7))
    assert (y, lists(slopes)) == (2225, ([450, 0], [90, 0]))


def test_reverse_mode_under_other_transforms(derivatives, x64):
    def results(cube):
        def scanned(x):
            return lax.scan(lambda carry, item: (cube(carry) + item, carry), x[0], x)[0]

        def chosen(x):
            return lax.cond(x[0] > 0, cube, jnp.sin, x).sum()

        x = floats(0.5, -1, 0.25)
        return [
            jax.jacrev(cube)(x),
            jax.vmap(jax.grad(cube))(x),
            jax.grad(jax.grad(cube))(2.0),
            jax.jit(jax.grad(jax.grad(jax.jit(cube))))(2.0),
            *(jax.grad(f)(x) for f in (total(jax.vmap(cube)), total(jax.checkpoint(cube)))),
            *(jax.grad(f)(x) for f in (scanned, chosen)),
        ]

    for ours, jaxs in zip(results(derivatives.cube), results(lambda x: x**3), strict=True):
        assert_allclose(ours, jaxs, rtol=1e-14)


def test_a_missing_derivative_is_an_error_and_never_zero(ops, derivatives, x64, mode):
    cube, square = derivatives.cube, derivatives.square
    for function, message in [
        (jax.grad(ops.square), "sampler.Square has no gradient; put jax.lax.stop_gradient"),
        (jax.grad(jax.grad(jax.grad(cube))), "CubeGradGrad has no gradient"),
        (jax.grad(jax.grad(square)), '"slope" lies on the path of a gradient'),
        (jax.grad(derivatives.misfit), 'derivatives.Misfit: .*"dx"'),
        (jax.grad(lambda x: derivatives.weigh(1, weight=x)), '"weight" is an attribute'),
        (jax.jacfwd(cube), "derivatives.Cube has no forward-mode derivative"),
        (jax.hessian(cube), "has no forward-mode derivative"),
        (lambda x: jax.linearize(cube, x)[1](x), "has no forward-mode derivative"),
    ]:
        with pytest.raises(Refusal, match=message):
            mode(function)(2.0)
    assert mode(jax.grad(lambda x: x * lax.stop_gradient(ops.square(x))))(3.0) == 9


# ---- vmap ----


def test_vmap_calls_the_op_for_each_item(ops, x64, mode):
    x, bias = jnp.arange(24.0).reshape(2, 3, 4), floats(1, 2)
    bend = partial(ops.bend, outputs="total")
    y, sums = mode(jax.vmap(jax.vmap(bend, (1, None)), (2, None)))(x, bias)
    assert_array_equal(y, x.T**2 + bias)
    assert_array_equal(sums, (x.T**2 + bias).sum(-1))
    assert mode(jax.vmap(ops.square))(jnp.ones((0, 2))).shape == (0, 2)


def test_an_eager_vmap_compiles_once(example, caplog):
    for is_first in (True, False):
        caplog.clear()
        with jax.log_compiles():
            jax.vmap(example.halve)(np.ones((5, 7), np.float32))
        assert ("Compiling" in caplog.text) == is_first


# ---- Effects and state ----


def test_effects_keep_their_order(ordered, mode):
    def function(handle):
        before = ordered.read(handle)
        for digit in (1, 2, 3):
            ordered.append(handle, digit=digit)  # nothing uses the result
            ordered.append(handle, digit=0)
        return before, ordered.read(handle)

    assert lists(mode(function)(ordered.digits())) == ([0], [102030])
    first = ordered.tick()
    assert mode(lambda: (ordered.silent(), ordered.silent())[0])() == ()
    assert ordered.tick() - first == 3


def test_effects_keep_their_order_in_control_flow(ordered, mode):
    def function(handle, flag):
        def append(digit, result=None):
            ordered.append(handle, digit=digit)
            return result

        lax.scan(lambda carry, _: (append(1), append(2)), None, length=2)
        lax.cond(flag, partial(append, 3), partial(append, 4))
        lax.while_loop(lambda count: count < 2, lambda count: append(5, count + 1), 0)
        return ordered.read(handle)

    assert mode(function)(ordered.digits(), False).tolist() == [1212455]


def test_effects_run_once_under_grad(ops, mode):
    def loss(x, tally):
        def step(y, _):
            ops.tally_add(tally, 10)
            return y * ops.tally_add(tally, 1), None

        return lax.scan(step, x * ops.tally_add(tally, 2), length=3)[0]

    tally = ops.tally_create()
    assert mode(jax.grad(loss))(1.0, tally) == 2 * 13 * 24 * 35
    assert ops.tally_add(tally, 0) == 35


def test_a_derivative_that_would_repeat_effects_is_refused(ops, mode):
    tally = ops.tally_create()

    def scale(x):
        return x * ops.tally_add(tally, 1)

    def loop(x):
        return lax.while_loop(lambda x: x < 2, scale, x)

    with pytest.raises(Refusal, match="derivative of a while_loop would repeat the effects"):
        mode(lambda x: jax.linearize(loop, x)[1](x))(1.0)
    exported = jax.export.export(jax.jit(scale))(1.0)
    for attempt in (lambda: exported.serialize(vjp_order=1), lambda: exported.vjp()):
        with pytest.raises(Refusal, match="gradient of the exported scale would repeat"):
            attempt()
    assert mode(jax.grad(lambda x: x * loop(lax.stop_gradient(x))))(1.0) == 2
    assert jax.export.export(jax.jit(jax.value_and_grad(scale)))(1.0).call(2.0) == (6, 3)


def test_a_resource_that_can_change_without_mut_is_read_in_order(views):
    cell, log = views.cell(), views.log()
    view = views.view(cell)
    peeks = jax.jit(lambda: [views.peek(view), views.bump(cell), views.peek(view)])
    lengths = jax.jit(lambda: [views.length(log), views.note(log), views.length(log)])
    assert lists([peeks(), lengths()]) == [[0, 1, 1]] * 2


def test_effects_under_vmap_run_in_order_or_are_refused(ops, mode):
    tally, amounts = ops.tally_create(), jnp.array([[1, 2], [3, 4]])
    add = partial(ops.tally_add, tally)
    assert mode(jax.vmap(jax.vmap(add)))(amounts).tolist() == [[1, 3], [6, 10]]
    for function in [
        jax.vmap(lambda n: lax.cond(n > 1, add, lambda n: n, n)),
        jax.vmap(lambda n: lax.while_loop(lambda n: n < 20, add, n)),
        lambda n: jax.grad(jax.checkpoint(lambda x: x * add(n[0])))(1.0),
    ]:
        with pytest.raises(Exception, match="(?i)effects? not supported"):
            mode(function)(amounts[0])
    assert add(0) == 10
    assert mode(jax.grad(total(jax.vmap(lambda x: x * add(x.astype(int))))))(floats(1)) == 11


def test_a_failure_in_the_background_is_raised_and_later_calls_work(ops):
    tally, stale, add = ops.tally_create(), ops.tally_create(), jax.jit(ops.tally_add)
    bridge.release(stale)
    slow = jax.jit(lambda x: (x @ x @ x)[0, 0].astype(int) * 0 + 1)
    for function in (add, ops.tally_add):
        with pytest.raises(Failure, match="is stale"):
            function(stale, slow(jnp.ones((300, 300))))
            ops.tally_add(tally, 0)  # at the latest
    assert add(tally, 1) == 1
    jax.effects_barrier()


def test_a_state_outlasts_shapes_programs_and_caches(compile_plugin):
    count = bridge.load_op_library(compile_plugin(HERE / "remembering.c")).count
    counts = [count(floats(1))[0], jax.jit(count)(floats(1, 2))[0], count(floats(1), step=10)[0]]
    jax.clear_caches()
    gc.collect()
    counts += [jax.jit(lambda: count(floats(1, 2, 3)))()[0], jax.grad(total(count))(floats(1))[0]]
    assert [*counts, count(floats(1))[0]] == [1, 2, 10, 3, 4, 5]
    assert jax.grad(total(jax.vmap(count)))(jnp.ones((2, 1))).tolist() == [[6], [7]]
    assert count(floats(1), step=1)[0] == 8  # the default


def test_threads_share_programs(example, ops):
    tally, halve = ops.tally_create(), jax.jit(example.halve)

    def work(size):
        for _ in range(20):
            ops.tally_add(tally, 1)
            assert halve(jnp.full(size % 2 + 1, size, float))[0] == size / 2

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert ops.tally_add(tally, 0) == 80


# ---- Handles ----


@pytest.fixture
def count_new():
    """Gives the number of this test's resources that are alive."""

    def alive():
        gc.collect()
        return {resource.id for resource in bridge.ledger()}

    before = alive()
    return lambda: len(alive() - before)


def test_a_resource_lives_while_any_array_has_its_id(ops, count_new):
    state = ops.tally_create(), 0
    assert (state[0].dtype, state[0].shape) == ("uint32", (2,))
    step = jax.jit(lambda tally, _: (ops.tally_pass(tally), ops.tally_add(tally, 1)))
    for expected in (1, 2, 3):
        state = step(*state)
        assert (count_new(), state[1]) == (1, expected)
    stacked = jnp.stack([state[0]] * 2)
    del state
    assert count_new() == 1
    assert jax.vmap(lambda tally: ops.tally_add(tally, 1))(stacked).tolist() == [4, 5]
    del stacked
    assert count_new() == 0


def test_a_resource_outlasts_the_program_that_made_it(ops, lexicon, count_new):
    tally, loaded = jax.jit(lambda: (ops.tally_create(), fst.open_fst_load(**lexicon)))()
    assert count_new() == 2
    assert ops.tally_add(tally, 1) == 1
    assert fst.open_fst_transition(loaded, [2], [4])[1] == 0.5
    del tally, loaded
    assert count_new() == 0


def test_a_loading_op_means_under_jit_what_it_does_eagerly(ops, lexicon, count_new):
    def add(**attributes):
        return ops.tally_add(ops.tally_load(**attributes), 1)

    load = jax.jit(lambda: fst.open_fst_load(**lexicon))
    first = load()
    assert (load().tolist(), count_new()) == (first.tolist(), 1)
    assert bridge.release(first)
    assert fst.open_fst_transition(load(), [2], [4])[1] == 0.5
    private = jax.jit(lambda: (add(), add()))
    shared = jax.jit(lambda: add(shared_name="one", container="jax"))
    assert lists([private(), private(), shared(), shared()]) == [(1, 1), (1, 1), 1, 2]
    assert add(shared_name="one", container="jax") == 3
    bridge.clear_container("jax")
    assert shared() == 1
    bridge.clear_container("jax")


def test_ids_are_checked(ops, lexicon):
    tally, other = ops.tally_create(), fst.open_fst_load(**lexicon)
    assert ops.tally_add(int(np.asarray(tally).view(np.int64)[0]), 1) == 1
    assert (bridge.release(tally), bridge.release(tally)) == (True, False)
    for handle, message in [(tally, "is stale"), (7, "was not issued"), (other, "fst.Fst")]:
        with pytest.raises(Failure, match=message):
            ops.tally_add(handle, 1)
    with pytest.raises(Refusal, match=r"a handle is a uint32\[2\]"):
        bridge.release(jnp.stack([other, other]))


def test_release_waits_for_work_that_uses_the_id(lexicon):
    slow = jax.jit(lambda x: (x @ x @ x)[0, :1].astype(int) * 0 + 2)
    step = jax.jit(lambda handle, states: fst.open_fst_transition(handle, states, [4])[1])
    for _ in range(2):  # the second time, nothing is compiled
        handle = fst.open_fst_load(**lexicon)
        score = step(handle, slow(jnp.ones((300, 300))))
        bridge.release(handle)
        assert score == 0.5


# ---- Several devices ----


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_an_op_sees_the_whole_of_a_sharded_array(ops, axis_type, x64, mode):
    mesh = jax.make_mesh((2,), ("x",), axis_types=(axis_type,))
    tally, x = np.asarray(kept := ops.tally_create()), jnp.arange(4.0)
    with jax.set_mesh(mesh):
        x = jax.device_put(x, NamedSharding(mesh, P("x")))
        y, slope = mode(jax.value_and_grad(lambda x: ops.bend(x, outputs="total")[1]))(x)
        assert (y, slope.tolist()) == (14, [0, 2, 4, 6])
        with pytest.raises(ValueError, match="ordered effects are not supported .*ophost"):
            mode(lambda x: ops.tally_add(tally, x.sum().astype(int)))(x)
    assert ops.tally_add(kept, 0) == 0


def test_an_op_sees_one_shard_in_shard_map(ops, x64):
    mesh = jax.make_mesh((2,), ("x",), axis_types=(AxisType.Auto,))

    @partial(jax.shard_map, mesh=mesh, in_specs=(P("x"), P()), out_specs=P("x"))
    def sums(x, bias):
        return ops.bend(x, bias, outputs="total")[1][None]

    arguments = jnp.arange(4.0), floats(10, 20)
    assert jax.jit(sums)(*arguments).tolist() == [31, 43]
    assert lists(jax.jit(jax.grad(total(sums), (0, 1)))(*arguments)) == ([0, 2, 4, 6], [2, 2])


# ---- Programs ----


def test_more_nodes_than_dedicated_handlers_and_again_after_their_programs_went(ops, x64):
    for count in (1100, 3):
        lowered = jax.jit(lambda x, n=count: [ops.bend(x, factor=i) for i in range(n)]).lower(2.0)
        assert ("@ophost(" in lowered.as_text()) == (count > 1024)
        assert np.array(lowered.compile()(2.0)).tolist() == [4 * i for i in range(count)]
        del lowered
        gc.collect()


def test_a_program_outlives_a_later_one_that_has_the_same_node(views):
    """The op has a handle among its outputs, so each program has a call of its own."""
    first = jax.jit(lambda x: views.negate(x)).lower(1.0).compile()
    assert first(1.0) == -1
    assert jax.jit(lambda x: 2 * views.negate(x))(1.0) == -2
    jax.clear_caches()
    gc.collect()
    assert first(3.0) == -3


def test_symbolic_sizes(example, ops):
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2 * n, m"), "float32")
    exported = jax.export.export(jax.jit(jax.vmap(lambda x: ops.total(x, example.halve(x)))))(rows)
    assert exported.out_avals[0].shape == rows.shape
    for shape in [(2, 3), (4, 1)]:
        assert_array_equal(exported.call(jnp.ones(shape)), jnp.full(shape, 1.5))
    with pytest.raises(Refusal, match='Twice: the size of "y" depends on values'):
        jax.export.export(jax.jit(jax.vmap(ops.twice)))(rows)


def test_a_program_for_a_gpu_lets_xla_capture_only_what_a_graph_can_replay(example, ops, build_dir):
    def text(function, *arguments):
        return jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments).mlir_module()

    mock = build_dir / "tests/host/devices/as_cuda"
    _, queued = (bridge.load_op_library(mock / name) for name in ("cuda.so", "queued.so"))
    assert "@ophost_capturable(" in text(queued.cube, floats(1))
    assert "@ophost_capturable(" in text(lambda x: std.add(x, 1), floats(1))
    assert "@ophost(" in text(std.clip, floats(1), jnp.float32(0))  # the host reads the bound
    assert "@ophost(" in text(queued.silu, floats(1))  # a definition may compute on the host
    assert "@ophost(" in text(example.halve, floats(1))
    assert "@ophost(" in text(lambda x: std.tile(x, [2]), floats(1))
    assert "@ophost(" in text(ops.tally_pass, ops.tally_create())
    with pytest.raises(Refusal, match="gives int64, .* on a GPU; set jax_enable_x64"):
        text(std.arg_max, floats(1))
