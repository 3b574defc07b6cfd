"""What we write passes ONNX's checker, and gives the expected results in ONNX Runtime."""

import os

import numpy as np
import onnx
import onnxruntime
import pytest

HEADER = '<opset_import: ["" : 18]>\n'
X = np.float32([1, -2])


def run(model, **inputs):
    onnx.checker.check_model(model, full_check=True)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return [y.tolist() for y in onnxruntime.InferenceSession(source).run(None, inputs)]


def test_nodes_are_sorted_and_bodies_get_names_of_their_own(host):
    graph = host.parse(
        HEADER
        + """ "" (bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = "" () => (float[2] x) { x = Neg(x_1)  x_1 = Abs(late) },
                   else_branch = "" () => (float[2] late) {}>
        late = Add(x, x)
    }"""
    )
    model = host.proto(graph)
    assert run(model, c=np.array(True), x=X) == [[-2, -4]]
    assert run(model, c=np.array(False), x=X) == [[2, -4]]


def test_open_types_and_versions_are_inferred(host, prefix):
    host.call("oph_host_load_plugin", host.host, next(prefix.rglob("std.so")), None)
    model = host.proto(host.parse("g (float[N, 2] x) => (y, int64[] s) {y = Neg(x) s = Shape(x)}"))
    onnx.checker.check_model(model, full_check=True)
    assert "=> (float[N,2] y, int64[2] s)" in onnx.printer.to_text(model)
    assert [entry.domain for entry in model.opset_import] == [""]


def test_a_handle_is_an_int64_scalar(host, prefix):
    host.call("oph_host_load_plugin", host.host, next(prefix.rglob("fst.so")), None)
    model = host.proto(host.parse('g () => (h) { h = fst.OpenFstLoad <filename = "a.fst"> () }'))
    onnx.checker.check_model(model)
    assert "=> (int64 h)" in onnx.printer.to_text(model)
    assert model.graph.node[0].attribute[0].s == b"a.fst"


def test_a_rank_that_only_a_missing_plugin_knows_stays_open(host):
    model = host.proto(host.parse(HEADER + "g (float[] x) => (float[] y) { y = Neg(x) }"))
    assert "(float[] x) => (float[] y)" in onnx.printer.to_text(model)


def test_an_open_rank_fails_the_checker_but_runs(host):
    model = host.proto(host.parse(HEADER + "g (float[] x) => (float[] y) { y = Neg(x) }"))
    with pytest.raises(onnx.checker.ValidationError, match="'shape' of 'type' is required"):
        onnx.checker.check_model(model)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert session.run(None, {"x": X})[0].tolist() == [-1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g (float x) => (y) { y = Neg(x) }", "Neg"),
        ("g (x) => (x) {}", 'needs the type of input "x"'),
        ("g () => (float y) { y = Neg(z) }", '"z" is not an input'),
        ("g () => (float y) { y = Neg(z) z = Neg(y) }", "cycle"),
        ("g (float x) => (float x) { x = Constant() }", '"x" is defined twice'),
    ],
)
def test_a_graph_that_cannot_be_valid_leaves_no_file(host, tmp_path, text, message):
    with pytest.raises(host.Refusal, match=r"m\.onnx: .*" + message):
        host.save(host.parse(HEADER + text), tmp_path / "m.onnx")
    assert os.listdir(tmp_path) == []


def test_a_name_must_be_utf8(host):
    graph = host.parse(b'g (float "\xe9") => (float "\xe9") {}', text=True)
    with pytest.raises(host.Refusal, match="is not UTF-8"):
        host.proto(graph)


def test_a_reference_gets_its_type_from_the_default_or_the_caller(host):
    text = """<opset_import: ["" : 18, "a" : 1]>
    g (float[2] x) => (float[2] y) { y = a.F <slope = 0.5> (x) }
    <domain: "a"> F <slope, again = 0.25> (p) => (r) {
        q = LeakyRelu <alpha = @slope> (p)
        r = LeakyRelu <alpha = @again> (q)
    }"""
    assert run(host.proto(host.parse(text)), x=X) == [[1, -0.25]]


def test_built_functions_are_gathered_and_keep_their_weights(host):
    inner = host.parse("inner (p) => (r, r) { q = Mul(p, scale)  r = Add(q, bias) }")
    host.add_constant(inner, "scale", np.array(10, "f4"))
    host.add_parameter(inner, "bias", np.float32([1, 2]))
    outer = host.parse("outer (p) => (r) { a, b = local.Inner(p)  r = Add(a, b) }")
    host.call("oph_graph_add_function", outer, "local", "Inner", inner)
    graph = host.parse(
        '<opset_import: ["" : 18, "local" : 1]> g (float[2] x) => (float[2] y) {y = local.Outer(x)}'
    )
    host.call("oph_graph_add_function", graph, "local", "Outer", outer)
    first = host.proto(graph)
    for model in first, host.proto(host.parse(first)):
        assert run(model, x=X) == [[22, -36]]
        constants = [node for node in model.functions[1].node if node.op_type == "Constant"]
        marked = [node.output[0] for node in constants if node.attribute[0].t.metadata_props]
        assert marked == ["bias"]


@pytest.fixture
def tied(host):
    """y = x + w + w + v, where the model and a function each have w."""
    w = host.make("parameter", "oph_parameter_create", host.host, host.view(X))
    body = host.parse("f (p) => (r) { r = Add(p, bias) }")
    graph = host.parse(
        '<opset_import: ["" : 18, "local" : 1]>'
        "g (float[2] x) => (float[2] y) { a = local.F(x)  y = Sum(a, w, v) }"
    )
    host.add_parameter(graph, "v", X)
    host.call("oph_graph_add_parameter", graph, "w", w)
    host.call("oph_graph_add_parameter", body, "bias", w)
    host.call("oph_graph_add_function", graph, "local", "F", body)
    return host.proto(graph)


def ties(model):
    tensors = [*model.graph.initializer, model.functions[0].node[0].attribute[0].t]
    return {t.name: {e.key: e.value for e in t.metadata_props}.get("ophost.tie") for t in tensors}


def test_the_copies_of_one_parameter_are_tied(host, tied):
    for model in tied, host.proto(host.parse(tied)):
        assert run(model, x=X) == [[4, -8]]
        assert ties(model) == {"v": None, "w": "1", "bias": "1"}


def test_a_copy_that_was_edited_keeps_its_own_value(host, tied):
    tied.functions[0].node[0].attribute[0].t.raw_data = np.float32([10, 20]).tobytes()
    model = host.proto(host.parse(tied))
    assert run(model, x=X) == [[13, 14]]
    assert ties(model) == {"v": None, "w": None, "bias": None}


@pytest.fixture
def weighted(host):
    graph = host.parse(
        HEADER + "g (float x) => (float[20000] y, float[301] z) {y = Mul(x, w)  z = Mul(v, s)}"
    )
    host.add_constant(graph, "v", np.ones(301, "f4"))
    host.add_constant(graph, "s", np.array(3, "f4"))
    host.add_parameter(graph, "w", np.arange(20_000, dtype="f4"))
    return graph


def test_a_parameter_is_marked_and_comes_back_as_one(host, weighted):
    model = host.proto(weighted)
    marks = {t.name: [(e.key, e.value) for e in t.metadata_props] for t in model.graph.initializer}
    assert marks == {"v": [], "s": [], "w": [("ophost.parameter", "1")]}
    again = host.parse(model)
    assert host.library.oph_graph_find_parameter(again, b"w")
    assert not host.library.oph_graph_find_parameter(again, b"v")


@pytest.mark.parametrize("external", [False, True])
def test_a_saved_model_can_be_moved_and_run(host, meaning, weighted, tmp_path, external):
    (tmp_path / "a").mkdir()
    host.save(weighted, tmp_path / "a" / "m.onnx", external=external)
    path = (tmp_path / "a").rename(tmp_path / "b") / "m.onnx"
    assert sorted(os.listdir(path.parent)) == ["m.onnx", "m.onnx.data"][: 1 + external]
    assert (path.stat().st_size < 1000) == external
    assert run(path, x=np.array(2, "f4")) == [list(range(0, 40_000, 2)), [3] * 301]
    assert meaning(host.proto(host.load(path))) == meaning(onnx.load(path))


def test_a_model_stays_as_it_was_if_its_data_cannot_be_written(host, weighted, tmp_path):
    (tmp_path / "m.onnx").write_text("old")
    (tmp_path / "m.onnx.data").mkdir()
    with pytest.raises(host.Refusal, match=r'external data "m\.onnx\.data": .*Is a directory'):
        host.save(weighted, tmp_path / "m.onnx", external=True)
    assert sorted(os.listdir(tmp_path)) == ["m.onnx", "m.onnx.data"]
    assert (tmp_path / "m.onnx").read_text() == "old"


def test_a_name_that_would_be_read_as_text_is_refused(host, weighted, tmp_path):
    with pytest.raises(host.Refusal, match="only binary ONNX is written"):
        host.save(weighted, tmp_path / "m.onnxtxt")


@pytest.mark.full
def test_past_2_gib_the_weights_go_beside_the_model(host, tmp_path):
    graph = host.parse(HEADER + "g () => (uint8[N] w2) {}")
    weights = np.broadcast_to(np.arange(1024, dtype="u4").view("u1"), (180_000, 4096))
    for name in "w0", "w1", "w2":  # each with a value of its own, since a shared one is saved once
        value = host.make("value", "oph_value_copy", host.host, host.view(weights), None)
        host.call("oph_graph_add_constant", graph, name, value)
    with pytest.raises(host.Refusal, match="limit of 2 GiB"):
        host.proto(graph)
    host.save(graph, tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx")
    data = tmp_path / "m.onnx.data"
    assert data.stat().st_size == 3 * weights.size
    assert np.fromfile(data, "u4", offset=3 * weights.size - 8).tolist() == [1022, 1023]
    data.unlink()
