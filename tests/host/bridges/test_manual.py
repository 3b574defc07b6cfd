"""The Python samples of docs/bridges.md."""

import os
import re
import shutil
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "name", ["in_onnxruntime", pytest.param("in_torch", marks=pytest.mark.full)]
)
def test_a_sample_is_quoted_and_prints_what_it_says(root, prefix, halve_so, tmp_path, name):
    sample = root / f"docs/examples/{name}.py"
    assert f"```python\n{sample.read_text()}```" in (root / "docs/bridges.md").read_text()
    for file in (halve_so, root / "sdk/examples/halve.onnxtxt"):
        shutil.copy(file, tmp_path)
    environment = {**os.environ, "PYTHONPATH": str(prefix / "python")}
    printed = subprocess.check_output(
        [sys.executable, sample], cwd=tmp_path, env=environment, text=True
    )
    assert printed == "".join(re.findall(r"print\(.*\)  # (.*\n)", sample.read_text()))
