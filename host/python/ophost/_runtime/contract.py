"""What a Python function promised to return, and the words for when it does not."""

import contextlib
import functools
import inspect
import os
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _native
from .._values.arrays import is_literal
from .._values.errors import ArgumentError
from .._values.types import NUMBERS, Shape, Type, format_shape, merge_types, to_dtype
from .operands import type_of
from .schema import Argument, Schema
from .transfer import read_array


def locate(function: Callable[..., Any]) -> str:
    """The function's name, with its file and line if it has any."""
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    name = getattr(function, "__name__", type(function).__name__)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if code is None:
        return name
    path = code.co_filename
    with contextlib.suppress(OSError):  # the current folder may be gone
        path = path.removeprefix(os.path.join(os.getcwd(), ""))
    return f"{name} ({path}:{code.co_firstlineno})"


def written_shape(argument: Argument) -> Shape:
    """What the signature says of a shape without the help of any input."""
    if argument.dims is None or any(dim.startswith("*") for dim in argument.dims):
        return None
    return tuple(int(dim) if dim.isdigit() else None for dim in argument.dims)


class Contract:
    """The extension stores results that are just right by itself, and brings the rest here."""

    def __init__(
        self, function: Callable[..., Any], schema: Schema, cast: bool, is_listed: bool = False
    ) -> None:
        """With `is_listed`, a list of arrays is the outputs even if only one was declared."""
        self.where = locate(function)
        self.schema = schema
        self.cast = cast
        self.is_listed = is_listed or schema.has_variadic_output

    @property
    def open_outputs(self) -> int:
        """A mask of 64 bits: the outputs whose shapes the function chooses."""
        count = 64 if self.schema.has_variadic_output else len(self.schema.outputs)
        return sum(self._is_open(self.schema.output_at(index)) << index for index in range(count))

    @property
    def checks_every_call(self) -> bool:
        """Whether an output's shape is part fixed and part open, which the extension cannot see."""
        return any(self._is_open(item) and written_shape(item) for item in self.schema.outputs)

    def _is_open(self, output: Argument) -> bool:
        required = (item for item in self.schema.inputs if not item.is_optional)
        given = {dim for item in required for dim in item.dims or ()} - {"?"}
        return output.dims is None or not all(dim.isdigit() or dim in given for dim in output.dims)

    def blame(self, exception: BaseException) -> str:
        detail = str(exception).strip().partition("\n")[0]
        return f"{self.where} raised {type(exception).__name__}{': ' if detail else ''}{detail}"

    def mend(self, result: Any, wanted: tuple[tuple[str, Shape] | None, ...]) -> tuple[Any, ...]:
        """One dense array for each output that is wanted, with its element type and shape."""
        is_one = len(wanted) == 1 and (not self.is_listed or is_literal(result))
        if isinstance(result, tuple) or (isinstance(result, list) and not is_one):
            results = tuple(result)
        else:
            results = () if result is None else (result,)
        if len(results) != len(wanted):
            count = "None" if result is None else f"{len(results)} value{'s' * (len(results) != 1)}"
            declared = "1 output was" if len(wanted) == 1 else f"{len(wanted)} outputs were"
            raise ArgumentError(
                f"{self.where} returned {count}, but {declared} declared;\n"
                "return one array for each output, several as a tuple, or change the declaration"
            )
        return tuple(
            type and self._mend_one(index, results[index], *type)
            for index, type in enumerate(wanted)
        )

    def _mend_one(self, index: int, result: Any, element: str, shape: Shape) -> Any:
        output = self.schema.output_at(index)
        label = f"output {index}" if output.is_variadic else f'output {index} ("{output.name}")'
        if result is None or (isinstance(result, _native.Handle) != (element == "handle")):
            raise ArgumentError(
                f"{self.where} returned {reprlib.repr(result)} for {label}, "
                f"but {element} was declared"
            )
        if element == "handle":
            return result
        is_cast = self.cast and element in NUMBERS
        allowed = (element,) if is_literal(result) and not is_cast else ()
        array = read_array(result, allowed, f"{self.where}: {label}")
        found = type_of(array).element
        if found != element and not (is_cast and found in NUMBERS):
            fixes = f';\nreturn result.astype("{element}"), or pass cast=True to have it converted'
            raise ArgumentError(
                f"{self.where} returned {found} for {label}, but {element} was declared"
                + (fixes if "string" not in (found, element) else "")
            )
        declared = written_shape(output) if shape is None else shape
        if merge_types(Type(None, declared), Type(None, array.shape)) is None:
            raise ArgumentError(
                f"{self.where} returned shape {format_shape(array.shape)} for {label}, "
                f"but {format_shape(declared)} was declared;\n"
                "reshape the result, or change the declared shape"
            )
        return np.asarray(
            array, dtype=None if element == "string" else to_dtype(element), order="C"
        )
