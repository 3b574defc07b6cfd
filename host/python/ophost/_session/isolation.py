"""Isolates the plugins that a session's model uses, and that its `plugins` do not name."""

import os
from collections.abc import Iterable

from .. import _native
from .._runtime.runtime import Plugin, Runtime
from .._runtime.workers import WorkerOptions
from .._values.errors import Error, error_for
from .model import Model

# These stay in this process unless they are named.
_TRUSTED = ("/ophost/plugins/std.so", "/ophost/plugins/cuda.so")


def isolate_domains(
    runtime: Runtime, model: Model, worker: WorkerOptions, borrowed: list[Plugin]
) -> None:
    """Adds them to `borrowed`, so that the host has no domain left to look for by itself."""
    domains = {*model.native.imported_domains(), *model.domains} - {""}
    of_python_ops = {op.schema.domain for op in runtime.python_ops.values()}
    for domain in sorted(domains):
        if serving := runtime.find_serving(domain):
            paths = (plugin.native.path for plugin in serving if plugin not in borrowed)
            borrowed += runtime.borrow((p, worker) for p in paths if not p.endswith(_TRUSTED))
        elif runtime.options.search and domain not in of_python_ops and _is_domain(domain):
            try:
                borrowed += runtime.borrow([(domain, worker)])
            except Error as error:
                # It may be a function's, or unused. If not, the host says which ops are missing.
                if not str(error).startswith("no plugin for domain"):
                    raise


def _is_domain(name: str) -> bool:
    """A model names domains, never code, so its words must not be taken for a file's path."""
    return "/" not in name and not name.endswith((".so", ".c", ".cc", ".cpp", ".cu", ".rs"))


def check_isolated(libraries: Iterable[_native.Library]) -> None:
    """A model can reach a plugin through a gradient op, or through a domain that it omits."""
    for library in libraries:
        path = library.path
        if os.path.isabs(path) and not library.is_isolated and not path.endswith(_TRUSTED):
            message = f"the model needs {path}, but does not import its domain"
            raise error_for("unsupported", f"{message}; to isolate it, name it in plugins")
