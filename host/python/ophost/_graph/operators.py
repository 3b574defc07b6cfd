"""Python's operators on symbols, as standard ops."""

import operator
from contextvars import ContextVar
from typing import Any

import numpy as np

from .._runtime.host import Host, host_or_default, standard_ops
from .._runtime.library import OpLibrary
from .._runtime.transfer import read_array
from .._values.arrays import is_literal
from .._values.errors import ArgumentError
from .._values.hooks import composition
from .nodes import Value, mark_of, node_of

_END = 2**63 - 1


# The host for the ops on symbols that any host would suit, while a model of one host is built.
model_host: ContextVar[Host | None] = ContextVar("model_host", default=None)


def _std(*operands: Any) -> OpLibrary:
    hosts = (node_of(value).host for value in operands if isinstance(value, Value))
    return standard_ops(host_or_default(next(filter(None, hosts), model_host.get())))


def operator_method(op: str, reflected: bool = False) -> Any:
    def method(*operands: Any) -> Any:
        std = _std(*operands)
        if op == "Pow" and reflected and is_literal(operands[1]):
            # ONNX's Pow takes its type from the base alone, which would make 2**x an integer.
            exponent, base = operands
            if element := exponent.type.element:
                return std.pow(read_array(base, (element,), "a constant"), exponent)
            return std.pow(std.cast_like(base, exponent), exponent)
        return std[op](*(operands[::-1] if reflected else operands))

    return method


def index_value(x: Value, key: Any) -> Any:
    """NumPy's basic indexing."""
    if mark_of(x):
        composition.get().check_index(x, key)
    items = key if isinstance(key, tuple) else (key,)
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    count = sum(item is not None and item is not Ellipsis for item in items)
    if len(ellipses) > 1 or (x.shape is not None and count > len(x.shape)):
        raise ArgumentError(f"{x!r} has too few axes for the index {key!r}")
    # What follows an ellipsis is counted from the end, so the rank need not be known.
    split = ellipses[0] if ellipses else len(items)
    for side, axis, step in (items[:split], 0, 1), (items[:split:-1], -1, -1):
        for item in side:
            x = _index_axis(x, item, axis)
            if item is None or isinstance(item, slice):
                axis += step
    return x


def _index_axis(x: Value, item: Any, axis: int) -> Any:
    std = _std(x)
    if item is None:
        return std.unsqueeze(x, [axis])
    if not isinstance(item, slice):
        return std.gather(x, _integer(item), axis=axis)
    start, stop, step = (
        i if i is None else _integer(i) for i in (item.start, item.stop, item.step)
    )
    if step == 0:
        raise ArgumentError("the step of a slice cannot be zero")
    if step and step < 0:
        # ONNX clamps the bounds of a backward slice otherwise than Python does.
        x = std.slice(x, [-1], [-_END], [axis], [-1])
        start, stop, step = (
            (start if start is None else ~start),
            (stop if stop is None else ~stop),
            -step,
        )
    if not start and stop is None and step in (None, 1):
        return x
    return std.slice(x, [start or 0], [_END if stop is None else stop], [axis], [step or 1])


def _integer(item: Any) -> int:
    if isinstance(item, bool) or not hasattr(item, "__index__") or np.ndim(item):
        raise ArgumentError(
            f"a symbol is indexed by integers, slices, None and ..., not {item!r}; use Gather"
        )
    return max(-_END, min(operator.index(item), _END))
