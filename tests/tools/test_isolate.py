"""`ophost run` and `ophost bench` with --isolate, and the calls that they save."""

import json
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest

RISK = ["-i", "x=[3, 6]", "--isolate", "-i"]


@pytest.fixture(scope="module")
def picky(root, compile_plugin):
    return compile_plugin(root / "tests/tools/picky.c")


def test_a_crash_is_an_error_that_names_the_plugin_the_op_and_the_signal(cli, risky_so):
    for command in ("run", "bench"):
        error = cli(command, f"{risky_so}:Risk", *RISK, "risk=1", status=1).stderr
        for words in ("risky.so", "risky.Risk", "SIGSEGV", "risky_write_nowhere"):
            assert words in error.splitlines()[-1]


def test_one_op_runs_in_a_worker(isolation, halve):
    output = isolation.cli("run", f"{halve}:Halve", "-i", "x=[3]", plugin=halve).stdout
    assert output == "y: float32[1] = [1.5]\n"


def test_both_builds_are_timed_in_workers(isolation, halve, examples, compile_plugin):
    other = compile_plugin(examples / "halve.c", "-O1")
    options = ["-i", "x=[3]", "--runs", 5, "--against", other, "--json"]
    report = json.loads(isolation.cli("bench", f"{halve}:Halve", *options, plugin=other).stdout)
    assert report["runs"] == report["against"]["runs"] == 5


def test_a_worker_can_have_a_memory_limit(cli, risky_so):
    command = ["run", f"{risky_so}:Risk", *RISK, "risk=11"]
    assert "[1.0, 2.0]" in cli(*command).stdout
    assert "malloc gave NULL" in cli(*command, "--worker-memory-limit", "64M", status=1).stderr


@pytest.mark.parametrize("option", ["--worker-memory-limit", "--save-crashes"])
def test_the_options_of_a_worker_need_one(cli, halve, tmp_path, option):
    result = cli("run", f"{halve}:Halve", "-i", "x=[1]", option, "1G", status=2, cwd=tmp_path)
    assert f"{option} needs --isolate" in result.stderr


@pytest.mark.parametrize("command", ["run", "bench"])
def test_ctrl_c_ends_a_kernel_that_hangs(prefix, risky_so, await_hang, command):
    words = [prefix / "bin/ophost", command, f"{risky_so}:Risk", *RISK, "risk=4"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        worker = await_hang(process)
        process.send_signal(signal.SIGINT)
        error = process.stderr.read()
    assert (process.returncode, os.path.exists(f"/proc/{worker}")) == (1, False)
    assert "cancelled" in error
    assert "risky.Risk did not stop" in error


# ---- Saved calls ----

CRASHES = {
    "a loaded resource": (
        'g (int64 x) => (y, z) { h = picky.Load<file = "k.txt">()'
        "  y, z = picky.LookUp<n = 3>(h, , x) }",
        ["-i", "x=1", "--threads", 3],
    ),
    "a loading op": ('g () => (y) { y = picky.Load<file = "bad.txt">() }', []),
    "strings": (
        "g (string[2] x) => (y) { y = picky.Words<length = 5>(x) }",
        ["-i", 'x=["", "café"]'],
    ),
    "a string that .npy cannot hold": (
        "g (string[2] x) => (y) { y = picky.Words<length = 6>(x) }",
        ["-i", r'x=["", "café\u0000"]'],
    ),
    "a variadic input": (
        "g (int64[A] a, int64[B] b) => (y) { x, y, z = picky.Join(a, b, a) }",
        ["-i", "a=[8, 9]", "-i", "b=[]"],
    ),
    "an old version": ("g (int64 x) => (y) { y = picky.Old(x) }", ["-i", "x=1"]),
    "a folded constant": ("g () => (y) <int64 x = {1}> { y = picky.Old(x) }", []),
    "a prepared input": (
        "g (int64 x) => (y) <int64 w = {4}> { y = picky.Packed(x, w) }",
        ["-i", "x=1"],
    ),
    "a memory limit": (
        "g (int64 x) => (y) { y = picky.Greedy(x) }",
        ["-i", "x=1", "--worker-memory-limit", "64M"],
    ),
}


@pytest.fixture
def save_crash(cli, picky, tmp_path):
    """Runs a graph that crashes, all in a folder with an awkward name, and gives what was saved."""
    home = tmp_path / """it's "a" $(false) `folder` \\"""
    home.mkdir()
    shutil.copy(picky, home / "pick y's.so")
    (home / "k.txt").write_text("k")
    (home / "bad.txt").write_text("!")

    def save(graph, options):
        (home / "m.onnxtxt").write_text(f'<ir_version: 10, opset_import: ["picky" : 3]>\n{graph}')
        isolating = ["-p", "./pick y's.so", "--isolate", "--save-crashes", "new/crashes"]
        error = cli("run", "m.onnxtxt", *isolating, *options, status=1, cwd=home).stderr
        folder = min((home / "new/crashes").iterdir())
        assert f"the failing call is saved in {folder}" in error
        return folder

    return save


def repeat(folder, *command):
    words = [folder / "repeat.sh", *command]
    return subprocess.run(words, env={"PATH": os.defpath}, cwd="/", capture_output=True, text=True)


@pytest.mark.parametrize("call", CRASHES)
def test_a_saved_call_crashes_again(save_crash, tmp_path, call):
    folder = save_crash(*CRASHES[call]).rename(tmp_path / "moved 'away'")
    op = CRASHES[call][0].rpartition("picky.")[2].partition("(")[0].partition("<")[0]
    cause = f"died of SIGABRT (Aborted) in picky.{op}"
    assert cause in (folder / "report.txt").read_text()
    result = repeat(folder)
    assert result.returncode == 1
    assert cause in result.stderr


def test_a_saved_call_is_private_has_its_inputs_and_runs_under_a_debugger(save_crash):
    folder = save_crash(*CRASHES["a variadic input"])
    assert list(folder.parent.iterdir()) == [folder]
    assert folder.stat().st_mode & 0o777 == 0o700
    assert [np.load(folder / f"xs.{i}.npy").tolist() for i in range(3)] == [[8, 9], [], [8, 9]]
    assert repeat(folder, "env").returncode == -signal.SIGABRT


def test_the_report_says_what_could_not_be_saved(save_crash):
    folder = save_crash("g () => (y) { h = picky.New()  y = picky.Use(h) }", [])
    assert 'the resource "handle" are not saved' in (folder / "report.txt").read_text()
