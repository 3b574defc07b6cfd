"""Building a graph: applying an op to symbols, and tracing a function as a subgraph."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

from .._runtime.host import Host, host_or_default, host_over, runtime_of, standard_ops
from .._runtime.operands import convert_inputs
from .._runtime.ops import Operation, definition_of
from .._values.context import holding
from .._values.hooks import composition
from .._values.types import Type
from .emitter import Emitter
from .nodes import (
    GRADIENT,
    Apply,
    Body,
    Constant,
    Deferred,
    Formal,
    Value,
    common_host,
    mark_of,
    next_serial,
    node_of,
    source_of,
    used_by,
    walk,
)
from .placement import placement
from .symbols import Symbol, as_symbol

# Shape functions read only small constants, so inference need not copy the others.
_READ_BY_INFERENCE = 4096

body_depth: ContextVar[int] = ContextVar("body_depth", default=0)  # of the traces in progress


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
    made = walk(map(node_of, outputs), after=start)
    nodes = tuple(node for node in made if isinstance(node, Apply | Deferred))
    own = {*nodes, *map(node_of, formals)}
    used = (*used_by(nodes), *outputs)
    captures = dict.fromkeys(symbol for symbol in used if node_of(symbol) not in own)
    return Body(formals, outputs, nodes, tuple(captures))


def apply(
    operation: Operation,
    inputs: Sequence[Value | None],
    name: str | None = None,
    host: Host | None = None,
) -> tuple[Apply, tuple[Symbol, ...]]:
    """Makes a node, and a symbol for each output that it computes, with the inferred type.

    `host` is that of its op, if it has one.
    """
    draft = Apply(operation, tuple(inputs))
    uses = draft.uses
    sources = list(map(node_of, uses))
    inner = (node for body in draft.bodies for node in body.nodes)
    host = common_host((*sources, *inner), host)
    is_open = any(source.is_open for source in sources)
    node = Apply(operation, draft.inputs, placement.get(), name=name, host=host, is_open=is_open)
    indices = [index for index, is_wanted in enumerate(operation.outputs) if is_wanted]
    outputs = tuple(Symbol(node, Type(), index) for index in indices)
    if operation[:2] == GRADIENT:
        types = [symbol.type for symbol in uses[:-1]]
    elif is_open and node.bodies:
        types = [Type()] * len(outputs)  # its bodies may hold deferred calls
    else:
        types = _infer(node, outputs)
    for symbol, type in zip(outputs, types, strict=True):
        symbol.type = type
    if any(map(mark_of, uses)):
        composition.get().pass_marks(node, outputs)
    return node, outputs


def add_call(operation: Operation, given: list[Any], name: str | None) -> Any:
    """What an op gives when it is called on symbols."""
    assert operation.op
    definition = definition_of(operation.op)
    host, schema = host_over(definition.runtime), definition.schema
    inputs = convert_inputs(schema, given, lambda x, like: standard_ops(host).cast_like(x, like))
    node, symbols = apply(operation, [x if x is None else as_symbol(x) for x in inputs], name, host)
    return symbols[0] if operation.is_single else symbols or node


def _infer(node: Apply, outputs: Sequence[Symbol]) -> list[Type]:
    """Has the host check a graph of this node alone, with what it uses as inputs or constants."""
    host = host_or_default(node.host)
    emitter = Emitter(host, "node")
    with runtime_of(host).lock:
        for symbol in dict.fromkeys(node.uses):
            source = node_of(symbol)
            if isinstance(source, Constant) and source.array.size <= _READ_BY_INFERENCE:
                emitter.add_leaf(symbol)
            else:
                emitter.add_input(symbol, emitter.fresh_name(symbol.name or repr(source)))
        emitter.add_nodes(emitter.graph, emitter.scope, [node], [])
        for symbol in outputs:
            emitter.graph.add_output(emitter.scope[source_of(symbol)], Type())
        return [Type(*type) for _, type, _ in emitter.graph.infer()["outputs"]]
