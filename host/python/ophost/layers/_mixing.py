"""Tells whether a standard op works along the batch or time axis, and so would mix sequences."""

from collections.abc import Sequence

import numpy as np

from .._graph.mapping import count_states
from .._graph.nodes import Apply, Constant

_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum", "Mean", "Where"}


def _integers(node: Apply, attribute: str | None, position: int | None = None) -> list[int] | None:
    """An attribute, or else the input at that position if it is a constant."""
    for item in node.operation.settings:
        if item.name == attribute:
            return list(map(int, np.frombuffer(item.payload, np.int64)))
    given = node.inputs[position] if position and position < len(node.inputs) else None
    if given is not None and isinstance(given._node, Constant):
        return list(map(int, given._node.array.flat))
    return None


def _axes_of(node: Apply) -> Sequence[int]:
    """The axes of its first input along which a standard op combines or moves elements."""
    name, rank = node.operation.name, len(node.uses[0].shape or ())
    if name in ("Softmax", "LogSoftmax", "Hardmax", "TopK", "Concat"):
        return _integers(node, "axis") or [-1]
    if name in ("Gather", "GatherElements", "Split", "ArgMax", "ArgMin"):
        return _integers(node, "axis") or [0]
    if name == "LayerNormalization":
        return range((_integers(node, "axis") or [-1])[0] % rank, rank)
    if name == "CumSum":
        return _integers(node, None, 1) or []
    if name == "Slice":
        return _integers(node, "axes", 3) or range(len(_integers(node, "starts", 1) or ()))
    if name.startswith("Reduce"):
        return _integers(node, "axes", 1) or []
    return []


def mixes_steps(node: Apply, axes: tuple[str, str], is_inner: bool = False) -> bool:
    """Whether a standard op, or one in its body, works along an axis with one of these names."""
    name, first = node.operation.name, node.uses[0].shape if node.uses else None
    if node.operation.domain:
        return False
    if name == "Scan":
        count = count_states(node.operation)
        if count and any(
            (x.shape or [None])[0] in axes for x in node.inputs[count:] if x is not None
        ):
            return True
        inner = (each for each in node.bodies[0].nodes if isinstance(each, Apply))
        return any(mixes_steps(each, axes, True) for each in inner)
    if not first:
        return False
    along = _axes_of(node)
    if is_inner and name.startswith("Reduce") and not along:
        along = range(len(first))  # of one sequence, whereas outside it is of all the real steps
    if name in _BROADCASTING:
        # A value for each sequence, as a Fold gives, cannot be lined up with their steps.
        rank = max((len(x.shape or ()) for x in node.uses if x._packing), default=0)
        shapes = (x.shape or () for x in node.uses if not x._packing)
        return any(len(s) == rank > 1 and s[1] == 1 and s[0] not in (1, *axes) for s in shapes)
    is_packed = node.uses[0]._packing is not None
    return any(first[axis] in axes or (is_packed and axis % len(first) < 2) for axis in along)
