"""Finds what a layer holds, also through containers, closures and functions of placeholders."""

import contextlib
import dis
import functools
import inspect
from collections.abc import Iterable, Iterator
from typing import Any

from .._graph.nodes import Apply, Deferred, Node, node_of, walk
from .._graph.symbols import Parameter, Symbol
from .._runtime.ops import Op


class Holder:
    """An object that says itself what it holds."""

    def _contents(self) -> Iterable[tuple[str, Any]]:
        raise NotImplementedError


def search(root: Any) -> Iterator[tuple[str, Any]]:
    """`root` and all that it holds, depth first, each once and with its path."""
    seen: dict[int, Any] = {}
    waiting = [("", root)]
    while waiting:
        path, item = waiting.pop()
        if id(item) not in seen:
            seen[id(item)] = item
            yield path, item
            parts = [(".".join(filter(None, (path, name))), part) for name, part in parts_of(item)]
            waiting += reversed(parts)


def parts_of(item: Any) -> Iterable[tuple[str, Any]]:
    """What an object holds that could be, or hold, a layer or a parameter."""
    if isinstance(item, Holder):
        return item._contents()
    if isinstance(item, dict):
        return ((str(key), value) for key, value in item.items())
    if isinstance(item, list | tuple):
        return ((str(position), value) for position, value in enumerate(item))
    if isinstance(item, functools.partial):
        return [("", item.func), *parts_of(item.args), *item.keywords.items()]
    if isinstance(item, Symbol) and node_of(item).is_open:
        return parts_of(_held_by(walk([node_of(item)])))
    if inspect.ismethod(item):
        return [("", item.__self__)]
    if inspect.isfunction(item):
        return _named_by(item).items()
    return ()


def _held_by(nodes: Iterable[Node]) -> list[Any]:
    held: list[Any] = []
    for node in nodes:
        held += (symbol for symbol in node.uses if isinstance(symbol, Parameter))
        if isinstance(node, Deferred):
            held.append(node.function)
        elif isinstance(node, Apply):
            held += (part for body in node.bodies for part in _held_by(body.nodes))
    return held


def _named_by(function: Any) -> dict[str, Any]:
    """A function's defaults, what it closes over, and the globals that may lead it to a layer."""
    names = function.__globals__
    codes = [function.__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
    found = {
        name: names[name]
        for code in codes
        for name in (
            each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"
        )
        if _may_lead_to_layer(names.get(name), names)
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable has no value yet
            found[name] = cell.cell_contents
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
    return found | dict(reversed(list(defaults))) | (function.__kwdefaults__ or {})


def _may_lead_to_layer(value: Any, module: dict[str, Any]) -> bool:
    """The functions of other modules are passed over, or a search would walk whole libraries."""
    if inspect.isfunction(value):
        return value.__globals__ is module
    return isinstance(value, Holder | Symbol | Op | dict | list | tuple | functools.partial)
