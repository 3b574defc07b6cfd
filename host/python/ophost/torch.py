"""Runs plugins inside PyTorch."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

from ._bridges import common as _bridges
from ._bridges.common import clear_container, ledger, release, release_all, reset_states
from ._bridges.kept import kept_names
from ._bridges.library import BridgedLibrary, Libraries
from ._bridges.torch.autocast import register_autocast
from ._bridges.torch.autograd import register_autograd
from ._bridges.torch.eager import quicken
from ._bridges.torch.export import register_export
from ._bridges.torch.function import Function, make_function, make_refusal
from ._bridges.torch.handles import register_handles
from ._bridges.torch.modules import watch_modules
from ._bridges.torch.op import Operator, bridge, needs_strings, operators
from ._bridges.torch.vmap import register_vmap
from ._runtime.schema import Schema
from ._runtime.workers import Isolated, WorkerOptions, worker_for
from ._values.copying import Shared
from ._values.errors import Error, error_for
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

_libraries: Libraries["OpLibrary"] = Libraries(lambda plugin: OpLibrary(plugin))


def load_op_library(plugin: PathLike, *, isolated: Isolated = False) -> "OpLibrary":
    """Loads a plugin, by domain or by path, and makes each op `torch.ops.DOMAIN.snake_name`.

    With `isolated`, they run in a worker process, whose crash is only an error.
    """
    with _libraries.lock:
        bridge()
        library = _libraries.of(_bridges.load_plugin(plugin, worker_for(isolated)))
        if plugin == (library.domain or "std"):
            library._source = str(plugin)
        return library


def _operator_for(plugin: _bridges.Plugin, schema: Schema) -> Operator:
    with _libraries.lock:
        key = schema.full_name, schema.since
        if key not in operators:
            operators[key] = operator = Operator(plugin, schema)
            register_handles(operator)
            register_autograd(operator, _operator_for)
            register_autocast(operator)
            register_vmap(operator)
            register_export(operator)
            operator.function = quicken(operator, _finish(plugin, schema, make_function(operator)))
            if operator.gives_handles:
                watch_modules()
        return operators[key]


def _function_for(plugin: _bridges.Plugin, schema: Schema) -> Callable[..., Any]:
    if needs_strings(schema):
        return Function(_finish(plugin, schema, make_refusal(schema)))
    return _operator_for(plugin, schema).function


def _finish(plugin: _bridges.Plugin, schema: Schema, general: Any) -> Any:
    def reduce() -> tuple[Any, ...]:
        return _unpickle_function, (_libraries.of(plugin), schema.full_name, schema.since)

    general.__name__ = general.__qualname__ = schema.function_name
    general.__doc__ = schema.docstring
    general.__reduce__ = reduce
    return general


class OpLibrary(BridgedLibrary, Shared):
    """The ops of one plugin, as snake_case functions, or by their own names as `library[name]`.

    Each function has its operator as `default`.
    """

    def __init__(self, plugin: _bridges.Plugin) -> None:
        super().__init__(plugin, lambda schema: _function_for(plugin, schema))
        self._plugin = plugin
        self._source = plugin.path  # or its domain, if that has found it
        for schema in plugin.schemas:  # a saved handle may name an older version
            if schema.loads_resource:
                _operator_for(plugin, schema)

    def __reduce__(self) -> tuple[Any, ...]:
        worker = self._plugin.worker and dataclasses.asdict(self._plugin.worker)
        one_op = next(iter(self._functions), "")
        return _unpickle_library, (self._source, self.domain or "std", one_op, worker)


# ---- What pickles call. The names and the parameters are kept for good. ----


def _unpickle_library(
    source: str, domain: str, one_op: str, worker: dict[str, Any] | None
) -> OpLibrary:
    """A process has an op from one file only, so a plugin that it has loaded goes first."""
    bridge()
    for plugin in _bridges.loaded_plugins():
        if plugin.find(one_op):
            return _libraries.of(plugin)
    isolated = worker is not None and WorkerOptions(**worker)
    if source == domain or os.path.exists(source):
        return load_op_library(source, isolated=isolated)
    try:
        return load_op_library(domain, isolated=isolated)
    except Error as error:
        message = f"the pickle needs {source}, which is gone; load that plugin first"
        raise error_for("not found", message) from error


def _unpickle_function(library: OpLibrary, full_name: str, since: int) -> Callable[..., Any]:
    for schema in library._plugin.schemas:
        if (schema.full_name, schema.since) == (full_name, since):
            newest = library._plugin.find(full_name)
            return (
                library[full_name] if schema is newest else _function_for(library._plugin, schema)
            )
    message = f"the pickle needs version {since} of {full_name}, which {library.path} lacks"
    raise error_for("not found", message)
