"""The layers with parameters and no state: Dense, Embedding and Convolution."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._graph.symbols import Symbol, as_symbol, input
from .._runtime.host import Host
from .._runtime.library import OpLibrary
from .._runtime.ops import Op, definition_of
from .._values.errors import ArgumentError
from ._builder import on_symbols
from ._composed import as_layer, function_in
from ._context import as_tuple, known_shape, std_for
from ._sequences import packing_of
from ._weighted import Weighted, check_sizes, insisting, make_parameters

_ELEMENTWISE = {
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Relu",
    "Sigmoid",
    "Softplus",
    "Tanh",
}


class _Activated(Weighted):
    """Its result goes through an optional activation, and its bias is optional too."""

    def _take_options(self, activation: Any, bias: bool) -> None:
        self.activation = None if activation is None else as_layer(activation)
        self._has_bias = bool(bias)

    def _activate(self, y: Symbol) -> Any:
        return y if self.activation is None else self.activation(y)


class Dense(_Activated):
    """`activation(x @ weight + bias)` on the last axis, with a `weight` of [inputs, units]."""

    def __init__(
        self,
        *sizes: int,
        activation: Any = None,
        bias: bool = True,
        seed: int | None = None,
        dtype: Any = None,
        host: Host | None = None,
    ) -> None:
        super().__init__(seed, dtype, host)
        self._take_options(activation, bias)
        self._take_sizes(sizes)

    @property
    def _is_rowwise(self) -> bool:  # type: ignore[override]
        op = function_in(self.activation)
        return self.activation is None or (
            isinstance(op, Op) and definition_of(op).schema.full_name in _ELEMENTWISE
        )

    def _shapes(self, inputs: int) -> dict[str, tuple[int, ...]]:
        return {
            "weight": (inputs, self.units),
            **({"bias": (self.units,)} if self._has_bias else {}),
        }

    def _main_op(self, std: OpLibrary, x: Symbol) -> Any:
        return std.mat_mul(x, x)

    @on_symbols
    def forward(self, x: Symbol) -> Any:
        self._prepare(x, -1, "[..., features]", 1)
        with insisting():
            y = x @ self.weight
        return self._activate(y + self.bias if self._has_bias else y)

    def __repr__(self) -> str:
        return f"Dense({', '.join(map(str, (*self._given, self.units)))})"


Linear = Dense


class Embedding(Weighted):
    """Looks integers up in a `weight` of [count, units], which adds an axis."""

    _names = ("weight",)
    _is_rowwise = True

    def __init__(
        self,
        count: int,
        units: int,
        *,
        seed: int | None = None,
        dtype: Any = None,
        host: Host | None = None,
    ) -> None:
        super().__init__(seed, dtype, host)
        self._take_sizes((count, units))

    def _shapes(self, inputs: int) -> dict[str, tuple[int, ...]]:
        return {"weight": (inputs, self.units)}

    def _draw(self, random: np.random.Generator, shape: tuple[int, ...], inputs: int) -> Any:
        return random.standard_normal(shape)

    def _fresh_copy(self) -> Self:
        twin = super()._fresh_copy()
        make_parameters(twin, self._given[0])
        return twin

    def _main_op(self, std: OpLibrary, x: Symbol) -> Any:
        return std.gather(x, 0)

    @on_symbols
    def forward(self, x: Symbol) -> Any:
        element = x.type.element or "int64"
        if "int" not in element:
            raise ArgumentError(f"{self!r} takes integers, not {x.type}")
        std = std_for(x, self.weight)
        indices = x if element in ("int32", "int64") else std.cast_like(x, as_symbol(0))
        with insisting():
            return std.gather(self.weight, indices)

    def __repr__(self) -> str:
        return f"Embedding({self._given[0]}, {self.units})"


class Convolution(_Activated):
    """Slides filters over [batch, channels, ...]. `weight` is [filters, channels / groups, ...].

    `size`, `stride`, `padding` and `dilation` are one number, or one for each spatial axis.
    `padding` may also be "same".
    """

    def __init__(
        self,
        filters: int,
        size: int | Sequence[int],
        *,
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] | str = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        activation: Any = None,
        bias: bool = True,
        seed: int | None = None,
        dtype: Any = None,
        host: Host | None = None,
    ) -> None:
        super().__init__(seed, dtype, host)
        self._take_options(activation, bias)
        self._take_sizes([filters])
        (self._groups,) = check_sizes("Convolution", [groups])
        if self.units % self._groups:
            raise ArgumentError(f"{filters} filters cannot be shared between {groups} groups")
        self._size, self._stride, self._dilation = (
            check_sizes("Convolution", as_tuple(each)) for each in (size, stride, dilation)
        )
        is_same = isinstance(padding, str)
        if is_same and padding != "same":
            raise ArgumentError(
                f'padding is "same" or numbers, such as 0 for none, not {padding!r}'
            )
        self._padding = None if is_same else check_sizes("padding", as_tuple(padding), 0)
        self._window = self._size

    def _shapes(self, inputs: int) -> dict[str, tuple[int, ...]]:
        weight = (self.units, inputs // self._groups, *self._window)
        return {"weight": weight, **({"bias": (self.units,)} if self._has_bias else {})}

    def _draw(self, random: np.random.Generator, shape: tuple[int, ...], inputs: int) -> Any:
        return super()._draw(random, shape, inputs // self._groups * math.prod(self._window))

    def _make_for(self, inputs: int) -> None:
        """For two spatial axes, and `inputs` channels in each group."""
        self(input("x", self._element or "float32", ["batch", self._groups * inputs, None, None]))

    def _main_op(self, std: OpLibrary, x: Symbol) -> Any:
        return std.conv(x, x)

    @on_symbols
    def forward(self, x: Symbol) -> Any:
        layout = "[batch, channels, ...]"
        if packing_of(x):
            raise ArgumentError(f"{self!r} takes {layout}, not sequences of different lengths")
        shape = known_shape(x, 3, self, layout)
        if not isinstance(shape[1], int) or shape[1] % self._groups:
            groups = f", which {self._groups} groups can share" * (self._groups > 1)
            raise ArgumentError(f"{self!r} needs a known number of channels{groups}, not {x.type}")

        def for_each_axis(values: tuple[int, ...]) -> tuple[int, ...]:
            if len(values) not in (1, len(shape) - 2):
                raise ArgumentError(f"{self!r} has {len(values)} spatial axes, but got {x.type}")
            return values * ((len(shape) - 2) // len(values))

        self._window = for_each_axis(self._size)
        self._prepare(x, 1, layout, 3)
        bias = self.bias if self._has_bias else None
        with insisting():
            y = std_for(x, self.weight).conv(
                *(x, self.weight, bias),
                strides=for_each_axis(self._stride),
                dilations=for_each_axis(self._dilation),
                pads=self._padding and for_each_axis(self._padding) * 2,
                auto_pad=None if self._padding else "SAME_UPPER",
                group=self._groups,
            )
        return self._activate(y)

    def __repr__(self) -> str:
        return f"Convolution({self.units}, {self._size[0] if len(self._size) == 1 else self._size})"
