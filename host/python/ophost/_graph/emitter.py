"""The one place where symbols become a graph of the host, to be inferred, run or saved."""

import os
import weakref
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from .. import _native
from .._runtime.attributes import Setting
from .._runtime.handles import has_changed, origin_of
from .._runtime.host import Host, runtime_of
from .._runtime.ops import Definition, definition_of
from .._values.errors import ArgumentError
from .._values.types import Type
from .called import Callees
from .nodes import (
    GRADIENT,
    Apply,
    Body,
    Constant,
    Deferred,
    Input,
    Loaded,
    Node,
    Placeholder,
    Placement,
    Source,
    Value,
    Weights,
    is_declared,
    node_of,
    source_of,
)

Scope: TypeAlias = ChainMap[Source, str]  # the name of each value that a graph can see


# A model imports no later version of ONNX's own domain than it needs, since other tools lag.
_OLDEST_OPSET = 21

# Only a call of a function can ask for a device without insisting on it. These are such functions.
_PLACED_DOMAIN = "ophost.placed"


@dataclass(eq=False)
class HostCopy:
    """A constant in a host's memory. Sessions that hold the same one also share its packed form."""

    value: _native.Value


# By the host, and the identity of the constant's node.
_host_copies: "weakref.WeakValueDictionary[tuple[_native.Host, object], HostCopy]"
_host_copies = weakref.WeakValueDictionary()


class Emitter:
    """Writes one model. Names are unique in the whole of it, as ONNX requires.

    Hold the host's lock until the graph has been used, so that each op's name keeps its meaning.
    """

    def __init__(self, host: Host, name: str, save_in: bytes | None = None) -> None:
        """With `save_in`, the model is to be saved in that folder, or in none if it is empty."""
        self._host = runtime_of(host).native
        self.graph = _native.Graph(self._host, name)
        self.scope: Scope = ChainMap()
        self.ops: dict[str, Definition] = {}  # by full name
        self.handles: dict[str, _native.Handle] = {}  # by the hidden input that each is fed to
        self.changed: list[_native.Handle] = []  # written as the nodes that load them anew
        self.constants: list[HostCopy] = []
        self.callees = Callees(self.graph)
        self._handle_names: dict[_native.Handle, str] = {}
        self._save_in = save_in
        self._opset = 0  # the oldest that has every standard op so far, as it is used
        self._taken: dict[str, int] = {}  # each name, and the last number tried after it

    def _host_copy(self, node: Constant) -> _native.Value:
        copy = _host_copies.get((self._host, node.identity))
        if copy is None:
            copy = HostCopy(_native.Value(self._host, node.array))
            _host_copies[self._host, node.identity] = copy
        self.constants.append(copy)
        return copy.value

    def fresh_name(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._taken[wanted] += 1
            name = f"{wanted}_{self._taken[wanted]}"
        self._taken[name] = 1
        return name

    def add_model(
        self,
        inputs: Sequence[Value],
        outputs: Mapping[str, Value],
        nodes: Sequence[Node],
        opset: int = 0,
    ) -> None:
        for symbol in inputs:
            name = self.fresh_name(str(symbol.name))
            self.add_input(symbol, name)
            if isinstance(node := node_of(symbol), Input) and node.default is not None:
                self.graph.add_constant(name, _native.Value(self._host, node.default))
        for name, symbol in outputs.items():
            is_input = self.scope.get(source_of(symbol)) == name
            if not is_input and self.fresh_name(name) != name:
                raise ArgumentError(f'"{name}" is the name of both an input and an output')
        for symbol in dict.fromkeys((*(s for node in nodes for s in node.uses), *outputs.values())):
            if not isinstance(node_of(symbol), Input | Apply | Deferred):
                self.add_leaf(symbol)
        self.add_nodes(self.graph, self.scope, nodes, list(outputs.items()))
        if opset or self._opset:
            self.graph.add_import("", opset or self._opset)

    def add_input(self, symbol: Value, name: str) -> None:
        self.scope[source_of(symbol)] = name
        self.graph.add_input(name, symbol.type)

    def add_leaf(self, symbol: Value) -> None:
        node = node_of(symbol)
        if isinstance(node, Loaded):
            self.scope[node, 0] = self._handle_names.get(node.handle) or self._add_handle(node)
            return
        name = self.scope[node, 0] = self.fresh_name(repr(node))
        if isinstance(node, Constant):
            self.graph.add_constant(name, self._host_copy(node))
        elif isinstance(node, Weights):
            self.graph.add_parameter(name, node.native)
        elif isinstance(node, Placeholder):
            raise ArgumentError(
                f"{symbol!r} is not bound; call the function on an ophost.input(), as in f(x)"
            )
        else:
            raise ArgumentError(f"{symbol!r} belongs to a mapped function, and has no value here")

    def _add_handle(self, node: Loaded) -> str:
        name = self._handle_names[node.handle] = self.fresh_name("handle")
        origin = origin_of(node.handle)
        if self._save_in is None:
            self.handles[name] = node.handle
            self.graph.add_input(name, Type("handle", ()))
        elif origin is None:
            raise ArgumentError(
                f"{node.handle!r} did not come from a loading op, so it cannot be saved; "
                "make it an input, or make it in the graph with op.node()"
            )
        else:
            settings = tuple(self._setting(item, self.scope) for item in origin.settings)
            self.graph.add_node((origin.domain, origin.name, None, (), (name,), settings))
            self.changed += [node.handle] * has_changed(node.handle)
        return name

    def add_nodes(
        self,
        graph: _native.Graph,
        scope: Scope,
        nodes: Sequence[Node],
        outputs: Sequence[tuple[str, Value]],
        around: Placement | None = None,
    ) -> None:
        """An output's name goes to the value itself where it can, and otherwise to a copy.

        `around` is the placement of the node whose body this is.
        """
        own = dict.fromkeys(node for node in nodes if isinstance(node, Apply))
        if graph is self.graph:
            self.callees.expect(own)
        for name, symbol in outputs:
            if node_of(symbol) in own and symbol.name in (None, name):
                scope.maps[0].setdefault(source_of(symbol), name)
        for node in own:
            self._add_node(graph, scope, node, around)
        used = (*(s for node in nodes for s in node.uses), *(symbol for _, symbol in outputs))
        for symbol in dict.fromkeys(used):
            if is_declared(symbol) and node_of(symbol) in own:
                graph.declare(scope[source_of(symbol)], symbol.type)
        for name, symbol in outputs:
            source = scope[source_of(symbol)]
            if source != name:
                graph.add_node(("", "Identity", None, (source,), (name,), ()))
            graph.add_output(name, symbol.type if is_declared(symbol) else Type())

    def _add_node(
        self, graph: _native.Graph, scope: Scope, node: Apply, around: Placement | None
    ) -> None:
        operation, place = node.operation, node.placement or around
        if operation.op:
            self._use(definition_of(operation.op), node)
        settings = tuple(self._setting(item, scope, place) for item in operation.settings)
        inputs = tuple("" if s is None else scope[source_of(s)] for s in node.inputs)
        if operation[:2] == GRADIENT:
            names = tuple(name.encode() for name in inputs)
            settings = (
                Setting("xs", _native.ATTRIBUTE_STRINGS, names[:-1]),
                Setting("y", _native.ATTRIBUTE_STRING, names[-1:]),
            )
            inputs, place = inputs[:-1], None
        outputs = []
        for index, is_wanted in enumerate(operation.outputs):
            if is_wanted and (node, index) not in scope.maps[0]:
                scope[node, index] = self.fresh_name(f"{node!r}:{index}" if index else repr(node))
            outputs.append(scope[node, index] if is_wanted else "")
        while outputs and not outputs[-1]:
            outputs.pop()  # other tools count them, and an op may have more here than in ONNX
        domain, op = operation[:2]
        if operation.callee:
            domain, op = self.callees.function_for(operation.callee, op)
        spec = (domain, op, node.name, inputs, tuple(outputs), settings)
        if place is None or (place == around and not place.is_required):
            graph.add_node(spec)
        elif place.is_required or place.device == "cpu" or node.bodies:
            graph.add_node((*spec, place.device))
        else:
            graph.add_node((*self._as_function(spec), place.device))

    def _as_function(self, spec: "_native.Unplaced") -> "_native.Unplaced":
        """Makes a function of the one node, and gives the node that calls it."""
        domain, op, name, inputs, outputs, settings = spec
        function = self.fresh_name(f"Placed{op}")
        body = _native.Graph(self._host, function)
        taken, given = (tuple(dict.fromkeys(filter(None, side))) for side in (inputs, outputs))
        for value in taken:
            body.add_input(value, Type())
        body.add_node(spec)
        for value in given:
            body.add_output(value, Type())
        self.graph.add_function(_PLACED_DOMAIN, function, body)
        return _PLACED_DOMAIN, function, name, taken, given, ()

    def _use(self, op: Definition, node: Apply) -> None:
        name = op.schema.full_name
        if self.ops.setdefault(name, op) is not op:
            raise ArgumentError(f"the graph uses two different ops that are both called {name}")
        takes_a_place = op.plugin and not op.plugin.is_registered
        op.make_current()
        for other in self.ops.values() if takes_a_place else ():
            if other.plugin and not other.plugin.is_registered:
                raise ArgumentError(
                    f"the graph uses {name} and {other.schema.full_name}, of which only one is "
                    "isolated; take both from one library"
                )
        if not op.schema.domain:
            self._opset = max(self._opset, _oldest_opset(op, node))

    def _setting(self, setting: Setting, scope: Scope, place: Placement | None = None) -> Setting:
        if isinstance(setting.payload, Body):
            return setting._replace(payload=self._body(setting.payload, scope.new_child(), place))
        if setting.kind == _native.ATTRIBUTE_PATH and self._save_in:
            # A file beside the model is named from there, so that the folder can be moved.
            prefix = os.path.join(self._save_in, b"")
            return setting._replace(payload=(setting.payload[0].removeprefix(prefix),))
        return setting

    def _body(self, body: Body, scope: Scope, place: Placement | None) -> _native.Graph:
        graph = _native.Graph(self._host, self.fresh_name("body"))
        for formal in body.formals:
            scope[source_of(formal)] = name = self.fresh_name("item")
            graph.add_input(name, formal.type if is_declared(formal) else Type())
        outputs = [(self.fresh_name("result"), symbol) for symbol in body.outputs]
        self.add_nodes(graph, scope, body.nodes, outputs, place)
        return graph


def _oldest_opset(op: Definition, node: Apply) -> int:
    """The first opset, from the preferred one on, whose version of the op takes this node."""
    attributes = [item.name for item in node.operation.settings]
    types = [symbol.type if symbol is not None else None for symbol in node.inputs]
    opset = op.schema.since
    for schema in sorted(op.versions, key=lambda schema: -schema.since):
        if opset <= _OLDEST_OPSET or not schema.can_replace(op.schema, attributes, types):
            break
        opset = schema.since
    return max(opset, _OLDEST_OPSET)
