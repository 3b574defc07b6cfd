"""map_fn, which is a Scan with no state."""

from collections.abc import Callable
from typing import Any

from . import _native
from ._arrays import to_array
from ._attributes import Setting, make_setting
from .emit import apply, trace
from .errors import ArgumentError
from .graph import Graph
from .host import host_or_default
from .session import Session
from .symbols import Constant, Loaded, Operation, Symbol, Weights, as_symbol, input, type_of
from .types import Type


def map_fn(fn: Callable[..., Any], x: Any, *more: Any, name: str | None = None) -> Any:
    """Applies `fn` to each item along the first axis of `x`, and stacks the results.

    `fn` is an op, or a function that applies ops to its symbolic argument; it is called once. With
    `more` batches it gets an item of each, and it may return a tuple. Arrays are mapped at once,
    and symbols give symbols. Items run in parallel unless an op has an effect.
    """
    if not callable(fn):
        raise ArgumentError(f"map_fn takes a function and then a batch, not {type(fn).__name__}")
    batches = [v if isinstance(v, Symbol) else to_array(v, (), "map_fn: x") for v in (x, *more)]
    is_single = True

    def traced(*items: Symbol) -> tuple[Any, ...]:
        nonlocal is_single
        result = fn(*items)
        if result is None or (isinstance(result, tuple | list) and not result):
            raise ArgumentError("map_fn: the function returned nothing")
        is_single = not isinstance(result, tuple | list)
        return (result,) if is_single else tuple(result)

    body = trace(traced, [_item_type(type_of(batch)) for batch in batches])
    count = make_setting(
        host_or_default(None)._native,
        "num_scan_inputs",
        _native.ATTRIBUTE_INT,
        len(batches),
        "Scan",
    )
    settings = (Setting("body", _native.ATTRIBUTE_GRAPH, body), count)
    operation = Operation("", "Scan", settings, (True,) * len(body.outputs), None)

    is_concrete = all(isinstance(s.node, Constant | Loaded | Weights) for s in body.captures)
    if is_concrete and not any(isinstance(batch, Symbol) for batch in batches):
        results = _run_now(operation, batches)
    else:
        results = apply(operation, list(map(as_symbol, batches)), name)[1]
    return results[0] if is_single else results


def _item_type(batch: Type) -> Type:
    if batch.shape == ():
        raise ArgumentError(f"map_fn maps over the first axis, which {batch} does not have")
    return Type(batch.element, batch.shape and batch.shape[1:])


def _run_now(operation: Operation, arrays: list[Any]) -> tuple[Any, ...]:
    feeds = {f"batch_{index}" if index else "batch": array for index, array in enumerate(arrays)}
    inputs = [input(name, type_of(array).element, array.shape) for name, array in feeds.items()]
    with Session(Graph(apply(operation, inputs)[1])) as session:
        return tuple(session.run(feeds).values())
