"""The resources that a session was built with, in a fork of it."""

from .. import _native
from .._runtime.handles import origin_of, set_origin
from .._runtime.runtime import Runtime
from .._values.errors import error_for


def renew(runtime: Runtime, handle: _native.Handle) -> _native.Handle:
    """A new instance from the op that loaded a private resource. A shared one stays as it is."""
    origin = origin_of(handle)
    if origin is None:
        raise error_for(
            "unsupported",
            f"cannot fork a session that changes {handle!r}, which no loading op made; "
            "make it an input",
        )
    if any(item.name == "shared_name" and any(item.payload) for item in origin.settings):
        return handle
    node = (origin.domain, origin.name, None, (), ("handle",), origin.settings)
    with runtime.lock:
        fresh: _native.Handle = runtime.native.plan_call(node, True).call()
    set_origin(fresh, origin)
    return fresh
