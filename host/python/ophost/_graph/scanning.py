"""The nodes of ONNX's Scan."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._runtime.attributes import Setting
from .._runtime.operands import type_of
from .._runtime.ops import Operation
from .._values.errors import ArgumentError
from .._values.types import Type
from .building import trace
from .nodes import Body, Value, node_of


def trace_steps(
    step: Callable[..., Iterable[Any]], states: Sequence[Any], sequences: Sequence[Any]
) -> Body:
    types = [*map(type_of, states), *(_item_type(type_of(each)) for each in sequences)]
    is_open = any(isinstance(v, Value) and node_of(v).is_open for v in (*states, *sequences))
    return trace(step, types, is_open)


def scan_operation(body: Body, state_count: int, go_backwards: bool = False) -> Operation:
    counts = {"input": len(body.formals) - state_count, "output": len(body.outputs) - state_count}
    settings = [
        Setting("body", _native.ATTRIBUTE_GRAPH, body),
        Setting("num_scan_inputs", _native.ATTRIBUTE_INT, np.int64(counts["input"]).tobytes()),
    ]
    for side, count in counts.items():
        if go_backwards and count:
            ones = np.ones(count, np.int64).tobytes()
            settings.append(Setting(f"scan_{side}_directions", _native.ATTRIBUTE_INTS, ones))
    return Operation("", "Scan", tuple(settings), (True,) * len(body.outputs), None)


def count_states(operation: Operation) -> int:
    """Of an operation from `scan_operation`."""
    body, sequence_count = (setting.payload for setting in operation.settings[:2])
    return len(body.formals) - int(np.frombuffer(sequence_count, np.int64)[0])


def _item_type(batch: Type) -> Type:
    if batch.shape == ():
        raise ArgumentError(f"a map or scan walks the first axis, which {batch} does not have")
    return Type(batch.element, batch.shape and batch.shape[1:])
