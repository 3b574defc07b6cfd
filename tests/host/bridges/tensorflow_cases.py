"""The TensorFlow bridge, in the process that test_tensorflow.py starts for these cases."""

import gc
import inspect
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ophost
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

PROBE = os.path.join(os.path.dirname(__file__), "tensorflow_probe.c")
bridge = ophost.tensorflow
fst, image, std = map(bridge.load_op_library, ("fst", "image", "std"))
gc.freeze()  # or each collection would walk all of TensorFlow


@pytest.fixture(scope="module")
def probe(compile_plugin):
    return bridge.load_op_library(compile_plugin(PROBE))


@pytest.fixture(params=["eager", "function"])
def mode(request):
    """Wraps a function, so that a case runs both ways."""
    return tf.function if request.param == "function" else lambda function: function


def live():
    gc.collect()
    return len(bridge.ledger())


@pytest.fixture(autouse=True)
def nothing_stays():
    before = live()
    yield
    assert live() == before


# ---- Results ----


def test_halve_gives_the_hosts_results(halve_so, mode):
    ours, hosts = bridge.load_op_library(halve_so), ophost.load_op_library(halve_so)
    for shape in [(2, 3), (), (0, 4), (2, 3)]:
        x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        assert_array_equal(mode(ours.halve)(tf.constant(x)), hosts.halve(x), strict=True)
    assert_array_equal(ours.halve(x=[1, 2]), [0.5, 1])
    assert_array_equal(ours.halve(tf.Variable([3.0])), [1.5])
    assert_array_equal(ours.halve(tf.range(5.0)[1:]), [0.5, 1, 1.5, 2])


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_image_gives_the_hosts_results_and_types(dtype, mode):
    pixels = np.random.default_rng(0).random((24, 32, 4)) * (255 if dtype == "uint8" else 1)
    pixels, options = pixels.astype(dtype), {"kernel_size": [8, 4], "clip_limit": 0.03}
    expected = ophost.load_op_library("image").equalize_adapt_hist(pixels, **options)
    result = mode(lambda x: image.equalize_adapt_hist(x, **options))(tf.constant(pixels))
    assert_array_equal(result, expected, strict=True)


def test_fst_gives_the_hosts_results_with_strings_and_optional_outputs(lexicon, mode):
    def walk(ops):
        handle = ops.open_fst_load(**lexicon)
        labels = ops.open_fst_symbols_to_labels(handle, ["T", "B", "é" * 40, ""])
        step = ops.open_fst_transition(handle, [2, 2], labels[:2], outputs=["output_labels"])
        arcs = ops.open_fst_arcs(handle, [2, 2], labels[:2])
        return labels, *step, *arcs, ops.open_fst_labels_to_symbols(handle, step[2])

    *numbers, words = mode(lambda: walk(fst))()
    *expected, expected_words = walk(ophost.load_op_library("fst"))
    for result, value in zip(numbers, expected, strict=True):
        assert_array_equal(result, value, strict=True)
    assert [word.decode() for word in words.numpy()] == list(expected_words) == ["cat", "cab"]


def test_every_type_goes_through(mode):
    for name in ophost._values.types.NUMBERS:
        x = np.array([[0, 1, 1]], name)
        assert_array_equal(mode(std.transpose)(tf.constant(x)), x.T, strict=True)
    strings = [[b"", b"a\0\xff", b"long" * 100]]
    assert mode(std.transpose)(tf.constant(strings)).numpy().T.tolist() == strings


def test_optional_and_variadic_arguments(probe, mode):
    x = tf.constant([1.0, 5.0])
    assert_array_equal(mode(lambda: std.clip(x, None, 2))(), [1, 2])
    assert_array_equal(mode(lambda: std.concat([x, x], axis=0))(), [1, 5, 1, 5])
    assert_array_equal(mode(lambda: std.split(x, num_outputs=2, outputs=2))(), [[1], [5]])
    assert_array_equal(mode(lambda: probe.square(x, x, outputs="twice"))(), [[4, 80], [2, 10]])
    assert std.add(1, 0.5).dtype == tf.float32


def test_attributes_of_every_kind(probe, mode, tmp_path, monkeypatch):
    def describe(**attributes):
        return [text.decode() for text in mode(lambda: probe.describe(**attributes))().numpy()]

    monkeypatch.chdir(tmp_path)
    assert describe() == ["-", "-", "1:unnamed", "-", "-", "1:7", "-", "-"]
    assert describe(is_=[], fs=[], ss=[], name="")[2:] == ["1:", "-", "-", "0:", "0:", "0:"]
    given = {"i": -(2**40), "f": 0.5, "name": "é", "_p": "a b", "T": np.ones((2, 3), np.int8)}
    assert describe(**given, is_=[1, 2], fs=[1, np.inf], ss=["a", "bc"]) == [
        *(f"1:{-(2**40)}", "1:0.5", "1:é", f"1:{tmp_path}/a b", "int8:6"),
        *("2:2", "2:inf", "2:bc"),
    ]


def test_tensors_are_not_copied(probe):
    x = tf.range(100.0)
    addresses = probe.addresses(x)
    assert list(addresses) == [np.asarray(memoryview(t)).ctypes.data for t in (x, addresses)]


def test_an_output_may_be_allocated_twice(probe, mode):
    assert_array_equal(mode(probe.count_to)(tf.constant(3, tf.int64)), [1, 2, 3])
    assert mode(probe.count_to)(tf.constant(0, tf.int64)).shape == [0]


def test_one_kernel_on_many_threads(probe):
    count_to = tf.function(probe.count_to, input_signature=[tf.TensorSpec([], tf.int64)])
    count_to(0)
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda count: count_to(count).numpy().sum(), range(200)))
    assert sums == [count * (count + 1) // 2 for count in range(200)]


def test_functions_have_the_ops_signature():
    original = ophost.load_op_library("fst").open_fst_transition
    assert inspect.signature(fst.open_fst_transition) == inspect.signature(original)
    assert "Add" in std and "Add" not in fst
    assert fst["OpenFstTransition"] is fst.open_fst_transition
    with pytest.raises(AttributeError, match='did you mean "open_fst_load"'):
        _ = fst.open_fst_lode


# ---- Shapes ----


def test_shapes_follow_attributes_and_constants_and_are_saved(lexicon, tmp_path):
    module = tf.Module()

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32), tf.TensorSpec(None)])
    def shapes(states, x):
        scores = fst.open_fst_scores(fst.open_fst_load(**lexicon), states, num_labels=6)
        return scores, std.reshape(x, [2, 3]), std.neg(x)

    module.shapes = shapes
    tf.saved_model.save(module, tmp_path)
    for function in (shapes, tf.saved_model.load(tmp_path).shapes):
        results = function.get_concrete_function().graph.outputs
        assert [str(result.shape) for result in results] == ["(None, 6)", "(2, 3)", "<unknown>"]


def test_a_wrong_shape_is_refused_while_tracing(probe):
    with pytest.raises(ValueError, match=r'"bias" has shape \[3\].*\[2\]'):
        tf.function(probe.square).get_concrete_function(tf.TensorSpec([2]), tf.TensorSpec([3]))


# ---- Gradients ----


def gradients(function, *values):
    with tf.GradientTape() as tape:
        tape.watch(values)
        result = function(*values)
    return tape.gradient(result, values)


def test_the_gradient_of_halve(halve_so, mode):
    halve = mode(bridge.load_op_library(halve_so).halve)
    for _ in range(2):  # the second call takes the shortcut
        assert_array_equal(gradients(lambda x: halve(x) ** 2, tf.constant([2.0, 6.0])), [[1, 3]])


def test_gradients_get_attributes_and_optional_values(probe, mode):
    x, bias = tf.constant([1.0, 2.0]), tf.constant([0.0, 0.0])
    assert_array_equal(gradients(mode(probe.square), x), [[6, 12]])
    scaled = mode(lambda x, bias: 10 * probe.square(x, bias, factor=0.5))
    assert_array_equal(gradients(scaled, x, bias), [[10, 20], [10, 10]])
    assert_array_equal(gradients(lambda bias: scaled(x, bias), bias), [[10, 10]])
    assert_array_equal(gradients(mode(lambda x: tf.gather(probe.square(x), [1])), x), [[0, 12]])


def test_the_gradient_of_a_standard_op_on_repeated_calls(mode):
    x = tf.constant([[1.0, 2.0], [0.5, -1.0]])
    expected = gradients(lambda x: tf.nn.softmax(x) * x, x)
    for _ in range(2):  # the second eager call takes the shortcut
        assert_allclose(gradients(mode(lambda x: std.softmax(x) * x), x), expected, rtol=1e-5)


def test_an_output_that_is_kept_for_the_gradient_gets_none_itself(mode):
    """LSTM's gradient takes the optional output _gates, and no gradient of it."""
    x, w, r = tf.constant([[[0.5]]]), tf.ones([1, 4, 1]), tf.ones([1, 4, 1])
    expected = gradients(lambda x: tf.sigmoid(x) * tf.tanh(tf.sigmoid(x) * tf.tanh(x)), x)
    result = gradients(mode(lambda x: std.lstm(x, w, r, hidden_size=1)), x)
    assert_allclose(result, expected, rtol=1e-5)


def test_gradients_of_a_variadic_op(probe, mode):
    items = tf.ones([1]), tf.ones([2]), tf.ones([])
    result = gradients(mode(lambda *xs: probe.weigh(*xs)[1]), *items)
    assert [item.numpy().tolist() for item in result] == [[0], [2, 2], 0]


def test_gradients_in_a_session_and_from_a_saved_model(probe, tmp_path):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [None])
        assert_allclose(session.run(tf.gradients(probe.square(x), x), {x: [1, 2]}), [[6, 12]])
    module = tf.Module()
    module.square = tf.function(lambda x: probe.square(x), input_signature=[tf.TensorSpec([2])])
    tf.saved_model.save(module, tmp_path)
    restored = tf.saved_model.load(tmp_path)
    assert_array_equal(gradients(restored.square, tf.constant([1.0, 2.0])), [[6, 12]])


def test_a_missing_gradient_is_an_error_and_not_zero():
    with pytest.raises(ophost.Error, match="image.EqualizeAdaptHist has no gradient"):
        gradients(image.equalize_adapt_hist, tf.zeros([8, 8]))


@pytest.fixture(scope="module")
def derivatives(derivatives_so):
    return bridge.load_op_library(derivatives_so)


def slope(function):
    return lambda x: gradients(lambda x: function(x) + x, x)[0] - 1


def test_higher_derivatives_are_right_or_an_error(derivatives, mode):
    x = tf.constant([1.0, 2.0], tf.float64)
    assert_array_equal(mode(slope(slope(derivatives.cube)))(x), [6, 12])
    with pytest.raises(ophost.Error, match="derivatives.CubeGradGrad has no gradient"):
        mode(slope(slope(slope(derivatives.cube))))(x)
    with pytest.raises(tf.errors.InvalidArgumentError, match="slope.* lies on the path"):
        mode(slope(slope(derivatives.square)))(x)


def test_forward_mode_is_right_or_an_error(derivatives):
    x = tf.constant([1.0, 2.0], tf.float64)
    with tf.autodiff.ForwardAccumulator(x, x) as accumulator:
        assert_array_equal(accumulator.jvp(derivatives.cube(x)), [3, 24])
        with pytest.raises(ophost.Error, match="derivatives.StretchGrad has no gradient"):
            derivatives.stretch(x)


def test_a_gradient_that_the_gradient_op_does_not_take_is_an_error(derivatives, mode):
    x = tf.constant([1.0, 2.0], tf.float64)
    both = mode(lambda x: derivatives.square(x, outputs=["slope"]))
    assert_array_equal(slope(lambda x: both(x)[0])(x), [2, 4])
    with pytest.raises(tf.errors.InvalidArgumentError, match="slope.* lies on the path"):
        slope(lambda x: sum(both(x)))(x)


def test_the_gradient_op_is_called_as_the_host_calls_it(derivatives, mode):
    x = tf.ones([2, 1], tf.float64)
    for function, expected in [
        (derivatives.stretch, 3),  # with the forward op's default
        (lambda x: derivatives.weigh(x, weight=np.array(7.0)), 7),
        (lambda x: derivatives.fork(x)[1], 3),  # with zeros for the other output
        (derivatives.twice, 2),  # in the forward op's version
        (lambda x: tf.vectorized_map(derivatives.cube, x, warn=False), 3),
    ]:
        assert_array_equal(slope(mode(function))(x), [[expected]] * 2)
    with pytest.raises(ophost.Error, match='derivatives.Misfit: .* has the output "dx"'):
        slope(mode(derivatives.misfit))(x)


def test_a_derivative_cannot_hide_in_an_attribute(derivatives):
    x, weight = tf.ones([1], tf.float64), tf.Variable(7.0, dtype=tf.float64)
    assert derivatives.weigh(x, weight=weight) == 7
    with tf.GradientTape(), pytest.raises(ophost.Error, match='"weight" is an attribute'):
        derivatives.weigh(x, weight=weight)


def test_odd_bools_are_read_as_true():
    odd = tf.constant(np.array([0, 2, 255], np.uint8).view(bool))
    assert odd.numpy().view(np.uint8).tolist() == [0, 2, 255]
    assert_array_equal(std.equal(odd, [False, True, True]), [True] * 3)


# ---- Resources ----


def test_an_eager_resource_goes_with_its_tensor(probe):
    before = live()
    for make in (probe.load_cell, probe.new_cell, tf.function(probe.new_cell)):
        first, second = make(), make()
        probe.bump(first)
        assert [probe.peek(first), probe.peek(second), live()] == [1, 0, before + 2]
        copy = int(first)
        del first
        assert live() == before + 1
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"{copy} is stale"):
            probe.peek(copy)
        assert int(make()) > int(second) > copy


def test_a_function_keeps_what_it_loads_and_captures(probe):
    def make():
        captured = probe.load_cell()

        def count():
            loaded = probe.load_cell()
            for cell in (loaded, captured, captured):
                probe.bump(cell)  # nothing uses it, and it must still run before the next line
            return probe.peek(loaded), probe.peek(captured)

        return tf.function(count).get_concrete_function()

    count = make()
    gc.collect()
    assert [[int(total) for total in count()] for _ in range(2)] == [[1, 2], [2, 4]]


def test_a_handle_goes_through_a_loop_and_a_dataset(probe):
    @tf.function
    def count(steps):
        cell = probe.new_cell()
        for _ in tf.range(steps):
            probe.bump(cell)
        return probe.peek(cell)

    assert count(tf.constant(5)) == 5
    cell = probe.load_cell()
    probe.bump(cell)
    assert list(tf.data.Dataset.range(2).map(lambda i: i + probe.peek(cell))) == [1, 2]


def test_releasing_and_clearing(probe):
    def shared():
        return probe.load_cell(container="cases", shared_name="cell")

    probe.bump(shared())
    cell, peek = shared(), tf.function(lambda: probe.peek(shared()))
    assert [probe.peek(cell), peek()] == [1, 1]
    bridge.clear_container("cases")
    with pytest.raises(tf.errors.InvalidArgumentError, match="is stale"):
        probe.peek(cell)
    assert peek() == 0
    bridge.clear_container("cases")
    private = probe.load_cell()
    assert [bridge.release(private), bridge.release(private)] == [True, False]


def test_a_wrong_handle_is_refused(probe):
    with pytest.raises(tf.errors.InvalidArgumentError, match="id 1 was not issued"):
        probe.peek(1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="probe.Cell.*fst.Fst"):
        fst.open_fst_start(probe.new_cell())
    with pytest.raises(tf.errors.InvalidArgumentError, match="int64 scalar"):
        probe.peek(tf.zeros([0], tf.int64))


# ---- Errors ----


def test_a_kernels_error_arrives_and_the_op_still_works(probe, mode):
    count_to = mode(probe.count_to)
    with pytest.raises(tf.errors.InvalidArgumentError, match="CountTo.*cannot count to -1"):
        count_to(tf.constant(-1, tf.int64))
    assert_array_equal(count_to(tf.constant(1, tf.int64)), [1])
    with pytest.raises(tf.errors.NotFoundError, match="missing.fst"):
        mode(lambda: fst.open_fst_load(filename="missing.fst"))()


def test_a_kernels_error_does_not_pass_for_the_end_of_a_dataset(probe):
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot count to -1"):
        list(tf.data.Dataset.range(1, -2, -1).map(probe.count_to))


def test_wrong_arguments_are_named(probe):
    probe.count_to(tf.constant(1, tf.int64))  # so that the next call takes the shortcut
    with pytest.raises(TypeError, match='"count" is int32, but must be int64'):
        probe.count_to(tf.constant(1))
    with pytest.raises(TypeError, match='"x" is float64, but must be float32.*tf.cast'):
        probe.square(tf.ones([1], tf.float64))
    with pytest.raises(TypeError, match='"x" is bfloat16'):
        probe.addresses(tf.ones([1], tf.bfloat16))
    with pytest.raises(TypeError, match='"x" cannot be read as a dense tensor'):
        probe.square(tf.ragged.constant([[1.0], []]))
    with pytest.raises(TypeError, match='did you mean "factor"'):
        probe.square([1], factr=2)
    with pytest.raises(TypeError, match="filename"):
        fst.open_fst_load()
    with pytest.raises(tf.errors.InvalidArgumentError, match="rank above the limit"):
        probe.addresses(tf.ones([1] * 33))


def test_a_node_on_a_gpu_is_refused_as_an_input(probe):
    def on_gpu(x):
        with tf.device("GPU:1"):
            x = tf.identity(x)
        return probe.square(x)

    with pytest.raises(ophost.Error, match='"x" is on /device:GPU:1; the bridge takes only CPU'):
        tf.function(on_gpu, autograph=False).get_concrete_function(tf.TensorSpec([2]))


def test_a_saved_node_with_the_wrong_type_is_refused():
    traced = tf.function(lambda: std.cast(tf.ones([4]), to=3)).get_concrete_function()
    definition = traced.graph.as_graph_def()
    del definition.node[-1]
    definition.node[-1].attr["output0_type"].type = tf.float64.as_datatype_enum
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(definition, name="")
        with pytest.raises(tf.errors.InvalidArgumentError, match="int8, but the node declares"):
            session.run(f"{definition.node[-1].name}:0")


# ---- Loading ----


def test_loading_twice_gives_the_same_library(probe, tmp_path):
    (tmp_path / "link.so").symlink_to(probe.path)
    assert bridge.load_op_library(probe.path) is probe
    assert bridge.load_op_library(tmp_path / "link.so") is probe
    assert bridge.load_op_library(fst.path) is fst


def test_a_graph_saved_with_an_older_version_of_an_op_keeps_its_results(probe):
    definition = tf.function(probe.version).get_concrete_function().graph.as_graph_def()
    node = definition.node[0]
    assert (probe.version(), node.op) == (2, "Ophost_tensorflow_probe_Version_v2")
    node.op = "Ophost_tensorflow_probe_Version"
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(definition, name="")
        assert session.run(f"{node.name}:0") == 1


def test_a_clash_is_an_error_and_does_not_end_the_process(probe, compile_plugin):
    with pytest.raises(ophost.Error, match="tensorflow.probe.Square") as same_op:
        bridge.load_op_library(compile_plugin(PROBE, "-O1"))
    with pytest.raises(ophost.Error, match="already has an op Ophost_tensorflow_probe_") as name:
        bridge.load_op_library(compile_plugin(PROBE, '-DDOMAIN="tensorflow_probe"'))
    assert same_op.value.code == name.value.code == "already exists"
    assert_array_equal(probe.square([1]), [3])


def test_bfloat16(short_floats_so, mode):
    brief = bridge.load_op_library(short_floats_so)
    x = tf.constant([[1, -2.5], [1e30, 0.1]], tf.bfloat16)

    def with_slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = brief.triple(x)
        return y, tape.gradient(y, x)

    for actual, expected in zip(mode(with_slope)(x), [x * 3, tf.ones_like(x) * 3], strict=True):
        assert_array_equal(actual.numpy(), expected.numpy(), strict=True)
    assert mode(lambda: brief.tagged([0.5], value=x))() == 0x11004
    assert_array_equal(ophost.load_op_library("std").neg(x), -x.numpy(), strict=True)


def test_a_vectorized_map_refuses_an_effect_even_if_it_is_unused_or_traced_before(
    root, compile_plugin
):
    ops = bridge.load_op_library(compile_plugin(root / "sdk/examples/counter.c"))
    handle, amounts = ops.counter(), tf.constant([1, 2], tf.int64)

    def count(amount):
        ops.increment(handle, amount)
        return amount

    for function in count, tf.function(count).get_concrete_function(amounts[0]):
        with pytest.raises(ophost.Error, match="counter.Increment has an effect .* use tf.map_fn"):
            tf.vectorized_map(function, amounts)
    tf.function(lambda: tf.map_fn(count, amounts))()
    assert ops.increment(handle, 0) == 3
    bridge.release(handle)
