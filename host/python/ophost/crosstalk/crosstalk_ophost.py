"""Crosstalk for ophost: symbols, parameters, Convolution, Embedding and LSTM."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._graph.graph import Graph
from .._graph.symbols import Parameter, Symbol
from .._session.session import Session
from .._values.errors import ArgumentError
from ..layers import LSTM, Bidirectional, Convolution, Embedding, Layer, Recurrence
from ..layers._base import layers_in
from ..layers._parts import set_state, state_of
from ..layers._weighted import make_parameters
from ._adapter import (
    Adapter,
    DictParameterType,
    ParameterType,
    VariableType,
    expect_layer,
    need_data,
)
from ._tuples import Conv2DArgs, Conv2DAttr, RnnArgs, RnnAttr

__all__ = ["DictParameterType", "OphostCrosstalk", "ParameterType", "VariableType", "instance"]


def _weight(layer: Any) -> Parameter:
    try:
        weight: Parameter = layer.weight
    except AttributeError as error:
        raise ArgumentError(str(error)) from None
    return weight


def _cells(layer: Any) -> list[LSTM]:
    directions = [layer.forwards, layer.backwards] if isinstance(layer, Bidirectional) else [layer]
    cells = (each.cell if isinstance(each, Recurrence) else each for each in directions)
    return [expect_layer(cell, LSTM) for cell in cells]


def _call_in_place(layer: Layer, data: Any) -> Any:
    """Looking at a layer must not move its LSTMs on by a step."""
    states = {each: state_of(each) for each in layers_in(layer)}
    try:
        return layer(*data.values()) if isinstance(data, Mapping) else layer(data)
    finally:
        for each, state in states.items():
            set_state(each, state)


class OphostCrosstalk(Adapter):
    """A watched symbol gives its value, and so does the name of a value in a session's model.

    A layer that is watched with no `var_type` is called on the data.
    """

    _gates = "iofc"
    _data: Any = None
    _session: Session | None = None

    def set_data(self, data: Any, session: Session | None = None) -> None:
        """`data` is a dict of inputs by name or symbol, or else the one input."""
        self._data, self._session = data, session

    def _feeds(self, inputs: Mapping[str, Any]) -> dict[Any, Any]:
        """A value near the start may need only some of the inputs."""
        data = need_data(self._data)
        if not isinstance(data, Mapping):
            return dict.fromkeys(list(inputs)[:1], data)
        named = {key.name if isinstance(key, Symbol) else key: item for key, item in data.items()}
        return {name: item for name, item in named.items() if name in inputs}

    def _evaluate(self, var: Any) -> Any:
        if isinstance(var, Layer):
            return _call_in_place(var, need_data(self._data))
        if isinstance(var, str):
            if self._session is None:
                raise ArgumentError(f'the value "{var}" needs a model; give set_data a session')
            return self._session.run(self._feeds(self._session.inputs), [var])[var]
        graph = Graph(var)
        with Session(graph) as session:
            outputs = list(session.run(self._feeds(graph.inputs) if graph.inputs else {}).values())
        return outputs[0] if isinstance(var, Symbol) else outputs

    def _is_parameter(self, var: Any) -> bool:
        return isinstance(var, Parameter)

    def _read(self, parameter: Any) -> Any:
        return parameter.value

    def _write(self, parameter: Any, array: Any) -> None:
        parameter.assign(array)

    def _table(self, layer: Any) -> Any:
        return _weight(expect_layer(layer, Embedding))

    def _filters(self, layer: Any) -> tuple[Any, Sequence[int], Any]:
        weight = _weight(expect_layer(layer, Convolution))
        if len(weight.shape or ()) != 4:
            raise ArgumentError(f"{layer!r} does not have two spatial axes")
        return weight, (0, 1, 2, 3), getattr(layer, "bias", None)

    def _set_convolution(self, layer: Any, value: Any, attr: Conv2DAttr | None) -> None:
        """A layer that has seen no input yet takes its number of channels from the value."""
        shape: Sequence[int] = np.shape(value.W) if isinstance(value, Conv2DArgs) else ()
        if len(shape) in (3, 4) and not hasattr(expect_layer(layer, Convolution), "weight"):
            make_parameters(layer, shape[1] if len(shape) == 4 else 1)
        super()._set_convolution(layer, value, attr)

    def _get_lstm(self, layer: Any, attr: RnnAttr | None) -> RnnArgs:
        """A cell that has seen no input yet takes its size from `attr`."""
        for cell in _cells(layer):
            if attr and not hasattr(cell, "weight"):
                make_parameters(cell, attr.input_dim)
        return super()._get_lstm(layer, attr)

    def _read_lstm(self, layer: Any) -> list[Any]:
        arrays = []
        for cell in _cells(layer):
            arrays += [_weight(cell).value[0].T, cell.recurrent_weight.value[0].T]
            arrays.append(np.add(*cell.bias.value.reshape(2, -1)))
        return arrays

    def _write_lstm(self, layer: Any, arrays: list[Any]) -> None:
        for index, cell in enumerate(_cells(layer)):
            inputs, hidden, bias = arrays[3 * index : 3 * index + 3]
            cell.weight.assign(inputs.T[None])
            cell.recurrent_weight.assign(hidden.T[None])
            cell.bias.assign(np.concatenate([bias, np.zeros_like(bias)])[None])


instance = OphostCrosstalk()
