"""The arguments of a layer's call, as arrays: literals get a type, and sequences are padded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _native
from .._runtime.operands import type_of
from .._runtime.runtime import default_runtime
from .._runtime.transfer import borrow, read_array
from .._values.arrays import Array, is_literal, is_on_device
from .._values.errors import ArgumentError
from .._values.types import Type


@dataclass(frozen=True)
class Argument:
    """An argument of a call. Without its `value`, it is an example of the type."""

    type: Type
    value: Any = None  # padded, if it has lengths
    lengths: tuple[int, ...] | None = None
    is_list: bool = False
    is_literal: bool = False


def input_name(position: int) -> str:
    return f"x_{position}" if position else "x"


def is_list_of_arrays(value: Any) -> bool:
    return isinstance(value, list | tuple) and not is_literal(value)


def read_arguments(values: Sequence[Any], lengths: Any = None) -> list[Argument]:
    arguments = [_read(value, f'"{input_name(i)}"') for i, value in enumerate(values)]
    if lengths is None:
        return arguments
    if any(argument.is_list for argument in arguments):
        raise ArgumentError("a list of sequences has its own lengths; give lengths with an array")
    sizes = read_array(lengths, (), "lengths")
    shape = arguments[0].type.shape or ()
    if len(shape) < 2 or sizes.shape != shape[:1] or sizes.dtype.kind not in "iu":
        raise ArgumentError(
            f'lengths is {type_of(sizes)}, but "x" is {arguments[0].type}; '
            "it needs an integer for each sequence of [batch, time, ...]"
        )
    for size in sizes.tolist():
        if not 0 <= size <= int(shape[1] or 0):
            raise ArgumentError(f'lengths has {size}, but "x" has room for 0 to {shape[1]} steps')
    return [
        replace(each, lengths=tuple(sizes.tolist())) if len(each.type.shape or ()) > 1 else each
        for each in arguments
    ]


def _read(value: Any, what: str) -> Argument:
    if isinstance(value, _native.Handle):
        return Argument(type_of(value), value)
    if is_on_device(value):
        return Argument(borrow(value, default_runtime.native)[1], value)
    if isinstance(value, list | tuple) and not value:
        raise ArgumentError(f"{what} is an empty list, which shows no type or shape")
    if is_list_of_arrays(value) or _is_ragged(value):
        return _pad(value, what)
    array = _array(value, what)
    return Argument(type_of(array), array, is_literal=is_literal(value))


def _is_ragged(value: Any) -> bool:
    if not isinstance(value, list | tuple) or not all(hasattr(x, "__len__") for x in value):
        return False
    return not isinstance(value[0], str | bytes) and len(set(map(len, value))) > 1


def _array(value: Any, what: str) -> Array:
    array = read_array(value, (), what)
    return array.astype(np.float32) if is_literal(value) and array.dtype.kind == "f" else array


def _pad(sequences: Sequence[Any], what: str) -> Argument:
    arrays = [_array(each, f"sequence {i} of {what}") for i, each in enumerate(sequences)]
    longest = max(arrays, key=lambda array: array.shape[:1])
    for position, (array, given) in enumerate(zip(arrays, sequences, strict=True)):
        is_blank = is_literal(given) and array.shape == (0,)
        fits = array.ndim and (array.dtype, array.shape[1:]) == (longest.dtype, longest.shape[1:])
        if not fits and not is_blank:
            raise ArgumentError(
                f"sequence {position} of {what} is {type_of(array)}, but the longest is "
                f"{type_of(longest)}; they must be [time, ...] and differ only in time"
            )
    padded = np.zeros((len(arrays), *longest.shape), longest.dtype)
    if padded.dtype == object:
        padded.fill(b"")
    for row, array in zip(padded, arrays, strict=True):
        if len(array):
            row[: len(array)] = array
    return Argument(type_of(padded), padded, tuple(map(len, arrays)), True, is_literal(sequences))
