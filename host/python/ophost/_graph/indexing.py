"""NumPy's basic indexing of a symbol, as standard ops."""

import operator
from typing import Any

import numpy as np

from .._runtime.host import host_or_default
from .._values.errors import ArgumentError
from .symbols import NoValueError, Symbol, model_host

_END = 2**63 - 1


def index_symbol(x: Symbol, key: Any) -> Symbol:
    if x._packing and not isinstance(key, tuple) and key is not Ellipsis:
        raise NoValueError(f"{x!r} stands for a list of sequences, and cannot be indexed like one")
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


def _index_axis(x: Symbol, item: Any, axis: int) -> Any:
    std = host_or_default(x._node.host or model_host.get())._standard_ops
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
