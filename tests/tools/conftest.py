"""Plugins and models for the tests of the tools."""

import os
import shutil
import sys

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


@pytest.fixture
def install_plugin(root, prefix, tmp_path, monkeypatch):
    """Puts a plugin among the packages of the programs that the test starts, as pip would."""
    packages = tmp_path / "packages"
    packages.mkdir()
    # A sanitized build has no Python package, but the command needs the module that lists plugins.
    folders = [prefix / "python", packages, root / "host/python"]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)))
    monkeypatch.setenv("OPHOST_PYTHON", sys.executable)

    def install(domain, plugin, package="first", named="ops.so"):
        for folder in (package, f"{package}-1.dist-info"):
            (packages / folder).mkdir()
        (packages / package / "__init__.py").write_text("raise SystemExit('imported')")
        for name, text in {
            "METADATA": f"Name: {package}\nVersion: 1\n",
            "RECORD": f"{package}/__init__.py,,\n{package}/ops.so,,\n",
            "entry_points.txt": f"[ophost.plugins]\n{domain} = {named}\n",
        }.items():
            (packages / f"{package}-1.dist-info" / name).write_text(text)
        return shutil.copy(plugin, packages / package / "ops.so")

    return install
