"""Arguments and attributes, between a signature's terms and TensorFlow's."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _native
from ..._runtime.attributes import make_setting
from ..._runtime.schema import Argument, Attribute, Schema
from ..._values.arrays import Array, has_floats, is_literal, to_array
from ..._values.errors import ArgumentError, error_for
from ..._values.types import NUMBERS, Type, from_npy
from ..common import host, refuse_foreign_handle
from ..gradients import attribute_has_no_gradient
from ..inference import READ_BY_INFERENCE
from .api import eager_calls, tf

_PACKED = {
    _native.ATTRIBUTE_INT: np.int64,
    _native.ATTRIBUTE_INTS: np.int64,
    _native.ATTRIBUTE_FLOAT: np.float32,
    _native.ATTRIBUTE_FLOATS: np.float32,
}


# ---- Arguments ----


def is_list(argument: Argument) -> bool:
    return argument.is_optional or argument.is_variadic


def group(arguments: Sequence[Argument], values: Sequence[Any]) -> list[Any]:
    """From one value per position to one per argument, which may be a list."""
    groups = []
    for index, argument in enumerate(arguments):
        items = values[index:] if argument.is_variadic else values[index : index + 1]
        present = [item for item in items if item is not None]
        groups.append(present if is_list(argument) else present[0])
    return groups


def spread(arguments: Sequence[Argument], groups: Sequence[Any]) -> list[Any]:
    """The reverse of `group`. Any argument may come as a list."""
    values: list[Any] = []
    for argument, given in zip(arguments, groups, strict=True):
        items = list(given) if isinstance(given, list | tuple) else [given]
        values += items if items or argument.is_variadic else [None]
    return values


def to_tensor(value: Any, argument: Argument, leader: str | None, what: str) -> Any:
    refuse_foreign_handle(value, argument, what, "TensorFlow")
    allowed = ("int64",) if argument.resource else argument.elements
    if not any(map(tf.is_tensor, tf.nest.flatten(value))):
        if is_literal(value) and leader in allowed:
            allowed = (leader,)
        elif is_literal(value) and "float32" in allowed and has_floats(value):
            allowed = ("float32",)  # as TensorFlow reads a float
        array = to_array(value, allowed, what)
        return tf.constant(array, tf.string if array.dtype == object else None)
    try:
        tensor = tf.convert_to_tensor(value)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{what} cannot be read as a dense tensor: {error}") from None
    if tf.DeviceSpec.from_string(tensor.device).device_type not in (None, "CPU"):
        raise error_for(
            "unsupported",
            f"{what} is on {tensor.device}; the bridge takes only CPU tensors, so pass it through "
            'tf.identity under tf.device("CPU")',
        )
    element = tensor.dtype.base_dtype.name
    if element not in allowed:
        names = " or ".join(name for name in allowed if name != "handle")
        raise ArgumentError(f"{what} is {element}, but must be {names}; convert it with tf.cast")
    return tensor


def describe(tensor: Any, argument: Argument, is_eager: bool) -> Type | Array:
    """What inference may know of an input."""
    if argument.resource:
        return Type("handle", (), argument.resource)
    element, shape = tensor.dtype.base_dtype.name, tensor.shape
    if is_eager or shape.rank is None:
        return Type(element)
    if element in NUMBERS and shape.is_fully_defined():
        is_small = shape.num_elements() <= READ_BY_INFERENCE
        value = tf.get_static_value(tensor) if is_small else None
        if value is not None:
            return np.asarray(value, element)
    return Type(element, tuple(shape.as_list()))


# ---- Attributes ----


def _is_watched(value: Any) -> bool:
    """Whether a tape would want a derivative by it."""
    tensors = [tf.convert_to_tensor(item) for item in tf.nest.flatten(value) if tf.is_tensor(item)]
    floats = [tensor for tensor in tensors if tensor.dtype.is_floating]
    return bool(floats and eager_calls.TFE_Py_TapeSetPossibleGradientTypes(floats))


def encode(schema: Schema, attribute: Attribute, value: Any) -> tuple[Any, ...]:
    """The items of the list that TensorFlow gets."""
    owner = schema.full_name
    if not isinstance(value, int | float | str) and _is_watched(value):
        raise attribute_has_no_gradient(schema, attribute.name)
    if attribute.kind == _native.ATTRIBUTE_TENSOR:
        array = to_array(value, (), f'{owner}: attribute "{attribute.name}"')
        np.save(file := io.BytesIO(), array.astype("S") if array.dtype == object else array)
        return (file.getvalue(),)
    payload = make_setting(host(), attribute.name, attribute.kind, value, owner).payload
    packed = _PACKED.get(attribute.kind)
    return tuple(np.frombuffer(payload, packed).tolist() if packed else payload)


def decode(attribute: Attribute, items: tuple[Any, ...]) -> Any:
    if attribute.kind >= _native.ATTRIBUTE_INTS:
        return items
    is_tensor = attribute.kind == _native.ATTRIBUTE_TENSOR
    return from_npy(np.load(io.BytesIO(items[0]))) if is_tensor else items[0]
