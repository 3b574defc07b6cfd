"""Gives an op in TensorFlow the gradient that its plugin declares."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .._runtime.schema import Argument, Schema
from .._values.errors import Error, error_for
from .common import Plugin
from .gradients import Gradient, find_gradient
from .tensorflow_api import (
    tf,
)
from .tensorflow_values import (
    encode,
    is_list,
    spread,
)

if TYPE_CHECKING:
    from .tensorflow_op import BridgedOp

FindOp = Callable[[Plugin, Schema], "BridgedOp"]


class GradientRule:
    def __init__(self, plugin: Plugin, op: "BridgedOp", find: FindOp) -> None:
        self.schema = op.schema
        self._plugin, self._op, self._find = plugin, op, find

    @functools.cached_property
    def _gradient(self) -> Gradient:
        return find_gradient(self._plugin, self.schema)

    @functools.cached_property
    def kept_outputs(self) -> set[int]:
        """The optional outputs that are computed for the gradient, even if nobody asks for them."""
        outputs = self.schema.outputs
        optional = {i for i, y in enumerate(outputs) if y.is_optional and not y.is_variadic}
        try:
            sources = self._gradient.sources if optional else ()
        except Error:
            return set()  # it is raised again if a gradient is ever wanted
        return optional & {source.index for source in sources if source and source.kind == "output"}

    def differentiate(self, node: Any, *output_gradients: Any) -> list[Any]:
        """The gradient function that TensorFlow calls, with a flat list each way."""
        schema = self.schema
        places = _split(node, "input", schema.inputs, range(len(node.inputs)))
        skipped = getattr(node, "skip_input_indices", None) or ()
        needed = {i for i, x in enumerate(node.inputs) if x.dtype.is_floating and i not in skipped}
        results: list[Any] = [None] * len(node.inputs)
        if not needed:
            return results
        if not schema.gradient:
            message = f"{schema.full_name} has no gradient"
            raise error_for("unsupported", f"{message}; put tf.stop_gradient around its result")
        backward = self._find(self._gradient.plugin, self._gradient.schema)
        targets = spread(
            backward.schema.outputs,
            [[] if index is None else places[index] for index in self._gradient.targets],
        )
        wanted = [
            place in needed or not (output.is_optional and not output.is_variadic)
            for at, place in enumerate(targets)
            for output in [backward.schema.output_at(at)]
        ]
        if needed.isdisjoint(targets):
            return results
        inputs = self._backward_inputs(node, output_gradients)
        outputs, _ = backward.apply(inputs, self._backward_attributes(node), wanted)
        for place, gradient in zip(targets, outputs, strict=True):
            if place in needed:
                results[place] = gradient
        return results

    def _backward_inputs(self, node: Any, output_gradients: Sequence[Any]) -> list[Any]:
        schema, gradient = self.schema, self._gradient
        forward = {
            "input": _split(node, "input", schema.inputs, node.inputs),
            "output": _split(node, "output", schema.outputs, node.outputs),
            "gradient": _split(node, "output", schema.outputs, output_gradients),
        }
        for index in _items_of(node, "hidden_outputs") if self.kept_outputs else ():
            forward["gradient"][index] = [None]  # a tape gives zeros, as if the output were in use
        groups = []
        for argument, source in zip(gradient.schema.inputs, gradient.sources, strict=True):
            items = forward[source.kind][source.index] if source else []
            if source and source.kind == "gradient":
                items = _densify(items, forward["output"][source.index], argument)
            groups.append(items)
        inputs = spread(gradient.schema.inputs, groups)
        while inputs and inputs[-1] is None:
            inputs.pop()
        return inputs

    def _backward_attributes(self, node: Any) -> dict[str, tuple[Any, ...]]:
        values = {}
        for index, item in enumerate(self.schema.attributes):
            if item.name in self._gradient.attributes:
                given = _items_of(node, self._op.attribute_names[item.name])
                if given or index in _items_of(node, "empty_lists"):
                    values[item.name] = given
                elif item.default is not None:
                    values[item.name] = encode(self._op.original, item, item.default)
        return values


def _split(node: Any, side: str, arguments: Sequence[Argument], flat: Any) -> list[list[Any]]:
    """Deals a node's inputs or outputs out into one list per argument."""
    items, groups = list(flat), []
    for index, argument in enumerate(arguments):
        count = len(node.get_attr(f"{side}{index}_type")) if is_list(argument) else 1
        groups.append(items[:count])
        del items[:count]
    return groups


def _densify(gradients: list[Any], outputs: list[Any], argument: Argument) -> list[Any]:
    """TensorFlow's gradient of an output may be IndexedSlices, or None for zeros."""
    if argument.is_optional and all(gradient is None for gradient in gradients):
        return []
    return [
        tf.zeros_like(output) if gradient is None else tf.convert_to_tensor(gradient)
        for gradient, output in zip(gradients, outputs, strict=True)
    ]


def _items_of(node: Any, name: str) -> tuple[Any, ...]:
    try:
        return tuple(node.get_attr(name))
    except KeyError:
        return ()  # a tape records only the attributes that were passed
