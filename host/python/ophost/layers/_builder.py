"""One call of a layer, as a function of symbols that can be traced, or kept for a placeholder."""

import copy
import functools
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar, cast

from .. import _native
from .._graph.functions import defer
from .._graph.nodes import node_of
from .._graph.symbols import Symbol
from .._values.checks import check_call
from .._values.errors import ArgumentError
from ._contents import Holder
from ._context import as_tuple
from ._parts import Part, inside
from ._sequences import Packing, call_with_lengths

_Forward = TypeVar("_Forward", bound=Callable[..., Any])


class Builder(Holder):
    """A call of a layer's `forward`, as a function of symbols alone.

    It takes the `count` inputs, and then the options that are values, such as an initial state.
    """

    def __init__(
        self, layer: Part, forward: Callable[..., Any], count: int, options: dict[str, Any]
    ) -> None:
        self.layer, self.forward, self.count = layer, forward, count
        self.fixed: dict[str, Any] = {}
        self.layout: list[tuple[str, int, bool]] = []  # a name, how many, and whether in a tuple
        for name, option in options.items():
            if is_value(option):
                self.layout.append((name, len(as_tuple(option)), isinstance(option, tuple | list)))
            else:
                self.fixed[name] = option
        self.takes_lengths = False

    @property
    def key(self) -> Hashable:
        """Calls of a layer with equal keys build the same graph, for inputs of the same types."""
        return self.forward, self.count, tuple(self.layout), repr(self.fixed)

    def with_lengths(self) -> "Builder":
        """One that takes padded inputs, and their lengths last."""
        builder = copy.copy(self)
        builder.takes_lengths = True
        return builder

    def _contents(self) -> Iterator[tuple[str, Any]]:
        yield "", self.layer

    def __repr__(self) -> str:
        return repr(self.layer)

    def __call__(self, *values: Symbol) -> Any:
        if any(node_of(value).is_open for value in values):
            return defer(self, values)
        with inside(self.layer):
            if not self.takes_lengths:
                return self._build(*values)
            *padded, lengths = values
            packing = Packing(lengths, padded[0], repr(padded[0]))
            packings = [
                packing if position < self.count and len(x.shape or "??") > 1 else None
                for position, x in enumerate(padded)
            ]
            return call_with_lengths(self._build, padded, packings)[0]

    def _build(self, *values: Symbol) -> Any:
        options, rest = dict(self.fixed), values[self.count :]
        for name, count, is_tuple in self.layout:
            options[name], rest = rest[:count] if is_tuple else rest[0], rest[count:]
        method = types.MethodType(self.forward, self.layer)
        check_call(self.layer, method, values[: self.count], options)
        return method(*values[: self.count], **options)


def on_symbols(forward: _Forward) -> _Forward:
    """Marks a built-in layer's `forward`, which a habit from PyTorch would call on arrays."""

    @functools.wraps(forward)
    def checked(layer: Part, *inputs: Any, **options: Any) -> Any:
        if not any(isinstance(value, Symbol) for value in inputs):
            raise ArgumentError(f"{layer!r}: forward takes symbols; call the layer itself instead")
        return forward(layer, *inputs, **options)

    return cast(_Forward, checked)


def option_values(options: dict[str, Any]) -> list[Any]:
    return [value for option in options.values() if is_value(option) for value in as_tuple(option)]


def is_value(option: Any) -> bool:
    return any(
        isinstance(x, Symbol | _native.Handle) or hasattr(x, "__dlpack__") for x in as_tuple(option)
    )
