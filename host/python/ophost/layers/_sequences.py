"""Sequences of different lengths.

Inside a model they have no padding: their steps lie end to end, as if they were one sequence of
the shape [1, steps, ...]. So no op ever sees a value that is not real, and a mean is one over the
real steps. A batch that needs no padding keeps the shape [batch, time, ...].
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from .._graph.nodes import Apply, Node, Placement, Value, mark_of, node_of, set_mark
from .._graph.placement import placement
from .._graph.symbols import NoValueError, Symbol, constant
from .._values.context import holding
from .._values.errors import ArgumentError
from ._context import known_shape, map_results, size_of, std_for
from ._following import follow
from ._layouts import PACKED, PLAIN, Layout, Mixing

_ON_CPU = Placement("cpu", is_required=False)
_is_unpacking: ContextVar[bool] = ContextVar("is_unpacking", default=False)


class MixedStepsError(ArgumentError):
    """An op works along the batch or time axis, so it cannot be given lengths."""


class Packing:
    """Where the steps of each sequence lie."""

    def __init__(self, lengths: Symbol, padded: Symbol, label: str) -> None:
        """`padded` is any of the batches that have these lengths, and `label` is for messages."""
        known_shape(padded, 2, label, "[batch, time, ...]")
        is_vector = lengths.shape is None or len(lengths.shape) == 1
        if not is_vector or "int" not in (lengths.type.element or "int"):
            raise ArgumentError(f"lengths must be a vector of integers, not {lengths.type}")
        self.label = label
        suffix = lengths.name or str(node_of(lengths).serial)
        self.axes = (f"rows_by_{suffix}", f"steps_by_{suffix}")
        self.std = std_for(lengths, padded)
        self._padded_sizes = padded.shape[:2] if padded.shape else ()
        with holding(placement, _ON_CPU):
            self._measure(lengths, padded)

    def _measure(self, lengths: Symbol, padded: Symbol) -> None:
        std = self.std
        self.batch, self.time = size_of(padded, 0), size_of(padded, 1)
        # An index out of range is the only way in which a standard op can refuse a value.
        lengths = std.cast_like(lengths, constant(0))
        lengths = std.reshape(lengths, self.batch, allowzero=1, name="one length for each sequence")
        allowed = std.range(0, std.squeeze(self.time) + 1, 1)
        checked = std.where(lengths < 0, lengths - self.time - 1, lengths)
        self.lengths: Symbol = std.gather(allowed, checked, name="lengths from 0 to the time axis")
        self._starts = std.cum_sum(self.lengths, 0, exclusive=1)
        self._steps = std.range(0, std.squeeze(self.time), 1)
        self._is_real = self._steps < std.unsqueeze(self.lengths, [1])  # [batch, time]
        self._count = std.reduce_sum(self.lengths)
        is_full = std.equal(self._count, self.batch * self.time)
        shapes = (std.concat(self.batch, self.time, axis=0), std.concat([1], self._count, axis=0))
        shape = std.where(is_full, *shapes)
        self._owners, self._times = (
            std.reshape(each, shape, allowzero=1).set_shape(self.axes)
            for each in std.split(std.non_zero(self._is_real), num_outputs=2, outputs=2)
        )
        # The loop over time ends with the longest sequence, which stands in for those that ended.
        longest = std.reduce_max(std.concat(self.lengths, [0], axis=0), keepdims=0)
        self._loop_steps = std.unsqueeze(std.range(0, longest, 1), [1])
        self.is_running: Symbol = self._loop_steps < self.lengths  # [time, batch]
        rows = std.range(0, std.squeeze(self.batch), 1)
        stand_in = std.arg_max(std.concat(self.lengths, [-1], axis=0))
        self.sources: Symbol = std.where(self.is_running, rows, stand_in)  # [time, batch]
        self._packed_from_padded = self._owners * self.time + self._times
        self._packed_from_loop = self._times * self.batch + self._owners
        self._loop_from_packed = std.gather(self._starts, self.sources) + self._loop_steps
        places = std.unsqueeze(self._starts, [1]) + self._steps
        self._padded_from_packed = std.where(self._is_real, places, self._count)

    def pack(self, padded: Symbol) -> Symbol:
        shape = known_shape(padded, 2, self.label, "[batch, time, ...]")
        check_axes(self.label, self._padded_sizes, repr(padded), shape)
        return self._take(
            self._flatten(padded, self.batch * self.time), self._packed_from_padded, True
        )

    def pad(self, packed: Symbol) -> Symbol:
        """[batch, time, ...], with zeros or empty strings after the end of each sequence."""
        flat = self._flatten(packed, self._count)
        item = self.std.concat([1], self.std.shape(flat, start=1), axis=0)
        blank = constant("") if flat.type.element == "string" else constant(0, flat.type.element)
        rows = self.std.concat(flat, self.std.expand(blank, item), axis=0)
        padded = self._take(rows, self._padded_from_packed, False)
        return padded.set_shape([*self._padded_sizes, *(flat.shape or ())[1:]])

    def to_loop(self, packed: Symbol) -> Symbol:
        """[time, batch, ...], in which a sequence that has ended repeats one that has not."""
        return self._take(self._flatten(packed, self._count), self._loop_from_packed, False)

    def from_loop(self, stacked: Symbol) -> Symbol:
        flat = self._flatten(stacked, self.std.size(self.sources) + constant([0]))
        return self._take(flat, self._packed_from_loop, True)

    def _flatten(self, x: Symbol, rows: Symbol) -> Symbol:
        """Joins the first two axes, which is an error unless that gives so many rows."""
        item = known_shape(x, 2, "a batch of sequences", "[batch, time, ...]")[2:]
        with holding(_is_unpacking, True):
            is_known = all(isinstance(size, int) for size in item)
            sizes = constant(item, "int64") if is_known else self.std.shape(x, start=2)
            with holding(placement, _ON_CPU):
                shape = self.std.concat(rows, sizes, axis=0)
            flat: Symbol = self.std.reshape(x, shape, allowzero=1)
        return flat.set_shape([None, *item])

    def _take(self, flat: Symbol, indices: Symbol, is_packed: bool) -> Symbol:
        result: Symbol = self.std.gather(flat, indices)
        set_mark(result, Mark(self, PACKED) if is_packed else None)
        return result


class Mark(NamedTuple):
    """On each symbol that has the steps of some sequences, or sizes that depend on them."""

    packing: Packing
    layout: Layout


def _layout_of(value: Value) -> Layout:
    mark: Mark | None = mark_of(value)
    try:
        return PLAIN if mark is None else mark.layout.within(value.shape)
    except Mixing:
        raise _mixed(node_of(value), mark_of(value).packing) from None


def packing_of(value: Value) -> Packing | None:
    """If its first two axes are the batch and time of sequences of different lengths."""
    return mark_of(value).packing if _layout_of(value).axes == PACKED.axes else None


def pass_marks(node: Apply, outputs: Sequence[Value]) -> None:
    if _is_unpacking.get() or node.is_open:  # an open node is made again once it is bound
        return
    first, *others = dict.fromkeys(mark.packing for mark in map(mark_of, node.uses) if mark)
    if others:
        raise different_lengths(first, others[0])
    try:
        layouts = follow(node, [output.shape for output in outputs], _layout_of, first.axes)
    except Mixing as mixing:
        raise _mixed(node, first, *mixing.args) from None
    for output, layout in zip(outputs, layouts, strict=True):
        set_mark(output, Mark(first, layout) if layout else None)


def check_index(symbol: Value, key: Any) -> None:
    if packing_of(symbol) and not isinstance(key, tuple) and key is not Ellipsis:
        raise NoValueError(
            f"{symbol!r} stands for a list of sequences, and cannot be indexed like one"
        )


def _mixed(node: Node, packing: Packing, advice: str | None = None) -> MixedStepsError:
    return MixedStepsError(
        f"{node!r} {'may work' if advice else 'works'} along the batch or time axis of "
        f"{packing.label}, whose sequences have different lengths; "
        f"{advice or 'use Recurrence or Fold for that'}"
    )


def different_lengths(first: Packing, second: Packing | None = None) -> ArgumentError:
    return ArgumentError(
        f"the sequences of {first.label} and of {second.label if second else 'an array'} do not "
        "agree; inputs that are used together must have the same lengths"
    )


def check_axes(name: str, shape: Sequence[Any], other_name: str, other: Sequence[Any]) -> None:
    for axis, size, other_size in zip(("batch", "time"), shape, other, strict=False):
        if isinstance(size, int) and isinstance(other_size, int) and size != other_size:
            raise ArgumentError(
                f"the {axis} axis of {name} has the size {size}, but that of {other_name} has "
                f"{other_size}; they must agree"
            )


def call_with_lengths(
    function: Callable[..., Any], inputs: Sequence[Any], packings: Sequence[Packing | None]
) -> tuple[Any, dict[Symbol, Packing]]:
    """Calls `function` on padded inputs. Gives padded results, and says which are sequences."""
    pairs = zip(inputs, packings, strict=True)
    result = function(*(packing.pack(x) if packing else x for x, packing in pairs))
    sequences: dict[Symbol, Packing] = {}

    def pad(value: Any) -> Any:
        mark: Mark | None = mark_of(value) if isinstance(value, Symbol) else None
        if mark is None or mark.packing not in packings or not _layout_of(value):
            return value
        if not packing_of(value):
            raise _mixed(node_of(value), mark.packing)
        padded = mark.packing.pad(value)
        sequences[padded] = mark.packing
        return padded

    return map_results(pad, result), sequences
