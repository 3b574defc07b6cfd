"""Reads tensors that may be on a device: in place, or as a copy in host memory."""

from collections.abc import Sequence
from typing import Any

from .. import _native
from .._values.arrays import (
    CUDA,
    LEGACY_DEFAULT_STREAM,
    Array,
    is_on_device,
    one_of,
    to_array,
    with_flags_applied,
)
from .._values.errors import ArgumentError, Error, error_for
from .._values.types import Type
from .runtime import default_runtime


class DeviceValue:
    """A tensor on a device that one of our own hosts holds."""

    _value: _native.Value

    def numpy(self) -> Array:
        """A copy in host memory."""
        return self._value.read()


def native_value(value: DeviceValue) -> _native.Value:
    return value._value


def borrow(value: Any, host: _native.Host) -> tuple[object, Type]:
    """A capsule of a tensor on a device, whose producer's work comes before ours; and its type."""
    kind, index = value.__dlpack_device__()
    if kind == CUDA:
        host.find_device(f"cuda:{index}")  # loads the plugin
    stream = LEGACY_DEFAULT_STREAM if kind == CUDA else None
    try:
        value = with_flags_applied(value)
        try:
            capsule = value.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # a producer from before DLPack 1.0
            capsule = value.__dlpack__(stream=stream)
    except Exception as error:
        raise ArgumentError(f"a tensor on a device cannot be read: {error}") from None
    return capsule, Type(*_native.describe_capsule(capsule)[:2])


def await_default_stream(index: int) -> None:
    """Any copy to a GPU does that, since the CUDA plugin's streams follow the default one."""
    try:
        _native.Value(default_runtime.native, to_array(0, (), ""), f"cuda:{index}")
    except Error as error:
        message = f"a tensor in managed memory cannot be read without waiting for its GPU: {error}"
        raise error_for(error.code, message) from None


def read_array(value: Any, allowed: Sequence[str], what: str) -> Array:
    """As `to_array`, which takes only what is in host memory."""
    if isinstance(value, DeviceValue):
        value = value.numpy()
    elif is_on_device(value):
        value = _native.Value(default_runtime.native, value).read()
    return to_array(value, allowed, what)


def convert(value: Any, allowed: Sequence[str], what: str, host: _native.Host) -> Any:
    """What the extension can borrow: an array, or the capsule of a tensor on a device."""
    if not is_on_device(value):
        return to_array(value, allowed, what)
    capsule, type = borrow(value, host)
    if allowed and type.element not in allowed:
        raise ArgumentError(f"{what} is {type.element}, but must be {one_of(allowed)}")
    return capsule
