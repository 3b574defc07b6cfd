"""The model that CNTK could not run, against NumPy and PyTorch; and the training example."""

import json

import numpy as np
import ophost
import pytest
from ophost.layers import (
    LSTM,
    Convolution,
    Dense,
    Embedding,
    Recurrence,
    Sequential,
    Trainer,
    cross_entropy,
    squared_error,
)


def halving_model(halve, units):
    f = halve(ophost.placeholder())
    return Sequential([Dense(units), f, Recurrence(f >> LSTM(units))])


def test_the_model_matches_numpy_and_its_differences(halve, sequences, normal, reference, close):
    model, targets = halving_model(halve, 2), [normal(len(x), 2) for x in sequences]

    def outputs(values):
        weight, bias, *cell = values
        return [reference.lstm(cell, (x @ weight + bias) / 4)[0] for x in sequences]

    def loss(values):
        return ((np.vstack(outputs(values)) - np.vstack(targets)) ** 2).mean()

    y = model(sequences)
    values = [parameter.value for parameter in model.parameters()]
    close(y, outputs(values))
    value, gradients = Trainer(model, squared_error).gradients(sequences, targets)
    close(value, loss(values))
    close([gradients[p] for p in model.parameters()], reference.slopes(loss, values), 1e-6)


@pytest.mark.full
def test_the_model_matches_pytorch(halve, normal, close):
    import torch
    from torch.nn.utils.rnn import pack_sequence, unpack_sequence

    sequences = [normal(length, 20) for length in (9, 1, 17, 4, 17)]
    targets = [normal(len(x), 100) for x in sequences]
    model = halving_model(halve, 100)
    y = model(sequences)
    gradients = Trainer(model, lambda y, t: y * t).gradients(sequences, targets)[1]

    def as_in_torch(weight, bias, w, r, b):
        gates = np.arange(400).reshape(4, 100)[[0, 2, 3, 1]].ravel()  # i, o, f, c to i, f, c, o
        return [weight.T, bias, w[0, gates], r[0, gates], b[0, gates], b[0, 400 + gates]]

    dense, lstm = torch.nn.Linear(20, 100), torch.nn.LSTM(100, 100)
    peers = [*dense.parameters(), *lstm.parameters()]
    for peer, value in zip(peers, as_in_torch(*map(np.asarray, model.parameters())), strict=True):
        peer.data = torch.tensor(value)
    steps = pack_sequence([dense(torch.tensor(x)) / 2 / 2 for x in sequences], enforce_sorted=False)
    expected = unpack_sequence(lstm(steps)[0])
    sum((a * torch.tensor(t)).sum() for a, t in zip(expected, targets, strict=True)).backward()
    close(y, [each.detach().numpy() for each in expected], 1e-4)
    ours = as_in_torch(*(gradients[parameter] for parameter in model.parameters()))
    close(ours, [peer.grad.numpy() for peer in peers], 1e-4)


def test_gradients_reach_embeddings_cells_and_initial_states(std, reference, close):
    table, dense = Embedding(4, 2, dtype="float64"), Dense(2, 2, dtype="float64")
    start = ophost.Parameter([0.5, -1])
    model = table >> Recurrence(lambda h, x: std.tanh(dense(h) + x), initial_state=start)
    words, labels = [[1, 3, 1], [2]], [[0, 1, 1], [0]]

    def loss(values):
        rows, weight, bias, first = values
        total = 0
        for word, wanted in zip(words, labels, strict=True):
            h = first
            for letter, label in zip(word, wanted, strict=True):
                h = np.tanh(h @ weight + bias + rows[letter])
                total += np.log(np.exp(h).sum()) - h[label]
        return total / 4

    gradients = Trainer(model, cross_entropy).gradients(words, labels)[1]
    parameters = model.parameters()
    close([gradients[p] for p in parameters], reference.slopes(loss, parameters), 1e-7)


def test_a_step_moves_the_chosen_parameters_against_their_gradients(normal, close):
    layer, x, target = Convolution(2, 3), normal(2, 1, 5), normal(2, 2, 3)
    layer(x)
    weight, bias = layer.weight.value, layer.bias.value
    trainer = Trainer(layer, squared_error, learning_rate=0.1, parameters=[layer.weight])
    before, gradients = trainer.gradients(x, target)
    assert trainer.step(x, target) == before > trainer.gradients(x, target)[0]
    close([layer.weight.value, layer.bias.value], [weight - 0.1 * gradients[layer.weight], bias])


def test_losses_refuse_targets_that_would_broadcast(normal):
    with pytest.raises(ophost.Error, match=r"float32\[4, 1\], but the target float32\[4\]"):
        squared_error(normal(4, 1), normal(4))
    with pytest.raises(ophost.Error, match="for each row of logits"):
        cross_entropy(normal(4, 2), [0, 1, 0])


def test_the_example_learns_words_and_decodes_only_those(root, run_python, cli, tmp_path):
    output = run_python(root / "docs/examples/spell/train.py", tmp_path / "out")
    losses = [float(line.split()[-1]) for line in output.splitlines() if "] loss" in line]
    assert losses[-1] < 0.6 * losses[0]
    assert f"[{'#' * 30}] loss" in output
    lexicon = (root / "docs/examples/spell/words.txt").read_text().split()
    (tmp_path / "out").rename(tmp_path / "moved")
    for prefix in ("", "st", "qu", "water", "zz"):
        arguments = ["-p", tmp_path / "moved/halve.so", "-i", f"prefix={json.dumps(list(prefix))}"]
        cli("run", tmp_path / "moved/decoder.onnx", *arguments, "-o", tmp_path / "results")
        letters, costs = (
            np.load(tmp_path / f"results/{name}.npy") for name in ("letters", "costs")
        )
        words = ["".join(row) for row in letters.astype(str)]
        possible = {word for word in lexicon if word.startswith(prefix)}
        assert set(words) <= possible and len(set(words)) == len(words) == min(len(possible), 8)
        assert np.isfinite(costs).all() and sorted(costs) == list(costs)
