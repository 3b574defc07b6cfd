"""The types of resource that may change, whose readers a framework must keep in order."""

from collections.abc import Iterable, Sequence

from .._runtime.schema import Argument, Schema
from .common import Plugin


def resource_types(arguments: Iterable[Argument]) -> set[str]:
    return {argument.resource for argument in arguments if argument.resource}


def mutable_types(schema: Schema) -> set[str]:
    return resource_types(item for item in schema.inputs if item.is_mutable)


def changing_types(plugins: Sequence[Plugin]) -> set[str]:
    """An effect that takes nothing as `mut` may be on any resource that the op gets."""
    types: set[str] = set()
    for schema in (schema for plugin in plugins for schema in plugin.schemas):
        types |= mutable_types(schema) or resource_types(schema.inputs if schema.has_effect else ())
    return with_holders(types, plugins)


def with_holders(types: set[str], plugins: Sequence[Plugin]) -> set[str]:
    """Adds each type that is made from one of them, and so may hold it."""
    holders = {
        name
        for plugin in plugins
        for schema in plugin.schemas
        if types & resource_types(schema.inputs)
        for name in resource_types(schema.outputs)
    }
    return types if holders <= types else with_holders(types | holders, plugins)
