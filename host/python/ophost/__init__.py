"""Run custom operators, written in C or in Python, on arrays and in ONNX models."""

import atexit
import importlib as _importlib
from typing import TYPE_CHECKING

from . import _native
from ._graph.building import add_call
from ._graph.gradients import grad
from ._graph.graph import Graph, Step
from ._graph.placement import on_device
from ._graph.py_func import py_func
from ._graph.symbols import Parameter, Symbol, constant, input, placeholder
from ._moved import keep_old_names
from ._runtime.compiler import compile, get_include
from ._runtime.devices import DeviceArray, wrap_device_value
from ._runtime.handles import Handle
from ._runtime.host import Host, clear_container, default_host, ledger, load_op_library
from ._runtime.library import OpLibrary
from ._runtime.ops import Op, node_builder
from ._runtime.python_ops import op
from ._runtime.resources import Ledger, Resource
from ._runtime.transfer import await_default_stream, convert
from ._runtime.workers import WorkerOptions
from ._session.control import cond, while_loop
from ._session.loaded import Model
from ._session.mapping import map_fn, scan
from ._session.session import Session
from ._values.arrays import await_gpu, relabel_bfloat16
from ._values.errors import ArgumentError, Error
from ._values.exports import publish
from ._values.hooks import composition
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
    "Model",
    "Op",
    "OpLibrary",
    "Parameter",
    "Resource",
    "Session",
    "Step",
    "Symbol",
    "Type",
    "WorkerOptions",
    "clear_container",
    "compile",
    "cond",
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
    "while_loop",
]

# Each is imported on first use: a bridge imports its framework, and the others take time.
_SUBMODULES = ("crosstalk", "jax", "layers", "onnxruntime", "ray", "tensorflow", "torch")

publish(globals())
keep_old_names(globals())
atexit.register(_native.exiting)

# Imports run one way. These are all the calls that go the other way.
_native.connect(Handle, convert, wrap_device_value)
node_builder.install(add_call)
await_gpu.install(await_default_stream)
relabel_bfloat16.install(_native.relabel_bfloat16)
composition.install_on_first_use(lambda: _importlib.import_module(f"{__name__}.layers._hook"))

if TYPE_CHECKING:
    from . import crosstalk as crosstalk
    from . import jax as jax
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


del TYPE_CHECKING, add_call, atexit, composition, convert, keep_old_names, node_builder, publish
del wrap_device_value
