"""Finds the op that computes a bridged op's gradient, and where its arguments come from."""

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._runtime.schema import Schema
from .._values.errors import Error, error_for
from .common import Match, Plugin, check, common, load_plugin, loaded_plugins
from .derived import derive_gradient


class Kind(enum.IntEnum):
    """The OPH_MATCH_ constants for an input of a gradient op."""

    INPUT = 1
    OUTPUT = 2
    OUTPUT_GRADIENT = 3


class Source(NamedTuple):
    """Where an input of a gradient op comes from.

    For an output's gradient, pass zeros if nothing depends on the output, unless the gradient op's
    input is optional: then leave it out.
    """

    kind: Kind
    argument: int  # among the forward op's inputs or outputs


@dataclass(frozen=True)
class Gradient:
    """How to call the op that computes another's gradient, by the rules of docs/gradients.md."""

    plugin: Plugin
    schema: Schema
    sources: tuple[Source | None, ...]  # for each of its inputs; None leaves an optional one out
    targets: tuple[int | None, ...]  # for each of its outputs, the forward input that it is for
    attributes: dict[str, Any]  # the forward attributes to pass on, with their forward defaults
    kept_outputs: tuple[int, ...]  # optional forward outputs that must be computed for it
    ignored_outputs: tuple[int, ...]  # forward outputs of which it takes no gradient


def find_gradient(plugin: Plugin, forward: Schema) -> Gradient:
    """An op with none, or one that does not fit, is an error: a gradient is never just zero."""
    holder, schema = _find_op(plugin, forward)
    matches = (Match * (len(schema.inputs) + len(schema.outputs)))()
    library = common()
    failure = library.oph_op_match_gradient(
        plugin.info_of(forward), holder.info_of(schema), matches
    )
    try:
        check(library.oph_bridge_host_error(failure))
    except Error as error:
        raise error_for(error.code, f"{forward.full_name}: {error}") from None
    count = len(schema.inputs)
    sources = [Source(Kind(m.kind), m.index) if m.kind else None for m in matches[:count]]
    needed = {
        source.argument
        for source, argument in zip(sources, schema.inputs, strict=True)
        if source and source.kind != Kind.INPUT and not argument.is_optional
    }
    names = {item.name for item in schema.attributes}
    outputs = list(enumerate(forward.outputs))
    return Gradient(
        holder,
        schema,
        tuple(sources),
        tuple(match.index if match.kind else None for match in matches[count:]),
        {item.name: item.default for item in forward.attributes if item.name in names},
        tuple(i for i, y in outputs if i in needed and y.is_optional and not y.is_variadic),
        tuple(i for i, _ in outputs if (Kind.OUTPUT_GRADIENT, i) not in sources),
    )


def _find_op(plugin: Plugin, forward: Schema) -> tuple[Plugin, Schema]:
    if not forward.has_gradient:
        raise error_for("unsupported", f"{forward.full_name} has no gradient")
    if not forward.gradient:
        derived = derive_gradient(plugin, forward)
        return derived, derived.schemas[0]
    domain, dot, name = forward.gradient.rpartition(".")
    domain = "" if domain == "ai.onnx" else domain if dot else forward.domain
    full_name = f"{domain}.{name}" if domain else name
    if not any(other.find(full_name) for other in loaded_plugins()):
        load_plugin(domain or "std", plugin.worker if domain else None)
    forms = [
        (other, schema)
        for other in loaded_plugins()
        for schema in other.schemas
        if schema.full_name == full_name
    ]
    if not forms:
        raise error_for("not found", f"{forward.full_name}: no op {full_name}, its gradient")
    own = [form for form in forms if domain == forward.domain and form[1].since <= forward.since]
    return max(own or forms, key=lambda form: form[1].since)


def ignored_gradient(forward: Schema, gradient: Gradient, output: int) -> str:
    """Why a gradient that reaches one of `ignored_outputs` is refused."""
    return (
        f'{forward.full_name}: its output "{forward.outputs[output].name}" lies on the path of a '
        f'gradient, but "{gradient.schema.full_name}" takes no gradient of it'
    )


def attribute_has_no_gradient(schema: Schema, name: str) -> Error:
    message = f'{schema.full_name}: "{name}" is an attribute, and only inputs have derivatives'
    return error_for("unsupported", f"{message}; pass a constant")
