"""`cond` and `while_loop`. On arrays they run at once, in a session."""

from collections.abc import Callable, Sequence
from typing import Any

from .._graph.building import trace
from .._graph.looping import if_operation, loop_operation, trace_loop
from .._graph.symbols import Symbol, as_symbol
from .._values.errors import ArgumentError
from .eager import Traced, apply_or_run, read_operand


def cond(
    condition: Any,
    then_fn: Callable[[], Any],
    else_fn: Callable[[], Any],
    *,
    name: str | None = None,
) -> Any:
    """What `then_fn()` gives if the bool `condition` holds, and otherwise what `else_fn()` does.

    Each is called once, and may use any symbols. A run computes only what the chosen one made.
    Both return one value, or tuples of one length.
    """
    if not callable(then_fn) or not callable(else_fn):
        raise ArgumentError("cond takes a condition and two functions with no arguments")
    branches = [Traced("cond", then_fn), Traced("cond", else_fn)]
    first, second = (trace(branch, []) for branch in branches)
    if len(first.outputs) != len(second.outputs):
        counts = f"{len(first.outputs)} and {len(second.outputs)}"
        raise ArgumentError(f"cond: the functions must return as many values, not {counts}")
    given = read_operand(condition, "cond: condition", ("bool",))
    results = apply_or_run(if_operation(first, second), [given], name)
    return results[0] if branches[0].is_single else results


def while_loop(
    condition: Callable[..., Any] | None,
    fn: Callable[..., Any],
    states: Sequence[Any],
    *,
    max_steps: Any = None,
    name: str | None = None,
) -> Any:
    """Replaces the states with `fn(*states)` while `condition(*states)` holds.

    `fn` returns the new states, whose shapes may change, and then any values to stack. The result
    is alike: the last states, and then the stacks. Both functions are called on symbols, and more
    than once. With `max_steps`, the condition may be None.
    """
    is_usable = callable(fn) and (condition is None or callable(condition))
    if not is_usable or not isinstance(states, list | tuple):
        raise ArgumentError("while_loop takes a condition, a function and a list of states")
    if condition is None and max_steps is None:
        raise ArgumentError("while_loop needs a condition or max_steps, or it would never end")
    count = len(states)
    values = [read_operand(state, "while_loop: a state") for state in states]
    body = Traced("while_loop", fn, count)

    def holds(current: Sequence[Any]) -> Symbol | None:
        if condition is None:
            return None
        first, *others = Traced("while_loop", condition)(*map(as_symbol, current))
        if others:
            raise ArgumentError("while_loop: the condition must return one value")
        return as_symbol(first)

    def step(number: Symbol, goes_on: Symbol, *current: Symbol) -> tuple[Any, ...]:
        results = body(*current)
        return (goes_on if condition is None else holds(results[:count]), *results)

    def arrange(symbols: list[Symbol]) -> list[Symbol | None]:
        first = symbols[:count]
        return [None if max_steps is None else symbols[count], holds(first), *first]

    operation = loop_operation(trace_loop(step, values))
    if max_steps is not None:
        values.append(read_operand(max_steps, "while_loop: max_steps", ("int64",)))
    results = apply_or_run(operation, values, name, arrange)
    return results[0] if body.is_single else results
