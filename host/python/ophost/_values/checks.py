"""Checks of the simple arguments that many functions take."""

import inspect
import numbers
from collections.abc import Callable, Iterable
from typing import Any

from .errors import ArgumentError


def is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def count_option(name: str, value: Any) -> int:
    """An option that the host takes as a count, with zero for its default."""
    if value is None:
        return 0
    if not is_integer(value) or not 0 <= value < 2**63:
        raise ArgumentError(f"{name} must be a count, not {value!r}")
    return int(value)


def check_number(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise ArgumentError(f"{name} must be a number, not {value!r}")
    return float(value)


def check_name(name: Any) -> str:
    if not isinstance(name, str) or not name or not name.isprintable():
        raise ArgumentError(f"{name!r} is not a valid name")
    return name


def check_device_name(device: Any) -> str:
    if not isinstance(device, str) or not device or not device.isprintable():
        raise ArgumentError(f'a device has a name such as "cpu" or "cuda:1", not {device!r}')
    return device


def as_list(items: Any) -> list[Any]:
    """One item may stand for a list of it."""
    is_several = isinstance(items, Iterable) and not isinstance(items, str)
    return list(items) if is_several else [items]


def signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # as for some built-in functions
        return None


def check_call(owner: object, function: Callable[..., Any], inputs: Any, options: Any) -> None:
    """Fails unless the function takes these arguments. `owner` is what the user called."""
    try:
        if signature := signature_of(function):
            signature.bind(*inputs, **options)
    except TypeError as error:
        count = f"{len(inputs)} input{'s' * (len(inputs) != 1)}"
        raise ArgumentError(f"{owner} was given {count}: {error}") from None
