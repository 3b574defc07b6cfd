"""Works out whether a model's values put its effects in order. ONNX Runtime heeds nothing else."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping
from typing import NamedTuple

from ..._runtime.schema import Schema
from ..._values.errors import error_for
from .outline import Graph, Node, Outline

_NODE_LIMIT = 1_000_000  # with each call of a function expanded

# Optimizations fold these away, and with them a dependency, or the node that gave their input.
_FOLDABLE = frozenset(["Shape", "Size", "If"])


class _Value(NamedTuple):
    after: int = 0  # the bit of each step that must have run before it exists
    origin: int | None = None  # of a handle: which node made its resource, if none shares that


class Step(NamedTuple):
    """A node that has an effect or takes a resource."""

    schema: Schema
    bit: int
    resources: list[tuple[str, int | None]]  # the type and origin of each that it takes
    is_in_main_graph: bool

    def conflicts_with(self, other: "Step") -> bool:
        """By the rule of host/bridges/onnxruntime/order.c, for resources that may be the same."""
        effects = [step.schema for step in (self, other) if step.schema.has_effect]
        if not effects:
            return False
        if len(effects) == 2 and not all(any(x.is_mutable for x in op.inputs) for op in effects):
            return True
        return any(
            kind == other_kind and (origin == other_origin or None in (origin, other_origin))
            for kind, origin in self.resources
            for other_kind, other_origin in other.resources
        )


_Scope = MutableMapping[str, _Value]


class Order:
    """Follows a model's nodes, through its bodies and functions, in the order of the file."""

    def __init__(self, outline: Outline, schemas: Mapping[tuple[str, str], Schema]) -> None:
        self.unordered: list[tuple[Step, Step]] = []  # in conflict, with no path between them
        self.is_foldable = False  # whether optimizations could undo a path, or drop a step
        self._functions, self._schemas = outline.functions, schemas
        self._steps: list[Step] = []  # those that may have run before the current node
        self._step_count = self._node_count = 0
        self._follow(outline.graph, {}, 0, True)

    def _follow(self, graph: Graph, scope: _Scope, start: int, is_main: bool) -> int:
        """`start` has the steps that run before any of the graph. Gives those that run before its
        end."""
        end = start
        for node in graph.nodes:
            self._node_count += 1
            if self._node_count > _NODE_LIMIT:
                message = f"with its functions expanded, the model has over {_NODE_LIMIT} nodes"
                raise error_for("limit exceeded", f"{message}, too many to check their order")
            inputs = [scope.get(name, _Value()) for name in node.inputs]
            if function := self._functions.get((node.domain, node.op, node.overload)):
                # It is inlined, so each of its nodes waits for its own inputs alone.
                inner = dict(zip(function.inputs, inputs, strict=False))
                end |= self._follow(function, inner, start, False)
                outputs = [inner.get(name, _Value()) for name in function.outputs]
            else:
                output = self._visit(node, inputs, scope, start, is_main)
                end |= output.after
                outputs = [output] * len(node.outputs)
            scope.update(pair for pair in zip(node.outputs, outputs, strict=False) if pair[0])
        return end

    def _visit(
        self, node: Node, inputs: list[_Value], scope: _Scope, after: int, is_main: bool
    ) -> _Value:
        # CastLike is inlined as a Cast of its first input.
        for value in inputs[:1] if node.op == "CastLike" else inputs:
            after |= value.after
        if schema := self._schemas.get((node.domain, node.op)):
            return self._visit_op(node, schema, inputs, after, is_main)
        if node.bodies:
            after = self._visit_bodies(node, scope, after)
        self.is_foldable |= bool(after) and node.op in _FOLDABLE
        return _Value(after)

    def _visit_bodies(self, node: Node, scope: _Scope, start: int) -> int:
        """Only one of a node's bodies runs."""
        earlier, inside, end = self._steps, [], start
        for body in node.bodies:
            self._steps = earlier.copy()
            inner = ChainMap(dict.fromkeys(body.inputs, _Value()), scope)
            end |= self._follow(body, inner, start, False)
            inside += self._steps[len(earlier) :]
        self._steps = earlier + inside
        return end

    def _visit_op(
        self, node: Node, schema: Schema, inputs: list[_Value], after: int, is_main: bool
    ) -> _Value:
        resources = [
            (kind, value.origin)
            for position, value in enumerate(inputs)
            if schema.inputs and node.inputs[position]
            if (kind := schema.input_at(position).resource)
        ]
        step = Step(schema, 1 << self._step_count, resources, is_main)
        if resources or schema.has_effect:
            self._step_count += 1
            self.unordered += (
                (earlier, step)
                for earlier in self._steps
                if not after & earlier.bit and earlier.conflicts_with(step)
            )
            self._steps.append(step)
            after |= step.bit
        is_private = schema.loads_resource and not node.may_share
        is_private &= not any(a.name == "shared_name" and a.default for a in schema.attributes)
        return _Value(after, self._node_count if is_private else None)
