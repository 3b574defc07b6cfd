"""The LSTM layer: one step, which keeps its state or is given one."""

from typing import Any

import numpy as np

from .._graph.building import body_depth
from .._graph.symbols import Parameter, Symbol, as_symbol
from .._runtime.host import Host
from .._runtime.library import OpLibrary
from .._values.errors import ArgumentError
from . import _context
from ._builder import on_symbols
from ._context import Cell, State, size_of, std_for, zeros
from ._parts import inside
from ._sequences import packing_of
from ._weighted import Weighted, insisting


class LSTM(Weighted, Cell):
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

    def _main_op(self, std: OpLibrary, x: Symbol) -> Any:
        return std.lstm(x, x, x, hidden_size=self.units)

    @property
    def state(self) -> tuple[Any, ...] | None:
        """The (h, c) that its last step left, each [batch, units]; or None after `reset_state`."""
        return self._state

    def step(self, x: Any, state: tuple[Any, Any]) -> Any:
        """The next (h, c), from a state that the caller keeps. Its own `state` is not touched."""
        if not isinstance(state, tuple | list) or len(state) != 2:
            raise ArgumentError(f"{self!r} steps from a state (h, c), each [batch, {self.units}]")
        return self._dispatch(LSTM._step_from, (x, *state), None, {})

    def _step_from(self, x: Symbol, h: Symbol, c: Symbol) -> State:
        self._check_step(x)
        return self._step(x, (h, c))

    def _check_step(self, x: Symbol) -> None:
        if packing_of(x) or len(x.shape or "??") != 2:
            raise ArgumentError(
                f"{self!r} takes one step, of [batch, features], not {x.type}; "
                f"for sequences, use Recurrence({self!r})"
            )
        self._prepare(x, -1, "[batch, features]", 2)

    @on_symbols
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
        with insisting():
            y, *last = std.lstm(
                *(x, self.weight, self.recurrent_weight, self.bias, lengths, *initial),
                hidden_size=self.units,
                direction="reverse" if backwards else None,
                outputs=["Y", "Y_h", "Y_c"],
            )
        return std.squeeze(y, [1]), tuple(std.squeeze(each, [0]) for each in last)

    def __repr__(self) -> str:
        return f"LSTM({', '.join(map(str, (*self._given, self.units)))})"


def run_over_time(
    cell: LSTM, x: Symbol, state: State | None, lengths: Symbol | None, backwards: bool
) -> tuple[Symbol, State]:
    """Each step's h, and the last state, for [time, batch, features]."""
    with inside(cell):
        return cell._run(x, state, lengths, backwards)
