"""What the Python faces of the bridges share: their libraries, plugins and handle ids."""

import ctypes
import functools
import operator
import os
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import _native
from .._runtime.handles import Handle
from .._runtime.resources import Ledger, read_ledger
from .._runtime.schema import Argument, Schema
from .._runtime.workers import WorkerOptions, prepare_worker, satisfies
from .._values.errors import ArgumentError, error_for
from .._values.paths import PathLike, encode_container, encode_plugin


def structure(name: str, /, **fields: Any) -> Any:
    """A C struct, with its fields in order."""
    return type(name, (ctypes.Structure,), {"_fields_": list(fields.items())})


_SymbolInfo = structure("Dl_info", file=c_char_p, base=c_void_p, name=c_char_p, address=c_void_p)
_Error = structure("bridge_error", code=c_int32, message=c_char_p)
_LibraryInfo = structure(
    "oph_library_info",
    size=c_uint64,
    path=c_char_p,
    domain=c_char_p,
    domain_version=c_int64,
    generation=c_int64,
    flags=c_uint64,
    ops=POINTER(c_void_p),
)
_Plugin = structure("bridge_plugin", info=POINTER(_LibraryInfo), ops=c_void_p, host_number=c_int64)
_WorkerOptions = structure(
    "oph_worker_options",
    size=c_uint64,
    memory_limit=c_uint64,
    grace_microseconds=c_int64,
    save_crashes=c_char_p,
)
_Request = structure("bridge_request", plugin=c_char_p, worker=POINTER(_WorkerOptions))
Match = structure("oph_match", kind=c_int32, index=c_int32)

# The result and the parameters of each function that is used. ERROR is a bridge_error pointer.
ERROR = POINTER(_Error)
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "oph_bridge_host": (c_void_p,),
    "oph_bridge_host_at": (c_void_p, c_int64),
    "oph_bridge_release_handle": (c_int32, c_int64),
    "oph_bridge_find_handle": (ERROR, c_int64, c_void_p),
    "oph_bridge_copy_id": (ERROR, c_int64, c_void_p),
    "oph_bridge_release_all_handles": (None,),
    "oph_bridge_clear_container": (None, c_char_p),
    "oph_bridge_host_error": (ERROR, c_void_p),
    "oph_bridge_error_release": (None, ERROR),
    "oph_bridge_load_plugin": (ERROR, c_char_p, c_void_p, c_void_p),
    "oph_bridge_load_together": (ERROR, c_void_p, c_int64, c_void_p),
    "oph_bridge_derive_gradient": (ERROR, c_void_p, c_char_p, c_char_p, c_void_p),
    "oph_bridge_reset_states": (None,),
    "oph_code_name": (c_char_p, c_int32),
    "oph_dtype_name": (c_char_p, c_int32),
    "oph_op_match_gradient": (c_void_p, c_void_p, c_void_p, c_void_p),
}


def library_path(name: str) -> Path:
    """The file libophost-NAME.so, which lies beside the library that the package uses."""
    info = _SymbolInfo()
    ctypes.CDLL(None).dladdr(ctypes.CDLL(_native.__file__).oph_version, ctypes.byref(info))
    soname = ".1" if name == "bridges" else ""  # a wheel has no links to the versioned file
    return Path(os.fsdecode(info.file)).resolve().with_name(f"libophost-{name}.so{soname}")


def open_library(name: str, prototypes: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(library_path(name)))
    except OSError as error:
        raise error_for("not found", f"cannot load the bridge: {error}") from None
    for function, (result, *parameters) in prototypes.items():
        getattr(library, function).restype = result
        getattr(library, function).argtypes = parameters
    return library


@functools.cache
def common() -> ctypes.CDLL:
    return open_library("bridges", _PROTOTYPES)


@functools.cache
def host(number: int = 0) -> _native.Host:
    """The host of all the bridges. Further ones have ONNX Runtime's other builds of its plugins."""
    address = common().oph_bridge_host_at(number) if number else common().oph_bridge_host()
    return _native.host_at(address or 0)


def check(error: Any) -> None:
    """Raises a bridge_error, if there is one, and releases it."""
    if error:
        code = common().oph_code_name(error.contents.code).decode()
        message = error.contents.message.decode(errors="replace")
        common().oph_bridge_error_release(error)
        raise error_for(code, message)


# ---- Plugins ----


@dataclass(frozen=True, eq=False)
class Plugin:
    """A plugin in one of the bridges' hosts."""

    address: int  # of its bridge_plugin
    path: str
    domain: str
    domain_version: int
    schemas: tuple[Schema, ...]  # every version of each op, in the order of bridge_plugin.ops
    worker: WorkerOptions | None
    host_number: int = 0

    def find(self, full_name: str) -> Schema | None:
        """The newest form of an op."""
        forms = [schema for schema in self.schemas if schema.full_name == full_name]
        return max(forms, key=lambda schema: schema.since, default=None)

    def version_of(self, domain: str) -> int:
        """The newest that it serves, or zero."""
        versions = [schema.since for schema in self.schemas if schema.domain == domain]
        return self.domain_version if domain == self.domain else max(versions, default=0)

    def info_of(self, schema: Schema) -> int:
        """The address of an op's oph_op_info."""
        return int(_Plugin.from_address(self.address).info.contents.ops[self.schemas.index(schema)])

    @property
    def newest(self) -> list[Schema]:
        return [schema for schema in self.schemas if self.find(schema.full_name) is schema]


_plugins: dict[int, Plugin] = {}


def loaded_plugins() -> list[Plugin]:
    """Those of the first host."""
    return [plugin for plugin in list(_plugins.values()) if not plugin.host_number]


def _find_installed(domain: bytes, error: Any) -> bytes:
    """The path of a plugin that pip has installed, if `error` says that no folder has one.

    The bridges' host does not ask Python itself, since a framework may call it under locks that
    must not wait for the GIL.
    """
    if common().oph_code_name(error.contents.code) != b"not found":
        return b""
    import _ophost_plugins

    return _ophost_plugins.find(domain)


def load_plugin(plugin: PathLike, worker: WorkerOptions | None = None) -> Plugin:
    """Loads a plugin, by domain or by path, for good. Loading it again gives the same object."""
    name = encode_plugin(plugin)
    loaded = POINTER(_Plugin)()
    options = _options_of(worker)
    error = common().oph_bridge_load_plugin(name, options, ctypes.byref(loaded))
    if error and (installed := _find_installed(name, error)):
        common().oph_bridge_error_release(error)
        error = common().oph_bridge_load_plugin(installed, options, ctypes.byref(loaded))
    check(error)
    return _describe(loaded.contents, worker)


def load_together(requests: Sequence[tuple[bytes, WorkerOptions | None]]) -> list[Plugin]:
    """Loads plugins into the earliest host that has no other build of any of them."""
    count = len(requests)
    given = (_Request * count)(*(_Request(name, _options_of(worker)) for name, worker in requests))
    loaded = (POINTER(_Plugin) * count)()
    check(common().oph_bridge_load_together(given, count, loaded))
    return [_describe(loaded[i].contents, worker) for i, (_, worker) in enumerate(requests)]


def _options_of(worker: WorkerOptions | None) -> Any:
    if not (prepared := prepare_worker(worker)):
        return None
    size, (limit, folder) = ctypes.sizeof(_WorkerOptions), prepared
    return ctypes.pointer(_WorkerOptions(size, limit, 0, folder or None))


def _describe(loaded: Any, worker: WorkerOptions | None) -> Plugin:
    address, number = ctypes.addressof(loaded), loaded.host_number
    if address not in _plugins:
        info = loaded.info.contents
        fields = host(number).load_plugin(info.path, prepare_worker(worker)).describe()
        schemas = tuple(map(Schema.read, fields["ops"]))
        found = os.fsdecode(info.path), fields["domain"], info.domain_version
        _plugins.setdefault(address, Plugin(address, *found, schemas, worker, number))
    known = _plugins[address]
    if not satisfies(known.worker, worker):
        raise error_for("already exists", f"{known.path} is already isolated with {known.worker}")
    return known


def reset_states() -> None:
    """Gives each isolated op a new state, in all frameworks, as it needs after losing its own."""
    common().oph_bridge_reset_states()


# ---- Handles ----


def find_handle(id: int) -> Handle:
    """The handle behind a live id."""
    address = c_void_p()
    check(common().oph_bridge_find_handle(id, ctypes.byref(address)))
    handle: Handle = host().adopt_value(address.value or 0)
    return handle


def copy_id(id: int) -> int:
    """Another id of the same resource, which the caller ends."""
    made = c_int64()
    check(common().oph_bridge_copy_id(id, ctypes.byref(made)))
    return made.value


def refuse_foreign_handle(value: Any, argument: Argument, what: str, framework: str) -> None:
    """For a framework whose ids are int64 scalars."""
    if isinstance(value, _native.Handle):
        raise ArgumentError(f"{what} is a handle of ophost's own; load the resource in {framework}")
    if argument.resource and str(getattr(value, "dtype", "")) == "uint32" and value.shape == (2,):
        raise ArgumentError(
            f"{what} is a handle of JAX's; once JAX has finished with it, pass "
            'numpy.asarray(handle).view("int64").item()'
        )


def release(handle: Any) -> bool:
    """Ends a handle's id, given as a number or a scalar tensor, and says whether it was live."""
    try:
        number = operator.index(handle)
    except TypeError:
        raise ArgumentError(f"a handle is an int64 scalar, not {handle!r}") from None
    return 0 < number < 2**63 and bool(common().oph_bridge_release_handle(number))


def release_all() -> None:
    """Ends every handle id, in all frameworks. Loading ops load again when they next run."""
    common().oph_bridge_release_all_handles()


def clear_container(container: str = "") -> None:
    """Forgets the shared resources in a container, and ends their ids, in all frameworks."""
    common().oph_bridge_clear_container(encode_container(container))


def ledger() -> Ledger:
    """The resources that are alive in all frameworks. An id counts as a handle."""
    fields, number = host().ledger(), 1
    while common().oph_bridge_host_at(number):
        fields = {key: fields[key] + more for key, more in host(number).ledger().items()}
        number += 1
    return read_ledger(fields)
