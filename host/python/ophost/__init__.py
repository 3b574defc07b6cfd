"""Run custom operators, written in C or in Python, on arrays and in ONNX models."""

import atexit
import importlib
from types import ModuleType

from . import _native, crosstalk, layers, ray
from ._native import Handle
from .compiler import compile, get_include
from .devices import DeviceArray, on_device
from .errors import ArgumentError, Error
from .gradients import grad
from .graph import Graph
from .host import Host, clear_container, default_host, ledger, load_op_library
from .library import Op, OpLibrary
from .mapping import map_fn, scan
from .python_ops import PythonOp, op, py_func
from .resources import Ledger, Resource
from .session import Session
from .symbols import Parameter, Symbol, constant, input, placeholder
from .types import Type

__version__ = _native.VERSION

__all__ = [
    "ArgumentError",
    "DeviceArray",
    "Error",
    "Graph",
    "Handle",
    "Host",
    "Ledger",
    "Op",
    "OpLibrary",
    "Parameter",
    "PythonOp",
    "Resource",
    "Session",
    "Symbol",
    "Type",
    "clear_container",
    "compile",
    "constant",
    "crosstalk",
    "default_host",
    "get_include",
    "grad",
    "input",
    "layers",
    "ledger",
    "load_op_library",
    "map_fn",
    "on_device",
    "op",
    "placeholder",
    "py_func",
    "ray",
    "scan",
]

atexit.register(_native.exiting)


def __getattr__(name: str) -> ModuleType:
    """A bridge is imported on first use, since that may import its framework."""
    if name in ("onnxruntime", "tensorflow", "torch"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
