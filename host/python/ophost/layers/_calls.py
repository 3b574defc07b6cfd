"""Calling a layer on arrays: it is traced on symbols once, and the session is kept."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from .._graph.building import holding
from .._graph.symbols import Symbol, model_host
from .._runtime.host import Host
from .._session.session import Session
from .._values.arrays import is_on_device
from ._arguments import Argument
from ._context import map_results
from ._tracing import Trace, candidate_types, length_groups, trace_for_call

_SESSION_LIMIT = 16  # for each layer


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
        key = (
            key,
            length_groups(arguments),
            keeps_results,
            *(each.is_literal for each in arguments),
        )
        with self._lock:
            found = (self._runnables.get((key, types)) for types in candidate_types(arguments))
            runnable = next((each for each in found if each and each.is_current), None)
            if runnable is None:
                with holding(model_host, find_host()):
                    types, trace = trace_for_call(function, arguments)
                runnable = Runnable(trace, keeps_results)
                if len(self._runnables) >= _SESSION_LIMIT:
                    del self._runnables[next(iter(self._runnables))]
                self._runnables[key, types] = runnable
                runnable.session.host._callers.add(self)
        return runnable.run(arguments)
