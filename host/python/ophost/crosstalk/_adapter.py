"""What the adapters share: checks, and the layouts of the three kinds of layer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._values.errors import ArgumentError, error_for
from ._core import Crosstalk, Functions, WatchPoint
from ._tuples import Conv2DArgs, Conv2DAttr, EmbedAttr, RnnArgs, RnnAttr

VariableType = "Variable"
ParameterType = "Parameter"
DictParameterType = "DictParameter"

SHARED_GATES = "icfo"


def _reorder_gates(array: Any, source: str, target: str) -> Any:
    """Moves the four parts of the last axis from one order of i, c, f and o to another."""
    gates = dict(zip(source, np.split(array, 4, axis=-1), strict=True))
    return np.concatenate([gates[gate] for gate in target], axis=-1)


def need_data(data: Any) -> Any:
    if data is None:
        raise ArgumentError("a value needs inputs; call set_data first")
    return data


def _like(what: str, value: Any, current: Any) -> Any:
    """`value` in the type of the array that it replaces. An absent bias is one of zeros."""
    if current is None:
        if value is not None and np.any(value):
            raise ArgumentError(f"the layer has no {what}, but the value has")
        return None
    if value is None and what.endswith("b"):
        return np.zeros_like(current)
    if value is None or np.shape(value) != current.shape:
        given = None if value is None else np.shape(value)
        raise ArgumentError(f"{what} must have the shape {current.shape}, not {given}")
    if not np.can_cast(np.asarray(value).dtype, current.dtype, "same_kind"):
        raise ArgumentError(f"{what} must be {current.dtype}, not {np.asarray(value).dtype}")
    return np.asarray(value, current.dtype)


def _fields_like(value: Any, current: Any) -> list[Any]:
    if not isinstance(value, type(current)):
        raise ArgumentError(f"it takes {type(current).__name__}, not {type(value).__name__}")
    return list(map(_like, current._fields, value, current))


def _rows_by_word(attr: EmbedAttr | None, table: Any) -> dict[Any, int]:
    if attr is None:
        raise ArgumentError("an embedding needs attr=EmbedAttr(words, input_dim)")
    pairs = attr.dict.items() if isinstance(attr.dict, Mapping) else enumerate(attr.dict)
    words = dict(pairs)
    rows = {words[row]: row for row in range(attr.input_dim) if row in words}
    if not len(rows) == attr.input_dim == len(table):
        raise ArgumentError(
            f"the embedding has {len(table)} rows, but its EmbedAttr lists {len(rows)} different "
            f"words, and has input_dim {attr.input_dim}"
        )
    return rows


class Adapter(Crosstalk, ABC):
    """A toolkit's crosstalk. A setter checks the whole value before it changes anything."""

    _gates: str  # the toolkit's order

    def __init__(self) -> None:
        super().__init__()
        self.register_funcs(VariableType, getter=lambda var, _: self._evaluate(var))
        self.register_funcs(ParameterType, self._set_parameter, lambda var, _: self._read(var))
        self.register_funcs(DictParameterType, self._set_parameters, self._get_parameters)
        self.register_funcs(Conv2DAttr, self._set_convolution, self._get_convolution)
        self.register_funcs(EmbedAttr, self._set_embedding, self._get_embedding)
        self.register_funcs(RnnAttr, self._set_lstm, self._get_lstm)

    def is_param(self, name: str) -> bool:
        """Whether it can be assigned."""
        return self._functions(self._point(name)).setter is not None

    def save_all_params(self) -> None:
        """Saves each watched variable that can be assigned."""
        self.save(filter(self.is_param, self.vars))

    def load_all_params(self) -> None:
        """Assigns each such variable its saved value."""
        self.load(filter(self.is_param, self.vars))

    def _functions(self, point: WatchPoint) -> Functions:
        """The toolkit's classes cannot be registered ahead without importing it."""
        functions = super()._functions(point)
        if any(functions) or not isinstance(point.type, type):
            return functions
        return self.funcs[ParameterType if self._is_parameter(point.var) else VariableType]

    # ---- What each toolkit provides ----

    @abstractmethod
    def _is_parameter(self, var: Any) -> bool: ...

    @abstractmethod
    def _evaluate(self, var: Any) -> Any: ...

    @abstractmethod
    def _read(self, parameter: Any) -> Any: ...

    @abstractmethod
    def _write(self, parameter: Any, array: Any) -> None: ...

    @abstractmethod
    def _table(self, layer: Any) -> Any:
        """An embedding's parameter."""

    @abstractmethod
    def _filters(self, layer: Any) -> tuple[Any, Sequence[int], Any]:
        """A convolution's weight, the transpose that makes it OIHW, and its bias or None."""

    @abstractmethod
    def _read_lstm(self, layer: Any) -> list[Any]:
        """W, H and b (or None) of each direction, in the shared shapes and the toolkit's gates."""

    @abstractmethod
    def _write_lstm(self, layer: Any, arrays: list[Any]) -> None:
        """Takes what `_read_lstm` gives."""

    # ---- Getters and setters ----

    def _set_parameter(self, parameter: Any, value: Any, attr: Any) -> None:
        self._write(parameter, _like("the value", value, self._read(parameter)))

    def _get_parameters(self, parameters: Mapping[Any, Any], attr: Any) -> dict[Any, Any]:
        return {key: self._read(parameter) for key, parameter in parameters.items()}

    def _set_parameters(self, parameters: Mapping[Any, Any], value: Any, attr: Any) -> None:
        if not isinstance(value, Mapping) or value.keys() != parameters.keys():
            raise ArgumentError(f"it takes a dict with the keys {list(parameters)}")
        arrays = {key: _like(repr(key), value[key], self._read(parameters[key])) for key in value}
        for key, array in arrays.items():
            self._write(parameters[key], array)

    def _get_convolution(self, layer: Any, attr: Conv2DAttr | None) -> Conv2DArgs:
        weight, axes, bias = self._filters(layer)
        filters = self._read(weight).transpose(axes)
        actual = Conv2DAttr(filters.shape[2:], len(filters))
        if attr and (tuple(attr.filter_shape), attr.num_filters) != actual:
            raise ArgumentError(f"the layer has {actual}, but is watched with {attr}")
        return Conv2DArgs(
            filters[:, 0] if filters.shape[1] == 1 else filters,
            None if bias is None else self._read(bias),
        )

    def _set_convolution(self, layer: Any, value: Any, attr: Conv2DAttr | None) -> None:
        filters, offsets = _fields_like(value, self._get_convolution(layer, attr))
        weight, axes, bias = self._filters(layer)
        filters = filters[:, None] if filters.ndim == 3 else filters
        self._write(weight, filters.transpose(np.argsort(axes)))
        if bias is not None:
            self._write(bias, offsets)

    def _embedding_parameter(self, var: Any) -> Any:
        return var if self._is_parameter(var) else self._table(var)

    def _get_embedding(self, layer: Any, attr: EmbedAttr | None) -> dict[Any, Any]:
        table = self._read(self._embedding_parameter(layer))
        return {word: table[row] for word, row in _rows_by_word(attr, table).items()}

    def _set_embedding(self, layer: Any, value: Any, attr: EmbedAttr | None) -> None:
        parameter = self._embedding_parameter(layer)
        table = self._read(parameter)
        if not isinstance(value, Mapping):
            raise ArgumentError(f"it takes a dict by word, not {type(value).__name__}")
        for word, row in _rows_by_word(attr, table).items():
            if word not in value:
                raise ArgumentError(f"the value has no vector for the word {word!r}")
            table[row] = _like(f"the vector of {word!r}", value[word], table[row])
        self._write(parameter, table)

    def _get_lstm(self, layer: Any, attr: RnnAttr | None) -> RnnArgs:
        """These toolkits add no forget bias as they run, so b is already the whole of it."""
        if attr and attr.op_type != "lstm":
            raise error_for("unsupported", f'op_type is "{attr.op_type}", but only "lstm" is known')
        arrays = self._read_lstm(layer)
        actual = RnnAttr(len(arrays) == 6, "lstm", len(arrays[0]), len(arrays[1]), 0)
        if attr and attr._replace(forget_bias=0) != actual:
            raise ArgumentError(f"the layer has {actual}, but is watched with {attr}")
        return RnnArgs(*_with_gates(arrays, self._gates, SHARED_GATES))

    def _set_lstm(self, layer: Any, value: Any, attr: RnnAttr | None) -> None:
        current = self._get_lstm(layer, attr)
        arrays = _fields_like(value, current)[: 3 if current.bw_W is None else 6]
        self._write_lstm(layer, _with_gates(arrays, SHARED_GATES, self._gates))


def _with_gates(arrays: list[Any], source: str, target: str) -> list[Any]:
    return [None if array is None else _reorder_gates(array, source, target) for array in arrays]


def expect_layer(layer: Any, kind: type) -> Any:
    if not isinstance(layer, kind):
        raise ArgumentError(f"expected a {kind.__name__} layer, not {type(layer).__name__}")
    return layer
