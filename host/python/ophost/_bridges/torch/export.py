"""Makes a bridged op its own node in what torch.onnx.export writes."""

import warnings
from typing import Any

import torch

from ... import _native
from ..._runtime.handles import has_changed
from ..._values.errors import error_for
from .export_effects import keep_effects
from .handles import Tracked, all_tracked, tracked
from .op import Call, Operator, flatten


def register_export(operator: Operator) -> None:
    """A call through torch.ops becomes its node when the exporter decomposes the traced graph."""
    # Not above, where an old release would fail before it is told which one is needed.
    from torch._subclasses.functional_tensor import FunctionalTensorMode

    def dispatch(mode: Any, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if not torch.onnx.is_in_onnx_export():
            return mode.__torch_dispatch__(function, types, arguments, keywords)
        call = keep_effects(operator, operator.read(arguments, keywords))
        with mode:
            values = iter(_add_node(operator, call))
        return operator.pack([next(values) if on else None for on in call.wanted])

    torch.library.register_torch_dispatch(operator.overload, FunctionalTensorMode, dispatch)


def export(operator: Operator, call: Call) -> list[Any]:
    """A call of the function, in the model that torch.onnx.export is tracing."""
    schema = operator.schema
    if torch._C._is_tracing():
        message = f"cannot export {schema.full_name} through TorchScript; leave out dynamo=False"
        raise error_for("unsupported", message)
    if not operator.has_effect:
        return _add_node(operator, call)
    # Effects are checked when the whole graph is known, so these stay operators until then.
    inputs = [
        _loaded_in_graph(value) if formal.resource else value
        for formal, value in zip(schema.inputs, call.inputs, strict=True)
    ]
    return flatten(operator.run(call._replace(inputs=inputs)))


def _add_node(operator: Operator, call: Call) -> list[Any]:
    schema = operator.schema

    def refuse() -> Any:
        message = f"cannot export {schema.full_name}: the size of an output is not known beforehand"
        warnings.warn(message, stacklevel=2)  # the exporter tries another way, and drops the error
        raise error_for("unsupported", message)

    # A node cannot leave out an output before one that it has.
    count = max((index + 1 for index, on in enumerate(call.wanted) if on), default=0)
    filled = tuple(index < count for index in range(len(call.wanted)))
    results = [result for result in operator.infer(call._replace(wanted=filled), refuse) if result]
    inputs = flatten(call.inputs)
    for index, value in enumerate(inputs):
        is_handle = schema.input_at(index).resource and value is not None
        if is_handle and not hasattr(value, "_ophost_is_exported"):
            raise error_for(
                "unsupported",
                f"cannot export {schema.full_name}: its handle is not from a loading op; pass the "
                "function the very tensor that one gave, or make the resource inside the model",
            )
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


def _loaded_in_graph(handle: Any) -> Any:
    """An id means nothing in a file, so the graph gets the op that loaded the resource, once."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode  # slow to import

    if isinstance(handle, list):
        return [_loaded_in_graph(item) for item in handle]
    known, mode = tracked(handle) or _buffer_behind(handle), get_proxy_mode()
    if known is None or known.origin is None or mode is None:
        return handle
    if has_changed(known.handle):
        warnings.warn(f"a {known.type} has changed, but is exported as it was loaded", stacklevel=2)
    loaded, address = vars(mode.tracer).setdefault("_ophost_loaded", {}), hash(known.handle)
    if address not in loaded:
        loaded[address] = known.origin.load()
    return loaded[address]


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
