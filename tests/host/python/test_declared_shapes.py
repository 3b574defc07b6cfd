"""A file's shapes are hints, set_shape is a promise, and a pickle keeps each as it is."""

import pickle

import ophost
import pytest

THREE = {"x": [1.0, 2.0, 3.0]}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def with_its_copy(session):
    return session, pickle.loads(pickle.dumps(session))


def test_strict_shapes_turns_the_warning_into_an_error(text_model, caplog):
    model = text_model("g (float[N] x) => (float[1] y) { y = Neg(x) }", "")
    for session in with_its_copy(ophost.Session(model)):
        assert session.outputs["y"].shape == ("N",)
        assert session.run(THREE)["y"].tolist() == [-1, -2, -3]
    assert [record.levelname for record in caplog.records] == ["WARNING"] * 2
    for session in with_its_copy(ophost.Session(model, strict_shapes=True)):
        with pytest.raises(ophost.Error, match=r"has shape \[3\], but is declared as \[1\]"):
            session.run(THREE)


def test_a_promise_outlives_a_pickle_but_is_saved_as_a_hint():
    std = ophost.load_op_library("std")
    negated = std.neg(ophost.input("x", "float32", [None])).set_shape([2])
    graph = ophost.Graph({"size": std.size(negated)})
    for session in with_its_copy(ophost.Session(graph)):
        assert session.run({"x": [1.0, 2.0]})["size"] == 2
        with pytest.raises(ophost.Error, match=r"\[3\], but .*\[2\]"):
            session.run(THREE)
    assert ophost.Session(graph.serialize()).run(THREE)["size"] == 3
