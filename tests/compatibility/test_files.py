"""What release 1.0 saved opens whole. These files never change."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from ophost import crosstalk

from .interfaces import FILES, frozen_plugin

MODELS = ["control", "devices", "external", "fst", "gradient", "layers", "text"]
VERSION1_DIGEST = "c2050a42c84667d1578705adeb0d963cf4ce0e3de93e6d3b76c180761065d60d"


def test_what_release_1_left_is_untouched():
    """A break could otherwise be hidden by editing these headers and files to match it."""
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, FILES.parent.rglob("*"))):
        digest.update(f"{path.relative_to(FILES.parent)}\0{path.stat().st_size}\0".encode())
        digest.update(path.read_bytes())
    assert digest.hexdigest() == VERSION1_DIGEST, f"now {digest.hexdigest()}; restore version1"


def expected_of(name):
    return json.loads((FILES / name / "expected.json").read_text())


@pytest.fixture
def run(cli, build_dir, tmp_path):
    """Runs a copy of a saved model, since its files must be found wherever it is."""

    def run_model(name, *options):
        folder, expected = shutil.copytree(FILES / name, tmp_path / name), expected_of(name)
        inputs = [f"--input={key}={json.dumps(value)}" for key, value in expected["inputs"].items()]
        words = [folder / expected["model"], "-p", frozen_plugin(build_dir), *inputs, *options]
        return json.loads(cli("run", *words, "--json").stdout)

    return run_model


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_same_outputs(run, name):
    outputs, expected = run(name), expected_of(name)["outputs"]
    assert list(outputs) == list(expected)
    for key, want in expected.items():
        got = outputs[key]
        assert (got["dtype"], got["shape"]) == (want["dtype"], want["shape"])
        if want["dtype"] == "float32":
            np.testing.assert_allclose(got["data"], want["data"], rtol=1e-5, atol=1e-6)
        else:
            assert got["data"] == want["data"]


@pytest.mark.parametrize(("name", "count"), [("layers", 5), ("external", 1), ("gradient", 1)])
def test_parameters_come_back_as_parameters(run, tmp_path, name, count):
    run(name, "--watch", tmp_path / "watch")
    values = json.loads((tmp_path / "watch/watch.json").read_text())["values"]
    assert [value["kind"] for value in values].count("parameter") == count


def test_nodes_keep_their_devices(cli, build_dir):
    words = [FILES / "devices/model.onnx", "-p", frozen_plugin(build_dir), "--json"]
    steps = json.loads(cli("inspect", *words).stdout)["steps"]
    assert [step["device"] for step in steps if step["op"] == "Scale"] == ["heap:1", "heap:0"]


def test_a_watch_folder_pairs_with_a_new_run(cli, run, tmp_path):
    run("control", "--watch", tmp_path / "watch")
    report = json.loads(cli("compare", FILES / "watch", tmp_path / "watch", "--json").stdout)
    listed = json.loads((FILES / "watch/watch.json").read_text())["values"]
    keys = ("name", "kind", "node", "domain", "op", "body")
    assert [[value.get(key) for key in keys] for value in report["values"]] == [
        [value.get(key) for key in keys] for value in listed
    ]
    assert {value["result"] for value in report["values"]} == {"close"}


def test_a_watch_folder_of_a_later_format_is_refused(cli, tmp_path):
    index = shutil.copytree(FILES / "watch", tmp_path / "watch") / "watch.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"version": 1000}))
    message = cli("compare", index.parent, FILES / "watch", status=1).stderr
    assert "watch.json: it has version 1000, and needs a newer ophost" in message


def test_a_crosstalk_folder_loads():
    talk = crosstalk.Crosstalk()
    talk.set_workdir(FILES / "crosstalk")
    numbers = [0, 1, 2, 3]
    assert talk.load_raw_value("layer/array").tolist() == [[0, 1], [2, 3]]
    assert [each.tolist() for each in talk.load_raw_value("sequences")] == [[0], [1, 2, 3]]
    assert talk.load_raw_value("words")["cat"].tolist() == numbers
    convolution, lstm = map(talk.load_raw_value, ("convolution", "lstm"))
    assert isinstance(convolution, crosstalk.Conv2DArgs) and isinstance(lstm, crosstalk.RnnArgs)
    assert (convolution.W.tolist(), convolution.b.tolist()) == ([[[0, 1], [2, 3]]], [0])
    assert (lstm.fw_W.tolist(), lstm.fw_b.tolist(), lstm.bw_W) == ([numbers], numbers, None)
    talk.next_pass()
    assert talk.load_raw_value("layer/array").dtype == np.float32
