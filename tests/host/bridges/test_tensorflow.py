"""The TensorFlow bridge. TensorFlow never forgets an op, so it runs in processes of its own."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def python(prefix):
    """Runs Python with the installed package, asserts that it ends well, and gives its output."""

    def run(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(prefix / "python")}
        command = [sys.executable, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.mark.full
def test_the_declarations_match_tensorflows_headers():
    headers = Path(importlib.util.find_spec("tensorflow").origin).with_name("include")
    command = ["cc", "-fsyntax-only", f"-isystem{headers}", HERE / "tensorflow_declarations.c"]
    subprocess.run(command, check=True)


@pytest.mark.full
def test_the_cases(python, tmp_path):
    cases = HERE / "tensorflow_cases.py"
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'cases'}"]
    assert "skipped" not in python("-m", "pytest", *options, cases)


@pytest.mark.full
def test_an_fst_in_every_mode_with_and_without_ndebug(python, root, prefix, tmp_path):
    (tmp_path / "walk.txt").write_text("0 1 7 7 1.5\n1\n")
    sources = sorted((root / "plugins/fst").glob("*.c"))
    to_load = []
    for flag in ("-UNDEBUG", "-DNDEBUG"):
        plugin, model = tmp_path / f"fst{flag}.so", tmp_path / f"model{flag}"
        compiler = ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{prefix / 'include'}", flag]
        subprocess.run([*compiler, *sources, "-o", plugin, "-lm"], check=True)
        arguments = (plugin, tmp_path / "walk.txt", model, *to_load)
        report = json.loads(python(HERE / "tensorflow_walk.py", *arguments))
        # Label 0 stays in place at no cost, and label 7 follows the arc.
        for mode in ["eager", "function", "captured", "session", "fed"] + ["saved"] * len(to_load):
            assert report[mode] == [0, 0, 1, 1.5], mode
        lives = [report[f"live {when}"] for when in ("while open", "after close", "at the end")]
        assert lives == [1, 0, 0]
        assert "is stale" in report["stale"]
        assert not to_load or "was not issued in this process" in report["foreign"]
        to_load = [model]


def test_a_process_without_tensorflow_gets_a_clear_error(python):
    script = """
from ctypes import c_char_p, c_int64, c_void_p
from ophost import Error, _bridges
prototypes = {"oph_tensorflow_register": (_bridges.ERROR, c_void_p, c_int64, c_char_p)}
register = _bridges.open_library("tensorflow", prototypes).oph_tensorflow_register
try:
    _bridges.check(register(_bridges.load_plugin("fst").address, 0, b"Name"))
except Error as error:
    print(error.code, error)
"""
    assert python("-c", script).startswith("unsupported libtensorflow_framework.so.2 is not loaded")
