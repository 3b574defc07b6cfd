"""The example files, after they have moved and with the package as pip installs it."""

import os
import re
import shutil
import subprocess
import sys

import pytest

EXAMPLES = ["call_ops", "build_graph", "python_ops", "compose_layers"]


def promised_output(example):
    """Each `print` of a sample has its result in a comment."""
    lines = re.findall(r"print\(.*\)  # (.*\n)", example.read_text())
    assert lines
    return "".join(lines)


@pytest.fixture
def example_files(root, tmp_path):
    for folder in ("plugins/fst/example", "sdk/examples"):
        shutil.copytree(root / folder, tmp_path / folder)


def test_a_saved_graph_finds_its_files_after_its_folder_moves(run_python, example_files):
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


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_all_that_the_samples_need(root, tmp_path, example_files, source):
    hidden = ("PYTHONPATH", "LD_LIBRARY_PATH", "OPHOST_PLUGIN_PATH")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")

    def run(*command):
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, text=True, capture_output=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    # Optimising would take most of the time, and changes nothing about the layout.
    options = [f"--config-settings=setup-args=-D{it}" for it in ("optimization=0", "cuda=disabled")]
    pip = [sys.executable, "-m", "pip"]
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", *options, root)
        [requirement], examples = tmp_path.glob("ophost-*-abi3-*.whl"), EXAMPLES
    else:
        options.append("--config-settings=setup-args=-Dstd=disabled")  # the wheel has shown it
        requirement, examples = f"git+{root.as_uri()}", ["call_ops"]
    run(sys.executable, "-m", "venv", "--without-pip", "clean")
    python, command = tmp_path / "clean/bin/python", tmp_path / "clean/bin/ophost"
    run(*pip, "--python", python, "install", "--no-compile", *options, requirement)

    for name in examples:
        example = root / f"docs/examples/{name}.py"
        assert run(python, example) == promised_output(example)
    bridges = """import ophost._bridges as bridges
for name in ("onnxruntime", "tensorflow", "torch"): bridges.open_library(name, {})
print(bridges.load_plugin("fst").domain)"""
    assert run(python, "-c", bridges) == "fst\n"
    feeds = ["-i", "states=[2]", "-i", 'phones=["T"]']
    assert "cat" in run(command, "run", "plugins/fst/example/step.onnxtxt", *feeds)
