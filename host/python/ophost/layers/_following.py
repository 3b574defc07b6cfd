"""Follows the steps of uneven sequences through a node, and refuses one that may mix them."""

from collections.abc import Callable, Sequence

from .._graph.nodes import GRADIENT, Apply, Body, Source, Value, source_of
from .._graph.scanning import count_states
from .._runtime.ops import definition_of
from .._values.types import Shape
from ._layouts import PLAIN, Layout, Mixing, Use, require
from ._size_rules import SIZE_READERS, move_sizes
from ._step_rules import RULES

LayoutOf = Callable[[Value], Layout]


def follow(
    node: Apply,
    shapes: Sequence[Shape],
    layout_of: LayoutOf,
    names: tuple[str, str],
    in_sequence: bool = False,
) -> list[Layout]:
    """The layouts of a node's outputs, which have these `shapes`; or else it raises Mixing.

    `names` are those of the batch and time axes.
    """
    if not any(map(layout_of, node.uses)):
        return [PLAIN] * len(shapes)
    use = Use(node, [PLAIN if x is None else layout_of(x) for x in node.inputs], in_sequence)
    operation, is_standard = node.operation, _is_standard(node)
    has_sizes = any(each.sizes is not None for each in use.layouts)
    if has_sizes and not (is_standard and operation.name in SIZE_READERS):
        require(is_standard)
        return move_sizes(use)
    if operation[:2] == GRADIENT:
        return use.layouts[:-1]
    require(operation.callee is None)
    if node.bodies:
        require(operation.name == "Scan")
        return _follow_scan(use, layout_of, names)
    if not is_standard:
        return [_after_custom_op(use, shape, names) for shape in shapes]
    require(operation.name in RULES and not operation.domain)
    found = RULES[operation.name](use)
    if isinstance(found, Layout):
        return [found] * len(shapes)
    return [layout for layout, is_made in zip(found, operation.outputs, strict=False) if is_made]


def _is_standard(node: Apply) -> bool:
    """Whether it is in ONNX's domain, or comes with the plugin that serves that."""
    op = node.operation.op
    library = None if op is None else definition_of(op).library
    return not node.operation.domain or getattr(library, "domain", None) == ""


def _after_custom_op(use: Use, shape: Shape, names: tuple[str, str]) -> Layout:
    """It is trusted to treat each step by itself, unless its shapes show that it does not."""
    use.steps_only_in(*use.stepped)
    if shape is None:
        return use.layout
    if all(isinstance(size, int) for size in shape):
        return use.pooled()
    axes = use.layout.axes
    expected = dict(zip(axes, names[-len(axes) :], strict=True))
    require(max(axes) < len(shape))
    for axis, size in enumerate(shape):
        require(size in (expected[axis], None) if axis in axes else size not in names)
    return use.layout


def _shifted(layout: Layout, change: int) -> Layout:
    require(layout.sizes is None)
    return Layout(tuple(axis + change for axis in layout.axes if axis + change >= 0))


def _follow_scan(use: Use, outer: LayoutOf, names: tuple[str, str]) -> list[Layout]:
    body, count = use.node.bodies[0], count_states(use.node.operation)
    states, sequences = use.layouts[:count], use.layouts[count:]
    is_over_steps = any(0 in each.axes for each in sequences)
    if is_over_steps:
        # It must be a map over the batch, or over the steps of one sequence, and see no others.
        require(not count and not any(map(outer, body.captures)) and use.layout.axes[0] == 0)
        use.steps_only_in(*use.present)
    items = [_shifted(each, -1) for each in sequences]
    results = _follow_body(body, states + items, outer, names, use.in_sequence or is_over_steps)
    stacks = [_shifted(each, 1) for each in results[count:]]
    if is_over_steps:
        require(all(len(each.axes) == len(items[0].axes) for each in stacks))
        return [Layout((0, *each.axes)) for each in stacks]
    for before, after in zip(states, results, strict=False):
        require(after.axes == before.axes and after.sizes is None)
    return states + stacks


def _follow_body(
    body: Body, formals: list[Layout], outer: LayoutOf, names: tuple[str, str], in_sequence: bool
) -> list[Layout]:
    known: dict[Source, Layout] = dict(zip(map(source_of, body.formals), formals, strict=True))
    known |= {source_of(value): outer(value) for value in body.captures}
    used = (*(value for node in body.nodes for value in node.uses), *body.outputs)
    shapes = {source_of(value): value.shape for value in used}

    def layout_of(value: Value) -> Layout:
        return known[source_of(value)].within(value.shape)

    for node in body.nodes:
        if not isinstance(node, Apply):
            raise Mixing
        outputs = [(node, index) for index, is_made in enumerate(node.operation.outputs) if is_made]
        layouts = follow(node, list(map(shapes.get, outputs)), layout_of, names, in_sequence)
        known.update(zip(outputs, layouts, strict=True))
    return list(map(layout_of, body.outputs))
