/* An op for the tests of `ophost bench`, which gives BUILD and takes at least MICROSECONDS. Each
 * run logs BUILD, so that a test can count the runs and see their order. */
#include <time.h>

#include <ophost/plugin.h>

static oph_code wait_a_while(oph_call *call) {
    oph_log(call, OPH_LOG_INFO, "%d", BUILD);
    nanosleep(&(struct timespec){0, MICROSECONDS * 1000L}, NULL);
    *oph_i64(oph_output(call, 0)) = BUILD;
    return OPH_OK;
}

static const oph_op slow_op = {
    .size = sizeof(oph_op),
    .signature = "Slow() -> (build: int64[])",
    .compute = wait_a_while,
    .flags = OPH_OP_EFFECT,
};

OPH_PLUGIN("slow", &slow_op)
