"""sdk/examples/cube.cu in JAX, on a real GPU. JAX gets processes of its own."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("needs_gpu")


@pytest.mark.parametrize("case", ["on_its_own_stream", "on_a_side_stream", "in_a_cuda_graph"])
def test_cube_and_its_gradient(cube_so, prefix, case):
    if not importlib.util.find_spec("jax_plugins"):
        pytest.skip('this JAX has no CUDA; install "jax[cuda13]" or "jax[cuda12]"')
    settings = {"JAX_PLATFORMS": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    result = subprocess.run(
        [sys.executable, Path(__file__).with_name("jax_cube.py"), case, cube_so],
        env=os.environ | settings | {"PYTHONPATH": str(prefix / "python")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
