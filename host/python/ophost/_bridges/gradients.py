"""Finds the op that computes a bridged op's gradient, and where its arguments come from."""

from dataclasses import dataclass
from typing import Literal

from .._runtime.schema import Argument, Schema
from .._values.errors import Error, error_for
from .common import Plugin, load_plugin, loaded_plugins


@dataclass(frozen=True)
class Source:
    """Where an input of a gradient op comes from. `index` counts a signature's arguments.

    For "gradient", of that forward output, pass zeros if nothing depends on the output, unless the
    gradient op's input is optional: then leave it out.
    """

    kind: Literal["input", "output", "gradient"]
    index: int


@dataclass(frozen=True)
class Gradient:
    """How to call the op that computes another's gradient, by the rules of docs/gradients.md."""

    plugin: Plugin
    schema: Schema
    sources: tuple[Source | None, ...]  # for each of its inputs; None leaves an optional one out
    targets: tuple[int | None, ...]  # for each of its outputs, the forward input that it is for
    attributes: tuple[str, ...]  # the forward attributes to pass on


def find_gradient(plugin: Plugin, forward: Schema) -> Gradient:
    """An op with none, or one that does not fit, is an error: a gradient is never just zero."""
    if not forward.gradient:
        raise error_for("unsupported", f"{forward.full_name} has no gradient")
    domain, dot, name = forward.gradient.rpartition(".")
    domain = domain if dot else forward.domain
    full_name = f"{domain}.{name}" if domain else name
    version = forward.since if domain == forward.domain else None
    if not plugin.find(full_name, version):
        known = (other for other in loaded_plugins() if other.find(full_name, version))
        plugin = next(known, None) or load_plugin(domain or "std")
    schema = plugin.find(full_name, version)
    if schema is None:
        raise error_for("not found", f"{forward.full_name}: no op {full_name}, its gradient")
    inputs = {f"{item.name}_grad": index for index, item in enumerate(forward.inputs)}
    shared = {item.name for item in forward.attributes}
    return Gradient(
        plugin,
        schema,
        tuple(_source(forward, schema, argument) for argument in schema.inputs),
        tuple(inputs.get(argument.name) for argument in schema.outputs),
        tuple(item.name for item in schema.attributes if item.name in shared),
    )


def _source(forward: Schema, backward: Schema, argument: Argument) -> Source | None:
    for index, item in enumerate(forward.inputs):
        if item.name == argument.name:
            return Source("input", index)
    for index, item in enumerate(forward.outputs):
        if argument.name in (item.name, f"{item.name}_grad"):
            return Source("output" if argument.name == item.name else "gradient", index)
    if argument.is_optional:
        return None
    raise Error(
        f'{backward.full_name}: the input "{argument.name}" is no input, output or gradient of an '
        f"output of {forward.full_name}"
    )
