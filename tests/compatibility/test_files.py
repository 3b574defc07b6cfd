"""What each release saved opens whole. These files never change."""

import json
import shutil

import numpy as np
import pytest
from ophost import crosstalk

from .interfaces import fetch, serving
from .releases import HERE, RELEASES, digest_file, digest_of, frozen_plugin, plugin_options
from .saved_files import FRAMEWORK_STATES, STATES, run_states

FIRST_MODELS = ["control", "devices", "external", "fst", "gradient", "layers", "text"]
MODELS = {"version1": FIRST_MODELS, "version2": [*FIRST_MODELS, "additions", "nested", "search"]}


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def files(release):
    return HERE / release / "files"


def test_what_a_release_left_is_untouched(release):
    """A break could otherwise be hidden by editing these headers and files to match it."""
    assert digest_of(release) == digest_file(release).read_text().strip(), f"restore {release}"


def expected_of(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture
def run(cli, build_dir, tmp_path, release, files):
    """Runs a copy of a saved model, since its files must be found wherever it is."""

    def run_model(name, *options):
        folder, expected = shutil.copytree(files / name, tmp_path / name), expected_of(files / name)
        inputs = [f"--input={key}={json.dumps(value)}" for key, value in expected["inputs"].items()]
        words = [folder / expected["model"], *plugin_options(build_dir, release), *inputs, *options]
        return json.loads(cli("run", *words, "--json").stdout)

    return run_model


@pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release in RELEASES for name in MODELS[release]]
)
def test_a_model_gives_the_same_outputs(run, files, name):
    outputs, expected = run(name), expected_of(files / name)["outputs"]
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


def test_nodes_keep_their_devices(cli, build_dir, files):
    words = [files / "devices/model.onnx", "-p", frozen_plugin(build_dir), "--json"]
    steps = json.loads(cli("inspect", *words).stdout)["steps"]
    assert [step["device"] for step in steps if step["op"] == "Scale"] == ["heap:1", "heap:0"]


def test_a_watch_folder_pairs_with_a_new_run(cli, run, files, tmp_path):
    run("control", "--watch", tmp_path / "watch")
    report = json.loads(cli("compare", files / "watch", tmp_path / "watch", "--json").stdout)
    listed = json.loads((files / "watch/watch.json").read_text())["values"]
    keys = ("name", "kind", "node", "domain", "op", "body")
    assert [[value.get(key) for key in keys] for value in report["values"]] == [
        [value.get(key) for key in keys] for value in listed
    ]
    assert {value["result"] for value in report["values"]} == {"close"}


def test_a_watch_folder_of_a_later_format_is_refused(cli, files, tmp_path):
    index = shutil.copytree(files / "watch", tmp_path / "watch") / "watch.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"version": 1000}))
    message = cli("compare", index.parent, files / "watch", status=1).stderr
    assert "watch.json: it has version 1000, and needs a newer ophost" in message


def test_a_crosstalk_folder_loads(files):
    talk = crosstalk.Crosstalk()
    talk.set_workdir(files / "crosstalk")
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


# ---- Since release 1.1 ----

since_1_1 = pytest.mark.parametrize("release", list(RELEASES)[1:])


@since_1_1
@pytest.mark.parametrize(
    "name", [*STATES, *(pytest.param(name, marks=pytest.mark.full) for name in FRAMEWORK_STATES)]
)
def test_work_goes_on_from_a_saved_state(build_dir, release, files, tmp_path, name):
    folder = shutil.copytree(files / "states" / name, tmp_path / name)
    assert json.loads(run_states(build_dir, release, "load", folder)) == expected_of(folder) != {}


@since_1_1
def test_the_server_follows_stored_settings(build_dir, files):
    def infer(model, shape, **parameters):
        x = {"name": "x", "datatype": "FP32", "shape": shape, "data": [2] * shape[0]}
        body = json.dumps({"parameters": parameters, "inputs": [x]}).encode()
        (output,) = json.loads(fetch(f"{address}/v2/models/{model}/infer", body))["outputs"]
        return output["data"]

    def assert_holds(config, settings):
        for key, value in settings.items():
            if isinstance(value, dict):
                assert_holds(config[key], value)
            elif key != "state":
                assert config[key] == value

    models = [files / "served/batched", files / "served/total"]
    with serving(build_dir, *models) as address:
        for model in models:
            config = json.loads(fetch(f"{address}/v2/models/{model.name}/config"))
            assert_holds(config, json.loads((model / "serve.json").read_text()))
        assert infer("batched", [4, 1]) == [-2] * 4
        assert infer("total", [1], sequence_id=7, sequence_start=True) == [2]
        assert infer("total", [1], sequence_id=7, sequence_end=True) == [4]


@since_1_1
@pytest.mark.parametrize("check", ["histories", "threads"])
def test_the_checks_that_testing_h_names_still_run(cli, build_dir, release, check):
    """oph_assert_histories compiles these words into a plugin's tests."""
    assert f'"{check}"' in (HERE / release / "include/ophost/testing.h").read_text()
    words = ["check", "--strict", "--only", check, frozen_plugin(build_dir, release), "--json"]
    assert json.loads(cli(*words).stdout)["checks"]
