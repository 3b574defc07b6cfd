/* A plugin that lets the tests of the command see what reaches a kernel. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <ophost/plugin.h>

static oph_code copy(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    if (oph_count(x)) memcpy(oph_output(call, 0)->data, x->data, (size_t)oph_bytes(x));
    return OPH_OK;
}

static oph_code wait_until_cancelled(oph_call *call) {
    oph_log(call, OPH_LOG_INFO, "waiting");
    oph_code code;
    while ((code = oph_cancelled(call)) == OPH_OK) nanosleep(&(struct timespec){0, 1000000}, NULL);
    return code;
}

/* OpenBLAS too reads its variable when it is loaded. */
static int64_t openblas_threads;
__attribute__((constructor)) static void read_environment(void) {
    const char *text = getenv("OPENBLAS_NUM_THREADS");
    openblas_threads = text ? strtoll(text, NULL, 10) : 0;
}

static oph_code threads(oph_call *call) {
    oph_i64(oph_output(call, 0))[0] = call->thread_count;
    oph_i64(oph_output(call, 0))[1] = openblas_threads;
    return OPH_OK;
}

static const oph_op copy_op = {
    .size = sizeof(oph_op),
    .signature = "Copy(x: T[*S]) -> (y: T[*S]) where T: data",
    .compute = copy,
};

static const oph_op wait_op = {
    .size = sizeof(oph_op),
    .signature = "Wait() -> (never: int64[])",
    .compute = wait_until_cancelled,
    .flags = OPH_OP_EFFECT,
};

static const oph_op threads_op = {
    .size = sizeof(oph_op),
    .signature = "Threads() -> (counts: int64[2])",
    .compute = threads,
    .flags = OPH_OP_EFFECT,
};

OPH_PLUGIN("probe", &copy_op, &wait_op, &threads_op)
