"""The TensorFlow bridge. TensorFlow never forgets an op, so it runs in processes of its own."""

import importlib.util
import json
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def one_arc(tmp_path):
    """An FST in which label 7 leads from state 0 to state 1, and costs 1.5."""
    (tmp_path / "one_arc.txt").write_text("0 1 7 7 1.5\n1\n")
    return tmp_path / "one_arc.txt"


@pytest.mark.full
def test_the_declarations_match_tensorflows_headers(root, tmp_path):
    headers = Path(importlib.util.find_spec("tensorflow").origin).with_name("include")
    command = ["cc", "-fsyntax-only", f"-isystem{headers}", HERE / "tensorflow_declarations.c"]
    command.append(f"-I{root / 'sdk/include'}")
    ours = root / "host/bridges/tensorflow/api.h"
    subprocess.run([*command, f"-I{ours.parent}"], check=True)
    (tmp_path / ours.name).write_text(ours.read_text().replace("X(int64_t, Dim,", "X(int, Dim,"))
    mistaken = subprocess.run([*command, f"-I{tmp_path}"], capture_output=True, text=True)
    assert "static assertion failed" in mistaken.stderr.replace("static_assert", "static assertion")


@pytest.mark.full
def test_the_cases(python, tmp_path):
    cases = HERE / "tensorflow_cases.py"
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'cases'}"]
    assert "skipped" not in python("-m", "pytest", *options, cases)


@pytest.mark.full
def test_what_is_saved_works_elsewhere(python, root, compile_plugin, tmp_path):
    sources = root / "sdk/examples/counter.c", HERE / "file_ops.c"
    plugins = ":".join(str(compile_plugin(source)) for source in sources)
    originals = tmp_path / "originals"

    def run(phase):
        options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'cases'}"]
        folders = {"SAVED": str(tmp_path / phase), "ORIGINALS": str(originals)}
        cases = HERE / "tensorflow_saved_cases.py", "-k", f"test_{phase}"
        assert "skipped" not in python("-m", "pytest", *options, *cases, PLUGINS=plugins, **folders)

    run("saving")
    shutil.rmtree(originals)
    (tmp_path / "saving").rename(tmp_path / "loading")
    run("loading")


@pytest.mark.full
def test_an_fst_in_every_mode_with_and_without_ndebug(python, fst_arguments, one_arc, tmp_path):
    to_load = []
    for flag in ("-UNDEBUG", "-DNDEBUG"):
        plugin, model = tmp_path / f"fst{flag}.so", tmp_path / f"model{flag}"
        subprocess.run(["cc", "-shared", "-fPIC", flag, *fst_arguments, "-o", plugin], check=True)
        arguments = (plugin, one_arc, model, *to_load)
        report = json.loads(python(HERE / "tensorflow_walk.py", *arguments))
        # Label 0 stays in place at no cost, and label 7 follows the arc.
        for mode in ["eager", "function", "captured", "session", "fed"] + ["saved"] * len(to_load):
            assert report[mode] == [0, 0, 1, 1.5], mode
        lives = [report[f"live {when}"] for when in ("while open", "after close", "at the end")]
        assert lives == [1, 0, 0]
        assert "is stale" in report["stale"]
        assert not to_load or "was not issued in this process" in report["foreign"]
        assert not to_load or report["carried"] == [0, 0, 1, 1.5]
        to_load = [model]


@pytest.mark.full
def test_all_three_frameworks_in_one_process(python, halve_so, one_arc):
    assert python(HERE / "all_frameworks.py", halve_so, one_arc) == "all agree\n"


@pytest.mark.full
def test_an_eager_tensor_on_another_device_is_refused_by_name(python, halve_so):
    """XLA's own CPU device stands in for a GPU. The first call makes a shortcut for later ones."""
    script = f"""
import os
os.environ["TF_XLA_FLAGS"] = "--tf_xla_enable_xla_devices"
import ophost.tensorflow, tensorflow as tf
halve = ophost.tensorflow.load_op_library("{halve_so}").halve
for device in ("CPU", "CPU", "XLA_CPU"):
    with tf.device(f"/device:{{device}}:0"):
        x = tf.negative([-3.0])
    try:
        print(halve(x).numpy())
    except ophost.Error as error:
        print(error)
"""
    first, second, third = python("-c", script).splitlines()
    assert first == second == "[1.5]"
    assert "device:XLA_CPU:0; the bridge takes only CPU tensors" in third


@pytest.mark.parametrize(
    ("version", "words"),
    [("2.9.1", "needs TensorFlow 2.19 or later"), ("3.0.0", "3.0.0 cannot be used: No module")],
)
def test_a_release_that_cannot_work_is_refused(python, version, words):
    script = f"""
import sys, types, ophost
sys.modules["tensorflow"] = types.SimpleNamespace(__version__="{version}")
try:
    ophost.tensorflow
except ophost.Error as error:
    print(error)
"""
    assert words in python("-c", script)


def test_a_process_without_tensorflow_gets_a_clear_error(python):
    script = """
from ctypes import c_bool, c_char_p, c_int64, c_void_p
from ophost import Error
from ophost._bridges import common as _bridges
prototypes = {"oph_tensorflow_register": (_bridges.ERROR, c_void_p, c_int64, c_char_p, c_bool)}
register = _bridges.open_library("tensorflow", prototypes).oph_tensorflow_register
try:
    _bridges.check(register(_bridges.load_plugin("fst").address, 0, b"Name", False))
except Error as error:
    print(error.code, error)
"""
    assert python("-c", script).startswith("unsupported libtensorflow_cc.so.2 is not loaded")
