/* The wrappers. Each gets the plugin's own descriptor as its user data. */
#include "proxy.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <string.h>

#include "callback.h"
#include "child.h"
#include "keep.h"
#include "subject.h"
#include "tensor/dtype.h"
#include "twins.h"

enum { SHORT_DESCRIPTION = 8 };

/* Runs `statement` as the plugin's code. */
#define IN_PLUGIN(call, user_data, phase, flags, statement)                                        \
    do {                                                                                           \
        struct callback callback;                                                                  \
        callback_enter(&callback, call, user_data, phase, flags);                                  \
        statement;                                                                                 \
        callback_leave(&callback);                                                                 \
    } while (0)

/* ---- Ops and kernels ---- */

struct wrapped_op {
    oph_op original;
    const oph_op_info *info;
    struct wrapped_op *older;
};

static struct wrapped_op *wrapped_ops; /* for the kernels, which may be another plugin's */

static const oph_op *op_of(const oph_call *call) {
    return call->user_data;
}

/* NULL for an op of another plugin. */
static const oph_op *find_original(const oph_op_info *info) {
    const struct wrapped_op *op = wrapped_ops;
    while (op && op->info != info) op = op->older;
    return op ? &op->original : NULL;
}

uint64_t proxy_in_place_inputs(const oph_op_info *info) {
    const oph_op *op = find_original(info);
    return op ? op->in_place_inputs : 0;
}

bool proxy_ops_are_alike(const oph_op_info *a, const oph_op_info *b) {
    const oph_op *first = find_original(a), *second = find_original(b);
    if (!first || !second) return false;
    oph_op renumbered = *second;
    renumbered.since = first->since;
    return memcmp(first, &renumbered, sizeof renumbered) == 0;
}

static int shared_input = -1, shared_count;

int proxy_share_memory(int input) {
    const int count = shared_count;
    shared_input = input;
    shared_count = 0;
    return count;
}

/* Runs a wrapper with the shared input moved to the output. False if there is none to move. */
static bool run_in_place(oph_call *call, oph_code (*wrapper)(oph_call *), oph_code *out_code) {
    const int index = shared_input;
    if (index < 0 || index >= call->input_count) return false;
    oph_tensor *input = (oph_tensor *)call->inputs[index];
    const oph_tensor *output = call->outputs[0];
    if (!input || !output || !output->data || input->dtype != output->dtype ||
        !dtype_is_plain(input->dtype) || input->rank != output->rank || oph_count(input) == 0 ||
        (input->rank &&
         memcmp(input->shape, output->shape, (size_t)input->rank * sizeof(int64_t)) != 0))
        return false;
    void *own = input->data;
    input->data = memcpy(output->data, own, (size_t)oph_bytes(input));
    shared_input = -1;
    *out_code = wrapper(call);
    shared_input = index;
    shared_count++;
    input->data = own;
    return true;
}

static oph_code compute(oph_call *call) {
    const oph_op *op = op_of(call);
    oph_code code = OPH_OK;
    if (run_in_place(call, compute, &code)) return code;
    IN_PLUGIN(call, op->user_data, "running (compute)", CALLBACK_CAN_FAIL | CALLBACK_IN_RUN,
              code = op->compute(call));
    return code;
}

static oph_code infer(oph_call *call) {
    const oph_op *op = op_of(call);
    oph_code code = OPH_OK;
    IN_PLUGIN(call, op->user_data, "inferring shapes (infer)", CALLBACK_CAN_FAIL,
              code = op->infer(call));
    return code;
}

static oph_code define(oph_call *call, const char **out_definition) {
    const oph_op *op = op_of(call);
    oph_code code = OPH_OK;
    IN_PLUGIN(call, op->user_data, "giving its definition (define)", CALLBACK_CAN_FAIL,
              code = op->define(call, out_definition));
    return code;
}

static oph_code create(oph_call *call, void **out_state) {
    const oph_op *op = op_of(call);
    oph_code code = OPH_OK;
    IN_PLUGIN(call, op->user_data, "creating a session (create)", CALLBACK_CAN_FAIL,
              code = op->create(call, out_state));
    return code;
}

static void destroy(oph_call *call, void *state) {
    const oph_op *op = op_of(call);
    IN_PLUGIN(call, op->user_data, "releasing the session (destroy)", 0, op->destroy(call, state));
}

static oph_code prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    const oph_op *op = op_of(call);
    oph_code code = OPH_OK;
    IN_PLUGIN(call, op->user_data, "preparing a constant (prepare)", CALLBACK_CAN_FAIL,
              code = op->prepare(call, input, value));
    return code;
}

static void release_user_data(void *user_data) {
    const oph_op *op = user_data;
    IN_PLUGIN(NULL, NULL, "closing the host (release_user_data)", 0,
              op->release_user_data(op->user_data));
}

/* A descriptor may be shorter than ours. */
static void read_sized(void *ours, size_t size, const void *theirs) {
    const uint64_t their_size = *(const uint64_t *)theirs;
    memcpy(ours, theirs, their_size < size ? their_size : size);
    *(uint64_t *)ours = size;
}

static const oph_op *wrap_op(const oph_op *theirs, const oph_op_info *info) {
    struct wrapped_op *wrapped = keep(sizeof *wrapped);
    *wrapped = (struct wrapped_op){.info = info, .older = wrapped_ops};
    wrapped_ops = wrapped;
    read_sized(&wrapped->original, sizeof wrapped->original, theirs);
    oph_op *op = keep(sizeof *op);
    *op = wrapped->original;
    op->user_data = &wrapped->original;
    if (op->compute) op->compute = compute;
    if (op->infer) op->infer = infer;
    if (op->define) op->define = define;
    if (op->create) op->create = create;
    if (op->destroy) op->destroy = destroy;
    if (op->prepare) op->prepare = prepare;
    if (op->release_user_data) op->release_user_data = release_user_data;
    return op;
}

static oph_code compute_kernel(oph_call *call) {
    const oph_kernel *kernel = call->user_data;
    const unsigned flags = strcmp(kernel->device, "cpu") == 0 ? CALLBACK_CAN_FAIL | CALLBACK_IN_RUN
                                                              : CALLBACK_ON_DEVICE;
    oph_code code = OPH_OK;
    if (flags != CALLBACK_ON_DEVICE && run_in_place(call, compute_kernel, &code)) return code;
    IN_PLUGIN(call, kernel->user_data, "running (compute)", flags, code = kernel->compute(call));
    return code;
}

/* A kernel with no user data gets its op's, so it becomes one kernel for each version that it
 * serves. Returns how many; `out_kernels` may be NULL. */
static int64_t wrap_kernel(const oph_kernel *theirs, const oph_kernel *described,
                           const oph_kernel **out_kernels) {
    int64_t count = 0;
    for (const struct wrapped_op *op = wrapped_ops; op; op = op->older) {
        if (!kernel_serves(described, op->info)) continue;
        if (out_kernels) {
            oph_kernel *original = keep(sizeof *original), *kernel = keep(sizeof *kernel);
            read_sized(original, sizeof *original, theirs);
            if (!original->device) original->device = "cpu";
            if (!original->user_data) original->user_data = op->original.user_data;
            *kernel = *original;
            kernel->since = op->info->since;
            kernel->compute = compute_kernel;
            kernel->user_data = original;
            out_kernels[count] = kernel;
        }
        count++;
    }
    return count;
}

static const oph_kernel *const *wrap_kernels(const oph_plugin *plugin,
                                             const oph_library_info *library) {
    int64_t count = 0;
    for (int64_t i = 0; i < library->kernel_count; i++)
        count += wrap_kernel(plugin->kernels[i], library->kernels[i], NULL);
    const oph_kernel **kernels = keep((size_t)(count + 1) * sizeof *kernels), **next = kernels;
    for (int64_t i = 0; i < library->kernel_count; i++)
        next += wrap_kernel(plugin->kernels[i], library->kernels[i], next);
    return kernels;
}

/* ---- Resource types ---- */

static void destroy_instance(oph_call *call, void *instance) {
    const oph_resource_type *type = call->user_data;
    IN_PLUGIN(call, type->user_data, "releasing a handle (a resource's destroy)", 0,
              type->destroy(call, instance));
}

static void describe_into(oph_call *call, const void *instance, char *text, uint64_t capacity) {
    const oph_resource_type *type = call->user_data;
    struct block *block = heap_allocate(BLOCK_DESCRIPTION, capacity, 1, NULL);
    char *guarded = block ? memset(block->start, 0, capacity) : text;
    IN_PLUGIN(call, type->user_data, "listing resources (describe)", 0,
              type->describe(call, instance, guarded, capacity));
    if (!block) return;
    memcpy(text, guarded, capacity);
    heap_free(block, guarded, BLOCK_DESCRIPTION);
}

/* First with little room, which a long description would also leave. */
static void describe(oph_call *call, const void *instance, char *text, uint64_t capacity) {
    if (capacity > SHORT_DESCRIPTION) describe_into(call, instance, text, SHORT_DESCRIPTION);
    describe_into(call, instance, text, capacity);
}

static uint64_t measure(oph_call *call, const void *instance) {
    const oph_resource_type *type = call->user_data;
    uint64_t bytes = 0;
    IN_PLUGIN(call, type->user_data, "listing resources (bytes)", 0,
              bytes = type->bytes(call, instance));
    if ((int64_t)bytes < 0)
        child_fail("wrong size: `bytes` gives %" PRId64 " for a %s", (int64_t)bytes, type->name);
    return bytes;
}

static oph_code save(oph_call *call, const void *instance) {
    const oph_resource_type *type = call->user_data;
    oph_code code = OPH_OK;
    IN_PLUGIN(call, type->user_data, "saving a resource (save)", CALLBACK_CAN_FAIL,
              code = type->save(call, instance));
    return code;
}

static state_filter *current_filter;
static void *filter_context;

void proxy_filter_states(state_filter *filter, void *context) {
    current_filter = filter;
    filter_context = context;
}

/* The data gets a block of its own, so that reading past it, or keeping it, shows. */
static oph_code restore(oph_call *call, void *instance, const void *data, uint64_t bytes,
                        int64_t version) {
    const oph_resource_type *type = call->user_data;
    if (current_filter) {
        const oph_string other = current_filter(filter_context, (oph_string){data, (int64_t)bytes});
        data = other.data;
        bytes = (uint64_t)other.length;
    }
    struct block *block = heap_allocate(BLOCK_STATE, bytes, 1, NULL);
    const void *guarded = block ? memcpy(block->start, data, bytes) : data;
    oph_code code = OPH_OK;
    IN_PLUGIN(call, type->user_data, "restoring a resource (restore)", CALLBACK_CAN_FAIL,
              code = type->restore(call, instance, guarded, bytes, version));
    if (block) heap_free(block, block->start, BLOCK_STATE);
    return code;
}

static const oph_resource_type *wrap_type(const oph_resource_type *theirs) {
    oph_resource_type *original = keep(sizeof *original), *type = keep(sizeof *type);
    read_sized(original, sizeof *original, theirs);
    *type = *original;
    type->user_data = original;
    if (type->destroy) type->destroy = destroy_instance;
    if (type->describe) type->describe = describe;
    if (type->bytes) type->bytes = measure;
    if (type->save) type->save = save;
    if (type->restore) type->restore = restore;
    return type;
}

/* ---- Plugins ---- */

typedef const oph_plugin *entry_function(const oph_api *api);

/* NULL unless the object itself defines it. */
static entry_function *find_entry(const struct object *object) {
    void *handle = dlopen(object->path, RTLD_NOW | RTLD_NOLOAD);
    void *entry = handle ? dlsym(handle, "oph_plugin_entry") : NULL;
    if (handle) dlclose(handle);
    return entry && object_at(entry) == object ? (entry_function *)entry : NULL;
}

const struct object *find_plugin_object(int first_index) {
    for (int i = first_index, count = object_count(); i < count; i++)
        if (find_entry(object_by_index(i))) return object_by_index(i);
    return NULL;
}

static bool has_kernel(const oph_op *op, const oph_op_info *info, const oph_library_info *library) {
    for (int64_t i = 0; i < library->kernel_count; i++)
        if (kernel_serves(library->kernels[i], info)) return true;
    return op->compute != NULL;
}

/* The list of ops, followed by their twins. */
static const oph_op **add_twins(const oph_op **ops, const oph_library_info *library) {
    int64_t count = library->op_count;
    for (int64_t i = 0; i < library->op_count; i++)
        count += twins_make(ops[i], library->ops[i], NULL);
    const oph_op **all = keep((size_t)(count + 1) * sizeof *all), **next = all + library->op_count;
    for (int64_t i = 0; i < library->op_count; i++) {
        all[i] = ops[i];
        if (has_kernel(ops[i], library->ops[i], library))
            next += twins_make(ops[i], library->ops[i], next);
    }
    return all;
}

oph_error *proxy_register(oph_host *host, const struct object *plugin,
                          const oph_library_info *library) {
    static const oph_api version = {.size = sizeof version, .version = OPH_API_VERSION};
    entry_function *entry = find_entry(plugin);
    const oph_plugin *theirs = NULL;
    IN_PLUGIN(NULL, NULL, "loading the plugin into a second host (its entry)", 0,
              theirs = entry(&version);
              float_mode_restore(&callback.float_mode));
    if (!theirs) child_fail("its entry gives NULL for a second host");
    oph_plugin ours = {0};
    read_sized(&ours, sizeof ours, theirs);
    const oph_op **ops = keep((size_t)(library->op_count + 1) * sizeof *ops);
    for (int64_t i = 0; i < library->op_count; i++) {
        if (!ours.ops[i]) child_fail("its entry gives fewer ops for a second host");
        ops[i] = wrap_op(ours.ops[i], library->ops[i]);
    }
    const oph_resource_type **types =
        keep((size_t)(library->resource_type_count + 1) * sizeof *types);
    for (int64_t i = 0; i < library->resource_type_count; i++)
        types[i] = wrap_type(ours.resource_types[i]);
    ours.kernels = wrap_kernels(&ours, library);
    ours.ops = add_twins(ops, library);
    ours.resource_types = types;
    return oph_host_register_plugin(host, library->path, &ours, NULL);
}
