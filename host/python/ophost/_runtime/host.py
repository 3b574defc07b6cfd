"""Hosts, and who keeps each plugin loaded in one."""

import gc
import os
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .. import _native
from .._values.checks import check_device_name, count_option
from .._values.copying import Shared
from .._values.errors import ArgumentError, Error
from .._values.paths import PathLike, as_paths, encode_container, encode_path, encode_plugin
from .resources import Ledger, read_ledger

if TYPE_CHECKING:
    from ..layers._calls import Calls
    from .library import Op, OpLibrary
    from .python_ops import PythonOp


live_hosts: "weakref.WeakSet[Host]" = weakref.WeakSet()


@dataclass
class Plugin:
    """A loaded plugin. It stays while sessions use it, and for good once it is `kept`."""

    native: _native.Library
    kept: bool = False
    sessions: int = 0
    libraries: "weakref.WeakSet[OpLibrary]" = field(default_factory=weakref.WeakSet)


@dataclass(eq=False)
class HostCopy:
    """A constant in a host's memory. Sessions that hold the same one also share its packed form."""

    value: _native.Value


class Host(Shared):
    """A set of plugins, containers and threads. Handles and symbols belong to one host.

    `threads` is the default for its sessions; None means one per processor. `plugin_path` lists
    folders to search for a domain's plugin. With `reload`, a plugin whose file has changed can be
    loaded again. Without `search`, a model gets only the plugins that were loaded by name.
    """

    def __init__(
        self,
        *,
        threads: int | None = None,
        plugin_path: PathLike | Iterable[PathLike] = (),
        reload: bool = False,
        search: bool = True,
    ) -> None:
        folders = [encode_path(folder, "plugin_path") for folder in as_paths(plugin_path)]
        self._options = (count_option("threads", threads), b":".join(folders), reload, search)
        self._native = _native.Host(*self._options)
        # Reentrant, because the collector may run a finalizer that takes it at any time.
        self._lock = threading.RLock()
        self._plugins: dict[int, Plugin] = {}  # by the identity of the native library
        self._constants: weakref.WeakValueDictionary[object, HostCopy]
        self._constants = weakref.WeakValueDictionary()  # by the identity of their nodes
        self._python_ops: weakref.WeakValueDictionary[str, PythonOp] = weakref.WeakValueDictionary()
        self._callers: weakref.WeakSet[Op | Calls] = weakref.WeakSet()  # all that keep sessions
        self._std: OpLibrary | None = None
        live_hosts.add(self)

    def load_op_library(self, plugin: PathLike) -> "OpLibrary":
        """Loads a plugin, by domain or by path, and gives its ops as functions."""
        from .library import OpLibrary

        with self._lock:
            loaded = self._load(plugin)
            loaded.kept = True
            return next(iter(loaded.libraries), None) or OpLibrary(self, loaded)

    def clear_container(self, container: str = "") -> None:
        """Forgets the shared resources in a container. Handles and runs keep theirs."""
        self._native.clear_container(encode_container(container))

    def _find_device(self, device: str) -> str:
        """The full name of a device, as "cuda:0" for "cuda". The error lists those there are."""
        with self._lock:
            index = self._native.find_device(check_device_name(device))[1]
        kind = device.partition(":")[0]
        return kind if kind == "cpu" else f"{kind}:{index}"

    def ledger(self) -> Ledger:
        """The resources that are alive, and who holds each."""
        return read_ledger(self._native.ledger())

    def forget_calls(self) -> None:
        """Drops the sessions that direct calls keep, with their buffers and kernel states."""
        for caller in list(self._callers):
            caller._forget()

    @property
    def _standard_ops(self) -> "OpLibrary":
        if self._std is None or not self._std._is_loaded:
            self._std = self.load_op_library("std")
        return self._std

    def __reduce__(self) -> tuple[Any, ...]:
        """The default host stays that. Any other comes back as a new one with its options."""
        return (default_host, ()) if self is _default else (_empty_host, self._options)

    def _sibling(self) -> "Host":
        return _empty_host(*self._options)

    def _load(self, plugin: PathLike) -> Plugin:
        name = encode_plugin(plugin)
        try:
            native = self._native.load_plugin(name)
        except Error as error:
            if error.code != "already exists" or not self._make_room(name):
                raise
            native = self._native.load_plugin(name)
        return self._track(native)

    def _track(self, native: _native.Library, found: bool = False) -> Plugin:
        """Notes a plugin that the host has now, perhaps in place of an older generation.

        One that the host `found` by itself, for a model's domain, is kept.
        """
        if native.identity in self._plugins:
            return self._plugins[native.identity]
        plugin = self._plugins[native.identity] = Plugin(native, kept=found)
        for old in list(self._plugins.values()):
            if old is not plugin and old.native.path == native.path:
                del self._plugins[old.native.identity]
                plugin.kept |= old.kept
                for library in list(old.libraries):
                    library._adopt(plugin)
        return plugin

    def _make_room(self, name: bytes) -> bool:
        """Unloads the plugins that clash with a file, if nothing refers to them any more."""
        wanted = _op_keys(self._sibling()._native.load_plugin(name))
        rivals = [old for old in list(self._plugins.values()) if wanted & _op_keys(old.native)]
        if any(rival.libraries or rival.sessions for rival in rivals):
            gc.collect()
        if not rivals or any(rival.libraries or rival.sessions for rival in rivals):
            return False
        for rival in rivals:
            self._unload(rival)
        return True

    def _unload(self, plugin: Plugin) -> None:
        with self._lock:
            self._plugins.pop(plugin.native.identity, None)
            self._native.unload_plugin(plugin.native)
            for library in list(plugin.libraries):
                library._adopt(None)

    def _borrow(self, plugins: Iterable[PathLike]) -> list[Plugin]:
        """Loads all of a session's plugins, or none."""
        borrowed: list[Plugin] = []
        with self._lock:
            try:
                for plugin in plugins:
                    borrowed.append(self._load(plugin))
                    borrowed[-1].sessions += 1
            except BaseException:
                self._give_back(borrowed)
                raise
        return borrowed

    def _give_back(self, borrowed: list[Plugin]) -> None:
        with self._lock:
            while borrowed:
                plugin = borrowed.pop()
                plugin.sessions -= 1
                if not plugin.sessions and not plugin.kept:
                    self._unload(plugin)


def _empty_host(threads: int, folders: bytes, reload: bool, search: bool) -> Host:
    return Host(threads=threads, plugin_path=os.fsdecode(folders), reload=reload, search=search)


def _op_keys(library: _native.Library) -> set[tuple[str, str, int]]:
    return {(op["domain"], op["name"], op["since"]) for op in library.describe()["ops"]}


_default = Host()


def default_host() -> Host:
    """The host that everything uses unless it is given another."""
    return _default


def host_or_default(host: Host | None) -> Host:
    if host is not None and not isinstance(host, Host):
        raise ArgumentError(f"host must be an ophost.Host, not {host!r}")
    return host or _default


def load_op_library(plugin: PathLike) -> "OpLibrary":
    """Loads a plugin, by domain or by path, in the default host. Gives its ops as functions."""
    return _default.load_op_library(plugin)


def clear_container(container: str = "") -> None:
    """Forgets the shared resources in a container of the default host."""
    _default.clear_container(container)


def ledger() -> Ledger:
    """The resources that are alive in the default host, and who holds each."""
    return _default.ledger()
