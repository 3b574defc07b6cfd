"""Crosstalk for PyTorch: the outputs of modules, parameters, Conv2d, Embedding and LSTM."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._values.errors import ArgumentError, error_for
from ._adapter import (
    Adapter,
    DictParameterType,
    ParameterType,
    VariableType,
    expect_layer,
    need_data,
)

__all__ = ["DictParameterType", "ParameterType", "TorchCrosstalk", "VariableType", "instance"]


def _torch() -> Any:
    return importlib.import_module("torch")


def _as_input(item: Any) -> Any:
    return _torch().tensor(item.copy()) if isinstance(item, np.ndarray) else item


def _lstm_parameters(layer: Any) -> list[list[Any]]:
    """For each direction, two weights and two biases, which are None if it has none."""
    expect_layer(layer, _torch().nn.LSTM)
    if layer.num_layers != 1 or layer.proj_size:
        raise error_for("unsupported", "RnnArgs holds an LSTM of one layer with no projection")
    names = ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"]
    suffixes = ["", "_reverse"] if layer.bidirectional else [""]
    return [[getattr(layer, name + suffix, None) for name in names] for suffix in suffixes]


class TorchCrosstalk(Adapter):
    """A watched module gives its output, stacked by call if the model calls it more than once."""

    _gates = "ifco"
    _data: tuple[Any, tuple[Any, ...], dict[str, Any]] | None = None

    def set_data(self, model: Any, *inputs: Any, **keywords: Any) -> None:
        """Values come from `model(*inputs, **keywords)`. Arrays become tensors."""
        named = {name: _as_input(item) for name, item in keywords.items()}
        self._data = model, tuple(map(_as_input, inputs)), named

    def _evaluate(self, var: Any) -> Any:
        model, inputs, keywords = need_data(self._data)
        outputs: list[Any] = []
        hook = expect_layer(var, _torch().nn.Module).register_forward_hook(
            lambda module, arguments, output: outputs.append(self._copy_output(output))
        )
        with hook, _torch().no_grad():
            model(*inputs, **keywords)
        if not outputs:
            raise ArgumentError(f"the model given to set_data does not call this {var._get_name()}")
        if len(outputs) == 1:
            return outputs[0]
        shapes = {getattr(output, "shape", None) for output in outputs}
        return np.stack(outputs) if len(shapes) == 1 and None not in shapes else outputs

    def _copy_output(self, output: Any) -> Any:
        """Of a tuple, such as an LSTM's outputs and states, it takes the first."""
        packing = _torch().nn.utils.rnn
        if isinstance(output, packing.PackedSequence):
            return list(map(self._read, packing.unpack_sequence(output)))
        if isinstance(output, Mapping):
            return {key: self._copy_output(item) for key, item in output.items()}
        if isinstance(output, tuple):
            return self._copy_output(output[0])
        if isinstance(output, list):
            return list(map(self._copy_output, output))
        return self._read(output) if self._is_parameter(output) else output

    def _is_parameter(self, var: Any) -> bool:
        return isinstance(var, _torch().Tensor)

    def _read(self, parameter: Any) -> Any:
        tensor = parameter.float() if parameter.dtype == _torch().bfloat16 else parameter
        return tensor.numpy(force=True).copy()

    def _write(self, parameter: Any, array: Any) -> None:
        with _torch().no_grad():
            parameter.copy_(_as_input(array))

    def _table(self, layer: Any) -> Any:
        return expect_layer(layer, _torch().nn.Embedding).weight

    def _filters(self, layer: Any) -> tuple[Any, Sequence[int], Any]:
        return expect_layer(layer, _torch().nn.Conv2d).weight, (0, 1, 2, 3), layer.bias

    def _read_lstm(self, layer: Any) -> list[Any]:
        arrays = []
        for inputs, hidden, bias, other_bias in _lstm_parameters(layer):
            total = None if bias is None else self._read(bias) + self._read(other_bias)
            arrays += [self._read(inputs).T, self._read(hidden).T, total]
        return arrays

    def _write_lstm(self, layer: Any, arrays: list[Any]) -> None:
        for index, parameters in enumerate(_lstm_parameters(layer)):
            inputs, hidden, bias = arrays[3 * index : 3 * index + 3]
            biases = [] if bias is None else [bias, np.zeros_like(bias)]
            for parameter, array in zip(parameters, [inputs.T, hidden.T, *biases], strict=False):
                self._write(parameter, array)


instance = TorchCrosstalk()
