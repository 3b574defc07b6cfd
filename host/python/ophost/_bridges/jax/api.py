"""JAX, with the few private parts that the bridge needs, and the bridge's handlers in it."""

import functools
import importlib
import re
from ctypes import CDLL, CFUNCTYPE, c_char_p, c_int64, c_size_t, c_void_p
from typing import Any

from ..._values.errors import error_for
from ..common import ERROR, open_library

OLDEST_RELEASE = (0, 10)

jax: Any = importlib.import_module("jax")
RELEASE = tuple(map(int, re.findall(r"\d+", jax.__version__)[:2]))

if RELEASE < OLDEST_RELEASE:
    _needed = ".".join(map(str, OLDEST_RELEASE))
    _message = f"ophost needs JAX {_needed} or later, but this is {jax.__version__}"
    raise error_for("unsupported", f"{_message}; upgrade it")


def _private(name: str) -> Any:
    try:
        return importlib.import_module(f"jax._src.{name}")
    except ImportError as error:
        message = f"JAX {jax.__version__} cannot be used: {error}; 0.10 and 0.12 are known to work"
        raise error_for("unsupported", message) from None


ad, batching, mlir = (_private(f"interpreters.{name}") for name in ("ad", "batching", "mlir"))
callback, core, dispatch, effects = map(_private, ("callback", "core", "dispatch", "effects"))
partial_eval = _private("interpreters.partial_eval")
loops, xla_bridge = map(_private, ("lax.control_flow.loops", "xla_bridge"))

# The names of the custom calls, which exported programs hold.
TARGET, CAPTURABLE_TARGET = "ophost", "ophost_capturable"

Allocate = CFUNCTYPE(c_void_p, c_void_p, c_int64, c_void_p)


def register_handler(target: str, platform: str, handler: Any) -> None:
    stages = dict.fromkeys(("instantiate", "execute"), jax.ffi.pycapsule(handler))
    jax.ffi.register_ffi_target(target, stages, platform)


@functools.cache
def bridge() -> CDLL:
    prototypes: dict[str, tuple[Any, ...]] = {
        "oph_jax_add_plugin": (ERROR, c_void_p),
        "oph_jax_run": (ERROR, c_char_p, c_size_t, c_void_p, Allocate),
        "oph_jax_take_abandoned_id": (c_int64,),
        "oph_jax_dedicated_handler": (c_void_p, c_int64),
    }
    library = open_library("jax", prototypes)
    for target, platform, handler in (
        (TARGET, "cpu", library.oph_jax_on_cpu),
        (TARGET, "CUDA", library.oph_jax_on_cuda),
        (CAPTURABLE_TARGET, "CUDA", library.oph_jax_on_cuda_capturable),
    ):
        register_handler(target, platform, handler)
        # jax.export takes only custom calls that later releases will understand, as these are.
        _private("export._export")._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.add(target)
    return library
