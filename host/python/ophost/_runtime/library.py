"""The ops of one plugin."""

import os
import warnings
from collections.abc import Iterator
from typing import Any

from .._values.copying import Shared
from .._values.errors import ArgumentError, error_for, suggest
from .._values.paths import PathLike
from .ops import Definition, Op, definition_of, describe
from .runtime import Plugin, Runtime
from .schema import Schema
from .workers import WorkerOptions


class OpLibrary(Shared):
    """The ops of one plugin, as snake_case functions, or by their own names as `library[name]`."""

    def __init__(self, runtime: Runtime, plugin: Plugin) -> None:
        self._runtime = runtime
        self.path = plugin.native.path
        self._worker = plugin.worker
        self._ops: dict[str, Op] = {}
        self._adopt(plugin)

    def _adopt(self, plugin: Plugin | None) -> None:
        """Follows the plugin to a new generation, or to its end."""
        self._plugin = plugin
        for definition in map(definition_of, self):
            definition.update(None, definition.versions)
        if plugin is None:
            return
        plugin.follow(self._adopt)
        description = plugin.native.describe()
        self.domain: str = description["domain"]
        self.generation: int = description["generation"]
        if description["reload_warning"] and self.generation > 1:
            warnings.warn(f"{self.path}: {description['reload_warning']}", stacklevel=2)
        versions: dict[str, list[Schema]] = {}
        for schema in sorted(map(Schema.read, description["ops"]), key=lambda each: each.since):
            versions.setdefault(schema.full_name, []).append(schema)
        for op in self:
            if self.__dict__.get(op.__name__) is op:
                del self.__dict__[op.__name__]
        old, self._ops = self._ops, {}
        # Where two domains have an op of one name, the plugin's own domain gets the function.
        for name in sorted(versions, key=lambda name: versions[name][0].domain != self.domain):
            op = old.get(name) or Op(Definition(self._runtime, versions[name][-1], self))
            definition_of(op).update(plugin, versions[name])
            describe(op)
            self._ops[name] = op
            if not hasattr(type(self), op.__name__):
                self.__dict__.setdefault(op.__name__, op)

    def unload(self) -> None:
        """Takes the ops away. Open sessions and handles keep the code that they need."""
        if self._plugin:
            self._runtime.unload(self._plugin)

    def reload(self) -> "OpLibrary":
        """Loads the file again if it has changed. The host must have been made with `reload`."""
        if not self._runtime.options.reload:
            raise ArgumentError("to reload a plugin, load it in an ophost.Host(reload=True)")
        with self._runtime.lock:
            plugin = self._runtime.load(self.path, self._worker)
            if plugin is not self._plugin:
                self._adopt(plugin)
        return self

    def _find(self, name: object) -> Op | None:
        return self._ops.get(str(name)) or self._ops.get(f"{self.domain}.{name}")

    def __contains__(self, name: object) -> bool:
        return self._find(name) is not None

    def __getitem__(self, name: str) -> Op:
        op = self._find(name)
        if op is None:
            raise error_for(
                "not found", f'{self.path} has no op "{name}"{suggest(name, self._ops)}'
            )
        return op

    def __getattr__(self, name: str) -> Op:
        names = [op.__name__ for op in self.__dict__.get("_ops", {}).values()]
        raise AttributeError(f'the plugin has no op "{name}"{suggest(name, names)}')

    def __reduce__(self) -> tuple[Any, ...]:
        """By its path; or by its name if it is installed, since installations differ in place."""
        folder, file = os.path.split(self.path)
        is_installed = folder.endswith("/ophost/plugins")
        return open_library, (
            self._runtime,
            file.removesuffix(".so") if is_installed else self.path,
            self._worker,
        )

    def __iter__(self) -> Iterator[Op]:
        return iter(self._ops.values())

    def __repr__(self) -> str:
        place = f"{self.path}, isolated" if self._worker else self.path
        return f"<ophost.OpLibrary {place}: {', '.join(op.__name__ for op in self)}>"


def open_library(
    runtime: Runtime, plugin: PathLike, worker: WorkerOptions | None = None
) -> OpLibrary:
    """Loads a plugin, and gives the library that follows it already, or else a new one."""
    with runtime.lock:
        loaded = runtime.load(plugin, worker)
        libraries: list[OpLibrary] = [method.__self__ for method in loaded.followers]
        return libraries[0] if libraries else OpLibrary(runtime, loaded)


def is_loaded(library: OpLibrary) -> bool:
    return library._plugin is not None
