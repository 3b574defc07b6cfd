"""Makes a bridged op its own node in what torch.onnx.export writes."""

import warnings
from typing import Any

import torch

from .. import _native
from .._runtime.handles import has_changed
from .._runtime.schema import Schema
from .._values.errors import error_for
from .torch_handles import Tracked, all_tracked, tracked
from .torch_op import Call, Operator, flatten


def register_export(operator: Operator) -> None:
    """A call through torch.ops becomes its node when the exporter decomposes the traced graph."""
    # Not above, where an old release would fail before it is told which one is needed.
    from torch._subclasses.functional_tensor import FunctionalTensorMode

    def dispatch(mode: Any, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if not torch.onnx.is_in_onnx_export():
            return mode.__torch_dispatch__(function, types, arguments, keywords)
        call = operator.read(arguments, keywords)
        with mode:
            values = iter(export(operator, call))
        return operator.pack([next(values) if on else None for on in call.wanted])

    torch.library.register_torch_dispatch(operator.overload, FunctionalTensorMode, dispatch)


def export(operator: Operator, call: Call) -> list[Any]:
    """Adds the op's own node to the graph that torch.onnx.export is tracing."""
    schema = operator.schema
    if torch._C._is_tracing():
        message = f"cannot export {schema.full_name} through TorchScript; leave out dynamo=False"
        raise error_for("unsupported", message)

    def refuse() -> Any:
        message = f"cannot export {schema.full_name}: the size of an output is not known beforehand"
        warnings.warn(message, stacklevel=2)  # the exporter tries another way, and drops the error
        raise error_for("unsupported", message)

    # A node cannot leave out an output before one that it has.
    count = max((index + 1 for index, on in enumerate(call.wanted) if on), default=0)
    filled = tuple(index < count for index in range(len(call.wanted)))
    results = [result for result in operator.infer(call._replace(wanted=filled), refuse) if result]
    inputs = [
        _export_handle(schema, value) if schema.input_at(index).resource else value
        for index, value in enumerate(flatten(call.inputs))
    ]
    while inputs and inputs[-1] is None:
        inputs.pop()
    kinds = {item.name: item.kind for item in schema.attributes}
    values = torch.onnx.ops.symbolic_multi_out(
        f"{schema.domain}::{schema.name}",
        inputs,
        {name: _onnx_attribute(kinds[name], value) for name, value in call.attributes.items()},
        dtypes=[result.dtype for result in results],
        shapes=[result.shape for result in results],
        version=max(item.since for item in operator.plugin.schemas if item.domain == schema.domain),
    )
    for value in values:
        value._ophost_is_exported = True  # type: ignore[attr-defined]
    return [value for value, on in zip(values, call.wanted, strict=False) if on]


def _export_handle(schema: Schema, handle: Any) -> Any:
    """An id means nothing in a file, so the graph gets the op that loaded the resource."""
    if handle is None or hasattr(handle, "_ophost_is_exported"):
        return handle
    known = tracked(handle) or _buffer_behind(handle)
    if known is None or known.origin is None:
        raise error_for(
            "unsupported",
            f"cannot export {schema.full_name}: its handle is not from a loading op; pass the very "
            "tensor that one gave, or make the resource inside the model",
        )
    if has_changed(known.handle):
        warnings.warn(f"a {known.type} has changed, but is exported as it was loaded", stacklevel=2)
    return export(known.origin.operator, known.origin.call)[0]


def _buffer_behind(handle: Any) -> Tracked | None:
    """The exporter passes a module's attributes as they are, but a fake for each buffer."""
    if not hasattr(handle, "fake_mode"):
        return None
    fake_of = handle.fake_mode.fake_tensor_converter._get_memo
    return next((known for known in all_tracked() if fake_of(known.tensor) is handle), None)


def _onnx_attribute(kind: int, value: Any) -> Any:
    if kind == _native.ATTRIBUTE_FLOATS:
        return [float(item) for item in value]
    return float(value) if kind == _native.ATTRIBUTE_FLOAT else value
