"""The nodes and imports of a binary ONNX model, read in place and only when asked for.

ONNX Runtime runs models that the host cannot read, and a library would copy all their weights.
"""

import functools
import mmap
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

Bytes: TypeAlias = bytes | mmap.mmap


class UnreadableError(Exception):
    """The bytes are no ONNX model."""


class _Message:
    """A protocol buffer. Its fields go by their numbers in onnx.proto."""

    def __init__(self, data: Bytes, start: int, end: int) -> None:
        self._data, self._start, self._end = data, start, end

    def _varint(self, at: int) -> tuple[int, int]:
        value = 0
        for shift, place in enumerate(range(at, min(at + 10, self._end))):
            value |= (self._data[place] & 0x7F) << 7 * shift
            if self._data[place] < 0x80:
                return value, place + 1
        raise UnreadableError

    @functools.cached_property
    def _fields(self) -> dict[int, list[tuple[int, int]]]:
        """Where the contents of each field lie."""
        fields: dict[int, list[tuple[int, int]]] = {}
        end = self._start
        while end < self._end:
            key, start = self._varint(end)
            if key & 7 == 0:
                end = self._varint(start)[1]
            elif key & 7 == 2:
                length, start = self._varint(start)
                end = start + length
            elif key & 7 in (1, 5):
                end = start + (8 if key & 7 == 1 else 4)
            else:
                raise UnreadableError
            fields.setdefault(key >> 3, []).append((start, end))
        if end > self._end:
            raise UnreadableError
        return fields

    def messages(self, number: int) -> list["_Message"]:
        return [_Message(self._data, *span) for span in self._fields.get(number, ())]

    def texts(self, number: int) -> list[str]:
        spans = self._fields.get(number, ())
        return [self._data[start:end].decode(errors="surrogateescape") for start, end in spans]

    def text(self, number: int) -> str:
        return "".join(self.texts(number)[-1:])

    def integer(self, number: int) -> int:
        return self._varint(self._fields[number][-1][0])[0] if number in self._fields else 0


class Graph(NamedTuple):
    """The main graph, a body or a function."""

    inputs: list[str]
    outputs: list[str]
    nodes: list["Node"]


class Node(NamedTuple):
    domain: str
    op: str
    overload: str
    inputs: list[str]
    outputs: list[str]
    bodies: list[Graph]
    may_share: bool  # it has a shared_name that is, or may be, other than ""


def _read_graph(graph: _Message) -> Graph:
    inputs, outputs = ([value.text(1) for value in graph.messages(field)] for field in (11, 12))
    return Graph(inputs, outputs, list(map(_read_node, graph.messages(1))))


def _read_node(node: _Message) -> Node:
    attributes = node.messages(5)
    bodies = [_read_graph(graph) for item in attributes for graph in item.messages(6)]
    may_share = any(a.text(1) == "shared_name" and (a.text(4) or a.text(21)) for a in attributes)
    names = node.text(7), node.text(4), node.text(8)
    return Node(*names, node.texts(1), node.texts(2), bodies, may_share)


class Outline:
    """Each of its members may raise UnreadableError."""

    def __init__(self, data: Bytes) -> None:
        self._model = _Message(data, 0, len(data))

    def versions(self, domain: str) -> set[int]:
        """Those that the model and its functions import."""
        imports = self._model.messages(8)
        imports += (item for function in self._model.messages(25) for item in function.messages(9))
        return {item.integer(2) for item in imports if item.text(1) == domain}

    @functools.cached_property
    def graph(self) -> Graph:
        graphs = self._model.messages(7)
        if len(graphs) != 1:
            raise UnreadableError
        return _read_graph(graphs[0])

    @functools.cached_property
    def functions(self) -> dict[tuple[str, str, str], Graph]:
        """By the domain, op and overload of the nodes that call them."""
        return {
            (item.text(10), item.text(1), item.text(13)): Graph(
                item.texts(4), item.texts(5), list(map(_read_node, item.messages(7)))
            )
            for item in self._model.messages(25)
        }

    def all_nodes(self) -> Iterator[Node]:
        waiting = [self.graph, *self.functions.values()]
        while waiting:
            for node in waiting.pop().nodes:
                waiting += node.bodies
                yield node
