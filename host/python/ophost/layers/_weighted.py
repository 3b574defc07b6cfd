"""What the layers with parameters of their own share: sizes, seeds and the making of values."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from .._graph.graph import Graph
from .._graph.nodes import Placement, node_of
from .._graph.placement import placement
from .._graph.symbols import Parameter, Symbol, input
from .._runtime.host import Host, host_or_default, standard_ops
from .._runtime.library import OpLibrary
from .._runtime.transfer import read_array
from .._values.arrays import is_literal
from .._values.checks import is_integer
from .._values.context import holding
from .._values.errors import ArgumentError, Error, error_for
from .._values.types import Type, make_type
from ._base import Layer
from ._context import host_for, known_shape

_seeds = np.random.SeedSequence(0)


def set_seed(seed: int) -> None:
    """Restarts the stream from which each new layer that has no `seed` of its own takes one."""
    global _seeds
    _seeds = _seed_sequence(seed)


def _seed_sequence(seed: Any) -> np.random.SeedSequence:
    if not is_integer(seed) or seed < 0:
        raise ArgumentError(f"a seed is an integer from 0 on, not {seed!r}")
    return np.random.SeedSequence(int(seed))


def check_sizes(owner: str, sizes: Sequence[Any], least: int = 1) -> tuple[int, ...]:
    for size in sizes:
        if not is_integer(size) or not least <= size < 2**31:
            hint = "; options go by keyword" * (callable(size) or isinstance(size, str))
            raise ArgumentError(f"{owner} takes sizes from {least} on, not {size!r}{hint}")
    return tuple(map(int, sizes))


@contextlib.contextmanager
def insisting() -> Iterator[None]:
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
        if "float" not in (self._element or "float"):
            raise ArgumentError(f"the parameters of a layer are floats, not {self._element}")
        self._own_host = host and host_or_default(host)

    def _take_sizes(self, sizes: Sequence[Any]) -> None:
        """`(units)`, or `(inputs, units)` to make the parameters at once."""
        name = type(self).__name__
        if len(sizes) not in (1, 2):
            raise ArgumentError(f"write {name}(units) or {name}(inputs, units)")
        *self._given, self.units = check_sizes(name, sizes)
        for inputs in self._given:
            self._make_for(inputs)

    def _make_for(self, inputs: int) -> None:
        self._make(inputs, self._element or "float32", self._own_host)

    def _shapes(self, inputs: int) -> dict[str, tuple[int, ...]]:
        raise NotImplementedError

    def _main_op(self, std: OpLibrary, x: Symbol) -> Any:
        """Applies the op that does its work, with `x`, of unknown shape, for each float input."""
        raise NotImplementedError

    def _check_kernel(self, device: str, host: Host) -> None:
        element = self.weight.type.element if "weight" in vars(self) else self._element or "float32"
        with holding(placement, Placement(device, is_required=True)):
            y = self._main_op(standard_ops(host), input("x", element))
        try:
            Graph(y).steps()
        except Error as error:
            raise error_for(
                error.code,
                f"{self!r} cannot go to {device}, which has no {element} kernel for "
                f"{node_of(y)!r}; leave it on the CPU, and move the other layers one by one",
            ) from error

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
            self._keep(name, read_array(value, allowed, f"the {name} of {self!r}"), self._own_host)
        else:
            super().__setattr__(name, value)

    def _contents(self) -> Iterator[tuple[str, Any]]:
        own = {name: vars(self)[name] for name in self._names if name in vars(self)}
        return iter((own | dict(super()._contents())).items())

    def _fresh_copy(self) -> Self:
        twin = super()._fresh_copy()
        for name in (*self._names, "_state"):
            vars(twin).pop(name, None)
        vars(twin)["_seed"] = self._seed.spawn(1)[0]
        return twin


def make_parameters(layer: Weighted, inputs: int) -> None:
    """Makes those that a layer lacks, for that many inputs, without a call."""
    layer._make_for(inputs)
