"""Ends the ids that no array holds any more.

Each pass through jax.jit or jax.lax.scan copies a handle, so the end of the array that an op gave
says little. It only makes the id a suspect, and `collect` then looks for it in the other arrays.
"""

import contextlib
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._values.errors import ArgumentError
from .. import common as _bridges
from .api import bridge, jax, xla_bridge

_suspects: list[int] = []


def id_of(handle: Any) -> Any:
    """An id from another framework stays as it is."""
    if getattr(handle, "dtype", None) != np.uint32:
        return handle
    if handle.shape != (2,):
        raise ArgumentError(f"a handle is a uint32[2], not a uint32{list(handle.shape)}")
    return _ids_in(handle)[0]


def _ids_in(array: Any) -> list[int]:
    return list(np.ascontiguousarray(array).view(np.int64).ravel().tolist())


def watch(array: Any, ids: Iterable[int]) -> None:
    weakref.finalize(array, _suspects.extend, ids)


def settle() -> list[Any]:
    """Waits for the work that JAX has been given, by any thread. Gives the live arrays."""
    arrays = [x for name in xla_bridge.backends() for x in jax.live_arrays(name)]
    for array in arrays:
        # A failure is for the array's user to see, and another thread may have donated it.
        with contextlib.suppress(RuntimeError):
            array.block_until_ready()
    return arrays


def collect() -> None:
    suspects = set(iter(bridge().oph_jax_take_abandoned_id, 0))
    with contextlib.suppress(IndexError):
        while True:
            suspects.add(_suspects.pop())
    for array in settle() if suspects else ():
        if array.dtype == np.uint32 and array.shape[-1:] == (2,) and array.is_fully_addressable:
            with contextlib.suppress(RuntimeError):
                if held := suspects.intersection(_ids_in(array)):
                    suspects -= held
                    watch(array, held)
    for number in suspects:
        _bridges.release(number)
