"""What the functions that take either arrays or symbols share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _native
from .._graph.building import apply
from .._graph.graph import Graph
from .._graph.nodes import Apply, Constant, Loaded, Weights, node_of
from .._graph.symbols import Symbol, as_symbol, input
from .._runtime.contract import locate
from .._runtime.host import Host
from .._runtime.operands import type_of
from .._runtime.ops import Op, Operation
from .._runtime.transfer import read_array
from .._values.checks import check_call
from .._values.errors import ArgumentError
from .session import Session


@dataclass
class Traced:
    """A user's function for a body, made to return a tuple. `what` is what the user called."""

    what: str
    fn: Callable[..., Any]
    state_count: int = 0
    is_single: bool = True  # it last returned a value by itself

    def __call__(self, *items: Symbol) -> tuple[Any, ...]:
        if not isinstance(self.fn, Op):
            check_call(f"{self.what}: {locate(self.fn)}", self.fn, items, {})
        result = self.fn(*items)
        self.is_single = not isinstance(result, tuple | list)
        results = (result,) if self.is_single else tuple(result)
        if result is None or not results:
            raise ArgumentError(f"{self.what}: the function returned nothing")
        if len(results) < self.state_count:
            counts = f"{self.state_count} states, but the function returned {len(results)}"
            raise ArgumentError(f"{self.what}: there are {counts}")
        return results


def read_operand(value: Any, what: str, elements: Sequence[str] = ()) -> Any:
    """A symbol, a handle or an array."""
    is_ready = isinstance(value, Symbol | _native.Handle)
    return value if is_ready else read_array(value, elements, what)


def apply_or_run(
    operation: Operation,
    values: Sequence[Any],
    name: str | None,
    arrange: Callable[[list[Symbol]], Sequence[Symbol | None]] = list,
    host: Host | None = None,
) -> tuple[Any, ...]:
    """Gives symbols if a value is one, or a body uses one; and otherwise arrays.

    `arrange` makes the node's inputs from the values.
    """
    is_concrete = all(
        isinstance(node_of(symbol), Constant | Loaded | Weights)
        for symbol in Apply(operation, ()).uses
    )
    if not is_concrete or any(isinstance(value, Symbol) for value in values):
        return apply(operation, arrange(list(map(as_symbol, values))), name, host)[1]
    feeds = {f"batch_{index}" if index else "batch": value for index, value in enumerate(values)}
    inputs = [input(name, *type_of(value)[:2]) for name, value in feeds.items()]
    with Session(Graph(apply(operation, arrange(inputs), None, host)[1], inputs)) as session:
        return tuple(session.run(feeds).values())
