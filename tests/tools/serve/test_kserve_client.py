"""KServe's own Python client."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.full


@pytest.fixture
def kserve_python(root):
    """The copy of the list, made last, says that the environment is whole and up to date."""
    wanted = root / "tools" / "setup" / "requirements-kserve.txt"
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ophost" / "kserve"
    python, installed = folder / "bin" / "python", folder / wanted.name
    if not installed.exists() or installed.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        install = ["install", "--quiet", "--no-compile", "--requirement", wanted]
        subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
        shutil.copy(wanted, installed)
    return python


def test_health_inference_and_errors(server, kserve_python):
    client = Path(__file__).with_name("kserve_client.py")
    output = subprocess.check_output([kserve_python, client, f"http://127.0.0.1:{server.port}"])
    found = json.loads(output)
    assert "the kernel gave up" in found.pop("error")
    answer = {"words": ["cat", "cab"], "costs": [0.5, 1.25]}
    assert found == {
        "live": True,
        "ready": True,
        "models": [True, False],
        "json": answer,
        "binary": answer,
    }
