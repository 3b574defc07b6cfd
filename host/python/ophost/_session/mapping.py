"""`scan`, and `map_fn`, which is one with no state. On arrays they run at once, in a session."""

from collections.abc import Callable, Sequence
from typing import Any

from .._graph.scanning import scan_operation, trace_steps
from .._runtime.ops import Op, definition_of
from .._runtime.schema import Schema
from .._runtime.transfer import read_array
from .._values.arrays import is_literal
from .._values.errors import ArgumentError
from .eager import Traced, apply_or_run, read_operand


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
    values = [read_operand(value, f"{what}: x") for value in (*states, *sequences)]
    traced = Traced(what, fn, len(states))
    body = trace_steps(traced, values[: len(states)], values[len(states) :])
    results = apply_or_run(scan_operation(body, len(states), go_backwards), values, name)
    return results[0] if traced.is_single else results
