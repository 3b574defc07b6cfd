"""Every example plugin, through every framework and transform. cells.py has the cells."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from . import plugins
from .outcomes import FRAMEWORKS
from .programs import PROGRAMS


def test_every_example_and_template_has_a_program():
    in_programs = {program.plugin for program in PROGRAMS.values()}
    assert plugins.sources() == in_programs - {"fst", "image"}


@pytest.mark.parametrize(
    "framework",
    [it if it == "onnxruntime" else pytest.param(it, marks=pytest.mark.full) for it in FRAMEWORKS],
)
def test_each_cell(framework, tmp_path, tmp_path_factory, subtests):
    is_worker = "PYTEST_XDIST_WORKER" in os.environ
    base = tmp_path_factory.getbasetemp()
    built = (base.parent if is_worker else base) / "matrix-plugins"
    built.mkdir(exist_ok=True)
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'cells'}"]
    command = [sys.executable, "-m", "pytest", *options, Path(__file__).with_name("cells.py")]
    environment = os.environ | {"FRAMEWORK": framework, "PLUGINS": str(built)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    for reason in re.findall(r"^SKIPPED \S+ \S+ (.*)", result.stdout, re.MULTILINE):
        with subtests.test():
            pytest.skip(reason)
