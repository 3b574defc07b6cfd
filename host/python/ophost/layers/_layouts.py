"""Where the steps of uneven sequences lie in the inputs of a node."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _native
from .._graph.nodes import Apply, Constant, node_of
from .._values.arrays import Array
from .._values.types import Dim, Shape


@dataclass(frozen=True, eq=False)
class Layout:
    """What a value has to do with the steps. It is false if it has nothing."""

    axes: tuple[int, ...] = ()  # those that count steps: batch and time, or one axis alone
    sizes: Array | None = None  # if it holds the sizes of such axes, what is known of its elements

    def __bool__(self) -> bool:
        return bool(self.axes) or self.sizes is not None

    def within(self, shape: Shape) -> "Layout":
        """A custom op's result of unknown rank may since have been promised too few axes."""
        if shape is None or all(axis < len(shape) for axis in self.axes):
            return self
        require(all(isinstance(size, int) for size in shape))
        return PLAIN


PLAIN = Layout()
PACKED = Layout((0, 1))


class Mixing(Exception):
    """A node may mix sequences. Its argument, if it has one, is advice."""


def require(is_safe: object) -> None:
    if not is_safe:
        raise Mixing


class Use:
    """A node, and the layout of each of its inputs. One `in_sequence` is mapped over the batch."""

    def __init__(self, node: Apply, layouts: list[Layout], in_sequence: bool) -> None:
        self.node, self.layouts, self.in_sequence = node, layouts, in_sequence
        self.present = [position for position, x in enumerate(node.inputs) if x is not None]
        self.stepped = [position for position, layout in enumerate(layouts) if layout.axes]
        self.layout = layouts[self.stepped[0]] if self.stepped else PLAIN

    # ---- What the node is given ----

    def has(self, position: int) -> bool:
        return position in self.present

    def has_rank(self, position: int) -> bool:
        given = self.node.inputs[position]
        return given is not None and given.shape is not None

    def shape(self, position: int = 0) -> tuple[Dim, ...]:
        given = self.node.inputs[position]
        if given is None or given.shape is None:
            raise Mixing(f"promise the shape of {given!r} with set_shape")
        return given.shape

    def rank(self, position: int = 0) -> int:
        return len(self.shape(position))

    def attribute(self, name: str) -> Any:
        """Its value or its default; or None, also if the op has no such attribute."""
        for item in self.node.operation.settings:
            if item.name == name and item.kind == _native.ATTRIBUTE_STRING:
                return item.payload[0].decode(errors="replace")
            if item.name == name:
                numbers = np.frombuffer(item.payload, np.int64).tolist()
                return numbers[0] if item.kind == _native.ATTRIBUTE_INT else numbers
        schema = self.node.operation.schema
        declared = schema.attributes if schema else ()
        return next((item.default for item in declared if item.name == name), None)

    def is_constant(self, position: int) -> bool:
        given = self.node.inputs[position]
        return given is not None and isinstance(node_of(given), Constant)

    def constant(self, position: int) -> Array:
        given = self.node.inputs[position] if self.has(position) else None
        if given is None or not isinstance(source := node_of(given), Constant):
            raise Mixing(f"give it a constant in place of {given!r}")
        return source.array

    def numbers(self, position: int) -> list[Any]:
        return list(self.constant(position).ravel().tolist())

    # ---- What becomes of the steps ----

    def steps_only_in(self, *positions: int) -> None:
        """And there they lie alike."""
        require(self.stepped == list(positions))
        require(all(self.layouts[position].axes == self.layout.axes for position in positions))

    def along(self, axes: Iterable[int], removes: bool = False) -> Layout:
        """The node works along these axes of its first input, and perhaps removes them."""
        worked = {axis if axis >= 0 else axis + self.rank() for axis in axes}
        require(worked.isdisjoint(self.layout.axes))
        gone = worked if removes else ()
        return Layout(tuple(step - sum(axis < step for axis in gone) for step in self.layout.axes))

    def through(
        self, terms: Mapping[int, Sequence[Hashable]], result: Sequence[Hashable]
    ) -> Layout:
        """As in Einsum: the node treats each index of a label that reaches `result` by itself.

        `terms` has the labels of the axes of inputs, by position. The others must be plain.
        """
        require(set(self.stepped) <= terms.keys())
        steps = [terms[self.stepped[0]][axis] for axis in self.layout.axes]
        for position, labels in terms.items():
            found = [axis for axis, label in enumerate(labels) if label in steps]
            if position in self.stepped:
                own = [labels[axis] for axis in self.layouts[position].axes]
                require(own == steps and len(found) == len(steps))
            else:
                require(all(self.shape(position)[axis] == 1 for axis in found))
        require(all(result.count(label) == 1 for label in steps))
        return Layout(tuple(map(result.index, steps)))

    def pooled(self) -> Layout:
        """Of a result over all the real steps. Within one sequence there is no such thing."""
        require(not self.in_sequence)
        return PLAIN
