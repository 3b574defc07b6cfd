"""Runs plugins in TensorFlow: eagerly, in `tf.function`, in sessions and in SavedModels."""

import functools
import re
import threading
from collections.abc import Callable, Iterator
from ctypes import CDLL, c_char_p, c_int64, c_void_p
from typing import Any

from . import _bridges
from ._bridges import Plugin, clear_container, ledger, release, release_all
from ._errors import error_for, suggest
from ._host import Host
from ._paths import PathLike
from ._schema import Schema
from ._tensorflow_op import BridgedOp, op_definitions, tf

__all__ = ["OpLibrary", "clear_container", "ledger", "load_op_library", "release", "release_all"]

_lock = threading.Lock()
_libraries: dict[int, "OpLibrary"] = {}  # by the address of the plugin


def load_op_library(plugin: PathLike) -> "OpLibrary":
    """Registers a plugin's ops with TensorFlow for good, and gives them as functions.

    `plugin` is a domain or a path. Loading it again gives the same library.
    """
    return _library_of(_bridges.load_plugin(plugin))


class OpLibrary:
    """The ops of one plugin, as snake_case functions, or by their own names as `library[name]`."""

    def __init__(self, plugin: Plugin) -> None:
        self.path, self.domain = plugin.path, plugin.domain
        # Nothing runs in this host. It infers types and shapes, as it does for ophost's own graphs.
        originals = Host(threads=1, search=False).load_op_library(plugin.path)
        self._ops: dict[str, BridgedOp] = {}
        for schema, name in _register(plugin):
            op = BridgedOp(plugin, originals[schema.full_name], name, _op_of)
            self._ops[schema.full_name] = op
            tf.RegisterGradient(name)(op.differentiate)
        # Where two domains have an op of one name, the plugin's own domain gets the function.
        ordered = sorted(self._ops.values(), key=lambda op: op.schema.domain == self.domain)
        self._functions = {op.schema.function_name: op for op in ordered}

    def __getattr__(self, name: str) -> Callable[..., Any]:
        functions: dict[str, BridgedOp] = self.__dict__.get("_functions", {})
        if name not in functions:
            raise AttributeError(f'the plugin has no op "{name}"{suggest(name, functions)}')
        function = self.__dict__[name] = functions[name].function
        return function

    def __getitem__(self, name: str) -> Callable[..., Any]:
        op = self._ops.get(name) or self._ops.get(f"{self.domain}.{name}")
        if op is None:
            hint = suggest(name, self._ops)
            raise error_for("not found", f'{self.path} has no op "{name}"{hint}')
        return op.function

    def __iter__(self) -> Iterator[Callable[..., Any]]:
        return (op.function for op in self._ops.values())

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._functions})

    def __repr__(self) -> str:
        return f"<ophost.tensorflow.OpLibrary {self.path}: {', '.join(self._functions)}>"


def _library_of(plugin: Plugin) -> OpLibrary:
    with _lock:
        if plugin.address not in _libraries:
            _libraries[plugin.address] = OpLibrary(plugin)
        return _libraries[plugin.address]


def _op_of(plugin: Plugin, schema: Schema) -> BridgedOp:
    return _library_of(plugin)._ops[schema.full_name]


@functools.cache
def _bridge() -> CDLL:
    prototype = (_bridges.ERROR, c_void_p, c_int64, c_char_p)
    return _bridges.open_library("tensorflow", {"oph_tensorflow_register": prototype})


def _register(plugin: Plugin) -> list[tuple[Schema, str]]:
    """Registers the newest form of each op, and gives its name in TensorFlow."""
    ops: dict[str, Schema] = {}
    for schema in plugin.newest:
        name = re.sub(r"[^A-Za-z0-9]", "_", f"Ophost_{schema.full_name}")
        # TensorFlow would end the process.
        if name in ops or op_definitions.get(name) is not None:
            message = f"{plugin.path}: {schema.full_name}: TensorFlow already has an op {name}"
            raise error_for("already exists", f"{message}; rename the op or its domain")
        ops[name] = schema
    for name, schema in ops.items():
        index = plugin.schemas.index(schema)
        _bridges.check(_bridge().oph_tensorflow_register(plugin.address, index, name.encode()))
    return [(schema, name) for name, schema in ops.items()]
