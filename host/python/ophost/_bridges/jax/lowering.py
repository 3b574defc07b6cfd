"""Turns the primitive into a custom call of one of the bridge's handlers."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._runtime.schema import Argument
from ..._values.errors import Error, error_for
from ..._values.locks import Locked
from ..._values.types import Type, to_dtype
from ..inference import node_graph
from .api import CAPTURABLE_TARGET, TARGET, bridge, core, jax, mlir, register_handler
from .call import Call, Value
from .effects import ORDERED
from .primitive import primitive

_NARROWS, _LOADS_ONCE = 1, 2  # host/bridges/jax/call.h

_dedicating = Locked()
_dedicated: set[str] = set()


def register_rules() -> None:
    for platform in ("cpu", "cuda"):
        mlir.register_lowering(primitive, partial(_lower, platform), platform)


def _lower(platform: str, context: Any, *operands: Any, call: Call, is_eager: bool = False) -> Any:
    taken = _as_the_op_sees(context.avals_in, call.operands)
    given = _as_the_op_sees(context.avals_out, call.results)
    narrows = any(a.dtype != b.dtype for a, b in zip(given, context.avals_out, strict=True))
    flags = _NARROWS * narrows + _LOADS_ONCE * (call.loads_once and not is_eager)
    description, target = call.describe(), TARGET
    if platform == "cuda":
        if narrows:
            message = (
                f"{call.schema.full_name} gives int64, which JAX would cut to 32 bits on a GPU"
            )
            raise error_for("unsupported", f"{message}; set jax_enable_x64")
        target = CAPTURABLE_TARGET if _is_capturable(call) else TARGET
    elif not (
        flags or call.uses_resources or context.module_context.lowering_parameters.for_export
    ):
        target = _dedicated_target(description)

    tokens = [context.tokens_in.get(ORDERED)] if ORDERED in context.tokens_in.effects() else []
    token_types = [core.abstract_token] * len(tokens)
    results = jax.ffi.ffi_lowering(target, has_side_effect=bool(tokens))(
        context.replace(avals_in=taken + token_types, avals_out=given + token_types),
        *_convert(context, operands, context.avals_in, taken),
        *tokens,
        op=call.schema.full_name,  # for those who read the program
        node=np.frombuffer(description, np.int64),
        flags=np.array([flags], np.int64),
    )
    if tokens:
        later = mlir.TokenSet({ORDERED: results[-1]})
        context.set_tokens_out(context.tokens_in.update_tokens(later))
    return _convert(context, list(results)[: len(given)], given, context.avals_out)


def _as_the_op_sees(types: Sequence[Any], values: Sequence[tuple[Argument, Value]]) -> list[Any]:
    return [
        type if argument.resource else type.update(dtype=to_dtype(str(value.element)))
        for type, (argument, value) in zip(types, values, strict=True)
    ]


def _convert(context: Any, values: Sequence[Any], old: Sequence[Any], new: Sequence[Any]) -> Any:
    triples = zip(values, old, new, strict=True)
    return [x if a.dtype == b.dtype else mlir.convert_hlo(context, x, a, b) for x, a, b in triples]


def _is_capturable(call: Call) -> bool:
    """Whether it is one kernel that reads nothing on the host, which a CUDA graph can replay.

    XLA captures unasked, and fails if a call refuses. So a call that is in doubt is left out.
    """
    if call.is_ordered or call.uses_resources:
        return False
    types = [x and Type(x.element, (None,) * len(x.shape or ())) for x in call.inputs]
    attributes = {name: value.read() for name, value in call.attributes}
    try:
        steps = node_graph(call.schema, types, attributes, call.wanted).list_steps("cuda")
    except Error:  # such as in an export on a machine with no GPU
        return False
    # As listed, the inputs start in host memory. So those that go up are not read there.
    uploads = [node for node, _, _, source, _ in steps if source == "cpu"]
    kernels = [(op, place) for _, op, place, source, _ in steps if not source]
    return kernels == [(call.schema.name, "cuda:0")] and len(uploads) == len(call.operands)


def _dedicated_target(description: bytes) -> str:
    """A quicker handler, while there are any. Its name means the same in a cache on disk."""
    target = f"{TARGET}_{hashlib.sha256(description).hexdigest()[:32]}"
    with _dedicating.lock:
        if target not in _dedicated:
            if not (handler := bridge().oph_jax_dedicated_handler(len(_dedicated))):
                return TARGET
            register_handler(target, "cpu", handler)
            _dedicated.add(target)
    return target
