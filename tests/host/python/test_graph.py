"""Building graphs from symbols, and saving them."""

import shutil

import numpy as np
import onnx
import onnxruntime
import ophost
import pytest

A = np.array([[1, 2], [3, 4]], np.float32)


def evaluate(symbol, **feeds):
    return ophost.Session({"result": symbol}).run(feeds)["result"]


def test_a_symbol_has_its_inferred_type(probe, std):
    x = ophost.input("x", np.float32, ["N", 6, None])
    y, total = probe.affine(x, outputs=["total"], name="step")
    assert (repr(y), repr(total)) == (
        "<Symbol step: float32[N, 6, ?]>",
        "<Symbol step:1: float32[]>",
    )
    assert (y.dtype, y.shape) == (np.float32, ("N", 6, None))
    assert std.reduce_sum(y, [2], keepdims=0).shape == ("N", 6)


def test_a_type_may_wait_until_the_value_is_fed(probe):
    y = probe.copy(ophost.input("x")) * 0.5
    assert (y.dtype, y.shape) == (None, None)
    for dtype in (np.float32, np.float64):
        np.testing.assert_array_equal(
            evaluate(y, x=A.astype(dtype)), A.astype(dtype) / 2, strict=True
        )


def test_a_mistake_is_reported_where_the_node_is_made(probe):
    with pytest.raises(ophost.ArgumentError, match=r"probe\.Affine.*int32"):
        probe.affine(ophost.input("x", "int32"))


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (x + 1) * (2 - x) / (A + x),
        lambda x: 1 / x - 0.5 * abs(-x),
        lambda x: x**2 + 2**x,
        lambda x: A @ x @ A.T,
        lambda x: x < 2,
        lambda x: x >= A.T,
    ],
)
def test_operators_agree_with_numpy(formula):
    result = evaluate(formula(ophost.input("x", "float32", [2, 2])), x=A)
    np.testing.assert_allclose(result, formula(A), rtol=1e-6)
    assert result.dtype == formula(A).dtype


@pytest.mark.parametrize("use", [bool, np.asarray])
def test_a_symbol_has_no_value(use):
    with pytest.raises(ophost.Error, match="no value until"):
        use(ophost.input("x"))


def test_outputs_may_be_inputs_constants_and_repeats(probe):
    x = ophost.input("x", "float32", [])
    y = probe.affine(x, scale=2, name="twice")
    session = ophost.Session({"x": x, "again": x, "a": y, "b": y, "c": 7})
    assert session.run({x: 1}) == {"x": 1, "again": 1, "a": 2, "b": 2, "c": 7}
    assert session.run({x: 1}, fetch=y) == {"twice": 2}
    assert list(ophost.Session([y, x + 1]).outputs) == ["twice", "output_1"]


def test_inputs_keep_the_order_of_making_unless_listed():
    a, b, unused = (ophost.input(name, "int64", []) for name in ("a", "b", "unused"))
    assert list(ophost.Graph(b - a).inputs) == ["a", "b"]
    assert list(ophost.Session(ophost.Graph(b - a, [unused, b, a])).inputs) == ["unused", "b", "a"]
    with pytest.raises(ophost.Error, match="<Symbol a: int64.*not among the inputs"):
        ophost.Graph(b - a, [b])
    with pytest.raises(ophost.Error, match='two inputs are called "a"'):
        ophost.Graph(a + ophost.input("a", "int64", []))
    with pytest.raises(ophost.Error, match="both an input and an output"):
        ophost.Session({"a": a + 1})


@pytest.mark.parametrize(
    "arguments",
    [("",), (3,), ("x", "float33"), ("x", complex), ("x", "int8", 3), ("x", "int8", [-2])],
)
def test_a_bad_input_is_refused(arguments):
    with pytest.raises(ophost.ArgumentError, match="is not a"):
        ophost.input(*arguments)


def test_effects_run_in_the_order_of_writing(probe):
    handle = probe.counter_load()
    first, second = probe.increment.node(handle, 1), probe.increment.node(handle, 10)
    assert ophost.Session({"b": second, "a": first}).run() == {"b": 11, "a": 1}
    assert ophost.Session(ophost.Graph(second, effects=[first])).run() == {"output": 22}


def test_a_long_chain_needs_no_recursion(probe):
    y = ophost.input("x", "int64", [])
    for _ in range(3000):
        y = probe.copy(y)
    assert evaluate(y, x=5) == 5


def test_a_constant_is_a_copy_and_a_parameter_is_shared():
    array = np.ones(2, np.float32)
    weights = ophost.Parameter([1, 2], "float32", name="weights")
    y = weights * array
    array[:] = 0
    sessions = [ophost.Session(y), ophost.Session(y)]
    weights.assign([3, 4])
    assert [session.run()["output"].tolist() for session in sessions] == [[3, 4], [3, 4]]
    for wrong in ([1, 2, 3], np.zeros(2)):
        with pytest.raises(ophost.ArgumentError):
            weights.assign(wrong)
    assert weights.value.tolist() == [3, 4]


def test_sessions_of_one_graph_share_its_weights(root, compile_plugin):
    library = ophost.Host().load_op_library(compile_plugin(root / "tests/host/python/prepares.c"))
    graph = ophost.Graph({"count": library.count_prepares(ophost.constant(A))})
    sessions = [ophost.Session(graph) for _ in range(3)]
    assert [session.run()["count"] for session in sessions] == [1, 1, 1]
    for session in sessions:
        session.close()
    assert ophost.Session(graph).run()["count"] == 2


def test_a_session_of_a_session_shares_the_weights_of_its_file(root, compile_plugin, tmp_path):
    host, plugin = ophost.Host(), compile_plugin(root / "tests/host/python/prepares.c")
    count = ophost.Host().load_op_library(plugin).count_prepares(ophost.constant(A))
    ophost.Graph({"count": count}).save(tmp_path / "m.onnx")
    with ophost.Session(tmp_path / "m.onnx", plugins=plugin, host=host) as first:
        before = first.run()["count"]
        second = ophost.Session(first, threads=1)
        assert second.run()["count"] == before
        assert ophost.Session(tmp_path / "m.onnx", host=host).run()["count"] == before + 1
    assert ophost.Session(second).run()["count"] == before + 1
    with pytest.raises(ophost.Error, match="closed"):
        ophost.Session(first)


def test_a_session_of_a_session_has_its_files_and_symbols(root, monkeypatch, tmp_path):
    monkeypatch.chdir(root / "plugins/fst")
    first = ophost.Session("example/step.onnxtxt")
    monkeypatch.chdir(tmp_path)
    assert ophost.Session(first).run({"states": [2], "phones": ["T"]})["words"] == ["cat"]
    x = ophost.input("x", "int64")
    inner = ophost.py_func(np.negative, [x], "int64")
    assert list(ophost.Session(ophost.Session(inner + 1)).run({x: 2}, inner).values()) == [-2]


def test_set_shape_is_checked_when_the_graph_runs(probe):
    y = probe.copy(ophost.input("x", "int64"))
    assert y.set_shape([None, 2]) is y
    z = y + 1
    assert z.shape == (None, 2)
    session = ophost.Session(z)
    assert session.run({"x": [[1, 2]]})["output"].tolist() == [[2, 3]]
    with pytest.raises(ophost.Error, match=r"\[1, 3\]"):
        session.run({"x": [[1, 2, 3]]})
    with pytest.raises(ophost.Error, match=r"cannot have the shape \[\?, 3\]"):
        y.set_shape([None, 3])


def test_symbols_stay_in_the_host_of_their_ops(probe, probe_path):
    host = ophost.Host()
    y = host.load_op_library(probe_path).copy(ophost.input("x", "int64")) + 1
    assert ophost.Session(y).host is host
    with pytest.raises(ophost.Error, match="different hosts"):
        probe.copy(y)


def test_a_saved_model_is_valid_onnx_and_runs_in_onnx_runtime(std, tmp_path):
    x = ophost.input("x", "float32", ["N", 2, 2])
    weights = ophost.Parameter(A)
    graph = ophost.Graph({"y": ophost.map_fn(lambda item: std.relu(item @ weights - 9), x)})
    graph.save(tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    batch = np.stack([A, A.T])
    expected = np.maximum(batch @ A - 9, 0)
    np.testing.assert_array_equal(
        ophost.Session(tmp_path / "m.onnx").run({"x": batch})["y"], expected
    )
    peer = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    np.testing.assert_array_equal(peer.run(None, {"x": batch})[0], expected)


def test_a_model_imports_the_opset_that_it_needs_or_is_told(std):
    x = ophost.input("x", "float32", [2])

    def imported(symbol, **options):
        model = onnx.load_from_string(ophost.Graph(symbol, **options).serialize())
        return [(item.domain, item.version) for item in model.opset_import]

    assert imported(-x) == [("", 21)]
    assert imported(std.sin(std.cast(x, to=11))) == [("", 21)]
    assert imported(std.cast(x, to=11, round_mode="down")) == [("", 24)]
    matrix, stack = (ophost.input("a", "float32", shape) for shape in ([2, 2], [3, 2, 2]))
    assert imported(std.gemm(matrix, matrix)) == [("", 21)]
    assert imported(std.gemm(stack, np.eye(2, dtype="float32"))) == [("", 29)]
    assert imported(std.sin(x), opset=17) == [("", 17)]


def test_a_symbol_is_fetched_as_itself_whatever_its_name(probe):
    x = ophost.input("x", "float32", [])
    first = probe.affine(x, scale=2, name="step")
    second = probe.affine(first, scale=2, name="step")
    third = second + 1
    session = ophost.Session(third + 1)
    assert list(session.run({x: 1}, [first, second, third]).values()) == [2, 4, 5]
    with pytest.raises(ophost.Error, match="not a value of this session"):
        session.run({x: 1}, probe.copy(x, name="step"))


def test_a_failed_save_is_an_error(tmp_path):
    with pytest.raises(ophost.Error, match="nowhere"):
        ophost.Graph(ophost.input("x", "int64", []) + 1).save(tmp_path / "nowhere" / "m.onnx")


def test_a_saved_graph_finds_its_files_after_its_folder_moves(run_python, root, tmp_path):
    shutil.copytree(root / "plugins/fst/example", tmp_path / "plugins/fst/example")
    script = """
        import os, ophost
        fst = ophost.load_op_library("fst")
        os.chdir("plugins/fst/example")
        tables = {"isymbols": "phones.txt", "osymbols": "words.txt"}
        lexicon = fst.open_fst_load(filename="lexicon.txt", **tables)
        fetched = ophost.Session("step.onnxtxt").run(fetch="lexicon")["lexicon"]
        os.chdir("../../..")
        state = ophost.input("state", "int32", [1])
        scores = [fst.open_fst_transition(handle, state, [4])[1] for handle in (lexicon, fetched)]
        ophost.Graph(scores).save("plugins/model.onnx")
        os.rename("plugins", "moved")
        print(*ophost.Session("moved/model.onnx").run({"state": [2]}).values())
    """
    assert run_python(script) == "[0.5] [0.5]\n"
