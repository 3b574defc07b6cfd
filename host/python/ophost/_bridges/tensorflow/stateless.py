"""The stateless form of an op that loads or reads only resources which no op changes.

tf.data cannot checkpoint a pipeline that has a stateful op. Whether a type of resource can change
depends on which plugins are loaded, so the form is chosen as each function is traced.
"""

from typing import Any

from ..._runtime.schema import Schema
from ..._values.errors import error_for
from ..changing import changing_types, mutable_types, resource_types, with_holders
from ..common import loaded_plugins
from .api import tf

_taken_as_unchanging: set[str] = set()  # the types, by some function that has been traced


def stateless_name(name: str) -> str:
    return f"{name}_stateless"


def has_stateless_form(schema: Schema) -> bool:
    makes_resource = not schema.loads_resource and any(item.resource for item in schema.outputs)
    return bool(_resources_of(schema)) and not (schema.remembers or makes_resource)


def may_be_stateless(schema: Schema) -> bool:
    """Whether the node that is about to be added can have that form."""
    changed = mutable_types(schema)
    if broken := changed and with_holders(changed, loaded_plugins()) & _taken_as_unchanging:
        raise error_for(
            "unsupported",
            f"{schema.full_name} changes a {broken.pop()}, which an earlier tf.function took to be "
            "unchanging; load this op's plugin before any function is traced",
        )
    if not tf.inside_function() or not has_stateless_form(schema):
        return False
    # A session may fold the call of a stateless function as a whole, and the id with it.
    if schema.loads_resource and not tf.compat.v1.executing_eagerly_outside_functions():
        return False
    types = _resources_of(schema)
    if types & changing_types(loaded_plugins()):
        return False
    _taken_as_unchanging.update(types)
    return True


def anchor() -> Any:
    """A value from an op that is stateless, and yet which no optimizer takes for a constant."""
    return tf.raw_ops.FakeParam(dtype=tf.bool, shape=[])


def _resources_of(schema: Schema) -> set[str]:
    return resource_types((*schema.inputs, *schema.outputs))
