"""vmap, as a loop, since no signature says that an op treats its first axis as a batch.

JAX would put the loop of an outer vmap inside that of an inner one. Effects would show that, so
their loops stay one primitive, which gathers the levels, until it is run.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .api import ad, batching, core, jax, mlir
from .gradient import tangent
from .primitive import primitive

Levels = tuple[tuple[bool, ...], ...]  # from the outermost: whether each operand has that axis

_loops = core.Primitive("ophost_loops")
_loops.multiple_results = True


def register_rules() -> None:
    for mapped in (primitive, tangent):
        batching.primitive_batchers[mapped] = partial(_batch, mapped)
    batching.primitive_batchers[_loops] = partial(_batch, primitive)
    _loops.def_impl(_compiled)
    _loops.def_effectful_abstract_eval(_types)
    mlir.register_lowering(_loops, mlir.lower_fun(_run))
    ad.primitive_jvps[_loops] = _differentiate


def _batch(
    mapped: Any, operands: Sequence[Any], axes: Sequence[Any], levels: Levels = (), **settings: Any
) -> tuple[Sequence[Any], list[int]]:
    pairs = zip(operands, axes, strict=True)
    moved = [x if axis is None else jax.numpy.moveaxis(x, axis, 0) for x, axis in pairs]
    levels = (tuple(axis is not None for axis in axes), *levels)
    if mapped is primitive and settings["call"].is_ordered:
        results = _loops.bind(*moved, levels=levels, **settings)
    else:
        results = _compiled(*moved, levels=levels, mapped=mapped, **settings)
    return results, [0] * len(results)


def _run(*operands: Any, levels: Levels, mapped: Any = primitive, **settings: Any) -> Any:
    if not levels:
        return mapped.bind(*operands, **settings)

    def step(items: Sequence[Any]) -> Any:
        merged = (x if item is None else item for x, item in zip(operands, items, strict=True))
        return _run(*merged, levels=levels[1:], mapped=mapped, **settings)

    return jax.lax.map(
        step, [x if has else None for x, has in zip(operands, levels[0], strict=True)]
    )


# Or an eager vmap would compile its loop anew in each call.
_compiled = jax.jit(_run, static_argnames=("levels", "mapped", "call", "of"), inline=True)


def _types(*operands: Any, **settings: Any) -> tuple[Any, Any]:
    traced = jax.make_jaxpr(partial(_run, **settings))(*operands)
    return traced.out_avals, traced.effects


def _differentiate(operands: Sequence[Any], tangents: Sequence[Any], **settings: Any) -> Any:
    moving = {at: x for at, x in enumerate(tangents) if type(x) is not ad.Zero}

    def run(values: dict[int, Any]) -> Any:
        return _run(*(values.get(at, x) for at, x in enumerate(operands)), **settings)

    return jax.jvp(run, [{at: operands[at] for at in moving}], [moving])
