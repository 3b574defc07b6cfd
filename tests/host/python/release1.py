"""Writes release1.pickle. It must be run with release 1.0 of the package, and NumPy 2."""

import functools
import pickle
from pathlib import Path

import numpy as np
import ophost
from ophost.layers import LSTM, Bidirectional, Dense, Function, Recurrence, Sequential

std, other = ophost.load_op_library("std"), ophost.Host(threads=1)
x = np.random.default_rng(0).standard_normal((2, 3, 2)).astype("float32")
sequences = [x[0], x[1, :1]]
p = ophost.placeholder()
layers = [
    Dense(2, activation=std.tanh) >> Bidirectional(LSTM(2)),
    Function(Dense(2)(p * ophost.Parameter(2, "float32")) + std.constant.node(value=x[0, 0])),
    Function(ophost.map_fn(std.relu, p)),
    Sequential([functools.partial(ophost.map_fn, std.neg), Recurrence(std.add)]),
    Dense(2, 2, host=other, activation=other.load_op_library("std").relu),
]
results = [(layer, layer(x), np.concatenate(layer(sequences))) for layer in layers]
graph = layers[0].graph()
sessions = [(model, results[0][1]) for model in (graph, ophost.Session(graph))]
Path(__file__).with_suffix(".pickle").write_bytes(pickle.dumps((results, sessions, (x, sequences))))
