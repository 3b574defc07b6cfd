"""A kernel's state outlasts every cache of sessions."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ophost
import pytest
from ophost.layers import Function
from ophost.ray import Predictor

X = np.zeros(1, np.float32)


@pytest.fixture
def host():
    return ophost.Host()


@pytest.fixture
def count(host, probe_path):
    return host.load_op_library(probe_path).count_calls


def test_each_of_many_attribute_values_keeps_its_state(count):
    for turn in 1, 2:
        assert {int(count(X, key=key)) for key in range(300)} == {turn}


def test_equal_attributes_share_a_state_however_they_are_written(count):
    assert [count(X), count([1], key=0), count(X.astype(int), key=np.int8(0))] == [1, 2, 3]
    tables = [np.ones(2), np.ones(4)[::2], np.ones((1, 2)), ["a"], ["a"], ["b"], np.ones(2)]
    assert [count(X, table=table) for table in tables] == [1, 2, 1, 1, 2, 1, 3]


def test_threads_that_race_to_the_first_call_share_a_state(count):
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: int(count(X)), range(40))) == list(range(1, 41))


def test_the_state_lasts_as_long_as_the_plugin_and_not_its_library(host, probe_path):
    for turn in 1, 2:
        assert host.load_op_library(probe_path).count_calls(X) == turn
        gc.collect()
    host.forget_calls()
    assert host.ledger().states == 0
    library = host.load_op_library(probe_path)
    assert library.count_calls(X) == 1
    library.unload()
    assert host.ledger().states == 0


def test_a_layer_keeps_its_states_among_many_sessions(count):
    layer = Function(count)
    for turn in 1, 2:
        assert {int(layer(np.zeros(size, np.float32))) for size in range(1, 25)} == {turn}


def test_a_worker_keeps_the_states_of_many_predictors(count, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    sessions = (
        ophost.Session({"n": count(ophost.input("x", "float32", [1]), key=key)}) for key in range(6)
    )
    sent = [pickle.dumps(Predictor(session)) for session in sessions]
    for turn in 1, 2:
        assert {int(pickle.loads(each)({"x": X})["n"]) for each in sent} == {turn}
