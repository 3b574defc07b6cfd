"""Plugins and models for the tests of the tools."""

import pytest

HEADER = '<ir_version: 10, opset_import: ["" : 21, "probe" : 1]>\n'


@pytest.fixture(scope="session")
def examples(root):
    return root / "sdk" / "examples"


@pytest.fixture(scope="session")
def halve(halve_so):
    return halve_so


@pytest.fixture(scope="session")
def counter(compile_plugin, examples):
    return compile_plugin(examples / "counter.c")


@pytest.fixture(scope="session")
def probe(compile_plugin, root):
    return compile_plugin(root / "tests" / "tools" / "probe.c")


@pytest.fixture
def probe_model(tmp_path, probe):
    """Writes a graph as a model, and returns the arguments that load it with the probe plugin."""

    def write(graph):
        path = tmp_path / "model.onnxtxt"
        path.write_text(HEADER + graph)
        return [path, "-p", probe]

    return write
