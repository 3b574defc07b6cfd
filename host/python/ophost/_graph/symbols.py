"""Symbolic values: inputs, constants, parameters and placeholders, and their operators."""

import contextlib
import os
import weakref
from typing import Any, Never, NoReturn

import numpy as np

from .. import _native
from .._runtime.devices import DeviceArray
from .._runtime.host import Host, host_or_default, runtime_of
from .._runtime.operands import type_of
from .._runtime.transfer import native_value, read_array
from .._values.arrays import Array
from .._values.checks import check_name
from .._values.errors import ArgumentError, Error
from .._values.hooks import Chainable, composition
from .._values.types import ShapeLike, element_of, make_type, merge_types
from .nodes import Constant, Input, Loaded, Placeholder, Value, Weights
from .operators import index_value, operator_method


class NoValueError(ArgumentError):
    """A symbol was used where its contents were needed."""


class Symbol(Value, Chainable):
    """A value of a graph. Ops and arithmetic on it give more symbols.

    `input`, `constant`, `placeholder` and ops make symbols. `type` is what was inferred of the
    value. A symbol that depends on placeholders is a function of them.
    """

    __slots__ = ("_function",)
    __array_priority__ = 1000  # so that array + symbol comes to __radd__

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """Binds the placeholders, in the order of their making: to arrays, lists or symbols."""
        if not hasattr(self, "_function"):
            self._function = composition.get().as_function(self)
        return self._function(*inputs, **options)

    def _has_no_value(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NoValueError(
            f"{self!r} has no value until its graph runs in an ophost.Session; "
            "to apply a Python function to it, use ophost.py_func"
        )

    __array__ = __bool__ = __float__ = __int__ = _has_no_value
    __iter__ = None  # or Python would walk it by indexing, which need never end

    def __getitem__(self, key: Any) -> "Symbol":
        result: Symbol = index_value(self, key)
        return result

    __add__, __radd__ = operator_method("Add"), operator_method("Add", reflected=True)
    __sub__, __rsub__ = operator_method("Sub"), operator_method("Sub", reflected=True)
    __mul__, __rmul__ = operator_method("Mul"), operator_method("Mul", reflected=True)
    __truediv__, __rtruediv__ = operator_method("Div"), operator_method("Div", reflected=True)
    __pow__, __rpow__ = operator_method("Pow"), operator_method("Pow", reflected=True)
    __matmul__, __rmatmul__ = operator_method("MatMul"), operator_method("MatMul", reflected=True)
    __lt__, __le__ = operator_method("Less"), operator_method("LessOrEqual")
    __gt__, __ge__ = operator_method("Greater"), operator_method("GreaterOrEqual")
    __neg__, __abs__ = operator_method("Neg"), operator_method("Abs")


class Parameter(Symbol):
    """A tensor that sessions share, and that can be assigned between their runs."""

    __slots__ = ()
    _node: Weights

    def __init__(
        self, value: Any, dtype: Any = None, *, name: str | None = None, host: Host | None = None
    ) -> None:
        host = host_or_default(host)
        array = _typed_array(value, dtype, "a parameter")
        native = _native.Parameter(runtime_of(host).native, array)
        super().__init__(Weights(native, name=name, host=host), type_of(array))

    @property
    def value(self) -> Array:
        """A copy of the current value. To change it, use `assign`."""
        return self._node.native.read()

    @value.setter
    def value(self, value: Never) -> None:
        raise ArgumentError(f"the value of {self!r} is a copy; to change it, use assign")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:  # type: ignore[override]
        if copy is False:
            raise ArgumentError(f"{self!r} can be read only as a copy; to change it, use assign")
        return np.asarray(self.value, dtype)

    def assign(self, value: Any) -> None:
        """Replaces the value with one of its type and shape. Runs in progress keep the old one.

        The copy of a DeviceArray stays on its device.
        """
        self._assign(value, must_copy=True)

    def _assign(self, value: Any, must_copy: bool) -> None:
        native = self._node.native
        stays = isinstance(value, DeviceArray) and value.dtype == self.dtype
        if stays and native.assign_value(native_value(value), must_copy):
            _on_devices[id(self._node)] = self._node
        else:
            native.assign(_typed_array(value, self.type.element, f"the new value of {self!r}"))


# Those that have been given a value on a device since the last fork.
_on_devices: "weakref.WeakValueDictionary[int, Weights]" = weakref.WeakValueDictionary()


def _download_parameters() -> None:
    """A forked child cannot reach a device, but has the copy that a value keeps once it is read."""
    while True:
        try:
            _, weights = _on_devices.popitem()
        except KeyError:
            return
        with contextlib.suppress(Error, MemoryError):  # the child's read says what is missing
            weights.native.read()


os.register_at_fork(before=_download_parameters)


def hand_over(parameter: Parameter, result: Any) -> None:
    """Assigns a run's result that nobody else has, and so needs no copy on its device."""
    parameter._assign(result, must_copy=False)


def input(name: str, dtype: Any = None, shape: ShapeLike = None, *, default: Any = None) -> Symbol:
    """An input of a graph. Each dimension is a size, a name or None; no shape means any rank.

    One with a `default` need not be fed.
    """
    if default is not None:
        default = _typed_array(default, dtype, f'the default of "{name}"').copy()
        dtype = element_of(default.dtype)
        if merge_types(make_type(dtype, shape), type_of(default)) is None:
            wanted = make_type(dtype, shape)
            raise ArgumentError(f'"{name}" is {wanted}, but its default is {type_of(default)}')
    return Symbol(Input(default, name=check_name(name)), make_type(dtype, shape))


def placeholder(dtype: Any = None, shape: ShapeLike = None, *, name: str | None = None) -> Symbol:
    """The argument of a function. What is built on it can be called, chained and made a layer."""
    return Symbol(Placeholder(name=name, is_open=True), make_type(dtype, shape))


def constant(value: Any, dtype: Any = None, *, name: str | None = None) -> Symbol:
    """A copy of `value` as a symbol."""
    array = _typed_array(value, dtype, "a constant").copy()
    return Symbol(Constant(array, name=name), type_of(array))


def as_symbol(value: Any) -> Symbol:
    if isinstance(value, Symbol):
        return value
    if isinstance(value, _native.Handle):
        return Symbol(Loaded(value), type_of(value))
    return constant(value)


def _typed_array(value: Any, dtype: Any, what: str) -> Array:
    element = make_type(dtype, None).element
    return read_array(value, (element,) if element else (), what)
