"""The check of the package's imports, and what moving its modules must not break."""

import inspect
import pickle
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import ophost
import pytest

MODULES = [ophost, ophost.layers, ophost.crosstalk]
CLASSES = [(m, name) for m in MODULES for name in m.__all__ if inspect.isclass(getattr(m, name))]


@pytest.mark.parametrize(
    ("source", "text", "complaint"),
    [
        ("_graph/c.py", "from . import a\nfrom .._values.v import V\nimport numpy", None),
        ("top.py", "from ._graph.a import A\nimport torch\ntorch._hidden", None),
        ("_graph/b.py", "from .a import A", "_graph.a -> ophost._graph.b"),
        ("_graph/b.py", "def f():\n    from . import a", "circle"),
        ("_graph/b.py", "if TYPE_CHECKING:\n    import ophost._graph.a", "circle"),
        ("_values/w.py", "from ..layers.l import L", "imports ophost.layers.l, which is not"),
        ("_native.pyi", "from ophost._graph.a import A", "imports ophost._graph.a"),
        ("_graph/c.py", "from .. import Session", "imports ophost, which"),
        ("_bridges/x.py", "from ..layers import l", "imports ophost.layers.l"),
        ("_graph/c.py", "def f(a):\n    return a._hidden", "c.py:2: uses _hidden"),
    ],
)
def test_the_layer_check_reads_python_too(root, tmp_path, source, text, complaint):
    files = {
        "__init__.py": "from ._graph.a import A",
        "_values/v.py": "",
        "_graph/a.py": "from .b import B\nclass A:\n    _hidden = 1\nA()._hidden",
        "_graph/b.py": "",
        "layers/l.py": "",
        "../../meson.build": "",
        source: text,
    }
    for name, contents in files.items():
        (path := tmp_path / "host/python/ophost" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(contents)
    command = [sys.executable, root / ".ci/layers.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == bool(complaint)
    assert complaint in result.stderr if complaint else not result.stderr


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
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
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
