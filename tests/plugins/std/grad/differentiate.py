"""The gradients of one node, from ONNX's Gradient node, and by finite differences."""

import numpy as np
from onnx import helper

from ..one_node import Node, declare, run_model

TRAINING = "ai.onnx.preview.training"


def is_float(value):
    return value is not None and np.asarray(value).dtype.kind == "f"


def retyped(node, dtype):
    """The same node, with its float inputs in `dtype`."""
    inputs = [np.asarray(x).astype(dtype) if is_float(x) else x for x in node.inputs]
    return Node(node.op, inputs, node.attributes, node.output_count, node.opset)


def gradient_model(node, weights, wanted, ways=None):
    """A model of the gradients, for the inputs at `wanted`, of the sum of each output times its
    weights; and what to feed it. An output whose weights are None is not used."""
    model, feeds = node.model(ways)
    graph, terms = model.graph, []

    def add(op, *inputs, **attributes):
        graph.node.append(helper.make_node(op, inputs, [f"v{len(graph.node)}"], **attributes))
        return graph.node[-1].output[0]

    for index, weight in enumerate(weights):
        if weight is not None:
            feeds[f"weight{index}"] = weight
            graph.input.append(declare(f"weight{index}", weight, "sizes"))
            total = add("ReduceSum", add("Mul", f"out{index}", f"weight{index}"), keepdims=0)
            terms.append(add("Cast", total, to=helper.TensorProto.DOUBLE))
    xs = [f"in{index}" for index in wanted]
    results = [f"d{x}" for x in xs]
    loss = add("Sum", *terms)
    graph.node.append(helper.make_node("Gradient", xs, results, domain=TRAINING, xs=xs, y=loss))
    del graph.output[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, results))
    model.opset_import.append(helper.make_opsetid(TRAINING, 1))
    return model, feeds


def gradients(node, weights, wanted, ways=None, threads=1):
    model, feeds = gradient_model(node, weights, wanted, ways)
    return run_model(model.SerializeToString(), feeds, threads)


def slope(node, weights, index, direction, step):
    """The derivative of the weighted sum as input `index` moves along `direction`."""
    sides = []
    for sign in (1, -1):
        inputs = list(node.inputs)
        inputs[index] = np.asarray(inputs[index] + sign * step * direction)
        sides.append(Node(node.op, inputs, node.attributes, node.output_count, node.opset).run())
    with np.errstate(invalid="ignore"):  # a reduction of nothing may be infinite
        changes = [np.where(np.isfinite(a), a - b, 0) for a, b in zip(*sides, strict=True)]
    pairs = zip(weights, changes, strict=True)
    return sum(np.sum(w * change) for w, change in pairs if w is not None) / (2 * step)
