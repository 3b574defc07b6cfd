/* Ops that are unusual but correct, so that `ophost check` must raise no alarm. */
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "faults/fault.h"

/* Refuses nearly all inputs, and says why. */
static oph_code picky(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    if (oph_count(x) == 2 && oph_f32(x)[0] == 41) return copy(call);
    return oph_fail(call, OPH_FAILED, "\"x\" must be a pair that starts with 41");
}

static oph_code count(oph_call *call) {
    static _Atomic int64_t runs;
    *oph_i64(oph_output(call, 0)) = runs++;
    (void)puts("chatter on standard output");
    (void)fflush(stdout);
    oph_log(call, OPH_LOG_ERROR, "chatter in the log");
    return OPH_OK;
}

/* Fills a cache of its own, which stops growing. */
static oph_code create_cached(oph_call *call, void **out_state) {
    static void *cache[100];
    static _Atomic int filled;
    if (filled < 100) cache[filled++] = malloc(64);
    return cache[0] ? create_box(call, out_state) : OPH_OUT_OF_MEMORY;
}

/* Keeps the last handle that it saw, as it may. */
static oph_code remember(oph_call *call) {
    oph_resource **last = call->state;
    oph_retain(call, oph_input_handle(call, 0));
    oph_release(call, *last);
    *last = oph_input_handle(call, 0);
    return open_box(call);
}

static void forget(oph_call *call, void *state) {
    oph_release(call, *(oph_resource **)state);
    free(state);
}

/* Its output is the very bytes with which the checker fills new memory. */
static oph_code fill(oph_call *call) {
    memset(oph_output(call, 0)->data, 0xa5, 4);
    return OPH_OK;
}

/* Works once for each box, and has no outputs. */
static oph_code empty(oph_call *call) {
    float *box = oph_input_resource(call, 0);
    if (*box == 0) return oph_fail(call, OPH_FAILED, "the box is already empty");
    *box = 0;
    return OPH_OK;
}

static oph_code dawdle(oph_call *call) {
    usleep((useconds_t)oph_int_attribute(call, 0));
    return copy(call);
}

static oph_code load_box(oph_call *call) {
    FILE *file = fopen(oph_string_attribute(call, 0), "r");
    if (!file) return oph_fail(call, OPH_NOT_FOUND, "cannot open the file");
    int first = fgetc(file);
    (void)fclose(file);
    return first == 'B' ? make_box(call) : oph_fail(call, OPH_BAD_FILE, "it must start with B");
}

#define OP(...) (&(const oph_op){sizeof(oph_op), __VA_ARGS__})

static const oph_resource_type box_type = {sizeof box_type, "sound.Box", .destroy = destroy_box};
static const oph_resource_type *const types[] = {&box_type, NULL};

/* The tests define these, to try samples of their own. */
#ifndef PICKY_SAMPLES
#define PICKY_SAMPLES NULL
#endif
#ifndef LOAD_SAMPLES
#define LOAD_SAMPLES NULL
#endif

static const oph_op *const ops[] = {
    OP("Picky(x: T[*S]) -> (y: T[*S]) where T: float32 | int32", .compute = picky,
       .samples = PICKY_SAMPLES),
    OP("Count() -> (runs: int64[])", .compute = count, .flags = OPH_OP_EFFECT),
    OP("Cached(x: float32[*S]) -> (y: float32[*S])", .compute = copy, .create = create_cached,
       .destroy = destroy_box),
    OP("Fill(x: bool[]) -> (y: uint8[4])", .compute = fill),
    OP("Load<file: path, container: string = \"\", shared_name: string = \"\">() -> (box: "
       "resource<sound.Box>)",
       .compute = load_box, .samples = LOAD_SAMPLES),
    OP("Remember(box: resource<sound.Box>) -> (y: float32[])", .compute = remember,
       .create = create_malloc_box, .destroy = forget),
    OP("Empty(box: mut resource<sound.Box>) -> ()", .compute = empty),
    OP("Dawdle<microseconds: int = 0>(x: float32[]) -> (y: float32[])", .compute = dawdle),
    NULL,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {sizeof plugin, "sound", ops, .resource_types = types};
    (void)api;
    return &plugin;
}
