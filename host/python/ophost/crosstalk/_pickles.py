"""Reads pickles of arrays, containers and crosstalk's tuples, and nothing else.

A pickle is a program that calls what it names. Here each allowed name gives a stand-in that only
collects data. NumPy's own constructors are not safe to hand out: they would make an array of object
pointers from any bytes.
"""

import collections
import math
import pickle
import re
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from ._tuples import TUPLES


def _as_bytes(data: Any) -> bytes:
    """Python 2 wrote bytes as `str`."""
    if isinstance(data, str):
        return data.encode("utf-8", "surrogateescape")
    if not isinstance(data, bytes | bytearray):
        raise pickle.UnpicklingError(f"an array's data is {type(data).__name__}, not bytes")
    return bytes(data)


class _ElementType:
    def __init__(self, code: str, *flags: bool) -> None:
        if not re.fullmatch(r"[biufcSUO]\d+", code):
            raise pickle.UnpicklingError(f"the element type {code!r} is not allowed")
        self.dtype = np.dtype("O" if code[0] == "O" else code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _from_bytes(data: Any, element: _ElementType, shape: Any, order: Any, axes: Any = None) -> Any:
    """numpy.frombuffer refuses object types."""
    flat = np.frombuffer(_as_bytes(data), element.dtype)
    shaped = flat.reshape(shape).transpose(axes) if axes else flat.reshape(shape, order=order)
    return shaped.copy(order="K")


class _Array:
    """Pickles make an empty array, and give it its state afterwards."""

    def __init__(self, *placeholders: Any) -> None:
        self.state: tuple[Any, ...] = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state

    def build(self, resolve: Callable[[Any], Any]) -> Any:
        shape, element, is_fortran, data = self.state[-4:]
        if not element.dtype.hasobject:
            return _from_bytes(data, element, shape, "F" if is_fortran else "C")
        if math.prod(shape) != len(data):
            raise pickle.UnpicklingError("an array has not as many elements as its shape says")
        return np.fromiter(map(resolve, data), object, len(data)).reshape(shape)


def _scalar(element: _ElementType, data: Any) -> Any:
    if not element.dtype.itemsize:
        return element.dtype.type()
    return _from_bytes(data, element, (), "C")[()]


def _latin1(text: str, encoding: str) -> bytes:
    if encoding != "latin1":
        raise pickle.UnpicklingError(f"the encoding {encoding!r} is not allowed")
    return text.encode("latin1")


def _text(text: Any) -> str:
    if type(text) is not str:
        raise pickle.UnpicklingError("it calls str on something that is not text")
    return text


def _only_named(*arguments: Any) -> None:
    raise pickle.UnpicklingError("it calls a class that may only be named")


_ALLOWED: dict[tuple[str, str], Callable[..., Any]] = {
    ("numpy", "ndarray"): _only_named,
    ("numpy", "dtype"): _ElementType,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy.core.numeric", "_frombuffer"): _from_bytes,
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("builtins", "set"): set,
    ("builtins", "frozenset"): frozenset,
    # How protocols 0 to 2 write bytes, and how 0 and 1 write a named tuple.
    ("_codecs", "encode"): _latin1,
    ("builtins", "bytes"): lambda: b"",
    ("builtins", "tuple"): _only_named,
    ("copyreg", "_reconstructor"): lambda kind, base, fields: kind(*fields),
    # How protocols 4 and 5 write the module of a class of ours: see _values/exports.py.
    ("builtins", "str"): _text,
    **{("ophost.crosstalk", kind.__name__): kind for kind in TUPLES},
}

_MODULE_ALIASES = {
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
    "cntk.contrib.crosstalk": "ophost.crosstalk",
    "numpy._core.multiarray": "numpy.core.multiarray",
    "numpy._core.numeric": "numpy.core.numeric",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        make = _ALLOWED.get((_MODULE_ALIASES.get(module, module), name))
        if make is None:
            raise pickle.UnpicklingError(
                f"{module}.{name} is not allowed, only arrays, containers and crosstalk's tuples"
            )
        # A class of its own, since a pickle can set attributes on whatever it is given.
        return type(name, (), {"__new__": lambda _, *arguments: make(*arguments)})


def _replace_stand_ins(root: Any) -> Any:
    done: dict[int, Any] = {}  # so that what is shared is built once

    def resolve(item: Any) -> Any:
        if id(item) not in done:
            done[id(item)] = build(item)
        return done[id(item)]

    def build(item: Any) -> Any:
        if item is None or isinstance(item, str | bytes | int | float | np.ndarray | np.generic):
            return item
        if isinstance(item, _Array):
            return item.build(resolve)
        if isinstance(item, TUPLES):
            return type(item)(*map(resolve, item))
        if isinstance(item, list | tuple | set | frozenset):
            return type(item)(map(resolve, item))
        if isinstance(item, dict):
            return type(item)((resolve(key), resolve(value)) for key, value in dict.items(item))
        raise pickle.UnpicklingError("it holds something that is not data")

    return resolve(root)


def load_pickle(stream: IO[bytes]) -> Any:
    """A damaged pickle can raise nearly any exception."""
    return _replace_stand_ins(_Unpickler(stream, encoding="utf-8", errors="surrogateescape").load())
