"""The device on which new nodes are placed."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from .._runtime.host import Host, host_or_default, runtime_of
from .._values.context import holding
from .nodes import Placement

placement: ContextVar[Placement | None] = ContextVar("placement", default=None)


@contextlib.contextmanager
def on_device(device: str, *, host: Host | None = None) -> Iterator[None]:
    """The nodes that are made inside must run on that device."""
    name = runtime_of(host_or_default(host)).find_device(device)
    with holding(placement, Placement(name, is_required=True)):
        yield
