"""Calling a layer on arrays: it is traced on symbols once, and the session is kept."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from .._graph.nodes import node_of, walk
from .._graph.operators import model_host
from .._graph.symbols import Symbol
from .._runtime.host import Host, runtime_of
from .._session.session import Session
from .._values.arrays import is_on_device
from .._values.context import holding
from .._values.errors import ArgumentError
from .._values.locks import Locked
from ._arguments import Argument
from ._context import Cell, map_results, schemas_in
from ._parts import set_state, state_of
from ._tracing import Trace, candidate_types, length_groups, trace_for_call

_SESSION_LIMIT = 16  # for each layer, beside those whose kernels have a state


class Runnable:
    """A trace with its session. States stay on their devices, as do results of inputs on one."""

    def __init__(self, trace: Trace, keeps_results: bool) -> None:
        self.trace = trace
        self.keeps_results = keeps_results
        keeps = keeps_results or bool(trace.state_inputs)
        graph = trace.graph()
        self.session = Session(graph, keep_on_device=keeps)
        nodes = walk(map(node_of, graph.outputs.values()))
        self.has_state = any(schema.changes_own_data for schema in schemas_in(nodes))

    @property
    def is_current(self) -> bool:
        return all(stamp() == seen for stamp, seen in self.trace.entered.items())

    def run(self, arguments: Sequence[Argument], part: Any = None) -> Any:
        """Computes the trace's result, or only `part` of it."""
        trace = self.trace
        feeds = {}
        for symbol, each in zip(trace.inputs, arguments, strict=True):
            is_cast = each.type.element != symbol.type.element
            feeds[str(symbol.name)] = each.value.astype(symbol.dtype) if is_cast else each.value
        for position, symbol in trace.lengths.items():
            feeds[str(symbol.name)] = np.array(arguments[position].lengths, np.int64)
        with _carrying(trace, feeds) as outputs:
            outputs.update(self.session.run(feeds, None if part is None else trace.names_for(part)))

        def value_of(symbol: Symbol) -> Any:
            value = outputs[trace.names[symbol]]
            source = arguments[trace.sequences[symbol]] if symbol in trace.sequences else None
            is_list = source is not None and source.is_list
            if is_on_device(value) and (is_list or not self.keeps_results):
                value = value.numpy()
            if source is None or not is_list:
                return value
            return [row[:length] for row, length in zip(value, source.lengths or (), strict=True)]

        return map_results(value_of, trace.result if part is None else part)


@contextlib.contextmanager
def _carrying(trace: Trace, feeds: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Feeds the states that the LSTMs have, and stores the new ones once the run has succeeded."""
    outputs: dict[str, Any] = {}
    for cell, given in trace.state_inputs.items():
        if (state := state_of(cell)) is not None:
            first = trace.inputs[0].shape or (None,)
            is_batch = (trace.states.current[cell][0].shape or (None,))[0] == first[0]
            _check_state(cell, state[0], feeds["x"].shape[0] if is_batch else None)
            feeds.update({str(s.name): value for s, value in zip(given, state, strict=True)})
    yield outputs
    for cell, given in trace.state_inputs.items():
        new = (outputs[f"next_{symbol.name}"] for symbol in given)
        # A large h shares its memory with the result, which the caller may write to.
        set_state(cell, tuple(x.copy() if isinstance(x, np.ndarray) else x for x in new))


def _check_state(cell: Cell, h: Any, rows: int | None) -> None:
    if isinstance(h, Symbol):
        raise ArgumentError(f"{cell!r} last stepped on symbols; call reset_state() first")
    if rows not in (None, h.shape[0]):
        raise ArgumentError(
            f"{cell!r} has the state of a batch of {h.shape[0]}, but its input is a batch of "
            f"{rows}; call reset_state() before a new sequence"
        )


class Calls(Locked):
    """The sessions of one function, by the types of its arguments."""

    def __init__(self) -> None:
        super().__init__()
        self._runnables: dict[Hashable, Runnable] = {}

    def forget(self) -> None:
        self._runnables.clear()

    def find(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Argument],
        key: Hashable,
        find_host: Callable[[], Host | None],
        keeps_results: bool = False,
    ) -> Runnable:
        """`key` stands for whatever else the function's graph depends on."""
        keeps_results |= any(is_on_device(each.value) for each in arguments)
        key = (
            key,
            length_groups(arguments),
            keeps_results,
            *(each.is_literal for each in arguments),
        )
        with self.lock:
            found = (self._runnables.get((key, types)) for types in candidate_types(arguments))
            runnable = next((each for each in found if each and each.is_current), None)
            if runnable is None:
                with holding(model_host, find_host()):
                    types, trace = trace_for_call(function, arguments)
                runnable = Runnable(trace, keeps_results)
                spare = [old for old, each in self._runnables.items() if not each.has_state]
                if len(spare) >= _SESSION_LIMIT:
                    del self._runnables[spare[0]]
                self._runnables[key, types] = runnable
                runtime_of(runnable.session.host).add_cache(self)
        return runnable
