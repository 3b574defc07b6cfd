"""`ophost run`: its inputs, outputs, threads, profile and cancellation."""

import json
import signal
import subprocess

import numpy as np
import onnx
import pytest

pytestmark = pytest.mark.sanitized


@pytest.fixture
def halving(examples, halve):
    return ["run", examples / "halve.onnxtxt", "-p", halve]


def test_results_go_to_standard_output(cli, halving):
    result = cli(*halving, "-i", "x=[1, 2, 3]")
    assert (result.stdout, result.stderr) == ("y: float32[3] = [0.5, 1.0, 1.5]\n", "")


def test_a_large_tensor_is_shortened_but_saved_whole(cli, halving, tmp_path):
    x = np.arange(2000, dtype="float32")
    np.save(tmp_path / "x.npy", x)
    result = cli(*halving, "-i", "x=x.npy", "-o", "new/folder", cwd=tmp_path)
    assert result.stdout == "y: float32[2000] = [0.0, 0.5, 1.0, ..., 998.5, 999.0, 999.5]\n"
    assert np.array_equal(np.load(tmp_path / "new/folder/y.npy"), x / 2)


def test_a_handle_is_printed_and_not_saved(cli, examples, counter, tmp_path):
    command = ["run", examples / "counter.onnxtxt", "-p", counter, "-i", "amount=5"]
    result = cli(*command, "-o", tmp_path)
    assert result.stdout == "handle: handle = <counter.Counter #1: total 20>\ntotal: int64[] = 20\n"
    assert result.stderr == ""
    assert [path.name for path in tmp_path.iterdir()] == ["total.npy"]
    handle = json.loads(cli(*command, "--json").stdout)["handle"]
    assert handle == {"dtype": "handle", "shape": [], "data": "<counter.Counter #1: total 20>"}


def test_odd_names_are_fed_and_stay_in_the_folder(cli, probe, tmp_path):
    files = {"../up": "%2E.%2Fup", "/a/b": "%2Fa%2Fb", "%2Fa%2Fb": "%252Fa%252Fb", "é:0": "é:0"}
    make = onnx.helper
    scalars = [make.make_tensor_value_info(name, onnx.TensorProto.INT32, []) for name in files]
    source = make.make_tensor_value_info("a=b", onnx.TensorProto.INT32, [])
    nodes = [make.make_node("Copy", ["a=b"], [name], domain="probe") for name in files]
    graph = make.make_graph(nodes, "odd", [source], scalars)
    model = make.make_model(graph, opset_imports=[make.make_opsetid("probe", 1)])
    onnx.save(model, tmp_path / "odd.onnx")
    result = cli("run", "odd.onnx", "-p", probe, "-i", "a=b=7", "-o", "out", "--json", cwd=tmp_path)
    assert list(json.loads(result.stdout)) == list(files)
    saved = {str(path.relative_to(tmp_path)): np.load(path) for path in tmp_path.rglob("*.npy")}
    assert saved == {f"out/{name}.npy": 7 for name in files.values()}


@pytest.mark.parametrize(
    "data", [b"", b"[1]", b"\x93NUM", b"\x1f\x8b\0\r\n\xff", bytes(range(256)) * 513], ids=len
)
@pytest.mark.parametrize("source", ["data.bin", "/dev/stdin"])
def test_a_uint8_vector_takes_the_bytes_of_any_file(cli, probe_model, tmp_path, data, source):
    model = probe_model("g (uint8[N] x) => (y) { y = probe.Copy(x) }")
    (tmp_path / "data.bin").write_bytes(data)
    with subprocess.Popen(["cat", tmp_path / "data.bin"], stdout=subprocess.PIPE) as cat:
        cli("run", *model, "-i", f"x={source}", "-o", ".", cwd=tmp_path, stdin=cat.stdout)
    assert np.load(tmp_path / "y.npy").tobytes() == data


def test_a_npy_file_of_any_name_is_not_taken_for_bytes(cli, probe_model, tmp_path):
    model = probe_model("g (uint8[N] x) => (y) { y = probe.Copy(x) }")
    with (tmp_path / "array").open("wb") as file:
        np.save(file, np.array([7, 8], "uint8"))
    assert cli("run", *model, "-i", "x=array", cwd=tmp_path).stdout == "y: uint8[2] = [7, 8]\n"


@pytest.mark.parametrize(
    ("declared", "name", "message"),
    [
        ("uint8[N]", "text.npy", "text.npy"),
        ("uint8[H, W]", "text.bin", ".npy"),
        ("int8[N]", "text.bin", ".npy"),
        ("uint8[N]", "absent.bin", "there is no file absent.bin"),
        ("uint8[N]", ".", "cannot read .: Is a directory"),
        ("uint8[N]", "huge.bin", "huge.bin has more than 1 GiB"),
    ],
)
def test_a_file_that_cannot_give_bytes_is_refused(
    cli, probe_model, tmp_path, declared, name, message
):
    model = probe_model(f"g ({declared} x) => (y) {{ y = probe.Copy(x) }}")
    for suffix in ("npy", "bin"):
        (tmp_path / f"text.{suffix}").write_text("some text")
    with (tmp_path / "huge.bin").open("wb") as file:
        file.truncate(2**30 + 1)
    assert message in cli("run", *model, "-i", f"x={name}", status=1, cwd=tmp_path).stderr


def test_fetch_runs_only_what_the_value_needs(cli, probe_model):
    model = probe_model("g (float x) => (int64 z) { y = probe.Copy(x) z = probe.Wait() }")
    result = cli("run", *model, "-i", "x=4", "--fetch", "y", "--fetch", "y", timeout=60)
    assert result.stdout == "y: float32[] = 4.0\n"


@pytest.mark.parametrize(
    ("options", "messages"),
    [
        ([], ['"x"']),
        (["-i", "z=1"], ['no input "z"; it takes "x"']),
        (["-i", "x=[1]", "-i", "x=[2]"], ['"x" is given twice']),
        (["-i", "x=[[1]]"], ['"x"', "[1, 1]", "[N]"]),
        (["-i", "x=doubles.npy"], ['"x"', "float64", "float32"]),
        (["-i", "x=[1]", "--fetch", "nothing"], ['"nothing"']),
        (["-i", "x=[1]", "-o", "doubles.npy"], ["doubles.npy: Not a directory"]),
        (["-i", "x=[1]", "--profile", "no/trace.json"], ["no/trace.json: No such file"]),
        (["-i", "x=[1]", "--profile", "/dev/full"], ["/dev/full: No space left"]),
    ],
)
def test_a_failure_exits_1_and_names_its_cause(cli, halving, tmp_path, options, messages):
    np.save(tmp_path / "doubles.npy", np.zeros(3))
    result = cli(*halving, *options, status=1, cwd=tmp_path)
    assert result.stdout == ""
    assert [message for message in messages if message not in result.stderr] == []


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_reach_the_pool_and_openblas_before_it_loads(cli, probe_model, threads):
    model = probe_model("g () => (int64[2] y) { y = probe.Threads() }")
    result = cli("run", *model, "--threads", threads, "--json")
    assert json.loads(result.stdout)["y"]["data"] == [threads, threads]


def test_a_profile_keeps_the_mode_of_its_file_and_the_link_to_it(cli, probe_model, tmp_path):
    model = probe_model("g (float x) => (float y) { y = probe.Copy(x) }")
    trace, link = tmp_path / ("t" * 255), tmp_path / "link"
    trace.touch(0o600)
    link.symlink_to(trace)
    cli("run", *model, "-i", "x=1", "--profile", link)
    assert json.loads(trace.read_text())["traceEvents"]
    assert (trace.stat().st_mode & 0o777, link.is_symlink()) == (0o600, True)


def test_a_profile_has_each_step_inside_its_loop(cli, probe_model, tmp_path):
    model = probe_model("""g (float[N] x) => (float[N] y) {
        y = Scan<num_scan_inputs = 1, body = b (float p) => (float q) { q = probe.Copy(p) }>(x)
    }""")
    result = cli("run", *model, "-i", "x=[1, 2, 3]", "--profile", tmp_path / "trace.json")
    *steps, loop = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert (loop["name"], loop["cat"], loop["ph"]) == ("y", "Scan", "X")
    assert [(step["name"], step["cat"]) for step in steps] == [("q", "probe.Copy")] * 3
    assert all(loop["ts"] <= step["ts"] <= loop["ts"] + loop["dur"] for step in steps)
    rows = [line.split() for line in result.stderr.splitlines()[1:]]
    assert {row[3]: int(row[2]) for row in rows} == {"Scan": 1, "probe.Copy": 3}
    assert all(float(row[0]) >= 0 for row in rows)
    assert sum(float(row[1].rstrip("%")) for row in rows) == pytest.approx(100, abs=0.2)


def test_ctrl_c_cancels_the_run_and_leaves_no_file(prefix, probe_model, tmp_path):
    model = probe_model("g () => (int64 y) { y = probe.Wait() }")
    command = [prefix / "bin/ophost", "run", *model, "--profile", tmp_path / "trace.json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "waiting" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "cancelled" in process.stderr.read()
    assert process.returncode == 1
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnxtxt"]
