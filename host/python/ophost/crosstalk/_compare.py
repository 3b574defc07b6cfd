"""Compares a saved value with the current one."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from .._values.errors import ArgumentError
from .._values.types import is_bfloat16


class Comparison(int):
    """True or false. Printing it says why."""

    explanation: str

    def __new__(cls, agrees: bool, explanation: str = "") -> Self:
        self = super().__new__(cls, agrees)
        self.explanation = explanation
        return self

    def __repr__(self) -> str:
        return f"{bool(self)}: {self.explanation}"


class _Mismatch(Exception):
    """The values have not the same structure."""


Leaves = Iterator[tuple[str, Any, Any]]


def _sequences(place: str, sequences: Any, padded: Any) -> Leaves:
    """Each sequence, after the start of its row of a padded array."""
    if padded.ndim == 0 or len(padded) != len(sequences):
        raise _Mismatch(
            f"{place} has {len(sequences)} sequences against an array of {padded.shape}"
        )
    for index, (sequence, row) in enumerate(zip(sequences, padded, strict=True)):
        steps = np.asarray(sequence)
        yield f"{place}[{index}]", row[: len(steps)] if row.ndim and steps.ndim else row, steps


def _leaves(place: str, saved: Any, current: Any) -> Leaves:
    """Pairs of arrays. As in CNTK, the second is the one that `rtol` is relative to."""
    if isinstance(saved, Mapping) and isinstance(current, Mapping):
        for ours, theirs, side in (saved, current, "saved"), (current, saved, "current"):
            if extra := [key for key in ours if key not in theirs]:
                raise _Mismatch(f"only the {side} value of {place} has the keys {extra[:5]}")
        for key in saved:
            yield from _leaves(f"{place}[{key!r}]", saved[key], current[key])
    elif isinstance(saved, list | tuple) and isinstance(current, list | tuple):
        if len(saved) != len(current):
            raise _Mismatch(f"{place} has {len(current)} items, but {len(saved)} were saved")
        fields = getattr(saved, "_fields", None)
        for index, pair in enumerate(zip(saved, current, strict=True)):
            yield from _leaves(f"{place}.{fields[index]}" if fields else f"{place}[{index}]", *pair)
    elif isinstance(saved, list) and isinstance(current, np.ndarray):
        for where, row, steps in _sequences(place, saved, current):
            yield where, steps, row
    elif isinstance(saved, np.ndarray) and isinstance(current, list):
        yield from _sequences(place, current, saved)
    elif saved is None and current is None:
        return
    elif any(item is None or isinstance(item, Mapping | tuple | list) for item in (saved, current)):
        raise _Mismatch(
            f"{place} is {type(current).__name__}, but {type(saved).__name__} was saved"
        )
    else:
        yield place, _as_array(saved), _as_array(current)


def _as_array(value: Any) -> Any:
    array = np.asarray(value)
    return array.astype(np.float32) if is_bfloat16(array.dtype) else array


def _is_close(place: str, saved: Any, current: Any, tolerance: tuple[float, float, bool]) -> Any:
    kinds = {saved.dtype.kind, current.dtype.kind}
    if kinds <= set("biufc"):
        return np.isclose(saved, current, *tolerance)
    if all(isinstance(item, str | bytes) for side in (saved, current) for item in side.flat):
        return np.asarray(saved.astype(object) == current.astype(object))
    if "O" in kinds:
        raise ArgumentError(f"{place} is not an array, or a list, tuple or dict of arrays")
    raise _Mismatch(f"{place} is {current.dtype}, but {saved.dtype} was saved")


def _explain(place: str, saved: Any, current: Any, tolerance: tuple[float, float, bool]) -> str:
    """Empty if the arrays are close."""
    if saved.shape == current.shape:
        differs = ~_is_close(place, saved, current, tolerance)
        if not differs.any():
            return ""
    if saved.T.shape == current.shape and _is_close(place, saved.T, current, tolerance).all():
        return f"{place} is the transpose of what was saved"
    if saved.shape != current.shape:
        return f"{place} has the shape {current.shape}, but {saved.shape} was saved"
    errors = differs
    if saved.dtype.kind in "biufc":
        with np.errstate(all="ignore"):
            errors = np.where(differs, abs(saved * np.float64(1) - current), -1)
    worst = np.unravel_index(np.argmax(errors), differs.shape)
    return (
        f"{place} differs in {differs.sum()} of {differs.size} elements; the worst, at "
        f"{[int(index) for index in worst]}, is {current[worst]!s}, but {saved[worst]!s} was saved"
    )


def compare_values(
    name: str, saved: Any, current: Any, rtol: float, atol: float, equal_nan: bool
) -> Comparison:
    try:
        for leaf in _leaves(f'"{name}"', saved, current):
            if explanation := _explain(*leaf, (rtol, atol, equal_nan)):
                return Comparison(False, explanation)
    except _Mismatch as mismatch:
        return Comparison(False, str(mismatch))
    return Comparison(True, f'"{name}" is close to what was saved (rtol {rtol:g}, atol {atol:g})')
