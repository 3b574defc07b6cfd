"""Attribute values, from what a user writes to what the extension takes."""

import os
from typing import Any, NamedTuple

from . import _native
from ._arrays import to_array
from ._errors import ArgumentError

# By kind: the type of the elements, and whether there may be several.
_KINDS = {
    _native.ATTRIBUTE_INT: ("int64", False),
    _native.ATTRIBUTE_FLOAT: ("float32", False),
    _native.ATTRIBUTE_STRING: ("string", False),
    _native.ATTRIBUTE_INTS: ("int64", True),
    _native.ATTRIBUTE_FLOATS: ("float32", True),
    _native.ATTRIBUTE_STRINGS: ("string", True),
}


class Setting(NamedTuple):
    """One attribute of a node. The payload is packed numbers, a tuple of bytes, or a tensor."""

    name: str
    kind: int
    payload: Any


def make_setting(host: _native.Host, name: str, kind: int, value: Any, owner: str) -> Setting:
    what = f'{owner}: attribute "{name}"'
    if kind == _native.ATTRIBUTE_TENSOR:
        return Setting(name, kind, _native.Value(host, to_array(value, (), what)))
    if kind == _native.ATTRIBUTE_PATH:
        # Made absolute now, so that it means the same after a change of folder.
        path = encode_path(value, what)
        return Setting(name, kind, (path and absolute(path),))
    element, is_list = _KINDS[kind]
    array = to_array(value.tolist() if hasattr(value, "tolist") else value, (element,), what)
    if array.ndim > is_list:
        raise ArgumentError(f"{what} must be {'a flat list' if is_list else 'a single value'}")
    return Setting(name, kind, tuple(array.flat) if element == "string" else array.tobytes())


def encode_path(path: Any, what: str) -> bytes:
    try:
        encoded = os.fsencode(path)
    except (TypeError, UnicodeError):
        encoded = None
    if encoded is None or b"\0" in encoded:
        raise ArgumentError(f"{what} must be a path, not {path!r}")
    return encoded


def absolute(path: bytes) -> bytes:
    """Unlike os.path.abspath it keeps "..", whose meaning depends on symbolic links."""
    return path if os.path.isabs(path) else os.path.join(os.getcwdb(), path.removeprefix(b"./"))
