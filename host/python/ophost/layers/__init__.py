"""Layers: functions with parameters, which compose with any op, train and save as ONNX."""

from .._values.exports import publish
from ._base import Layer
from ._composed import Function, Sequential
from ._feedforward import Convolution, Dense, Embedding, Linear
from ._lstm import LSTM
from ._module import Module
from ._recurrence import Bidirectional, Fold, Recurrence
from ._training import Trainer, cross_entropy, squared_error
from ._weighted import set_seed

__all__ = [
    "LSTM",
    "Bidirectional",
    "Convolution",
    "Dense",
    "Embedding",
    "Fold",
    "Function",
    "Layer",
    "Linear",
    "Module",
    "Recurrence",
    "Sequential",
    "Trainer",
    "cross_entropy",
    "set_seed",
    "squared_error",
]

publish(globals())
del publish
