"""`ophost bench`. A busy machine only makes runs slower, so no time here has an upper bound."""

import json
import shutil
import signal
import subprocess

import numpy as np
import pytest

pytestmark = pytest.mark.sanitized

TWICE = """<ir_version: 10, opset_import: ["slow" : 1]>
g () => (int64 a, int64 b) { a = slow.Slow() b = slow.Slow() }"""


@pytest.fixture(scope="module")
def builds(compile_plugin, root):
    """Two builds, whose op takes at least 1 ms and at least 3 ms."""
    source = root / "tests/tools/slow.c"
    return [compile_plugin(source, f"-DBUILD={it}", f"-DMICROSECONDS={it}000") for it in (1, 3)]


def runs_of(result):
    """The build of each run, in order."""
    return result.stderr.replace("ophost: ", "").replace("\n", "")


def test_the_times_are_those_of_one_run_in_seconds(cli, builds, tmp_path):
    (tmp_path / "twice.onnxtxt").write_text(TWICE)
    result = cli("bench", tmp_path / "twice.onnxtxt", "-p", builds[0], "--runs", 7, "--json")
    report = json.loads(result.stdout)
    assert report["runs"] == 7 and len(runs_of(result)) > 2 * 8
    spread = list(report["seconds"].values())
    assert spread == sorted(spread) and min(spread[0], report["first_seconds"]) >= 0.002
    [row] = report["ops"]
    assert (row["op"], row["calls"]) == ("slow.Slow", 2) and row["seconds"] >= 0.002


def test_it_runs_for_the_time_given_and_a_few_times_at_least(cli, builds, halve):
    quick = cli("bench", f"{halve}:Halve", "-i", "x=1", "--seconds", 0.05, "--json")
    slow = cli("bench", f"{builds[1]}:Slow", "--seconds", 1e-6, "--json")
    assert json.loads(quick.stdout)["runs"] > 5 == json.loads(slow.stdout)["runs"]


@pytest.mark.parametrize("runs", [1, 21, 100003])
def test_it_times_as_many_runs_as_were_asked_for(cli, halve, runs):
    report = cli("bench", f"{halve}:Halve", "-i", "x=1", "--runs", runs).stdout
    assert f" in {runs} warm run" in report
    assert report.split()[-3:] == ["100.0%", "1", "example.Halve"]


@pytest.mark.parametrize("named_by", ["operand", "option", "domain"])
def test_two_builds_take_turns(cli, builds, tmp_path, monkeypatch, named_by):
    (tmp_path / "m.onnxtxt").write_text(
        TWICE.replace(" b = slow.Slow()", "").replace(", int64 b", "")
    )
    monkeypatch.setenv("OPHOST_PLUGIN_PATH", str(builds[0].parent))
    arguments = {
        "operand": [f"{builds[0]}:Slow"],
        "option": ["m.onnxtxt", "-p", builds[0]],
        "domain": ["m.onnxtxt"],
    }[named_by]
    result = cli("bench", *arguments, "--against", builds[1], "--runs", 6, "--json", cwd=tmp_path)
    assert "133113311331" in runs_of(result)
    against = json.loads(result.stdout)["against"]
    assert against["runs"] == 6 and against["seconds"]["min"] >= 0.003
    assert against["differing_output"] == ("build" if named_by == "operand" else "a")


def test_the_ratio_is_the_second_build_over_the_first(cli, builds):
    arguments = ["bench", f"{builds[0]}:Slow", "--against", builds[1], "--runs", 1]
    report = json.loads(cli(*arguments, "--json").stdout)
    expected = report["against"]["seconds"]["median"] / report["seconds"]["median"]
    assert report["against"]["ratio"]["median"] == pytest.approx(expected, rel=1e-4)
    text = cli(*arguments).stdout
    assert f"A: {builds[0]}\n" in text and f"B: {builds[1]}\n" in text
    assert "too few runs to tell" in text and 'output "build" differs' in text


def test_builds_that_agree_are_not_said_to_differ(cli, halve, tmp_path):
    copy = shutil.copy(halve, tmp_path)
    report = cli("bench", f"{halve}:Halve", "-i", "x=[1, NaN]", "--against", copy, "--runs", 9)
    assert "times as long" in report.stdout and "differs" not in report.stdout


def test_it_writes_the_files_that_run_does(cli, halve, tmp_path):
    files = ["-o", "out", "--watch", "watched", "--profile", "trace.json"]
    cli("bench", f"{halve}:Halve", "-i", "x=3", "--runs", 9, *files, cwd=tmp_path)
    assert np.load(tmp_path / "out/y.npy") == np.load(tmp_path / "watched/y.npy") == 1.5
    [event] = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert event["cat"] == "example.Halve"


def test_a_run_that_does_no_work_is_told_of(cli, probe_model):
    model = probe_model("g () => (float y) <float x = {1}> { y = probe.Copy(x) }")
    assert "No op ran" in cli("bench", *model, "--runs", 1).stdout


def test_a_build_that_the_runs_do_not_use_is_refused(cli, builds, halve):
    result = cli("bench", f"{builds[0]}:Slow", "--against", halve, status=1)
    assert 'domain "example", which these runs do not use' in result.stderr


def test_two_builds_cannot_share_a_pipe(cli, halve):
    arguments = [f"{halve}:Halve", "-i", "x=/dev/stdin", "--against", halve]
    assert "/dev/stdin can be read only once" in cli("bench", *arguments, input="", status=1).stderr


def test_a_warm_run_that_fails_ends_it(cli, counter):
    result = cli("bench", f"{counter}:Increment", "-i", f"amount={2**59}", status=1)
    assert "does not fit in int64" in result.stderr and result.stdout == ""


def test_ctrl_c_ends_it_and_leaves_no_file(prefix, builds, tmp_path):
    command = [prefix / "bin/ophost", "bench", f"{builds[0]}:Slow", "--against", builds[1]]
    command += ["--seconds", "600", "--profile", tmp_path / "trace.json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        for _ in range(20):
            process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "cancelled" in process.stderr.read()
    assert process.returncode == 1
    assert list(tmp_path.iterdir()) == []
