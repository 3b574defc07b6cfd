"""Builds the loop of a Recurrence: as the LSTM op where it can, and otherwise as a Scan."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._graph.building import apply
from .._graph.nodes import Body, Formal, Placement
from .._graph.placement import placement
from .._graph.scanning import scan_operation, trace_steps
from .._graph.symbols import Symbol, as_symbol, constant
from .._values.arrays import is_literal
from .._values.context import holding
from .._values.errors import ArgumentError
from .._values.types import Type, merge_types
from . import _context
from ._arguments import is_list_of_arrays
from ._base import Layer, layers_in
from ._composed import arity
from ._context import (
    Cell,
    State,
    States,
    as_tuple,
    known_shape,
    schemas_in,
    size_of,
    std_for,
    zeros,
)
from ._lstm import LSTM, run_over_time
from ._sequences import Packing, check_axes

# Gives a cell its next `count` states, which are of this type unless the user said otherwise.
Supply = Callable[[int, Type], State]


class Outcome(NamedTuple):
    outputs: State  # of each step, as [time, batch, ...]; for a Fold, of the last
    states: State  # the last


# One step: from the states and the step's items.
Advance = Callable[[State, State], Outcome]


class Loop:
    """Builds the loop of one use of a Recurrence."""

    def __init__(
        self,
        layer: Layer,
        packing: Packing | None,
        initial: Any,
        x: Symbol,
        *,
        go_backwards: bool,
        is_fold: bool,
    ) -> None:
        self.layer = layer  # for messages
        self.go_backwards, self.is_fold = go_backwards, is_fold
        self.packing = packing
        self.std = std_for(x)
        self.batch = packing.batch if packing else size_of(x, 0)
        self.batch_size = None if packing else (x.shape or (None,))[0]
        is_several = isinstance(initial, tuple) or is_list_of_arrays(initial)
        self.given = tuple(initial) if is_several else None
        self.initial = initial

    # ---- States ----

    def _state_type(self, position: int, usual: Type) -> Type:
        """The type of a state: that of its initial value, as far as that shows one."""
        value = self._initial_value(position, usual)
        rows, *item = usual.shape or (None,)
        shape = value.shape or ()
        if value.type.element == "handle":
            return value.type
        return Type(value.type.element, (rows, *(shape[1:] or shape or item)))

    def _initial_value(self, position: int, usual: Type) -> Symbol:
        if self.given is not None and position >= len(self.given):
            raise ArgumentError(
                f"{self.layer!r} has more states than the {len(self.given)} of its initial_state"
            )
        value = self.initial if self.given is None else self.given[position]
        if isinstance(value, Symbol) or not (
            value is None or is_literal(value) or hasattr(value, "dtype")
        ):
            return as_symbol(value)
        if value is None:
            return constant("" if usual.element == "string" else 0, usual.element)
        is_float = "float" in (usual.element or "")
        if is_literal(value):
            is_fraction = np.asarray(value).dtype.kind == "f"
            return constant(value, "float32" if is_fraction and not is_float else usual.element)
        array = np.asarray(value)
        return constant(
            array.astype(usual.dtype) if is_float and array.dtype.kind == "f" else array
        )

    def _start(self, position: int, type: Type) -> Symbol:
        """The initial value of a state, for the whole batch."""
        value = self._initial_value(position, type)
        if value.type.element == "handle":
            return value
        item = (type.shape or ())[1:]
        if len(value.shape or ()) > 1:
            if (value.shape or ())[0] != 1:
                check_axes(
                    "the initial state", (value.shape or ())[:1], "the input", [self.batch_size]
                )
            sizes: list[Any] = [1] * len(item)
        elif value.shape or all(isinstance(size, int) for size in item):
            sizes = [1] if value.shape else list(item)
        else:
            raise ArgumentError(
                f"{self.layer!r} cannot tell the size of {type}; give initial_state"
            )
        shape = self.std.concat(self.batch, constant(sizes, "int64"), axis=0)
        state: Symbol = self.std.expand(value, shape)
        return state.set_shape([None, *item])

    def _check_count(self, count: int) -> None:
        if self.given is not None and len(self.given) != count:
            raise ArgumentError(
                f"{self.layer!r} has {count} state{'s' * (count != 1)}, "
                f"but its initial_state has {len(self.given)}"
            )

    # ---- One step ----

    def _step(
        self, stages: Sequence[Layer], items: State, supply: Supply, may_guess: bool
    ) -> Outcome:
        """Applies the stages. The first that needs more inputs than it gets is given states."""
        order: list[Cell | None] = []  # whose states were supplied; None for the cell function's

        def start(cell: Cell, x: Symbol) -> State:
            order.append(cell)
            return supply(2, Type(x.type.element, ((x.shape or (None,))[0], cell.units)))

        states = States(start)
        own: State = ()
        with holding(_context.states, states):
            for position, stage in enumerate(stages):
                needed = arity(stage)
                is_last = position == len(stages) - 1
                if needed is None and may_guess and is_last and not order and not _has_lstm(stage):
                    needed = len(items) + (len(self.given) if self.given else 1)
                if not own and needed is not None and needed > len(items):
                    order.append(None)
                    own = supply(needed - len(items), items[0].type)
                    items = (*own, *items)
                items = tuple(map(as_symbol, as_tuple(stage(*items))))
        if len(items) < len(own):
            raise ArgumentError(
                f"{self.layer!r} has {len(own)} states, but its cell gives {len(items)}"
            )
        after = (states.current[cell] if cell else items[: len(own)] for cell in order)
        # A cell function's output is its first state, or else what it gives after its states.
        outputs = items[len(own) :] or items[:1]
        return Outcome(outputs, tuple(state for each in after for state in each))

    def probe(
        self, stages: Sequence[Layer], sequences: State, may_guess: bool = False
    ) -> tuple[Body, list[Type]]:
        """Traces a step to learn the types of its states. Its outputs come after those."""
        types: list[Type] = []

        def supply(count: int, usual: Type) -> State:
            types.extend(self._state_type(len(types), usual) for _ in range(count))
            return tuple(Symbol(Formal(), type) for type in types[-count:])

        def step(*items: Symbol) -> State:
            outputs, states = self._step(stages, items, supply, may_guess)
            return (*states, *outputs)

        return trace_steps(step, (), sequences), types

    # ---- All steps ----

    def with_lstm_op(self, before: Sequence[Layer], cell: LSTM, sequences: State) -> Outcome:
        """What comes before the cell is mapped over the steps, and sees what it would in a loop."""
        if before:
            sequences = self._scan(before, sequences, self.probe(before, sequences)[0], []).outputs
        if len(sequences) != 1 or len(sequences[0].shape or ()) != 3:
            steps = ", ".join(str(Type(x.type.element, x.shape and x.shape[1:])) for x in sequences)
            raise ArgumentError(f"{cell!r} takes one [batch, features] at each step, not {steps}")
        self._check_count(2)
        usual = Type(sequences[0].type.element, (self.batch_size, cell.units))
        initial = None
        if self.initial is not None:
            initial = tuple(self._start(i, self._state_type(i, usual)) for i in (0, 1))
        lengths = None
        if self.packing:
            lengths = self.std.cast_like(self.packing.lengths, constant(0, "int32"))
        y, last = run_over_time(cell, sequences[0], initial, lengths, self.go_backwards)
        if initial and self.is_fold:
            # The op gives zeros for a sequence with no steps.
            counts = self.packing.lengths if self.packing else size_of(sequences[0], 0)
            last = tuple(map(functools.partial(self._choose, counts > 0), last, initial))
        return Outcome(last[:1] if self.is_fold else (y,), last)

    def with_scan(self, stages: Sequence[Layer], sequences: State) -> Outcome:
        body, types = self.probe(stages, sequences, may_guess=True)
        if not types:
            raise ArgumentError(
                f"{self.layer!r} has no state: a cell is an LSTM, or takes the state and then the "
                "step's input. To apply a function to each step, use it as a layer by itself"
            )
        self._check_count(len(types))
        for before, after in zip(types, body.outputs, strict=False):
            if merge_types(before, after.type) is None:
                raise ArgumentError(
                    f"{self.layer!r} starts from a state of {before}, but its cell gives "
                    f"{after.type}; give an initial_state of that type and size"
                )
        return self._scan(stages, sequences, body, types)

    def _scan(
        self, stages: Sequence[Layer], sequences: State, probed: Body, types: list[Type]
    ) -> Outcome:
        count = len(types)
        initial = [self._start(position, type) for position, type in enumerate(types)]
        results = probed.outputs[count:]
        # A Fold carries its outputs too, unless they are states already.
        is_fold = self.is_fold and bool(count)
        extra = [y for y in results if is_fold and y not in probed.outputs[:count]]
        for y in extra:
            item = known_shape(y, 1, self.layer, "steps of [batch, ...]")[1:]
            initial.append(zeros(self.batch, item, y.dtype))
        carried = len(initial)

        def advance(states: State, items: State) -> Outcome:
            waiting = list(states)
            outputs, after = self._step(
                stages, items, lambda n, _: tuple(waiting.pop(0) for _ in range(n)), bool(count)
            )
            if not is_fold:
                return Outcome(outputs, after)
            pairs = zip(outputs, results, strict=True)
            return Outcome((), (*after, *(y for y, probed_y in pairs if probed_y in extra)))

        # To an op with an effect or a state, a row that it need not see would matter.
        sees_each_call = any(schema.remembers for schema in schemas_in(probed.nodes))
        final = self._apply_scan(advance, initial, sequences, sees_each_call)
        if not is_fold:
            return Outcome(final[carried:], final[:count])
        kept = [*probed.outputs[:count], *extra]
        return Outcome(tuple(final[kept.index(y)] for y in results), final[:count])

    def _apply_scan(
        self, advance: Advance, initial: list[Symbol], sequences: State, sees_each_call: bool
    ) -> State:
        """The last states, and then the stacked outputs."""
        if self.packing:
            sequences = (*sequences, self.packing.is_running, self.packing.sources)
            mask = self._on_running_rows if sees_each_call else self._with_stand_ins
            advance = functools.partial(mask, advance)

        def step(*formals: Symbol) -> State:
            outputs, after = advance(formals[: len(initial)], formals[len(initial) :])
            return (*after, *outputs)

        body = trace_steps(step, initial, sequences)
        operation = scan_operation(body, len(initial), self.go_backwards)
        return apply(operation, [*initial, *sequences])[1]

    # ---- Steps in which some sequences have ended ----

    def _with_stand_ins(self, advance: Advance, states: State, items: State) -> Outcome:
        """Their rows repeat those of the longest sequence, and their results are dropped."""
        *items_, is_running, sources = items
        tensors = tuple(
            s if s.type.element == "handle" else self.std.gather(s, sources) for s in states
        )
        outputs, after = advance(tensors, tuple(items_))
        return Outcome(
            outputs, tuple(map(functools.partial(self._choose, is_running), after, states))
        )

    def _on_running_rows(self, advance: Advance, states: State, items: State) -> Outcome:
        """Their rows are left out, so the batch shrinks from step to step."""
        std = self.std
        *items_, is_running, _ = items
        with holding(placement, Placement("cpu", is_required=False)):
            rows = std.squeeze(std.non_zero(is_running), [0])
            ranks = std.cum_sum(std.cast_like(is_running, rows), 0, exclusive=1)
            places = std.where(is_running, ranks, 0)

        def move(values: Iterable[Symbol], indices: Symbol) -> State:
            return tuple(
                x if x.type.element == "handle" else std.gather(x, indices) for x in values
            )

        outputs, after = advance(move(states, rows), move(items_, rows))
        kept = map(functools.partial(self._choose, is_running), move(after, places), states)
        return Outcome(move(outputs, places), tuple(kept))

    def _choose(self, condition: Symbol, new: Symbol, old: Symbol) -> Symbol:
        """For each row."""
        if old.type.element == "handle":
            return new
        axes = list(range(1, len(old.shape or ())))
        chosen: Symbol = self.std.where(
            self.std.unsqueeze(condition, axes) if axes else condition, new, old
        )
        return chosen


def _has_lstm(layer: Layer) -> bool:
    return any(isinstance(each, LSTM) for each in layers_in(layer))
