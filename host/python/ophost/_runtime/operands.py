"""The inputs of an op's call: their types, and the types that literals take from the others."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._values.arrays import Array, is_literal, precedence
from .._values.types import Type, element_of
from .schema import Schema
from .transfer import read_array


class Symbolic:
    """An input that has a type but no contents, so that a call on it adds a node to a graph."""

    __slots__ = ("type",)
    type: Type


_READY = (Symbolic, _native.Handle)


def type_of(value: Any) -> Type:
    if isinstance(value, Symbolic):
        return value.type
    if isinstance(value, _native.Handle):
        return Type("handle", ())
    array = value if isinstance(value, np.ndarray) else read_array(value, (), "the value")
    return Type(element_of(array.dtype), array.shape)


def convert_inputs(
    schema: Schema, given: Sequence[Any], cast_like: Callable[[Array, Any], Any] | None = None
) -> list[Any]:
    """Makes arrays of all but symbols and handles. Inputs that share a type variable agree.

    `cast_like` makes a literal follow a symbol whose element type is not known yet.
    """
    inputs = list(given)
    shared = {item.variable for item in schema.inputs + schema.outputs if not item.is_variadic}
    leaders: dict[str | None, Any] = {}  # by variable: the input whose type the others follow
    present = [position for position, value in enumerate(inputs) if value is not None]
    for position in sorted(present, key=lambda position: _precedence(inputs[position])):
        argument, value = schema.input_at(position), inputs[position]
        leader = leaders.get(argument.variable)
        element = None if leader is None else type_of(leader).element
        if not isinstance(value, _READY):
            allowed = (element,) if element and element in argument.elements else argument.elements
            array = read_array(value, allowed, f'{schema.full_name}: input "{argument.name}"')
            is_open = leader is not None and not element and is_literal(value)
            inputs[position] = cast_like(array, leader) if cast_like and is_open else array
        if not element and argument.variable is not None and argument.variable in shared:
            leaders[argument.variable] = inputs[position]
    return inputs


def _precedence(value: Any) -> int:
    return -1 if isinstance(value, _READY) else precedence(value)
