"""A kernel that leaves another rounding mode changes no number that is read or printed."""

import shutil

import numpy as np

PLUGIN = r"""
#include <fenv.h>
#include <string.h>
#include <ophost/plugin.h>

static oph_code copy(oph_call *call) {
    memcpy(oph_output(call, 0)->data, oph_input(call, 0)->data, oph_bytes(oph_input(call, 0)));
    fesetround(FE_UPWARD);
    return OPH_OK;
}
static const oph_op op = {sizeof op, "Copy(x: float32[N]) -> (y: float32[N])", .compute = copy};
static const oph_op *const ops[] = {&op, NULL};
const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {sizeof plugin, "upward", ops};
    return &plugin;
}
"""


def test_requests_after_such_a_kernel_get_their_own_numbers_back(
    start, folder, compile_plugin, tmp_path
):
    (tmp_path / "upward.c").write_text(PLUGIN)
    shutil.copy(compile_plugin(tmp_path / "upward.c", "-lm"), folder.path / "plugins")
    folder.add("upward", "g (float[N] x) => (float[N] y) { y = upward.Copy(x) }")
    server = start()
    data = [float(str(x)) for x in np.float32(np.logspace(-12, 12, 50))]
    tensor = {"name": "x", "datatype": "FP32", "shape": [len(data)], "data": data}
    with server.connect() as connection:
        for _ in range(4):
            _, answer = server.infer("upward", tensor, connection=connection)
            assert answer["outputs"][0]["data"] == data
