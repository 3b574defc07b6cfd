"""RNN, GRU and LSTM."""

from dataclasses import replace

import numpy as np
import pytest

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
BOUNDED = ("Sigmoid", "Tanh", "HardSigmoid", "Softsign", "ScaledTanh")
UNBOUNDED = ("Relu", "Affine", "LeakyRelu", "ThresholdedRelu", "Elu", "Softplus")
WITH_ALPHA = ("HardSigmoid", "ScaledTanh", "Affine", "LeakyRelu", "ThresholdedRelu", "Elu")
WITH_BETA = ("HardSigmoid", "ScaledTanh", "Affine")


def layer(node, draw, op, steps, batch, hidden, dtype="float32", **attributes):
    """A layer with every input but `sequence_lens`."""
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    gates, features = GATES[op] * hidden, draw.one_of(1, 6, 40)
    state = [directions, batch, hidden]
    inputs = [
        draw.tensor([steps, batch, features], dtype),
        draw.tensor([directions, gates, features], dtype, features**-0.5),
        draw.tensor([directions, gates, hidden], dtype, 0.5 * hidden**-0.5),
        draw.tensor([directions, 2 * gates], dtype, 0.3),
        None,
        draw.tensor(state, dtype),
    ]
    if op == "LSTM":
        inputs += [draw.tensor(state, dtype), draw.tensor([directions, 3 * hidden], dtype, 0.3)]
    outputs = ("y", "h", "c")[: 2 + (op == "LSTM")]
    return node(op, 22, inputs, {"hidden_size": hidden, **attributes}, outputs)


def random_layer(node, draw, op):
    steps, batch = draw.one_of((1, 1), (4, 1), (3, 5), (7, 2), (9, 50))
    attributes = {
        "direction": draw.one_of("forward", "reverse", "bidirectional"),
        "clip": draw.one_of(None, None, 0.8),
    }
    if op != "RNN":
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = draw.integer(0, 1)
    hidden = draw.one_of(1, 3, 8, 21, 70)
    whole = layer(node, draw, op, steps, batch, hidden, draw.float_type(), **attributes)
    inputs = list(whole.inputs)
    inputs[4] = np.array(draw.integers(batch, 0, steps), "int32")
    inputs[3:] = map(draw.sometimes, inputs[3:])
    outputs = draw.one_of(whole.outputs, whole.outputs, ("y",), ("", "h"))
    return replace(whole, opset=draw.one_of(11, 14, 22), inputs=inputs, outputs=outputs)


@pytest.mark.parametrize("op", GATES)
def test_layers_agree_on_random_shapes_and_attributes(node, draw, op):
    for _ in range(80):
        random_layer(node, draw, op).check()


@pytest.mark.parametrize("op", GATES)
def test_layout_1_puts_the_batch_first(node, draw, op):
    """ONNX Runtime lacks this layout, so it gets the transposes."""
    for _ in range(15):
        by_step = random_layer(node, draw, op)
        inputs = [
            x.swapaxes(0, 1).copy() if i in (0, 5, 6) and x is not None else x
            for i, x in enumerate(by_step.inputs)
        ]
        expected = [np.moveaxis(y, -2, 0) for y in by_step.in_onnxruntime()]
        attributes = by_step.attributes | {"layout": 1}
        replace(by_step, opset=14, inputs=inputs, attributes=attributes).check(expected)


@pytest.mark.parametrize("op", ["GRU", "LSTM"])
@pytest.mark.parametrize("name", BOUNDED + UNBOUNDED)
def test_activations_use_up_alphas_and_betas_in_order(node, draw, op, name):
    each = ["HardSigmoid", name, "Softsign"][: GATES[op] - 1]
    names = each + ["Sigmoid", *each[1:]]
    attributes = {
        "direction": "bidirectional",
        "activations": names,
        "activation_alpha": [0.3 + 0.1 * i for i, n in enumerate(names) if n in WITH_ALPHA],
        "activation_beta": [0.6 - 0.1 * i for i, n in enumerate(names) if n in WITH_BETA],
    }
    layer(node, draw, op, 3, 2, 9, **attributes).check()


@pytest.mark.parametrize("names", [["Relu", "Sigmoid"], ["Softplus", "Softsign"]])
def test_rnn_has_an_activation_for_each_direction(node, draw, names):
    layer(node, draw, "RNN", 3, 2, 9, direction="bidirectional", activations=names).check()


@pytest.mark.parametrize("op", GATES)
def test_float64_keeps_its_precision(node, draw, op):
    wide = replace(layer(node, draw, op, 4, 2, 9, "float64"), outputs=("y", "h"))
    wide.check(wide.in_reference(), 1e-12)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (3, 0)])
def test_empty_sequences_and_batches(node, draw, op, steps, batch):
    empty = layer(node, draw, op, steps, batch, 8)
    states = (len(empty.outputs) - 1) * [np.zeros([1, batch, 8])]
    empty.check([np.zeros([steps, 1, batch, 8]), *states])
