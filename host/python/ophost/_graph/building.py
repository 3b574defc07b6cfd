"""Building a graph: applying an op to symbols, and tracing a function as a subgraph."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from .._runtime.host import Host, host_or_default
from .._values.errors import ArgumentError
from .._values.types import Type
from .emitter import Emitter
from .nodes import (
    GRADIENT,
    Apply,
    Body,
    Constant,
    Deferred,
    Formal,
    Node,
    Operation,
    Placement,
    next_serial,
)
from .symbols import Symbol, as_symbol

# Shape functions read only small constants, so inference need not copy the others.
_READ_BY_INFERENCE = 4096

placement: ContextVar[Placement | None] = ContextVar("placement", default=None)  # of new nodes
body_depth: ContextVar[int] = ContextVar("body_depth", default=0)  # of the traces in progress

_Value = TypeVar("_Value")


@contextlib.contextmanager
def holding(variable: ContextVar[_Value], value: _Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def walk(roots: Iterable[Node], after: float = -math.inf) -> list[Node]:
    """The roots and all that they use, in the order of computation, back to serial `after`."""
    found: set[Node] = set()
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        if node.serial > after and node not in found:
            found.add(node)
            waiting += (symbol._node for symbol in node.uses)
    return sorted(found, key=lambda node: node.order)


def used_by(nodes: Iterable[Node]) -> list[Symbol]:
    """In the nodes' order. A pickle that starts with these need not recurse along a chain."""
    return [symbol for node in nodes for symbol in node.uses]


def common_host(nodes: Iterable[Node], host: Host | None = None) -> Host | None:
    hosts = {node.host for node in nodes} | {host}
    if len(hosts - {None}) > 1:
        raise ArgumentError("ops and parameters of different hosts cannot be used together")
    return next(filter(None, hosts), None)


def trace(
    function: Callable[..., Iterable[Any]], types: Sequence[Type], is_open: bool = False
) -> Body:
    """Calls `function` on symbols of these types, and gives the subgraph that it built.

    The ops that it applied belong to the body. Older ones, and all leaves, are captured. With
    `is_open`, the formals stand for parts of a placeholder.
    """
    start = next_serial()
    formals = tuple(Symbol(Formal(is_open=is_open), type) for type in types)
    with holding(body_depth, body_depth.get() + 1):
        outputs = tuple(map(as_symbol, function(*formals)))
    made = walk((symbol._node for symbol in outputs), after=start)
    nodes = tuple(node for node in made if isinstance(node, Apply | Deferred))
    own = {*nodes, *(formal._node for formal in formals)}
    used = (*used_by(nodes), *outputs)
    captures = dict.fromkeys(symbol for symbol in used if symbol._node not in own)
    return Body(formals, outputs, nodes, tuple(captures))


def apply(
    operation: Operation,
    inputs: Sequence[Symbol | None],
    name: str | None = None,
    host: Host | None = None,
) -> tuple[Apply, tuple[Symbol, ...]]:
    """Makes a node, and a symbol for each output that it computes, with the inferred type."""
    draft = Apply(operation, tuple(inputs))
    near = [symbol._node for symbol in draft.uses]
    near += (node for body in draft.bodies for node in body.nodes)
    host = common_host(near, operation.op._host if operation.op else host)
    is_open = any(symbol._node.is_open for symbol in draft.uses)
    node = Apply(operation, tuple(inputs), placement.get(), name=name, host=host, is_open=is_open)
    indices = [index for index, is_wanted in enumerate(operation.outputs) if is_wanted]
    outputs = tuple(Symbol(node, Type(), index) for index in indices)
    if operation[:2] == GRADIENT:
        types = [symbol.type for symbol in node.uses[:-1]]
    elif is_open and node.bodies:
        types = [Type()] * len(outputs)  # its bodies may hold deferred calls
    else:
        types = _infer(node, outputs)
    for symbol, type in zip(outputs, types, strict=True):
        symbol.type = type
    for packing in dict.fromkeys(symbol._packing for symbol in node.uses if symbol._packing):
        packing.pass_on(node, outputs)
    return node, outputs


def _infer(node: Apply, outputs: Sequence[Symbol]) -> list[Type]:
    """Has the host check a graph of this node alone, with what it uses as inputs or constants."""
    emitter = Emitter(host_or_default(node.host), "node")
    with emitter.host._lock:
        for symbol in dict.fromkeys(node.uses):
            source = symbol._node
            if isinstance(source, Constant) and source.array.size <= _READ_BY_INFERENCE:
                emitter.add_leaf(symbol)
            else:
                emitter.add_input(symbol, emitter.fresh_name(symbol.name or repr(source)))
        emitter.add_nodes(emitter.graph, emitter.scope, [node], [])
        for symbol in outputs:
            emitter.graph.add_output(emitter.scope[node, symbol._index], Type())
        return [Type(*type) for _, type, _ in emitter.graph.infer()["outputs"]]
