"""What the code that traces and runs a layer needs to know of it, and may change."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from .._graph.nodes import Placement, node_of
from .._graph.operators import model_host
from .._graph.placement import placement
from .._graph.symbols import Symbol
from .._runtime.host import Host, host_over
from .._runtime.ops import Op, definition_of
from .._values.context import holding
from ._contents import Holder, search

_Kind = TypeVar("_Kind")

# For each layer that a trace has entered: what gives its stamp, and its stamp then.
Stamps = dict[Callable[[], object], object]
entered: ContextVar[Stamps | None] = ContextVar("entered", default=None)


class Part(Holder):
    """The base of Layer."""

    _device: str | None = None
    _state: tuple[Any, ...] | None = None  # what it keeps from call to call
    _revision = 0  # counts its changes

    def _stamp(self) -> object:
        """Sessions that were made under another are stale."""
        return self._revision

    def _device_served(self) -> str | None:
        """For a layer that only arranges the work of others: the device that they all have."""
        return None


def state_of(layer: Part) -> tuple[Any, ...] | None:
    return layer._state


def set_state(layer: Part, state: tuple[Any, ...] | None) -> None:
    layer._state = state


def common_device(layers: Iterable[Part]) -> str | None:
    """The one that each was put on, or serves."""
    devices = {layer._device or layer._device_served() for layer in layers}
    return devices.pop() if len(devices) == 1 else None


def find_in(layer: Part, kind: type[_Kind]) -> dict[str, _Kind]:
    """Each object of that kind that a layer is or holds, at any depth, by its first path."""
    return {path: item for path, item in search(layer) if isinstance(item, kind)}


def host_in(layer: Part) -> Host | None:
    """That of the first op or symbol in the layer that has one."""
    for _, item in search(layer):
        if isinstance(item, Op):
            return host_over(definition_of(item).runtime)
        if isinstance(item, Symbol) and (host := node_of(item).host):
            return host
    return None


def note_use(layer: Part) -> None:
    """Makes the trace in progress stale once the layer changes."""
    stamp = layer._stamp
    if (stamps := entered.get()) is not None:
        stamps[stamp] = stamp()


@contextlib.contextmanager
def inside(layer: Part) -> Iterator[None]:
    """The nodes that are made meanwhile are the layer's."""
    note_use(layer)
    device = layer._device or (None if placement.get() else layer._device_served())
    place = Placement(device, is_required=False) if device else placement.get()
    with holding(placement, place), holding(model_host, model_host.get() or host_in(layer)):
        yield
