"""What a layer knows of its surroundings while it builds its part of a graph."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from .._graph.building import body_depth
from .._graph.nodes import Apply, Node, Value, common_host, node_of
from .._graph.operators import model_host
from .._graph.symbols import Symbol, constant
from .._runtime.host import Host, host_or_default, standard_ops
from .._runtime.library import OpLibrary
from .._runtime.schema import Schema
from .._values.errors import ArgumentError
from ._parts import Part

State = tuple[Symbol, ...]


class Cell(Part):
    """A layer that takes one step from a state, as an LSTM does."""

    units: int


class States:
    """The states of the LSTMs that are called step by step in one graph or body.

    `start` gives the state of one that has not been called yet, for the input that it got.
    """

    def __init__(self, start: Callable[[Cell, Symbol], State]) -> None:
        self.start = start
        self.current: dict[Cell, State] = {}
        self.depth = body_depth.get()


states: ContextVar[States | None] = ContextVar("states", default=None)


def host_for(*symbols: Symbol) -> Host:
    return host_or_default(common_host((map(node_of, symbols)), model_host.get()))


def std_for(*symbols: Symbol) -> OpLibrary:
    return standard_ops(host_for(*symbols))


def known_shape(x: Value, least_rank: int, owner: object, layout: str) -> tuple[Any, ...]:
    if x.shape is None or len(x.shape) < least_rank or not x.type.element:
        hint = "; give py_func its shapes, or promise one with set_shape" * (x.shape is None)
        raise ArgumentError(
            f"{owner!r} takes {layout} of a known type and rank, but its input is {x.type}{hint}"
        )
    return x.shape


def size_of(x: Symbol, axis: int) -> Symbol:
    """As a vector of one element."""
    size: Symbol = std_for(x).shape(x, start=axis, end=axis + 1)
    return size


def zeros(rows: Symbol, shape: Sequence[int], element: Any) -> Symbol:
    """Of the shape [rows, *shape], where `rows` is a vector of one element."""
    std = std_for(rows)
    sizes = std.concat(rows, constant(shape, "int64"), axis=0) if shape else rows
    result: Symbol = std.constant_of_shape(sizes, value=np.zeros(1, element))
    return result


def schemas_in(nodes: Iterable[Node]) -> Iterator[Schema]:
    """Of the ops of these nodes, and of those in their bodies."""
    for node in nodes:
        if isinstance(node, Apply):
            yield from filter(None, [node.operation.schema])
            yield from schemas_in(inner for body in node.bodies for inner in body.nodes)


def as_tuple(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def map_results(function: Callable[[Any], Any], result: Any) -> Any:
    """Keeps the tuples, lists and dicts in which a layer returned its values."""
    if isinstance(result, dict):
        return {key: map_results(function, item) for key, item in result.items()}
    if isinstance(result, tuple | list):
        items = [map_results(function, item) for item in result]
        return items if isinstance(result, list) else tuple(items)
    return None if result is None else function(result)
