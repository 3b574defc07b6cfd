"""A process has each plugin in only one way, so isolated ones get processes of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

LARGE = [pytest.param(name, marks=pytest.mark.full) for name in ("jax", "tensorflow", "torch")]


@pytest.mark.parametrize("framework", ["onnxruntime", *LARGE])
def test_a_crash_is_the_frameworks_error_and_all_else_works(prefix, risky_so, halve_so, framework):
    script = Path(__file__).with_name("isolated.py")
    result = subprocess.run(
        [sys.executable, script, framework, risky_so, halve_so],
        env={**os.environ, "PYTHONPATH": str(prefix / "python")},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr
