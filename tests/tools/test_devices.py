"""Devices in `ophost run`, `inspect` and `check`, on the mock ones."""

import json

import onnx
import pytest

MODEL = """<ir_version: 10, opset_import: ["" : 21]>
g (float[N] x) => (float[N] y) <int64 axis = {0}> {
    a = Relu(x)
    b = CumSum(a, axis)
    y = Add(a, b)
}"""


@pytest.fixture
def model(tmp_path):
    def write(**devices):
        """Places the nodes whose outputs are named."""
        parsed = onnx.parser.parse_model(MODEL)
        for node in parsed.graph.node:
            if node.output[0] in devices:
                node.metadata_props.add(key="ophost.device", value=devices[node.output[0]])
        onnx.save(parsed, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write


@pytest.mark.sanitized
def test_a_run_on_a_device_has_its_copies_in_the_profile(cli, model, mock_plugin, tmp_path):
    options = ["-p", mock_plugin, "--device", "mock:2", "--profile", tmp_path / "trace.json"]
    result = cli("run", model(), "-i", "x=[1, -2, 3]", *options)
    assert result.stdout == "y: float32[3] = [2.0, 1.0, 7.0]\n"
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(event["name"], event["cat"], event["args"]) for event in events[:2]] == [
        ("x", "Copy", {"device": "mock:2", "source_device": "cpu"}),
        ("a", "Relu", {"device": "mock:2"}),
    ]
    rows = {tuple(line.split(maxsplit=3)[2:]) for line in result.stderr.splitlines()[1:]}
    assert rows == {
        ("2", "copy from cpu to mock:2"),
        ("2", "copy from mock:2 to cpu"),
        ("1", "Relu on mock:2"),
        ("1", "CumSum"),
        ("1", "Add on mock:2"),
    }


@pytest.mark.sanitized
def test_inspect_shows_each_placement_and_copy(cli, model, mock_plugin):
    shown = cli("inspect", model(y="mock:1"), "-p", mock_plugin, "--device", "mock").stdout
    assert shown.endswith(
        "\nsteps\n"
        "  copy x from cpu to mock:0\n"
        "  a: Relu on mock:0\n"
        "  copy a from mock:0 to cpu\n"
        "  b: CumSum on cpu\n"
        "  copy a from mock:0 to mock:1\n"
        "  copy b from cpu to mock:1\n"
        "  y: Add on mock:1\n"
        "  copy y from mock:1 to cpu\n"
    )
    assert "  y: Add on mock:1\n" in cli("inspect", model(y="mock:1"), "-p", mock_plugin).stdout
    assert "steps" not in cli("inspect", model()).stdout
    listed = json.loads(cli("inspect", model(y="mock:1"), "-p", mock_plugin, "--json").stdout)
    assert [node["device"] for node in listed["nodes"]] == ["", "", "mock:1"]
    last = listed["steps"][-1]
    assert (last["node"], last["source_device"], last["device"]) == ("y", "mock:1", "cpu")


@pytest.mark.sanitized
def test_a_model_for_devices_that_are_missing_can_still_be_inspected(cli, model):
    result = cli("inspect", model(a="absent:1"), "--json")
    assert "cannot run here: " in result.stderr and 'no device "absent:1"' in result.stderr
    assert json.loads(result.stdout)["steps"] is None


@pytest.mark.sanitized
@pytest.mark.parametrize("command", [["inspect"], ["run", "-i", "x=[1]"]], ids=lambda it: it[0])
def test_a_missing_device_or_kernel_is_an_error(cli, model, mock_plugin, command):
    options = [*command[1:], "-p", mock_plugin, "--device"]
    missing = cli(command[0], model(), *options, "mock:3", status=1)
    assert "the devices are cpu, mock:0, mock:1, mock:2" in missing.stderr
    no_kernel = cli(command[0], model(b="mock:0"), *options, "cpu", status=1)
    assert "has no mock kernel for float32" in no_kernel.stderr
    assert missing.stdout == no_kernel.stdout == ""


def test_inspect_shows_a_plugins_devices_and_kernels(cli, mock_plugin):
    shown = cli("inspect", mock_plugin).stdout.splitlines()
    assert {"devices of the kind mock: 3", "kernel of Softmax-13 on mock, for float32"} < {*shown}
    listed = json.loads(cli("inspect", mock_plugin, "--json").stdout)
    assert listed["devices"] == [{"name": "mock", "count": 3, "problem": None}]
    assert "needs a model" in cli("inspect", mock_plugin, "--device", "mock", status=2).stderr


def device_checks(cli, *arguments, status=0):
    report = json.loads(cli("check", "--json", "--timeout", 60, *arguments, status=status).stdout)
    rows = [row for row in report["checks"] if row["check"] == "devices"]
    return {row["subject"]: (row["result"], row["message"]) for row in rows}


def test_check_finds_the_kernel_that_differs_from_the_cpus(cli, mock_plugin):
    found = device_checks(cli, mock_plugin.with_name("wrong_on_device.so"), status=1)
    assert {op: result for op, (result, _) in found.items()} == {
        "twin.Right": "passed",
        "twin.Wrong": "failed",
        "twin.OtherType": "not_checked",
        "twin.Elsewhere": "not_checked",
    }
    assert 'differ between cpu and mock:0: element 1024 of "y"' in found["twin.Wrong"][1]
    assert 'no device "absent:0"' in found["twin.Elsewhere"][1]


@pytest.mark.parametrize(
    ("op", "subjects"),
    [
        ("Softmax", {"Softmax-1", "Softmax-11", "Softmax-13"}),
        ("OpenFstTransition", {"fst.OpenFstTransition"}),
    ],
)
def test_check_compares_kernels_for_the_ops_of_other_plugins(cli, mock_plugin, op, subjects):
    found = device_checks(cli, mock_plugin, "-p", "std", "-p", "fst", "--op", op, "--strict")
    assert set(found) == subjects
