"""Crosstalk for Keras: the outputs of layers, variables, Conv2D, Embedding and LSTM."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._adapter import (
    Adapter,
    DictParameterType,
    ParameterType,
    VariableType,
    expect_layer,
    need_data,
)

__all__ = [
    "DictParameterType",
    "ImageType",
    "KerasCrosstalk",
    "ParameterType",
    "VariableType",
    "instance",
]

ImageType = "Image"  # a value that is NHWC here, and NCHW in the files


def _keras() -> Any:
    return importlib.import_module("keras")


def _lstm_variables(layer: Any) -> list[Any]:
    layers = _keras().layers
    both = isinstance(layer, layers.Bidirectional)
    directions = [layer.forward_layer, layer.backward_layer] if both else [layer]
    cells = [expect_layer(direction, layers.LSTM).cell for direction in directions]
    return [item for cell in cells for item in (cell.kernel, cell.recurrent_kernel, cell.bias)]


class KerasCrosstalk(Adapter):
    """A watched layer or symbolic tensor gives its value; that of a Conv2D layer is NCHW."""

    _gates = "ifco"
    _data: tuple[Any, Any] | None = None

    def __init__(self) -> None:
        super().__init__()
        self.register_funcs(ImageType, getter=lambda var, _: np.moveaxis(self._run(var), -1, 1))

    def set_data(self, model: Any, inputs: Any) -> None:
        """Values come from calling a functional or Sequential model on `inputs`."""
        self._data = model, inputs

    def _run(self, var: Any) -> Any:
        """Of several outputs, such as an LSTM's with its states, it takes the first."""
        model, inputs = need_data(self._data)
        keras = _keras()
        if isinstance(var, keras.Sequential):
            var = var.outputs
        output = keras.tree.flatten(var.output if isinstance(var, keras.Layer) else var)[0]
        sources = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
        return self._read(keras.Model(sources, output)(inputs, training=False))

    def _evaluate(self, var: Any) -> Any:
        if isinstance(var, _keras().layers.Conv2D) and var.data_format == "channels_last":
            return np.moveaxis(self._run(var), -1, 1)
        return self._run(var)

    def _is_parameter(self, var: Any) -> bool:
        return hasattr(var, "assign")  # TensorFlow's variables too

    def _read(self, parameter: Any) -> Any:
        return np.array(_keras().ops.convert_to_numpy(parameter))

    def _write(self, parameter: Any, array: Any) -> None:
        parameter.assign(array)

    def _table(self, layer: Any) -> Any:
        return expect_layer(layer, _keras().layers.Embedding).embeddings

    def _filters(self, layer: Any) -> tuple[Any, Sequence[int], Any]:
        return expect_layer(layer, _keras().layers.Conv2D).kernel, (3, 2, 0, 1), layer.bias

    def _read_lstm(self, layer: Any) -> list[Any]:
        return [None if item is None else self._read(item) for item in _lstm_variables(layer)]

    def _write_lstm(self, layer: Any, arrays: list[Any]) -> None:
        for variable, array in zip(_lstm_variables(layer), arrays, strict=True):
            if variable is not None:
                self._write(variable, array)


instance = KerasCrosstalk()
