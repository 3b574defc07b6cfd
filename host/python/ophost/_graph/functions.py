"""Functions made of placeholders. Each use is a copy of the nodes, with the same parameters."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from .._values.errors import ArgumentError
from .._values.types import Type
from .building import apply, common_host, holding, placement, used_by, walk
from .mapping import count_states, trace_steps
from .nodes import Apply, Body, Deferred, Node, Placeholder
from .symbols import Symbol

Bindings: TypeAlias = dict[tuple[Node, int], Symbol]


def placeholders_of(output: Symbol) -> list[Symbol]:
    """In the order of their making."""
    used = (output, *used_by(walk([output._node])))
    found = {symbol for symbol in used if isinstance(symbol._node, Placeholder)}
    return sorted(found, key=lambda symbol: symbol._node.order)


def defer(function: Callable[..., Any], inputs: Sequence[Symbol]) -> Symbol:
    """The result of a call that is made again for each use, once its inputs are bound."""
    host = common_host(symbol._node for symbol in inputs)
    return Symbol(Deferred(function, tuple(inputs), host=host, is_open=True), Type())


def bind(output: Symbol, placeholders: Sequence[Symbol], values: Sequence[Symbol]) -> Symbol:
    """`output` as it would be, had it been built on `values`."""
    if len(values) != len(placeholders):
        count = f"{len(placeholders)} placeholder{'s' * (len(placeholders) != 1)}"
        raise ArgumentError(f"{output!r} is a function of {count}, but was given {len(values)}")
    bindings: Bindings = {}
    for formal, value in zip(placeholders, values, strict=True):
        if formal.type._merge(value.type) is None:
            raise ArgumentError(f"{formal!r} cannot be bound to {value.type}")
        bindings[formal._node, 0] = value
    open_nodes = [node for node in walk([output._node]) if node.is_open]
    return _copy(open_nodes, [output], bindings)[0]


def _copy(nodes: Sequence[Node], outputs: Sequence[Symbol], bindings: Bindings) -> list[Symbol]:
    def find(symbol: Symbol) -> Symbol:
        found = bindings.get((symbol._node, symbol._index), symbol)
        if symbol._is_declared and found is not symbol:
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
                bindings[node, result._index] = result
    return list(map(find, outputs))


def _copy_node(node: Apply, inputs: list[Symbol | None], bindings: Bindings) -> Iterable[Symbol]:
    operation = node.operation
    with holding(placement, node.placement or placement.get()):
        for body in node.bodies:  # only a Scan has one
            copied = _copy_body(body, inputs, count_states(operation), bindings)
            first, *others = operation.settings
            operation = operation._replace(settings=(first._replace(payload=copied), *others))
        return apply(operation, inputs, node.name, node.host)[1]


def _copy_body(
    body: Body, inputs: list[Symbol | None], state_count: int, bindings: Bindings
) -> Body:
    def step(*items: Symbol) -> list[Symbol]:
        formals = {(old._node, 0): new for old, new in zip(body.formals, items, strict=True)}
        return _copy(body.nodes, body.outputs, bindings | formals)

    return trace_steps(step, inputs[:state_count], inputs[state_count:])
