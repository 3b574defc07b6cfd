"""Binds the arguments of a call in PyTorch. Dynamo traces this, so it keeps to simple Python."""

import os
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from ... import _native
from ..._runtime.schema import Argument, Attribute, Schema
from ..._values.arrays import Array, to_array
from ..._values.errors import ArgumentError, suggest
from ..._values.types import is_bfloat16
from ..common import refuse_foreign_handle
from ..gradients import attribute_has_no_gradient
from .op import Call, flatten


def bind(schema: Schema, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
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
            attributes[item.name] = _attribute(schema, item, value)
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
        if elements[0] not in formal.elements and "float32" in formal.elements:
            elements = ("float32",)  # as autocast will make that tensor
    what = f'{schema.full_name}: input "{formal.name}"'
    if _holds_derivatives(value):
        raise ArgumentError(f"{what} is a list of tensors with derivatives; use torch.stack")
    if torch.compiler.is_dynamo_compiling():  # which cannot trace the full rules below
        natural = str(torch.tensor(value).dtype).removeprefix("torch.").replace("32", "64")
        chosen = elements[0] if len(elements) == 1 else natural
        if chosen in elements and ("float" in chosen or "float" not in natural):
            return torch.tensor(value, dtype=getattr(torch, chosen))
    refuse_foreign_handle(value, formal, what, "PyTorch")
    return _from_array(to_array(value, tuple(name for name in elements if name != "string"), what))


def _from_array(array: Array) -> torch.Tensor:
    """PyTorch does not know ml_dtypes."""
    if is_bfloat16(array.dtype):
        return torch.tensor(array.view("int16")).view(torch.bfloat16)
    return torch.tensor(array)


def _holds_derivatives(value: Any) -> bool:
    """Whether reading this as plain numbers could lose one."""
    if isinstance(value, list | tuple):
        return any(_holds_derivatives(item) for item in value)
    if not isinstance(value, torch.Tensor) or not value.is_floating_point():
        return False
    if value.requires_grad and torch.is_grad_enabled():
        return True
    unpack: Any = forward_ad.unpack_dual
    return unpack(value).tangent is not None


def _attribute(schema: Schema, formal: Attribute, value: Any) -> Any:
    if _holds_derivatives(value):
        raise attribute_has_no_gradient(schema, formal.name)
    if formal.kind == _native.ATTRIBUTE_PATH and not torch.compiler.is_dynamo_compiling():
        return os.fspath(value) and os.path.join(os.getcwd(), value)
    if formal.kind == _native.ATTRIBUTE_TENSOR:
        return _from_array(value) if isinstance(value, np.ndarray) else torch.as_tensor(value)
    is_list = formal.kind >= _native.ATTRIBUTE_INTS
    return [value] if is_list and isinstance(value, int | float | str) else value
