"""The nodes of ONNX's Loop and If."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import _native
from .._runtime.attributes import Setting
from .._runtime.operands import type_of
from .._runtime.ops import Operation
from .._values.errors import ArgumentError
from .._values.types import Type
from .building import trace
from .nodes import Body, Value, node_of

_STEP_TYPES = (Type("int64", ()), Type("bool", ()))


def trace_loop(step: Callable[..., Iterable[Any]], states: Sequence[Any]) -> Body:
    """Traces `step(number, goes_on, *states)`, which gives `goes_on`, the states and more.

    A state may change its shape, so this is repeated until the types hold for every step.
    """
    types = list(map(type_of, states))
    is_open = any(isinstance(state, Value) and node_of(state).is_open for state in states)
    while True:
        body = trace(step, [*_STEP_TYPES, *types], is_open)
        after = (output.type for output in body.outputs[1:])
        common = [_common_type(i, *pair) for i, pair in enumerate(zip(types, after, strict=False))]
        if common == types:
            for formal in body.formals:
                formal.set_shape(formal.shape)  # so that it is saved, as ONNX Runtime requires
            return body
        types = common


def _common_type(index: int, before: Type, after: Type) -> Type:
    if before.element and after.element and before.element != after.element:
        raise ArgumentError(f"state {index} of the loop starts as {before}, but becomes {after}")
    if before.shape is None or after.shape is None or len(before.shape) != len(after.shape):
        return before._replace(shape=None)
    sizes = zip(before.shape, after.shape, strict=True)
    return before._replace(shape=tuple(old if old == new else None for old, new in sizes))


def loop_operation(body: Body) -> Operation:
    settings = (Setting("body", _native.ATTRIBUTE_GRAPH, body),)
    return Operation("", "Loop", settings, (True,) * (len(body.outputs) - 1), None)


def if_operation(then_branch: Body, else_branch: Body) -> Operation:
    settings = (
        Setting("then_branch", _native.ATTRIBUTE_GRAPH, then_branch),
        Setting("else_branch", _native.ATTRIBUTE_GRAPH, else_branch),
    )
    return Operation("", "If", settings, (True,) * len(then_branch.outputs), None)
