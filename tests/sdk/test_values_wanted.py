"""A shape function can tell the check of a graph, where symbolic values matter, from a run."""

import re

PLUGIN = """#include <ophost/plugin.h>
static oph_code infer(oph_call *call) {
    oph_log(call, OPH_LOG_WARNING, "wanted: %s", call->values_wanted ? "yes" : "no");
    return OPH_OK;
}
static const oph_op op = {.size = sizeof op, .signature = "Same(x: T[*S]) -> (y: T[*S])",
                          .infer = infer, .flags = OPH_OP_ALIASES_INPUT};
OPH_PLUGIN("test", &op)
"""
MODEL = """<ir_version: 10, opset_import: ["test" : 1]>
same (int64[N] x) => (int64[N] y) { y = test.Same(x) }
"""


def test_values_are_wanted_only_before_a_run(cli, compile_plugin, tmp_path):
    (tmp_path / "same.c").write_text(PLUGIN)
    (tmp_path / "same.onnxtxt").write_text(MODEL)
    plugin = compile_plugin(tmp_path / "same.c")
    result = cli("run", tmp_path / "same.onnxtxt", "-p", plugin, "-i", "x=[1, 2]")
    assert re.findall(r"wanted: (\w+)", result.stderr) == ["yes", "no"]
