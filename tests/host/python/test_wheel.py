"""The package as pip installs it, in a clean virtual environment outside the checkout."""

import http.client
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

PIP = [sys.executable, "-m", "pip"]
# Optimising would take most of the time, and changes nothing about the layout.
QUICKLY = [f"--config-settings=setup-args=-D{it}" for it in ("optimization=0", "cuda=disabled")]
WALK = ["run", "plugins/fst/example/step.onnxtxt", "-i", "states=[2]", "-i", 'phones=["T"]']


def clean_environment(folder):
    hidden = ("PYTHONPATH", "LD_LIBRARY_PATH", "OPHOST_PLUGIN_PATH", "PKG_CONFIG_PATH")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    return environment | {"XDG_CACHE_HOME": str(folder / "cache")}


def run(folder, *command, status=0, **variables):
    environment = clean_environment(folder) | variables
    result = subprocess.run(
        command, cwd=folder, env=environment, text=True, capture_output=True, check=False
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stderr if status else result.stdout


class Installation:
    """A virtual environment, in a folder that also has the files that the samples read."""

    def __init__(self, root, folder, *requirement):
        self.root, self.folder = root, folder
        for examples in ("plugins/fst/example", "sdk/examples"):
            shutil.copytree(root / examples, folder / examples)
        run(folder, sys.executable, "-m", "venv", "--without-pip", "clean")
        self.install(*requirement)
        [self.packages] = folder.glob("clean/lib/python*/site-packages")

    def install(self, *requirement):
        pip = [*PIP, "--python", "clean/bin/python"]
        run(self.folder, *pip, "install", "--no-compile", *requirement)

    def python(self, *arguments, **options):
        return run(self.folder, "clean/bin/python", *arguments, **options)

    def ophost(self, *arguments, **options):
        return run(self.folder, "clean/bin/ophost", *arguments, **options)

    def serve_once(self, model, tensor):
        """Starts the server on one model, and gives the first output for one input."""
        (self.folder / "models/only").mkdir(parents=True)
        (self.folder / "models/only/model.onnxtxt").write_text(model)
        command = ["clean/bin/ophost", "serve", "models", "--port", "0"]
        options = {"cwd": self.folder, "env": clean_environment(self.folder), "text": True}
        with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as server:
            try:
                listening = next(line for line in server.stderr if "listening on" in line)
                address = re.search(r"127\.0\.0\.1:\d+", listening)[0]
                with closing(http.client.HTTPConnection(address)) as client:
                    client.request(
                        "POST", "/v2/models/only/infer", json.dumps({"inputs": [tensor]})
                    )
                    answer = json.load(client.getresponse())
            finally:
                server.terminate()
                server.communicate()
        assert "outputs" in answer, answer
        return answer["outputs"][0]["data"]

    def check_sample(self, name):
        """Each `print` of a sample has its result in a comment."""
        sample = self.root / f"docs/examples/{name}.py"
        promised = "".join(re.findall(r"print\(.*\)  # (.*\n)", sample.read_text()))
        assert promised
        assert self.python(sample) == promised


@pytest.fixture(scope="module")
def wheel(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(folder, *PIP, "wheel", "--no-deps", *QUICKLY, root)
    [built] = folder.glob("ophost-*-abi3-*.whl")
    return built


def check_samples(installed):
    for name in ("call_ops", "build_graph", "python_ops", "compose_layers"):
        installed.check_sample(name)
    bridges = """import ophost._bridges.common as bridges
for name in ("jax", "onnxruntime", "tensorflow", "torch"): bridges.open_library(name, {})
print(bridges.load_plugin("fst").domain)"""
    assert installed.python("-c", bridges) == "fst\n"
    assert "cat" in installed.ophost(*WALK)
    assert "cat" in installed.python("-m", "ophost", *WALK)
    assert "cat" in installed.ophost(*WALK, "-p", "fst", "--isolate")
    isolated = """import ophost
print(ophost.load_op_library("std", isolated=True).mat_mul([[2.0]], [[3.0]]))
print("std.so" in open("/proc/self/maps").read())"""
    assert installed.python("-c", isolated) == "[[6.]]\nFalse\n"


def check_a_new_plugin_builds_and_installs(installed):
    steps = installed.ophost("new", "mine").split("\n\n")[1]
    path = f"{installed.folder}/clean/bin:{os.environ['PATH']}"
    report = run(installed.folder, "sh", "-ec", steps, PATH=path)
    assert re.search(r"Ok: +2\b", report), report
    installed.install("./mine")
    assert "[3.0]" in installed.ophost("run", "mine/mine.onnxtxt", "-i", "x=[1]")


def build_a_plugin_wheel(installed):
    """As docs/shipping.md does, with a Python that has no ophost."""
    installed.ophost("new", "com.example.json")
    project = installed.folder / "com.example.json"
    shutil.copy(installed.root / "sdk/examples/is_json.c", project / "com.example.json.c")
    build = project / "meson.build"
    libraries = "dependencies: [dependency('yajl'), meson"
    build.write_text(build.read_text().replace("dependencies: [meson", libraries))
    run(project, *PIP, "wheel", ".")
    run(project, "auditwheel", "repair", *project.glob("com_example_json_plugin-*.whl"))
    [repaired] = project.glob("wheelhouse/*-py3-none-manylinux*.whl")
    return repaired


def check_a_plugin_is_found_with_its_own_library(installed):
    script = """import ophost, ophost._bridges.common as bridges
plugin = ophost.load_op_library("com.example.json")
print(plugin.is_json(b"[1]"), plugin.is_json(b"[1"), bridges.load_plugin(plugin.domain).domain)
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libyajl" in line})"""
    results, library = installed.python("-c", script).splitlines()
    assert results == "True False com.example.json"
    assert Path(library).parent == installed.packages / "com_example_json_plugin.libs"

    (installed.folder / "data").write_text('{"a": 1}')
    valid = installed.ophost("run", "com.example.json:IsJson", "-i", "text=data")
    assert valid == "valid: bool[] = true\n"
    assert (
        installed.ophost("run", "com.example.json:IsJson", "-i", "text=data", "--isolate") == valid
    )
    model = """<ir_version: 10, opset_import: ["com.example.json" : 1]>
        g (uint8[N] text) => (bool valid) { valid = com.example.json.IsJson(text) }"""
    text = {"name": "text", "datatype": "UINT8", "shape": [2], "data": list(b"{}")}
    assert installed.serve_once(model, text) == [True]


def check_missing_libraries_are_named(installed):
    def lose(library, binary):
        """Makes the binary ask for a version of the library that no system has."""
        path = installed.packages / binary
        path.write_bytes(re.sub(rf"(?<={library}\.so\.)\d".encode(), b"x", path.read_bytes()))

    lose("libopenblas", ".ophost.mesonpy.libs/ophost/plugins/std.so")
    loading = "import ophost; ophost.load_op_library('std')"
    assert "package libopenblas0" in installed.python("-c", loading, status=1)
    lose("libmicrohttpd", "ophost/bin/ophost-serve")
    assert "package libmicrohttpd12" in installed.ophost("serve", ".", status=1)
    assert "cat" in installed.ophost(*WALK)
    lose("libyajl", "ophost/bin/ophost")
    assert "package libyajl2" in installed.ophost(*WALK, status=1)
    installed.check_sample("call_ops")


def check_a_repaired_wheel_needs_only_what_every_system_has(installed):
    check_samples(installed)
    binaries = [
        *installed.packages.glob("ophost/bin/*"),
        *installed.packages.glob(".ophost.mesonpy.libs/**/*.so*"),
    ]
    found = re.findall(r"=> (\S+)", run(installed.folder, "ldd", *binaries))
    assert any("openblas" in path for path in found)
    outside = {Path(path).name for path in found if not path.startswith(str(installed.packages))}
    assert outside <= {"libc.so.6", "libm.so.6", "libgcc_s.so.1", "libz.so.1"}


def test_a_wheel_has_all_that_a_user_needs(root, tmp_path, wheel):
    """One test, so that parallel workers do not each build the wheel."""
    installed = Installation(root, tmp_path / "plain", wheel)
    check_samples(installed)
    check_a_new_plugin_builds_and_installs(installed)
    plugin_wheel = build_a_plugin_wheel(installed)
    check_missing_libraries_are_named(installed)

    run(tmp_path, "auditwheel", "repair", "--wheel-dir", "repaired", wheel)
    repaired = Installation(root, tmp_path / "whole", *tmp_path.glob("repaired/*.whl"))
    check_a_repaired_wheel_needs_only_what_every_system_has(repaired)
    repaired.install(plugin_wheel)
    check_a_plugin_is_found_with_its_own_library(repaired)


def test_pip_installs_from_git(root, tmp_path):
    without_std = "--config-settings=setup-args=-Dstd=disabled"  # the wheel has shown it
    installed = Installation(root, tmp_path, *QUICKLY, without_std, f"git+{root.as_uri()}")
    installed.check_sample("call_ops")
    assert "cat" in installed.ophost(*WALK)
