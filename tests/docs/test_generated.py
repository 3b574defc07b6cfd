"""What scripts write into the docs is current."""

import json
import re
import subprocess
import sys


def test_the_op_reference_is_current(root, build_dir, tmp_path):
    page = tmp_path / "ops.md"
    script = [sys.executable, root / "tools/op_reference"]
    subprocess.run([*script, "--build", build_dir, "--page", page], check=True)
    is_current = page.read_text() == (root / "docs/ops.md").read_text()
    assert is_current, "run tools/op_reference"


def test_the_op_reference_has_every_signature_and_kernel(root, cli, mock_plugin):
    text = (root / "docs/ops.md").read_text()
    unbroken = re.sub(r"\n? +", "", text)
    for plugin in ("fst", "image", "std"):
        for op in json.loads(cli("inspect", plugin, "--json").stdout)["ops"]:
            assert f"\n{op['signature'].replace(' ', '')}\n" in unbroken
    sections = {part.split("\n")[0]: part for part in text.split("\n### ")[1:]}
    kernels = json.loads(cli("inspect", mock_plugin, "--json").stdout)["kernels"]
    with_kernels = {kernel["op"].split(".")[-1] for kernel in kernels}
    assert {name for name, part in sections.items() if "CUDA:" in part} == with_kernels
