"""Runs plugins inside PyTorch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from . import _native
from ._bridges import common as _bridges
from ._bridges.common import clear_container, ledger, release, release_all, reset_states
from ._bridges.library import BridgedLibrary
from ._bridges.torch_arguments import bind
from ._bridges.torch_autograd import register_autograd
from ._bridges.torch_export import export, note_origin, register_export
from ._bridges.torch_op import (
    PLAIN_TYPES,
    Operator,
    bridge,
    flatten,
    is_transformed,
    needs_strings,
    operators,
)
from ._runtime.schema import Schema
from ._runtime.workers import Isolated, worker_for
from ._values.errors import error_for
from ._values.locks import Locked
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

_CONSTANTS = frozenset([bool, int, float, str, type(None)])  # no derivative can hide in one

_loading = Locked()
_libraries: dict[int, "OpLibrary"] = {}  # by the address of the plugin


def load_op_library(plugin: PathLike, *, isolated: Isolated = False) -> "OpLibrary":
    """Loads a plugin, by domain or by path, and makes each op `torch.ops.DOMAIN.snake_name`.

    With `isolated`, they run in a worker process, whose crash is only an error.
    """
    with _loading.lock:
        bridge()
        return _library_of(_bridges.load_plugin(plugin, worker_for(isolated)))


def _library_of(plugin: _bridges.Plugin) -> "OpLibrary":
    with _loading.lock:
        if plugin.address not in _libraries:
            _libraries[plugin.address] = OpLibrary(plugin)
        return _libraries[plugin.address]


def _operator_for(plugin: _bridges.Plugin, schema: Schema) -> Operator:
    with _loading.lock:
        key = schema.full_name, schema.since
        if key not in operators:
            operators[key] = operator = Operator(plugin, schema)
            register_autograd(operator, _operator_for)
            register_export(operator)
        return operators[key]


class OpLibrary(BridgedLibrary):
    """The ops of one plugin, as snake_case functions, or by their own names as `library[name]`.

    Each function has its operator as `default`.
    """

    def __init__(self, plugin: _bridges.Plugin) -> None:
        def make_function(schema: Schema) -> Callable[..., Any]:
            is_usable = not needs_strings(schema)
            function = _function(_operator_for(plugin, schema)) if is_usable else _refusal(schema)
            function.__doc__ = f"{schema.doc}\n\n{schema.signature}".lstrip()
            return function

        super().__init__(plugin, make_function)
        self._isolated = plugin.worker or False

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets a module that has a library be copied and pickled."""
        return partial(load_op_library, isolated=self._isolated), (self.path,)


def _refusal(schema: Schema) -> Callable[..., Any]:
    def refuse(*arguments: Any, **keywords: Any) -> Any:
        raise error_for("unsupported", f"{schema.full_name} needs strings, and PyTorch has none")

    return refuse


def _function(operator: Operator) -> Callable[..., Any]:
    schema, direct, public = operator.schema, operator.direct, operator.overload
    plain_types = PLAIN_TYPES - {type(None)}
    # The numbers of arguments, and the keywords, that mean the same to the operator as to us.
    is_plain = not schema.has_variadic_input and not schema.has_variadic_output
    is_plain &= any(not output.is_optional for output in schema.outputs)
    required = [index + 1 for index, item in enumerate(schema.inputs) if not item.is_optional]
    counts = set(range(max(required, default=1), len(schema.inputs) + 1) if is_plain else ())
    plain_keywords = {
        item.keyword for item in operator.plain_attributes if item.kind != _native.ATTRIBUTE_PATH
    }
    float_kinds = _native.ATTRIBUTE_FLOAT, _native.ATTRIBUTE_FLOATS
    takes_floats = any(item.kind in float_kinds for item in schema.attributes)
    has_optional_outputs = bool(operator.switches)

    def call(*arguments: Any, **keywords: Any) -> Any:
        if is_transformed() or len(arguments) not in counts:
            return _call(operator, arguments, keywords)
        target = direct
        for argument in arguments:
            if type(argument) not in plain_types:
                if not isinstance(argument, torch.Tensor):
                    return _call(operator, arguments, keywords)
                target = public
            elif argument.requires_grad and target is direct:
                target = operator.differentiable
        if not keywords:
            results = target(*arguments)
        elif keywords.keys() <= plain_keywords and (
            not takes_floats or _CONSTANTS.issuperset(map(type, keywords.values()))
        ):
            results = target(*arguments, **keywords)
        else:
            return _call(operator, arguments, keywords)
        return _present(schema, results) if has_optional_outputs else results

    call.default = operator.overload  # type: ignore[attr-defined]
    return call


def _call(operator: Operator, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    call = bind(operator.schema, arguments, dict(keywords))
    if torch.onnx.is_in_onnx_export():
        return _present(operator.schema, export(operator, call))
    results = flatten(operator.run(call))
    if operator.schema.loads_resource and not torch.compiler.is_compiling():
        note_origin(results[0], operator, call)
    return _present(operator.schema, results)


def _present(schema: Schema, results: Any) -> Any:
    """One output comes alone, and several or variadic ones as a tuple."""
    given = tuple(result for result in results if result is not None)
    return given[0] if len(given) == 1 and not schema.has_variadic_output else given
