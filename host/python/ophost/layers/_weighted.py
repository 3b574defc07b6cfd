"""The layers that have parameters of their own."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from .._arrays import is_literal, to_array
from .._emit import body_depth, holding, placement
from .._errors import ArgumentError
from .._host import Host
from .._library import Op
from .._symbols import Parameter, Symbol, as_symbol
from .._types import Type, make_type
from . import _context
from ._base import Function, Layer, as_layer
from ._context import State, host_for, known_shape, size_of, std_for, zeros

_seeds = np.random.SeedSequence(0)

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


def set_seed(seed: int) -> None:
    """Restarts the stream from which each new layer that has no `seed` of its own takes one."""
    global _seeds
    _seeds = _seed_sequence(seed)


def _seed_sequence(seed: Any) -> np.random.SeedSequence:
    if not hasattr(seed, "__index__") or seed < 0:
        raise ArgumentError(f"a seed is an integer from 0 on, not {seed!r}")
    return np.random.SeedSequence(int(seed))


def _check_sizes(owner: str, sizes: Sequence[Any], least: int = 1) -> tuple[int, ...]:
    for size in sizes:
        if not hasattr(size, "__index__") or isinstance(size, bool) or not least <= size < 2**31:
            raise ArgumentError(f"{owner} takes sizes from {least} on, not {size!r}")
    return tuple(map(int, sizes))


@contextlib.contextmanager
def _insisting() -> Iterator[None]:
    """A layer's main op must have a kernel on its device, or the placement would mean nothing."""
    place = placement.get()
    with holding(placement, place and place._replace(is_required=True)):
        yield


class Weighted(Layer):
    """Its parameters are made once it knows the size of its input, unless they were assigned."""

    _names: tuple[str, ...] = ("weight", "bias")
    weight: Parameter
    bias: Parameter

    def __init__(self, seed: int | None, dtype: Any, host: Host | None) -> None:
        self._seed = _seeds.spawn(1)[0] if seed is None else _seed_sequence(seed)
        self._element = make_type(dtype, None).element
        self._own_host = host

    def _take_sizes(self, sizes: Sequence[Any]) -> None:
        """`(units)`, or `(inputs, units)` to make the parameters at once."""
        name = type(self).__name__
        if len(sizes) not in (1, 2):
            raise ArgumentError(f"write {name}(units) or {name}(inputs, units)")
        *self._given, self.units = _check_sizes(name, sizes)
        for inputs in self._given:
            self._make(inputs, self._element or "float32", self._own_host)

    def _shapes(self, inputs: int) -> dict[str, tuple[int, ...]]:
        raise NotImplementedError

    def _draw(self, random: np.random.Generator, shape: tuple[int, ...], inputs: int) -> Any:
        return random.uniform(-1, 1, shape) / math.sqrt(max(inputs, 1))

    def _make(self, inputs: int, element: str, host: Host | None) -> None:
        random = np.random.default_rng(self._seed)
        for name, shape in self._shapes(inputs).items():
            values = self._draw(random, shape, inputs).astype(element)
            if name not in vars(self):
                self._keep(name, values, host)

    def _keep(self, name: str, values: Any, host: Host | None) -> None:
        label = f"{type(self).__name__.lower()}_{name}"
        vars(self)[name] = Parameter(values, name=label, host=host)

    def _prepare(self, x: Symbol, axis: int, layout: str, least_rank: int) -> None:
        """Makes the parameters for this input, or checks that they suit it."""
        size, element = known_shape(x, least_rank, self, layout)[axis], str(x.type.element)
        if "float" not in element:
            raise ArgumentError(f'{self!r} takes floats, not {x.type}; use .astype("float32")')
        if not isinstance(size, int):
            if all(name in vars(self) for name in self._shapes(1)):
                return
            raise ArgumentError(
                f"{self!r} takes its size from {layout}, but its input is {x.type}; "
                "declare that size, or promise it with set_shape"
            )
        if not all(name in vars(self) for name in self._shapes(size)):
            self._make(size, self._element or element, self._own_host or host_for(x))
        for name, shape in self._shapes(size).items():
            held = getattr(self, name).type
            if held != Type(element, shape):
                raise ArgumentError(
                    f"{self!r} got {x.type}, which needs a {name} of {Type(element, shape)}, "
                    f"but it has one of {held}"
                )

    def __getattr__(self, name: str) -> Any:
        if name in self._names and name not in vars(self):
            raise AttributeError(f"{self!r} has no {name}; parameters are made by the first call")
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._names and name not in vars(self) and not isinstance(value, Symbol):
            allowed = ("float32",) if is_literal(value) else ()
            self._keep(name, to_array(value, allowed, f"the {name} of {self!r}"), self._own_host)
        else:
            super().__setattr__(name, value)

    def _contents(self) -> Iterator[tuple[str, Any]]:
        own = {name: vars(self)[name] for name in self._names if name in vars(self)}
        return iter((own | dict(super()._contents())).items())

    def _fresh_copy(self) -> Self:
        twin = super()._fresh_copy()
        for name in (*self._names, "_state"):
            vars(twin).pop(name, None)
        twin._seed = self._seed.spawn(1)[0]
        return twin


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
        op = self.activation._function if isinstance(self.activation, Function) else None
        return self.activation is None or (
            isinstance(op, Op) and op._schema.full_name in _ELEMENTWISE
        )

    def _shapes(self, inputs: int) -> dict[str, tuple[int, ...]]:
        return {
            "weight": (inputs, self.units),
            **({"bias": (self.units,)} if self._has_bias else {}),
        }

    def forward(self, x: Symbol) -> Any:
        self._prepare(x, -1, "[..., features]", 1)
        with _insisting():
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
        twin._take_sizes((*self._given, self.units))
        return twin

    def forward(self, x: Symbol) -> Any:
        element = x.type.element or "int64"
        if "int" not in element:
            raise ArgumentError(f"{self!r} takes integers, not {x.type}")
        std = std_for(x, self.weight)
        indices = x if element in ("int32", "int64") else std.cast_like(x, as_symbol(0))
        with _insisting():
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
        (self._groups,) = _check_sizes("Convolution", [groups])
        if self.units % self._groups:
            raise ArgumentError(f"{filters} filters cannot be shared between {groups} groups")
        self._size, self._stride, self._dilation = (
            _check_sizes("Convolution", _context.as_tuple(each))
            for each in (size, stride, dilation)
        )
        is_same = isinstance(padding, str) and padding == "same"
        self._padding = None if is_same else _check_sizes("padding", _context.as_tuple(padding), 0)
        self._window = self._size

    def _shapes(self, inputs: int) -> dict[str, tuple[int, ...]]:
        weight = (self.units, inputs // self._groups, *self._window)
        return {"weight": weight, **({"bias": (self.units,)} if self._has_bias else {})}

    def _draw(self, random: np.random.Generator, shape: tuple[int, ...], inputs: int) -> Any:
        return super()._draw(random, shape, inputs // self._groups * math.prod(self._window))

    def forward(self, x: Symbol) -> Any:
        layout = "[batch, channels, ...]"
        if x._packing:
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
        with _insisting():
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


class LSTM(Weighted):
    """One step of a long short-term memory, on [batch, features]. Recurrence runs it over time.

    Its parameters are laid out as in ONNX, with the gates in the order input, output, forget, cell:
    `weight` is [1, 4 units, inputs], `recurrent_weight` [1, 4 units, units], and `bias`
    [1, 8 units], whose two halves are added.
    """

    _names = ("weight", "recurrent_weight", "bias")
    recurrent_weight: Parameter

    def __init__(
        self, *sizes: int, seed: int | None = None, dtype: Any = None, host: Host | None = None
    ) -> None:
        super().__init__(seed, dtype, host)
        self._take_sizes(sizes)

    def _shapes(self, inputs: int) -> dict[str, tuple[int, ...]]:
        gates = 4 * self.units
        shapes = ((1, gates, inputs), (1, gates, self.units), (1, 2 * gates))
        return dict(zip(self._names, shapes, strict=True))

    def _draw(self, random: np.random.Generator, shape: tuple[int, ...], inputs: int) -> Any:
        return super()._draw(random, shape, self.units)

    @property
    def state(self) -> tuple[Any, ...] | None:
        """The (h, c) that its last step left, each [batch, units]; or None after `reset_state`."""
        return self._state

    def _check_state(self, rows: int | None) -> None:
        """Before a step on arrays."""
        h = (self._state or ())[0]
        if isinstance(h, Symbol):
            raise ArgumentError(f"{self!r} last stepped on symbols; call reset_state() first")
        if rows not in (None, h.shape[0]):
            raise ArgumentError(
                f"{self!r} has the state of a batch of {h.shape[0]}, but its input is a batch of "
                f"{rows}; call reset_state() before a new sequence"
            )

    def step(self, x: Any, state: tuple[Any, Any]) -> Any:
        """The next (h, c), from a state that the caller keeps. Its own `state` is not touched."""
        return self._dispatch(LSTM._step_from, (x, *state), None, {})

    def _step_from(self, x: Symbol, h: Symbol, c: Symbol) -> State:
        self._check_step(x)
        return self._step(x, (h, c))

    def _check_step(self, x: Symbol) -> None:
        if x._packing or len(x.shape or "??") != 2:
            raise ArgumentError(
                f"{self!r} takes one step, of [batch, features], not {x.type}; "
                f"for sequences, use Recurrence({self!r})"
            )
        self._prepare(x, -1, "[batch, features]", 2)

    def forward(self, x: Symbol) -> Any:
        self._check_step(x)
        states = _context.states.get()
        if body_depth.get() != (states.depth if states else 0):
            raise ArgumentError(
                f"{self!r} keeps a state between calls, which map_fn and scan do not carry; "
                f"use Recurrence({self!r})"
            )
        if states is None:
            before = self._state and tuple(map(as_symbol, self._state))
            self._state = after = self._step(x, before or self._zeros(x))
        else:
            after = self._step(x, states.current.get(self) or states.start(self, x))
            states.current[self] = after
        return after[0]

    def _zeros(self, x: Symbol) -> State:
        return (zeros(size_of(x, 0), [self.units], x.dtype),) * 2

    def _step(self, x: Symbol, state: State) -> State:
        return self._run(std_for(x).unsqueeze(x, [0]), state)[1]

    def _run(
        self, x: Symbol, state: State | None, lengths: Symbol | None = None, backwards: bool = False
    ) -> tuple[Symbol, State]:
        """The LSTM op on [time, batch, features]: each step's h, and the last state."""
        self._prepare(x, -1, "[..., features]", 3)
        std = std_for(x, self.weight)
        initial = [std.unsqueeze(each, [0]) for each in state or ()]
        with _insisting():
            y, *last = std.lstm(
                *(x, self.weight, self.recurrent_weight, self.bias, lengths, *initial),
                hidden_size=self.units,
                direction="reverse" if backwards else None,
                outputs=["Y", "Y_h", "Y_c"],
            )
        return std.squeeze(y, [1]), tuple(std.squeeze(each, [0]) for each in last)

    def __repr__(self) -> str:
        return f"LSTM({', '.join(map(str, (*self._given, self.units)))})"
