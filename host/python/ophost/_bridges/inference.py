"""Asks the bridges' host for the types of one node's outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import _native
from .._runtime.attributes import make_setting
from .._runtime.schema import Schema
from .._values.arrays import Array
from .._values.types import Type
from .common import host

READ_BY_INFERENCE = 64  # the most elements of a constant that a shape function gets to see


def infer(
    schema: Schema,
    inputs: Sequence[Type | Array | None],
    attributes: Mapping[str, Any],
    wanted: Sequence[bool],
) -> list[Type | None]:
    """Gives a type, or None, for each position. An input that is an array is a known constant."""
    described = node_graph(schema, inputs, attributes, wanted).infer()
    types = (Type(*type) for _, type, _ in described["outputs"])
    return [next(types) if is_wanted else None for is_wanted in wanted]


def node_graph(
    schema: Schema,
    inputs: Sequence[Type | Array | None],
    attributes: Mapping[str, Any],
    wanted: Sequence[bool],
) -> _native.Graph:
    """A graph of that one node."""
    graph = _native.Graph(host(), "node")
    graph.add_import(schema.domain, schema.since)
    names = schema.name_values([given is not None for given in inputs], wanted)
    for name, given in zip(names[0], inputs, strict=True):
        if isinstance(given, Type):
            graph.add_input(name, given)
        elif given is not None:
            graph.add_constant(name, _native.Value(host(), given))
    for name in filter(None, names[1]):
        graph.add_output(name, Type())
    settings = tuple(
        make_setting(host(), item.name, item.kind, attributes[item.name], schema.full_name)
        for item in schema.attributes
        if item.name in attributes
    )
    graph.add_node((schema.domain, schema.name, None, *names, settings))
    return graph
