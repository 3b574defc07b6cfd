"""The check of the package's imports, and what moving its modules must not break."""

import inspect
import pickle
import traceback
from pathlib import Path

import numpy as np
import ophost
import pytest

MODULES = [ophost, ophost.layers, ophost.crosstalk]
CLASSES = [(m, name) for m in MODULES for name in m.__all__ if inspect.isclass(getattr(m, name))]


def test_the_core_runs_without_layers_until_it_needs_them(run_python):
    script = """
        import sys, ophost

        std = ophost.load_op_library("std")
        ophost.Session(ophost.map_fn(std.relu, ophost.input("x", "float32", [2])[::-1] + 1))
        assert "ophost.layers" not in sys.modules
        assert (std.relu >> std.neg)([1.0, -1.0]).tolist() == [-1, 0]
    """
    run_python(script)


@pytest.mark.parametrize(("module", "name"), CLASSES, ids=[name for _, name in CLASSES])
def test_a_public_class_has_its_public_name_and_its_source(module, name):
    kind = getattr(module, name)
    assert repr(kind) == f"<class '{module.__name__}.{kind.__name__}'>"
    assert f"class {kind.__name__}" in inspect.getsource(kind)
    for protocol in 2, 5:
        data = pickle.dumps(kind, protocol)
        assert b"._" not in data
        assert pickle.loads(data) is kind


def test_a_traceback_names_an_error_by_its_public_name():
    assert traceback.format_exception_only(ophost.Error("no")) == ["ophost.Error: no\n"]


def test_what_release_1_pickled_still_works():
    """`release1.py` made the file, with the results that each item gave then."""
    with open(Path(__file__).with_name("release1.pickle"), "rb") as file:
        layers, sessions, (x, sequences) = pickle.load(file)
    for layer, on_array, on_sequences in layers:
        for copy in layer, pickle.loads(pickle.dumps(layer)):
            np.testing.assert_allclose(copy(x), on_array, 1e-5, 1e-6)
            np.testing.assert_allclose(np.concatenate(copy(sequences)), on_sequences, 1e-5, 1e-6)
    for model, y in sessions:
        np.testing.assert_allclose(ophost.Session(model).run({"x": x})["y"], y, 1e-5, 1e-6)
