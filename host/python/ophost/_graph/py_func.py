"""`py_func`: a Python function as an op of its own, at one place in a graph."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

from .._runtime.contract import locate
from .._runtime.host import Host, host_or_default, runtime_of
from .._runtime.python_gradients import Function
from .._runtime.python_ops import PythonOp, library_name
from .._values.errors import ArgumentError
from .._values.types import Dim, Type, make_type
from .nodes import common_host, node_of
from .symbols import Symbol


def py_func(
    fn: Function,
    inputs: Any,
    dtypes: Any,
    shapes: Any = None,
    stateful: bool = True,
    *,
    cast: bool = False,
    name: str | None = None,
    host: Host | None = None,
) -> Any:
    """Applies `fn` to a list of inputs as an op: at once to arrays, and as a node to symbols.

    With one dtype and shape it gives one value, and with a list of each, a tuple.
    """
    inputs = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    is_single = not isinstance(dtypes, list | tuple)
    types = _result_types([dtypes] if is_single else dtypes, shapes)
    symbols = [value for value in inputs if isinstance(value, Symbol)]
    host = host_or_default(common_host(map(node_of, symbols), host))
    formals = ", ".join(f"x{index}: {_spell_input(x, index)}" for index, x in enumerate(inputs))
    results = ", ".join(f"y{index}: {_spell(type)}" for index, type in enumerate(types))
    with runtime_of(host).lock:
        signature = f"{_free_name(fn, host)}({formals}) -> ({results})"
        function = PythonOp(
            fn, signature, stateful=stateful, cast=cast, host=host, is_listed=not is_single
        )
    outputs = function(*inputs, name=name)
    if not types:
        return outputs
    outputs = (outputs,) if len(types) == 1 else outputs
    for output, type in zip(outputs, types, strict=True):
        if symbols and any(isinstance(dim, str) for dim in type.shape or ()):
            output.set_shape(type.shape)
    return outputs[0] if is_single else outputs


def _result_types(dtypes: Sequence[Any], shapes: Any) -> list[Type]:
    def is_shape(value: Any) -> bool:
        dims = value if isinstance(value, list | tuple) else [[]]
        return all(isinstance(dim, Dim) or hasattr(dim, "__index__") for dim in dims)

    if shapes is None:
        shapes = [None] * len(dtypes)
    elif len(dtypes) == 1 and is_shape(shapes):
        shapes = [shapes]
    if not isinstance(shapes, list | tuple) or len(shapes) != len(dtypes):
        raise ArgumentError(f"py_func needs a shape for each of its {len(dtypes)} dtypes")
    types = list(map(make_type, dtypes, shapes))
    if any(type.element in (None, "handle") for type in types):
        raise ArgumentError("py_func needs the element type of each result, which is a tensor")
    return types


def _spell_input(value: Any, index: int) -> str:
    """A bare type variable takes any type but bfloat16."""
    return "bfloat16" if "bfloat16" in str(getattr(value, "dtype", "")) else f"T{index}"


def _spell(type: Type) -> str:
    """The type in a signature, where the names of dimensions would mean something else."""
    if type.shape is None:
        return str(type.element)
    return str(type._replace(shape=tuple(d if isinstance(d, int) else None for d in type.shape)))


def _free_name(function: Function, host: Host) -> str:
    words = re.findall("[A-Za-z][A-Za-z0-9]*", locate(function).partition(" ")[0])
    base = "".join(word[0].upper() + word[1:] for word in words) or "Function"
    names = itertools.chain([base], (f"{base}{number}" for number in itertools.count(2)))
    taken = runtime_of(host).python_ops
    return next(name for name in names if library_name("python", name) not in taken)
