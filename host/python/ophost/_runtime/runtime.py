"""What lies behind an ophost.Host: the extension's host, and who keeps each plugin loaded in it."""

import contextlib
import functools
import gc
import os
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from .. import _native
from .._values.checks import check_device_name
from .._values.errors import error_for
from .._values.locks import Locked
from .._values.paths import PathLike, encode_plugin
from .resources import Ledger, read_ledger
from .workers import WorkerOptions, prepare_worker, satisfies


class Plugin:
    """A generation of a plugin. It stays while sessions use it, and for good if it is `kept`."""

    def __init__(self, native: _native.Library, kept: bool, worker: WorkerOptions | None) -> None:
        self.native = native
        self.kept = kept
        self.worker = worker  # None in this process
        self.is_registered = True
        self.sessions = 0
        # Of the direct calls of its ops that have a state, which lasts as long as the plugin.
        self.stateful_plans: dict[Hashable, _native.Plan] = {}
        self._followers: list[weakref.WeakMethod[Callable[[Plugin | None], None]]] = []

    def follow(self, method: "Callable[[Plugin | None], None]") -> None:
        """While its object lives, `method` is given the next generation, or None at the end."""
        self._followers = [
            *(each for each in self._followers if each()),
            weakref.WeakMethod(method),
        ]

    @property
    def followers(self) -> list[Any]:
        """The methods that were given to `follow`."""
        return [method for each in self._followers if (method := each())]

    @functools.cached_property
    def domains(self) -> set[str]:
        return {op["domain"] for op in self.native.describe()["ops"]}

    @property
    def is_used(self) -> bool:
        return bool(self.sessions or self.followers)

    def retire(self, successor: "Plugin | None") -> None:
        self.stateful_plans.clear()
        followers, self._followers = self.followers, []
        for method in followers:
            method(successor)


class Cache(Protocol):
    """Whatever keeps sessions between direct calls."""

    def forget(self) -> None: ...


class HostOptions(NamedTuple):
    threads: int = 0
    plugin_path: bytes = b""
    reload: bool = False
    search: bool = True


live_runtimes: "weakref.WeakSet[Runtime]" = weakref.WeakSet()


class Runtime(Locked):
    """While its lock is held, the name of each op keeps its meaning.

    A plugin may be loaded both in this process and in a worker. Only one of the two is registered
    at a time, so whoever makes a session first has the right one take the other's place.
    """

    def __init__(self, options: HostOptions) -> None:
        super().__init__()
        self.options = options
        self.native = _native.Host(*options)
        # The registered Python ops, by the names of their libraries.
        self.python_ops: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._plugins: dict[int, Plugin] = {}  # by the identity of the native library
        self._caches: weakref.WeakSet[Cache] = weakref.WeakSet()
        live_runtimes.add(self)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """The default one stays that. Any other comes back as a new one with its options."""
        return "default_runtime" if self is default_runtime else (Runtime, (self.options,))

    def find_device(self, device: str) -> str:
        """The full name of a device, as "cuda:0" for "cuda". The error lists those there are."""
        with self.lock:
            index = self.native.find_device(check_device_name(device))[1]
        kind = device.partition(":")[0]
        return kind if kind == "cpu" else f"{kind}:{index}"

    def ledger(self) -> Ledger:
        return read_ledger(self.native.ledger())

    def add_cache(self, cache: Cache) -> None:
        self._caches.add(cache)

    def forget_calls(self) -> None:
        for cache in list(self._caches):
            cache.forget()
        for plugin in self.plugins:
            plugin.stateful_plans.clear()

    # ---- Plugins ----

    @property
    def plugins(self) -> list[Plugin]:
        return list(self._plugins.values())

    @property
    def has_workers(self) -> bool:
        return any(plugin.worker for plugin in self.plugins)

    def load(self, plugin: PathLike, worker: WorkerOptions | None) -> Plugin:
        """For good, or until it is unloaded."""
        with self.lock:
            loaded = self._load(plugin, worker)
            loaded.kept = True
            return loaded

    def unload(self, plugin: Plugin) -> None:
        with self.lock:
            self._plugins.pop(plugin.native.identity, None)
            self.native.unload_plugin(plugin.native)
            plugin.retire(None)
            self._register_unrivalled()

    def borrow(self, plugins: Iterable[tuple[PathLike, WorkerOptions | None]]) -> list[Plugin]:
        """Loads all of a session's plugins, or none."""
        borrowed: list[Plugin] = []
        with self.lock:
            try:
                for plugin, worker in plugins:
                    borrowed.append(self._load(plugin, worker))
                    borrowed[-1].sessions += 1
            except BaseException:
                self.give_back(borrowed)
                raise
        return borrowed

    def borrow_found(self, native: _native.Library) -> Plugin:
        """A plugin that a session uses. One that the host found by itself is kept."""
        with self.lock:
            plugin = self._track(native, kept=True)
            plugin.sessions += 1
            return plugin

    def borrow_again(self, borrowed: list[Plugin]) -> list[Plugin]:
        """What one session has borrowed, for another."""
        with self.lock:
            for plugin in borrowed:
                plugin.sessions += 1
            return list(borrowed)

    def give_back(self, borrowed: list[Plugin]) -> None:
        with self.lock:
            while borrowed:
                plugin = borrowed.pop()
                plugin.sessions -= 1
                if not plugin.sessions and not plugin.kept:
                    self.unload(plugin)

    def _load(self, plugin: PathLike, worker: WorkerOptions | None) -> Plugin:
        name = encode_plugin(plugin)
        self.prefer(is_isolated=worker is not None)
        if worker or self.has_workers:
            serving = self.find_serving(os.fsdecode(name))
            if serving and all(bool(each.worker) != bool(worker) for each in serving):
                name = os.fsencode(serving[0].native.path)
        make_room = functools.partial(self._make_room, worker is not None)
        try:
            native = self.native.load_plugin(name, prepare_worker(worker), make_room)
        finally:
            self._register_unrivalled()
        loaded = self._track(native, worker=worker)
        if satisfies(loaded.worker, worker):
            return loaded
        path = native.path
        if not self._make_room(True, native):
            message = f"{path} is already isolated with {loaded.worker}"
            raise error_for("already exists", f"{message}; unload it first, or use another host")
        del loaded, native  # or the new one would join their worker
        return self._load(path, worker)

    def _track(
        self, native: _native.Library, kept: bool = False, worker: WorkerOptions | None = None
    ) -> Plugin:
        """Notes a plugin that the host has now, perhaps in place of an older generation."""
        if native.identity in self._plugins:
            return self._plugins[native.identity]
        plugin = self._plugins[native.identity] = Plugin(native, kept, worker)
        for old in self.plugins:
            is_same_way = bool(old.worker) == bool(worker)
            if old is not plugin and is_same_way and old.native.path == native.path:
                del self._plugins[old.native.identity]
                plugin.kept |= old.kept
                old.retire(plugin)
        return plugin

    def _make_room(self, is_isolated: bool, native: _native.Library) -> bool:
        """Unloads a plugin that clashes with a new one, if nothing refers to it any more. If just
        one of them is isolated, both can stay."""
        if native.is_isolated != is_isolated and os.path.isabs(native.path):
            self._unregister(self._track(native, kept=True))
            return True
        rival = self._plugins.get(native.identity)
        if rival and rival.is_used:
            gc.collect()
        if rival is None or rival.is_used:
            return False
        self.unload(rival)
        return True

    # ---- A plugin that is loaded in both ways. Hold the lock until the session is made. ----

    def find_serving(self, domain: str) -> list[Plugin]:
        domain = "" if domain in ("std", "ai.onnx") else domain
        return [each for each in self.plugins if each.is_registered and domain in each.domains]

    def register(self, plugin: Plugin) -> None:
        """Makes the names of its ops mean that plugin's."""
        while not plugin.is_registered and plugin.native.identity in self._plugins:
            if rival := self._try_register(plugin):
                self._unregister(self._track(rival, kept=True))

    def prefer(self, is_isolated: bool) -> None:
        for plugin in self.plugins:
            if bool(plugin.worker) == is_isolated:
                self.register(plugin)

    @contextlib.contextmanager
    def hiding_borrowed_workers(self) -> Iterator[None]:
        """What one session has isolated is not the plugin that another finds for its domain."""
        for plugin in self.plugins:
            if plugin.worker and not plugin.kept:
                self._unregister(plugin)
        try:
            yield
        finally:
            self._register_unrivalled()

    def _unregister(self, plugin: Plugin) -> None:
        self.native.unload_plugin(plugin.native)
        plugin.is_registered = False

    def _try_register(self, plugin: Plugin) -> _native.Library | None:
        """Gives the library that is in its way, if there is one."""
        rival = self.native.restore_plugin(plugin.native)
        plugin.is_registered = rival is None
        return rival

    def _register_unrivalled(self) -> None:
        for plugin in self.plugins:
            if not plugin.is_registered:
                self._try_register(plugin)


default_runtime = Runtime(HostOptions())
