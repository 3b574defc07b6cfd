"""The one primitive of all ops: its types, and its eager run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._values.errors import error_for
from . import handles
from .api import core, dispatch, jax
from .call import Call
from .direct import run_directly
from .effects import EFFECTS, finish

primitive = core.Primitive("ophost")
primitive.multiple_results = True


def apply(call: Call, operands: Sequence[Any]) -> list[Any]:
    """A kernel sees whole arrays, so those whose types are sharded are gathered."""
    whole = [_gathered(x) for x in operands]
    return list(primitive.bind(*core.auto_insert_reshard(*whole), call=call))


def _replicated(sharding: Any) -> Any:
    return sharding.update(spec=jax.sharding.PartitionSpec())


def _gathered(array: Any) -> Any:
    sharding = jax.typeof(array).sharding
    is_whole = all(axis is None for axis in sharding.spec)
    return array if is_whole else jax.sharding.reshard(array, _replicated(sharding))


def type_like(operands: Sequence[Any], shape: Sequence[Any], dtype: Any) -> Any:
    """A type on the operands' mesh, which varies over the same axes of a shard_map."""
    if not operands:
        return core.ShapedArray(shape, dtype)
    like = max(operands, key=lambda operand: not operand.sharding.mesh.empty)
    return like.update(
        shape=shape, dtype=dtype, weak_type=False, sharding=_replicated(like.sharding)
    )


@primitive.def_effectful_abstract_eval  # type: ignore[untyped-decorator]
def _types(*operands: Any, call: Call, is_eager: bool = False) -> tuple[list[Any], Any]:
    types = []
    for argument, result in call.results:
        if argument.resource:
            types.append(type_like(operands, (2,), np.dtype(np.uint32)))
            continue
        dtype = call.dtype_of(argument, result.element) if result.element else None
        if not result.is_known:
            raise error_for(
                "unsupported",
                f'{call.schema.full_name}: the size of "{argument.name}" depends on values that '
                "are not known while JAX traces; call the op outside jit, vmap and scan, on the "
                "CPU, or pass the input that sets the size as a list or a NumPy array",
            )
        types.append(type_like(operands, result.shape or (), dtype))
    return types, EFFECTS if call.is_ordered else core.no_effects


# ---- Eager calls ----


@primitive.def_impl  # type: ignore[untyped-decorator]
def _run(*operands: Any, call: Call) -> Sequence[Any]:
    gives_ids = any(argument.resource for argument, _ in call.results)
    if gives_ids:
        handles.collect()
    # With constants XLA could run it, but would compile it for each of their values.
    is_open = call.has_constants or not all(y.is_known for _, y in call.results)
    is_on_cpu = all(map(_is_on_cpu, operands))
    if is_open and is_on_cpu:
        if call.is_ordered:
            finish()
        results = run_directly(call, operands)
    else:
        results = dispatch.apply_primitive(primitive, *operands, call=call, is_eager=True)
        if call.is_ordered and is_on_cpu:  # or the next call would get this one's error
            finish()
    if gives_ids:
        given = zip(call.operands, operands, strict=True)
        earlier = [handles.id_of(x) for (argument, _), x in given if argument.resource]
        for (argument, _), y in zip(call.results, results, strict=True):
            if argument.resource and (number := handles.id_of(y)) not in earlier:
                handles.watch(y, [number])
    return results


def _is_on_cpu(array: Any) -> bool:
    return not isinstance(array, jax.Array) or all(d.platform == "cpu" for d in array.devices())
