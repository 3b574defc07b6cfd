"""Lets pickles of release 1.0 find what they name, in the private modules that it had."""

import sys
import types
from typing import Any

from . import _session
from ._graph import nodes
from ._runtime import attributes, ops
from ._runtime.host import Host, host_over
from ._runtime.runtime import HostOptions, Runtime
from ._session import pickling, session

_MODULES = (
    *("_attributes", "_compiler", "_devices", "_gradients", "_host", "_mapping", "_nodes"),
    *("_pickling", "_python_ops", "_symbols"),
)


def _empty_host(*options: Any) -> Host:
    return host_over(Runtime(HostOptions(*options)))


def keep_old_names(public: dict[str, Any]) -> None:
    """One module stands for them all. `public` has the package's own functions."""
    old = types.ModuleType("ophost._moved")
    vars(old).update(
        {name: value for name, value in vars(nodes).items() if isinstance(value, type)},
        **{name: public[name] for name in public["__all__"]},
        Setting=attributes.Setting,
        _tensor_setting=attributes.tensor_setting,
        Operation=ops.Operation,
        _empty_host=_empty_host,
        File=pickling.File,
        Parcel=pickling.Parcel,
        unpack=session.unpickle,
    )
    sys.modules.update((f"ophost.{name}", old) for name in _MODULES)
    vars(_session)["Options"] = pickling.Options
