"""`ophost check` on correct plugins: no false alarms, its samples, options and reports."""

import json
import os
import pty
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
EXAMPLES = sorted(
    path
    for path in (HERE.parents[2] / "sdk/examples").iterdir()
    if path.suffix in {".c", ".cc", ".rs"} and "ophost/host.h" not in path.read_text()
)
PICKY = [{"inputs": {"x": [41, 0.5]}}]
LOAD = [{"files": {"file": "Box"}}]


@pytest.fixture(scope="module")
def with_samples(compile_plugin):
    def build(**samples):
        texts = {op: s if isinstance(s, str) else json.dumps(s) for op, s in samples.items()}
        flags = [f"-D{op.upper()}_SAMPLES={json.dumps(text)}" for op, text in texts.items()]
        return compile_plugin(HERE / "sound.c", *flags)

    return build


@pytest.fixture(scope="module")
def bare(with_samples):
    return with_samples()


@pytest.fixture(scope="module")
def check(cli):
    def run(*arguments, **options):
        return json.loads(cli("check", "--json", "--timeout", 60, *arguments, **options).stdout)

    return run


def details(report, result):
    return {row["subject"]: row["message"] for row in report["checks"] if row["result"] == result}


def test_every_shipped_plugin_passes_with_each_op_checked(check, prefix):
    plugins = sorted(prefix.glob("lib*/**/ophost/plugins/*.so"))
    assert {"fst", "image"} <= {plugin.stem for plugin in plugins}
    for plugin in plugins:
        # tests/plugins/std checks std, which takes long, and cuda has only kernels.
        if plugin.stem not in ("cuda", "std"):
            assert check(plugin, "--strict")["passed"] > 2


def test_states_are_damaged_even_if_few_ops_of_a_family_have_one(check):
    message = details(check("fst", "--only", "states"), "passed")["fst.Fst"]
    assert int(message.rpartition("damaged: ")[2]) > 0


@pytest.mark.parametrize("source", EXAMPLES, ids=lambda path: path.name)
def test_every_example_passes(check, compile_plugin, source, tmp_path):
    if source.suffix != ".rs":
        plugin = compile_plugin(source, "-O2", compiler="cc" if source.suffix == ".c" else "c++")
    elif shutil.which("rustc"):
        plugin = tmp_path / "example.so"
        options = ["--crate-type=cdylib", "--edition=2021", "-O"]
        subprocess.run(["rustc", *options, source, "-o", plugin], check=True)
    else:
        pytest.skip("rustc is not installed")
    assert check(plugin, "--strict")["passed"] > 2


@pytest.mark.sanitized
def test_unusual_but_correct_ops_pass(check, with_samples):
    report = check(with_samples(picky=PICKY, load=LOAD), "--strict")
    assert report["passed"] == len(report["checks"])
    assert sum(row["check"] == "sizes" for row in report["checks"]) == 8
    assert [row["check"] for row in report["checks"] if row["subject"] == "sound.Box"] == [
        "histories",
        "threads",
    ]


@pytest.mark.sanitized
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_kinks_and_jumps_are_not_taken_for_a_wrong_gradient(check, compile_plugin, seed):
    plugin = compile_plugin(HERE / "kinked.c", "-Wl,--no-as-needed", "-lm")
    report = check(plugin, "--strict", "--seed", seed)
    assert [row["subject"] for row in report["checks"] if row["check"] == "gradient"] == [
        "kinked.Kinked"
    ]


@pytest.mark.sanitized
def test_an_op_that_never_ran_is_not_checked_and_says_what_to_add(check, bare):
    report = check(bare, "--only", "outputs")
    unchecked = details(report, "not_checked")
    assert set(unchecked) == {"sound.Picky", "sound.Load", "sound.Remember", "sound.Empty"}
    assert not set(unchecked) & set(details(report, "passed"))
    assert "starts with 41" in unchecked["sound.Picky"]
    assert "add a sample" in unchecked["sound.Picky"]
    assert "--attr Load.file=PATH" in unchecked["sound.Remember"]
    assert check(bare, "--only", "runs", "--strict", status=1)["not_checked"] == 4


@pytest.mark.sanitized
def test_attr_supplies_a_file_from_the_current_folder(check, bare, tmp_path):
    (tmp_path / "my box").write_text("Box")
    options = ["--attr", "Load.file=my box", "--only", "outputs"]
    report = check(os.path.relpath(bare, tmp_path), *options, cwd=tmp_path)
    assert set(details(report, "not_checked")) == {"sound.Picky"}


@pytest.mark.parametrize(
    "x",
    [
        {"dtype": "float32", "data": [41, 2]},
        {"shape": [1, 2], "data": [41, 2]},
        [[41], [2]],
    ],
)
def test_the_forms_of_a_tensor(check, with_samples, x):
    report = check(with_samples(picky=[{"inputs": {"x": x}}]), "--op", "Picky", "--strict")
    assert report["checks"][2]["message"] == "samples: 1, made up: 0"


@pytest.mark.parametrize(
    ("samples", "complaint"),
    [
        ("[{", "line 1, column 2"),
        ("{}", "must be in an array"),
        ([3], "must be an object"),
        ([{"input": {}}], '"input" is not one of "op", "attributes", "files", "inputs"'),
        ([{"inputs": {"x": {"type": "int8"}}}], '"type" is not one of "dtype"'),
        ([{"inputs": {"z": 1}}], '"z": there is no such argument'),
        ([{"outputs": ["z"]}], '"z": there is no such argument'),
        ([{"attributes": {"z": 1}}], '"z": there is no such attribute'),
        ([{"inputs": {"x": [[1], [2, 3]]}}], '"x": '),
        ([{"inputs": {"x": {"dtype": "real", "data": 1}}}], "unknown dtype"),
        ([{"inputs": {"x": {"shape": [3], "data": [1]}}}], "does not fill"),
        ([{"inputs": {"x": {"shape": [-1]}}}], "list of sizes"),
        ([{"inputs": {"x": {"file": "absent.npy"}}}], "absent.npy: No such file"),
        ([{"inputs": {"x": {"file": "x.npy", "data": 1}}}], "has both"),
        ([{"expected": {"z": 1}}], '"z": there is no such argument'),
        ([{"inputs": {"x": {"shape": [2**40, 2**40]}}}], "too large"),
    ],
)
def test_a_bad_sample_is_explained(check, with_samples, samples, complaint):
    report = check(with_samples(picky=samples), "--op", "sound.Picky", status=1)
    detail = details(report, "failed")["sound.Picky"]
    assert detail.startswith("bad sample") and complaint in detail


@pytest.mark.sanitized
def test_a_sample_reads_files_beside_the_plugin_and_from_the_current_folder(
    check, with_samples, tmp_path
):
    raw = {"file": "x.raw", "dtype": "float32", "shape": [1, 2]}
    plugin = with_samples(
        picky=[
            {"inputs": {"x": {"file": "x.npy"}}, "expected": {"y": [41, 0.33333]}},
            {"inputs": {"x": raw}, "expected": {"y": {"file": "y.npy"}}},
        ]
    )
    np.save(plugin.with_name("x.npy"), np.float32([41, 1 / 3]))
    np.float32([41, 7]).tofile(tmp_path / "x.raw")
    options = [plugin, "--op", "Picky", "--only", "expected"]
    np.save(tmp_path / "y.npy", np.float32([[41, 7]]))
    assert check(*options, cwd=tmp_path)["checks"][-1]["message"] == "outputs compared: 2"
    np.save(tmp_path / "y.npy", np.float32([41, 7]))
    failed = details(check(*options, cwd=tmp_path, status=1), "failed")
    assert "float32[1, 2], not the expected float32[2]" in failed["sound.Picky"]


@pytest.mark.parametrize(("most", "largest"), [(6, 5), (40, 33), (300_000, 280_005)])
def test_max_elements_decides_how_far_sizes_grow(check, compile_plugin, most, largest):
    plugin = compile_plugin(HERE / "faults" / "zero_attribute.c")
    report = check(plugin, "--only", "sizes", "--max-elements", most, "--strict")
    assert report["checks"][-1]["message"] == f"up to {largest}"


def test_sound_ways_to_share_and_keep_memory_pass(check, compile_plugin):
    plugin = compile_plugin(HERE / "sharing.cc", "-O2", "-std=c++17", compiler="c++")
    assert check(plugin, "--strict")["passed"] > 100


def test_a_terminal_is_shown_what_is_being_checked(prefix, compile_plugin):
    ours, theirs = pty.openpty()
    plugin = compile_plugin(HERE / "faults" / "hang.c")
    command = [prefix / "bin/ophost", "check", plugin, "--timeout", "1"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=False)
    os.close(theirs)
    assert b"[1/1] fault.Faulty runs ..." in os.read(ours, 4096)
    os.close(ours)


def test_a_kernel_for_another_plugins_op_is_checked_with_it(check, bare, compile_plugin):
    plugin = compile_plugin(HERE / "guest_kernel.c")
    assert "-p" in details(check(plugin), "not_checked")["guest_kernel.so"]
    failed = details(check(plugin, "-p", bare, status=1), "failed")
    assert list(failed) == ["sound.Cached"] and "unwritten output" in failed["sound.Cached"]


def test_a_slow_op_is_not_taken_for_a_hang(cli, bare):
    options = ["--attr", "Dawdle.microseconds=400000", "--timeout", 1]
    options += ["--op", "Dawdle", "--only", "inference"]
    assert "still at work after 1 s" in cli("check", bare, *options).stdout


def test_the_seed_decides_the_inputs(cli, compile_plugin):
    plugin = compile_plugin(HERE / "faults" / "differs_between_threads.c")
    first, again, other = (cli("check", plugin, "--seed", s, status=1).stdout for s in (1, 1, 2))
    assert first == again != other


def test_text_and_tap_have_a_line_for_each_check_and_a_count(cli, check, bare):
    only = ["--only", "outputs"]
    count = len(check(bare, *only)["checks"])
    text = cli("check", bare, *only).stdout.splitlines()
    assert len(text) == count + 1 and text[-1] == f"{count - 4} passed, 0 failed, 4 not checked"
    tap = cli("check", bare, *only, "--tap").stdout.splitlines()
    assert [line.split()[:2] for line in tap[:-1]] == [["ok", str(n + 1)] for n in range(count)]
    assert tap[-1] == f"1..{count}" and sum("# SKIP" in line for line in tap) == 4


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["--attr", "file=x"], 2, "OP.NAME=VALUE"),
        (["--json", "--tap"], 2, "not both"),
        (["--timeout", "0"], 2, "--timeout"),
        (["--max-elements", "0"], 2, "--max-elements"),
        (["--only", "leaks"], 2, 'there is no check "leaks"; there are loads, unloads'),
        (["--only", "histories:1:0"], 2, "CHECK:HISTORY:STEP"),
        (["--save", "/dev/null/failures"], 2, "--save"),
        (["--attr", "Load.flie=x"], 1, 'no op "Load" with an attribute "flie"'),
        (["--op", "Absent"], 1, 'no op "Absent"'),
        (["-p", "absent.so"], 1, "absent.so: cannot open it"),
    ],
)
@pytest.mark.sanitized
def test_bad_options_are_explained(cli, bare, arguments, status, complaint):
    result = cli("check", bare, *arguments, status=status)
    assert complaint in result.stdout + result.stderr


def test_an_interruption_leaves_no_folder(prefix, compile_plugin, tmp_path):
    command = [prefix / "bin/ophost", "check", compile_plugin(HERE / "faults" / "hang.c")]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"ok")
        assert len(list(tmp_path.iterdir())) == 1
        process.send_signal(signal.SIGINT)
        assert process.wait() == 1
    assert not list(tmp_path.iterdir())
