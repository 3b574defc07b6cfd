"""Gives an op in TensorFlow the gradient that its plugin declares."""

from collections.abc import Callable, Sequence
from typing import Any

from ..._runtime.schema import Argument, Schema
from ..._values.errors import error_for
from ..common import Plugin
from ..gradients import Kind, ignored_gradient
from .api import tf
from .op import BridgedOp
from .values import encode, is_list, spread

FindOp = Callable[[Plugin, Schema], BridgedOp]


class GradientRule:
    def __init__(self, op: BridgedOp, find: FindOp) -> None:
        self.schema, self._op, self._find = op.schema, op, find

    def differentiate(self, node: Any, *output_gradients: Any) -> list[Any]:
        """The gradient function that TensorFlow calls, with a flat list each way."""
        schema = self.schema
        places = _split(node, "input", schema.inputs, range(len(node.inputs)))
        skipped = getattr(node, "skip_input_indices", None) or ()
        needed = {i for i, x in enumerate(node.inputs) if x.dtype.is_floating and i not in skipped}
        results: list[Any] = [None] * len(node.inputs)
        if not needed:
            return results
        if not schema.has_gradient:
            message = f"{schema.full_name} has no gradient"
            if forward := self._op.gradient_of:
                lacks = f"{forward.full_name} has no second or forward-mode derivative"
                raise error_for("unsupported", f"{lacks}, since {message}")
            raise error_for("unsupported", f"{message}; put tf.stop_gradient around its result")
        backward = self._find(self._op.gradient.plugin, self._op.gradient.schema)
        backward.gradient_of = schema
        targets = spread(
            backward.schema.outputs,
            [[] if index is None else places[index] for index in self._op.gradient.targets],
        )
        wanted = [
            place in needed or not (output.is_optional and not output.is_variadic)
            for at, place in enumerate(targets)
            for output in [backward.schema.output_at(at)]
        ]
        if needed.isdisjoint(targets):
            return results
        received = self._received(node, output_gradients)
        with tf.control_dependencies(self._refuse_what_would_be_lost(received)):
            inputs = self._backward_inputs(node, received)
            values, files = self._backward_attributes(node), self._files_of(node)
            outputs, _ = backward.apply(inputs, values, wanted, files=files)
        for place, gradient in zip(targets, outputs, strict=True):
            if place in needed:
                results[place] = gradient
        return results

    def _received(self, node: Any, output_gradients: Sequence[Any]) -> list[list[Any]]:
        received = _split(node, "output", self.schema.outputs, output_gradients)
        # A tape gives zeros, as if the output were in use. Only the gradient op uses it.
        if self._op.kept_outputs and not self._op.gradient.schema.gradient:
            for index in _items_of(node, "hidden_outputs"):
                received[index] = [None]
        return received

    def _refuse_what_would_be_lost(self, received: list[list[Any]]) -> list[Any]:
        """Checks as the gradient is computed, since an output that is not used may get zeros."""
        return [
            tf.debugging.assert_equal(
                tf.convert_to_tensor(item),
                tf.zeros([], item.dtype),
                ignored_gradient(self.schema, self._op.gradient, index),
            )
            for index in self._op.gradient.ignored_outputs
            for item in received[index]
            if item is not None and item.dtype.is_floating
        ]

    def _backward_inputs(self, node: Any, received: list[list[Any]]) -> list[Any]:
        schema, gradient = self.schema, self._op.gradient
        forward = {
            Kind.INPUT: _split(node, "input", schema.inputs, node.inputs),
            Kind.OUTPUT: _split(node, "output", schema.outputs, node.outputs),
            Kind.OUTPUT_GRADIENT: received,
        }
        groups = []
        for argument, source in zip(gradient.schema.inputs, gradient.sources, strict=True):
            items = forward[source.kind][source.argument] if source else []
            if source and source.kind == Kind.OUTPUT_GRADIENT:
                items = _densify(items, forward[Kind.OUTPUT][source.argument], argument)
            groups.append(items)
        inputs = spread(gradient.schema.inputs, groups)
        while inputs and inputs[-1] is None:
            inputs.pop()
        return inputs

    def _backward_attributes(self, node: Any) -> dict[str, tuple[Any, ...]]:
        values = {}
        for index, item in enumerate(self.schema.attributes):
            if item.name in self._op.gradient.attributes:
                given = _items_of(node, self._op.attribute_names[item.name])
                if given or index in _items_of(node, "empty_lists"):
                    values[item.name] = given
                elif item.default is not None:
                    values[item.name] = encode(self.schema, item, item.default)
        return values

    def _files_of(self, node: Any) -> dict[str, Any]:
        """The gradient op reads the files that the node does, which may be a SavedModel's."""
        indices = _items_of(node, "file_attributes") if self._op.paths else ()
        first = sum(map(len, _split(node, "input", self.schema.inputs, node.inputs)))
        names = (self.schema.attributes[index].name for index in indices)
        return dict(zip(names, node.inputs[first:], strict=False))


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
