"""Losses, and gradient descent."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from .._graph.gradients import grad
from .._graph.nodes import node_of, used_by, walk
from .._graph.symbols import Parameter, Symbol
from .._values.arrays import Array
from .._values.checks import as_list, check_number
from .._values.errors import ArgumentError
from .._values.types import merge_types
from ._base import Layer
from ._composed import Function, as_layer
from ._context import known_shape, std_for


def _squared_error(y: Symbol, target: Symbol) -> Any:
    if y.shape is not None and merge_types(y.type, target.type) is None:
        raise ArgumentError(f"squared_error: the output is {y.type}, but the target {target.type}")
    difference = y - target
    return std_for(y).reduce_mean(difference * difference, keepdims=0)


def _cross_entropy(logits: Symbol, labels: Symbol) -> Any:
    shape = known_shape(logits, 1, "cross_entropy", "logits of [..., classes]")
    is_integer = labels.type.element in ("int32", "int64")
    if not is_integer or merge_types(labels.type, labels.type._replace(shape=shape[:-1])) is None:
        raise ArgumentError(
            f"cross_entropy: the logits are {logits.type}, but the labels {labels.type}; "
            "it needs an int32 or int64 for each row of logits"
        )
    std = std_for(logits)
    picked = std.gather_elements(std.log_softmax(logits), std.unsqueeze(labels, [-1]), axis=-1)
    return -std.reduce_mean(picked, keepdims=0)


def squared_error(y: Any, target: Any) -> Any:
    """The mean of the squared differences."""
    return _layer_of(_squared_error)(y, target)


def cross_entropy(logits: Any, labels: Any) -> Any:
    """The mean of -log softmax(logits)[label], for logits of [..., classes] and labels of [...]."""
    return _layer_of(_cross_entropy)(logits, labels)


@functools.cache
def _layer_of(loss: Callable[..., Any]) -> Function:
    """As a global, it would count as part of each model that holds the loss, and move with it."""
    return Function(loss)


class Trainer:
    """Gradient descent on `loss(model(*inputs), target)`, or with no loss, on `model(*inputs)`.

    It trains every float parameter that the loss depends on, or else those of `parameters`.
    """

    def __init__(
        self,
        model: Any,
        loss: Callable[..., Any] | None = None,
        *,
        learning_rate: float = 0.01,
        parameters: Iterable[Parameter] | None = None,
    ) -> None:
        self.learning_rate = learning_rate
        self._objective = _Objective(as_layer(model), loss, parameters)

    def gradients(self, *batch: Any, lengths: Any = None) -> tuple[float, dict[Parameter, Array]]:
        """The loss on a batch (inputs, then the target), and its gradient by each parameter."""
        if any(isinstance(value, Symbol) for value in batch):
            raise ArgumentError("a Trainer takes arrays or lists; on symbols, use ophost.grad")
        loss, gradients = self._objective(*batch, lengths=lengths)
        return float(loss), gradients

    def step(self, *batch: Any, lengths: Any = None) -> float:
        """Moves each parameter against its gradient, and returns the loss from before that."""
        rate = check_number("learning_rate", self.learning_rate)
        loss, gradients = self.gradients(*batch, lengths=lengths)
        for parameter, gradient in gradients.items():
            value = parameter.value
            value -= rate * gradient
            parameter.assign(value)
        return loss


class _Objective(Layer):
    def __init__(
        self, model: Layer, loss: Callable[..., Any] | None, chosen: Iterable[Parameter] | None
    ) -> None:
        self.model = model
        self.loss = None if loss is None else as_layer(loss)
        self.chosen = None if chosen is None else as_list(chosen)
        if self.chosen == []:
            raise ArgumentError(
                "parameters is empty; a layer makes its own when it is first called"
            )
        for item in self.chosen or ():
            if not isinstance(item, Parameter):
                raise ArgumentError(f"parameters must be a list of Parameters, but has {item!r}")

    def forward(self, *batch: Any) -> Any:
        if self.loss is not None and len(batch) < 2:
            raise ArgumentError(
                "a Trainer with a loss takes the model's inputs, and then the target"
            )
        loss = (
            self.model(*batch)
            if self.loss is None
            else self.loss(self.model(*batch[:-1]), batch[-1])
        )
        if not isinstance(loss, Symbol):
            raise ArgumentError(f"a loss is one symbol, not {loss!r}")
        if loss.shape != ():
            loss = std_for(loss).reduce_sum(loss, keepdims=0)
        used = used_by(walk([node_of(loss)]))
        found = (x for x in used if isinstance(x, Parameter) and "float" in str(x.type.element))
        parameters = dict.fromkeys(found if self.chosen is None else self.chosen)
        if not parameters:
            raise ArgumentError(f"there is no parameter to train in {self.model!r}")
        return loss, grad(loss, {parameter: parameter for parameter in parameters})
