"""One model in PyTorch, Keras and ophost: an embedding, a convolution and an LSTM."""

import numpy as np
import ophost
import pytest
from ophost import layers
from ophost.crosstalk import (
    Conv2DAttr,
    EmbedAttr,
    RnnAttr,
    crosstalk_keras,
    crosstalk_ophost,
    crosstalk_torch,
)

pytestmark = pytest.mark.full

WORDS = list("abcdefg")
TEXTS = ["badfaced", "gagedbed"]
WIDTH, FILTERS, HIDDEN = 6, 5, 4
WINDOW = (3, 2)
STEPS, FEATURES = len(TEXTS[0]) - WINDOW[0] + 1, FILTERS * (WIDTH - WINDOW[1] + 1)


def tokens(words):
    return np.array([[words.index(word) for word in text] for text in TEXTS])


def watch(talk, words, both_ways, parts, outputs):
    attributes = [
        EmbedAttr(words, len(words)),
        Conv2DAttr(WINDOW, FILTERS),
        RnnAttr(both_ways, "lstm", FEATURES, HIDDEN, 1),
    ]
    for name, *point in zip(["embed", "conv", "lstm"], parts, attributes, outputs, strict=True):
        part, attribute, output = point
        talk.watch(part, name, type(attribute), attribute)
        talk.watch(output, f"{name}/output")
    return talk


def in_torch(both_ways):
    import torch

    parts = (
        torch.nn.Embedding(len(WORDS), WIDTH),
        torch.nn.Conv2d(1, FILTERS, WINDOW),
        torch.nn.LSTM(FEATURES, HIDDEN, batch_first=True, bidirectional=both_ways),
    )

    def model(x):
        image = parts[1](parts[0](x)[:, None]).relu_()
        return parts[2](image.permute(0, 2, 3, 1).flatten(2))

    talk = crosstalk_torch.TorchCrosstalk()
    talk.set_data(model, tokens(WORDS))
    return watch(talk, WORDS, both_ways, parts, parts)


def in_keras(both_ways):
    import keras

    words = WORDS[::-1]
    lstm = keras.layers.LSTM(HIDDEN, return_sequences=True, bias_initializer="random_normal")
    parts = (
        keras.layers.Embedding(len(words), WIDTH, "he_normal"),
        keras.layers.Conv2D(FILTERS, WINDOW, bias_initializer="random_normal"),
        keras.layers.Bidirectional(lstm) if both_ways else lstm,
    )
    x = keras.Input([len(TEXTS[0])], dtype="int64")
    image = keras.ops.relu(parts[1](parts[0](x)[..., None]))
    model = keras.Model(x, parts[2](keras.layers.Reshape([STEPS, FEATURES])(image)))
    talk = crosstalk_keras.KerasCrosstalk()
    talk.set_data(model, tokens(words))
    return watch(talk, words, both_ways, parts, parts)


def in_ophost(both_ways):
    std = ophost.load_op_library("std")
    words = WORDS[3:] + WORDS[:3]
    parts = (
        layers.Embedding(len(words), WIDTH),
        layers.Convolution(FILTERS, WINDOW),
        (layers.Bidirectional if both_ways else layers.Recurrence)(layers.LSTM(HIDDEN)),
    )
    vectors = parts[0](ophost.input("x", "int64", tokens(words).shape))
    image = parts[1](std.unsqueeze(vectors, [1]))
    steps = std.reshape(std.transpose(std.relu(image), perm=[0, 2, 3, 1]), [0, STEPS, FEATURES])
    talk = crosstalk_ophost.OphostCrosstalk()
    talk.set_data({"x": tokens(words)})
    return watch(talk, words, both_ways, parts, [vectors, image, parts[2](steps)])


@pytest.mark.parametrize(
    ("source", "both_ways"),
    [(in_torch, True), (in_keras, True), (in_ophost, True), (in_torch, False)],
)
def test_what_one_toolkit_saves_makes_the_others_agree_everywhere(tmp_path, source, both_ways):
    original = source(both_ways)
    original.set_workdir(tmp_path)
    original.save_all()
    for build in in_torch, in_keras, in_ophost:
        if build is source:
            continue
        port = build(both_ways)
        port.set_workdir(tmp_path)
        assert not port.compare("lstm/output", atol=1e-5)
        port.load_all_params()
        for name in original.vars:
            assert port.compare(name, atol=1e-5)


def test_a_convolution_of_several_channels_goes_to_a_sequential_keras_model(tmp_path):
    import keras
    import torch

    images = np.random.default_rng(0).random((2, 3, 6, 7), "float32")
    stages = torch.nn.Conv2d(3, FILTERS, WINDOW, bias=False), torch.nn.MaxPool2d(2)
    original = crosstalk_torch.TorchCrosstalk()
    original.set_workdir(tmp_path)
    original.set_data(torch.nn.Sequential(*stages), images)
    original.watch(stages[0], "conv", Conv2DAttr, Conv2DAttr(WINDOW, FILTERS))
    original.watch(stages[0].weight, "weight")
    original.watch(stages[1], "pooled")
    original.save_all()

    stages = keras.layers.Conv2D(FILTERS, WINDOW), keras.layers.MaxPool2D(2)
    port = crosstalk_keras.KerasCrosstalk()
    port.set_workdir(tmp_path)
    port.set_data(keras.Sequential([keras.Input([6, 7, 3]), *stages]), images.transpose(0, 2, 3, 1))
    port.watch(stages[0], "conv", Conv2DAttr, Conv2DAttr(WINDOW, FILTERS))
    port.watch(stages[0].kernel, "kernel")
    port.watch(stages[1], "pooled", crosstalk_keras.ImageType)
    port.load(["conv"])
    assert port.compare("pooled", atol=1e-5)
    assert (port.fetch("kernel").transpose(3, 2, 0, 1) == port.load_raw_value("weight")).all()


def test_packed_sequences_compare_with_a_padded_array(tmp_path):
    import torch

    lstm, padded = torch.nn.LSTM(2, 3, batch_first=True), torch.rand(2, 4, 2)
    talk = crosstalk_torch.TorchCrosstalk()
    talk.set_workdir(tmp_path)
    talk.watch(lstm, "output")
    talk.set_data(lstm, padded)
    talk.save_all()
    talk.set_data(lstm, torch.nn.utils.rnn.pack_padded_sequence(padded, [2, 4], True, False))
    assert [len(steps) for steps in talk.fetch("output")] == [2, 4]
    assert talk.compare("output", atol=1e-6)
