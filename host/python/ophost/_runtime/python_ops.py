"""Python functions as ops."""

import contextlib
import functools
import inspect
import itertools
import os
import pkgutil
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import _native
from .._values.errors import ArgumentError, error_for
from .contract import Contract
from .host import Host, host_or_default, runtime_of
from .ops import Definition, Op
from .python_gradients import Function, gradient_op
from .runtime import Plugin, Runtime
from .schema import Schema


class PythonDefinition(Definition):
    """It is registered for as long as it is referred to, or until another takes its name."""

    def __init__(self, runtime: Runtime, schema: Schema, descriptors: Sequence[Any]) -> None:
        super().__init__(runtime, schema)
        self._descriptors = tuple(descriptors)
        self._registration: weakref.finalize[Any, Any] | None = None
        self.make_current()

    def make_current(self) -> None:
        runtime, key = self.runtime, library_name(self.schema.domain, self.schema.name)
        with runtime.lock:
            if self._registration and self._registration.alive:
                return
            if rival := runtime.python_ops.get(key):
                rival.unregister()
            runtime.python_ops[key] = self
            types = _resource_types(self.schema.signature, runtime.plugins)
            library = runtime.native.register_plugin(
                key, self.schema.domain, self._descriptors, types
            )
            self._registration = weakref.finalize(self, runtime.native.unload_plugin, library)
            self._registration.atexit = False

    def unregister(self) -> None:
        if self._registration:
            self._registration()


class PythonOp(Op):
    """An op whose kernel is a Python function. It is registered for as long as it is referred to.

    A later op of the same name takes its place for the models that are loaded afterwards.
    """

    def __init__(
        self,
        function: Function,
        signature: str,
        *,
        backward: Function | None = None,
        domain: str = "python",
        stateful: bool = False,
        cast: bool = False,
        host: Host | None = None,
        is_listed: bool = False,
    ) -> None:
        if not callable(function) or not (backward is None or callable(backward)):
            raise ArgumentError("an op is made from a function, and its gradient from another")
        runtime = runtime_of(host_or_default(host))
        doc = inspect.getdoc(function) if inspect.isroutine(function) else None
        schema = _parse(runtime, signature, domain, doc or "", bool(stateful))
        gradient = f"{schema.name}Grad" if backward else None
        kernel = _kernel(runtime, function, Contract(function, schema, cast, is_listed))
        descriptors = [(signature, schema.doc, gradient, bool(stateful), kernel)]
        if backward:
            text, adapted = gradient_op(schema, backward)
            kernel = _kernel(
                runtime, adapted, Contract(backward, _parse(runtime, text, domain, ""), cast)
            )
            descriptors.append((text, f"The gradient of {schema.name}.", None, False, kernel))
        super().__init__(PythonDefinition(runtime, schema, descriptors))
        self._origin = [getattr(function, name, "") for name in ("__module__", "__qualname__")]

    def __reduce__(self) -> tuple[Any, ...]:
        """By its module and name, as a function is pickled."""
        name = ":".join(self._origin)
        with contextlib.suppress(ValueError, ImportError, AttributeError):
            if pkgutil.resolve_name(name) is self:
                return pkgutil.resolve_name, (name,)
        raise error_for(
            "unsupported",
            f"cannot pickle the Python op {self._definition.schema.full_name}; "
            "define it with @ophost.op at the top level of a module",
        )


def op(
    signature: str,
    *,
    backward: Function | None = None,
    domain: str = "python",
    stateful: bool = False,
    cast: bool = False,
    host: Host | None = None,
) -> Callable[[Function], Op]:
    """Makes a function an op. It gets the inputs by position and the attributes by keyword.

    `backward` names the values that it needs as its parameters: any input, output or attribute, and
    `y_grad` for the gradient of an output `y`. It returns a gradient for each input that can be a
    float. It can name one variadic argument, which comes as a tuple, and it returns a gradient or
    None for each item of a variadic input. A `stateful` op is never folded, dropped or run in
    parallel. With `cast`, results are converted to the declared types.
    """
    if not isinstance(signature, str):
        raise ArgumentError('ophost.op takes a signature, as in @ophost.op("F(x: T) -> (y: T)")')
    return functools.partial(
        PythonOp,
        signature=signature,
        backward=backward,
        domain=domain,
        stateful=stateful,
        cast=cast,
        host=host,
    )


def library_name(domain: str, name: str) -> str:
    return f"the Python op {domain}.{name}"


def _kernel(runtime: Runtime, function: Function, contract: Contract) -> _native.Kernel:
    left_out = {item.name: None for item in contract.schema.attributes if item.default is None}
    if left_out:
        function = functools.partial(function, **left_out)
    return _native.Kernel(
        runtime.native, function, contract, contract.checks_every_call, contract.open_outputs
    )


def _parse(
    runtime: Runtime, signature: str, domain: str, doc: str, stateful: bool = False
) -> Schema:
    """Only the host parses signatures, so this has the op registered for a moment, out of reach."""
    if not all(
        isinstance(text, str) and text.isprintable() for text in (domain, *signature.split())
    ):
        raise ArgumentError(f"{signature!r} in domain {domain!r} is not a valid signature")
    host = runtime.native
    descriptor = (signature, doc, None, stateful, _native.Kernel(host, None, None, False, 0))
    # No other thread has this domain; nor has a forked child, whose parent may be using one.
    draft = f"ophost.draft{os.getpid()}.{threading.get_ident()}"
    types = _resource_types(signature, runtime.plugins)
    library = host.register_plugin("a Python op", draft, (descriptor,), types)
    host.unload_plugin(library)
    return Schema.read(
        {**library.describe()["ops"][0], "domain": "" if domain == "ai.onnx" else domain}
    )


def _resource_types(signature: str, plugins: Iterable[Plugin]) -> tuple[tuple[str, int], ...]:
    """Each type that the signature names, in the version of the plugin that has it, or else 1."""
    names = dict.fromkeys(re.findall(r"resource\s*<\s*([^\s>]+)", signature))
    known = (plugin.native.describe()["resource_types"] for plugin in list(plugins) if names)
    versions = dict(itertools.chain.from_iterable(known))
    return tuple((name, versions.get(name, 1)) for name in names)
