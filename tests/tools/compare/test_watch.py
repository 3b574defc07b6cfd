"""`ophost run --watch`, and comparing the folders that it writes."""

import json
import os
import resource
import subprocess

import numpy as np
import pytest

HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'


@pytest.fixture
def watch(cli, tmp_path):
    def run(graph, folder, *options, **expected):
        (tmp_path / "model.onnxtxt").write_text(HEADER + graph)
        return cli("run", "model.onnxtxt", "--watch", folder, *options, cwd=tmp_path, **expected)

    return run


def saved(folder):
    index = json.loads((folder / "watch.json").read_text())
    return {value["name"]: np.load(folder / value["file"]).tolist() for value in index["values"]}


@pytest.mark.sanitized
def test_values_are_listed_in_the_order_of_computation(watch, tmp_path):
    graph = "g (float x) => (y) <float w = {3}> { y = Mul(h, w)  h = Neg(x) }"
    watch(graph, "a/b", "-i", "x=2")
    assert list(saved(tmp_path / "a/b").items()) == [("x", 2), ("h", -2), ("w", 3), ("y", -6)]
    watch(graph, "a/b", "-i", "x=5", "--watch-only", "h", "--watch-only", "w*", "--profile", "p")
    assert saved(tmp_path / "a/b") == {"h": -5, "w": 3}


@pytest.mark.sanitized
def test_any_name_stays_inside_the_folder(watch, cli, tmp_path):
    names = ["../up", 'q"\\%41', "é" * 200 + "a", "é" * 200 + "b", "."]
    nodes = " ".join(f"{json.dumps(name, ensure_ascii=False)} = Neg(x)" for name in names)
    watch(f"g (float x) => (x) {{ {nodes} }}", "w", "-i", "x=1")
    assert saved(tmp_path / "w") == {"x": 1} | dict.fromkeys(names, -1)
    assert sorted(os.listdir(tmp_path)) == ["model.onnxtxt", "w"]
    assert "Compared 6 values" in cli("compare", tmp_path / "w", tmp_path / "w").stdout


@pytest.mark.sanitized
def test_in_a_loop_the_earliest_step_is_the_first_difference(watch, cli, tmp_path):
    graph = """g (float[N] x) => (total) <float zero = {0}> {
        total = Scan(zero, x) <num_scan_inputs = 1, body = b (sum, item) => (next) {
            [bend] bent = %s(item)  next = Add(sum, bent) }> }"""
    for op in "Relu", "Abs":
        watch(graph % op, op, "-i", "x=[1, 2, -3, 4]")
    result = cli("compare", "Relu", "Abs", "--json", cwd=tmp_path, status=1)
    first = json.loads(result.stdout)["first_difference"]
    assert [first[key] for key in ("name", "node", "op", "step")] == [
        "total/bent",
        "bend",
        "Relu",
        2,
    ]


def test_a_gradient_through_a_loop_adds_no_steps(cli, tmp_path):
    (tmp_path / "model.onnxtxt").write_text(
        """<ir_version: 10, opset_import: ["" : 21, "ai.onnx.preview.training" : 1]>
        g (float[N] x) => (dx) <float one = {1}> {
            y = Scan(one, x) <num_scan_inputs = 1, body = b (p, item) => (q) { q = Mul(p, item) }>
            dx = ai.onnx.preview.training.Gradient<xs = ["x"], y = "y">(x) }"""
    )
    cli("run", "model.onnxtxt", "-i", "x=[2, 3]", "--watch", "w", cwd=tmp_path)
    values = saved(tmp_path / "w")
    assert (values["y/q"], values["dx"]) == ([2, 6], [3, 2])


LARGE = "g (int64[1] n) => (size) { big = ConstantOfShape(n)  size = Size(big) }"


@pytest.mark.sanitized
def test_a_failed_write_fails_the_run_and_leaves_no_part_of_a_file(watch, cli, tmp_path):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    result = watch(LARGE, "w", "-i", "n=[5000]", status=1, preexec_fn=fill_the_disk)
    assert "big.npy: cannot write" in result.stderr
    assert sorted(os.listdir(tmp_path / "w")) == ["n.npy", "watch.json"]
    text = cli("compare", "w", "w", cwd=tmp_path, status=1).stdout
    assert "The run that wrote w did not finish" in text


def test_a_kill_while_saving_leaves_only_whole_files(watch, cli, prefix, tmp_path):
    """A pipe under the name of the last value holds the run until the kill, if that comes late."""
    watch(LARGE, "w", "-i", "n=[3]")
    folder = tmp_path / "w"
    (folder / "size.npy").unlink()
    os.mkfifo(folder / "size.npy")
    count = 1 << 24
    command = [prefix / "bin/ophost", "run", "model.onnxtxt", "--watch", "w", "-i", f"n=[{count}]"]

    def is_saving():
        try:
            return any(path.stat().st_size > 4096 for path in folder.iterdir())
        except FileNotFoundError:
            return False

    with subprocess.Popen(command, cwd=tmp_path) as process:
        while not is_saving():
            assert process.poll() is None
        process.kill()
    assert np.load(folder / "big.npy").size in (3, count)
    assert "did not finish" in cli("compare", "w", "w", cwd=tmp_path, status=1).stdout


def test_watch_only_needs_a_folder(cli):
    assert "needs --watch" in cli("run", "m.onnx", "--watch-only", "x", status=2).stderr
