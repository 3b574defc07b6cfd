"""Tensors on a device, as users see them."""

from typing import Any, NoReturn

import numpy as np

from .. import _native
from .._values.arrays import CUDA, Array
from .._values.errors import ArgumentError, error_for
from .._values.types import Type, to_dtype
from .host import Host, host_or_default, runtime_of
from .runtime import default_runtime
from .transfer import DeviceValue


class DeviceArray(DeviceValue):
    """A tensor in a device's memory. It can be fed to a session, and passes by DLPack.

    `DeviceArray(value, "cuda:0")` makes a copy there. `numpy.asarray` copies it back.
    """

    def __init__(self, value: Any, device: str, *, host: Host | None = None) -> None:
        runtime = runtime_of(host_or_default(host))
        if runtime.find_device(device) == "cpu":
            raise ArgumentError("a DeviceArray is not for the CPU; use numpy.asarray")
        self._adopt(_native.Value(runtime.native, value, device))

    def _adopt(self, value: _native.Value) -> None:
        self._value = value
        element, self.shape, *self._dlpack_device = _native.describe_capsule(value.export(True))
        self.dtype = to_dtype(element)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._dlpack_device[0], self._dlpack_device[1]

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The tensor is complete, so no `stream` has anything to wait for."""
        is_versioned = max_version is not None and max_version[0] >= 1
        if dl_device is not None and tuple(dl_device) == (1, 0) and copy is not False:
            return _native.Value(default_runtime.native, self.numpy()).export(is_versioned)
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"{self!r} passes as it is, or as a copy in host memory")
        return self._value.export(is_versioned)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ArgumentError(f"{self!r} can be read only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> NoReturn:
        raise error_for("unsupported", f"{self!r} cannot be pickled or copied; use its numpy()")

    def __repr__(self) -> str:
        kind, index = self._dlpack_device
        device = f"cuda:{index}" if kind == CUDA else f"device {index} of DLPack's type {kind}"
        return f"<ophost.DeviceArray {Type(self.dtype.name, self.shape)} on {device}>"


def wrap_device_value(value: _native.Value) -> DeviceArray:
    array = DeviceArray.__new__(DeviceArray)
    array._adopt(value)
    return array
