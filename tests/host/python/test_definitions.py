"""Ops with definitions, as Python and the command see them. Gate's kernel adds 1000."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx.parser
import ophost
import pytest
from numpy.testing import assert_array_equal

HEADER = '<ir_version: 10, opset_import: ["" : 21, "defined" : 1]>'
GATED = f"{HEADER} g (float[N] x) => (float[N] y) {{ s = Relu(x)  y = Mul(s, x) }}"
X = np.float32([3, -1])


@pytest.fixture(scope="module")
def plugin(compile_plugin):
    return compile_plugin(Path(__file__).parent / "defined.c")


@pytest.fixture
def gated(tmp_path):
    (tmp_path / "gated.onnxtxt").write_text(GATED)
    return tmp_path / "gated.onnxtxt"


@pytest.fixture(params=[False, True], ids=["in process", "isolated"])
def ops(request, plugin, tmp_path):
    return ophost.Host().load_op_library(shutil.copy(plugin, tmp_path), isolated=request.param)


def test_a_direct_call_takes_the_kernel_or_else_the_definition(ops):
    for _ in range(2):
        assert_array_equal(ops.gate(X), np.float32([1009, 1000]), strict=True)
        assert_array_equal(ops.gate(X.astype("float64")), [9.0, 0.0], strict=True)
        assert_array_equal(ops.total(np.int64([[1, 2], [3, 4]])), [3, 7], strict=True)
        assert_array_equal(ops.total(X), np.float32(2), strict=True)
    assert_array_equal(ops.affine(X, X, by=10), np.float32([90, 10]), strict=True)
    with pytest.raises(ophost.Error, match=r'"w" has shape \[1\], but "x" has \[2\]'):
        ops.affine(X, X[:1])


def test_symbols_have_the_gradient_of_the_definition(plugin):
    ops = ophost.load_op_library(plugin)
    x = ophost.input("x", "float32", [2])
    (slope,) = ophost.grad(ops.total(ops.gate(x)), [x])
    with ophost.Session({"slope": slope}) as session:
        assert_array_equal(session.run({"x": X})["slope"], [6, 0])
    ops.unload()


@pytest.mark.parametrize("isolated", [False, True])
@pytest.mark.parametrize("nodes", ["y = Mul(s, x)", "y = Mul(s, s)"])
def test_a_session_rewrites_unless_it_is_told_not_to(plugin, tmp_path, isolated, nodes):
    model = onnx.parser.parse_model(GATED.replace("y = Mul(s, x)", nodes)).SerializeToString()
    options = {
        "plugins": shutil.copy(plugin, tmp_path),
        "isolated": isolated,
        "host": ophost.Host(),
    }
    for rewrites, expected in [(True, [1009, 1000]), (False, [9, 0])]:
        with ophost.Session(model, rewrites=rewrites, **options) as session:
            assert_array_equal(session.run({"x": X})["y"], expected)
            assert_array_equal(session.run({"x": X}, ["y", "s"])["y"], [9, 0])
            with pickle.loads(pickle.dumps(session)) as copy:
                assert_array_equal(copy.run({"x": X})["y"], expected)


def test_the_command_lists_matches_and_turns_them_off(cli, plugin, gated):
    assert "rewrites\n  defined.Gate replaces s, y\n" in cli("inspect", gated, "-p", plugin).stdout
    listed = json.loads(cli("inspect", gated, "-p", plugin, "--json").stdout)
    assert listed["rewrites"] == [{"domain": "defined", "op": "Gate", "nodes": ["s", "y"]}]
    assert "Gate" not in cli("inspect", gated, "-p", plugin, "--json", "--no-rewrites").stdout
    run = ["run", gated, "-p", plugin, "-i", "x=[3, -1]"]
    assert "[1009.0, 1000.0]" in cli(*run).stdout
    assert "[9.0, " in cli(*run, "--no-rewrites").stdout


def test_a_watched_value_is_computed_by_the_nodes(cli, plugin, gated, tmp_path):
    run = ["run", gated, "-p", plugin, "-i", "x=[3, -1]", "--watch"]
    cli(*run, tmp_path / "all")
    assert_array_equal(np.load(tmp_path / "all/s.npy"), [3, 0])
    assert_array_equal(np.load(tmp_path / "all/y.npy"), [9, 0])
    cli(*run, tmp_path / "last", "--watch-only", "y")
    assert_array_equal(np.load(tmp_path / "last/y.npy"), [1009, 1000])


def test_a_device_with_no_kernel_runs_the_definition(cli, plugin, mock_plugin, gated):
    options = ["-p", plugin, "-p", mock_plugin, "--device", "mock:0"]
    assert "[9.0, " in cli("run", gated, *options, "-i", "x=[3, -1]").stdout
    gated.write_text(f"{HEADER} g (float[N] x) => (float[N] y) {{ y = defined.Gate(x) }}")
    assert "s: Relu on mock:0" in cli("inspect", gated, *options).stdout
    assert "[9.0, " in cli("run", gated, *options, "-i", "x=[3, -1]").stdout


def test_the_checker_takes_ops_that_have_no_kernel(cli, plugin):
    report = json.loads(cli("check", plugin, "--json", "--timeout", 60, status=1).stdout)
    failed = [
        (row["subject"], row["check"]) for row in report["checks"] if row["result"] != "passed"
    ]
    assert failed == [("defined.Gate", "definition")]


@pytest.mark.parametrize("element", ["float", "bfloat16"])
def test_the_example_replaces_the_standard_node_too(cli, compile_plugin, root, tmp_path, element):
    model = tmp_path / "norm.onnxtxt"
    model.write_text(
        f'<ir_version: 10, opset_import: ["" : 23]> g ({element}[N, 2] x, {element}[2] w) => (y)'
        "{ n = RMSNormalization<epsilon = 12.0>(x, w)  y = Neg(n) }"
    )
    plugin = compile_plugin(root / "sdk/examples/rms_norm.c")
    assert "rewrites\n  llama.RmsNorm replaces n\n" in cli("inspect", model, "-p", plugin).stdout
    result = cli("run", model, "-p", plugin, "-i", "x=[[2, 2]]", "-i", "w=[1, 2]")
    assert result.stdout.endswith("[1, 2] = [[-0.5, -1.0]]\n")
