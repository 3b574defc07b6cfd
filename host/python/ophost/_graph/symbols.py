"""Symbolic values: inputs, constants, parameters and placeholders, and their operators."""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Never, NoReturn, Self

import numpy as np

from .. import _native
from .._runtime.host import Host, host_or_default
from .._values.arrays import Array, is_literal, to_array
from .._values.checks import check_name
from .._values.errors import ArgumentError
from .._values.types import Shape, ShapeLike, Type, element_of, make_shape, make_type
from .nodes import Constant, Input, Loaded, Node, Placeholder, Weights

if TYPE_CHECKING:
    from ..layers._composed import Function, Sequential
    from ..layers._sequences import Packing

# The host of the layer that is being built, for the ops on symbols that any host would suit.
model_host: ContextVar[Host | None] = ContextVar("model_host", default=None)


def _operator(op: str, reflected: bool = False) -> Any:
    def method(*operands: Any) -> Any:
        hosts = (value._node.host for value in operands if isinstance(value, Symbol))
        function = host_or_default(next(filter(None, hosts), model_host.get()))._standard_ops[op]
        if op == "Pow" and reflected and is_literal(operands[1]):
            # ONNX's Pow takes its type from the base alone, which would make 2**x an integer.
            base, exponent = operands[1], operands[0]
            if exponent.type.element:
                return function(constant(base, exponent.type.element), exponent)
            return function(function._host._standard_ops.cast_like(base, exponent), exponent)
        return function(*(operands[::-1] if reflected else operands))

    return method


class Chainable:
    """`f >> g` is a layer that applies f, and then g."""

    __slots__ = ()

    def __rshift__(self, other: Any) -> "Sequential":
        from ..layers._composed import chain

        return chain(self, other)

    def __rrshift__(self, other: Any) -> "Sequential":
        from ..layers._composed import chain

        return chain(other, self)


class NoValueError(ArgumentError):
    """A symbol was used where its contents were needed."""


class Symbol(Chainable):
    """A value of a graph. Ops and arithmetic on it give more symbols.

    `input`, `constant`, `placeholder` and ops make symbols. `type` is what was inferred of the
    value. A symbol that depends on placeholders is a function of them.
    """

    __slots__ = ("_index", "_is_declared", "_layer", "_node", "_packing", "type")
    __array_priority__ = 1000  # so that array + symbol comes to __radd__

    def __init__(self, node: Node, type: Type, index: int = 0) -> None:
        self._node = node
        self._index = index  # which of the node's outputs
        self.type = type
        self._is_declared = False  # its type is a promise, to be checked when the graph runs
        self._packing: Packing | None = None  # set if it holds the steps of several sequences
        self._layer: Function | None = None

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """Binds the placeholders, in the order of their making: to arrays, lists or symbols."""
        from ..layers._composed import Function

        if self._layer is None:
            self._layer = Function(self)
        return self._layer(*inputs, **options)

    @property
    def name(self) -> str | None:
        """The name that the user gave. Further outputs of a node "n" are "n:1" and so on."""
        name = self._node.name
        return f"{name}:{self._index}" if name and self._index else name

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The NumPy type of its elements, or None if that is not known yet."""
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        """Sizes, names and None; or None if not even the rank is known."""
        return self.type.shape

    def set_shape(self, shape: ShapeLike) -> "Symbol":
        """Promises more about the shape than was inferred, and returns this same symbol.

        It is the one change that a symbol allows, since it can only add to what is known. Sessions
        made afterwards check the promise each time they run.
        """
        promised = Type(None, make_shape(shape))
        merged = self.type._merge(promised)
        if merged is None:
            raise ArgumentError(f"set_shape: {self!r} cannot have the shape {str(promised)[1:]}")
        self.type, self._is_declared = merged, True
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name or self._node}: {self.type}>"

    def __copy__(self) -> Self:
        return self

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {name: getattr(self, name) for name in Symbol.__slots__} | {"_layer": None}

    def _has_no_value(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NoValueError(
            f"{self!r} has no value until its graph runs in an ophost.Session; "
            "to apply a Python function to it, use ophost.py_func"
        )

    __array__ = __bool__ = __float__ = __int__ = _has_no_value
    __iter__ = None  # or Python would walk it by indexing, which need never end

    def __getitem__(self, key: Any) -> "Symbol":
        from .indexing import index_symbol

        return index_symbol(self, key)

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __pow__, __rpow__ = _operator("Pow"), _operator("Pow", reflected=True)
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", reflected=True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __neg__, __abs__ = _operator("Neg"), _operator("Abs")


class Parameter(Symbol):
    """A tensor that sessions share, and that can be assigned between their runs."""

    __slots__ = ()
    _node: Weights

    def __init__(
        self, value: Any, dtype: Any = None, *, name: str | None = None, host: Host | None = None
    ) -> None:
        host = host_or_default(host)
        array = _typed_array(value, dtype, "a parameter")
        native = _native.Parameter(host._native, array)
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
        """Replaces the value with one of its type and shape. Runs in progress keep the old one."""
        self._node.native.assign(
            _typed_array(value, self.type.element, f"the new value of {self!r}")
        )


def input(name: str, dtype: Any = None, shape: ShapeLike = None, *, default: Any = None) -> Symbol:
    """An input of a graph. Each dimension is a size, a name or None; no shape means any rank.

    One with a `default` need not be fed.
    """
    if default is not None:
        default = _typed_array(default, dtype, f'the default of "{name}"').copy()
        dtype = element_of(default.dtype)
        if make_type(dtype, shape)._merge(type_of(default)) is None:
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


def type_of(value: Any) -> Type:
    if isinstance(value, Symbol):
        return value.type
    if isinstance(value, _native.Handle):
        return Type("handle", ())
    array = value if isinstance(value, np.ndarray) else to_array(value, (), "the value")
    return Type(element_of(array.dtype), array.shape)


def _typed_array(value: Any, dtype: Any, what: str) -> Array:
    element = make_type(dtype, None).element
    return to_array(value, (element,) if element else (), what)
