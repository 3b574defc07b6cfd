"""Losses, and gradient descent."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .._graph.gradients import grad
from .._graph.nodes import Apply, Node, Placement, Value, node_of, used_by, walk
from .._graph.placement import placement
from .._graph.symbols import Parameter, Symbol, hand_over
from .._values.arrays import Array, is_on_device
from .._values.checks import as_list, check_number
from .._values.context import holding
from .._values.errors import ArgumentError
from .._values.types import merge_types
from ._arguments import Argument
from ._base import Layer
from ._builder import Builder
from ._calls import Calls, Runnable
from ._composed import Function, as_layer
from ._context import as_tuple, known_shape, std_for
from ._parts import host_in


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
        runnable, arguments = self._prepare(batch, lengths)
        loss, gradients = runnable.run(arguments, runnable.trace.result[:2])
        if not any(is_on_device(each.value) for each in arguments):
            gradients = {parameter: np.asarray(each) for parameter, each in gradients.items()}
        return float(np.asarray(loss)), gradients

    def step(self, *batch: Any, lengths: Any = None) -> float:
        """Moves each parameter against its gradient, and returns the loss from before that.

        The new values are computed on the devices that read them, and stay there.
        """
        rate = check_number("learning_rate", self.learning_rate)
        if getattr(self.gradients, "__func__", None) is not Trainer.gradients:
            loss, gradients = self.gradients(*batch, lengths=lengths)  # which may clip them
            values = {p: (p.value - rate * g).astype(p.dtype) for p, g in gradients.items()}
        else:
            runnable, arguments = self._prepare(batch, lengths)
            self._objective.set_rate(rate)
            loss, values = runnable.run(arguments, runnable.trace.result[::2])
            loss = float(np.asarray(loss))
        for parameter, value in values.items():
            hand_over(parameter, value)
        return loss

    def _prepare(self, batch: tuple[Any, ...], lengths: Any) -> tuple[Runnable, list[Argument]]:
        if any(isinstance(value, Symbol) for value in (*batch, lengths)):
            raise ArgumentError("a Trainer takes arrays or lists; on symbols, use ophost.grad")
        runnable, arguments = self._objective(*batch, lengths=lengths)
        return runnable, arguments


class _Objective(Layer):
    """Gives the loss, its gradients, and the parameters' next values. One session has all three,
    so that a kernel's state is the same for `gradients` and `step`."""

    _rate: float | None = None  # what each of `_rates` holds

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
        result = self.model(*(batch if self.loss is None else batch[:-1]))
        with holding(placement, _beside(as_tuple(result))):
            loss = result if self.loss is None else self.loss(result, batch[-1])
        if not isinstance(loss, Symbol):
            raise ArgumentError(f"a loss is one symbol, not {loss!r}")
        if loss.shape != ():
            with holding(placement, _beside([loss])):
                loss = std_for(loss).reduce_sum(loss, keepdims=0)
        nodes = walk([node_of(loss)])
        used = used_by(nodes)
        found = (x for x in used if isinstance(x, Parameter) and "float" in str(x.type.element))
        parameters = dict.fromkeys(found if self.chosen is None else self.chosen)
        if not parameters:
            raise ArgumentError(f"there is no parameter to train in {self.model!r}")
        gradients = grad(loss, {parameter: parameter for parameter in parameters})
        places = dict(reversed(list(_readers(nodes))))
        values = {}
        for parameter, gradient in gradients.items():
            with holding(placement, _preferring(places.get(parameter))):
                values[parameter] = parameter - self._rate_like(parameter) * gradient
        return loss, gradients, values

    @functools.cached_property
    def _rates(self) -> dict[str | None, Parameter]:
        """By type. As an input, the rate would be uploaded in each step."""
        return {}

    def _rate_like(self, parameter: Parameter) -> Parameter:
        element = parameter.type.element
        if element not in self._rates:
            rate = Parameter(0, element, name="learning_rate", host=node_of(parameter).host)
            self._rates[element], self._rate = rate, None
        return self._rates[element]

    def set_rate(self, rate: float) -> None:
        if rate != self._rate:
            for parameter in self._rates.values():
                parameter.assign(np.asarray(rate).astype(parameter.dtype))
            self._rate = rate

    def _run_with(self, calls: Calls, build: Builder, arguments: list[Argument]) -> Any:
        """The Trainer runs the part that it needs."""
        find_host = functools.partial(host_in, self)
        return calls.find(build, arguments, build.key, find_host, keeps_results=True), arguments


def _preferring(place: Placement | None) -> Placement | None:
    return place and place._replace(is_required=False)


def _beside(results: Iterable[Any]) -> Placement | None:
    """Where the first of them that is placed was computed."""
    nodes = (node_of(each) for each in results if isinstance(each, Symbol))
    places = (node.placement for node in nodes if isinstance(node, Apply))
    return _preferring(next(filter(None, places), None))


def _readers(
    nodes: Iterable[Node], around: Placement | None = None
) -> Iterator[tuple[Value | None, Placement | None]]:
    """Each input of each node, also in bodies, with the node's placement."""
    for node in nodes:
        if isinstance(node, Apply):
            place = node.placement or around
            yield from ((each, place) for each in node.inputs)
            for body in node.bodies:
                yield from _readers(body.nodes, place)
