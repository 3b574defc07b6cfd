/* A key-value cache as a decoder keeps one, and ops that show what they are given. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <ophost/plugin.h>

enum { WIDTH = 4, CAPACITY = 64 };

typedef struct cache {
    int64_t length;
    float keys[CAPACITY][WIDTH];
    float values[CAPACITY][WIDTH];
} cache;

static oph_code create_cache(oph_call *call) {
    cache *self = oph_allocate(call, sizeof *self);
    if (!self) return OPH_OUT_OF_MEMORY;
    self->length = 0;
    return oph_output_resource(call, 0, self);
}

static uint64_t cache_bytes(oph_call *call, const void *self) {
    (void)call, (void)self;
    return sizeof(cache);
}

/* Linear attention of the new key over all so far, which is exact for small whole numbers. */
static oph_code attend(oph_call *call) {
    cache *self = oph_input_resource(call, 0);
    const float *key = oph_f32(oph_input(call, 1));
    if (self->length == CAPACITY) return oph_fail(call, OPH_OUT_OF_RANGE, "the cache is full");
    memcpy(self->keys[self->length], key, sizeof *self->keys);
    memcpy(self->values[self->length++], oph_input(call, 2)->data, sizeof *self->values);
    float *result = memset(oph_output(call, 0)->data, 0, sizeof *self->values);
    for (int64_t row = 0; row < self->length; row++)
        for (int i = 0; i < WIDTH; i++)
            for (int j = 0; j < WIDTH; j++)
                result[j] += key[i] * self->keys[row][i] * self->values[row][j];
    return OPH_OK;
}

static oph_code create_total(oph_call *call, void **out_state) {
    if (!(*out_state = oph_allocate(call, sizeof(int64_t)))) return OPH_OUT_OF_MEMORY;
    *(int64_t *)*out_state = 0;
    return OPH_OK;
}

/* Gives each row the number of rows that the node has seen up to it. */
static oph_code number_rows(oph_call *call) {
    for (int64_t i = 0; i < oph_input(call, 0)->shape[0]; i++)
        oph_i64(oph_output(call, 0))[i] = ++*(int64_t *)call->state;
    return OPH_OK;
}

enum { REFUSE = -1, CRASH = -2, PASS_DEADLINE = -3, STICK = -4 };

/* Gives each row the number of rows in its run, unless one of them asks for trouble. */
static oph_code count_rows(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    oph_code code = OPH_OK;
    for (int64_t i = 0; i < x->shape[0] && !code; i++) {
        int64_t wish = oph_i64(x)[i];
        if (wish == REFUSE)
            return oph_fail(call, OPH_INVALID_ARGUMENT, "row %" PRId64 " is bad", i);
        if (wish == CRASH) (void)raise(SIGSEGV);
        while (wish == PASS_DEADLINE && !(code = oph_cancelled(call))) usleep(2000);
        while (wish == STICK && access(oph_string_attribute(call, 0), F_OK) == 0) usleep(2000);
        oph_i64(oph_output(call, 0))[i] = x->shape[0];
    }
    return code;
}

/* The bug is that it passes a size on while that is only a name. */
static oph_code infer_first_row(oph_call *call) {
    oph_dim rows = oph_input_type(call, 0)->dims[0];
    return oph_set_output_shape(call, 0, 1, &(oph_dim){oph_dim_is_known(rows) ? 1 : rows});
}

static oph_code first_row(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = *oph_i64(oph_input(call, 0));
    return OPH_OK;
}

static const oph_op *const ops[] = {
    &(const oph_op){sizeof(oph_op),
                    "Cache<container: string = \"\", shared_name: string = \"\">()"
                    " -> (cache: resource<kv.Cache>)",
                    .compute = create_cache},
    &(const oph_op){sizeof(oph_op),
                    "Attend(cache: mut resource<kv.Cache>, key: float32[4], value: float32[4])"
                    " -> (result: float32[4])",
                    .compute = attend},
    &(const oph_op){sizeof(oph_op), "NumberRows(x: int64[N]) -> (numbers: int64[N])",
                    .compute = number_rows, .create = create_total, .destroy = oph_free},
    &(const oph_op){sizeof(oph_op),
                    "CountRows<while_exists: path = \"\">(x: int64[N]) -> (counts: int64[N])",
                    .compute = count_rows},
    &(const oph_op){sizeof(oph_op), "FirstRow(x: int64[N]) -> (y: int64[?])", .compute = first_row,
                    .infer = infer_first_row},
    NULL};

static const oph_resource_type *const types[] = {
    &(const oph_resource_type){sizeof(oph_resource_type), "kv.Cache", .destroy = oph_free,
                               .bytes = cache_bytes},
    NULL};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {sizeof plugin, "kv", ops, types,
                                      .flags = OPH_PLUGIN_UNLOADABLE};
    (void)api;
    return &plugin;
}
