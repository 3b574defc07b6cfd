"""A local Ray cluster, against one session."""

import json
import shutil
from pathlib import Path

import pytest


@pytest.mark.full
def test_two_nodes_give_one_sessions_results_although_a_worker_is_killed(
    run_python, root, tmp_path
):
    folder = shutil.copytree(root / "plugins" / "fst" / "example", tmp_path / "lexicon")
    example = root / "docs" / "examples" / "ray_batches.py"
    output = run_python(Path(__file__).with_name("ray_cluster.py"), folder, example)
    assert "['cab', 'cat']" in output
    assert (tmp_path / "meeting" / "killed").exists()
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert (len(seen["node"]), seen["sessions"], seen["loads"]) == (2, [1], [1])


def test_the_predictor_comes_with_the_package_and_ray_does_not(run_python):
    script = """
        import sys, ophost
        print(ophost.ray.Predictor.__name__, "ray" in sys.modules)
    """
    assert run_python(script) == "Predictor False\n"
