/* Ops that show what an eager call does around a kernel. */
#include <poll.h>
#include <unistd.h>

#include <ophost/plugin.h>

#ifndef DOMAIN
#define DOMAIN "eager"
#endif

static oph_code create_count(oph_call *call, void **out_state) {
    int64_t *count = *out_state = oph_allocate(call, sizeof *count);
    if (count) *count = 0;
    return count ? OPH_OK : OPH_OUT_OF_MEMORY;
}

static oph_code count(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = ++*(int64_t *)call->state;
    return OPH_OK;
}

/* Writes a byte to one pipe, and waits for one from another. */
static oph_code meet(oph_call *call) {
    const int32_t *pipes = oph_i32(oph_input(call, 0));
    struct pollfd answer = {.fd = pipes[1], .events = POLLIN};
    if (write(pipes[0], "", 1) != 1 || poll(&answer, 1, 60000) != 1)
        return oph_fail(call, OPH_FAILED, "no other thread answered");
    *oph_i32(oph_output(call, 0)) = 1;
    return OPH_OK;
}

/* It would read what it has written, were the output its input. */
static oph_code reverse(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0, n = oph_count(x); i < n; i++)
        oph_f32(oph_output(call, 0))[i] = oph_f32(x)[n - 1 - i];
    return OPH_OK;
}

static oph_code threads(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = call->thread_count;
    return OPH_OK;
}

#define OP(...) (&(const oph_op){.size = sizeof(oph_op), .signature = __VA_ARGS__})

static const oph_op *const ops[] = {
    OP("Count<step: int = 0, rate?: float, label?: string>(x?: float32) -> (count: int64[])",
       .compute = count, .create = create_count, .destroy = oph_free),
    OP("Meet(pipes: int32[2]) -> (met: int32[])", .compute = meet, .flags = OPH_OP_EFFECT),
    OP("Reverse(x: float32[*S]) -> (y: float32[*S])", .compute = reverse),
    OP("Clash(out: float32[*S]) -> (y: float32[*S])", .compute = reverse),
    OP("Threads(x: float32) -> (count: int64[])", .compute = threads),
    NULL,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {.size = sizeof plugin, .domain = DOMAIN, .ops = ops};
    (void)api;
    return &plugin;
}
