"""Saved models, in this process and another, in the command and in ONNX Runtime."""

import functools

import numpy as np
import onnx
import onnxruntime
import ophost
import pytest
from ophost.layers import LSTM, Bidirectional, Dense, Embedding, Fold, Recurrence, Sequential


def test_a_model_runs_from_the_command_with_or_without_lengths(
    c_halve, halve_path, sequences, reference, cli, close, tmp_path
):
    f = c_halve(ophost.placeholder())
    model = Sequential([Dense(4), f, Recurrence(f >> LSTM(4))])
    x = reference.pad(sequences, 1)
    y = model(x[:2, :3])
    model.save(tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx")

    def run(x, *more, status=0):
        np.save(tmp_path / "x.npy", x)
        options = ["-p", halve_path, "-i", "x=x.npy", *more, "-o", "out"]
        result = cli("run", "m.onnx", *options, status=status, cwd=tmp_path)
        return result.stderr if status else np.load(tmp_path / "out/y.npy")

    close(run(x)[:2, :3], y)
    poisoned = reference.pad(sequences, np.nan, extra=1)
    close(run(poisoned, "-i", "lengths=[4, 1, 6, 3]"), reference.pad(model(sequences), 0, extra=1))
    assert "one length for each sequence" in run(x, "-i", "lengths=[4]", status=1)
    for wrong in (7, -1):
        assert "lengths from 0 to" in run(x, "-i", f"lengths=[4, 1, {wrong}, 3]", status=1)


MIX = """
@ophost.op("Mix<gain: float, word: string>(xs: T...) -> (y: float32[?, 3])")
def mix(h, x, counts, tags, gain, word):
    return np.float32(h * gain + x * counts[:, None] + (tags == word)[:, None])
"""


def test_a_variadic_op_of_mixed_types_works_in_a_recurrence_and_after_loading(
    sequences, reference, run_python, close, tmp_path
):
    names = {"ophost": ophost, "np": np}
    exec(MIX, names)
    model = Recurrence(functools.partial(names["mix"], gain=0.5, word="b"))
    counts = [np.arange(len(x), dtype="int16") for x in sequences]
    tags = [np.array(list("abcabc"[: len(x)])) for x in sequences]
    expected = [
        x * n[:, None] + (t == "b")[:, None]
        for x, n, t in zip(sequences, counts, tags, strict=True)
    ]
    for y in expected:
        for step in range(1, len(y)):
            y[step] += 0.5 * y[step - 1]
    close(model(sequences, counts, tags), expected)

    with pytest.warns(UserWarning, match="Python op python.Mix"):
        model.save(tmp_path / "m.onnx")
    x, x_1, x_2 = (reference.pad(each, 0) for each in (sequences, counts, tags))
    np.savez(tmp_path / "feeds.npz", x=x, x_1=x_1, x_2=x_2, lengths=[len(x) for x in sequences])
    load = 'np.save("y.npy", ophost.Session("m.onnx").run(dict(np.load("feeds.npz")))["y"])'
    assert "python.Mix" in run_python(f"import numpy as np, ophost\n{load}", status=1)
    run_python(f"import numpy as np, ophost{MIX}{load}")
    close(np.load(tmp_path / "y.npy"), reference.pad(expected, 0))


def test_standard_layers_run_in_onnx_runtime(std, reference, close):
    model = Sequential(
        [
            Embedding(9, 4),
            Bidirectional(LSTM(2)),
            Dense(3, activation=std.relu),
            Fold(std.add, go_backwards=True),
        ]
    )
    words = [np.array(word) for word in ([1, 2, 3], [8], [4, 4])]
    y = model(words)
    data = model.graph().serialize()
    saved = onnx.load_from_string(data)
    onnx.checker.check_model(saved, full_check=True)
    assert [(each.domain, each.version) for each in saved.opset_import] == [("", 21)]
    assert [each.name for each in saved.graph.input] == ["x", "lengths"]
    peer = onnxruntime.InferenceSession(data)
    close(peer.run(["y"], {"x": reference.pad(words, 99), "lengths": np.array([3, 1, 2])})[0], y)
    close(peer.run(["y"], {"x": words[0][None]})[0], y[:1])


def test_a_model_that_works_along_time_is_saved_without_lengths(std, normal, close):
    model, x = Recurrence(LSTM(2)) >> (lambda y: std.cum_sum(y, 1)), normal(2, 4, 3)
    session = ophost.Session(model.graph(x).serialize())
    assert list(session.inputs) == ["x"]
    close(session.run({"x": x})["y"], model(x))


def test_a_stepping_lstm_is_saved_with_its_state_as_inputs_and_outputs(normal, close):
    model, x = Dense(3) >> LSTM(2), normal(2, 4, 3)
    expected = [model(step) for step in x]
    session = ophost.Session(model.graph().serialize())
    first = session.run({"x": x[0]})
    second = session.run({"x": x[1], "h": first["next_h"], "c": first["next_c"]})
    close([first["y"], second["y"]], expected)


def test_saving_needs_the_types_of_the_inputs(tmp_path):
    with pytest.raises(ophost.Error, match="call it first, or give examples"):
        Dense(2).save(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
