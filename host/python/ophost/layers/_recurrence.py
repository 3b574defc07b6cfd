"""Layers that run a cell along the time axis of [batch, time, ...]."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays import is_literal
from .._emit import apply, holding, placement
from .._errors import ArgumentError
from .._mapping import scan_operation, trace_steps
from .._symbols import Apply, Body, Formal, Node, Placement, Symbol, as_symbol, constant
from .._types import Type
from . import _context
from ._base import Layer, Sequential, _Builder, arity, as_layer
from ._calls import is_list_of_arrays
from ._context import State, States, as_tuple, known_shape, size_of, std_for, zeros
from ._sequences import Packing, check_axes, different_lengths
from ._weighted import LSTM

# Gives a cell its next `count` states, which are of this type unless the user said otherwise.
Supply = Callable[[int, Type], State]


class Outcome(NamedTuple):
    outputs: State  # of each step, as [time, batch, ...]; for a Fold, of the last
    states: State  # the last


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
        loop = _Loop(self, packing, initial, inputs[0])
        sequences = tuple(packing.to_loop(x) if packing else _swap_axes(x) for x in inputs)
        *before, cell = stages
        if type(cell) is LSTM and not loop.probe(before, sequences)[1]:
            return loop.with_lstm_op(before, cell, sequences), packing
        return loop.with_scan(stages, sequences), packing

    def _check(self, inputs: State) -> Packing | None:
        first = inputs[0]
        for x in inputs:
            shape = known_shape(x, 2, self, "[batch, time, ...]")
            if x._packing is not first._packing:
                raise different_lengths(*sorted([first._packing, x._packing], key=lambda p: not p))  # type: ignore[arg-type]
            check_axes(repr(first), first.shape or (), repr(x), shape)
        return first._packing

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
        second = first._fresh_copy() if backwards is None else as_layer(backwards)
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

    def forward(self, *inputs: Any) -> Any:
        halves = (*as_tuple(self.forwards(*inputs)), *as_tuple(self.backwards(*inputs)))
        return std_for(*halves).concat(*halves, axis=-1)

    def __repr__(self) -> str:
        return f"Bidirectional({self.forwards!r}, {self.backwards!r})"


def _checked_against(first: Symbol, x: Symbol) -> Symbol:
    """`x`, once the run has found its batch and time to be those of `first`, and not broadcast."""
    std, names = std_for(first, x), f"{first.name or first._node} and {x.name or x._node}"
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
    if type(layer) is not Sequential or not layer._stages:
        return [layer]
    if (entered := _context.entered.get()) is not None:
        entered[layer] = layer._stamp()
    return [each for stage in layer._stages for each in _stages(stage)]


def _takes_all_steps(stage: Layer, x: Symbol) -> bool:
    """Whether one call on the whole batch gives what a call for each step would."""
    return stage._is_rowwise and (len(x.shape or ()) > 2 or "int" in (x.type.element or ""))


def _sees_each_call(nodes: Iterable[Node]) -> bool:
    """Whether an op has an effect or a state, so that a row which it need not see would matter."""
    for node in nodes:
        if isinstance(node, Apply):
            op = node.operation.op
            if (op and op._schema.remembers) or any(_sees_each_call(b.nodes) for b in node.bodies):
                return True
    return False


class _Loop:
    """Builds the loop of one use of a Recurrence."""

    def __init__(self, layer: Recurrence, packing: Packing | None, initial: Any, x: Symbol) -> None:
        self.layer = layer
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
        order: list[LSTM | None] = []  # whose states were supplied; None for the cell function's

        def start(cell: LSTM, x: Symbol) -> State:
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

        def run(_: LSTM, x: Symbol) -> Any:
            return cell._run(x, initial, lengths, self.layer.go_backwards)

        y, last = _Builder(cell, run, 1, (), {})(*sequences)
        if initial and self.layer._is_fold:
            # The op gives zeros for a sequence with no steps.
            counts = self.packing.lengths if self.packing else size_of(sequences[0], 0)
            last = tuple(map(functools.partial(self._choose, counts > 0), last, initial))
        return Outcome(last[:1] if self.layer._is_fold else (y,), last)

    def with_scan(self, stages: Sequence[Layer], sequences: State) -> Outcome:
        body, types = self.probe(stages, sequences, may_guess=True)
        if not types:
            raise ArgumentError(
                f"{self.layer!r} has no state: a cell is an LSTM, or takes the state and then the "
                "step's input. To apply a function to each step, use it as a layer by itself"
            )
        self._check_count(len(types))
        for before, after in zip(types, body.outputs, strict=False):
            if before._merge(after.type) is None:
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
        is_fold = self.layer._is_fold and bool(count)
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
            return Outcome(
                (), (*after, *(y for y, r in zip(outputs, results, strict=True) if r in extra))
            )

        def step(*formals: Symbol) -> State:
            states, items = formals[:carried], formals[carried:]
            if not self.packing:
                outputs, after = advance(states, items)
            elif _sees_each_call(probed.nodes):
                outputs, after = self._on_running_rows(advance, states, items)
            else:
                outputs, after = self._with_stand_ins(advance, states, items)
            return (*after, *outputs)

        if self.packing:
            sequences = (*sequences, self.packing.is_running, self.packing.sources)
        body = trace_steps(step, initial, sequences)
        operation = scan_operation(body, carried, self.layer.go_backwards)
        final = apply(operation, [*initial, *sequences])[1]
        if not is_fold:
            return Outcome(final[carried:], final[:count])
        kept = [*probed.outputs[:count], *extra]
        return Outcome(tuple(final[kept.index(y)] for y in results), final[:count])

    # ---- Steps in which some sequences have ended ----

    def _with_stand_ins(
        self, advance: Callable[..., Outcome], states: State, items: State
    ) -> Outcome:
        """Their rows repeat those of the longest sequence, and their results are dropped."""
        *items_, is_running, sources = items
        tensors = tuple(
            s if s.type.element == "handle" else self.std.gather(s, sources) for s in states
        )
        outputs, after = advance(tensors, tuple(items_))
        return Outcome(
            outputs, tuple(map(functools.partial(self._choose, is_running), after, states))
        )

    def _on_running_rows(
        self, advance: Callable[..., Outcome], states: State, items: State
    ) -> Outcome:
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
    return any(isinstance(each, LSTM) for each in layer.layers())
