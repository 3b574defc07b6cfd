/* A plugin for the tests of saved states and forks: a tape of numbers that grows. */
#include <stdlib.h>
#include <string.h>

#include <ophost/plugin.h>

typedef struct tape {
    int64_t limit;
    int64_t count;
    int64_t *numbers;
    oph_resource *kept; /* by tapes.Keep */
} tape;

static void destroy_tape(oph_call *call, void *instance) {
    tape *self = instance;
    if (self->kept) oph_release(call, self->kept);
    oph_free(call, self->numbers);
    oph_free(call, self);
}

static oph_code save_tape(oph_call *call, const void *instance) {
    const tape *self = instance;
    oph_code code = OPH_OK;
    for (int64_t i = 0; !code && i < self->count; i++)
        code = oph_write_state(call, &self->numbers[i], sizeof(int64_t));
    return code;
}

static oph_code replace(oph_call *call, tape *self, const void *kept, int64_t kept_count,
                        int64_t count) {
    if (count > self->limit) return oph_fail(call, OPH_OUT_OF_RANGE, "the tape is too short");
    int64_t *numbers = oph_allocate(call, (uint64_t)count * sizeof *numbers);
    if (!numbers) return OPH_OUT_OF_MEMORY;
    if (kept_count) memcpy(numbers, kept, (size_t)kept_count * sizeof *numbers);
    oph_free(call, self->numbers);
    self->numbers = numbers;
    self->count = count;
    return OPH_OK;
}

static oph_code restore_tape(oph_call *call, void *instance, const void *data, uint64_t bytes,
                             int64_t version) {
    oph_log(call, OPH_LOG_DEBUG, "restoring version %d", (int)version);
    return replace(call, instance, data, (int64_t)bytes / 8, (int64_t)bytes / 8);
}

static oph_code make(oph_call *call) {
    tape *self = oph_allocate(call, sizeof *self);
    if (!self) return OPH_OUT_OF_MEMORY;
    *self = (tape){.limit = call->attribute_count ? oph_int_attribute(call, 0) : 100};
    if (call->input_count) oph_retain(call, self->kept = oph_input_handle(call, 0));
    return oph_output_resource(call, 0, self);
}

static oph_code read_tape(oph_call *call) {
    const tape *self = oph_input_resource(call, 0);
    const oph_tensor *all = oph_allocate_output(call, 0, 1, &self->count);
    if (!all) return OPH_FAILED;
    if (self->count) memcpy(all->data, self->numbers, (size_t)oph_bytes(all));
    return OPH_OK;
}

static oph_code append(oph_call *call) {
    tape *self = oph_input_resource(call, 0);
    oph_code code = replace(call, self, self->numbers, self->count, self->count + 1);
    if (code) return code;
    self->numbers[self->count - 1] = *oph_i64(oph_input(call, 1));
    return read_tape(call);
}

static oph_code give_kept(oph_call *call) {
    *(oph_resource **)oph_output(call, 0)->data = ((tape *)oph_input_resource(call, 0))->kept;
    return OPH_OK;
}

static oph_code create_tally(oph_call *call, void **out_state) {
    if (!(*out_state = oph_allocate(call, sizeof(int64_t)))) return OPH_OUT_OF_MEMORY;
    *(int64_t *)*out_state = 0;
    return OPH_OK;
}

static oph_code tally(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = ++*(int64_t *)call->state;
    return OPH_OK;
}

static oph_code crash(oph_call *call) {
    (void)call;
    abort();
}

static oph_code write_in_kernel(oph_call *call) {
    return oph_write_state(call, "", 1);
}

#define OP(text, function)                                                                         \
    &(const oph_op) {                                                                              \
        .size = sizeof(oph_op), .signature = (text), .compute = (function)                         \
    }
#define LOADING "<limit: int = 100, container: string = \"\", shared_name: string = \"\">()"

static const oph_op *const ops[] = {
    OP("Tape" LOADING " -> (tape: resource<tapes.Tape>)", make),
    OP("Append(tape: mut resource<tapes.Tape>, x: int64[]) -> (all: int64[?])", append),
    OP("Read(tape: resource<tapes.Tape>) -> (all: int64[?])", read_tape),
    OP("Keep(tape: resource<tapes.Tape>) -> (note: resource<tapes.Note>)", make),
    OP("Kept(note: resource<tapes.Note>) -> (tape: resource<tapes.Tape>)", give_kept),
    OP("Note" LOADING " -> (note: resource<tapes.Note>)", make),
    OP("Scribble(note: mut resource<tapes.Note>, x: int64[]) -> (all: int64[?])", append),
    OP("Crash(x: int64[]) -> (y: int64[])", crash),
    OP("WriteState(x: int64[]) -> (y: int64[])", write_in_kernel),
    &(const oph_op){.size = sizeof(oph_op),
                    .signature = "Tally() -> (count: int64[])",
                    .compute = tally,
                    .create = create_tally,
                    .destroy = oph_free},
    NULL};

/* A note is a tape that cannot be saved. */
static const oph_resource_type *const types[] = {
    &(const oph_resource_type){.size = sizeof(oph_resource_type),
                               .name = "tapes.Tape",
                               .destroy = destroy_tape,
                               .save = save_tape,
                               .restore = restore_tape,
                               .state_version = STATE_VERSION},
    &(const oph_resource_type){
        .size = sizeof(oph_resource_type), .name = "tapes.Note", .destroy = destroy_tape},
    NULL};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {.size = sizeof plugin,
                                      .domain = "tapes",
                                      .ops = ops,
                                      .resource_types = types,
                                      .flags = OPH_PLUGIN_UNLOADABLE};
    (void)api;
    return &plugin;
}
