"""What symbols stand for: an immutable graph of nodes, in which each points to those it uses."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from .. import _native
from .._runtime.host import Host, runtime_of
from .._runtime.operands import Symbolic
from .._runtime.ops import Operation
from .._values.arrays import Array
from .._values.checks import check_name
from .._values.errors import ArgumentError
from .._values.types import Shape, ShapeLike, Type, make_shape, merge_types

# A node is made after those that it uses, so the order of making is an order of computation. It is
# also the order in which the user expects effects to happen.
next_serial = itertools.count().__next__


GRADIENT = ("ai.onnx.preview.training", "Gradient")


class Placement(NamedTuple):
    """Where a node runs. Unless that is required, one with no kernel there stays on the CPU."""

    device: str
    is_required: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Node:
    name: str | None = None
    host: Host | None = None  # None while any host would do
    is_open: bool = False  # it depends on a placeholder
    serial: int = field(default_factory=next_serial)
    copied: tuple[int, ...] = ()  # when, each time; it orders copies that have one serial
    identity: object = field(default_factory=object)  # a key that does not keep the node alive

    def __post_init__(self) -> None:
        if self.name is not None:
            check_name(self.name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copies keep their order, and come before all that is made here, whatever their source."""
        copied = (*state["copied"], next_serial())
        vars(self).update(state, serial=state["serial"] - 2**64, copied=copied)

    @property
    def order(self) -> tuple[int, ...]:
        return (self.serial, *self.copied)

    @property
    def uses(self) -> tuple["Value", ...]:
        return ()

    def __repr__(self) -> str:
        return self.name or type(self).__name__.lower()


@dataclass(frozen=True, eq=False, repr=False)
class Input(Node):
    """A value that is fed when the graph runs, unless it has a default."""

    default: Array | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Placeholder(Node):
    """A value that is bound when a symbol that depends on it is called."""


@dataclass(frozen=True, eq=False, repr=False)
class Formal(Node):
    """A value that is bound when a body is applied."""


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Node):
    array: Array


@dataclass(frozen=True, eq=False, repr=False)
class Weights(Node):
    """The node of a Parameter."""

    native: _native.Parameter

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "native": self.native.read()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        native = _native.Parameter(runtime_of(state["host"]).native, state["native"])
        super().__setstate__({**state, "native": native})


@dataclass(frozen=True, eq=False, repr=False)
class Loaded(Node):
    """A handle. A session is given that very resource, and a saved model the node that loads it."""

    handle: _native.Handle


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Node):
    operation: Operation
    inputs: tuple["Value | None", ...]  # of a gradient: each x, and then y
    placement: Placement | None = None

    @property
    def bodies(self) -> list["Body"]:
        return [item.payload for item in self.operation.settings if isinstance(item.payload, Body)]

    @property
    def uses(self) -> tuple["Value", ...]:
        used = [symbol for symbol in self.inputs if symbol is not None]
        for item in self.operation.settings:
            used += item.payload.captures if isinstance(item.payload, Body) else ()
        return tuple(used)

    def __repr__(self) -> str:
        return self.name or self.operation.name


@dataclass(frozen=True, eq=False, repr=False)
class Deferred(Node):
    """A call that waits until its placeholders are bound, since it needs to know their types."""

    function: Callable[..., Any]
    inputs: tuple["Value", ...]

    @property
    def uses(self) -> tuple["Value", ...]:
        return self.inputs


@dataclass(frozen=True, eq=False)
class Body:
    """A subgraph: the nodes that a function made when it was called on `formals`."""

    formals: tuple["Value", ...]
    outputs: tuple["Value", ...]
    nodes: tuple[Apply | Deferred, ...]  # in the order of computation
    captures: tuple["Value", ...]  # the values from outside that it uses


class Value(Symbolic):
    """One output of a node: all of a Symbol but its operators."""

    __slots__ = ("_index", "_is_declared", "_mark", "_node")

    def __init__(self, node: Node, type: Type, index: int = 0) -> None:
        self._node = node
        self._index = index  # which of the node's outputs
        self.type = type
        self._is_declared = False
        self._mark: Any = None

    @property
    def name(self) -> str | None:
        """The name that the user gave. Further outputs of a node "n" are "n:1" and so on."""
        name = self._node.name
        return f"{name}:{self._index}" if name and self._index else name

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The NumPy type of its elements, or None if that is not known yet."""
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        """Sizes, names and None; or None if not even the rank is known."""
        return self.type.shape

    def set_shape(self, shape: ShapeLike) -> Self:
        """Promises more about the shape than was inferred, and returns this same symbol.

        It is the one change that a symbol allows, since it can only add to what is known. Sessions
        made afterwards check the promise each time they run.
        """
        promised = Type(None, make_shape(shape))
        merged = merge_types(self.type, promised)
        if merged is None:
            raise ArgumentError(f"set_shape: {self!r} cannot have the shape {str(promised)[1:]}")
        self.type, self._is_declared = merged, True
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name or self._node}: {self.type}>"

    def __copy__(self) -> Self:
        return self

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {name: getattr(self, name) for name in ("type", *Value.__slots__)}

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """A pickle of release 1.0 has other slots too, and no mark."""
        for name in ("type", *Value.__slots__):
            setattr(self, name, state[1].get(name))


Source: TypeAlias = tuple[Node, int]  # a node, and the number of one of its outputs


def node_of(value: Value) -> Node:
    return value._node


def source_of(value: Value) -> Source:
    return value._node, value._index


def is_declared(value: Value) -> bool:
    """Whether its type is a promise, to be checked when the graph runs."""
    return value._is_declared


def mark_of(value: Value) -> Any:
    """What the `composition` hook has noted of the value, or None."""
    return value._mark


def set_mark(value: Value, mark: Any) -> None:
    value._mark = mark


def walk(roots: Iterable[Node], after: float = -math.inf) -> list[Node]:
    """The roots and all that they use, in the order of computation, back to serial `after`."""
    found: set[Node] = set()
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        if node.serial > after and node not in found:
            found.add(node)
            waiting += map(node_of, node.uses)
    return sorted(found, key=lambda node: node.order)


def used_by(nodes: Iterable[Node]) -> list[Value]:
    """In the nodes' order. A pickle that starts with these need not recurse along a chain."""
    return [symbol for node in nodes for symbol in node.uses]


def common_host(nodes: Iterable[Node], host: Host | None = None) -> Host | None:
    hosts = {node.host for node in nodes} | {host}
    if len(hosts - {None}) > 1:
        raise ArgumentError("ops and parameters of different hosts cannot be used together")
    return next(filter(None, hosts), None)
