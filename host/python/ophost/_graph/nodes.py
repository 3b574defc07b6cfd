"""What symbols stand for: an immutable graph of nodes, in which each points to those it uses."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _native
from .._runtime.attributes import Setting
from .._runtime.host import Host
from .._values.arrays import Array
from .._values.checks import check_name

if TYPE_CHECKING:
    from .._runtime.library import Op
    from .symbols import Symbol


# A node is made after those that it uses, so the order of making is an order of computation. It is
# also the order in which the user expects effects to happen.
next_serial = itertools.count().__next__


class Operation(NamedTuple):
    """An op with its attributes: all of a node but its inputs."""

    domain: str
    name: str
    settings: tuple[Setting, ...]  # the payload of a graph attribute is a Body
    outputs: tuple[bool, ...]  # whether each is computed
    op: "Op | None"  # keeps the op registered; None for the host's own, and in a handle's origin

    @property
    def is_single(self) -> bool:
        """Whether a call gives one value, and not a tuple."""
        return sum(self.outputs) == 1 and not (self.op and self.op._schema.has_variadic_output)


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
    def uses(self) -> tuple["Symbol", ...]:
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
        native = _native.Parameter(state["host"]._native, state["native"])
        super().__setstate__({**state, "native": native})


@dataclass(frozen=True, eq=False, repr=False)
class Loaded(Node):
    """A handle. A session is given that very resource, and a saved model the node that loads it."""

    handle: _native.Handle


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Node):
    operation: Operation
    inputs: tuple["Symbol | None", ...]  # of a gradient: each x, and then y
    placement: Placement | None = None

    @property
    def bodies(self) -> list["Body"]:
        return [item.payload for item in self.operation.settings if isinstance(item.payload, Body)]

    @property
    def uses(self) -> tuple["Symbol", ...]:
        captured = (symbol for body in self.bodies for symbol in body.captures)
        return (*(symbol for symbol in self.inputs if symbol is not None), *captured)

    def __repr__(self) -> str:
        return self.name or self.operation.name


@dataclass(frozen=True, eq=False, repr=False)
class Deferred(Node):
    """A call that waits until its placeholders are bound, since it needs to know their types."""

    function: Callable[..., Any]
    inputs: tuple["Symbol", ...]

    @property
    def uses(self) -> tuple["Symbol", ...]:
        return self.inputs


@dataclass(frozen=True, eq=False)
class Body:
    """A subgraph: the nodes that a function made when it was called on `formals`."""

    formals: tuple["Symbol", ...]
    outputs: tuple["Symbol", ...]
    nodes: tuple[Apply | Deferred, ...]  # in the order of computation
    captures: tuple["Symbol", ...]  # the values from outside that it uses
