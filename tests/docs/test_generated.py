"""What scripts write into the docs is current."""

import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest


def test_the_op_reference_is_current(root, build_dir, tmp_path):
    page = tmp_path / "ops.md"
    script = [sys.executable, root / "tools/maintain/op_reference"]
    subprocess.run([*script, "--build", build_dir, "--page", page], check=True)
    is_current = page.read_text() == (root / "docs/ops.md").read_text()
    assert is_current, "run tools/maintain/op_reference"


def test_the_op_reference_has_every_signature_and_kernel(root, cli, mock_plugin):
    text = (root / "docs/ops.md").read_text()
    unbroken = re.sub(r"\n? +", "", text)
    for plugin in ("fst", "image", "std"):
        for op in json.loads(cli("inspect", plugin, "--json").stdout)["ops"]:
            is_listed = f"\n{op['signature'].replace(' ', '')}\n" in unbroken
            assert is_listed != op["name"].startswith("_"), op["name"]
    sections = {part.split("\n")[0]: part for part in text.split("\n### ")[1:]}
    kernels = json.loads(cli("inspect", mock_plugin, "--json").stdout)["kernels"]
    with_kernels = {it["op"].split(".")[-1] for it in kernels if "._" not in it["op"]}
    assert {name for name, part in sections.items() if "CUDA:" in part} == with_kernels


def test_the_table_of_transforms_is_current(root, tmp_path):
    committed, page = (root / "docs/bridges.md").read_text(), tmp_path / "bridges.md"
    page.write_text(committed.replace("| Reverse mode", "| Out of date"))
    subprocess.run([sys.executable, root / "tools/maintain/transform_table", page], check=True)
    is_current = page.read_text() == committed
    assert is_current, "run tools/maintain/transform_table"


@pytest.fixture
def write_headlines(root, tmp_path):
    """Runs the script on a copy, with more rows of benchmarks. Gives the README and chart."""

    def run(more_rows=""):
        (tmp_path / "docs").mkdir(exist_ok=True)
        shutil.copy(root / "README.md", tmp_path)
        table = f"\n| Work | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|\n{more_rows}"
        benchmarks = (root / "docs/benchmarks.md").read_text()
        (tmp_path / "docs/benchmarks.md").write_text(benchmarks + table)
        subprocess.run([sys.executable, root / "tools/maintain/headlines", tmp_path], check=True)
        return [(tmp_path / name).read_text() for name in ("README.md", "docs/ratios.svg")]

    return run


def test_the_headline_figures_and_their_chart_are_current(root, write_headlines):
    committed = [(root / name).read_text() for name in ("README.md", "docs/ratios.svg")]
    is_current = write_headlines() == committed
    assert is_current, "run tools/maintain/headlines"


def test_a_missed_target_is_counted_and_drawn_even_if_it_is_not_marked(write_headlines):
    def counts(readme):
        return [int(it) for it in re.search(r"meet (\d+) of their (\d+)", readme).groups()]

    met, targets = counts(write_headlines()[0])
    readme, chart = write_headlines("| A < B | 4 s | Rival: 1 s | 0.25 † | 1 |\n")
    assert counts(readme) == [met, targets + 1]
    words = list(ElementTree.fromstring(chart).itertext())
    assert {"A < B", "4 s · Rival: 1 s", "0.25 (missed)"} <= set(words)
