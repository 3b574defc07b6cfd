"""Hosts, as users see them."""

import weakref
from collections.abc import Iterable
from typing import Any

from .._values.checks import count_option
from .._values.copying import Shared
from .._values.errors import ArgumentError
from .._values.paths import PathLike, as_paths, encode_container, encode_path
from .library import OpLibrary, is_loaded, open_library
from .resources import Ledger
from .runtime import HostOptions, Runtime, default_runtime
from .workers import Isolated, worker_for

_hosts: "weakref.WeakValueDictionary[Runtime, Host]" = weakref.WeakValueDictionary()


class Host(Shared):
    """A set of plugins, containers and threads. Handles and symbols belong to one host.

    `threads` is the default for its sessions; None means one per processor. `plugin_path` lists
    folders to search for a domain's plugin. With `reload`, a plugin whose file has changed can be
    loaded again. Without `search`, a model gets only the plugins that were loaded by name.
    """

    _std: OpLibrary | None = None

    def __init__(
        self,
        *,
        threads: int | None = None,
        plugin_path: PathLike | Iterable[PathLike] = (),
        reload: bool = False,
        search: bool = True,
    ) -> None:
        folders = b":".join(encode_path(folder, "plugin_path") for folder in as_paths(plugin_path))
        options = HostOptions(count_option("threads", threads), folders, reload, search)
        self._runtime = Runtime(options)
        _hosts[self._runtime] = self

    def load_op_library(self, plugin: PathLike, *, isolated: Isolated = False) -> OpLibrary:
        """Loads a plugin, by domain or by path, and gives its ops as functions.

        With `isolated`, they run in a worker process, whose crash is only an error.
        """
        return open_library(self._runtime, plugin, worker_for(isolated))

    def clear_container(self, container: str = "") -> None:
        """Forgets the shared resources in a container. Handles and runs keep theirs."""
        self._runtime.native.clear_container(encode_container(container))

    def ledger(self) -> Ledger:
        """The resources that are alive, and who holds each."""
        return self._runtime.ledger()

    def forget_calls(self) -> None:
        """Drops the sessions that direct calls keep, with their buffers and kernel states."""
        self._runtime.forget_calls()

    def trim_devices(self) -> None:
        """Gives back the device memory that is kept for later use, for another library to have."""
        self._runtime.native.trim_devices()

    def __reduce__(self) -> tuple[Any, ...]:
        return host_over, (self._runtime,)


def runtime_of(host: Host) -> Runtime:
    return host._runtime


def host_over(runtime: Runtime) -> Host:
    """The one Host of a runtime. Ops keep only the runtime, so it may have to be made again."""
    with runtime.lock:
        host = _hosts.get(runtime)
        if host is None:
            host = _hosts[runtime] = Host.__new__(Host)
            host._runtime = runtime
        return host


def standard_ops(host: Host) -> OpLibrary:
    std = host._std
    if std is None or not is_loaded(std):
        runtime = host._runtime
        with runtime.lock:
            serving = runtime.find_serving("std") if runtime.has_workers else []
            worker = next((plugin.worker for plugin in serving if plugin.kept), None)
            std = host._std = open_library(runtime, "std", worker)
    return std


_default = host_over(default_runtime)


def default_host() -> Host:
    """The host that everything uses unless it is given another."""
    return _default


def host_or_default(host: Host | None) -> Host:
    if host is not None and not isinstance(host, Host):
        raise ArgumentError(f"host must be an ophost.Host, not {host!r}")
    return host or _default


def load_op_library(plugin: PathLike, *, isolated: Isolated = False) -> OpLibrary:
    """Loads a plugin, by domain or by path, in the default host. Gives its ops as functions.

    With `isolated`, they run in a worker process, whose crash is only an error.
    """
    return _default.load_op_library(plugin, isolated=isolated)


def clear_container(container: str = "") -> None:
    """Forgets the shared resources in a container of the default host."""
    _default.clear_container(container)


def ledger() -> Ledger:
    """The resources that are alive in the default host, and who holds each."""
    return _default.ledger()
