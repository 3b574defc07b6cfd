"""Worked examples, refusals, and the list of gradients in the docs."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import ophost
import pytest

from ..one_node import Node, assert_same
from ..random_nodes import ints
from .differentiate import gradients
from .random_cases import ALL_MAKERS


def lstm(**attributes):
    random = np.random.default_rng(0)
    x, w, r = (random.uniform(-1, 1, shape) for shape in [(4, 3, 2), (2, 20, 2), (2, 20, 5)])
    attributes["direction"] = "bidirectional"
    return Node("LSTM", [x, w, r, None, ints([2, 0, 4], np.int32)], attributes)


def test_padding_never_reaches_a_gradient_of_lstm():
    node, weights = lstm(), np.ones((4, 2, 3, 5))
    clean = gradients(node, [weights], [0, 1, 2])
    padding = np.arange(4)[:, None] >= node.inputs[4]
    node.inputs[0][padding] = np.nan
    weights.transpose(0, 2, 1, 3)[padding] = np.nan
    for actual, expected in zip(gradients(node, [weights], [0, 1, 2]), clean, strict=True):
        assert np.isfinite(actual).all()
        assert_same(actual, expected)
    assert not clean[0][padding].any() and clean[0][~padding].all()


@pytest.mark.parametrize(
    ("name", "value"), [("clip", 3.0), ("input_forget", 1), ("activations", ["Relu"] * 6)]
)
def test_lstm_names_the_attribute_that_has_no_gradient(name, value):
    with pytest.raises(ophost.Error, match=f'only with the default "{name}"'):
        gradients(lstm(**{name: value}), [np.ones((4, 2, 3, 5))], [0])


def test_nothing_but_its_gradient_can_ask_lstm_for_its_gates():
    node = lstm()
    node.output_count = 4
    with pytest.raises(ophost.Error, match='"out3", but ONNX gives the op only 3'):
        node.run()
    with pytest.raises(ophost.Error, match=r"but it takes Y, Y_h, Y_c$"):
        ophost.load_op_library("std").lstm(*node.inputs, **node.attributes, outputs="_gates")


def test_no_file_can_name_a_gradient_op(tmp_path):
    (tmp_path / "m.onnxtxt").write_text("""<ir_version: 10, opset_import: ["ophost.grad": 1]>
        m (float[2] x) => (float[2] y) { y = ophost.grad._NegGrad(x) }""")
    with pytest.raises(ophost.Error, match="is internal"):
        ophost.Session(tmp_path / "m.onnxtxt", plugins=["std"])


def test_an_op_with_no_gradient_is_named():
    node = Node("GRU", [np.ones((1, 1, 1)), np.ones((1, 3, 1)), np.ones((1, 3, 1))])
    with pytest.raises(ophost.Error, match=r"GRU.*has none"):
        gradients(node, [np.ones((1, 1, 1, 1))], [0])


def test_the_statistics_of_layer_normalization_carry_gradients():
    # The mean of [1, 3] is 2, and with epsilon 3 the inverse deviation r is 1/2. The gradient of r
    # is -r^3 (x - mean) / 2.
    node = Node("LayerNormalization", [np.float32([1, 3]), np.float32([1, 1])], {"epsilon": 3.0}, 3)
    one = np.float32([1])
    assert gradients(node, [None, one, None], [0])[0].tolist() == [0.5, 0.5]
    assert gradients(node, [None, None, one], [0])[0].tolist() == [1 / 16, -1 / 16]


@pytest.mark.parametrize(
    ("reduction", "of_data", "of_updates"),
    [
        ("none", [0, 0, 6], [0, 6, 6]),
        ("add", [6, 6, 6], [6, 6, 6]),
        ("mean", [2, 3, 6], [2, 2, 3]),
        ("mul", [90, 0, 6], [60, 36, 0]),
        ("max", [0, 3, 6], [0, 6, 3]),
        ("min", [6, 3, 6], [0, 0, 3]),
    ],
)
def test_a_scatter_shares_a_gradient_among_all_that_reach_one_place(reduction, of_data, of_updates):
    inputs = [np.float32([2, 0, 7]), ints([0, 0, 1]), np.float32([3, 5, 0])]
    node = Node("ScatterElements", inputs, {"reduction": reduction})
    found = gradients(node, [np.float32([6, 6, 6])], [0, 2])
    assert [gradient.tolist() for gradient in found] == [of_data, of_updates]


def test_a_cast_gives_the_gradient_the_type_of_its_input():
    (gradient,) = gradients(Node("Cast", [np.float16([1, 2])], {"to": 11}), [np.ones(2) / 4], [0])
    assert_same(gradient, np.float16([0.25, 0.25]))


def test_no_gradient_flows_to_a_value_whose_type_alone_is_read():
    with pytest.raises(ophost.Error, match='does not depend on "in1"'):
        gradients(Node("CastLike", [np.ones(2), np.ones(1)]), [np.ones(2)], [1])


@pytest.mark.parametrize(("op", "transposed"), [("MatMul", 0), ("Gemm", 0), ("Gemm", 1)])
def test_a_product_by_packed_weights_has_the_same_gradient(op, transposed):
    a, b, weights = (
        np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)
        for shape in [(7, 70), (70, 20), (7, 20)]
    )
    node = Node(op, [a, b.T.copy()], {"transB": 1}) if transposed else Node(op, [a, b])
    assert_same(gradients(node, [weights], [0], ["sizes", "constant"])[0], weights @ b.T)


@pytest.mark.parametrize(
    ("op", "sizes", "outputs", "complaint"),
    [
        ("Add", [2, 2, 3], "A_grad", r"a gradient has shape \[3\], but the forward .* has \[2\]"),
        ("Reshape", [3, 2], None, "do not fit the shape"),
        ("Clip", [2, None, None, 2], "min_grad", "the gradient of an input that is left out"),
    ],
)
def test_a_gradient_op_checks_its_arguments(op, sizes, outputs, complaint):
    gradient = ophost.load_op_library("std")[f"ophost.grad._{op}Grad"]
    inputs = [size and np.ones(size) for size in sizes]
    with pytest.raises(ophost.Error, match=complaint):
        gradient(*inputs, **({"outputs": outputs} if outputs else {}))


@pytest.mark.parametrize("level", ["plain", "avx2"])
def test_float32_gradients_agree_on_a_lower_level(level):
    """The level is chosen as the plugin loads, so this takes a process of its own."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "float32"]
    command.append(Path(__file__).with_name("test_differences.py"))
    environment = os.environ | {"OPHOST_STD_SIMD": level, "OPHOST_TEST_ROUNDS": "5"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_docs_list_the_ops_with_gradients_and_each_is_tested(cli, root):
    ops = [
        op for op in json.loads(cli("inspect", "std", "--json").stdout)["ops"] if not op["domain"]
    ]
    having = {op["name"] for op in ops if op["gradient"]}
    recent = [op for op in ops if op["since"] >= 11]  # some earlier ones go by their definitions
    assert not having & {op["name"] for op in recent if not op["gradient"]}, "a version lacks one"
    section = (root / "docs/gradients.md").read_text().split("## The standard ops")[1]
    rows = re.findall(r"^\| \w[^|]* \| (`.*) \|$", section.split("\n\n")[2], re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(rows))) == having == set(ALL_MAKERS)
