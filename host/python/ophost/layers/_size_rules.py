"""The rules for standard ops that take or give shapes, in which sizes may count steps."""

import math
from collections.abc import Sequence

import numpy as np

from .._runtime.ops import definition_of
from .._values.arrays import Array
from .._values.types import Dim
from ._layouts import PLAIN, Layout, Mixing, Use, require

# Among sizes, these stand for those of the axes that count steps, by the number of such axes.
_STEP_SIZES = {2: [-(2**40), -(2**41)], 1: [-(2**42)], 0: []}
_UNKNOWN = -(2**20)  # any other size that is not known

# These only pick and join elements. The readers have a rule for sizes among their inputs.
_MOVERS = {"Concat", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Unsqueeze"}
SIZE_READERS = {"CastLike", "ConstantOfShape", "Expand", "Reshape"}


def _known(shape: Sequence[Dim]) -> list[int]:
    return [size if isinstance(size, int) else _UNKNOWN for size in shape]


def _sizes_of_first(use: Use) -> list[int]:
    sizes, axes = _known(use.shape()), use.layouts[0].axes
    for axis, size in zip(axes, _STEP_SIZES[len(axes)], strict=True):
        sizes[axis] = size
    return sizes


def _sizes_in(use: Use, position: int) -> Array:
    """The elements of an input that holds sizes."""
    if (sizes := use.layouts[position].sizes) is not None:
        return sizes
    if use.is_constant(position):
        return use.constant(position)
    shape = _known(use.shape(position))
    require(not use.layouts[position] and _UNKNOWN not in shape)
    return np.full(shape, _UNKNOWN)


def _holding(sizes: Array) -> Layout:
    return Layout(sizes=sizes) if (sizes < _UNKNOWN).any() else PLAIN


def _shaped(sizes: Sequence[int]) -> Layout:
    """Of a value with that shape."""
    found = sorted((size for size in sizes if size < _UNKNOWN), reverse=True)
    require(found in _STEP_SIZES.values())
    return Layout(tuple(map(sizes.index, found)))


def move_sizes(use: Use) -> list[Layout]:
    """Runs the op on what is known of the sizes."""
    operation = use.node.operation
    require(operation.name in _MOVERS and not use.stepped)
    assert operation.op
    data = use.present if operation.name == "Concat" else [0]
    inputs = [
        _sizes_in(use, i) if i in data else use.constant(i) if use.has(i) else None
        for i in range(len(use.layouts))
    ]
    results = definition_of(operation.op).call(operation, inputs)
    return list(map(_holding, [results] if operation.is_single else results))


def shape(use: Use) -> Layout:
    if use.attribute("start") > max(use.layout.axes):
        return PLAIN
    return _holding(np.array(_sizes_of_first(use)[use.attribute("start") : use.attribute("end")]))


def constant_of_shape(use: Use) -> Layout:
    return _shaped(_sizes_in(use, 0).ravel().tolist())


def expand(use: Use) -> Layout:
    require(use.layouts[0].sizes is None)
    given, wanted = _sizes_of_first(use), _sizes_in(use, 1).ravel().tolist()
    rank = max(len(given), len(wanted))
    given, wanted = ([1] * (rank - len(sizes)) + sizes for sizes in (given, wanted))
    pairs = list(zip(given, wanted, strict=True))
    require(all(min(pair) >= _UNKNOWN or set(pair) <= {1, min(pair)} for pair in pairs))
    return _shaped(list(map(min, pairs)))


def reshape(use: Use) -> Layout:
    """Steps that come first may stay there: as batch and time, or end to end on one axis."""
    if not use.stepped:
        return move_sizes(use)[0]
    use.steps_only_in(0)
    count = len(use.layout.axes)
    require(use.layout.axes == tuple(range(count)))
    given, wanted = _sizes_of_first(use), _sizes_in(use, 1).ravel().tolist()
    if not use.attribute("allowzero"):
        wanted = [size or (given[i] if i < len(given) else 0) for i, size in enumerate(wanted)]
    for steps in _STEP_SIZES[2], _STEP_SIZES[1]:
        first, item = wanted[: len(steps)], wanted[len(steps) :]
        # A -1 counts steps if the rest has as many elements as a step had.
        if min([*given[count:], *item, 1]) > 0 and math.prod(given[count:]) == math.prod(item):
            first = [step if size == -1 else size for size, step in zip(first, steps, strict=False)]
        if first == steps:
            return _shaped(first + item)
    raise Mixing


def flatten(use: Use) -> Layout:
    count = len(use.layout.axes)
    require(use.layout.axes == tuple(range(count)))
    axis = use.attribute("axis")
    require((axis if axis >= 0 else axis + use.rank()) == count)
    return Layout((0,))
