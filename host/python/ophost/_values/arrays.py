"""Converts whatever a user passes into an array that the extension can borrow."""

import contextlib
import itertools
import reprlib
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import ArgumentError, Error, error_for
from .hooks import Hook
from .types import NUMBERS, element_of, kind_of, to_dtype

Array: TypeAlias = NDArray[Any]

_RANK_LIMIT = 32  # OPH_MAX_RANK
CUDA = 2  # DLPack's type of device
_MANAGED = 13
_IN_HOST_MEMORY = (1, 3, 11, _MANAGED)  # its types for plain, pinned and managed memory
LEGACY_DEFAULT_STREAM = 1  # as DLPack numbers it; the CUDA plugin's streams wait for that one
_PLAIN = (int, float, str, bytes, range)

# Relabels a capsule of bfloat16 as uint16, and says whether it was one.
relabel_bfloat16: Hook[Callable[[object], bool]] = Hook()
# Waits for the work on the legacy default stream of the GPU with that index.
await_gpu: Hook[Callable[[int], None]] = Hook()


def is_literal(value: object) -> bool:
    """Whether the value is written in Python, and so has no element type. A list of arrays has."""
    for _ in range(_RANK_LIMIT):
        if not isinstance(value, list | tuple):
            return isinstance(value, _PLAIN) and not isinstance(value, np.generic)
        if not value or isinstance(value[0], np.generic | type(None)):
            break
        value = value[0]
    return True


def precedence(value: Any) -> int:
    """Which input sets a shared type. A float comes before other literals, as in add(1, 0.5)."""
    return 0 if not is_literal(value) else 1 if has_floats(value) else 2


def has_floats(literal: Any) -> bool:
    try:
        return bool(np.asarray(literal).dtype.kind == "f" and np.size(literal))
    except Exception:
        return False  # to_array will say what is wrong with it


def to_array(value: Any, allowed: Sequence[str], what: str) -> Array:
    """Gives an array with one of the `allowed` element types, or any if there are none.

    A literal takes a type that it fits. An array keeps its own, and its memory where it can.
    Strings become an object array of bytes, but `bytes` is a uint8 vector where no string will do.
    """
    if isinstance(value, bytes) and "uint8" in allowed and "string" not in allowed:
        return np.frombuffer(value, np.uint8)
    if tuple(allowed) == ("handle",):
        raise ArgumentError(f"{what} must be a handle from an op, not {reprlib.repr(value)}")
    array = _read(value, what)
    if array.ndim > _RANK_LIMIT:
        message = f"{what} has rank {array.ndim}, above the limit of {_RANK_LIMIT}"
        raise error_for("limit exceeded", message)
    if is_literal(value):
        return _fit(value, array, allowed, what)
    element = element_of(array.dtype)
    if element == "string" and array.size and all(isinstance(v, Number) for v in array.flat):
        element = None  # an object array of numbers, as a column of a table may be
    if element == "string":
        array = _encode(array, what)
    if element is None or (allowed and element not in allowed):
        raise ArgumentError(_wrong_type(element or str(array.dtype), allowed, what))
    if not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides):
        return array.astype(array.dtype.newbyteorder("="), order="C")
    return array


def _exports_numbers(value: Any) -> bool:
    """Whether to use DLPack. TensorFlow offers it for strings too, and then aborts the process."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return False
    dtype = getattr(value, "dtype", None)
    is_number = str(getattr(dtype, "name", dtype)).rpartition(".")[2] in NUMBERS
    return is_number or dtype is None or not hasattr(value, "__array__")


def is_on_device(value: Any) -> bool:
    try:
        return _exports_numbers(value) and value.__dlpack_device__()[0] not in _IN_HOST_MEMORY
    except Exception:
        return False  # to_array will say what is wrong with it


def with_flags_applied(value: Any) -> Any:
    """PyTorch may negate or conjugate a tensor by a flag alone, which DLPack does not carry."""
    for method in ("resolve_conj", "resolve_neg"):
        value = getattr(value, method)() if hasattr(value, method) else value
    return value


def from_strings(items: list[str], shape: tuple[int, ...]) -> Array:
    return np.array(items, dtype=object).reshape(shape)


class _Producer:
    """Stands between a producer of DLPack and NumPy, which would refuse bfloat16."""

    is_bfloat16 = False

    def __init__(self, value: Any) -> None:
        self._value = value

    def __dlpack_device__(self) -> Any:
        return self._value.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        kind, index = getattr(self._value, "__dlpack_device__", lambda: (1, 0))()
        if kind == _MANAGED:  # the host can read it, but a GPU may still be writing it
            options["stream"] = LEGACY_DEFAULT_STREAM
        capsule = self._value.__dlpack__(**options)
        if kind == _MANAGED:
            await_gpu.get()(index)
        self.is_bfloat16 = relabel_bfloat16.get()(capsule)
        return capsule


def _read(value: Any, what: str) -> Array:
    try:
        if not _exports_numbers(value):
            _check_parts(value, what)
            return np.asarray(value)
        array = np.from_dlpack(producer := _Producer(with_flags_applied(value)))
    except Error:
        raise
    except Exception as error:
        raise ArgumentError(f"{what} cannot be read as an array: {error}") from None
    # For a null pointer, as that of a tensor that is being traced, NumPy allocates and reads junk.
    # PyTorch adds a view's offset to it first.
    offset = value.storage_offset() * array.itemsize if hasattr(value, "storage_offset") else None
    if array.size and (array.flags.owndata or (offset and array.ctypes.data == offset)):
        raise ArgumentError(f"{what} cannot be read as an array: it has no memory of its own")
    return array.view(to_dtype("bfloat16")) if producer.is_bfloat16 else array


def _check_parts(value: Any, what: str) -> None:
    """Refuses what NumPy would change with no word, in an array or in those of nested lists."""
    if type(value) is np.ndarray or isinstance(value, _PLAIN):
        return
    arrays, level = [], [value]
    for _ in range(_RANK_LIMIT + 1):
        kinds = set(map(type, level))
        if any(issubclass(kind, np.ndarray) for kind in kinds):
            arrays += [part for part in level if isinstance(part, np.ndarray)]
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            break
        lists = {id(part): part for part in level if isinstance(part, list | tuple)}
        level = list(itertools.chain.from_iterable(lists.values()))
    if any(type(array) is not np.ndarray and np.ma.is_masked(array) for array in arrays):
        raise ArgumentError(f"{what} has masked elements; choose their value with .filled()")
    types = {array.dtype for array in arrays}
    if len(types) > 1 and not _share_a_type(arrays):
        raise ArgumentError(
            f"{what} has arrays of {' and '.join(sorted(each.name for each in types))}, "
            "which no one type holds exactly; convert them with .astype()"
        )


def _share_a_type(arrays: Sequence[Array]) -> bool:
    dtype = np.result_type(*{array.dtype for array in arrays})
    numbers = (array for array in arrays if kind_of(array.dtype) in "biuf")
    return all(_convert_exactly(array, dtype) is not None for array in numbers)


def _wrong_type(element: str, allowed: Sequence[str], what: str) -> str:
    numbers = [name for name in allowed if name in NUMBERS]
    if element == "|V2":
        return f"{what} is V2, as numpy.load gives bfloat16; use .view(ml_dtypes.bfloat16)"
    if not allowed:
        return f"{what} is {element}, which ophost does not have; convert it with .astype()"
    message = f"{what} is {element}, but must be {one_of(allowed)}"
    if element == "string" or not numbers:
        return message
    like = "float32" if element == "bfloat16" else element
    safe = [
        name
        for name in numbers
        if name != "bfloat16" and like in NUMBERS and np.can_cast(like, name)
    ]
    floats = [name for name in ("float64", "float32") if name in numbers]
    return f'{message}; convert it with .astype("{(safe or floats or numbers)[0]}")'


def one_of(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _encode(array: Array, what: str) -> Array:
    encoded = np.empty(array.size, dtype=object)
    for index, item in enumerate(array.ravel().tolist()):
        if not isinstance(item, str | bytes):
            raise ArgumentError(
                f"{what} must hold only numbers or only strings, but has {reprlib.repr(item)}"
            )
        try:
            encoded[index] = (
                item.encode(errors="surrogateescape") if isinstance(item, str) else bytes(item)
            )
        except UnicodeError as error:
            raise ArgumentError(f"{what} cannot be written in UTF-8: {error}") from None
    return encoded.reshape(array.shape)


def _fit(literal: Any, array: Array, allowed: Sequence[str], what: str) -> Array:
    """`array` is NumPy's own reading of `literal`."""
    if array.dtype.kind == "f" and (np.abs(array, dtype=float) >= 2.0**53).any():
        array = _keep_integers(literal, array)
    element = element_of(array.dtype)
    if array.size == 0 and tuple(allowed) == ("string",):
        return array.astype(object)
    if array.dtype.kind in "SU" and (not allowed or "string" in allowed):
        # NumPy's reading drops trailing zero bytes, and turns numbers among strings into text.
        return _encode(np.array(literal, dtype=object), what)
    numbers = [name for name in NUMBERS if not allowed or name in allowed]
    if "float32" in numbers and "bfloat16" in numbers and element != "bfloat16":
        numbers.remove("bfloat16")  # it fits no more, and ml_dtypes may be missing
    kind = kind_of(array.dtype)
    if kind in "biuf":
        # A float stays a float if it can, even when its value is whole.
        numbers.sort(key=lambda name: (name != element, kind_of(to_dtype(name)) != kind))
        for name in numbers:
            fitted = _convert_exactly(array, to_dtype(name))
            if fitted is not None:
                return fitted
    wanted = one_of(allowed) if allowed else "any element type"
    raise ArgumentError(f"{what} is {reprlib.repr(literal)}, which does not fit {wanted}")


def _keep_integers(literal: Any, floats: Array) -> Array:
    """NumPy rounds a large integer beside a float, or beside one that needs another type.

    For whole numbers this gives a type that holds them all, or else objects, which fit none.
    """
    written = np.array(literal, dtype=object)
    items = [item.item() if isinstance(item, np.generic) else item for item in written.flat]
    is_exact = all(float(item) == item for item in items if isinstance(item, int))
    fractions = [not item.is_integer() for item in items if isinstance(item, float)]
    if any(fractions) or (fractions and is_exact):
        return floats
    for name in "int64", "uint64", "float64":
        with contextlib.suppress(OverflowError, ValueError):
            if (exact := np.array(items, name)).tolist() == items:
                return exact.reshape(written.shape)
    return written


def _convert_exactly(array: Array, dtype: np.dtype[Any]) -> Array | None:
    """None if a value would change, other than a fraction by rounding to the nearest float."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if kind_of(array.dtype) == kind_of(dtype) == "f":
        return converted if (np.isfinite(converted) == np.isfinite(array)).all() else None
    # Python compares integers with floats exactly, which NumPy does not.
    return converted if converted.tolist() == array.tolist() else None
