"""Refuses to export effects that the exporter would lose.

To its optimizer each node is pure: one whose results nothing needs is dropped, and two that compute
the same from the same values become one. No mark on a node prevents that.
"""

import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from torch.fx import Interpreter, Node

from ..._runtime.schema import Argument, Schema
from ..._values.errors import error_for
from .handles import is_taken_as_mut
from .op import Call, Operator, operators


def keep_effects(operator: Operator, call: Call) -> Call:
    """For the call that the exporter is decomposing. Gives the call to write."""
    schema = operator.schema
    if not _changes(schema) and not _has_mutable((*schema.inputs, *schema.outputs)):
        return call
    node = _current_node()
    if schema.loads_resource:
        # With no shared_name a container means nothing, but it tells two such nodes apart.
        own = {} if _is_shared(node) else {"container": node.name}
        return call._replace(attributes=call.attributes | own)
    twins = [
        other
        for other in node.graph.nodes
        if other < node and other.target is node.target and _settings(other) == _settings(node)
    ]
    if _changes(schema) and node not in _ancestors(node.graph.output_node()):
        reason = "no output depends on a call that has an effect, so that would be dropped"
    elif schema.has_state and twins:
        reason = "it is called twice, and each node would have a state of its own"
    elif any(_sources(it.args) == _sources(node.args) and _differs(it, node) for it in twins):
        reason = "two calls are made from the same values, and might become one"
    else:
        return call
    raise error_for("unsupported", f"cannot export {schema.full_name}: {reason}")


def _changes(schema: Schema) -> bool:
    return schema.has_effect or schema.changes_own_data


def _has_mutable(arguments: Iterable[Argument]) -> bool:
    return any(item.resource and is_taken_as_mut(item.resource) for item in arguments)


def _operator_of(node: Node) -> Operator | None:
    return next((it for it in operators.values() if it.overload is node.target), None)


def _settings(node: Node) -> list[Any]:
    operator = _operator_of(node)
    return [node.kwargs.get(item.keyword) for item in operator.plain_attributes] if operator else []


def _is_unique(node: Node) -> bool:
    """Whether another node with the same inputs would still be another thing."""
    operator = _operator_of(node)
    if operator is None or _is_shared(node):
        return False
    return _changes(operator.schema) or _has_mutable(operator.schema.outputs)


def _differs(first: Node, second: Node) -> bool:
    """Two reads are the same if nothing can have changed in between."""
    return any(_is_unique(node) for node in first.graph.nodes if first <= node < second)


def _current_node() -> Any:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not Interpreter.run_node.__code__:
        frame = frame.f_back
    if frame is None:
        raise error_for("unsupported", "cannot export an op's effects from this part of a model")
    return frame.f_locals["n"]


def _is_shared(node: Node) -> bool:
    return bool(node.kwargs.get("shared_name"))


def _ancestors(node: Node) -> set[Node]:
    found, pending = {node}, [node]
    while pending:
        new = set(pending.pop().all_input_nodes) - found
        found |= new
        pending += new
    return found


def _sources(value: Any) -> Any:
    """The inputs and effects that a value comes from. If these differ, so do the values."""
    if isinstance(value, list | tuple):
        return [_sources(item) for item in value]
    if not isinstance(value, Node):
        return None
    return {node for node in _ancestors(value) if node.op == "placeholder" or _is_unique(node)}
