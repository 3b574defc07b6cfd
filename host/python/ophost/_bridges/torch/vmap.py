"""Runs an op under torch.vmap, once for each sample and in their order.

One call for the whole batch would be wrong for an op such as a softmax, and no signature says that
an op is not one. PyTorch's own loop takes neither lists, gaps nor an empty batch.
"""

from functools import partial
from typing import Any

import torch

from ..._values.errors import error_for
from .op import Operator, device_of, flatten


def register_vmap(operator: Operator) -> None:
    if operator.schema.inputs or operator.tensor_attributes:
        torch.library.register_vmap(
            operator.overload, partial(_loop, operator), lib=operator.library
        )


def _loop(operator: Operator, info: Any, axes: Any, /, *arguments: Any, **keywords: Any) -> Any:
    schema, count = operator.schema, int(info.batch_size)
    if any(output.resource for output in schema.outputs):
        message = f"{schema.full_name} gives a handle, and vmap cannot make a batch of those"
        raise error_for("unsupported", message)
    if count:
        samples = zip(*map(partial(_split, count), arguments, axes), strict=True)
        rows = [flatten(operator.unpack(operator.overload(*one, **keywords))) for one in samples]
        results = [_stack(operator, *column) for column in enumerate(zip(*rows, strict=True))]
    else:
        call = operator.read(list(map(_stand_in, arguments, axes)), keywords)
        results = [
            result and torch.empty(0, *result.shape, dtype=result.dtype, device=device_of(call))
            for result in operator.infer(call, lambda: 0)
        ]
    return operator.pack(results), operator.pack([None if y is None else 0 for y in results])


def _split(count: int, value: Any, axis: Any) -> Any:
    """The argument of each sample."""
    if isinstance(value, list | tuple):
        items = list(map(partial(_split, count), value, axis))
        return [[item[index] for item in items] for index in range(count)]
    return [value] * count if axis is None else value.unbind(axis)


def _stand_in(value: Any, axis: Any) -> Any:
    """Has the type and shape that a sample would have."""
    if isinstance(value, list | tuple):
        return list(map(_stand_in, value, axis))
    return value if axis is None else value.new_empty(value.shape[:axis] + value.shape[axis + 1 :])


def _stack(operator: Operator, position: int, column: tuple[Any, ...]) -> Any:
    if column[0] is None:
        return None
    for other in column:
        if other.shape != column[0].shape:
            raise error_for(
                "unsupported",
                f"{operator.schema.full_name}: vmap needs one shape for "
                f'"{operator.schema.output_at(position).name}", but samples gave '
                f"{list(column[0].shape)} and {list(other.shape)}",
            )
    return torch.stack(column)
