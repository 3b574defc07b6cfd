/* The kernels that PyTorch's dispatcher calls, and what ophost.torch calls to register them. */
#include <stdio.h>

#include "../common/trampolines.h"
#include "cache.h"
#include "eager.h"
#include "stack.h"

enum { MAX_OPS = TRAMPOLINE_COUNT };

/* Each is filled before PyTorch learns of its kernel, and stays for good. */
static struct registered {
    const bridge_op *op;
    struct cache cache;
} ops[MAX_OPS];
static atomic_int op_count;

/* A DataLoader forks while other threads call ops, so every cache is locked around a fork. */
static _Thread_local int locked_count;

static void before_fork(void) {
    for (locked_count = 0; locked_count < op_count; locked_count++)
        pthread_mutex_lock(&ops[locked_count].cache.lock);
}

static void after_fork(void) {
    while (locked_count) pthread_mutex_unlock(&ops[--locked_count].cache.lock);
}

/* ---- A call ---- */

struct run {
    struct call *call;
    bridge_error *error; /* the first from a callback */
};

static void *allocate(void *context, int64_t position, const oph_tensor *like) {
    struct run *run = context;
    AtenTensorHandle *output = &run->call->outputs[position];
    if (*output) shim.aoti_torch_delete_tensor_object(*output);
    *output = NULL;
    void *data = NULL;
    if (run->error) return NULL;
    if ((run->error = shim_create_tensor(like, output)) && like->device_type == OPH_DEVICE_CUDA) {
        oph_bridge_error_release(run->error);
        oph_host_trim_devices(run->call->spec.op->host);
        run->error = shim_create_tensor(like, output);
    }
    if (!run->error && shim.torch_get_mutable_data_ptr(*output, &data)) run->error = shim_error();
    return data;
}

static bool write_id(void *context, int64_t position, int64_t id) {
    struct run *run = context;
    if (!run->error) run->error = shim_create_handle(id, &run->call->outputs[position]);
    return !run->error;
}

static bridge_error *run_node(bridge_node *node, const struct call *call,
                              const bridge_outputs *outputs) {
    if (!call->on_gpu) return oph_bridge_node_run(node, call->inputs, outputs);
    bridge_stream stream = {call->on_gpu->device_index, NULL};
    SHIM_TRY(aoti_torch_get_current_cuda_stream(stream.device_index, &stream.stream));
    return oph_bridge_node_enqueue(node, &stream, call->inputs, outputs);
}

static bridge_error *run_call(struct registered *registered, struct call *call) {
    uint32_t threads = 0;
    SHIM_TRY(torch_get_num_threads(&threads));
    call->spec.threads = threads;
    struct cached_node *cached = NULL;
    BRIDGE_TRY(cache_acquire(&registered->cache, &call->spec, &cached));
    struct run run = {call, NULL};
    bridge_outputs outputs = {.allocate = allocate, .write_id = write_id, .context = &run};
    bridge_error *error = run_node(cached->node, call, &outputs);
    cache_release(cached);
    if (!run.error) return error;
    oph_bridge_error_release(error);
    return run.error;
}

/* PyTorch throws a C++ exception through our frames, so nothing may be left to release. */
static void raise_error(bridge_error *error) {
    char message[4096];
    snprintf(message, sizeof message, "%s", error->message);
    oph_bridge_error_release(error);
    shim.aoti_torch_check(false, "ophost", "ophost", 0, message);
}

__attribute__((noinline)) static void dispatch(int index, StableIValue *stack) {
    struct registered *registered = &ops[index];
    struct call call;
    bridge_error *error = stack_read(registered->op, stack, &call);
    if (!error) error = run_call(registered, &call);
    stack_release(registered->op->info, stack);
    if (!error) error = stack_write(&call, stack);
    call_free(&call);
    if (error) raise_error(error);
}

/* ---- Trampolines ---- */

/* A kernel gets no user data, so each op needs a function of its own. */
#define DEFINE(number)                                                                             \
    static void kernel_##number(StableIValue *stack, uint64_t arguments, uint64_t results) {       \
        (void)arguments, (void)results;                                                            \
        dispatch(number, stack);                                                                   \
    }
#define LIST(number) kernel_##number,

EACH_TRAMPOLINE(DEFINE)
static void (*const kernels[MAX_OPS])(StableIValue *, uint64_t, uint64_t) = {EACH_TRAMPOLINE(LIST)};

/* ---- Registering ---- */

/* Call it before oph_torch_implement, and each on one thread at a time. `path` is that of
 * libtorch_cpu. */
OPH_EXPORT bridge_error *oph_torch_open(const char *path);

/* Implements `space`::`name`, which has the schema that stack.h describes, with op `index` of the
 * plugin. The names of one op share its nodes. */
OPH_EXPORT bridge_error *oph_torch_implement(const bridge_plugin *plugin, int64_t index,
                                             const char *space, const char *name);

struct cache *kernel_cache_of(const bridge_op *op) {
    for (int slot = 0; slot < op_count; slot++)
        if (ops[slot].op == op) return &ops[slot].cache;
    return NULL;
}

bridge_error *oph_torch_open(const char *path) {
    BRIDGE_TRY(shim_open(path));
    return pthread_atfork(before_fork, after_fork, after_fork) ? oph_bridge_no_memory() : NULL;
}

bridge_error *oph_torch_implement(const bridge_plugin *plugin, int64_t index, const char *space,
                                  const char *name) {
    const bridge_op *op = &plugin->ops[index];
    int slot = 0;
    while (slot < op_count && ops[slot].op != op) slot++;
    if (slot == MAX_OPS)
        return oph_bridge_error(OPH_LIMIT_EXCEEDED, "%s: the bridge to PyTorch has room for %d ops",
                                plugin->info->path, MAX_OPS);
    if (slot == op_count) {
        ops[slot].op = op;
        pthread_mutex_init(&ops[slot].cache.lock, NULL);
        op_count++;
    }
    /* This key serves ops with no input too, and brings every device here, to run or be refused.
     * Deleting the library would take the kernel away. */
    TorchLibraryHandle library = NULL;
    SHIM_TRY(
        aoti_torch_library_init_impl(space, "CompositeExplicitAutograd", "ophost", 0, &library));
    SHIM_TRY(torch_library_impl(library, name, kernels[slot], NEEDED_ABI_VERSION));
    return NULL;
}
