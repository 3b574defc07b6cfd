"""Runs plugins in TensorFlow: eagerly, in `tf.function`, in sessions and in SavedModels."""

import functools
import re
from ctypes import CDLL, c_bool, c_char_p, c_int64, c_void_p

from ._bridges import common as _bridges
from ._bridges.common import Plugin, clear_container, ledger, release, release_all, reset_states
from ._bridges.library import BridgedLibrary, Libraries
from ._bridges.tensorflow.api import op_definitions, tf
from ._bridges.tensorflow.gradient import GradientRule
from ._bridges.tensorflow.map import register_map
from ._bridges.tensorflow.op import BridgedOp
from ._bridges.tensorflow.stateless import has_stateless_form, stateless_name
from ._runtime.schema import Schema
from ._runtime.workers import Isolated, worker_for
from ._values.errors import error_for
from ._values.paths import PathLike

__all__ = [
    "OpLibrary",
    "clear_container",
    "ledger",
    "load_op_library",
    "release",
    "release_all",
    "reset_states",
]

_libraries: Libraries["OpLibrary"] = Libraries(lambda plugin: OpLibrary(plugin))
_ops: dict[str, BridgedOp] = {}  # by their names in TensorFlow


def load_op_library(plugin: PathLike, *, isolated: Isolated = False) -> "OpLibrary":
    """Registers a plugin's ops with TensorFlow for good, and gives them as functions.

    `plugin` is a domain or a path. Loading it again gives the same library. With `isolated`, the
    ops run in a worker process, whose crash is only an error.
    """
    return _libraries.of(_bridges.load_plugin(plugin, worker_for(isolated)))


class OpLibrary(BridgedLibrary):
    """The ops of one plugin, as snake_case functions, or by their own names as `library[name]`."""

    def __init__(self, plugin: Plugin) -> None:
        _register(plugin)
        for schema in plugin.schemas:
            op = _ops[_name_of(schema)] = BridgedOp(plugin, schema, _name_of(schema))
            register_map(schema, _name_of(schema))
            for name in _forms_of(schema):
                tf.RegisterGradient(name)(GradientRule(op, _op_of).differentiate)
        super().__init__(plugin, lambda schema: _ops[_name_of(schema)].function)


def _op_of(plugin: Plugin, schema: Schema) -> BridgedOp:
    _libraries.of(plugin)
    return _ops[_name_of(schema)]


@functools.cache
def _bridge() -> CDLL:
    prototype = (_bridges.ERROR, c_void_p, c_int64, c_char_p, c_bool)
    return _bridges.open_library("tensorflow", {"oph_tensorflow_register": prototype})


def _name_of(schema: Schema) -> str:
    """A SavedModel names an op by this alone, so each version has its own."""
    version = f"_v{schema.since}" if schema.since > 1 else ""
    return re.sub(r"[^A-Za-z0-9]", "_", f"Ophost_{schema.full_name}{version}")


def _forms_of(schema: Schema) -> dict[str, bool]:
    """The op's names in TensorFlow, and whether each is that of its stateless form."""
    name = _name_of(schema)
    return {name: False} | ({stateless_name(name): True} if has_stateless_form(schema) else {})


def _register(plugin: Plugin) -> None:
    """Registers every version of each op, all or none."""
    forms: dict[str, tuple[int, bool]] = {}
    for index, schema in enumerate(plugin.schemas):
        for name, is_stateless in _forms_of(schema).items():
            # TensorFlow would end the process.
            if name in forms or op_definitions.get(name) is not None:
                message = f"{plugin.path}: {schema.full_name}: TensorFlow already has an op {name}"
                raise error_for("already exists", f"{message}; rename the op or its domain")
            forms[name] = index, is_stateless
    register = _bridge().oph_tensorflow_register
    for name, (index, is_stateless) in forms.items():
        _bridges.check(register(plugin.address, index, name.encode(), is_stateless))
