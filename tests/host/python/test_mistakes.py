"""Ordinary mistakes, each of which gets an ophost.Error that names the cause or the fix."""

import functools
import io

import numpy as np
import ophost
import pytest
from ophost import Graph, Session
from ophost.crosstalk import Crosstalk
from ophost.layers import LSTM, Convolution, Dense, Sequential, Trainer, squared_error

A = np.ones((3, 2), np.float32)
X = ophost.input("x", "float32", ["N", 2])


def nested(depth):
    return functools.reduce(lambda inner, _: Sequential([inner]), range(depth), Dense(2))


MISTAKES = {
    "no such file; give the path": lambda: ophost.compile("#include <ophost/plugin.h>\n"),
    "flags must be a string or a list": lambda: ophost.compile(__file__, flags=3),
    "No closing quotation": lambda: ophost.compile(__file__, flags="'"),
    r"text.encode\(\)": lambda: Session("<ir_version: 10>\nm () => () {}"),
    r"pass its read\(\)": lambda: Session(io.BytesIO()),
    r"pass its graph\(\)": lambda: Session(Dense(2)),
    "only for a model that is given as bytes": lambda: Session("m.onnx", folder="."),
    "threads must be a count": lambda: Session(X, threads=np.ones(2, int)),
    "deadline must be a number": lambda: Session(X, deadline=np.ones(2)),
    "the feeds first": lambda: Session(X).run(None, {"x": A}),
    "ophost.Session opens a file": lambda: Graph("m.onnx"),
    "3 is not from ophost.input": lambda: Graph(X, inputs=3),
    "host must be an ophost.Host": lambda: Graph(-X, host="cpu"),
    "use assign": lambda: setattr(ophost.Parameter(A), "value", A),
    "has no value until": lambda: float(X),
    r"its default is float32\[3\]": lambda: ophost.input("x", "float32", [2], default=[1, 2, 3]),
    "given 1 input: missing .* 'b'": lambda: ophost.map_fn(lambda a, b: a, A),
    "given 2 inputs: too many": lambda: ophost.scan(lambda state: state, [A[0]], [A]),
    "wrap max in a lambda": lambda: ophost.op("F(x: T) -> (y: T)", backward=max)(abs),
    "does not fit|must hold": lambda: ophost.load_op_library("std").cast(A, to=np.float64),
    "are floats, not int32": lambda: Dense(2, 3, dtype="int32"),
    "options go by keyword": lambda: Dense(3, abs),
    r'load_op_library\("std"\).relu': lambda: Dense(3, activation="relu"),
    "such as 0 for none": lambda: Convolution(2, 3, padding="valid"),
    r"a state \(h, c\), each \[batch, 3\]": lambda: LSTM(3).step(A, None),
    "call the layer itself": lambda: Dense(3).forward(A),
    "one Sequential": lambda: nested(2000)(A),
    "learning_rate must be": lambda: Trainer(Dense(2), squared_error, learning_rate="1").step(A, A),
    "when it is first called": lambda: Trainer(Dense(2), parameters=Dense(2).parameters()),
    "but has 'weight'": lambda: Trainer(Dense(2), parameters=Dense(2, 2).named_parameters()),
    "columns is a dict": lambda: ophost.ray.Predictor(Session(X), columns=["x"]),
    "work folder must be a path": lambda: Crosstalk().set_workdir(None),
    "a variable and then its name": lambda: Crosstalk().watch("a", A),
    "a list of names": lambda: Crosstalk().save(None),
    "rtol must be a number": lambda: Crosstalk().compare("a", rtol="1"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_explained(message):
    with pytest.raises(ophost.Error, match=message):
        MISTAKES[message]()


def test_a_source_file_is_not_taken_for_a_plugin(root):
    with pytest.raises(ophost.Error, match="build it with ophost.compile"):
        ophost.load_op_library(root / "sdk/examples/halve.c")
