/* A plugin whose one op crashes when its input is true. */
#include <signal.h>

#include <ophost/plugin.h>

static oph_code crash(oph_call *call) {
    if (oph_u8(oph_input(call, 0))[0]) (void)raise(SIGSEGV);
    oph_u8(oph_output(call, 0))[0] = 1;
    return OPH_OK;
}

static const oph_op crash_op = {
    .size = sizeof(oph_op), .signature = "Crash(x: bool[]) -> (y: bool[])", .compute = crash};

OPH_PLUGIN("crash", &crash_op)
