"""In ONNX Runtime a model means what it does in the host: its versions, its order and its names."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.defs
import onnx.parser
import onnxruntime
import ophost
import ophost.onnxruntime as bridge
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state

LEVELS = onnxruntime.GraphOptimizationLevel
HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1, "ordered": {}, "namesakes": 1]>\n'


@pytest.fixture(scope="module")
def ordered_so(compile_plugin):
    return compile_plugin(Path(__file__).with_name("ordered.c"))


def serialize(text, version=5):
    return onnx.parser.parse_model(HEADER.format(version) + text).SerializeToString()


def make_options(**entries):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    for key, value in entries.items():
        options.add_session_config_entry(f"ophost.{key}", str(value))
    return options


def registered(plugin, **entries):
    options = make_options(**entries)
    bridge.register(options, plugin)
    return options


def registered_as_from_c(plugin, **entries):
    """The bridge is then told nothing of the model."""
    options = make_options(plugin=f"{plugin.parent}/./{plugin.name}", **entries)
    options.register_custom_ops_library(bridge.get_library_path())
    return options


def run(model, options, **feeds):
    results = onnxruntime.InferenceSession(model, options).run(None, feeds)
    return [result.item() for result in results]


# ---- Versions ----

VERSION = "g () => (int64[1] y) { y = ordered.Version() }"


def test_each_model_gets_the_version_that_it_imports(ordered_so, tmp_path):
    options, path = registered(ordered_so), tmp_path / "model.onnx"
    for imported, since in (5, 4), (1, 1), (3, 3), (2, 1), (4, 4):
        path.write_bytes(serialize(VERSION, imported))
        assert run(path, options) == run(path.read_bytes(), options) == [since]
    session = onnxruntime.InferenceSession(serialize(VERSION, 2), options)
    session.set_providers(["CPUExecutionProvider"])  # which makes the session again
    assert session.run(None, {})[0] == 1


def test_threads_that_share_options_get_their_own_versions(ordered_so):
    options, imports = registered(ordered_so), [1, 3, 4] * 8
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda version: run(serialize(VERSION, version), options)[0], imports)
    assert list(results) == imports


def test_each_version_has_its_own_signature(ordered_so):
    options = registered(ordered_so)
    old = "g (float[1] x) => (int64[1] y) { y = ordered.Version(x) }"
    new = "g () => (int64[1] y, float[1] z) { y, z = ordered.Version() }"
    assert run(serialize(old, 2), options, x=np.ones(1, np.float32)) == [1]
    assert run(serialize(new, 4), options) == [4, 0.5]


def test_a_version_that_the_plugin_lacks_is_refused(ordered_so):
    options = registered(ordered_so)
    with pytest.raises(ophost.Error, match='version 6 of domain "ordered", but .* up to 5'):
        run(serialize(VERSION, 6), options)
    with pytest.raises(Exception, match="ordered:Late.* is not a registered"):
        run(serialize("g () => (int64[1] y) { y = ordered.Late() }", 2), options)
    mixed = """g () => (int64[1] y) { y = local.F() }
        <domain: "local", opset_import: ["ordered": 1]> F () => (y) { y = ordered.Version() }"""
    with pytest.raises(ophost.Error, match="version 5 .* but also version 1"):
        run(serialize(mixed), options)
    unused = "g () => (int64[1] y) { y = Constant<value = int64[1] {7}>() }"
    assert run(serialize(unused, 6), options) == [7]


def test_other_callers_name_the_version_or_get_only_the_newest(ordered_so):
    assert run(serialize(VERSION, 4), registered_as_from_c(ordered_so)) == [4]
    with pytest.raises(Exception, match="ordered:Version.* is not a registered"):
        run(serialize(VERSION, 3), registered_as_from_c(ordered_so))
    named = registered_as_from_c(ordered_so, **{"version.ordered": 3})
    assert run(serialize(VERSION, 3), named) == [3]
    with pytest.raises(Exception, match='ophost.version.ordered must be a version, not "new"'):
        registered_as_from_c(ordered_so, **{"version.ordered": "new"})


def test_what_is_no_model_gets_onnxruntimes_own_error(ordered_so, tmp_path):
    whole, options = serialize(VERSION), registered(ordered_so)
    (tmp_path / "empty.onnx").touch()
    for model in whole[:-3], whole[:20], b"\xff" * 20, tmp_path / "empty.onnx", tmp_path / "none":
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            onnxruntime.InferenceSession(model, options)


# ---- Order ----

FUNCTIONS = """
    <domain: "local", opset_import: ["ordered": 5]>
    Write (h) => (y) { y = ordered.Append<digit = 1>(h) }
    <domain: "local", opset_import: ["": 21]> Flip (x) => (y) { y = Neg(x) }"""


def in_loop(name, nodes):
    return f"""{name} = Loop<body = b (int64 i, bool go, int64[1] last) => (bool on, int64[1] y) {{
        on = Identity(go) {nodes} }}>(two, , zero)"""


def in_branches(name, first, second):
    return f"""{name} = If<then_branch = t () => (int64[1] p) {{ p = {first} }},
        else_branch = e () => (int64[1] q) {{ q = {second} }}>(yes)"""


def model_of(nodes, outputs="ab"):
    declared = ", ".join(f"int64[1] {name}" for name in outputs)
    return serialize(f"""g () => ({declared})
        <int64 two = {{2}}, int64[1] zero = {{0}}, bool yes = {{1}}>
        {{ h = ordered.Digits() {nodes} }} {FUNCTIONS}""")


WRITE, READ = "ordered.Append<digit = 1>(h)", "ordered.Read(h)"
LOOP = in_loop("a", f"y = {WRITE}")


@pytest.mark.parametrize("mode", ["ORT_SEQUENTIAL", "ORT_PARALLEL"])
def test_random_models_give_the_hosts_results(ordered_so, mode):
    host, generator = ophost.Host(), random.Random(0)
    host.load_op_library(ordered_so)
    options = registered(ordered_so)
    options.execution_mode = getattr(onnxruntime.ExecutionMode, mode)
    for _ in range(20):
        nodes, names = "g = ordered.Digits()", [f"v{index}" for index in range(7)]
        for index, name in enumerate(names):
            op = generator.choice([f"Append<digit = {index + 1}>", "Append<digit = 9>", "Read"])
            after = generator.choice(["zero", *names[:index]])
            nodes += f" n{name} = Neg({after})"
            nodes += f" {name} = ordered.{op}({generator.choice('gh')}, n{name})"
        model = model_of(nodes, generator.sample(names, 3))
        with ophost.Session(model, host=host) as session:
            assert run(model, options) == [y.item() for y in session.run().values()]
    assert options.execution_order == onnxruntime.ExecutionOrder.DEFAULT


@pytest.mark.parametrize(
    "nodes, results",
    [
        (f"a = {WRITE} b = {WRITE}", [1, 11]),
        (f"unused = {WRITE} a = {READ} b = {READ}", [1, 1]),
        (f"y = {WRITE} a = Shape(y) b = ordered.Read(h, a)", [1, 1]),
        (f"{LOOP} b = ordered.Read(h, a)", [11, 11]),
        (f"{LOOP} g = ordered.Digits() b = ordered.Read(g)", [11, 0]),
        (f"{in_branches('a', WRITE, READ)} b = ordered.Read(h, a)", [1, 1]),
        (f"b = {WRITE} {in_loop('a', 'y = ordered.Read(h, b)')}", [1, 1]),
        ("a = local.Write(h) n = Neg(a) b = ordered.Read(h, n)", [1, 1]),
        (f"{in_loop('a', f'y = {READ}')} b = {READ}", [0, 0]),
    ],
)
def test_effects_are_kept_and_come_in_order(ordered_so, nodes, results):
    options = registered(ordered_so)
    assert run(model_of(nodes), options) == results
    assert options.graph_optimization_level == LEVELS.ORT_ENABLE_ALL


def test_effects_on_no_resource_come_in_order(ordered_so):
    a, b = run(model_of("a = ordered.Tick() b = ordered.Tick()"), registered(ordered_so))
    assert b == a + 1
    with pytest.raises(ophost.Error, match="would drop the effect of ordered.Silent"):
        model = onnx.load_from_string(model_of("a = ordered.Tick()", "a"))
        model.graph.node.add(domain="ordered", op_type="Silent")
        run(model.SerializeToString(), registered(ordered_so))


@pytest.mark.parametrize(
    "nodes",
    [
        f"{LOOP} b = {READ}",
        f"b = {READ} {LOOP}",
        f"{LOOP} {in_loop('b', f'y = {READ}')}",
        f"{in_loop('a', f'x = {WRITE} y = {READ}')} b = Neg(a)",
        f"{in_branches('a', READ, WRITE)} b = {READ}",
        f"a = local.Write(h) b = {READ}",
        "a = local.Write(h) n = CastLike(zero, a) b = ordered.Read(h, n)",
        """f = ordered.Digits<shared_name = "n">() g = ordered.Digits<shared_name = "n">()
           a = local.Write(f) b = ordered.Read(g)""",
    ],
)
def test_what_no_value_orders_in_a_body_or_function_is_refused(ordered_so, nodes):
    with pytest.raises(ophost.Error, match="may run ordered.(Read|Append) before ordered."):
        run(model_of(nodes), registered(ordered_so))


def test_a_node_that_an_inlined_function_holds_back_is_caught(ordered_so):
    nodes = f"late = local.Flip(zero) a = ordered.Append<digit = 1>(h, late) b = {READ}"
    with pytest.raises(Exception, match="ran ordered.Read before ordered.Append"):
        run(model_of(nodes), registered(ordered_so))


def test_other_callers_get_an_error_in_every_run_that_is_out_of_order(ordered_so):
    options = registered_as_from_c(ordered_so)
    session = onnxruntime.InferenceSession(model_of(f"a = {WRITE} b = {READ}"), options)
    for _ in range(2):
        with pytest.raises(Exception, match="ran ordered.Read before ordered.Append"):
            session.run(None, {})
    with pytest.raises(Exception, match="ran ordered.Tick before ordered.Tick"):
        run(model_of("a = ordered.Tick() b = ordered.Tick()"), options)
    assert run(model_of(f"a = {WRITE} n = Neg(a) b = ordered.Read(h, n)"), options) == [1, 1]
    assert run(model_of(f"g = ordered.Digits() a = {WRITE} b = ordered.Read(g)"), options) == [1, 0]
    assert run(model_of(f"a = {READ} b = {READ}"), options) == [0, 0]
    vouched = registered_as_from_c(ordered_so, ordered=1)
    assert run(model_of(f"{LOOP} b = ordered.Read(h, a)"), vouched) == [11, 11]


# ---- Names ----

NAMES = sorted(
    {schema.name for schema in onnxruntime_pybind11_state.get_all_operator_schema()}
    | {schema.name for schema in onnx.defs.get_all_schemas_with_history()}
)
RESERVED = ["Add", "Cast", "Constant", "Div", "Gather", "Mul", "Sub"]  # to an op with one input


@pytest.fixture(scope="module")
def namesakes_so(compile_plugin, tmp_path_factory):
    """It has an op that adds one for each name of ONNX's and ONNX Runtime's."""
    source = tmp_path_factory.mktemp("namesakes") / "namesakes.c"
    ops = ", ".join(f"OP({name})" for name in [*NAMES, "Unheard"])
    source.write_text(f"""#include <ophost/plugin.h>
        static oph_code add_one(oph_call *call) {{
            *oph_f32(oph_output(call, 0)) = *oph_f32(oph_input(call, 0)) + 1;
            return OPH_OK;
        }}
        #define OP(name) &(const oph_op){{.size = sizeof(oph_op), .compute = add_one, \\
            .signature = #name "(x: float32[1]) -> (y: float32[1])"}}
        static const oph_op *const ops[] = {{{ops}, 0}};
        static const oph_plugin plugin = {{
            .size = sizeof plugin, .domain = "namesakes", .ops = ops}};
        const oph_plugin *oph_plugin_entry(const oph_api *api) {{ return &plugin; }}""")
    return compile_plugin(source)


def twice_each(names):
    """A chain, in which each op comes twice in a row and once on a constant."""
    nodes = "".join(
        f"""a{at} = namesakes.{name}(x{at}) b{at} = namesakes.{name}(a{at})
        c{at} = namesakes.{name}(zero) x{at + 1} = Add(b{at}, c{at})\n"""
        for at, name in enumerate(names)
    )
    return serialize(
        f"g (float[1] x0) => (float[1] x{len(names)}) <float[1] zero = {{0}}> {{ {nodes} }}"
    )


@pytest.mark.parametrize("make", [registered, registered_as_from_c])
def test_an_op_with_the_name_of_one_of_onnxruntimes_runs_as_itself(namesakes_so, make):
    names = [name for name in NAMES if name not in RESERVED]
    model, x = twice_each(names), np.zeros(1, np.float32)
    assert run(model, make(namesakes_so), x0=x) == [3 * len(names)]


def test_the_bridge_knows_every_name(root):
    words = (root / "host/bridges/onnxruntime/names.c").read_text().replace('"', " ").split()
    assert set(NAMES) <= set(words)


@pytest.mark.parametrize("name", RESERVED)
def test_a_name_that_cannot_be_told_apart_is_refused(namesakes_so, name):
    with pytest.raises(ophost.Error, match=f"would take namesakes.{name} for its own {name}"):
        run(twice_each([name]), registered(namesakes_so))
    with pytest.raises(Exception, match=name):
        run(twice_each([name]), registered_as_from_c(namesakes_so))


def test_only_a_model_with_such_an_op_goes_without_optimizations(namesakes_so):
    options = registered(namesakes_so)
    for name, level in ("Relu", LEVELS.ORT_DISABLE_ALL), ("Unheard", LEVELS.ORT_ENABLE_ALL):
        session = onnxruntime.InferenceSession(twice_each([name]), options)
        assert session.get_session_options().graph_optimization_level == level


def test_an_op_with_as_many_inputs_as_its_namesake_is_not_taken_for_it(compile_plugin, tmp_path):
    """ONNX Runtime would work out that the shape is 2 * 1, and drop a product with one."""
    source = tmp_path / "product.c"
    source.write_text("""#include <ophost/plugin.h>
        static oph_code sum(oph_call *call) {
            *oph_i64(oph_output(call, 0)) =
                *oph_i64(oph_input(call, 0)) + *oph_i64(oph_input(call, 1));
            return OPH_OK;
        }
        static const oph_op op = {.size = sizeof op, .compute = sum,
            .signature = "Mul(a: int64[1], b: int64[1]) -> (c: int64[1])"};
        OPH_PLUGIN("local", &op)""")
    model = serialize("""g (float[2] x) => (int64 size) <int64[1] one = {1}> {
        shape = Shape(x) longer = local.Mul(shape, one)
        y = ConstantOfShape(longer) size = Size(y) }""")
    assert run(model, registered(compile_plugin(source)), x=np.ones(2, np.float32)) == [3]
