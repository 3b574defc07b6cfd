"""Handles, and the nodes that load them."""

from typing import Any, NoReturn

from .. import _native
from .._values.copying import Shared
from .._values.errors import ArgumentError, error_for


class Handle(_native.Handle, Shared):
    """A reference to a resource. Two handles are equal if they share the resource."""

    __slots__ = ()
    # The extension keeps these.
    _origin: Any
    _has_changed: bool

    def save(self) -> bytes:
        """The resource's state, if its type has `save` and `restore`."""
        return self._save()

    def restore(self, data: bytes | bytearray | memoryview) -> None:
        """Takes the state that a resource of this type saved. A failure changes nothing."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise ArgumentError(f"restore takes the bytes of a save, not {type(data).__name__}")
        self._restore(bytes(data))

    def __reduce__(self) -> NoReturn:
        message = f"{self!r} cannot be pickled; load it again in the other process"
        raise error_for("unsupported", message)


def origin_of(handle: _native.Handle) -> Any:
    """The Operation that loads its resource, or None if no loading op made it."""
    return handle._origin


def has_changed(handle: _native.Handle) -> bool:
    """Whether it may differ from what its loading op would make."""
    return handle._has_changed


def set_origin(handle: _native.Handle, operation: Any) -> None:
    handle._origin = operation
