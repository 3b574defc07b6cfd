"""Functions made of placeholders. Each use is a copy of the nodes, with the same parameters."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from .._runtime.ops import Operation
from .._values.context import holding
from .._values.errors import ArgumentError
from .._values.types import Type, merge_types
from .building import apply, trace
from .looping import trace_loop
from .nodes import (
    Apply,
    Body,
    Deferred,
    Node,
    Placeholder,
    Source,
    Value,
    common_host,
    is_declared,
    node_of,
    source_of,
    used_by,
    walk,
)
from .placement import placement
from .scanning import count_states, trace_steps
from .symbols import Symbol

Bindings: TypeAlias = dict[Source, Value]


def placeholders_of(output: Symbol) -> list[Value]:
    """In the order of their making."""
    used = (output, *used_by(walk([node_of(output)])))
    found = {symbol for symbol in used if isinstance(node_of(symbol), Placeholder)}
    return sorted(found, key=lambda symbol: node_of(symbol).order)


def defer(function: Callable[..., Any], inputs: Sequence[Value]) -> Symbol:
    """The result of a call that is made again for each use, once its inputs are bound."""
    host = common_host(map(node_of, inputs))
    return Symbol(Deferred(function, tuple(inputs), host=host, is_open=True), Type())


def bind(output: Symbol, placeholders: Sequence[Value], values: Sequence[Value]) -> Value:
    """`output` as it would be, had it been built on `values`."""
    if len(values) != len(placeholders):
        count = f"{len(placeholders)} placeholder{'s' * (len(placeholders) != 1)}"
        raise ArgumentError(f"{output!r} is a function of {count}, but was given {len(values)}")
    bindings: Bindings = {}
    for formal, value in zip(placeholders, values, strict=True):
        if merge_types(formal.type, value.type) is None:
            raise ArgumentError(f"{formal!r} cannot be bound to {value.type}")
        bindings[source_of(formal)] = value
    open_nodes = [node for node in walk([node_of(output)]) if node.is_open]
    return _copy(open_nodes, [output], bindings)[0]


def _copy(nodes: Sequence[Node], outputs: Sequence[Value], bindings: Bindings) -> list[Value]:
    def find(symbol: Value) -> Value:
        found = bindings.get(source_of(symbol), symbol)
        if is_declared(symbol) and found is not symbol:
            found.set_shape(symbol.shape)
        return found

    for node in nodes:
        if isinstance(node, Deferred):
            result = node.function(*map(find, node.inputs))
            if not isinstance(result, Symbol):
                raise ArgumentError(
                    f"{node.function!r} gives several values, so it cannot be applied to a "
                    "placeholder; use a Python function as the layer"
                )
            bindings[node, 0] = result
        elif isinstance(node, Apply):
            inputs = [None if symbol is None else find(symbol) for symbol in node.inputs]
            for result in _copy_node(node, inputs, bindings):
                bindings[node, source_of(result)[1]] = result
    return list(map(find, outputs))


def _copy_node(node: Apply, inputs: list[Value | None], bindings: Bindings) -> Iterable[Value]:
    operation = node.operation
    with holding(placement, node.placement or placement.get()):
        settings = tuple(
            item._replace(payload=_copy_body(item.payload, operation, inputs, bindings))
            if isinstance(item.payload, Body)
            else item
            for item in operation.settings
        )
        return apply(operation._replace(settings=settings), inputs, node.name, node.host)[1]


def _copy_body(
    body: Body, operation: Operation, inputs: list[Value | None], bindings: Bindings
) -> Body:
    def step(*items: Symbol) -> list[Value]:
        formals = {source_of(old): new for old, new in zip(body.formals, items, strict=True)}
        return _copy(body.nodes, body.outputs, bindings | formals)

    if operation.name == "If":
        return trace(step, [])
    if operation.name == "Loop":
        return trace_loop(step, inputs[2:])
    state_count = count_states(operation)
    return trace_steps(step, inputs[:state_count], inputs[state_count:])
