"""Runs an eager call without XLA, which cannot give an output whose size depends on the data."""

import contextlib
from collections.abc import Sequence
from ctypes import POINTER, c_int32, c_int64, c_uint64, c_void_p
from typing import Any

import numpy as np

from ..._runtime.schema import Argument
from ..._values.arrays import Array
from ..._values.errors import error_for
from ..._values.types import to_dtype
from ..common import check, common, structure
from .api import Allocate, bridge, jax
from .call import Call, needs_strings

_Tensor = structure(
    "oph_tensor",
    data=c_void_p,
    device_type=c_int32,
    device_index=c_int32,
    rank=c_int32,
    dtype=c_int32,
    shape=POINTER(c_int64),
    strides=c_void_p,
    byte_offset=c_uint64,
)


def _view_of(array: Array) -> Any:
    kind = (
        4 if array.dtype.name == "bfloat16" else {"i": 0, "u": 1, "f": 2, "b": 6}[array.dtype.kind]
    )
    dtype = 1 << 16 | array.itemsize << 11 | kind  # the bytes of DLPack's type
    return _Tensor(array.ctypes.data, 1, 0, array.ndim, dtype, (c_int64 * array.ndim)(*array.shape))


def run_directly(call: Call, operands: Sequence[Any]) -> list[Any]:
    for argument, result in call.results:
        if result.element == "string":
            raise needs_strings(call.schema, argument)
    arrays = [
        np.ascontiguousarray(x).view(np.int64).reshape(())
        if argument.resource
        else np.asarray(np.asarray(x), to_dtype(str(value.element)), order="C")
        for x, (argument, value) in zip(operands, call.operands, strict=True)
    ]
    views, remaining = (_Tensor * (len(call.inputs) + len(call.schema.inputs)))(), iter(arrays)
    for position, value in enumerate(call.inputs):
        if value is not None:
            views[position] = _view_of(next(remaining))
    outputs: dict[int, Array] = {}

    def allocate(_: int, position: int, address: int) -> int | None:
        like = _Tensor.from_address(address)
        dtype = to_dtype(common().oph_dtype_name(like.dtype).decode())
        with contextlib.suppress(MemoryError, ValueError):
            outputs[position] = np.empty(like.shape[: like.rank], dtype)
            return outputs[position].ctypes.data
        return None

    words = call.describe()
    check(bridge().oph_jax_run(words, len(words) // 8, views, Allocate(allocate)))
    committed = [x.sharding for x in operands if isinstance(x, jax.Array) and x.committed]
    device = min(committed[0].device_set, key=lambda device: device.id) if committed else None
    return [
        jax.device_put(_to_jax(call, call.schema.output_at(position), outputs[position]), device)
        for position in sorted(outputs)
    ]


def _to_jax(call: Call, argument: Argument, array: Array) -> Array:
    if argument.resource:
        return array.reshape(1).view(np.uint32)
    converted = array.astype(call.dtype_of(argument, array.dtype.name), copy=False)
    if converted is not array and (converted != array).any():
        raise error_for(
            "out of range",
            f'{call.schema.full_name}: "{argument.name}" has {array[converted != array][0]}, which '
            "does not fit the int32 that JAX uses for int64; set jax_enable_x64",
        )
    return converted
