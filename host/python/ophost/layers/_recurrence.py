"""Layers that run a cell along the time axis of [batch, time, ...]."""

from typing import Any

from .._graph.nodes import node_of
from .._graph.symbols import Symbol
from .._values.errors import ArgumentError
from ._base import Layer, fresh, is_rowwise
from ._builder import on_symbols
from ._composed import Sequential, as_layer
from ._context import State, as_tuple, known_shape, size_of, std_for
from ._loop import Loop, Outcome
from ._lstm import LSTM
from ._parts import common_device, note_use
from ._sequences import Packing, check_axes, different_lengths, packing_of


class Recurrence(Layer):
    """Runs `cell` over [batch, time, ...], and gives each step's output.

    The cell is an LSTM, or a function of the state and then the step's inputs, which gives the new
    state. In a chain such as `f >> cell`, the others apply to each step. `initial_state` is a
    number, an array, a symbol or a tuple of them, and may also be given with the call.
    """

    _reads_time = True
    _is_fold = False

    def __init__(self, cell: Any, *, go_backwards: bool = False, initial_state: Any = None) -> None:
        self.cell = as_layer(cell)
        self.go_backwards = bool(go_backwards)
        self.initial_state = initial_state

    @on_symbols
    def forward(self, *inputs: Any, initial_state: Any = None) -> Any:
        outcome, packing = self._run(inputs, initial_state)
        outputs = [packing.from_loop(y) if packing else _swap_axes(y) for y in outcome.outputs]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _run(self, inputs: State, initial: Any) -> tuple[Outcome, Packing | None]:
        initial = self.initial_state if initial is None else initial
        packing = self._check(inputs)
        if not packing:
            inputs = (inputs[0], *(_checked_against(inputs[0], x) for x in inputs[1:]))
        stages = _stages(self.cell)
        while len(stages) > 1 and len(inputs) == 1 and _takes_all_steps(stages[0], inputs[0]):
            inputs = as_tuple(stages.pop(0)(*inputs))
        loop = Loop(
            self, packing, initial, inputs[0], go_backwards=self.go_backwards, is_fold=self._is_fold
        )
        sequences = tuple(packing.to_loop(x) if packing else _swap_axes(x) for x in inputs)
        *before, cell = stages
        if type(cell) is LSTM and not loop.probe(before, sequences)[1]:
            return loop.with_lstm_op(before, cell, sequences), packing
        return loop.with_scan(stages, sequences), packing

    def _device_served(self) -> str | None:
        return common_device(_stages(self.cell))

    def _check(self, inputs: State) -> Packing | None:
        first = inputs[0]
        for x in inputs:
            shape = known_shape(x, 2, self, "[batch, time, ...]")
            if packing_of(x) is not packing_of(first):
                raise different_lengths(*filter(None, (packing_of(first), packing_of(x))))
            check_axes(repr(first), first.shape or (), repr(x), shape)
        return packing_of(first)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.cell!r}{', go_backwards=True' * self.go_backwards})"


class Fold(Recurrence):
    """A Recurrence that gives only each sequence's last output, or its last states."""

    _is_fold = True

    def __init__(
        self,
        cell: Any,
        *,
        go_backwards: bool = False,
        initial_state: Any = None,
        return_full_state: bool = False,
    ) -> None:
        super().__init__(cell, go_backwards=go_backwards, initial_state=initial_state)
        self.return_full_state = bool(return_full_state)

    @on_symbols
    def forward(self, *inputs: Any, initial_state: Any = None) -> Any:
        outputs, states = self._run(inputs, initial_state)[0]
        return states if self.return_full_state else outputs[0] if len(outputs) == 1 else outputs


class Bidirectional(Layer):
    """Runs one cell forwards and another backwards, and joins their outputs along the last axis.

    With one cell, the other is like it, with parameters of its own. Either may be a Recurrence or a
    Fold.
    """

    def __init__(self, forwards: Any, backwards: Any = None) -> None:
        first = as_layer(forwards)
        second = fresh(first) if backwards is None else as_layer(backwards)
        if backwards is None and isinstance(second, Recurrence):
            second.go_backwards = not second.go_backwards
        self.forwards = first if isinstance(first, Recurrence) else Recurrence(first)
        if not isinstance(second, Recurrence):
            second = Recurrence(second, go_backwards=True)
        self.backwards = second
        if self.forwards.go_backwards or not self.backwards.go_backwards:
            raise ArgumentError(
                f"{self!r} needs a layer that goes forwards, then one with go_backwards"
            )

    @on_symbols
    def forward(self, *inputs: Any) -> Any:
        halves = (*as_tuple(self.forwards(*inputs)), *as_tuple(self.backwards(*inputs)))
        return std_for(*halves).concat(*halves, axis=-1)

    def _device_served(self) -> str | None:
        return common_device((self.forwards, self.backwards))

    def __repr__(self) -> str:
        return f"Bidirectional({self.forwards!r}, {self.backwards!r})"


def _checked_against(first: Symbol, x: Symbol) -> Symbol:
    """`x`, once the run has found its batch and time to be those of `first`, and not broadcast."""
    std, names = std_for(first, x), f"{first.name or node_of(first)} and {x.name or node_of(x)}"
    shape = x.shape or ()
    for axis, word in enumerate(("batch", "time")):
        if shape[axis] is None or shape[axis] != (first.shape or ())[axis]:
            parts = (std.shape(x, end=axis), size_of(first, axis), std.shape(x, start=axis + 1))
            name = f"the {word} axes of {names} must agree"
            x = std.reshape(x, std.concat(*parts, axis=0), allowzero=1, name=name)
    return x


def _swap_axes(x: Symbol) -> Symbol:
    rank = len(known_shape(x, 2, "a Recurrence", "steps of [batch, ...]"))
    swapped: Symbol = std_for(x).transpose(x, perm=[1, 0, *range(2, rank)])
    return swapped


def _stages(layer: Layer) -> list[Layer]:
    """The layers of a chain. Each knows its device, since placing a layer places all in it."""
    if type(layer) is not Sequential or not len(layer):
        return [layer]
    note_use(layer)
    return [each for stage in layer for each in _stages(stage)]


def _takes_all_steps(stage: Layer, x: Symbol) -> bool:
    """Whether one call on the whole batch gives what a call for each step would."""
    return is_rowwise(stage) and (len(x.shape or ()) > 2 or "int" in (x.type.element or ""))
