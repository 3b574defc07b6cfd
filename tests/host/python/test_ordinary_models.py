"""Models that onnx.checker and ONNX Runtime accept, with parts that are rare or that we lack."""

import gzip

import numpy as np
import onnx
import onnxruntime
import ophost
import pytest
from onnx import helper, numpy_helper

X = np.arange(8, dtype=np.float32).reshape(2, 2, 2)
LACKED = ["float8e4m3fn[1] {} {{1}}", "float8e5m2[2] {} {{1, 2}}", "int4[2] {} {{1}}"]


def text(nodes="y = Neg(x)", values="", *, imports='"": 21', inputs="", functions=""):
    return f"""<ir_version: 10, opset_import: [{imports}, "local": 1]>
        g (float[2, 2, 2] x {inputs}) => (float[2, 2, 2] y) <{values}> {{ {nodes} }} {functions}"""


def function(definition):
    return f'<domain: "local", opset_import: ["": 21]> {definition}'


def run(model):
    with ophost.Session(model.encode() if isinstance(model, str) else model) as session:
        return session.run({"x": X})["y"]


def assert_agrees(model):
    """Text is read in both syntaxes."""
    proto = onnx.parser.parse_model(model) if isinstance(model, str) else model
    onnx.checker.check_model(proto)
    data = proto.SerializeToString()
    expected = onnxruntime.InferenceSession(data).run(None, {"x": X})[0]
    for form in [data] if model is proto else [data, model]:
        np.testing.assert_allclose(run(form), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "imports",
    ['"": 11, "": 13', '"": 13, "": 11', '"": 13, "ai.onnx": 11', '"ai.onnx": 11, "": 13'],
)
def test_the_last_import_of_a_domain_counts(imports):
    assert_agrees(text("y = Softmax(x)", imports=imports))  # its meaning changed in 13


@pytest.mark.parametrize("start", ["g", "\r\n\tg", "# a note\ng", '"a name"', "B", "\ufeff_g"])
def test_bytes_may_be_text_with_no_header(start):
    np.testing.assert_array_equal(run(start + "(float[] x) => (y) { y = Neg(x) }"), -X)


def test_binary_bytes_may_start_with_what_looks_like_text():
    model = onnx.parser.parse_model(text())
    doc_string_first = onnx.ModelProto(doc_string="words " * 1000).SerializeToString()
    np.testing.assert_array_equal(run(doc_string_first + model.SerializeToString()), -X)


def test_gzipped_bytes_are_called_so():
    with pytest.raises(ophost.Error, match="gzipped"):
        run(gzip.compress(text().encode()))


def test_an_import_with_no_version_matters_only_if_it_is_used():
    model = onnx.parser.parse_model(text(imports='"": 21, "other": 0'))
    assert_agrees(model)
    model.graph.node[0].domain = "other"
    with pytest.raises(ophost.Error, match="not in the model's opset_import"):
        run(model.SerializeToString())


@pytest.mark.parametrize(
    "value", ["1", '["a", "]"]', "float8e4m3fn[1] {1}", "float[2]", "seq(float)"]
)
def test_an_attribute_that_starts_with_two_underscores_is_ignored(value):
    assert_agrees(text(f"t = Neg(x) y = LeakyRelu<__note = {value}, alpha = 2.0>(t)"))


def test_a_function_may_declare_such_an_attribute():
    body = "F<__k>(a) => (b) { c = Constant<value_float: float = @__k>() b = Add(a, c) }"
    assert_agrees(text("y = local.F<__k = 3.0>(x)", functions=function(body)))


@pytest.mark.parametrize("tensor", LACKED)
def test_an_unused_constant_of_a_type_that_we_lack_is_left_out(tensor):
    assert_agrees(text(values=tensor.format("w =")))
    assert_agrees(text(inputs=", " + tensor.format("w =")))
    assert_agrees(text(f"w = Constant<value = {tensor.format('')}>() y = Neg(x)"))


@pytest.mark.parametrize(
    "definition",
    [
        "F(a) => (b) { b = Constant<value = float8e4m3fn[1] {1}>() }",
        "F(seq(float) a) => (b) { b = SequenceLength(a) }",
        "F(a) => (b) { b = Optional<type = float[2]>() }",
        "F<k: tensor = float8e4m3fn[1] {1}>(a) => (b) { b = Constant<value: tensor = @k>() }",
    ],
)
def test_a_function_that_is_never_called_may_have_any_type(definition):
    assert_agrees(text(functions=function(definition)))


@pytest.mark.parametrize(
    "model",
    [
        text("t = Cast<to = 1>(w) y = Add(x, t)", "float8e4m3fn[1] w = {1}"),
        text("w = Constant<value = float8e4m3fn[1] {1}>() t = Cast<to = 1>(w) y = Add(x, t)"),
        text("y = ConstantOfShape<value = float8e4m3fn[1] {1}>(s)", "int64[3] s = {2, 2, 2}"),
        text(inputs=", float8e4m3fn[1] w"),
        text(
            "y = If<then_branch = a () => (t) { t = Cast<to = 1>(w) },"
            "       else_branch = b () => (u) { u = Neg(x) }>(c)",
            "float8e4m3fn[2, 2, 2] w = {1, 1, 1, 1, 1, 1, 1, 1}, bool c = {1}",
        ),
        text(
            "y = local.F(x)",
            functions=function("F(a) => (b) { b = Constant<value = float8e4m3fn[1] {1}>() }"),
        ),
    ],
)
def test_using_such_a_type_is_refused_once_no_op_is_missing(model):
    for convert in str.encode, lambda text: onnx.parser.parse_model(text).SerializeToString():
        with pytest.raises(ophost.Error, match=r"float8e4m3fn.* not supported"):
            run(convert(model))
        with pytest.raises(ophost.Error, match="Nonesuch"):
            run(convert(model.replace(" y = ", " z = Nonesuch(x) y = ")))


def with_sparse(indices, dims=(2, 2, 2), *, as_node=False, nodes="y = Add(x, w)"):
    model = onnx.parser.parse_model(text(nodes))
    values = numpy_helper.from_array(np.float32([5, 6]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), dims)
    if as_node:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    else:
        model.graph.sparse_initializer.append(sparse)
    return model


@pytest.mark.parametrize("as_node", [False, True])
@pytest.mark.parametrize("indices", [[1, 6], [[0, 1, 1], [1, 0, 0]]])
def test_a_sparse_constant_is_made_dense(indices, as_node):
    assert_agrees(with_sparse(indices, as_node=as_node))


@pytest.mark.parametrize(
    ("indices", "dims", "message"),
    [
        ([1, 8], [2, 2, 2], "index 1 is out of range"),
        ([-1, 0], [2, 2, 2], "index 0 is out of range"),
        ([[0, 0, 0], [0, 2, 0]], [2, 2, 2], "index 1 is out of range"),
        ([[0, 0], [0, 1]], [2, 2, 2], "need indices of"),
        ([1], [2, 2, 2], "need indices of"),
        ([1, 2], [2**40], "past the limit"),
    ],
)
def test_a_bad_sparse_constant_is_refused(indices, dims, message):
    with pytest.raises(ophost.Error, match=message):
        run(with_sparse(indices, dims).SerializeToString())


def test_an_unused_sparse_constant_may_have_any_size():
    model = with_sparse([1, 2], [2**40], nodes="y = Neg(x)")
    np.testing.assert_array_equal(run(model.SerializeToString()), -X)
