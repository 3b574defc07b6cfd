"""`ophost run PLUGIN:OP`, which needs no model."""

import json
import shutil

import numpy as np
import pytest

pytestmark = pytest.mark.sanitized


@pytest.fixture(scope="module")
def shapes(compile_plugin, root):
    return compile_plugin(root / "tests/tools/signatures.c")


@pytest.fixture
def run(cli, shapes, tmp_path):
    """Runs an op of signatures.c, and gives each output as its type and its elements."""

    def run(op, *options):
        result = cli("run", f"{shapes}:{op}", *options, "--json", cwd=tmp_path)
        outputs = json.loads(result.stdout).items()
        return {name: (output["dtype"], output["data"]) for name, output in outputs}

    return run


@pytest.mark.parametrize("op", ["Halve", "example.Halve"])
def test_an_op_runs_by_either_name(cli, halve, op):
    assert cli("run", f"{halve}:{op}", "-i", "x=[1, 3]").stdout == "y: float32[2] = [0.5, 1.5]\n"


def test_a_domain_names_the_plugin_and_a_path_starts_at_the_current_folder(cli, root):
    options = ["--attr", "filename=lexicon.txt", "--attr", "isymbols=phones.txt"]
    options += ["--attr", "osymbols=words.txt", "-i", "states=[2]", "-i", "inputs=[3]", "--json"]
    example = root / "plugins/fst/example"
    direct = json.loads(cli("run", "fst:OpenFstTransition", *options, cwd=example).stdout)
    phone = dict(reversed(line.split()) for line in (example / "phones.txt").open())["3"]
    feeds = ["-i", "states=[2]", "-i", f'phones=["{phone}"]', "--json"]
    modelled = json.loads(cli("run", example / "step.onnxtxt", *feeds).stdout)
    assert list(direct.values())[:2] == list(modelled.values())[:2]


def test_a_colon_may_be_part_of_a_path(cli, examples, halve, tmp_path):
    (tmp_path / "a:b").mkdir()
    plugin = shutil.copy(halve, tmp_path / "a:b")
    model = shutil.copy(examples / "halve.onnxtxt", tmp_path / "12:30.onnxtxt")
    assert "[1.5]" in cli("run", f"{plugin}:Halve", "-i", "x=[3]").stdout
    assert "[1.5]" in cli("run", model, "-p", plugin, "-i", "x=[3]").stdout


@pytest.mark.parametrize(
    ("pair", "shown"),
    [
        ("i=-3", "i -3"),
        ("f=0.5", "f 0.5"),
        ("f=2", "f 2"),
        ("s=a=b c", "s a=b c"),
        ("s=", "s "),
        ("s=[1]", "s [1]"),
        ("p=/x/y", "p /x/y"),
        ("is=[1, 2]", "is 1 2"),
        ("is=[]", "is"),
        ("fs=[1, 0.25]", "fs 1 0.25"),
        ('ss=["a", "b"]', "ss a b"),
        ("t=[[1, 2]]", "t int64 [1, 2]"),
        ("t=t.npy", "t float64 [3]"),
        ("Show.i=4", "i 4"),
    ],
)
def test_each_kind_of_attribute_reaches_the_kernel(run, tmp_path, pair, shown):
    np.save(tmp_path / "t.npy", np.zeros(3))
    assert run("Show", "--attr", pair) == {"text": ("string", shown)}


@pytest.mark.parametrize(
    ("op", "first", "second", "dtype"),
    [
        ("Second", "[1]", "[2]", "int64"),
        ("Second", "[0.5]", "[2]", "float32"),
        ("Second", "[1]", "[2.0]", "float32"),
        ("Second", "[1e300]", "[2]", "float64"),
        ("Second", "[]", "[2]", "int64"),
        ("Second", "[18446744073709551615]", "[2]", "uint64"),
        ("Second", "small.npy", "[2]", "int8"),
        ("Second", "[2]", "small.npy", "int8"),
        ("SecondFloat", "[1]", "[2]", "float32"),
    ],
)
def test_literals_take_a_type_that_suits_all_of_its_inputs(run, tmp_path, op, first, second, dtype):
    np.save(tmp_path / "small.npy", np.array([2], "int8"))
    assert run(op, "-i", f"b={second}", "-i", f"a={first}") == {"b": (dtype, [2])}


def test_an_archive_feeds_an_op(run, tmp_path):
    np.savez(tmp_path / "inputs.npz", a=np.ones(1, "int16"), b=np.array([2], "int16"))
    assert run("Second", "-i", "inputs.npz") == {"b": ("int16", [2])}


def test_a_variadic_input_is_repeated_and_each_has_its_own_type(run):
    outputs = run("Forward", "-i", "xs=[1]", "-i", "xs=0.5", "-i", "xs=true")
    assert outputs == {"ys.0": ("int64", [1]), "ys.1": ("float32", 0.5), "ys.2": ("bool", True)}


def test_optional_inputs_may_be_left_out_and_optional_outputs_fetched(run):
    assert run("Given", "-i", "b=1") == {"mask": ("int64", 2)}
    assert run("Given", "-i", "a=1", "--fetch", "extra") == {"extra": ("int64", 7)}


def test_the_newest_version_runs(run):
    assert run("Version") == {"version": ("int64", 2)}


@pytest.mark.parametrize(
    ("pairs", "numbers"),
    [
        ([], [1, 1, -1]),
        (["number=5"], [5, 5, 5]),
        (["left.number=5"], [5, 1, -1]),
        (["right.tenths=70", "spare.number=3"], [1, 7, 3]),
        (["LoadTenths.tenths=20"], [2, 2, 2]),
    ],
)
def test_a_resource_comes_from_the_loading_op_that_takes_the_attributes(run, pairs, numbers):
    options = [word for pair in pairs for word in ("--attr", pair)]
    assert run("Read", *options) == {"numbers": ("int64", numbers)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("Secnod", 'no op "Secnod" (did you mean "Second"?)'),
        ("Nothing", '"ophost inspect" lists'),
        ("Second -i a=1", "-i b=VALUE is missing for Second(a: "),
        ("Second -i c=1", 'no input "c"; it takes "a", "b"'),
        ("Second -i a=1 -i a=2", '"a" is given twice'),
        ("Second -i a=1 -i b=missing.txt", 'input "b": '),
        ('Second -i a=1 -i b="x"', 'input "b": expected int64, but got a string'),
        ("Show --attr j=1", 'no attribute "j" in Show<i?: int'),
        ("Show --attr i=0.5", 'attribute "i": 0.5 is not a whole number'),
        ("Show --attr i=[1]", "expected one number"),
        ("Show --attr is=1", "expected one list"),
        ("Show --attr i=1 --attr i=2", '"i" is given twice'),
        ("Read -i left=1", "a handle cannot be written down"),
        ("Read --attr size=1", ", or in Load<number"),
        ("Borrow", "resource<other.Thing>, which no loading op here makes"),
    ],
)
def test_a_mistake_exits_1_and_is_named(cli, shapes, arguments, message):
    op, *options = arguments.split()
    assert message in cli("run", f"{shapes}:{op}", *options, status=1).stderr
