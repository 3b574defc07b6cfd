"""A model from a file, as the function that a node of another model calls."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .. import _native
from .._runtime.host import Host, runtime_of
from .._values.errors import ArgumentError
from .nodes import Apply, Node

CALLED_DOMAIN = "ophost.called"


@dataclass(frozen=True, eq=False)
class Callee:
    native: _native.Graph
    host: Host
    full_paths: dict[bytes, bytes]  # by each path as the model writes it

    def __reduce__(self) -> tuple[Any, ...]:
        return _parse, (self.native.serialize(), self.host, self.full_paths)


def _parse(data: bytes, host: Host, full_paths: dict[bytes, bytes]) -> Callee:
    return Callee(runtime_of(host).native.parse_graph(data, False, b""), host, full_paths)


class Callees:
    """The functions that one model gets for the models that it calls."""

    def __init__(self, graph: _native.Graph) -> None:
        self._graph = graph
        self._domain = CALLED_DOMAIN
        self._functions: dict[Callee, tuple[str, str]] = {}
        self.full_paths: dict[bytes, bytes] = {}  # of them all

    def expect(self, nodes: Iterable[Node]) -> None:
        """Chooses a domain that no callee of these nodes has, since it may call models itself."""
        for node in nodes:
            if not isinstance(node, Apply):
                continue
            callee = node.operation.callee
            while callee and self._domain in callee.native.imported_domains():
                self._domain += ".outer"
            self.expect(inner for body in node.bodies for inner in body.nodes)

    def function_for(self, callee: Callee, name: str) -> tuple[str, str]:
        """Its domain, and `name` or one like it."""
        if callee not in self._functions:
            domain = self._domain
            while (domain, name) in self._functions.values():
                name += "_"
            self._graph.add_function(domain, name, callee.native)
            self._functions[callee] = domain, name
            for path, full in callee.full_paths.items():
                self._redirect(path, full)
        return self._functions[callee]

    def _redirect(self, path: bytes, full: bytes) -> None:
        if path not in self.full_paths:
            self.full_paths[path] = full
            self._graph.redirect_path(path, full)
        elif self.full_paths[path] != full:
            names = map(os.fsdecode, (path, self.full_paths[path], full))
            raise ArgumentError('"{}" means both {} and {}; rename one of them'.format(*names))

    def check_folder(self, folder: bytes) -> None:
        """Their paths are saved as they are written, so each must name the same file from there."""
        for path, full in self.full_paths.items():
            there = os.path.join(folder, path)
            if os.path.realpath(there) != os.path.realpath(full):
                raise ArgumentError(
                    f'a model that this one calls names the file "{os.fsdecode(path)}", which is '
                    f"{os.fsdecode(full)}; save this one in the same folder as that model"
                )
