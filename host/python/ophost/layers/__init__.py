"""Layers: functions with parameters, which compose with any op, train and save as ONNX."""

from .base import Function, Layer, Module, Sequential
from .recurrence import Bidirectional, Fold, Recurrence
from .training import Trainer, cross_entropy, squared_error
from .weighted import LSTM, Convolution, Dense, Embedding, Linear, set_seed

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
