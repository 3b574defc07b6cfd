/* A plugin that passes for the one at WRAPPED, and cancels a kernel at its eighth poll: that
 * of each op whose signature starts with $COUNTED_OP.
 *
 * So a run fails as cancelled only if the kernel polls that often, and then gives up. One that
 * polls on after it was told to stop fails the run with another code. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <ophost/plugin.h>

enum { MOST_OPS = 1024, POLLS = 8 };

typedef struct counting_api {
    oph_api api;
    _Atomic int64_t polls;
} counting_api;

static oph_code count_poll(oph_call *call) {
    return ++((counting_api *)call->api)->polls < POLLS ? OPH_OK : OPH_CANCELLED;
}

static oph_code compute(oph_call *call) {
    const oph_op *op = call->user_data;
    const oph_api *host = call->api;
    counting_api counting = {.api = *host};
    counting.api.cancelled = count_poll;
    const char *counted = getenv("COUNTED_OP");
    if (strncmp(op->signature, counted, strlen(counted)) == 0) call->api = &counting.api;
    call->user_data = op->user_data;
    oph_code code = op->compute(call);
    call->api = host;
    call->user_data = (void *)op;
    if (counting.polls >= POLLS && code != OPH_CANCELLED)
        return oph_fail(call, OPH_FAILED, "the kernel was cancelled, but returned %d", code);
    if (counting.polls >= POLLS + call->thread_count)
        return oph_fail(call, OPH_FAILED, "the kernel went on after it was cancelled");
    return code;
}

static oph_code infer(oph_call *call) {
    const oph_op *op = call->user_data;
    call->user_data = op->user_data;
    oph_code code = op->infer(call);
    call->user_data = (void *)op;
    return code;
}

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static oph_op ops[MOST_OPS];
    static const oph_op *list[MOST_OPS + 1];
    static oph_plugin plugin;
    const oph_plugin *(*entry)(const oph_api *);
    void *library = dlopen(WRAPPED, RTLD_NOW);
    if (!library) return NULL;
    *(void **)&entry = dlsym(library, "oph_plugin_entry");
    plugin = *entry(api);
    for (int i = 0; plugin.ops[i]; i++) {
        if (i == MOST_OPS) return NULL;
        ops[i] = *plugin.ops[i];
        ops[i].user_data = (void *)plugin.ops[i];
        if (ops[i].compute) ops[i].compute = compute;
        if (ops[i].infer) ops[i].infer = infer;
        list[i] = &ops[i];
    }
    plugin.ops = list;
    return &plugin;
}
