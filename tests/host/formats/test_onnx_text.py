"""The text syntax means to us what it means to ONNX's parser and printer."""

import gzip
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

HEADER = '<ir_version: 10, opset_import: ["" : 21, "a" : 1, "a.b" : 2, "odd one" : 3]>\n'


def with_nodes(nodes, values=""):
    return f"{HEADER}g (float[N] x) => (float[N] y) {values} {{\n{nodes}\n}}"


def with_attributes(attributes):
    return with_nodes(f"y = a.Op <{attributes}> (x)")


def with_values(values):
    return with_nodes("y = a.Op(x)", f"<{values}>")


ACCEPTED = {
    "names": with_nodes(
        r'["a \"b\" \\ \n é"] "t/0", u = a.b."Odd Op"(x) [] y = "odd one".Op("t/0")'
    ),
    "left out": with_nodes('t, , u = a.Op(, x, "", , x,) , v = a.Op(,) = a.Op(v) y = a.Op()'),
    "comments": "# one\n" + with_nodes('y # two "\n = a.Op <s = "# not one"> (x) #') + " # end",
    "attributes after inputs": with_nodes("y = a.Op(x) <i = 1>"),
    "untyped": with_attributes(
        'i = -3, f = 2., s = "", is = [1, 2], fs = [1.5, 2], ss = ["a", ""]'
    ),
    "typed": with_attributes("f: float = 1, z: float = -0, fs: floats = [1, 2], i: int = [1]"),
    "empty lists": with_attributes("i: ints = [], f: floats = [], s: strings = []"),
    "special": with_attributes("a = inf, b = -Infinity, c = NaN, d = [-nan, INF], e = 1E-50"),
    "extremes": with_attributes("a = -9223372036854775808, b = 9223372036854775807, c = 1e+38"),
    "rounded once": with_attributes("a = 1.00000005960464477539062500000000000001, b = 1e-45"),
    "tensor attributes": with_attributes("a = float {1}, b = int8[2] n = {-1, 2}, c = bool[0] {}"),
    "shapes": with_values('float a, float[] b, int8[?, 2, N, "n + 1", 0] c, undefined[1] d, e'),
    "initializers": with_values(
        'float16[2] h = {15360, 65535}, uint64 u = {18446744073709551615}, string[1] s = {"é"}, '
        "double[2] d = {0.1, -inf}, uint32 w = {4294967295}, bool[2] b = {1, 0}, float[0] e = "
    ),
    "input with a default": HEADER + "g (float[2] x = {1, 2}, int64 n) => (float[2] x) {}",
    "no inputs": HEADER + "g => (float y) { y = a.Op() }",
    "bodies": with_attributes("g = one () => (t) { t = a.Op(x) }, h: graph = two (i) => (i) {}"),
    "whole header": '<ir_version: 9, opset_import: ["" : 18], producer_name: "p", domain: "d", '
    'producer_version: "1", model_version: 3, doc_string: "d", metadata_props: ["k": "v"]> '
    "g (float x) => (float x) {}",
    "functions": with_nodes("y = a.F:two <k = 2> (x)")
    + """
    <domain: "a", opset_import: ["" : 21], doc_string: "d">
    F (float) => (seq) { seq = Neg(float) }
    <domain: "a", overload: "two", opset_import: ["a.b" : 1]>
    F <k, f: float = 1, s = ["x"]> (float[N] p, q) => (int8 r) <bool t> {
        r = a.b.Op <u = @k, v: float = @f> (p)
    }""",
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_we_read_what_the_parser_reads(host, meaning, name):
    expected = onnx.parser.parse_model(ACCEPTED[name])
    assert meaning(host.proto(host.parse(ACCEPTED[name]))) == meaning(expected)
    assert meaning(host.proto(host.parse(expected))) == meaning(expected)


@pytest.mark.parametrize("name", ["my body", "float", "inf", ""])
def test_we_read_what_the_printer_prints_even_if_the_parser_cannot(host, meaning, name):
    body = helper.make_graph([], name, *[[helper.make_empty_tensor_value_info("float")]] * 2)
    model = onnx.parser.parse_model(with_nodes("y = a.Op(x)"))
    attributes = {
        "body": body,
        "named": numpy_helper.from_array(np.float16([0.1, np.inf]), "w.0"),
        "no strings": helper.make_tensor("", TensorProto.STRING, [0], []),
        "lines": "a\r\nb\0c",
    }
    model.graph.node[0].attribute.extend(helper.make_attribute(*a) for a in attributes.items())
    assert meaning(host.proto(host.parse(onnx.printer.to_text(model)))) == meaning(model)


def test_printed_external_data_is_read(host, meaning, tmp_path):
    model = onnx.parser.parse_model(with_nodes("y = a.Op(x)"))
    model.graph.initializer.append(numpy_helper.from_array(np.float32([1, 2]), "w"))
    scalar = numpy_helper.from_array(np.int64(7))
    model.graph.node[0].attribute.append(helper.make_attribute("t", scalar))
    expected = meaning(model)
    options = {"location": "data", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, **options)
    text = onnx.printer.to_text(model)
    assert text.count('"location"') == 2
    assert meaning(host.proto(host.parse(text, tmp_path))) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_means_the_same_however_it_was_saved(host, meaning, tmp_path, encoding, newline):
    text = "# first\n" + with_attributes('s = "é🙂\nsecond line"')
    mark = "\ufeff" * (encoding == "utf-16-be")
    (tmp_path / "m.onnxtxt").write_text(mark + text, encoding, newline=newline)
    ours = host.proto(host.load(tmp_path / "m.onnxtxt"))
    assert meaning(ours) == meaning(onnx.parser.parse_model(text))


def test_the_example_in_the_docs_passes_the_checker(host, meaning, root):
    path = root / "docs" / "examples" / "formats.onnxtxt"
    ours = host.proto(host.load(path))
    onnx.checker.check_model(ours, full_check=True)
    assert meaning(ours) == meaning(onnx.parser.parse_model(path.read_text()))


# The section sign stands where the error must point, and is not part of the text.
REFUSED = [
    ("§", "expected the name of a graph, but the text ends"),
    ("<§ir_verson: 8> g () => () {}", "expected ir_version, opset_import, "),
    ('<opset_import: ["" : §0]> g () => () {}', "versions start at 1"),
    ("g (float x) §-> (float y) {}", "expected '=>', but found '-'"),
    ("g (§float32[2] x) => () {}", "is not a type in ONNX's syntax; write float"),
    ("g (§flaot x) => () {}", '"flaot" is not a type'),
    ("g (float[" + "1," * 32 + "§1] x) => () {}", "limit of 32"),
    ("g () => () {} §}", "expected a function or the end of the text"),
    (with_nodes('"é" = a.Op(x §y)'), "expected ',' or ')', but found 'y'"),
    (with_nodes("y = a.Op(x)§;"), "expected a node or '}', but found ';'"),
    (with_attributes("s = §“a”"), "found '“' (U+201C)"),
    (with_attributes('s = §"a'), "never closed"),
    (with_attributes("i = §9223372036854775808"), "out of range for int64"),
    (with_attributes("f = §1e39"), "1e39 is out of range for float"),
    (with_attributes("f: float = §0x10"), "expected a number, but found '0x10'"),
    (with_attributes("i: int = §1.5"), "expected an integer, but found '1.5'"),
    (with_attributes("i = [1, §2.5]"), "expected an integer"),
    (with_attributes("i: ints = §1"), "expected '['"),
    (with_attributes("i = [§]"), "an empty list needs its type"),
    (with_values("float[3] w = {1, 2§}"), "has 3 elements, but the list has 2"),
    (with_values("float[1] w = {1, §2}"), "has 1 element, but the list has more"),
    (with_values("float[100000000000] w = §{1}"), "but the list has fewer"),
    (with_values("§float[] w = {1}"), "a scalar has no brackets"),
    (with_values("uint8 w = {§256}"), "256 is out of range for uint8"),
    (with_values("uint64 w = {§-1}"), "out of range"),
    (with_values("float16 w = {§1.5}"), "such as 15360 for 1.0"),
]


@pytest.mark.parametrize(("marked", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_an_error_gives_the_file_line_column_and_cause(host, tmp_path, marked, message):
    before = marked[: marked.index("§")].split("\n")
    (tmp_path / "m.onnxtxt").write_text(marked.replace("§", ""), "utf-8-sig", newline="\r\n")
    place = f"m.onnxtxt:{len(before)}:{len(before[-1]) + 1}: "
    with pytest.raises(host.Refusal, match=re.escape(place) + ".*" + re.escape(message)):
        host.load(tmp_path / "m.onnxtxt")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g (\nseq(seq(float)) x) => () {}", '"x" has the type sequence, which is not supported'),
        ("g () => (\ncomplex64 y) {}", '"y" has the type complex64'),
        ("g () => (y) <\nint4[2] y = {1, 2}> {}", 'tensor "y": the type int4'),
        ("g () => () {\ny = a.Op<t = float[2]>() }", 'attribute "t" has the type type_proto'),
        ("g () => () {\ny = a.Op<t = [float {1}]>() }", 'attribute "t" has the type tensors'),
    ],
)
def test_a_type_that_we_lack_is_refused_with_its_line(host, tmp_path, text, message):
    (tmp_path / "m.onnxtxt").write_text(text)
    graph = host.load(tmp_path / "m.onnxtxt")
    with pytest.raises(host.Refusal, match=r"m\.onnxtxt:2: .*" + re.escape(message)):
        host.proto(graph)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(b"g () => () {}", mtime=0), "gzipped"),
        ("g () => () {}".encode("utf-16") + b"\0", "not valid UTF-16"),
        ("g () => () {} #".encode("utf-16") + b"\0\xd8", "not valid UTF-16"),
    ],
)
def test_a_file_that_is_not_text_is_called_what_it_is(host, data, message):
    with pytest.raises(host.Refusal, match=message):
        host.parse(data, text=True)


def test_a_node_knows_its_line(host, tmp_path):
    (tmp_path / "m.onnxtxt").write_text(with_nodes("# comment\n\n  y = If(x)"))
    with pytest.raises(host.Refusal, match=r"m\.onnxtxt:5: "):
        host.make("inference", "oph_graph_infer", host.load(tmp_path / "m.onnxtxt"))


def test_nesting_has_a_limit(host):
    def nested(depth):
        return HEADER + "g () => () { = a.Op() <g = " * depth + "g () => () {}" + "> }" * depth

    host.parse(nested(64))
    for depth in 65, 100_000:
        with pytest.raises(host.Refusal, match="nested deeper than the limit of 64"):
            host.parse(nested(depth))
