"""Tensors on a device, and the placing of nodes."""

import contextlib
from collections.abc import Iterator
from typing import Any, NoReturn, Self

import numpy as np

from .. import _native
from .._graph.building import holding, placement
from .._graph.nodes import Placement
from .._values.arrays import CUDA, Array
from .._values.errors import ArgumentError, error_for
from .._values.types import Type
from .host import Host, host_or_default

_LEGACY_DEFAULT_STREAM = 1  # as DLPack numbers it; the CUDA plugin's streams wait for that one


class DeviceArray:
    """A tensor in a device's memory. It can be fed to a session, and passes by DLPack.

    `DeviceArray(value, "cuda:0")` makes a copy there. `numpy.asarray` copies it back.
    """

    def __init__(self, value: Any, device: str, *, host: Host | None = None) -> None:
        host = host_or_default(host)
        if host._find_device(device) == "cpu":
            raise ArgumentError("a DeviceArray is not for the CPU; use numpy.asarray")
        self._adopt(_native.Value(host._native, value, device))

    @classmethod
    def _wrap(cls, value: _native.Value) -> Self:
        array = cls.__new__(cls)
        array._adopt(value)
        return array

    def _adopt(self, value: _native.Value) -> None:
        self._value = value
        element, self.shape, *self._place = _native.describe_capsule(value.export(True))
        self.dtype = np.dtype(element)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._place[0], self._place[1]

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The tensor is complete, so no `stream` has anything to wait for."""
        if dl_device is not None and tuple(dl_device) == (1, 0) and copy is not False:
            return self.numpy().__dlpack__()  # before NumPy 2.1 it takes no max_version
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"{self!r} passes as it is, or as a copy in host memory")
        return self._value.export(max_version is not None and max_version[0] >= 1)

    def numpy(self) -> Array:
        """A copy in host memory."""
        return self._value.read()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ArgumentError(f"{self!r} can be read only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> NoReturn:
        raise error_for("unsupported", f"{self!r} cannot be pickled or copied; use its numpy()")

    def __repr__(self) -> str:
        kind, index = self._place
        device = f"cuda:{index}" if kind == CUDA else f"device {index} of DLPack's type {kind}"
        return f"<ophost.DeviceArray {Type(self.dtype.name, self.shape)} on {device}>"


@contextlib.contextmanager
def on_device(device: str, *, host: Host | None = None) -> Iterator[None]:
    """The nodes that are made inside must run on that device."""
    with holding(
        placement, Placement(host_or_default(host)._find_device(device), is_required=True)
    ):
        yield


def borrow(value: Any, host: _native.Host) -> tuple[object, Type]:
    """A capsule of a tensor on a device, whose producer's work comes before ours; and its type."""
    kind, index = value.__dlpack_device__()
    if kind == CUDA:
        host.find_device(f"cuda:{index}")  # loads the plugin
    stream = _LEGACY_DEFAULT_STREAM if kind == CUDA else None
    try:
        try:
            capsule = value.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # a producer from before DLPack 1.0
            capsule = value.__dlpack__(stream=stream)
    except Exception as error:
        raise ArgumentError(f"a tensor on a device cannot be read: {error}") from None
    return capsule, Type(*_native.describe_capsule(capsule)[:2])


def download(value: Any) -> Array:
    if isinstance(value, DeviceArray):
        return value.numpy()
    return _native.Value(host_or_default(None)._native, value).read()
