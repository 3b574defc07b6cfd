"""`ophost run` on a model whose file declares a stale shape."""

import pytest

pytestmark = pytest.mark.sanitized


def test_a_stale_shape_warns_unless_it_is_strict(cli, tmp_path):
    model = tmp_path / "m.onnxtxt"
    model.write_text("g (float[N] x) => (int64 y) <float[1] h> { h = Neg(x) y = Size(h) }")
    complaint = '"h" has shape [3], but is declared as [1]'
    result = cli("run", model, "-i", "x=[1, 2, 3]")
    assert result.stdout == "y: int64[] = 3\n"
    assert result.stderr.startswith("ophost: warning: ")
    assert complaint in result.stderr
    assert complaint in cli("run", model, "-i", "x=[1, 2, 3]", "--strict-shapes", status=1).stderr
