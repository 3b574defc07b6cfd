"""Five realistic plugins, and the faults that realistic/faults.tsv says can be planted in them."""

import csv
import json
import platform
from pathlib import Path

import pytest

HERE = Path(__file__).parent / "realistic"
with (HERE / "faults.tsv").open() as table:
    FAULTS = list(csv.DictReader(table, delimiter="\t"))


@pytest.fixture
def build(compile_plugin):
    def run(name, switch):
        language = ["-std=c++17"] if name.endswith(".cc") else []
        level = "-O0" if language and switch != "none" else "-O2"  # C++ is slow to optimise
        flags = [*language, level, f"-DBUG={switch}", "-Wl,--no-as-needed", "-lm"]
        return compile_plugin(HERE / name, *flags, compiler="c++" if language else "cc")

    return run


@pytest.mark.parametrize("name", sorted({fault["file"] for fault in FAULTS}))
def test_the_sound_plugin_passes(cli, build, name):
    cli("check", build(name, "none"), "--strict", "--timeout", 60)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault["switch"])
def test_the_fault_is_found(cli, build, fault):
    """Only the check that finds it is made, which saves most of the time."""
    if not fault["check"]:
        pytest.skip("no check can know that this result is wrong")
    if fault["kind"] == "data race" and platform.machine() != "x86_64":
        pytest.skip("calls are held midway only on x86-64")
    plugin = build(fault["file"], fault["switch"])
    options = ["--json", "--op", fault["op"], "--only", fault["check"], "--timeout", 60]
    report = json.loads(cli("check", plugin, *options, status=1).stdout)
    [failure] = [row for row in report["checks"] if row["result"] == "failed"]
    assert fault["kind"] in failure["message"]
