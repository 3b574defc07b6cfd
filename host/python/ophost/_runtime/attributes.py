"""Attribute values, from what a user writes to what the extension takes."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from .. import _native
from .._values.errors import ArgumentError
from .._values.paths import absolute, encode_path
from .runtime import default_runtime
from .transfer import read_array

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

    @property
    def contents(self) -> Hashable:
        """Equal for equal settings, whereas a tensor's payload equals only itself."""
        if self.kind != _native.ATTRIBUTE_TENSOR:
            return self
        array = self.payload.read()
        elements = tuple(array.flat) if array.dtype == object else array.tobytes()
        return self.name, array.dtype, array.shape, elements

    def __reduce__(self) -> tuple[Any, ...]:
        if self.kind == _native.ATTRIBUTE_TENSOR:
            return tensor_setting, (self.name, self.payload.read())
        return Setting, tuple(self)


def tensor_setting(name: str, array: Any) -> Setting:
    """A node copies its attributes, so the tensor may be of any host."""
    return make_setting(default_runtime.native, name, _native.ATTRIBUTE_TENSOR, array, "a copy")


def make_setting(host: _native.Host, name: str, kind: int, value: Any, owner: str) -> Setting:
    what = f'{owner}: attribute "{name}"'
    if kind == _native.ATTRIBUTE_TENSOR:
        return Setting(name, kind, _native.Value(host, read_array(value, (), what)))
    if kind == _native.ATTRIBUTE_PATH:
        # Made absolute now, so that it means the same after a change of folder.
        path = encode_path(value, what)
        return Setting(name, kind, (path and absolute(path),))
    element, is_list = _KINDS[kind]
    is_array = hasattr(value, "tolist") and not isinstance(value, type)
    array = read_array(value.tolist() if is_array else value, (element,), what)
    if array.ndim > is_list:
        raise ArgumentError(f"{what} must be {'a flat list' if is_list else 'a single value'}")
    return Setting(name, kind, tuple(array.flat) if element == "string" else array.tobytes())
