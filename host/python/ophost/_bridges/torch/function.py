"""The function that users call for an op in PyTorch."""

from collections.abc import Callable
from typing import Any

import torch

from ... import _native
from ..._runtime.schema import Schema
from ..._values.copying import Shared
from ..._values.errors import error_for
from .arguments import bind
from .export import export
from .fx import is_fx_tracing, record
from .op import PLAIN_TYPES, Operator, flatten, is_autocast, is_transformed
from .out import check_out, out_keyword, store

_CONSTANTS = frozenset([bool, int, float, str, type(None)])  # no derivative can hide in one


class Function(Shared):
    """A function that can say how it is pickled, as one of Python's own cannot."""

    def __init__(self, general: Callable[..., Any]) -> None:
        vars(self).update(vars(general), __doc__=general.__doc__, __name__=general.__name__)
        self._general = general

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._general(*arguments, **keywords)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__reduce__()

    def __repr__(self) -> str:
        return f"<ophost.torch function {vars(self)['__name__']}>"


def make_refusal(schema: Schema) -> Callable[..., Any]:
    def refuse(*arguments: Any, **keywords: Any) -> Any:
        raise error_for("unsupported", f"{schema.full_name} needs strings, and PyTorch has none")

    return refuse


def make_function(operator: Operator) -> Callable[..., Any]:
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

    def are_plain(keywords: dict[str, Any]) -> bool:
        return keywords.keys() <= plain_keywords and (
            not takes_floats or _CONSTANTS.issuperset(map(type, keywords.values()))
        )

    def call(*arguments: Any, **keywords: Any) -> Any:
        if not torch.compiler.is_dynamo_compiling() and is_fx_tracing():
            means_same = len(arguments) in counts and are_plain(keywords) and not operator.switches
            if (proxy := record(operator, means_same, arguments, keywords)) is not None:
                return proxy
        if is_transformed() or is_autocast() or len(arguments) not in counts:
            return _call(operator, arguments, keywords)
        target = direct
        for argument in arguments:
            if type(argument) not in plain_types:
                if not isinstance(argument, torch.Tensor):
                    return _call(operator, arguments, keywords)
                target = public
            elif argument.requires_grad and target is direct:
                target = operator.differentiable
        if keywords and not are_plain(keywords):
            return _call(operator, arguments, keywords)
        results = target(*arguments, **keywords)
        return _present(schema, results) if has_optional_outputs else results

    call.default = operator.overload  # type: ignore[attr-defined]
    return call


def _call(operator: Operator, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    schema, keywords = operator.schema, dict(keywords)
    out = keywords.pop(out_keyword(schema), None)
    call = bind(schema, arguments, keywords)
    if out is not None:
        check_out(schema, call, out)
    is_exported = torch.onnx.is_in_onnx_export()
    results = export(operator, call) if is_exported else flatten(operator.run(call))
    if out is None:
        return _present(schema, results)
    return store(schema, [result for result in results if result is not None], out)


def _present(schema: Schema, results: Any) -> Any:
    """One output comes alone, and several or variadic ones as a tuple."""
    given = tuple(result for result in results if result is not None)
    return given[0] if len(given) == 1 and not schema.has_variadic_output else given
