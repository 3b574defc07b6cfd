"""Run custom operators, written in C or in Python, on arrays and in ONNX models."""

import atexit
import importlib as _importlib
from typing import TYPE_CHECKING

from . import _native
from ._graph.gradients import grad
from ._graph.graph import Graph, Step
from ._graph.mapping import map_fn, scan
from ._graph.symbols import Parameter, Symbol, constant, input, placeholder
from ._native import Handle
from ._runtime.compiler import compile, get_include
from ._runtime.devices import DeviceArray, on_device
from ._runtime.host import Host, clear_container, default_host, ledger, load_op_library
from ._runtime.library import Op, OpLibrary
from ._runtime.python_ops import op, py_func
from ._runtime.resources import Ledger, Resource
from ._session.session import Session
from ._values.errors import ArgumentError, Error
from ._values.exports import publish
from ._values.types import Type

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
    "Resource",
    "Session",
    "Step",
    "Symbol",
    "Type",
    "clear_container",
    "compile",
    "constant",
    "default_host",
    "get_include",
    "grad",
    "input",
    "ledger",
    "load_op_library",
    "map_fn",
    "on_device",
    "op",
    "placeholder",
    "py_func",
    "scan",
]

# Each is imported on first use: a bridge imports its framework, and the others take time.
_SUBMODULES = ("crosstalk", "layers", "onnxruntime", "ray", "tensorflow", "torch")

publish(globals())
atexit.register(_native.exiting)

if TYPE_CHECKING:
    from . import crosstalk as crosstalk
    from . import layers as layers
    from . import onnxruntime as onnxruntime
    from . import ray as ray
    from . import tensorflow as tensorflow
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


del atexit, publish, TYPE_CHECKING
