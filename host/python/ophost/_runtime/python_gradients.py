"""The gradient op of a Python op, made from its `backward` function."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from .._values.checks import signature_of
from .._values.errors import ArgumentError, error_for
from .contract import locate
from .schema import Argument, Schema

Function = Callable[..., Any]

_ATTRIBUTES = re.compile(r'\s*\w+\s*(<(?:"(?:\\.|[^"\\])*"|[^">])*>)?')


def gradient_op(schema: Schema, backward: Function) -> tuple[str, Function]:
    """The signature of the gradient op, and `backward` adapted to be its kernel."""
    if (declared := signature_of(backward)) is None:
        raise ArgumentError(f"backward needs named parameters; wrap {locate(backward)} in a lambda")
    parameters = declared.parameters
    taken = _values_for(schema, backward)
    floats = [item for item in schema.inputs if any("float" in name for name in item.elements)]
    inputs = [_spell_argument(name, item, item.is_optional) for name, item in taken.items()]
    outputs = [_spell_argument(f"{item.name}_grad", item, True) for item in floats]
    variables = {item.variable: item.elements for item in taken.values() if item.variable}
    limits = [f"{v}: {'|'.join(names)}" for v, names in variables.items() if "handle" not in names]
    written = _ATTRIBUTES.match(schema.signature)
    signature = (
        f"{schema.name}Grad{written and written[1] or ''}({', '.join(inputs)})"
        f" -> ({', '.join(outputs)}){' where ' if limits else ''}{', '.join(limits)}"
    )
    fixed = [name for name, item in taken.items() if not item.is_variadic]

    def kernel(*values: Any, **settings: Any) -> Any:
        known = {**dict(zip(fixed, values, strict=False)), **settings}
        known.update((name, values[len(fixed) :]) for name in list(taken)[len(fixed) :])
        return backward(**{name: known[name] for name in parameters if name in known})

    return signature, kernel


def _values_for(schema: Schema, backward: Function) -> dict[str, Argument]:
    """The inputs of the gradient op, each with the forward argument that it is like."""
    offered = {item.name: item for item in (*schema.inputs, *schema.outputs)}
    offered |= {f"{item.name}_grad": item for item in schema.outputs}
    attributes = [item.name for item in schema.attributes]
    parameters = inspect.signature(backward).parameters
    for name, parameter in parameters.items():
        if name not in (*offered, *attributes) and parameter.default is parameter.empty:
            raise ArgumentError(
                f'{locate(backward)} takes "{name}", but the gradient of {schema.name} '
                f"can take only {', '.join([*offered, *attributes])}"
            )
    variadic = [name for name, item in offered.items() if item.is_variadic and name in parameters]
    if len(variadic) > 1:
        raise error_for(
            "unsupported",
            f"{locate(backward)} takes {' and '.join(variadic)}, but an op has one variadic input",
        )
    # The inputs come too, since they settle the types and shapes of their gradients.
    if not variadic and schema.has_variadic_input:
        variadic = [schema.inputs[-1].name]
    names = [n for n, item in offered.items() if n in parameters or item in schema.inputs]
    return {n: offered[n] for n in (*(n for n in names if not offered[n].is_variadic), *variadic)}


def _spell_argument(name: str, like: Argument, is_optional: bool) -> str:
    type = f"resource<{like.resource}>" if like.resource else like.variable or like.elements[0]
    shape = "" if like.dims is None or like.resource else f"[{', '.join(like.dims)}]"
    return f"{name}{'?' * is_optional}: {type}{'...' * like.is_variadic}{shape}"
