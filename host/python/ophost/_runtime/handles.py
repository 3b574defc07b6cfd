"""Handles, and the nodes that load them."""

from typing import Any, NoReturn

from .. import _native
from .._values.copying import Shared
from .._values.errors import error_for


class Handle(_native.Handle, Shared):
    """A reference to a resource. Two handles are equal if they share the resource."""

    __slots__ = ()
    _origin: Any  # which the extension keeps

    def __reduce__(self) -> NoReturn:
        message = f"{self!r} cannot be pickled; load it again in the other process"
        raise error_for("unsupported", message)


def origin_of(handle: _native.Handle) -> Any:
    """The Operation that loads its resource, or None if no loading op made it."""
    return handle._origin


def set_origin(handle: _native.Handle, operation: Any) -> None:
    handle._origin = operation
