"""The plugins that the tests of every bridge use. A process can have each op from one file only,
so each plugin is built once."""

import os
import subprocess
import sys
from pathlib import Path

import ophost.onnxruntime as bridge
import pytest

HERE = Path(__file__).parent


@pytest.fixture
def python(prefix):
    """Runs Python with the installed package, asserts that it ends well, and gives its output."""

    def run(*arguments, cwd=None, **variables):
        environment = {**os.environ, **variables, "PYTHONPATH": str(prefix / "python")}
        command = [sys.executable, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=cwd)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="session")
def sampler_so(compile_plugin):
    return compile_plugin(HERE / "sampler.c")


@pytest.fixture(scope="session")
def derivatives_so(compile_plugin):
    return compile_plugin(HERE / "derivatives.c")


@pytest.fixture(scope="session")
def held_so(compile_plugin):
    return compile_plugin(HERE / "held.c")


@pytest.fixture(scope="session")
def short_floats_so(compile_plugin):
    return compile_plugin(HERE.parent / "python/short_floats.c")


@pytest.fixture(scope="session")
def lexicon(root):
    """The attributes that load the example FST."""
    folder = root / "plugins/fst/example"
    files = {"filename": "lexicon.txt", "isymbols": "phones.txt", "osymbols": "words.txt"}
    return {name: str(folder / file) for name, file in files.items()}


@pytest.fixture
def only_new_resources():
    """Gives the resources that this test has made and that are still alive."""
    before = {resource.id for resource in bridge.ledger()}
    return lambda: [resource for resource in bridge.ledger() if resource.id not in before]
