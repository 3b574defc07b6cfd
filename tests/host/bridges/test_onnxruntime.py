"""Plugins inside ONNX Runtime, from Python."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import onnxruntime
import ophost
import ophost.onnxruntime as bridge
import pytest
from numpy.testing import assert_array_equal

IMPORTS = '"": 21, "example": 1, "fst": 1, "image": 1, "sampler": 1'


def serialize(text):
    header = "" if "<ir_version" in text else f"<ir_version: 10, opset_import: [{IMPORTS}]>\n"
    return onnx.parser.parse_model(header + text).SerializeToString()


def make_options(*plugins, **keywords):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    bridge.register(options, *plugins, **keywords)
    return options


@pytest.fixture
def open_model(sampler_so, halve_so):
    options = make_options(sampler_so, halve_so, "fst", "image")
    return lambda text: onnxruntime.InferenceSession(serialize(text), options)


def floats(*values):
    return np.array(values, np.float32)


# ---- The host's results ----


def test_halve(open_model):
    session = open_model("g (float[N, 2] x) => (float[N, 2] y) { y = example.Halve(x) }")
    for rows in (3, 0, 1):
        x = np.arange(2 * rows, dtype=np.float32).reshape(rows, 2)
        assert_array_equal(session.run(None, {"x": x})[0], x / 2, strict=True)


def test_the_fst_example_with_its_strings_and_relative_paths(root):
    path = root / "plugins/fst/example/step.onnxtxt"
    session = onnxruntime.InferenceSession(
        serialize(path.read_text()), make_options("fst", folder=path.parent)
    )
    feeds = {"states": np.array([2, 2, 0], np.int32), "phones": np.array(["T", "B", "é"], object)}
    with ophost.Session(path) as host:
        expected = host.run(feeds)
    assert expected["words"][0] == "cat"
    for result, wanted in zip(session.run(None, feeds), expected.values(), strict=True):
        assert_array_equal(result, wanted, strict=True)


@pytest.mark.parametrize("element, dtype", [("uint8", np.uint8), ("float", np.float32)])
def test_image_with_a_type_that_its_shape_function_sets(open_model, element, dtype):
    image = np.random.default_rng(0).random((24, 32)) * (255 if dtype == np.uint8 else 1)
    image = image.astype(dtype)
    expected = ophost.load_op_library("image").equalize_adapt_hist(image, kernel_size=[8, 4])
    result = "float" if expected.dtype == np.float32 else "double"
    session = open_model(f"""g ({element}[] x) => ({result}[] y) {{
        equalized = image.EqualizeAdaptHist<kernel_size = [8, 4]>(x)
        y = Identity(equalized) }}""")
    assert_array_equal(session.run(None, {"x": image})[0], expected, strict=True)


def test_tensors_are_not_copied(open_model):
    session = open_model("g (float[4] x) => (int64[2] y) { y = sampler.Address(x) }")
    x, y = floats(1, 2, 3, 4), np.zeros(2, np.int64)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.int64, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert y.tolist() == [x.ctypes.data, y.ctypes.data]


# ---- Signatures ----


@pytest.mark.parametrize(
    "attributes, sums",
    [
        ("", [7, -1, -1, -1, -1, -1, 1.5, -1]),
        (
            '<i = -2, f = 0.25, s = "abc", p = "/ab", t = float[2] {1, 2}, ints = [4, 5],'
            ' floats = [2.0, 0.5], strings = ["a", "", "bcd"]>',
            [-2, 0.25, 3, 3, 3, 9, 2.5, 4],
        ),
        ('<f = 3, s = "", floats = [1, 2]>', [7, 3, 0, -1, -1, -1, 3, -1]),
    ],
)
def test_attributes(open_model, attributes, sums):
    session = open_model(f"""g (float[1] x) => (double[] y, int64[1] size) {{
        y = sampler.Summarize{attributes}(x)
        size = Shape(y) }}""")
    assert session.get_outputs()[0].shape == [8]
    assert session.run(None, {"x": floats(0)})[0].tolist() == sums


def test_optional_inputs_and_outputs(open_model):
    session = open_model("""
        g (double[N] x) => (double[N] plain, double[N] biased, double total, double[N] last) {
            plain = sampler.Bend(x)
            biased, total = sampler.Bend<factor = 2.0>(x, x)
            last = sampler.Last(, x) }""")
    results = session.run(None, {"x": np.array([1.0, 3.0])})
    assert [result.tolist() for result in results] == [[1, 9], [3, 21], 24, [1, 3]]


def test_an_output_left_out_before_one_that_is_wanted(open_model):
    session = open_model("""g (double[N] x, double[N] g) => (double[N] bias_grad) {
        "", bias_grad = sampler.BendGradient(x, g) }""")
    assert session.run(None, {"x": np.ones(2), "g": np.array([4.0, 5.0])})[0].tolist() == [4, 5]


def test_type_variables_hold_when_ranks_are_unknown(open_model):
    session = open_model("""g (int8[] a, double[] b) => (int8[] e, double[] f) {
        c, d = sampler.Both(a, b)
        e = Neg(c)
        f = Neg(d) }""")
    e, f = session.run(None, {"a": np.array([[1]], np.int8), "b": np.array([2.0, 3.0])})
    assert_array_equal(e, np.array([[-1]], np.int8), strict=True)
    assert_array_equal(f, [-2.0, -3.0], strict=True)


@pytest.mark.parametrize("kind, element", [("wide", "int64"), ("narrow", "int16")])
def test_a_type_that_an_attribute_sets(open_model, kind, element):
    session = open_model(f"""g (float[N] x) => ({element}[N] y) {{
        zeros = sampler.Zeros<kind = "{kind}">(x)
        y = Identity(zeros) }}""")
    assert_array_equal(session.run(None, {"x": floats(1)})[0], np.zeros(1, element), strict=True)


def test_a_type_that_cannot_be_inferred_is_an_error_and_no_overrun(open_model):
    session = open_model("""g (float[] x) => (float[] y) {
        zeros = sampler.Zeros<kind = "wide">(x)
        y = Cast<to = 1>(zeros) }""")
    with pytest.raises(Exception, match="output 0 is int64, but ONNX Runtime expects int16"):
        session.run(None, {"x": floats(1, 2)})


def test_variadics(open_model):
    many = ", ".join(["x"] * 40)
    session = open_model(f"""g (float[N] x, int32[1] i) => (float[N] y, int32[1] j) {{
        total = sampler.Total({many})
        a, b = sampler.Forward(total, i)
        y = Neg(a)
        j = Neg(b) }}""")
    y, j = session.run(None, {"x": floats(1, 2), "i": np.array([5], np.int32)})
    assert (y.tolist(), j.tolist()) == ([-40, -80], [-5])


# ---- Shapes ----


def test_shapes_carry_over(open_model):
    session = open_model("""g (float[N, 3] x, float[4] v) => (float[] a, float[] b, float[] c) {
        a = example.Halve(x)
        b = sampler.Twice(v)
        c = sampler.Positives(v) }""")
    a, b, [unknown] = (output.shape for output in session.get_outputs())
    assert (a, b) == (["N", 3], [8])
    assert unknown.startswith("ophost_")


def test_an_unknown_rank_is_not_taken_for_a_scalar(open_model):
    session = open_model("""g (float[] x) => (int64[R] shape) {
        y = example.Halve(x)
        shape = Shape(y) }""")
    assert session.run(None, {"x": np.ones((2, 3), np.float32)})[0].tolist() == [2, 3]


def test_sizes_that_depend_on_the_data(open_model):
    session = open_model("""g (float[N] x) => (float[?] up, float[2] down) {
        a = sampler.Positives(x)
        up = Neg(a)
        minus = Neg(x)
        down = sampler.Positives(minus) }""")
    for x, up in [((1, -2, -3, 4, 5), [-1, -4, -5]), ((0, -2, -3), [])]:
        assert [y.tolist() for y in session.run(None, {"x": floats(*x)})] == [up, [2, 3]]


# ---- Errors ----


@pytest.mark.parametrize(
    "node, message",
    [
        ("sampler.Total(x, z)", r'sampler.Total: "xs\[1\]" has shape \[3\], but'),
        ("sampler.Zeros<kind = 2>(x)", 'attribute "kind" must be of kind string'),
        ('fst.OpenFstLoad<filename = "/no/such.fst">()', "/no/such.fst"),
        ("fst.OpenFstLoad()", 'the attribute "filename"'),
    ],
)
def test_a_bad_node_fails_when_the_session_is_created(open_model, node, message):
    with pytest.raises(Exception, match=message):
        open_model(f"""g (float[2] x, float[3] z) => (float[] y) {{
            result = {node}
            y = Cast<to = 1>(result) }}""")


def test_a_kernels_error_leaves_the_session_working(open_model):
    session = open_model("g (float[N] x) => (float[M] y) { y = sampler.Positives(x) }")
    with pytest.raises(Exception, match="sampler.Positives: element 1 is not a number"):
        session.run(None, {"x": floats(1, np.nan)})
    assert session.run(None, {"x": floats(1, -1)})[0].tolist() == [1]


def test_registering_twice_is_harmless(halve_so):
    options = make_options(halve_so, halve_so)
    bridge.register(options, "fst")
    bridge.register(options, halve_so)
    model = serialize("g (float[1] x) => (float[1] y) { y = example.Halve(x) }")
    assert onnxruntime.InferenceSession(model, options).run(None, {"x": floats(3)})[0] == 1.5


def test_plugins_of_one_domain_come_in_one_call(halve_so, compile_plugin, tmp_path, root):
    source = tmp_path / "other.c"
    source.write_text((root / "sdk/examples/halve.c").read_text().replace("Halve", "Other"))
    other = compile_plugin(source)
    model = serialize(
        "g (float[1] x) => (float[1] y) { h = example.Halve(x) y = example.Other(h) }"
    )
    session = onnxruntime.InferenceSession(model, make_options(halve_so, other))
    assert session.run(None, {"x": floats(8)})[0] == 2
    options = make_options(halve_so)
    with pytest.raises(ophost.Error, match="register all of its plugins in one call"):
        bridge.register(options, other)
    bridge.register(options, "fst")


def test_bad_arguments_to_register(tmp_path):
    with pytest.raises(ophost.Error, match="missing.so: cannot open it"):
        make_options(tmp_path / "missing.so")
    with pytest.raises(ophost.ArgumentError, match="expected an onnxruntime.SessionOptions"):
        bridge.register("fst", "fst")
    with pytest.raises(Exception, match='set the session config entry "ophost.plugin"'):
        onnxruntime.SessionOptions().register_custom_ops_library(bridge.get_library_path())


# ---- Handles ----

COUNT = """g () => (int64 id, int64 count) {{
    made = sampler.{}()
    id = sampler.TallyPass(made)
    one = Constant<value = int64 {{1}}>()
    count = sampler.TallyAdd(id, one) }}"""
ADD = "g (int64[] id, int64 amount) => (int64 count) { count = sampler.TallyAdd(id, amount) }"


def add(session, handle):
    return session.run(None, {"id": np.array(handle), "amount": np.array(10)})[0]


def test_an_id_ends_with_the_session_that_issued_it(open_model, only_new_resources):
    owner, other = open_model(COUNT.format("TallyLoad")), open_model(ADD)
    handle, _ = owner.run(None, {})
    assert owner.run(None, {}) == [handle, 2]
    assert add(other, handle) == 12
    assert [resource.type for resource in only_new_resources()] == ["sampler.Tally"]
    del owner
    assert not only_new_resources()
    successor = open_model(COUNT.format("TallyLoad"))
    assert successor.run(None, {})[0] != handle
    with pytest.raises(Exception, match=f"the handle id {handle} is stale"):
        add(other, handle)


def test_only_an_id_of_the_right_type_is_a_handle(open_model, lexicon):
    session = open_model(ADD)
    for number in (0, 1, -1, 2**63 - 1):
        with pytest.raises(Exception, match="was not issued in this process"):
            add(session, number)
    with pytest.raises(Exception, match=r"is int64\[0\], but must be the id of a resource"):
        add(session, np.zeros(0, np.int64))
    attributes = ", ".join(f'{name} = "{path}"' for name, path in lexicon.items())
    owner = open_model(f"g () => (int64 id) {{ id = fst.OpenFstLoad<{attributes}>() }}")
    with pytest.raises(Exception, match="fst.Fst.*sampler.Tally"):
        add(session, owner.run(None, {})[0])


def test_a_released_resource_is_loaded_again_under_a_new_id(open_model, only_new_resources):
    session = open_model(COUNT.format("TallyLoad"))
    first, _ = session.run(None, {})
    assert bridge.release(first) and not bridge.release(first)
    assert not only_new_resources()
    second, count = session.run(None, {})
    assert second != first and count == 1


def test_a_shared_resource_lasts_until_its_container_is_cleared(open_model, only_new_resources):
    text = COUNT.format('TallyLoad<container = "box", shared_name = "tally">')
    assert open_model(text).run(None, {})[1] == 1
    session = open_model(text)
    bridge.clear_container("another")
    assert session.run(None, {})[1] == 2
    bridge.clear_container("box")
    assert not only_new_resources()
    assert session.run(None, {})[1] == 1
    bridge.clear_container("box")


def test_fresh_resources_last_until_released_or_the_session_closes(open_model, only_new_resources):
    session = open_model(COUNT.format("TallyCreate"))
    handles = [session.run(None, {})[0] for _ in range(3)]
    bridge.release(handles[1])
    assert len(only_new_resources()) == 2
    del session
    assert not only_new_resources()


def test_threads_share_a_session(open_model):
    session = open_model(COUNT.format("TallyLoad"))
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: int(session.run(None, {})[1]), range(400))
    assert sorted(counts) == list(range(1, 401))


def test_a_thousand_sessions_leave_nothing_in_the_ledger(root, only_new_resources):
    path = root / "plugins/fst/example/step.onnxtxt"
    model = serialize(path.read_text())
    feeds = {"states": np.array([2], np.int32), "phones": np.array(["T"], object)}
    before = bridge.ledger()
    for _ in range(1000):
        session = onnxruntime.InferenceSession(model, make_options("fst", folder=path.parent))
        assert session.run(None, feeds)[2] == ["cat"]
        del session
    after = bridge.ledger()
    assert not only_new_resources()
    assert after.created - before.created == 1000
    assert after.sessions <= before.sessions and after.states <= before.states


def test_bfloat16(short_floats_so):
    def run(op):
        model = serialize(f"""<ir_version: 10, opset_import: ["": 21, "brief": 1]>
            g (float[2] x) => (float[2] y) {{
                b = Cast<to = 16>(x) t = brief.{op}(b) y = Cast<to = 1>(t) }}""")
        session = onnxruntime.InferenceSession(model, make_options(short_floats_so))
        return session.run(None, {"x": floats(1.001, -2.5)})[0]

    assert_array_equal(run("Triple"), floats(3, -7.5))
    with pytest.raises(Exception, match="bfloat16|Could not find an implementation"):
        run("Float")
