"""The ops that std.so registers, against the schemas of the onnx package."""

import json
import re

import numpy as np
import pytest
from onnx import defs, helper

from .random_nodes import NUMBERS
from .test_random import ALL_MAKERS

OPS = {*ALL_MAKERS, "Gemm", "MatMul", "Conv", "AveragePool", "GlobalAveragePool", "MaxPool", "RNN"}
OPS |= {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
OPS |= {"Bernoulli", "Multinomial", "Scatter", "Upsample"}
OPS |= {"GRU", "LSTM", "BatchNormalization", "LayerNormalization", "Softmax", "LogSoftmax"}
OPS |= {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "MatMulInteger"}
OPS |= {"QLinearMatMul", "ConvInteger", "QLinearConv"}

FLOATS, SIGNED, UNSIGNED = {*NUMBERS[:3], "bfloat16"}, set(NUMBERS[3:7]), set(NUMBERS[7:])
CLASSES = {
    "float": FLOATS,
    "signed": SIGNED,
    "unsigned": UNSIGNED,
    "integer": SIGNED | UNSIGNED,
    "number": {*NUMBERS, *FLOATS},
    "data": {*NUMBERS, *FLOATS, "bool", "string"},
    "float32": {"float"},
    "float64": {"double"},
}


@pytest.fixture(scope="module")
def plugin(cli):
    """The plugin, with the ops of ONNX's own domain in "ops", and those and the rest in "all"."""
    found = json.loads(cli("inspect", "std", "--json").stdout)
    own = [op for op in found["ops"] if not op["domain"] and not op["name"].startswith("_")]
    return found | {"ops": own, "all": found["ops"]}


def items(text):
    """Splits at the commas that are outside brackets."""
    return [item.strip() for item in re.findall(r"(?:\[[^\]]*\]|[^,\[])+", text or "")]


def parse(signature):
    """The attributes, inputs, outputs and constraints of a signature, each as a list of texts."""
    parts = re.fullmatch(r"\w+(?:<(.*)>)?\((.*)\) -> \((.*)\)(?: where (.*))?", signature)
    return map(items, parts.groups())


def types_of(kind, constraints):
    rules = dict(constraint.split(": ") for constraint in constraints)
    words = rules.get(kind, "data" if kind[0].isupper() else kind).split("|")
    return set().union(*(CLASSES.get(word.strip(), {word.strip()}) for word in words))


def test_each_version_in_force_from_opset_7_is_registered(plugin):
    opsets = range(7, defs.onnx_opset_version() + 1)
    expected = {
        (op, defs.get_schema(op, opset).since_version)
        for op in OPS
        for opset in opsets
        if defs.has(op, opset)
    }
    assert sorted((op["name"], op["since"]) for op in plugin["ops"]) == sorted(expected)
    assert (plugin["domain"], plugin["version"]) == ("", opsets[-1])


def test_every_op_with_a_function_body_is_there_but_that_of_sequences():
    own = [schema for schema in defs.get_all_schemas_with_history() if not schema.domain]
    having = {s.name for s in own if s.has_function or s.has_context_dependent_function}
    assert having - OPS == {"SequenceMap"}


def test_arguments_have_the_names_forms_and_types_of_the_schema(plugin):
    for op in plugin["ops"]:
        schema = defs.get_schema(op["name"], op["since"])
        _, inputs, outputs, constraints = parse(op["signature"])
        if op["name"] == "LSTM":
            assert outputs.pop() == "_gates?: T"  # ours, for the gradient
        formals = [*schema.inputs, *schema.outputs]
        assert (len(inputs), len(outputs)) == (len(schema.inputs), len(schema.outputs)), op
        for text, formal in zip(inputs + outputs, formals, strict=True):
            name, optional, kind, variadic = re.match(r"(\w+)(\??): (\w+)(\.*)", text).groups()
            form = "Variadic" if variadic else "Optional" if optional else "Single"
            assert form == formal.option.name, (op, name)
            # A signature cannot use a name twice, as BatchNormalization 9 does.
            assert name == formal.name or [f.name for f in formals].count(formal.name) > 1, op
            wanted = {name for name in CLASSES["data"] if f"tensor({name})" in formal.types}
            if formal.type_str == "U" and "stash_type" in schema.attributes:
                wanted = {"float"}  # any other stash_type is refused
            assert wanted <= types_of(kind, constraints), (op, name)


def test_attributes_have_the_names_kinds_and_defaults_of_the_schema(plugin):
    for op in plugin["ops"]:
        formals = defs.get_schema(op["name"], op["since"]).attributes
        formals.pop("sparse_value", None)  # ophost has no sparse tensors
        for text in next(parse(op["signature"])):
            name, optional, kind, default = re.match(
                r"(\w+)(\??): (\w+)(?: = (.*))?", text
            ).groups()
            formal = formals.pop(name)
            assert kind == formal.type.name.lower(), (op, name)
            assert formal.required == (not optional and default is None), (op, name)
            if formal.default_value.name:
                value = np.array(helper.get_attribute_value(formal.default_value))
                dtype = np.float32 if kind == "float" else value.dtype
                assert np.array_equal(np.array(json.loads(default), dtype), value), (op, name)
        assert not formals, op


def test_ophost_check_passes_with_every_op_exercised(cli, plugin):
    report = json.loads(cli("check", plugin["path"], "--strict", "--json").stdout)
    assert sum(check["check"] == "runs" for check in report["checks"]) == len(plugin["all"])
