"""Keeps an op that has an effect or a state out of tf.vectorized_map.

That traces its function for the first sample, and then adds a loop for each node that a result
needs. The traced nodes stay in the graph, so a stateful one would run once too often, and one whose
result is not used would run for the first sample alone.
"""

import inspect
from typing import Any

from ..._runtime.schema import Schema
from ..._values.errors import Error, error_for
from .api import parallel_for


def register_map(schema: Schema, name: str) -> None:
    """Refuses the node of a function that was traced before the map began."""

    def convert(_: Any) -> None:
        raise _refusal(schema)

    if _leaves_a_trace(schema):
        parallel_for.RegisterPFor(name)(convert)


def check_not_mapped(schema: Schema) -> None:
    """For a node that is about to be added. Only the stack shows that a map is being traced."""
    frame = inspect.currentframe() if _leaves_a_trace(schema) else None
    while frame:
        if frame.f_code.co_name == "_pfor_impl":
            raise _refusal(schema)
        frame = frame.f_back


def _leaves_a_trace(schema: Schema) -> bool:
    return schema.remembers and not schema.loads_resource


def _refusal(schema: Schema) -> Error:
    message = f"{schema.full_name} has an effect or a state, which tf.vectorized_map would repeat"
    return error_for("unsupported", f"{message}; use tf.map_fn")
