"""`out=` in PyTorch, by the rules of its own ops. Dynamo traces this.

The op gives new tensors, which are then copied, so each transform sees calls that it knows. An
eager call writes in place where that comes to the same; see host/bridges/torch/eager.c.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch

from ..._runtime.schema import Schema
from ..._values.errors import ArgumentError, error_for
from .op import PLAIN_TYPES, Call, flatten

_share_storage: Any = torch._C._is_alias_of  # type: ignore[attr-defined]


def out_keyword(schema: Schema) -> str:
    return schema.spare_keyword("out")


def _name(schema: Schema) -> str:
    return f"{schema.full_name}: {out_keyword(schema)}="


def _listed(out: Any) -> list[Any]:
    return list(out) if isinstance(out, list | tuple) else [out]


def check_out(schema: Schema, call: Call, out: Any) -> None:
    """Refuses what can be refused before the op runs, and perhaps has an effect."""
    name, targets, count = _name(schema), _listed(out), sum(call.wanted)
    if any(on and schema.output_at(at).resource for at, on in enumerate(call.wanted)):
        raise error_for("unsupported", f"{name} cannot take a handle; a copy keeps no id alive")
    is_single = count == 1 and not schema.has_variadic_output
    fits = len(targets) == count and is_single != isinstance(out, list | tuple)
    if not fits or not all(isinstance(target, torch.Tensor) for target in targets):
        wanted = "a tensor" if is_single else f"a tuple of {count} tensors"
        raise ArgumentError(f"{name} must be {wanted}")
    given = (*flatten(call.inputs), *call.attributes.values())
    tensors = [value for value in given if isinstance(value, torch.Tensor)]
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (*tensors, *targets)):
        raise RuntimeError(
            f"{schema.full_name}: functions with out=... arguments don't support automatic "
            "differentiation, but one of the arguments requires grad"
        )
    for index, target in enumerate(targets):
        if target.layout != torch.strided:
            raise RuntimeError(f"{name} must be a dense tensor, not {target.layout}")
        steps = zip(target.shape, target.stride(), strict=True)
        if target.numel() and any(stride == 0 and size > 1 for size, stride in steps):
            raise RuntimeError(
                f"{name} has more than one element that refers to a single memory location"
            )
        if any(target is other or _overlap(target, other) for other in targets[:index]):
            raise RuntimeError(f"{name} has two tensors that refer to a single memory location")
        if any(_overlap(target, tensor) == "partial" for tensor in tensors):
            raise RuntimeError(
                f"{name} and an input partly refer to a single memory location; clone() the input"
            )


def _overlap(first: Any, second: Any) -> str:
    """Gives "full", "partial" or "". As in PyTorch, tensors with gaps mostly count as apart."""
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        return ""
    if not {type(first), type(second)} <= PLAIN_TYPES or second.layout != torch.strided:
        return ""
    if second.is_nested or not (first.numel() and second.numel() and _share_storage(first, second)):
        return ""
    ours, theirs = _span(first), _span(second)
    if ours == theirs and first.stride() == second.stride():
        return "full"
    has_gaps = len(ours) != first.nbytes or len(theirs) != second.nbytes
    return "" if has_gaps or ours.stop <= theirs.start or theirs.stop <= ours.start else "partial"


def _span(tensor: torch.Tensor) -> range:
    """The bytes of its storage, from its first element to its last."""
    start = int(tensor.storage_offset())
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    last = start + sum((size - 1) * stride for size, stride in steps)
    return range(start * tensor.itemsize, (last + 1) * tensor.itemsize)


def store(schema: Schema, results: Sequence[Any], out: Any) -> Any:
    """Copies each result that is not None to its place in `out`, and gives what the call does."""
    name = _name(schema)
    pairs = [pair for pair in zip(results, _listed(out), strict=True) if pair[0] is not None]
    for result, target in pairs:
        if target.dtype != result.dtype or target.device != result.device:
            raise RuntimeError(
                f"{name} is {target.dtype} on {target.device}, "
                f"but the result is {result.dtype} on {result.device}"
            )
    for result, target in pairs:
        if target.shape != result.shape:
            if target.numel():
                warnings.warn(
                    f"{name} had the shape {list(target.shape)}, and was resized to "
                    f"{list(result.shape)}; resize it to zero elements first, with resize_(0)",
                    stacklevel=2,
                )
            target.resize_(result.shape)
        target.copy_(result)
    return tuple(out) if isinstance(out, list) else out
