"""A shape function may count on the rank that its signature gives to an input."""

import re

import pytest

PLUGIN = """#include <ophost/plugin.h>
static oph_code infer(oph_call *call) {
    const oph_type *x = oph_input_type(call, 0);
    oph_log(call, OPH_LOG_WARNING, "sees %s", oph_shape_text(call, x->rank, x->dims));
    return OPH_OK;
}
static const oph_op op = {sizeof op, .signature = "Same(x: float32" SHAPE ") -> (y: float32)",
                          .infer = infer, .flags = OPH_OP_ALIASES_INPUT};
OPH_PLUGIN("test", &op)
"""


@pytest.mark.parametrize(
    ("written", "seen"),
    [("[]", "[]"), ("[N]", "[?]"), ("[?, N]", "[?, ?]"), ("[N, *S]", "[...]"), ("", "[...]")],
)
def test_an_input_of_unknown_rank(cli, compile_plugin, tmp_path, written, seen):
    (tmp_path / "same.c").write_text(PLUGIN)
    (tmp_path / "same.onnxtxt").write_text("same (float[] x) => (y) { y = test.Same(x) }")
    plugin = compile_plugin(tmp_path / "same.c", f'-DSHAPE="{written}"')
    result = cli("inspect", tmp_path / "same.onnxtxt", "-p", plugin)
    assert set(re.findall(r"sees (.*)", result.stderr)) == {seen}
