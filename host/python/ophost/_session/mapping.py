"""`scan`, and `map_fn`, which is one with no state. On arrays they run at once, in a session."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import _native
from .._graph.building import apply
from .._graph.graph import Graph
from .._graph.nodes import Constant, Loaded, Weights, node_of
from .._graph.scanning import scan_operation, trace_steps
from .._graph.symbols import Symbol, as_symbol, input
from .._runtime.contract import locate
from .._runtime.operands import type_of
from .._runtime.ops import Op, Operation, definition_of
from .._runtime.schema import Schema
from .._runtime.transfer import read_array
from .._values.arrays import is_literal
from .._values.checks import check_call
from .._values.errors import ArgumentError
from .session import Session


def map_fn(fn: Callable[..., Any], x: Any, *more: Any, name: str | None = None) -> Any:
    """Applies `fn` to each item along the first axis of `x`, and stacks the results.

    `fn` is an op, or a function that applies ops to its symbolic argument; it is called once. With
    `more` batches it gets an item of each, and it may return a tuple. Arrays are mapped at once,
    and symbols give symbols. Items run in parallel unless an op has an effect.
    """
    if not callable(fn):
        raise ArgumentError(f"map_fn takes a function and then a batch, not {type(fn).__name__}")
    batches = [x, *more]
    if isinstance(fn, Op) and (schema := definition_of(fn).schema).inputs:
        batches = [_for_input(schema, position, batch) for position, batch in enumerate(batches)]
    return _scan("map_fn", fn, (), batches, False, name)


def _for_input(schema: Schema, position: int, batch: Any) -> Any:
    """A list takes a type that the op declares, as in a direct call."""
    if not is_literal(batch):
        return batch
    argument = schema.input_at(position)
    return read_array(batch, argument.elements, f'{schema.full_name}: input "{argument.name}"')


def scan(
    fn: Callable[..., Any],
    states: Sequence[Any],
    sequences: Sequence[Any],
    *,
    go_backwards: bool = False,
    name: str | None = None,
) -> Any:
    """Walks the first axis of some sequences, and carries states from step to step.

    `fn(*states, *items)` is called once, on symbols. It returns the new states, and then any values
    to stack. The result is alike: the last states, and then the stacks, in the sequences' order.
    """
    if not callable(fn) or not all(isinstance(side, list | tuple) for side in (states, sequences)):
        raise ArgumentError("scan takes a function, a list of states and a list of sequences")
    if not sequences:
        raise ArgumentError("scan needs a sequence, which gives the number of steps")
    return _scan("scan", fn, states, sequences, go_backwards, name)


def _scan(
    what: str,
    fn: Callable[..., Any],
    states: Sequence[Any],
    sequences: Sequence[Any],
    go_backwards: bool,
    name: str | None,
) -> Any:
    values = [
        value if isinstance(value, Symbol | _native.Handle) else read_array(value, (), f"{what}: x")
        for value in (*states, *sequences)
    ]
    is_single = True

    def traced(*items: Symbol) -> tuple[Any, ...]:
        nonlocal is_single
        if not isinstance(fn, Op):
            check_call(f"{what}: {locate(fn)}", fn, items, {})
        result = fn(*items)
        is_single = not isinstance(result, tuple | list)
        results = (result,) if is_single else tuple(result)
        if result is None or not results:
            raise ArgumentError(f"{what}: the function returned nothing")
        if len(results) < len(states):
            raise ArgumentError(
                f"{what}: there are {len(states)} states, but the function returned {len(results)}"
            )
        return results

    body = trace_steps(traced, values[: len(states)], values[len(states) :])
    operation = scan_operation(body, len(states), go_backwards)
    is_concrete = all(isinstance(node_of(s), Constant | Loaded | Weights) for s in body.captures)
    if is_concrete and not any(isinstance(value, Symbol) for value in values):
        results = _run_now(operation, values)
    else:
        results = apply(operation, list(map(as_symbol, values)), name)[1]
    return results[0] if is_single else results


def _run_now(operation: Operation, values: list[Any]) -> tuple[Any, ...]:
    feeds = {f"batch_{index}" if index else "batch": value for index, value in enumerate(values)}
    inputs = [input(name, *type_of(value)[:2]) for name, value in feeds.items()]
    with Session(Graph(apply(operation, inputs)[1])) as session:
        return tuple(session.run(feeds).values())
