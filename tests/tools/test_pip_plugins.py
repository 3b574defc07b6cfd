"""A plugin that a package names in its entry points is found by its domain, and only if missed.

tests/host/python/test_wheel.py does the same with real wheels.
"""

import json
import subprocess
import sys

import pytest

HALVED = "y: float32[1] = [1.5]\n"


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout + result.stderr


@pytest.fixture
def halving(examples):
    return ["run", examples / "halve.onnxtxt", "-i", "x=[3]"]


@pytest.fixture
def questions(install_plugin, tmp_path, monkeypatch):
    """How often the command has started Python."""
    log, wrapper = tmp_path / "log", tmp_path / "a python; false"
    log.touch()
    wrapper.write_text(f'#!/bin/sh\necho >>"{log}"\nexec "{sys.executable}" "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("OPHOST_PYTHON", str(wrapper))
    return lambda: log.read_text().count("\n")


@pytest.mark.sanitized
def test_the_command_asks_python_only_for_a_domain_that_no_folder_has(
    cli, halving, halve, install_plugin, questions
):
    install_plugin("example", halve)
    install_plugin("fst", halve, package="second")
    assert cli(*halving, "-p", halve).stdout == HALVED
    assert json.loads(cli("inspect", "fst", "--json").stdout)["domain"] == "fst"
    assert questions() == 0
    assert cli(*halving).stdout == HALVED
    assert questions() == 1


def test_the_checker_finds_it_and_starts_python_once(cli, halve, install_plugin, questions):
    install_plugin("example", halve)
    assert "example.Halve runs" in cli("check", "example", "--only", "runs").stdout
    assert questions() == 1


@pytest.mark.sanitized
def test_many_missing_domains_start_python_once(cli, questions, tmp_path):
    imports = ", ".join(f'"d{i}" : 1' for i in range(20))
    nodes = " ".join(f"y{i} = d{i}.Op()" for i in range(20))
    model = tmp_path / "model.onnxtxt"
    model.write_text(f"<ir_version: 10, opset_import: [{imports}]> g () => (y0) {{ {nodes} }}")
    assert "d19" in cli("run", model, status=1).stderr
    assert questions() == 1


@pytest.mark.sanitized
def test_the_current_folder_is_not_searched(
    cli, halving, halve, install_plugin, prefix, monkeypatch
):
    packages = install_plugin("example", halve).parent.parent
    monkeypatch.setenv("PYTHONPATH", str(prefix / "python"))
    assert "example.Halve" in cli(*halving, cwd=packages, status=1).stderr


@pytest.mark.sanitized
def test_a_command_that_knows_no_python_says_how_to_find_a_wheel(
    cli, halving, install_plugin, monkeypatch
):
    for command in (halving, ["inspect", "example"]):
        assert "OPHOST_PYTHON" not in cli(*command, status=1).stderr
    monkeypatch.delenv("OPHOST_PYTHON")
    for command in (halving, ["inspect", "example"]):
        assert "set OPHOST_PYTHON" in cli(*command, status=1).stderr
    assert "OPHOST_PYTHON" not in cli("inspect", "./missing.so", status=1).stderr


@pytest.mark.sanitized
def test_a_python_that_fails_is_told_of(cli, halving, monkeypatch):
    monkeypatch.setenv("OPHOST_PYTHON", "false")
    assert "did not list its plugins" in cli(*halving, status=1).stderr


def test_python_reads_entry_points_only_for_a_domain_that_no_folder_has(
    examples, halve, install_plugin
):
    install_plugin("example", halve)
    script = """import sys, ophost
ophost.load_op_library("fst")
print("_ophost_plugins" in sys.modules)
print(ophost.Session(sys.argv[1]).run({"x": [3]})["y"])
print(ophost.Host().load_op_library("example").halve([5]))
try:
    ophost.Session(sys.argv[1], host=ophost.Host(search=False))
except ophost.Error as error:
    print(error.code)"""
    assert python(script, examples / "halve.onnxtxt") == "False\n[1.5]\n[2.5]\nnot found\n"


def test_python_finds_what_is_installed_after_a_miss(halve, install_plugin):
    packages = install_plugin("example", halve).parent.parent
    script = """import contextlib, os, sys, ophost
os.rename(sys.argv[1], "away")
with contextlib.suppress(ophost.Error):
    print(ophost.load_op_library("example"))
os.rename("away", sys.argv[1])
print(ophost.load_op_library("example").domain)""".replace("away", f"{packages}.away")
    assert python(script, packages) == "example\n"


def test_a_bridge_finds_it(halve, install_plugin):
    install_plugin("example", halve)
    script = """import onnx.parser, onnxruntime, ophost.onnxruntime
options = onnxruntime.SessionOptions()
ophost.onnxruntime.register(options, "example")
model = onnx.parser.parse_model('''<ir_version: 10, opset_import: ["example" : 1]>
    g (float[N] x) => (float[N] y) { y = example.Halve(x) }''')
print(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": [3]})[0])"""
    assert python(script) == "[1.5]\n"


@pytest.mark.parametrize(
    ("packages", "warning"),
    [
        ([{"named": "gone.so"}], 'first names the file "gone.so" for the domain "example"'),
        ([{}, {"package": "second"}], 'several installed plugins have the domain "example"'),
    ],
)
def test_a_broken_or_contested_entry_is_named_and_not_used(
    cli, halve, install_plugin, packages, warning
):
    for options in packages:
        install_plugin("example", halve, **options)
    from_python = python("import ophost; ophost.load_op_library('example')")
    for message in (from_python, cli("inspect", "example", status=1).stderr):
        assert warning in message and 'no plugin for domain "example"' in message
