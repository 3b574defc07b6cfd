"""`ophost inspect`, on plugins that load, plugins that do not, and models."""

import json
import shutil

import pytest

pytestmark = pytest.mark.sanitized

ELF_MACHINE_OFFSET = 18
ELF_MACHINE_S390 = 22


def test_a_plugin_shows_its_ops(cli, halve):
    assert cli("inspect", halve.name, cwd=halve.parent).stdout == (
        f"plugin {halve}\n"
        'domain "example", version 1\n\n'
        "Halve(x: float32[*S]) -> (y: float32[*S])\n"
        "    Divides each element by two.\n"
        "    [since 1, gradient HalveGrad]\n\n"
        "HalveGrad(y_grad: float32[*S]) -> (x_grad: float32[*S])\n"
        "    The gradient of Halve, which is halving too.\n"
        "    [since 1]\n"
    )


def test_a_plugin_as_json_has_resource_types_and_traits(cli, counter):
    plugin = json.loads(cli("inspect", counter, "--json").stdout)
    assert plugin["resource_types"] == [
        {"name": "counter.Counter", "version": 1, "thread_safe": False}
    ]
    traits = {op["name"]: op["traits"] for op in plugin["ops"]}
    assert "loads a resource" in traits["Counter"]
    assert traits["Increment"] == ["effect"]


def test_a_domain_is_searched_for_even_beside_a_folder_of_its_name(cli, prefix, tmp_path):
    (tmp_path / "fst").mkdir()
    shown = cli("inspect", "fst", cwd=tmp_path).stdout
    assert shown.startswith(f"plugin {prefix}/lib/ophost/plugins/fst.so\n")
    assert "resource type fst.Fst" in shown


def test_a_plugin_of_any_name_is_known_by_its_contents(cli, halve, tmp_path):
    shutil.copy(halve, tmp_path / "halve.so.1")
    assert "Halve(" in cli("inspect", "halve.so.1", cwd=tmp_path).stdout


TWO_COPIES = "g (float[N, 3, ?] x) => (float[] z) { y = probe.Copy(x) z = probe.Copy(y) }"


def test_a_model_shows_inferred_types_and_plugins(cli, probe_model, probe):
    assert cli("inspect", *probe_model(TWO_COPIES)).stdout == (
        'model "g", 2 nodes\n\n'
        "inputs\n  x: float32[N, 3, ?]\n\n"
        "outputs\n  z: float32[N, 3, ?]\n\n"
        "other values\n  y: float32[N, 3, ?]\n\n"
        f'plugins\n  domain "probe": {probe}\n'
    )


def test_a_model_as_json(cli, probe_model, probe):
    model = json.loads(cli("inspect", *probe_model(TWO_COPIES), "--json").stdout)
    assert [(value["dtype"], value["shape"]) for value in model["outputs"]] == [
        ("float32", ["N", 3, None])
    ]
    assert [(node["inputs"], node["outputs"]) for node in model["nodes"]] == [
        (["x"], ["y"]),
        (["y"], ["z"]),
    ]
    assert model["plugins"] == [{"domain": "probe", "path": str(probe)}]


def test_a_model_as_a_graph(cli, probe_model):
    lines = cli("inspect", *probe_model(TWO_COPIES), "--dot").stdout.splitlines()
    assert (lines[0], lines[-1]) == ("digraph model {", "}")
    assert r'  "value y" [shape=plaintext, label="y\nfloat32[N, 3, ?]"];' in lines
    assert [line.strip() for line in lines if "->" in line] == [
        '"value x" -> node0;',
        'node0 -> "value y";',
        '"value y" -> node1;',
        'node1 -> "value z";',
    ]


def test_a_value_that_a_body_reads_has_an_edge(cli, probe_model):
    graph = """g (bool c, float x, float v, float unread) => (float y) {
        y = If<then_branch = a () => (float t) { u = Neg(x) t = Add(u, x) },
               else_branch = b () => (float e) { e = Add(x, v) }>(c)
    }"""
    lines = cli("inspect", *probe_model(graph), "--dot").stdout.splitlines()
    assert sorted(line.strip() for line in lines if "-> node" in line) == [
        '"value c" -> node0;',
        '"value v" -> node0 [style=dashed];',
        '"value x" -> node0 [style=dashed];',
    ]


def test_a_model_whose_plugin_is_absent_names_the_op(cli, examples):
    assert "example.Halve" in cli("inspect", examples / "halve.onnxtxt", status=1).stderr


@pytest.fixture(scope="module")
def broken(tmp_path_factory, compile_plugin, examples, halve):
    """A folder of plugins that cannot load."""
    folder = tmp_path_factory.mktemp("plugins")
    whole = halve.read_bytes()
    (folder / "cut.so").write_bytes(whole[: len(whole) // 2])
    (folder / "text.so").write_text("This is text, and longer than the header of a library.\n" * 2)
    foreign = bytearray(whole)
    foreign[ELF_MACHINE_OFFSET] = ELF_MACHINE_S390
    (folder / "foreign.so").write_bytes(foreign)

    (folder / "plain.c").write_text("int answer(void) { return 42; }\n")
    shutil.copy(compile_plugin(folder / "plain.c"), folder)
    needed = compile_plugin(folder / "plain.c", "-Wl,-soname,libgone.so")
    shutil.copy(
        compile_plugin(examples / "halve.c", "-Wl,--no-as-needed", needed), folder / "needy.so"
    )
    return folder


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent.so", "No such file"),
        ("cut.so", "truncated"),
        ("text.so", "not an ELF"),
        ("foreign.so", "architecture"),
        ("plain.so", "oph_plugin_entry"),
        ("needy.so", "libgone.so"),
    ],
)
def test_a_plugin_that_cannot_load_names_the_cause(cli, broken, examples, name, cause):
    for command in (["inspect"], ["run", examples / "halve.onnxtxt", "-p"]):
        (line,) = cli(*command, broken / name, status=1).stderr.splitlines()
        assert name in line
        assert cause in line
