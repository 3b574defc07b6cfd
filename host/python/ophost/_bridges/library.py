"""A plugin's ops as functions, for the frameworks whose bridges give such a library."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from .._runtime.schema import Schema
from .._values.errors import error_for, suggest
from .._values.locks import Locked
from .common import Plugin

Function = Callable[..., Any]
_Library = TypeVar("_Library")


class Libraries(Locked, Generic[_Library]):
    """One framework's library for each plugin, made once under the lock."""

    def __init__(self, make: Callable[[Plugin], _Library]) -> None:
        super().__init__()
        self._make = make
        self._made: dict[int, _Library] = {}  # by the address of the plugin

    def of(self, plugin: Plugin) -> _Library:
        with self.lock:
            if plugin.address not in self._made:
                self._made[plugin.address] = self._make(plugin)
            return self._made[plugin.address]


class BridgedLibrary:
    def __init__(self, plugin: Plugin, make_function: Callable[[Schema], Function]) -> None:
        self.path, self.domain = plugin.path, plugin.domain
        self._functions: dict[str, Function] = {}  # by the op's full name
        # Where two domains have an op of one name, the plugin's own domain gets the function.
        for schema in sorted(plugin.newest, key=lambda schema: schema.domain != self.domain):
            function = self._functions[schema.full_name] = make_function(schema)
            function.__name__ = function.__qualname__ = schema.function_name
            vars(self).setdefault(schema.function_name, function)

    def __getattr__(self, name: str) -> Function:
        names = [function.__name__ for function in vars(self).get("_functions", {}).values()]
        raise AttributeError(f'the plugin has no op "{name}"{suggest(name, names)}')

    def _find(self, name: object) -> Function | None:
        return self._functions.get(str(name)) or self._functions.get(f"{self.domain}.{name}")

    def __contains__(self, name: object) -> bool:
        return self._find(name) is not None or name in self._functions.values()

    def __getitem__(self, name: str) -> Function:
        function = self._find(name)
        if function is None:
            hint = suggest(name, self._functions)
            raise error_for("not found", f'{self.path} has no op "{name}"{hint}')
        return function

    def __iter__(self) -> Iterator[Function]:
        return iter(self._functions.values())

    def __repr__(self) -> str:
        names = ", ".join(function.__name__ for function in self)
        return f"<{type(self).__module__}.{type(self).__name__} {self.path}: {names}>"
