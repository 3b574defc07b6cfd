"""Layers that are made of functions and of other layers."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any, Self

from .._graph.functions import bind, placeholders_of
from .._graph.nodes import Node, node_of, used_by, walk
from .._graph.symbols import Symbol, as_symbol
from .._runtime.contract import locate
from .._runtime.ops import Op
from .._values.checks import check_call, signature_of
from .._values.errors import ArgumentError
from ._base import Layer, fresh, layers_in
from ._builder import on_symbols
from ._contents import parts_of
from ._context import as_tuple
from ._module import Module


class Function(Layer):
    """An op, a Python function of symbols, or a symbol built on placeholders, as a layer."""

    def __init__(self, function: Any) -> None:
        if not callable(function) or isinstance(function, type):
            hint = "; make one by calling the class" * isinstance(function, type)
            hint += '; a standard op is such as load_op_library("std").relu' * isinstance(
                function, str
            )
            raise ArgumentError(f"{function!r} is not a layer, an op or a function{hint}")
        if isinstance(function, Symbol) and not node_of(function).is_open:
            raise ArgumentError(f"{function!r} is not a function, since it has no placeholder")
        self._function = function

    @on_symbols
    def forward(self, *inputs: Any, **options: Any) -> Any:
        function = self._function
        if isinstance(function, Symbol):
            if options:
                raise ArgumentError(f"{self!r} takes its inputs by position")
            return bind(function, placeholders_of(function), inputs)
        if not isinstance(function, Op):
            check_call(self, function, inputs, options)
        result = function(*inputs, **options)
        if result is None or isinstance(result, Node):
            raise ArgumentError(f"{self!r} returned nothing")
        return result

    def _contents(self) -> Iterator[tuple[str, Any]]:
        yield "", self._function

    def __getstate__(self) -> dict[str, Any]:
        nodes = walk([node_of(self._function)]) if isinstance(self._function, Symbol) else ()
        return {"_symbols": used_by(nodes), **super().__getstate__()}

    def _fresh_copy(self) -> Self:
        if self.parameters() or len(layers_in(self)) > 1:
            raise ArgumentError(f"{self!r} cannot be copied with new parameters; make a second one")
        return type(self)(self._function)

    def __repr__(self) -> str:
        function = self._function
        if isinstance(function, Op):
            return function.__name__
        return repr(function) if isinstance(function, Symbol) else locate(function)


def as_layer(value: Any) -> Layer:
    return value if isinstance(value, Layer) else Function(value)


def function_in(layer: Any) -> Any:
    """What a Function was made from; None for any other layer."""
    return layer._function if isinstance(layer, Function) else None


def arity(layer: Layer) -> int | None:
    """How many inputs a layer needs, or None if it takes any number."""
    function = function_in(layer) if isinstance(layer, Function) else layer.forward
    if isinstance(layer, Module) and type(layer).__call__ is not Module.__call__:
        function = layer.__call__
    if isinstance(function, Symbol):
        return len(placeholders_of(function))
    signature = signature_of(function)
    parameters = list(signature.parameters.values()) if signature else []
    if not signature or any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return None
    return sum(
        each.default is each.empty and each.kind < each.VAR_POSITIONAL for each in parameters
    )


class Sequential(Layer):
    """Applies layers in turn. The values of a tuple are the next layer's inputs."""

    _is_chain = False  # it was made by >>

    def __init__(self, layers: Iterable[Any]) -> None:
        if not isinstance(layers, Iterable) or isinstance(layers, Layer):
            raise ArgumentError(f"Sequential takes a list of layers, not {layers!r}")
        self._stages = tuple(map(as_layer, layers))

    @on_symbols
    def forward(self, *inputs: Any, **options: Any) -> Any:
        if options:
            raise ArgumentError(f"Sequential takes no option {next(iter(options))!r}")
        result: Any = inputs[0] if len(inputs) == 1 else inputs
        for stage in self._stages:
            result = stage(*map(as_symbol, as_tuple(result)))
        return result

    def _contents(self) -> Iterator[tuple[str, Any]]:
        return iter(parts_of(self._stages))

    def _fresh_copy(self) -> Self:
        twin = copy.copy(self)
        vars(twin)["_stages"] = fresh(self._stages)
        return twin

    def __getitem__(self, position: int | slice) -> Layer:
        """A slice is a Sequential of the same layers."""
        found = self._stages[position]
        return Sequential(found) if isinstance(found, tuple) else found

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._stages)

    def __len__(self) -> int:
        return len(self._stages)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"Sequential([{', '.join(map(repr, self._stages))}])"


def chain(first: Any, second: Any) -> Sequential:
    """`first >> second`. Chains are joined and not nested, so that any length will do."""
    stages: list[Any] = []
    for part in (first, second):
        stages += part if isinstance(part, Sequential) and part._is_chain else [part]
    joined = Sequential(stages)
    joined._is_chain = True
    return joined
