"""The ops of this folder on the levels below the one that the processor would get."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("level", ["plain", "avx2"])
def test_random_cases_agree_on_a_lower_level(level):
    """The level is chosen as the plugin loads, so this takes a process of its own."""
    names = ["products", "windows", "convolutions", "normalization", "recurrent"]
    files = [Path(__file__).with_name(f"test_{name}.py") for name in names]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files]
    environment = os.environ | {"OPHOST_STD_SIMD": level}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
