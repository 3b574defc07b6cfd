"""Faults that take several calls or threads, and how a failure is shown, saved and repeated."""

import functools
import json
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent

# The check that finds each fault of table.c, and what it must say.
EXPECTED = {
    "BORROWED_KEY": ("histories", 'used after release: "key"'),
    "CAPACITY_RAISED_EARLY": ("histories", "write past a block", "malloc was made to fail"),
    "CYCLE": ("histories", "leaked resource", "cycle", "link_tables"),
    "DANGLING_ROW": ("histories", "remove_row"),
    "LOCKED_ON_RETURN": ("runs", "returned with a lock still held"),
    "LOCKED_TWICE": ("histories", "a lock that it holds itself"),
    "LOCK_ORDER": ("threads", "deadlock: threads wait for each other"),
    "LONG_DESCRIPTION": ("lifetimes", "write past a block", "describe"),
    "MISSING_MUT": ("threads", "data race", "does not take as `mut`"),
    "NO_LOCK": ("threads", "data race", "OPH_RESOURCE_THREAD_SAFE"),
    "READER_WITHOUT_LOCK": ("threads", "data race"),
    "REPLACED_ROW_LEAKED": ("histories", "leaked memory", "at put"),
    "TAIL_NOT_COPIED": ("histories", "unwritten output"),
    "UNLOCKED_EARLY": ("threads", "data race", "used after release"),
    "WRITER_WITH_READ_LOCK": ("threads", "data race"),
}


@pytest.fixture(scope="module")
def table(compile_plugin):
    @functools.cache
    def build(fault, *flags):
        return compile_plugin(HERE / "table.c", "-O2", "-g", f"-DFAULT={fault}", *flags)

    return build


def first_failure(cli, *arguments):
    report = json.loads(cli("check", "--json", *arguments, status=1).stdout)
    return next(row for row in report["checks"] if row["result"] == "failed")


def test_the_sound_table_passes(cli, table):
    assert "table.Table threads" in cli("check", table("NONE"), "--strict").stdout


@pytest.mark.parametrize("fault", EXPECTED)
def test_the_fault_is_named(cli, table, fault):
    check, *phrases = EXPECTED[fault]
    if check == "threads" and platform.machine() != "x86_64":
        pytest.skip("calls are held midway only on x86-64")
    failure = first_failure(cli, table(fault), "--only", check)
    assert failure["check"] == check
    assert all(phrase in failure["message"] + failure["notes"] for phrase in phrases), failure


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_resource_is_filled_drained_and_filled_again(cli, compile_plugin, seed):
    plugin = compile_plugin(HERE / "stack.c")
    failure = first_failure(cli, plugin, "--only", "histories", "--seed", seed)
    assert "write past a block" in failure["message"]


@pytest.fixture(scope="module")
def saved(cli, table, tmp_path_factory):
    """A failure, and its folder."""
    folder = tmp_path_factory.mktemp("saved") / "it's here"
    failure = first_failure(cli, table("LOCKED_TWICE"), "--only", "histories", "--save", folder)
    assert [path.name for path in folder.iterdir()] == ["table.Table-histories"]
    return failure, folder / "table.Table-histories"


def test_a_history_is_shrunk_to_the_steps_that_matter(saved):
    steps = re.findall(r"^  \d+\. (.*)", saved[0]["notes"], re.MULTILINE)
    assert steps == ["table_1 = Table()", "Link(table_1, table_1)"]


def test_a_saved_command_repeats_the_failure(saved):
    failure, folder = saved
    result = subprocess.run([folder / "repeat.sh"], capture_output=True, text=True, check=False)
    assert result.returncode == 1 and failure["message"] in result.stdout
    assert failure["message"] in (folder / "report.txt").read_text()


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_a_saved_command_stops_in_gdb(saved):
    command = [saved[1] / "repeat.sh", "gdb", "-batch", "-ex", "run", "-ex", "bt", "--args"]
    output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    assert re.search(r"^#\d+ .* link_tables .*table\.c:\d+", output, re.MULTILINE), output


def test_a_saved_model_runs_on_its_inputs(cli, table, tmp_path):
    first_failure(cli, table("TAIL_NOT_COPIED"), "--only", "histories", "--save", tmp_path)
    [folder] = tmp_path.iterdir()
    inputs = [word for path in folder.glob("*.npy") for word in ("-i", f"{path.stem}={path}")]
    assert inputs
    assert "numbers" in cli("run", folder / "model.onnxtxt", "-p", table("NONE"), *inputs).stdout


@pytest.mark.parametrize(
    ("sanitizer", "fault", "check", "words"),
    [
        ("address", "DANGLING_ROW", "histories", "ERROR: AddressSanitizer"),
        ("address", "REPLACED_ROW_LEAKED", "histories", "leaked memory"),
        ("thread", "NO_LOCK", "threads", "WARNING: ThreadSanitizer"),
    ],
)
def test_a_sanitizers_report_comes_through(cli, table, sanitizer, fault, check, words):
    failure = first_failure(cli, table(fault, f"-fsanitize={sanitizer}"), "--only", check)
    assert words in failure["message"] + failure["notes"] and "table.c:" in failure["notes"]


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_sound_plugin_passes_under_a_sanitizer(cli, table, sanitizer):
    cli("check", table("NONE", f"-fsanitize={sanitizer}"), "--op", "Put", "--strict")


@pytest.mark.parametrize(("fault", "status"), [("NONE", 0), ("LOCKED_TWICE", 1)])
def test_the_kit_drives_histories(table, prefix, tmp_path, fault, status):
    program = tmp_path / "kit"
    definitions = [f'-DPLUGIN="{table(fault)}"', f'-DOPH_TEST_COMMAND="{prefix}/bin/ophost"']
    libraries = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lophost", "-lcmocka"]
    command = ["cc", "-std=c11", f"-I{prefix}/include", *definitions, HERE / "kit.c", *libraries]
    subprocess.run([*command, "-o", program], check=True)
    result = subprocess.run([program], capture_output=True, text=True, check=False)
    assert result.returncode == status
    assert ("Link(table_1, table_1)" in result.stderr) == bool(status)
