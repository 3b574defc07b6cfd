"""Fixtures for the tests of the Python package, each of which must leave no resource alive."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ophost
import pytest
from ophost.testing import no_leaked_resources  # noqa: F401

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def _check_for_leaks(no_leaked_resources):  # noqa: F811
    pass


@pytest.fixture(scope="session")
def probe_path(compile_plugin):
    return compile_plugin(HERE / "probe.c")


@pytest.fixture(scope="session")
def other_probe_path(compile_plugin):
    """The same ops in another file, whose Answer is 7."""
    return compile_plugin(HERE / "probe.c", "-DANSWER=7")


@pytest.fixture(scope="session")
def probe(probe_path):
    return ophost.load_op_library(probe_path)


@pytest.fixture(scope="session")
def std():
    return ophost.load_op_library("std")


@pytest.fixture(scope="session")
def text_model():
    """Puts a header on a graph in ONNX's text syntax."""

    def make(graph, *domains):
        imports = ", ".join(f'"{name}" : {1 if name else 21}' for name in domains or ["probe"])
        return f"<ir_version: 10, opset_import: [{imports}]>\n{graph}".encode()

    return make


@pytest.fixture
def python(prefix, tmp_path):
    """Starts an interpreter on a script, or on other arguments, in the test's folder."""
    environment = {
        **os.environ,
        "PYTHONPATH": str(prefix / "python"),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "OPENBLAS_NUM_THREADS": "1",
    }

    def start(script, *arguments):
        program = ["-c", textwrap.dedent(script)] if "\n" in str(script) else [script]
        return subprocess.Popen(
            [sys.executable, "-X", "dev", *map(str, [*program, *arguments])],
            cwd=tmp_path,
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    return start


@pytest.fixture
def run_python(python):
    """Runs a script to its end, checks its status, and gives what it printed."""

    def run(script, *arguments, status=0):
        with python(script, *arguments) as process:
            try:
                output = process.communicate(timeout=120)[0]
            finally:
                process.kill()
        assert process.returncode == status, output
        return output

    return run
