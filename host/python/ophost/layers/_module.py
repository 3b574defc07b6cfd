"""Module, the base of a user's own layers."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .._graph.symbols import NoValueError, Symbol
from .._runtime.operands import type_of
from .._values.errors import Error
from .._values.hooks import Chainable
from ._arguments import Argument, is_list_of_arrays
from ._base import Layer
from ._builder import Builder, is_value
from ._contents import parts_of
from ._context import as_tuple


class Module(Layer):
    """A layer of your own. It holds the layers and parameters that are assigned as its attributes.

    Its `__call__`, or its `forward`, is plain Python when it is given arrays. It gets symbols when
    it is given sequences of different lengths, is inside another layer, is trained or is saved.
    """

    _has_own_call = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if (call := vars(cls).get("__call__")) is not None:

            @functools.wraps(call)
            def wrapped(self: Module, *inputs: Any, **keywords: Any) -> Any:
                return self._call(call, inputs, keywords)

            call.__qualname__ += ".__wrapped__"  # where pickle finds it now
            cls.__call__ = wrapped  # type: ignore[method-assign]

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        return self._call(type(self).forward, inputs, options)

    def _stamp(self) -> object:
        """A list or dict of layers can change with no attribute being set."""
        containers = (value for _, value in self._contents() if isinstance(value, list | dict))
        items = (item for container in containers for _, item in parts_of(container))
        return self._revision, [
            x for x in items if isinstance(x, Chainable) or inspect.isfunction(x)
        ]

    def _call(
        self, call: Callable[..., Any], inputs: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        """Traces `call` where that is needed, and otherwise runs it as plain Python."""
        settings = dict(options)
        takes_lengths = "lengths" in inspect.signature(call).parameters
        lengths = None if takes_lengths else settings.pop("lengths", None)
        are_values = all(is_value(x) or is_list_of_arrays(x) for x in inputs)
        has_symbols = any(isinstance(x, Symbol) for x in inputs)
        if has_symbols and are_values and not any(isinstance(x, list | tuple) for x in inputs):
            return self._dispatch(call, inputs, lengths, settings)
        if has_symbols or any(isinstance(y, Symbol) for x in inputs for y in as_tuple(x)):
            # Symbols in lists, or beside other arguments, reach the code as they are.
            return Builder(self, lambda _: call(self, *inputs, **options), 0, {})()
        if lengths is not None:
            return self._dispatch(call, inputs, lengths, settings)
        if are_values and any(isinstance(x, list) for x in inputs):
            try:
                return self._dispatch(call, inputs, None, settings)
            except TypeError as error:
                # Code that walks the list itself, or hands it to NumPy, gets it as it is.
                if isinstance(error, Error) and not isinstance(error, NoValueError):
                    raise
        return self._call_plainly(call, inputs, settings)

    def _call_plainly(
        self, call: Callable[..., Any], inputs: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        result = call(self, *inputs, **options)
        if inputs and all(isinstance(x, np.ndarray) for x in inputs):
            if any(isinstance(y, Symbol) for y in as_tuple(result)):
                # It used one of its own parameters, which made the arrays constants of a graph.
                return self._dispatch(call, inputs, None, options)
            self._examples = [Argument(type_of(x)) for x in inputs]
        return result
