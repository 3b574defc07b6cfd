"""bfloat16 comes and goes as ml_dtypes' type, and reaches only the plugins that ask for it."""

import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import ophost
import pytest
from ml_dtypes import bfloat16

SOURCE = Path(__file__).with_name("short_floats.c")
X = np.array([[1, -2.5, 0], [1e30, 0.375, np.inf]], bfloat16)
TRIPLED = (X.astype("float32") * 3).astype(bfloat16)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


@pytest.fixture(scope="module")
def plugin(compile_plugin):
    return compile_plugin(SOURCE, "-O2", "-ffast-math", "-nostartfiles")


@pytest.fixture(scope="module")
def brief(plugin):
    return ophost.Host().load_op_library(plugin)


@pytest.fixture
def run(text_model):
    def run(path, graph, **options):
        model = text_model(graph, "", "brief")
        with ophost.Session(model, plugins=[path], host=ophost.Host(), **options) as session:
            return session.run({"x": X})["y"]

    return run


# ---- Who gets it ----


@pytest.fixture(scope="module", params=["built then", "rebuilt", "beside ops that name it"])
def unasking(request, compile_plugin, root):
    flags = {
        "built then": [
            "-DOLD",
            "-include",
            root / "tests/compatibility/version1/include/ophost/plugin.h",
        ],
        "rebuilt": ["-DOLD"],
    }
    return compile_plugin(SOURCE, "-DKERNELS", *flags.get(request.param, []))


@pytest.fixture(scope="module")
def asking(compile_plugin):
    return compile_plugin(SOURCE, "-DKERNELS", "-DASKS")


WEIGHT = "<bfloat16[1] w = {16256}>"
USES = [f"g (x) => (y) {{ y = brief.{op}(x) }}" for op in ("Float", "Number", "Data", "Any")]
USES += [
    f"g (x) => (y) {WEIGHT} {{ y = brief.Float(w) }}",
    f"g (x) => (y) {WEIGHT} {{ c = IsNaN(w) y = If(c) <then_branch = a () => (p) "
    "{ p = Identity(w) }, else_branch = b () => (q) { q = brief.Float(w) }> }",
    "g (x) => (y) { y = brief.Attribute<value = bfloat16[1] {16256}>() }",
]


@pytest.mark.parametrize("graph", USES)
def test_an_op_that_did_not_ask_never_gets_it(run, unasking, graph, caplog):
    with pytest.raises(ophost.Error, match=r'"(x|value)" is bfloat16'):
        run(unasking, graph)
    assert "prepared" not in caplog.text


@pytest.mark.parametrize("graph", USES)
@pytest.mark.parametrize("isolated", [False, True])
def test_the_flag_of_a_plugin_asks_for_all_its_ops(run, asking, graph, isolated):
    assert run(asking, graph, isolated=isolated).size


def test_a_worker_does_not_get_it_either(run, unasking):
    with pytest.raises(ophost.Error, match='"x" is bfloat16'):
        run(unasking, USES[0], isolated=True)


@pytest.mark.parametrize("declared", ["", "bfloat16[2, 3] "])
@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = Neg(x)", -X),
        ("y = ThresholdedRelu(x)", np.where(X > 1, X, np.zeros_like(X))),  # which is a definition
        ("c = Equal(x, x) y = Where(c, x, x)", X),
        ("f = Cast<to = 1>(x) y = Cast<to = 16>(f)", X),
    ],
)
def test_a_kernel_for_another_plugins_op_must_ask(run, unasking, asking, declared, nodes, expected):
    graph = f"g ({declared}x) => (y) {{ {nodes} }}"
    assert_same(run(unasking, graph), expected)
    assert_same(run(asking, graph), np.zeros_like(X))


def test_naming_it_is_asking(run, brief, compile_plugin):
    assert_same(brief.triple(X), TRIPLED)
    assert brief.tagged(value=X) == 0x11004
    with_kernels = compile_plugin(SOURCE, "-DKERNELS")
    assert_same(run(with_kernels, "g (x) => (y) { y = Abs(x) }"), np.zeros_like(X))


def test_a_python_op_must_name_it_too():
    with pytest.raises(TypeError, match='"x" is bfloat16'):
        ophost.op("Old(x: T[*S]) -> (y: T[*S]) where T: float")(lambda x: x)(X)
    signature = "New(x: T[*S]) -> (y: T[*S]) where T: float | bfloat16"
    assert_same(ophost.op(signature, cast=True)(lambda x: x.astype("float32") * 3)(X), TRIPLED)
    assert_same(ophost.py_func(np.negative, [X], "bfloat16"), -X)


# ---- The SDK's helpers, which the fixture builds with -ffast-math ----


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_loading_is_exact_and_storing_rounds_to_even(brief, dtype):
    every = np.arange(1 << 16, dtype="uint16").view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype("float32")
        np.testing.assert_array_equal(brief.widen(every), wide)
        ties = ((wide[:-1].astype(float) + wide[1:]) / 2).astype("float32")
        others = np.float32([65519.996, 65520, 1e5, 3.4e38, 1e-45])
        x = np.concatenate(
            [wide, others, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)]
        )
        actual, expected = brief.narrow(x)[dtype is bfloat16], x.astype(dtype)
        assert np.array_equal(np.isnan(actual), np.isnan(x))
    assert_same(actual[~np.isnan(x)], expected[~np.isnan(x)])


# ---- Arrays ----


def test_strided_large_and_scalar_arrays(brief):
    assert_same(brief.triple(X.T[::-1]), TRIPLED.T[::-1])
    assert_same(brief.triple(np.tile(X, 50000)), np.tile(TRIPLED, 50000))
    assert_same(brief.triple(X[0, 1]), np.asarray(TRIPLED[0, 1]))
    assert_same(brief.triple(list(X)), TRIPLED)


def test_a_literal_takes_it_only_from_an_array_or_a_declaration(std, text_model):
    assert_same(std.mul(X, 3), TRIPLED)
    assert_same(std.mul(X, [3.001] * 3), TRIPLED)
    assert std.neg([0.5]).dtype == "float64"
    with pytest.raises(TypeError, match="257, which does not fit bfloat16"):
        std.add(X, 257)
    with ophost.Session(text_model("g (bfloat16[1] x) => (y) { y = Neg(x) }", "")) as session:
        assert_same(session.run({"x": [0.1]})["y"], np.array([-0.1], bfloat16))
        with pytest.raises(TypeError, match="is uint16, but must be bfloat16"):
            session.run({"x": np.uint16([1])})


def test_graphs_parameters_gradients_and_saved_models(tmp_path):
    x, w = ophost.input("x", "bfloat16", [2, 3]), ophost.Parameter(X[0], name="w")
    y = x * w + np.array(1, bfloat16)
    slope = ophost.grad(y, x)
    graph = ophost.Graph({"y": y, "slope": slope})
    with ophost.Session(graph) as session:
        w.assign(X[0] * bfloat16(2))
        ones = np.ones_like(X)
        expected = {"y": ones * X[0] * bfloat16(2) + ones, "slope": ones * X[0] * bfloat16(2)}
        graph.save(tmp_path / "model.onnx")
        copies = (
            session,
            pickle.loads(pickle.dumps(session)),
            ophost.Session(tmp_path / "model.onnx"),
        )
        for each in copies:
            for name, result in each.run({"x": ones}).items():
                assert_same(result, expected[name])
    saved = {item.name: item for item in onnx.load(tmp_path / "model.onnx").graph.initializer}
    assert_same(onnx.numpy_helper.to_array(saved["w"]), X[0] * bfloat16(2))


def test_ml_dtypes_is_imported_only_when_needed_and_its_lack_is_explained(run_python):
    script = """
        import sys, ophost
        std = ophost.load_op_library("std")
        assert std.add([1.5], 2) == 3.5 and "ml_dtypes" not in sys.modules
        sys.modules["ml_dtypes"] = None
        for count in 1, 100000:
            try:
                std.cast([1.5] * count, to=16)
            except ophost.Error as error:
                print(error)
    """
    assert run_python(script).count("the package ml_dtypes; install that") == 2


def test_a_device_array_passes_by_dlpack(mock_plugin, std):
    ophost.load_op_library(mock_plugin)
    on_device = ophost.DeviceArray(X, "mock:0")
    assert on_device.dtype == bfloat16
    assert_same(np.asarray(on_device), X)

    class InHostMemory:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, **options):
            return on_device.__dlpack__(**options | {"dl_device": (1, 0)})

    assert_same(std.neg(InHostMemory()), -X)


# ---- The command ----


def test_the_command_reads_and_writes_npy_and_json(cli, plugin, tmp_path):
    np.save(tmp_path / "x.npy", X)
    cli("run", f"{plugin}:Triple", "-i", "x=x.npy", "-o", "out", cwd=tmp_path)
    assert_same(np.load(tmp_path / "out/y.npy").view(bfloat16), TRIPLED)
    model = tmp_path / "model.onnxtxt"
    model.write_text(
        '<ir_version: 10, opset_import: ["" : 21]> g (bfloat16[2] x) => (y) { y = Neg(x) }'
    )
    printed = json.loads(cli("run", model, "-i", "x=[0.1, 259.0]", "--json").stdout)
    assert "bfloat16" in str(printed) and "[-0.1, -260" in str(printed)


def test_watched_values_are_compared(cli, plugin, tmp_path):
    for name, x in ("a", X), ("b", X + bfloat16(1)):
        np.save(tmp_path / "x.npy", x)
        cli("run", f"{plugin}:Triple", "-i", "x=x.npy", "--watch", name, cwd=tmp_path)
    cli("compare", "a", "a", cwd=tmp_path)
    assert "4 of 6" in cli("compare", "a", "b", cwd=tmp_path, status=1).stdout


def test_an_array_that_numpy_loaded_gets_advice(brief, tmp_path):
    np.save(tmp_path / "x.npy", X)
    with pytest.raises(TypeError, match=r"use .view\(ml_dtypes.bfloat16\)"):
        brief.triple(np.load(tmp_path / "x.npy"))


def test_the_checker_tries_it_and_confirms_its_gradient(cli, plugin):
    report = json.loads(cli("check", plugin, "--op", "Triple", "--strict", "--json").stdout)
    assert "gradient" in {check["check"] for check in report["checks"]}
