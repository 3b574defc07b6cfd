"""Identity and Where move handles as they move numbers."""

import numpy as np
import ophost
import pytest

MODEL = """<ir_version: 10, opset_import: ["" : 21, "fst" : 1]>
pick (bool first) => (int64 chosen) {
    a = fst.OpenFstLoad<filename = "a.txt">()
    b = fst.OpenFstLoad<filename = "b.txt">()
    either = Where(first, a, b)
    chosen = Identity(either)
}"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.txt").write_text("0 1 7 7\n1\n")
    (tmp_path / "b.txt").write_text("0 1 7 7\n1 2 8 8\n2\n")
    return tmp_path


def test_a_chosen_handle_outlives_its_session(folder):
    (folder / "pick.onnxtxt").write_text(MODEL)
    with ophost.Session(folder / "pick.onnxtxt") as session:
        a, b = (session.run({"first": np.array(first)})["chosen"] for first in (True, False))
    assert "2 states" in repr(a)
    assert "3 states" in repr(b)


def test_handles_cannot_be_broadcast(folder):
    (folder / "pick.onnxtxt").write_text(MODEL.replace("bool first", "bool[2] first"))
    with pytest.raises(ophost.Error, match="a handle is a scalar"):
        ophost.Session(folder / "pick.onnxtxt")
