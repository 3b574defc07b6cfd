"""What is known of a value before it exists: its element type and its shape."""

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .errors import ArgumentError, error_for

Dim: TypeAlias = int | str | None  # a size, a name, or unknown
Shape: TypeAlias = tuple[Dim, ...] | None  # None: the rank is unknown
ShapeLike: TypeAlias = Iterable[Dim] | None

# The element types that arrays have, in the order in which a list tries them when its op takes
# several: signed, unsigned, floats and bool, each with the widest first. The last is ml_dtypes'.
NUMBERS: list[str] = ["bfloat16"]
_NAMES: dict[np.dtype[Any], str] = {}


def declare_element(element: str) -> None:
    """The extension calls this, as it is imported, for each of the host's types that NumPy has."""
    _NAMES[np.dtype(element)] = element
    order = sorted(_NAMES, key=lambda dtype: ("iufb".index(dtype.kind), -dtype.itemsize))
    NUMBERS[:-1] = [_NAMES[dtype] for dtype in order]


class Type(NamedTuple):
    """A type, any part of which may be unknown. It prints as `float32[N, 3]`."""

    element: str | None = None  # "float32", "string", "handle" and so on
    shape: Shape = None
    resource: str | None = None  # what a handle refers to, such as "fst.Fst"

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The NumPy type of the elements, which is `object` for strings and handles."""
        return to_dtype(self.element) if self.element else None

    def __repr__(self) -> str:
        if self.element == "handle":
            return f"resource<{self.resource}>" if self.resource else "handle"
        return (self.element or "?") + format_shape(self.shape)


def merge_types(one: Type, other: Type) -> Type | None:
    """All that the two say together, or None if they contradict each other."""
    element, resource = one.element or other.element, one.resource or other.resource
    if other.element not in (None, element) or other.resource not in (None, resource):
        return None
    if one.shape is None or other.shape is None:
        return Type(element, other.shape if one.shape is None else one.shape, resource)
    if len(one.shape) != len(other.shape):
        return None
    pairs = list(zip(one.shape, other.shape, strict=True))
    if any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs):
        return None
    shape = tuple(a if isinstance(a, int) or b is None else b for a, b in pairs)
    return Type(element, shape, resource)


def format_shape(shape: Shape) -> str:
    if shape is None:
        return "[...]"
    return "[" + ", ".join("?" if dim is None else str(dim) for dim in shape) + "]"


def to_dtype(element: str) -> np.dtype[Any]:
    if element != "bfloat16":
        return np.dtype(element if element in NUMBERS else object)
    try:
        import ml_dtypes  # only now, so that those who have no use for it pay nothing
    except ImportError:
        message = "NumPy has bfloat16 only through the package ml_dtypes; install that"
        raise error_for("unsupported", message) from None
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ == "bfloat16"


def kind_of(dtype: np.dtype[Any]) -> str:
    """As `dtype.kind`, which for bfloat16 does not say that it is a float."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def from_npy(array: Any) -> Any:
    """NumPy saves bfloat16 as two bytes of no type, and loads those. This gives the type back."""
    return array.view(to_dtype("bfloat16")) if array.dtype == "V2" else array


def element_of(dtype: np.dtype[Any]) -> str | None:
    """Our name for a NumPy type of either byte order, or None if we have no such type."""
    if dtype.kind in "OSTU":
        return "string"
    if is_bfloat16(dtype):
        return "bfloat16"
    return _NAMES.get(dtype) or _NAMES.get(dtype.newbyteorder("="))


def make_type(dtype: Any, shape: ShapeLike) -> Type:
    """From what a user writes: any spelling of a NumPy type, "string", or "resource<fst.Fst>"."""
    if isinstance(dtype, str):
        if dtype == "handle":
            return Type("handle", ())
        if dtype.startswith("resource<") and dtype.endswith(">"):
            return Type("handle", (), dtype[len("resource<") : -1])
        if dtype in ("string", "bfloat16"):
            return Type(dtype, make_shape(shape))
    if dtype is None:
        return Type(None, make_shape(shape))
    try:
        element = element_of(np.dtype(dtype))
    except (TypeError, ValueError):
        element = None
    if not element:
        known = ", ".join(sorted(NUMBERS))
        raise ArgumentError(f"{dtype!r} is not an element type; use {known} or string")
    return Type(element, make_shape(shape))


def make_shape(shape: ShapeLike) -> Shape:
    if shape is None:
        return None
    try:
        if not isinstance(shape, str):
            return tuple(map(_make_dim, shape))
    except (TypeError, ValueError):
        pass
    raise ArgumentError(f"{shape!r} is not a shape; give a list of sizes, names and None")


def _make_dim(dim: Dim) -> Dim:
    if dim is None or isinstance(dim, str):
        return dim or None
    size = operator.index(dim)
    if not -1 <= size < 2**63:
        raise ValueError(size)
    return None if size == -1 else size
