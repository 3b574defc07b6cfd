"""Traces a layer on symbols, with the most general types that it accepts."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._graph.building import body_depth
from .._graph.graph import Graph
from .._graph.placement import placement
from .._graph.symbols import Symbol, as_symbol, constant, input
from .._values.context import holding
from .._values.errors import ArgumentError
from .._values.types import Dim, Type
from . import _context
from ._arguments import Argument, input_name
from ._context import Cell, State, States, map_results, size_of, std_for
from ._parts import Stamps, entered
from ._sequences import MixedStepsError, Packing, call_with_lengths


def _with_free_axes(arguments: Sequence[Argument], count: int) -> list[Type]:
    """Names the first `count` axes. Sizes that are equal in this call get one name."""
    seen: list[list[Dim]] = [[] for _ in range(count)]
    types = []
    for argument in arguments:
        shape = list(argument.type.shape or ())
        is_last_fixed = argument.lengths is None and "float" in (argument.type.element or "")
        for axis in range(min(count, len(shape) - is_last_fixed)):
            if shape[axis] not in seen[axis]:
                seen[axis].append(shape[axis])
            number = seen[axis].index(shape[axis])
            shape[axis] = ("batch", "time")[axis] + (f"_{number}" if number else "")
        types.append(argument.type._replace(shape=tuple(shape)))
    return types


def candidate_types(arguments: Sequence[Argument]) -> list[tuple[Type, ...]]:
    """From the most general to the exact. A layer that needs a size refuses the earlier ones."""
    return list(dict.fromkeys(tuple(_with_free_axes(arguments, count)) for count in (2, 1, 0)))


def length_groups(arguments: Sequence[Argument]) -> tuple[int | None, ...]:
    """For each argument with lengths, the position of the first that has the same."""
    kinds = [(each.lengths, (each.type.shape or ())[:2]) for each in arguments]
    return tuple(None if kind[0] is None else kinds.index(kind) for kind in kinds)


class Trace:
    """A function's graph for inputs of some types.

    The state of each LSTM that is called step by step is two more inputs, and two more outputs.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Argument],
        types: Sequence[Type],
        for_saving: bool = False,
    ) -> None:
        self.inputs = [input(input_name(i), *type[:2]) for i, type in enumerate(types)]
        self.lengths: dict[int, Symbol] = {}  # by the position of the first input that has them
        self.state_inputs: dict[Cell, State] = {}
        self.entered: Stamps = {}
        self._for_saving = for_saving
        with holding(body_depth, 0), holding(placement, None):
            self.states = States(self._start)
            with holding(_context.states, self.states), holding(entered, self.entered):
                groups = length_groups(arguments)
                made = {
                    g: self._pack(g, arguments[g]) for g in dict.fromkeys(groups) if g is not None
                }
                packings = [None if group is None else made[group] for group in groups]
                result, sequences = call_with_lengths(function, self.inputs, packings)
        if result is None:
            raise ArgumentError(f"{function!r} returned nothing")
        self.result = map_results(as_symbol, result)
        self.sequences = {symbol: packings.index(each) for symbol, each in sequences.items()}
        self.names: dict[Symbol, str] = {}
        map_results(self._name, self.result)

    def _name(self, symbol: Symbol) -> None:
        self.names.setdefault(symbol, f"y_{len(self.names)}" if self.names else "y")

    def names_for(self, part: Any) -> list[str]:
        """The outputs that give a part of the result, and the next states."""
        names = [f"next_{x.name}" for given in self.state_inputs.values() for x in given]
        map_results(lambda symbol: names.append(self.names[symbol]), part)
        return names

    def _pack(self, position: int, argument: Argument) -> Packing:
        x, name = self.inputs[position], f"lengths_{position}" if self.lengths else "lengths"
        default = np.zeros(0, np.int64) if self._for_saving else None
        lengths = self.lengths[position] = input(name, "int64", [None], default=default)
        if self._for_saving:
            std = std_for(x)
            missing = std.where(std.equal(std.size(lengths), 0), size_of(x, 0), 0)
            lengths = std.concat(
                lengths, std.expand(size_of(x, 1), missing), axis=0, name=f"all {name}"
            )
        shown = ", ".join(map(str, (argument.lengths or ())[:8]))
        more = ", ..." * (len(argument.lengths or ()) > 8)
        return Packing(lengths, x, f'"{x.name}" (lengths {shown}{more})')

    def _start(self, cell: Cell, x: Symbol) -> State:
        suffix = f"_{len(self.state_inputs)}" if self.state_inputs else ""
        # The default is one row of zeros, which serves any batch.
        default = np.zeros((1, cell.units), x.dtype)
        self.state_inputs[cell] = given = tuple(
            input(name + suffix, None, [None, cell.units], default=default) for name in "hc"
        )
        std = std_for(x)
        shape = std.concat(size_of(x, 0), constant([cell.units]), axis=0)
        rows = (x.shape or (None,))[0]
        return tuple(std.expand(each, shape).set_shape([rows, cell.units]) for each in given)

    def graph(self) -> Graph:
        outputs = {name: symbol for symbol, name in self.names.items()}
        inputs = [*self.inputs, *self.lengths.values()]
        for cell, given in self.state_inputs.items():
            inputs += given
            for before, after in zip(given, self.states.current[cell], strict=True):
                outputs[f"next_{before.name}"] = after
        return Graph(outputs, inputs)


def _most_general(
    function: Callable[..., Any], arguments: Sequence[Argument], for_saving: bool = False
) -> tuple[tuple[Type, ...], Trace]:
    """The exact types come first: they size the parameters, and give the clearest errors."""
    *general, exact = candidate_types(arguments)
    fallback = Trace(function, arguments, exact, for_saving)
    for types in general:
        # The user's code may fail in any way when a size that it reads is a name.
        with contextlib.suppress(Exception):
            return types, Trace(function, arguments, types, for_saving)
    return exact, fallback


def graph_to_save(
    function: Callable[..., Any], examples: Sequence[Argument], reads_time: bool
) -> Graph:
    """A model of sequences takes their lengths too, unless one of its ops works along time."""
    leading = (examples[0].type.shape or ())[:2] if examples else ()
    had_lengths = any(each.lengths is not None for each in examples)
    if not had_lengths and reads_time and len(leading) == 2:
        sequences = [
            replace(each, lengths=()) if (each.type.shape or ())[:2] == leading else each
            for each in examples
        ]
        with contextlib.suppress(MixedStepsError):
            return _most_general(function, sequences, for_saving=True)[1].graph()
    return _most_general(function, examples, for_saving=True)[1].graph()


def trace_for_call(
    function: Callable[..., Any], arguments: Sequence[Argument]
) -> tuple[tuple[Type, ...], Trace]:
    """Whole numbers that were written as a list are floats, if the function takes no integers."""
    try:
        return _most_general(function, arguments)
    except ArgumentError:
        floats = [
            replace(each, type=each.type._replace(element="float32"))
            if each.is_literal and each.type.element == "int64"
            else each
            for each in arguments
        ]
        if all(new is old for new, old in zip(floats, arguments, strict=True)):
            raise
        with contextlib.suppress(ArgumentError):
            return candidate_types(arguments)[-1], Trace(
                function, floats, [each.type for each in floats]
            )
        raise
