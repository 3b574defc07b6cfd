"""Runs plugins in JAX: eagerly, under its transforms and in exported programs."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from ._bridges import common as _bridges
from ._bridges.common import Plugin
from ._bridges.gradients import find_gradient
from ._bridges.jax import gradient as jax_gradient
from ._bridges.jax import handles as jax_handles
from ._bridges.jax import lowering as jax_lowering
from ._bridges.jax import vmap as jax_vmap
from ._bridges.jax.arguments import bind
from ._bridges.jax.call import add_plugin
from ._bridges.jax.primitive import apply
from ._bridges.kept import kept_names
from ._bridges.library import BridgedLibrary, Libraries
from ._runtime.resources import Ledger
from ._runtime.schema import Schema
from ._runtime.workers import Isolated, worker_for
from ._values.errors import Error
from ._values.paths import PathLike

__all__ = [
    "OpLibrary",
    "clear_container",
    "ledger",
    "load_op_library",
    "release",
    "release_all",
    "reset_states",
]

globals().update(kept_names[__name__])

jax_gradient.register_rules()
jax_lowering.register_rules()
jax_vmap.register_rules()

_libraries: Libraries["OpLibrary"] = Libraries(lambda plugin: OpLibrary(plugin))


def load_op_library(plugin: PathLike, *, isolated: Isolated = False) -> "OpLibrary":
    """Gives a plugin's ops as functions on JAX's arrays, and lets exported programs use them.

    `plugin` is a domain or a path. Loading it again gives the same library. With `isolated`, the
    ops run in a worker process, whose crash is only an error.
    """
    return _libraries.of(_bridges.load_plugin(plugin, worker_for(isolated)))


class OpLibrary(BridgedLibrary):
    """The ops of one plugin, as snake_case functions, or by their own names as `library[name]`."""

    def __init__(self, plugin: Plugin) -> None:
        add_plugin(plugin)
        # A program that another process exported may call the gradient of a definition.
        for schema in plugin.schemas:
            if schema.has_gradient and not schema.gradient:
                with contextlib.suppress(Error):  # it is raised again if a gradient is ever wanted
                    add_plugin(find_gradient(plugin, schema).plugin)
        super().__init__(plugin, partial(_function, plugin))
        self._isolated = plugin.worker or False

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(load_op_library, isolated=self._isolated), (self.path,)


def _function(plugin: Plugin, schema: Schema) -> Callable[..., Any]:
    def function(*arguments: Any, **keywords: Any) -> Any:
        call, operands = bind(plugin, schema, arguments, keywords)
        # A call with other outputs is another node, whose state would be another too.
        whole = jax_gradient.with_kept_outputs(call) if schema.has_state else call
        results = list(jax_gradient.select(call, whole, apply(whole, operands)).values())
        is_single = len(results) == 1 and not schema.has_variadic_output
        return results[0] if is_single else tuple(results)

    function.__doc__ = schema.docstring
    vars(function)["__signature__"] = schema.python_signature()
    return function


# Work that JAX has been given may not have run yet, so each of these waits for it.


def release(handle: Any) -> bool:
    """Ends a handle's id, given as its array or as a number, and says whether it was live."""
    number = jax_handles.id_of(handle)
    jax_handles.settle()
    return _bridges.release(number)


def release_all() -> None:
    """Ends every handle id, in all frameworks. Loading ops load again when they next run."""
    jax_handles.settle()
    _bridges.release_all()


def clear_container(container: str = "") -> None:
    """Forgets the shared resources in a container, and ends their ids, in all frameworks."""
    jax_handles.settle()
    _bridges.clear_container(container)


def reset_states() -> None:
    """Gives each isolated op a new state, in all frameworks, as it needs after losing its own."""
    jax_handles.settle()
    _bridges.reset_states()


def ledger() -> Ledger:
    """The resources that are alive in all frameworks. An id counts as a handle."""
    jax_handles.settle()
    jax_handles.collect()
    return _bridges.ledger()
