"""The Crosstalk class, and its files."""

import collections
import os
import pickle
import resource
import signal
import subprocess
import sys
import types

import numpy as np
import ophost
import pytest
from ophost.crosstalk import Conv2DArgs, Crosstalk, RnnArgs


@pytest.fixture
def talk(tmp_path):
    """Its variables are lists of one value."""
    talk = Crosstalk()
    talk.set_workdir(tmp_path / "work")
    talk.register_funcs(
        list, lambda var, value, _: var.__setitem__(0, value), lambda var, _: var[0]
    )
    return talk


def compare(talk, saved, current, **tolerance):
    talk.reset()
    talk.watch([saved], "old")
    talk.watch([current], "x")
    talk.save(["old"])
    return talk.compare("x", "old", **tolerance)


def test_files_are_named_by_pass_and_kind(talk):
    array = [np.asfortranarray(np.arange(6).reshape(2, 3))]
    talk.watch(array, "a")
    talk.watch([{"k": np.ones(1)}], "d")
    talk.save_all()
    talk.next_pass()
    talk.assign("a", np.array(2.5))
    talk.save(["a", "not watched"])
    assert sorted(os.listdir(talk.work_dir)) == ["0_a.npy", "0_d.pkl", "1_a.npy"]
    assert np.load(talk.work_dir / "1_a.npy").tolist() == 2.5
    assert pickle.loads((talk.work_dir / "0_d.pkl").read_bytes()) == {"k": 1}

    talk.reset()
    talk.watch(array, "b")
    talk.assign("b", load=True, load_name="a")
    assert array[0].tolist() == [[0, 1, 2], [3, 4, 5]]


def test_functions_get_the_variable_and_its_attribute(talk):
    calls = []
    talk.register_funcs(
        "kind", setter=lambda *given: calls.append(given), getter=lambda *given: given
    )
    talk.watch("var", "v", var_type="kind", attr="attr")
    assert talk.fetch("v", save=True) == ("var", "attr")
    talk.load(["v"])
    assert calls == [("var", ("var", "attr"), "attr")]


def test_a_value_that_changes_its_kind_replaces_its_file(talk):
    assert compare(talk, np.zeros(2), np.zeros(2))
    assert compare(talk, {"k": 1}, {"k": 1})
    assert os.listdir(talk.work_dir) == ["0_old.pkl"]


@pytest.mark.parametrize("name", ["../../up", "/etc/x", "..", "a\\b%2F"])
def test_any_name_stays_inside_the_folder(talk, tmp_path, name):
    talk.watch([np.ones(1)], name)
    talk.save_all()
    assert [path.parent for path in tmp_path.rglob("*") if path.is_file()] == [talk.work_dir]
    assert talk.compare(name)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda talk: talk.watch([], "value"), '"value" is already watched'),
        (lambda talk: talk.fetch("valeu"), 'did you mean "value"'),
        (lambda talk: talk.fetch("number"), "watched as int, which has no getter"),
        (lambda talk: talk.compare("value"), "has no 0_value.npy or .pkl"),
        (lambda talk: talk.assign("value", np.ones(2), load=True), "either a value or load=True"),
        (lambda talk: talk.assign("value", {}), "takes ndarray, not dict"),
        (lambda talk: talk.save(["code"]), "cannot be saved in a form that loads"),
    ],
)
def test_mistakes_are_named(talk, action, message):
    talk.watch([np.ones(2)], "value")
    talk.watch(1, "number")
    talk.watch([[len]], "code")
    with pytest.raises(ophost.Error, match=message):
        action(talk)


SEQUENCES = [np.ones((2, 3)), np.ones((1, 3))]
PADDED = np.array([[[1] * 3, [1] * 3], [[1] * 3, [9] * 3]])


@pytest.mark.parametrize(
    ("saved", "current", "text"),
    [
        (np.ones(2), np.ones(2) + 1e-6, 'True: "x" is close'),
        (SEQUENCES, PADDED, "True"),
        (PADDED, SEQUENCES, "True"),
        (np.array(["a", "é"], object), np.array(["a", "é"], object), "True"),
        (Conv2DArgs(np.ones(1), None), Conv2DArgs(np.ones(1), None), "True"),
        (np.zeros(3), np.array([1, 3, 0]), "2 of 3 elements; the worst, at [1], is 3, but 0.0"),
        (np.array(np.nan), np.array(np.nan), 'False: "x" differs in 1 of 1'),
        (PADDED, SEQUENCES[::-1], 'False: "x"[1] differs in 3 of 6'),
        (PADDED, SEQUENCES[:1], 'False: "x" has 1 sequences'),
        (PADDED[:, :1], SEQUENCES, 'False: "x"[0] has the shape (2, 3)'),
        (np.ones(3), np.ones((2, 3)), 'False: "x" has the shape (2, 3), but (3,) was saved'),
        (np.eye(2, 3), np.eye(3, 2), 'False: "x" is the transpose'),
        ({"a": 1, "b": 2}, {"b": 3, "a": 1}, "False: \"x\"['b'] differs"),
        ({"a": 1}, {"a": 1, "b": 2}, "only the current value of \"x\" has the keys ['b']"),
        (RnnArgs(1, 2, 3), RnnArgs(1, 2, 4), 'False: "x".fw_b differs'),
        ({}, np.ones(1), 'False: "x" is ndarray, but dict was saved'),
    ],
)
def test_a_comparison_explains_itself(talk, saved, current, text):
    result = compare(talk, saved, current)
    assert text in str(result) and text in f"{result}"
    assert result == text.startswith("True")


def test_tolerances_reach_numpy_as_in_cntk(talk):
    assert compare(talk, np.array([1, np.nan]), np.array([2, np.nan]), rtol=0.5, equal_nan=True)
    assert not compare(talk, np.array(2.0), np.array(1.0), rtol=0.5)
    assert compare(talk, np.array(2.0), np.array(1.0), atol=1)


@pytest.mark.parametrize("protocol", range(6))
def test_pickles_of_cntks_tuples_load(talk, monkeypatch, protocol):
    """CNTK's are subclasses of named tuples."""
    name = "cntk.contrib.crosstalk"
    base = collections.namedtuple("Conv2DArgs", "W b")
    theirs = type("Conv2DArgs", (base,), {"__module__": name})
    weights = np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3))
    others = [np.zeros(0), np.ones((2, 3, 4)).transpose(1, 2, 0), np.float32(2), np.array(["é"])]
    with monkeypatch.context() as patch:
        for module in "cntk", name:
            patch.setitem(sys.modules, module, types.SimpleNamespace(Conv2DArgs=theirs))
        data = pickle.dumps({"conv": theirs(weights, None), "others": others}, protocol)
    (talk.work_dir / "0_100%.pkl").write_bytes(data.replace(b"cnumpy._core", b"cnumpy.core"))
    value = talk.load_raw_value("100%")
    assert type(value["conv"]) is Conv2DArgs and value["conv"].b is None
    assert value["conv"].W.tolist() == weights.tolist()
    for loaded, original in zip(value["others"], others, strict=True):
        np.testing.assert_array_equal(loaded, original, strict=True)


@pytest.mark.parametrize("protocol", range(6))
def test_a_users_own_pickle_of_our_tuples_loads(talk, protocol):
    (talk.work_dir / "0_x.pkl").write_bytes(pickle.dumps(Conv2DArgs([1.5], None), protocol))
    value = talk.load_raw_value("x")
    assert type(value) is Conv2DArgs and value == ([1.5], None)


def test_a_pickle_in_the_style_of_python_2_loads(talk):
    (talk.work_dir / "0_x.pkl").write_bytes(
        b"(dp0\nS'caf\\xc3\\xa9'\ncnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\n"
        b"tR(I1\n(L1L\ntcnumpy\ndtype\n(S'f4'\nI0\nI1\ntR(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\n"
        b"S'\\x00\\x00\\xc0?'\ntbs."
    )
    assert talk.load_raw_value("x") == {"café": np.float32([1.5])}


class Call:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_no_code_in_a_file_runs(talk, tmp_path):
    marker = Call(os.mkdir, (str(tmp_path / "ran"),))
    (talk.work_dir / "0_pickle.pkl").write_bytes(pickle.dumps([marker]))
    np.save(talk.work_dir / "0_array.npy", np.array([marker]))
    for name in "pickle", "array":
        with pytest.raises(ophost.Error, match="mkdir is not allowed"):
            talk.load_raw_value(name)
    assert not (tmp_path / "ran").exists()

    np.save(talk.work_dir / "0_ragged.npy", np.array(SEQUENCES, object))
    assert [item.shape for item in talk.load_raw_value("ragged")] == [(2, 3), (1, 3)]


@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps(Call(np.ndarray, ((1,), np.dtype("O"), bytes(8)))),
        pickle.dumps(np.dtype("f4")),
        pickle.dumps(np.ones(9))[:-20],
        b"cophost.crosstalk\nRnnArgs\n(N(dS'fw_W'\nI1\nstb.",
        b"(lp0\ng0\na.",
        b"",
    ],
    ids=["raw objects", "no data", "truncated", "changes a class", "holds itself", "empty"],
)
def test_other_pickles_are_refused(talk, data):
    (talk.work_dir / "0_x.pkl").write_bytes(data)
    with pytest.raises(ophost.Error, match="0_x.pkl: cannot load"):
        talk.load_raw_value("x")
    assert RnnArgs(7, 8, 9).fw_W == 7


SAVE = """
import signal, sys, numpy, ophost.crosstalk
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
talk = ophost.crosstalk.Crosstalk()
talk.set_workdir(sys.argv[1])
talk.register_funcs(int, getter=lambda count, _: numpy.zeros(count))
talk.watch(200, "old")
talk.save_all()
"""


@pytest.mark.parametrize(("handler", "status"), [("SIG_IGN", 1), ("SIG_DFL", -signal.SIGXFSZ)])
def test_a_full_disk_or_a_kill_leaves_the_old_file(talk, prefix, handler, status):
    """Past the limit a write fails, or else its signal kills the process there and then."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    assert compare(talk, np.ones(2), np.ones(2))
    command = [sys.executable, "-B", "-c", SAVE, talk.work_dir, handler]
    result = subprocess.run(command, cwd=prefix / "python", preexec_fn=limit, capture_output=True)
    assert result.returncode == status
    assert talk.compare("x", "old")
    if status == 1:
        assert b"0_old.npy: cannot write" in result.stderr
        assert os.listdir(talk.work_dir) == ["0_old.npy"]
