"""TensorFlow, and the inner modules of it that the bridge uses."""

import importlib
from typing import Any

from ..._values.errors import error_for

tf: Any = importlib.import_module("tensorflow")
if [int(part) for part in tf.__version__.split(".")[:2]] < [2, 19]:
    raise error_for(
        "unsupported", f"ophost needs TensorFlow 2.19 or later, but this is {tf.__version__}"
    )


def _internal(name: str) -> Any:
    """A module that tf.load_op_library, its generated code, a map or a SavedModel relies on."""
    try:
        return importlib.import_module(f"tensorflow.{name}")
    except ImportError as error:
        message = f"TensorFlow {tf.__version__} cannot be used: {error}; 2.22 is known to work"
        raise error_for("unsupported", message) from None


op_definitions = _internal("python.framework.op_def_registry")
wrapper_generator = _internal("python.framework._pywrap_python_op_gen")
eager_context = _internal("python.eager.context")
eager_core = _internal("python.eager.core")
eager_calls = _internal("python.pywrap_tfe")
saving_registry = _internal("python.saved_model.registration")
trackables = _internal("python.trackable.base")
concrete_functions = _internal("python.eager.polymorphic_function.concrete_function")
parallel_for = _internal("python.ops.parallel_for.pfor")
op_messages = _internal("core.framework.op_def_pb2")
