"""Runs plugins inside PyTorch."""

import os
import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from . import _bridges, _native
from ._arrays import to_array
from ._bridged_library import BridgedLibrary
from ._bridges import clear_container, ledger, release, release_all
from ._errors import ArgumentError, error_for, suggest
from ._paths import PathLike
from ._schema import Argument, Attribute, Schema
from ._torch_autograd import register_autograd
from ._torch_op import Call, Operator, bridge, flatten, needs_strings

__all__ = ["OpLibrary", "clear_container", "ledger", "load_op_library", "release", "release_all"]

_lock = threading.RLock()
_libraries: dict[int, "OpLibrary"] = {}  # by the address of the plugin
_operators: dict[str, Operator] = {}  # by the op's full name


def load_op_library(plugin: PathLike) -> "OpLibrary":
    """Loads a plugin, by domain or by path, and makes each op `torch.ops.DOMAIN.snake_name`."""
    with _lock:
        bridge()
        return _library_of(_bridges.load_plugin(plugin))


def _library_of(plugin: _bridges.Plugin) -> "OpLibrary":
    with _lock:
        if plugin.address not in _libraries:
            _libraries[plugin.address] = OpLibrary(plugin)
        return _libraries[plugin.address]


def _operator_for(plugin: _bridges.Plugin, schema: Schema) -> Operator:
    with _lock:
        if schema.full_name not in _operators:
            _operators[schema.full_name] = operator = Operator(plugin, schema)
            register_autograd(operator, _operator_for)
            _register_export(operator)
        return _operators[schema.full_name]


class OpLibrary(BridgedLibrary):
    """The ops of one plugin, as snake_case functions, or by their own names as `library[name]`.

    Each function has its operator as `default`.
    """

    def __init__(self, plugin: _bridges.Plugin) -> None:
        def make_function(schema: Schema) -> Callable[..., Any]:
            is_usable = not needs_strings(schema)
            function = _function(_operator_for(plugin, schema)) if is_usable else _refusal(schema)
            function.__doc__ = f"{schema.doc}\n\n{schema.signature}".lstrip()
            return function

        super().__init__(plugin, make_function)

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets a module that has a library be copied and pickled."""
        return load_op_library, (self.path,)


def _refusal(schema: Schema) -> Callable[..., Any]:
    def refuse(*arguments: Any, **keywords: Any) -> Any:
        raise error_for("unsupported", f"{schema.full_name} needs strings, and PyTorch has none")

    return refuse


def _function(operator: Operator) -> Callable[..., Any]:
    schema, direct, public = operator.schema, operator.direct._op, operator.overload
    tensor, is_compiling, is_tracing = (
        torch.Tensor,
        torch.compiler.is_compiling,
        torch._C._is_tracing,
    )
    # The numbers of arguments, and the keywords, that mean the same to the operator as to us.
    is_plain = not schema.has_variadic_input and not schema.has_variadic_output
    is_plain &= any(not output.is_optional for output in schema.outputs)
    required = [index + 1 for index, item in enumerate(schema.inputs) if not item.is_optional]
    counts = range(max(required, default=1), len(schema.inputs) + 1) if is_plain else range(0)
    plain_keywords = {
        item.keyword for item in operator.plain_attributes if item.kind != _native.ATTRIBUTE_PATH
    }
    has_optional_outputs = bool(operator.switches)

    def call(*arguments: Any, **keywords: Any) -> Any:
        may_have_tangents = forward_ad._current_level >= 0
        if is_compiling() or is_tracing() or may_have_tangents or len(arguments) not in counts:
            return _call(operator, arguments, keywords)
        target = direct
        for argument in arguments:
            if not isinstance(argument, tensor):
                return _call(operator, arguments, keywords)
            if argument.requires_grad or type(argument) is not tensor:
                target = public
        if keywords and not keywords.keys() <= plain_keywords:
            return _call(operator, arguments, keywords)
        results = target(*arguments, **keywords)
        return _present(schema, results) if has_optional_outputs else results

    call.default = operator.overload  # type: ignore[attr-defined]
    return call


def _call(operator: Operator, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    call = _bind(operator.schema, arguments, dict(keywords))
    if torch.onnx.is_in_onnx_export():
        return _present(operator.schema, _export(operator, call))
    if forward_ad._current_level >= 0:
        _refuse_tangents(operator.schema, flatten(call.inputs))
    results = flatten(operator.run(call))
    if operator.schema.loads_resource and not torch.compiler.is_compiling():
        results[0]._ophost_origin = (operator.schema.full_name, call.attributes)
    return _present(operator.schema, results)


def _refuse_tangents(schema: Schema, inputs: list[Any]) -> None:
    """PyTorch would drop them without a word, and the derivative would come out as zero."""
    unpack: Callable[..., Any] = forward_ad.unpack_dual
    for tensor in inputs:
        if tensor is not None and unpack(tensor).tangent is not None:
            message = f"{schema.full_name} has no forward-mode derivative; use a backward pass"
            raise error_for("unsupported", message)


def _present(schema: Schema, results: Any) -> Any:
    """One output comes alone, and several or variadic ones as a tuple."""
    given = tuple(result for result in results if result is not None)
    return given[0] if len(given) == 1 and not schema.has_variadic_output else given


# ---- Arguments. Dynamo traces this, so it keeps to simple Python. ----


def _bind(schema: Schema, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
    inputs: list[Any] = []
    for index, formal in enumerate(schema.inputs):
        if formal.is_variadic:
            items = arguments[index:] or keywords.pop(formal.keyword, ())
            is_list = len(items) == 1 and isinstance(items[0], list | tuple)
            is_list = is_list and all(isinstance(item, torch.Tensor) for item in items[0])
            inputs.append(list(items[0] if is_list else items))
            continue
        value = arguments[index] if index < len(arguments) else keywords.pop(formal.keyword, None)
        if value is None and not formal.is_optional:
            raise ArgumentError(f'{schema.full_name}: the input "{formal.name}" is missing')
        inputs.append(value)
    if len(arguments) > len(inputs) and not schema.has_variadic_input:
        raise ArgumentError(
            f"{schema.full_name} takes {len(inputs)} inputs, not {len(arguments)}; "
            "attributes go by keyword"
        )
    attributes = {}
    for item in schema.attributes:
        if (value := keywords.pop(item.keyword, None)) is not None:
            attributes[item.name] = _attribute(item, value)
    request = keywords.pop(schema.spare_keyword("outputs"), None)
    for keyword in keywords:
        names = [item.keyword for item in (*schema.inputs, *schema.attributes)]
        if keyword in names:
            raise ArgumentError(f'{schema.full_name}: "{keyword}" is given twice')
        raise ArgumentError(
            f'{schema.full_name} has no argument "{keyword}"{suggest(keyword, names)}'
        )
    wanted = schema.choose_outputs(
        request, len(flatten(inputs)) if schema.has_variadic_input else 0
    )
    return Call(_tensors(schema, inputs), attributes, wanted)


def _tensors(schema: Schema, inputs: list[Any]) -> list[Any]:
    dtypes = {
        formal.variable: value.dtype
        for formal, value in zip(schema.inputs, inputs, strict=True)
        if formal.variable and isinstance(value, torch.Tensor)
    }
    return [
        [_tensor(schema, formal, item, dtypes) for item in value]
        if formal.is_variadic
        else _tensor(schema, formal, value, dtypes)
        for formal, value in zip(schema.inputs, inputs, strict=True)
    ]


def _tensor(schema: Schema, formal: Argument, value: Any, dtypes: dict[Any, torch.dtype]) -> Any:
    """A number or a list takes the declared type, or that of a tensor with its type variable."""
    if value is None or isinstance(value, torch.Tensor):
        return value
    elements = ("int64",) if formal.resource else formal.elements
    if formal.variable in dtypes:
        elements = (str(dtypes[formal.variable]).removeprefix("torch."),)
    if torch.compiler.is_dynamo_compiling():  # which cannot trace the full rules below
        natural = str(torch.tensor(value).dtype).removeprefix("torch.").replace("32", "64")
        chosen = elements[0] if len(elements) == 1 else natural
        if chosen in elements and ("float" in chosen or "float" not in natural):
            return torch.tensor(value, dtype=getattr(torch, chosen))
    what = f'{schema.full_name}: input "{formal.name}"'
    if isinstance(value, _native.Handle):
        raise ArgumentError(f"{what} is a handle of ophost's own; load the resource in PyTorch")
    array = to_array(value, tuple(name for name in elements if name != "string"), what)
    return torch.tensor(array)


def _attribute(formal: Attribute, value: Any) -> Any:
    if formal.kind == _native.ATTRIBUTE_PATH and not torch.compiler.is_dynamo_compiling():
        return os.fspath(value) and os.path.join(os.getcwd(), value)
    if formal.kind == _native.ATTRIBUTE_TENSOR:
        return torch.as_tensor(value)
    is_list = formal.kind >= _native.ATTRIBUTE_INTS
    return [value] if is_list and isinstance(value, int | float | str) else value


# ---- ONNX ----


def _register_export(operator: Operator) -> None:
    """A call through torch.ops becomes its node when the exporter decomposes the traced graph."""
    # Not above, where an old release would fail before it is told which one is needed.
    from torch._subclasses.functional_tensor import FunctionalTensorMode

    def dispatch(mode: Any, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if not torch.onnx.is_in_onnx_export():
            return mode.__torch_dispatch__(function, types, arguments, keywords)
        call = operator.read(arguments, keywords)
        with mode:
            values = iter(_export(operator, call))
        return operator.pack([next(values) if on else None for on in call.wanted])

    torch.library.register_torch_dispatch(operator.overload, FunctionalTensorMode, dispatch)


def _export(operator: Operator, call: Call) -> list[Any]:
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
        value._ophost_origin = None  # type: ignore[attr-defined]
    return [value for value, on in zip(values, call.wanted, strict=False) if on]


def _export_handle(schema: Schema, handle: Any) -> Any:
    """An id means nothing in a file, so the graph gets the op that loaded the resource."""
    if handle is not None and not hasattr(handle, "_ophost_origin"):
        raise error_for(
            "unsupported",
            f"cannot export {schema.full_name}: its handle is not from a loading op; pass the very "
            "tensor that one gave, or make the resource inside the model",
        )
    if handle is None or handle._ophost_origin is None:
        return handle
    name, attributes = handle._ophost_origin
    return _export(_operators[name], Call([], attributes, (True,)))[0]


def _onnx_attribute(kind: int, value: Any) -> Any:
    if kind == _native.ATTRIBUTE_FLOATS:
        return [float(item) for item in value]
    return float(value) if kind == _native.ATTRIBUTE_FLOAT else value
