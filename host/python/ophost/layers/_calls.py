"""Calling a layer on arrays: it is traced on symbols once, and the session is kept."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _native
from .._arrays import Array, is_literal, is_on_device, to_array
from .._devices import borrow
from .._emit import body_depth, holding, placement
from .._errors import ArgumentError
from .._graph import Graph
from .._host import Host, default_host
from .._session import Session
from .._symbols import Symbol, as_symbol, constant, input, model_host, type_of
from .._types import Dim, Type
from . import _context
from ._context import State, States, map_results, size_of, std_for
from ._sequences import MixedStepsError, Packing, call_with_lengths

if TYPE_CHECKING:
    from ._base import Layer
    from ._weighted import LSTM

_SESSION_LIMIT = 16  # for each layer


@dataclass(frozen=True)
class Argument:
    """An argument of a call. Without its `value`, it is an example of the type."""

    type: Type
    value: Any = None  # padded, if it has lengths
    lengths: tuple[int, ...] | None = None
    is_list: bool = False
    is_literal: bool = False


def input_name(position: int) -> str:
    return f"x_{position}" if position else "x"


def is_list_of_arrays(value: Any) -> bool:
    return isinstance(value, list | tuple) and not is_literal(value)


def read_arguments(values: Sequence[Any], lengths: Any = None) -> list[Argument]:
    arguments = [_read(value, f'"{input_name(i)}"') for i, value in enumerate(values)]
    if lengths is None:
        return arguments
    if any(argument.is_list for argument in arguments):
        raise ArgumentError("a list of sequences has its own lengths; give lengths with an array")
    sizes = to_array(lengths, (), "lengths")
    shape = arguments[0].type.shape or ()
    if len(shape) < 2 or sizes.shape != shape[:1] or sizes.dtype.kind not in "iu":
        raise ArgumentError(
            f'lengths is {type_of(sizes)}, but "x" is {arguments[0].type}; '
            "it needs an integer for each sequence of [batch, time, ...]"
        )
    for size in sizes.tolist():
        if not 0 <= size <= int(shape[1] or 0):
            raise ArgumentError(f'lengths has {size}, but "x" has room for 0 to {shape[1]} steps')
    return [
        replace(each, lengths=tuple(sizes.tolist())) if len(each.type.shape or ()) > 1 else each
        for each in arguments
    ]


def _read(value: Any, what: str) -> Argument:
    if isinstance(value, _native.Handle):
        return Argument(type_of(value), value)
    if is_on_device(value):
        return Argument(borrow(value, default_host()._native)[1], value)
    if isinstance(value, list | tuple) and not value:
        raise ArgumentError(f"{what} is an empty list, which shows no type or shape")
    if isinstance(value, list | tuple) and not is_literal(value) or _is_ragged(value):
        return _pad(value, what)
    array = _array(value, what)
    return Argument(type_of(array), array, is_literal=is_literal(value))


def _is_ragged(value: Any) -> bool:
    if not isinstance(value, list | tuple) or not all(hasattr(x, "__len__") for x in value):
        return False
    return not isinstance(value[0], str | bytes) and len(set(map(len, value))) > 1


def _array(value: Any, what: str) -> Array:
    array = to_array(value, (), what)
    return array.astype(np.float32) if is_literal(value) and array.dtype.kind == "f" else array


def _pad(sequences: Sequence[Any], what: str) -> Argument:
    arrays = [_array(each, f"sequence {i} of {what}") for i, each in enumerate(sequences)]
    longest = max(arrays, key=lambda array: array.shape[:1])
    for position, (array, given) in enumerate(zip(arrays, sequences, strict=True)):
        is_blank = is_literal(given) and array.shape == (0,)
        fits = array.ndim and (array.dtype, array.shape[1:]) == (longest.dtype, longest.shape[1:])
        if not fits and not is_blank:
            raise ArgumentError(
                f"sequence {position} of {what} is {type_of(array)}, but the longest is "
                f"{type_of(longest)}; they must be [time, ...] and differ only in time"
            )
    padded = np.zeros((len(arrays), *longest.shape), longest.dtype)
    if padded.dtype == object:
        padded.fill(b"")
    for row, array in zip(padded, arrays, strict=True):
        if len(array):
            row[: len(array)] = array
    return Argument(type_of(padded), padded, tuple(map(len, arrays)), True, is_literal(sequences))


# ---- The types to trace with ----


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


def _candidates(arguments: Sequence[Argument]) -> list[tuple[Type, ...]]:
    """From the most general to the exact. A layer that needs a size refuses the earlier ones."""
    return list(dict.fromkeys(tuple(_with_free_axes(arguments, count)) for count in (2, 1, 0)))


def _groups(arguments: Sequence[Argument]) -> tuple[int | None, ...]:
    """For each argument with lengths, the position of the first that has the same."""
    kinds = [(each.lengths, (each.type.shape or ())[:2]) for each in arguments]
    return tuple(None if kind[0] is None else kinds.index(kind) for kind in kinds)


# ---- Tracing ----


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
        self.state_inputs: dict[LSTM, State] = {}
        self.entered: dict[Layer, object] = {}
        self._for_saving = for_saving
        with holding(body_depth, 0), holding(placement, None):
            self.states = States(self._start)
            with holding(_context.states, self.states), holding(_context.entered, self.entered):
                groups = _groups(arguments)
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

    def _start(self, cell: "LSTM", x: Symbol) -> State:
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
    *general, exact = _candidates(arguments)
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


# ---- Running ----


class Runnable:
    """A trace with its session. States stay on their devices, as do results of inputs on one."""

    def __init__(self, trace: Trace, keeps_results: bool) -> None:
        self.trace = trace
        self.keeps_results = keeps_results
        keeps = keeps_results or bool(trace.state_inputs)
        self.session = Session(trace.graph(), keep_on_device=keeps)

    @property
    def is_current(self) -> bool:
        return all(layer._stamp() == seen for layer, seen in self.trace.entered.items())

    def run(self, arguments: Sequence[Argument]) -> Any:
        trace = self.trace
        feeds = {}
        for symbol, each in zip(trace.inputs, arguments, strict=True):
            is_cast = each.type.element != symbol.type.element
            feeds[str(symbol.name)] = each.value.astype(symbol.dtype) if is_cast else each.value
        for position, symbol in trace.lengths.items():
            feeds[str(symbol.name)] = np.array(arguments[position].lengths, np.int64)
        with _carrying(trace, feeds) as outputs:
            outputs.update(self.session.run(feeds))

        def value_of(symbol: Symbol) -> Any:
            value = outputs[trace.names[symbol]]
            source = arguments[trace.sequences[symbol]] if symbol in trace.sequences else None
            is_list = source is not None and source.is_list
            if is_on_device(value) and (is_list or not self.keeps_results):
                value = value.numpy()
            if source is None or not is_list:
                return value
            return [row[:length] for row, length in zip(value, source.lengths or (), strict=True)]

        return map_results(value_of, trace.result)


@contextlib.contextmanager
def _carrying(trace: Trace, feeds: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Feeds the states that the LSTMs have, and stores the new ones once the run has succeeded."""
    outputs: dict[str, Any] = {}
    for cell, given in trace.state_inputs.items():
        if cell.state is not None:
            first = trace.inputs[0].shape or (None,)
            is_batch = (trace.states.current[cell][0].shape or (None,))[0] == first[0]
            cell._check_state(feeds["x"].shape[0] if is_batch else None)
            feeds.update({str(s.name): value for s, value in zip(given, cell.state, strict=True)})
    yield outputs
    for cell, given in trace.state_inputs.items():
        state = (outputs[f"next_{symbol.name}"] for symbol in given)
        # A large h shares its memory with the result, which the caller may write to.
        cell._state = tuple(x.copy() if isinstance(x, np.ndarray) else x for x in state)


class Calls:
    """The sessions of one function, by the types of its arguments."""

    def __init__(self) -> None:
        self._runnables: dict[Hashable, Runnable] = {}
        self._lock = threading.RLock()

    def _forget(self) -> None:
        self._runnables.clear()

    def run(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Argument],
        key: Hashable,
        find_host: Callable[[], Host | None],
    ) -> Any:
        """`key` stands for whatever else the function's graph depends on."""
        keeps_results = any(is_on_device(each.value) for each in arguments)
        key = (key, _groups(arguments), keeps_results, *(each.is_literal for each in arguments))
        with self._lock:
            found = (self._runnables.get((key, types)) for types in _candidates(arguments))
            runnable = next((each for each in found if each and each.is_current), None)
            if runnable is None:
                with holding(model_host, find_host()):
                    types, trace = _trace_literals(function, arguments)
                runnable = Runnable(trace, keeps_results)
                if len(self._runnables) >= _SESSION_LIMIT:
                    del self._runnables[next(iter(self._runnables))]
                self._runnables[key, types] = runnable
                runnable.session.host._callers.add(self)
        return runnable.run(arguments)


def _trace_literals(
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
            return _candidates(arguments)[-1], Trace(
                function, floats, [each.type for each in floats]
            )
        raise
