"""Plugins as libraries of functions: calling, loading, unloading and reloading."""

import gc
import inspect
import logging
import pydoc
import shutil

import numpy as np
import ophost
import pytest

X = np.array([1, 2], np.float32)


def test_an_op_has_a_signature_and_a_docstring(probe):
    signature = "(x, offset=None, *, scale=1.0, outputs=None, name=None)"
    assert str(inspect.signature(probe.affine)) == signature
    assert str(inspect.signature(probe.forward)) == "(*xs, outputs=None, name=None)"
    assert probe.affine.__doc__.startswith("Scales and shifts.\n\nAffine<scale: float = 1>(")
    assert f"affine{signature}" in pydoc.plain(pydoc.render_doc(probe.affine))
    assert "counter_load" in dir(probe)
    assert probe["CounterLoad"] is probe.counter_load


def test_a_float_default_is_shown_as_it_was_written(std):
    assert inspect.signature(std.leaky_relu).parameters["alpha"].default == 0.01


def test_names_become_snake_case(std):
    assert (std.mat_mul, std.lstm, std.and_) == (std["MatMul"], std["LSTM"], std["And"])
    with pytest.raises(AttributeError, match='did you mean "mat_mul"'):
        std.matmul  # noqa: B018


def test_repeated_calls_follow_their_arguments(probe):
    offset = np.array(10, np.float32)
    for _ in range(2):
        assert probe.affine(X).tolist() == [1, 2]
        assert probe.affine(X, scale=2).tolist() == [2, 4]
        assert probe.affine(X, scale=3.0).tolist() == [3, 6]
        assert probe.affine(X, offset).tolist() == [11, 12]
        assert probe.affine(offset=offset, x=X[:1], scale=2).tolist() == [12]
        assert probe.affine(X, None).tolist() == [1, 2]
        assert np.signbit(probe.affine(X, scale=0.0)).tolist() == [False, False]
        assert np.signbit(probe.affine(X, scale=-0.0)).tolist() == [True, True]
        for scale in range(200):
            assert probe.affine(X, scale=scale)[0] == scale


def test_optional_outputs_come_on_request(probe):
    y, total = probe.affine(X, 1, outputs=["total"])
    assert (y.tolist(), total.tolist()) == ([2, 3], 5)


def test_a_variadic_op_gives_a_tuple(probe, std):
    values = [X, np.array(["a"]), *map(np.array, range(40))]
    assert [y.tolist() for y in probe.forward(*values)] == [x.tolist() for x in values]
    assert len(probe.forward(X)) == len(probe.forward([1, 2])) == 1
    assert std.concat([X, X], axis=0).tolist() == [1, 2, 1, 2]
    assert [part.tolist() for part in std.split(X, [1, 1], outputs=2)] == [[1], [2]]


def test_a_literal_follows_the_input_that_shares_its_type(std):
    assert std.add(X, 1).dtype == std.add(0.1, X).dtype == np.float32
    assert std.add(1, 0.5) == std.add(0.5, 1) == 1.5
    assert std.add(1, 2).dtype == np.int64
    with pytest.raises(ophost.Error, match="0.5, which does not fit int32"):
        std.add(X.astype(np.int32), 0.5)
    with pytest.raises(ophost.Error, match=r'is float64, but must be float32.*astype\("float32"\)'):
        std.add(X, X.astype(np.float64))


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((), {}, "missing a required argument: 'x'"),
        ((None,), {}, '"x"'),
        ((X, 1, 2), {}, "too many positional arguments; attributes go by keyword"),
        ((X,), {"x": X}, "multiple values"),
        ((X,), {"scael": 2}, 'did you mean "scale"'),
        ((X,), {"scale": "big"}, "attribute \"scale\" is 'big', which does not fit float32"),
        ((X,), {"scale": [1, 2]}, "must be a single value"),
        ((X,), {"outputs": ["sum"]}, "it takes y, total"),
        ((X, X), {}, r'"offset" has shape \[2\]'),
    ],
)
def test_a_bad_call_names_its_cause(probe, arguments, keywords, message):
    with pytest.raises(ophost.ArgumentError, match=message):
        probe.affine(*arguments, **keywords)
    assert probe.affine(X).tolist() == [1, 2]


@pytest.mark.parametrize("plugin", ["nowhere", "./nowhere.so"])
def test_a_missing_plugin_is_an_error_with_a_code(plugin):
    with pytest.raises(ophost.Error, match="nowhere") as caught:
        ophost.load_op_library(plugin)
    assert caught.value.code == "not found"


def test_a_plugins_log_goes_to_logging(probe, caplog):
    assert probe.warn(text="100% full") is None
    [(logger, level, message)] = caplog.record_tuples
    assert (logger, level) == ("ophost", logging.WARNING)
    assert message.endswith("100% full")


def test_loading_again_gives_the_same_library(probe, probe_path):
    assert ophost.load_op_library(str(probe_path)) is probe


def test_a_host_searches_its_own_folders(probe_path):
    assert ophost.Host(plugin_path=probe_path.parent).load_op_library("probe").answer() == 42


def test_a_library_stays_loaded_until_a_rival_needs_its_place(
    probe_path, other_probe_path, text_model
):
    host = ophost.Host()
    model = text_model("m () => (int64 y) { y = probe.Answer() }")
    first = host.load_op_library(probe_path)
    with pytest.raises(ophost.Error, match="already registered") as caught:
        host.load_op_library(other_probe_path)
    assert caught.value.code == "already exists"
    del first, caught
    gc.collect()
    assert ophost.Session(model, host=host).run() == {"y": 42}
    assert host.load_op_library(other_probe_path).answer() == 7


def test_unloading_spares_sessions_and_handles(probe_path):
    host = ophost.Host()
    probe = host.load_op_library(probe_path)
    handle = probe.counter_load(start=5)
    session = ophost.Session(probe.increment(handle, ophost.input("by", "int64", [])))
    assert probe.answer() == 42
    probe.unload()
    with pytest.raises(ophost.Error, match="unloaded"):
        probe.answer()
    assert session.run({"by": 1}) == {"output": 6}
    assert host.load_op_library(probe_path).answer() == 42


def test_reloading_gives_new_calls_the_new_code(probe_path, other_probe_path, tmp_path):
    path = shutil.copy(probe_path, tmp_path)
    probe = ophost.Host(reload=True).load_op_library(path)
    answer = probe.answer
    session = ophost.Session(answer.node())
    assert answer() == probe.reload().answer() == 42
    shutil.copy(other_probe_path, path)
    assert (probe.reload().generation, answer()) == (2, 7)
    assert session.run() == {"output": 42}


def test_reloading_needs_a_host_that_allows_it(probe):
    with pytest.raises(ophost.Error, match=r"Host\(reload=True\)"):
        probe.reload()
