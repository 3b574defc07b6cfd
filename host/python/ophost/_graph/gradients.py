"""`grad`, which is ONNX's Gradient node. The host works out the backward pass."""

from collections.abc import Iterable, Mapping
from typing import Any

from .._runtime.ops import Operation
from .._values.errors import ArgumentError
from .building import apply, body_depth
from .graph import Graph, emitting
from .nodes import GRADIENT
from .symbols import Symbol


def grad(y: Symbol, wrt: Symbol | Iterable[Symbol] | Mapping[Any, Symbol]) -> Any:
    """The gradient of `y`, or of the sum of its elements, by inputs, parameters or other symbols.

    One symbol gives one, a dict gives a dict, and any other collection a list. A run that fetches
    both `y` and its gradients computes the forward part once.
    """
    if not isinstance(y, Symbol):
        raise ArgumentError(
            f"grad takes a symbol, not {type(y).__name__}; call the model on an ophost.input(), "
            "or use ophost.layers.Trainer"
        )
    if isinstance(wrt, Mapping):
        return dict(zip(wrt, grad(y, wrt.values()), strict=True))
    if not isinstance(wrt, Iterable):
        return grad(y, [wrt])[0]
    listed = list(wrt)
    if not listed or not all(isinstance(x, Symbol) for x in listed):
        raise ArgumentError("grad needs one or more symbols or parameters to differentiate by")
    if body_depth.get():
        raise ArgumentError("a gradient cannot be taken inside map_fn, scan or a Recurrence")
    xs = list(dict.fromkeys(listed))
    node, gradients = apply(Operation(*GRADIENT, (), (True,) * len(xs), None), [*xs, y])
    if not node.is_open:
        # Only the whole graph shows whether each op on the path has a gradient.
        graph = Graph({f"gradient {index}": each for index, each in enumerate(gradients)})
        with emitting(graph) as emitter:
            emitter.graph.infer()
    by_x = dict(zip(xs, gradients, strict=True))
    return [by_x[x] for x in listed]
