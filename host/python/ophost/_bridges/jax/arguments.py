"""Binds the arguments of a call in JAX, and converts them as JAX's own functions do."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ... import _native
from ..._runtime.attributes import make_setting
from ..._runtime.schema import Argument, Attribute, Schema
from ..._values.arrays import Array, has_floats, is_literal, one_of, precedence, to_array
from ..._values.errors import ArgumentError, error_for
from ..common import Plugin, host
from ..gradients import attribute_has_no_gradient
from ..inference import READ_BY_INFERENCE
from .api import ad, core, jax
from .call import HANDLE, Call, Value, needs_strings, needs_x64

_NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32"}

# By its kind, what a Python number that has been through jax.jit may become. A narrower integer
# type might not hold it.
_FLOATS = ("float32", "float64", "float16", "bfloat16")
_WEAK_FITS = {"f": _FLOATS, "i": ("int64", *_FLOATS)}


def bind(
    plugin: Plugin, schema: Schema, arguments: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Call, list[Any]]:
    """Gives the call and its operands."""
    inputs, given, wanted, _ = schema.bind(arguments, keywords)
    narrows = not jax.config.jax_enable_x64
    arrays = _convert(schema, inputs, narrows)
    if schema.has_state:  # which must be the same whether or not a default is spelt out
        given = {x.name: x.default for x in schema.attributes if x.default is not None} | given
    attributes = tuple(
        (item.name, encode(schema, item, given[item.name]))
        for item in schema.attributes
        if item.name in given
    )
    index = next(at for at, other in enumerate(plugin.schemas) if other is schema)
    call = Call(plugin, index, describe(schema, arrays, narrows), attributes, wanted, narrows)
    if not all(y.is_known for _, y in call.results):
        call = replace(call, inputs=tuple(map(_with_contents, call.inputs, arrays)))
    return call, [array for array in arrays if array is not None]


def describe(schema: Schema, arrays: Sequence[Any], narrows: bool) -> tuple[Value | None, ...]:
    return tuple(
        None if x is None else _value_of(schema.input_at(at), jax.typeof(x), narrows)
        for at, x in enumerate(arrays)
    )


def _value_of(argument: Argument, type: Any, narrows: bool) -> Value:
    if argument.resource:
        return HANDLE
    element = type.dtype.name
    is_wide = narrows and element == "int32" and element not in argument.elements
    return Value("int64" if is_wide and "int64" in argument.elements else element, type.shape)


def _with_contents(value: Value | None, array: Any) -> Value | None:
    if value is None or value.element == "handle" or isinstance(array, core.Tracer):
        return value
    is_small = math.prod(array.shape) <= READ_BY_INFERENCE
    return Value.of(np.asarray(array).astype(value.element)) if is_small else value


# ---- Inputs ----


def _is_array(value: Any) -> bool:
    return isinstance(value, jax.Array | core.Tracer)


def _precedence(value: Any) -> int:
    """An array with a weak type counts as a literal."""
    if _is_array(value):
        return 0 if not jax.typeof(value).weak_type else 1 if value.dtype.kind == "f" else 2
    return precedence(value)


def _convert(schema: Schema, inputs: Sequence[Any], narrows: bool) -> list[Any]:
    """A number, or an array with a weak type, follows an array with the same type variable."""
    arrays, leaders = [_stacked(value) for value in inputs], dict[str | None, str]()
    present = [position for position, value in enumerate(arrays) if value is not None]
    for position in sorted(present, key=lambda position: _precedence(arrays[position])):
        argument = schema.input_at(position)
        what = f'{schema.full_name}: input "{argument.name}"'
        if argument.resource:
            arrays[position] = _to_handle(arrays[position], what)
            continue
        allowed = _usable_elements(schema, argument, narrows)
        if _precedence(arrays[position]) and leaders.get(argument.variable) in allowed:
            allowed = [leaders[argument.variable]]
        array = arrays[position] = _to_array(arrays[position], allowed, narrows, what)
        if argument.variable:
            leaders.setdefault(argument.variable, array.dtype.name)
    return arrays


def _stacked(value: Any) -> Any:
    is_list = isinstance(value, list | tuple) and any(map(_is_array, jax.tree.leaves(value)))
    return jax.numpy.asarray(value) if is_list else value


def _usable_elements(schema: Schema, argument: Argument, narrows: bool) -> list[str]:
    """The types that an array may have. An int32 becomes an int64 with no loss."""
    numbers = [name for name in argument.elements if name not in ("string", "handle")]
    if not numbers:
        raise needs_strings(schema, argument)
    usable = [name for name in numbers if not narrows or name not in _NARROWED]
    usable += ["int32"] * (narrows and "int64" in numbers and "int32" not in numbers)
    if not usable:
        raise needs_x64(schema, argument, numbers[0])
    return usable


def _to_handle(value: Any, what: str) -> Any:
    """An id from another framework is a number."""
    if isinstance(value, _native.Handle):
        raise ArgumentError(f"{what} is a handle of ophost's own; load the resource in JAX")
    if isinstance(value, int) and 0 <= value < 2**63:
        return np.array([value], np.int64).view(np.uint32)
    is_array = _is_array(value) or isinstance(value, np.ndarray)
    if is_array and (value.dtype, value.shape) == (np.uint32, (2,)):
        return value
    found = f"{value.dtype}{list(value.shape)}" if is_array else type(value).__name__
    raise ArgumentError(
        f"{what} is {found}, but must be a handle from an op, a uint32[2], "
        "or int() of another framework's"
    )


def _to_array(value: Any, allowed: Sequence[str], narrows: bool, what: str) -> Any:
    if not _is_array(value):
        # An integer that is too large for int32 gets better words from _narrowed.
        is_integer = narrows and "int32" in allowed and is_literal(value) and not has_floats(value)
        choices = [*allowed, *["int64"] * is_integer] if is_literal(value) else []
        value = to_array(value, choices, what)
        value = _narrowed(value, what) if narrows else value
    elif value.dtype.name not in allowed and jax.typeof(value).weak_type:
        fitting = [name for name in _WEAK_FITS.get(value.dtype.kind, ()) if name in allowed]
        value = value.astype(fitting[0]) if fitting else value
    if value.dtype.name not in allowed:
        message = f"{what} is {value.dtype.name}, but must be {one_of(allowed)}"
        raise ArgumentError(f"{message}; convert it with .astype()")
    return value


def _narrowed(array: Array, what: str) -> Array:
    """JAX would let an integer wrap around."""
    narrowed = array.astype(_NARROWED.get(array.dtype.name, array.dtype), copy=False)
    if narrowed is not array and array.dtype.kind != "f" and (narrowed != array).any():
        message = f"{what} has {array[narrowed != array][0]}, which does not fit {narrowed.dtype}"
        raise error_for("out of range", f"{message}; set jax_enable_x64")
    return narrowed


# ---- Attributes ----


def encode(schema: Schema, attribute: Attribute, value: Any) -> Value:
    what = f'{schema.full_name}: attribute "{attribute.name}"'
    for tracer in (leaf for leaf in jax.tree.leaves(value) if isinstance(leaf, core.Tracer)):
        if isinstance(tracer, ad.JVPTracer | ad.LinearizeTracer):
            raise attribute_has_no_gradient(schema, attribute.name)
        raise ArgumentError(f"{what} has no value while JAX traces; pass a number or a NumPy array")
    if attribute.kind != _native.ATTRIBUTE_TENSOR:
        setting = make_setting(host(), attribute.name, attribute.kind, value, schema.full_name)
        return Value.of_payload(attribute.kind, setting.payload)
    array = to_array(np.asarray(value) if _is_array(value) else value, (), what)
    if array.dtype == object:
        raise error_for("unsupported", f"{what} is a tensor of strings, and JAX has none")
    return Value.of(array)
