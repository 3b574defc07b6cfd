"""The gradient op of an op that has a definition and names none; see common/gradients.c."""

import ctypes
from collections.abc import Iterable
from dataclasses import replace

from .. import _native
from .._runtime.schema import Argument, Schema
from .._values.errors import error_for
from .._values.locks import Locked
from .common import Plugin, check, common

_KINDS = {
    getattr(_native, f"ATTRIBUTE_{kind.upper()}"): kind
    for kind in ("int", "float", "string", "path", "tensor", "ints", "floats", "strings")
}

_derived: dict[int, Plugin] = {}  # by the address of the forward op's oph_op_info
_deriving = Locked()


def derive_gradient(plugin: Plugin, forward: Schema) -> Plugin:
    """A plugin of that one op."""
    arguments = (*forward.inputs, *forward.outputs)
    if forward.has_effect or any(item.is_variadic or item.resource for item in arguments):
        raise error_for(
            "unsupported",
            f"{forward.full_name} needs a gradient op: a bridge does not differentiate the "
            "definition of an op with an effect, a resource or a variadic argument",
        )
    info = plugin.info_of(forward)
    with _deriving.lock:
        if info not in _derived:
            schema, address = _schema_for(forward), ctypes.c_void_p()
            names = schema.domain.encode(), schema.signature.encode()
            check(common().oph_bridge_derive_gradient(info, *names, ctypes.byref(address)))
            found = plugin.path, schema.domain, schema.since
            _derived[info] = Plugin(address.value or 0, *found, (schema,), None)
        return _derived[info]


def _schema_for(forward: Schema) -> Schema:
    """Each input's type and shape have names of their own, which its gradient shares."""
    inputs = [
        replace(item, variable=f"I{index}", dims=(f"*I{index}_dims",))
        for index, item in enumerate(forward.inputs)
    ]
    results = [
        replace(item, variable=f"O{index}", dims=None) for index, item in enumerate(forward.outputs)
    ]
    taken, given = (*inputs, *_gradients_of(results)), _gradients_of(inputs)
    attributes = tuple(
        replace(item, flags=_native.ARGUMENT_OPTIONAL, default=None) for item in forward.attributes
    )
    settings = ", ".join(f"{item.name}?: {_KINDS[item.kind]}" for item in attributes)
    limits = ", ".join(
        f"{item.variable}: {' | '.join(item.elements)}"
        for item in taken
        if "handle" not in item.elements
    )
    signature = (
        f"{forward.name}{settings and f'<{settings}>'}({_spell(taken)}) -> ({_spell(given)})"
        f"{limits and f' where {limits}'}"
    )
    domain = f"{forward.domain or 'std'}.derived"
    return Schema(
        domain, forward.name, forward.since, 0, signature, "", None, taken, given, attributes
    )


def _gradients_of(arguments: Iterable[Argument]) -> tuple[Argument, ...]:
    return tuple(
        replace(item, name=f"{item.name}_grad", flags=_native.ARGUMENT_OPTIONAL)
        for item in arguments
        if any("float" in element for element in item.elements)
    )


def _spell(arguments: Iterable[Argument]) -> str:
    return ", ".join(
        f"{item.name}{'?' * item.is_optional}: {item.variable}"
        + (f"[{item.dims[0]}]" if item.dims else "")
        for item in arguments
    )
