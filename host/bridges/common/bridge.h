/* The part that all bridges share: plugins, nodes, inference and errors, in a framework's terms.
 *
 * To a framework a handle is an int64 scalar, its id. Nothing here takes or gives OPH_HANDLE: ids
 * are checked on the way in and issued on the way out. They start at a random number and are never
 * reused, so neither a plain integer nor an id that another process saved is taken for one.
 *
 * Any function may be called from any thread. The library is never unmapped. */
#ifndef OPHOST_BRIDGE_H
#define OPHOST_BRIDGE_H

#include <pthread.h>
#include <stdbool.h>

#include <ophost/bridges.h>
#include <uninstalled/host_private.h>

/* Makes fork wait for a static mutex, which another thread's copy would hold for good in the child.
 * Mutexes are taken in the reverse of the order in which their files were linked and loaded. */
#define BRIDGE_HOLD_OVER_FORK(mutex)                                                               \
    static void before_fork(void) {                                                                \
        pthread_mutex_lock(&(mutex));                                                              \
    }                                                                                              \
    static void after_fork(void) {                                                                 \
        pthread_mutex_unlock(&(mutex));                                                            \
    }                                                                                              \
    __attribute__((constructor)) static void watch_forks(void) {                                   \
        pthread_atfork(before_fork, after_fork, after_fork);                                       \
    }

#pragma GCC visibility push(default)

/* ---- Errors ---- */

/* A function that can fail returns one, which the caller releases, or NULL on success. */
typedef struct bridge_error {
    oph_code code;
    const char *message;
} bridge_error;

/* Never NULL. */
OPH_PRINTF(2, 3) bridge_error *oph_bridge_error(oph_code code, const char *format, ...);
bridge_error *oph_bridge_no_memory(void);

/* Tells clang's analyzer, which sees one file at a time, that those two never give NULL. */
#if defined(__clang_analyzer__) && !defined(DEFINING_BRIDGE_ERRORS)
static inline bridge_error *bridge_surely(bridge_error *error) {
    if (!error) __builtin_unreachable();
    return error;
}
#define oph_bridge_error(...) bridge_surely(oph_bridge_error(__VA_ARGS__))
#define oph_bridge_no_memory() bridge_surely(oph_bridge_no_memory())
#endif

/* Takes over an error of the host's. NULL gives NULL. */
bridge_error *oph_bridge_host_error(oph_error *error);
void oph_bridge_error_release(bridge_error *error);

/* The arguments of "%s%s%s" that name an op. A standard one has no domain, and so no dot. */
#define BRIDGE_OP_NAME(op) (op)->domain, *(op)->domain ? "." : "", (op)->name

#define BRIDGE_TRY(expression)                                                                     \
    do {                                                                                           \
        bridge_error *failure = (expression);                                                      \
        if (failure) return failure;                                                               \
    } while (0)

/* ---- Plugins ---- */

/* The most inputs, outputs or attributes in a signature. A variadic argument counts as one. */
enum { BRIDGE_MAX_FORMALS = 32 };

/* One version of an op. */
typedef struct bridge_op {
    const oph_op_info *info;
    int64_t until; /* the last version of its domain with this definition, or INT64_MAX */
    bool is_isolated;
    oph_host *host;
    bool has_gpu_kernel; /* in its own plugin */
} bridge_op;

typedef struct bridge_plugin {
    const oph_library_info *info;
    const bridge_op *ops; /* as many as `info->op_count`, in that order */
    int64_t host_number;
    uint64_t digest; /* of its file */
} bridge_plugin;

/* Loads a plugin, by domain or by path, for as long as the process lives, and in a worker unless
 * `worker` is NULL. Loading it again in the same way gives the same pointer. It goes in the first
 * host, which is oph_bridge_host(), so another build of a plugin that is there is refused. */
bridge_error *oph_bridge_load_plugin(const char *plugin, const oph_worker_options *worker,
                                     const bridge_plugin **out_plugin);

/* The same for a library of the first host, whose reference it takes over. */
bridge_error *oph_bridge_adopt_library(oph_library *library, const bridge_plugin **out_plugin);

typedef struct bridge_request {
    const char *plugin;
    const oph_worker_options *worker;
} bridge_request;

/* Loads plugins into the earliest host that has no other build of any of them, which may be a new
 * one. The same requests get the same host again. */
bridge_error *oph_bridge_load_together(const bridge_request *requests, int64_t count,
                                       const bridge_plugin **out_plugins);

/* Hosts are numbered from zero. NULL past the last. */
oph_host *oph_bridge_host_at(int64_t number);

/* The op of the same name and version in a host, or NULL. */
const bridge_op *oph_bridge_op_in_host(const bridge_op *op, int64_t host_number);

/* Registers a plugin of one op, which differentiates the definition of `forward`. Its `signature`
 * takes the forward attributes, the forward inputs and a gradient of each output that may be a
 * float, and gives one of each such input. All the gradients are optional. */
bridge_error *oph_bridge_derive_gradient(const oph_op_info *forward, const char *domain,
                                         const char *signature, const bridge_plugin **out_plugin);

static inline bool bridge_op_is_in_version(const bridge_op *op, int64_t version) {
    return op->info->since <= version && version <= op->until;
}

static inline bool bridge_has_resource(const oph_argument_info *const *arguments, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (arguments[i]->resource_type) return true;
    return false;
}

/* The argument of the signature that a node has at `position`, or NULL past the last. */
static inline const oph_argument_info *bridge_argument_at(const oph_argument_info *const *arguments,
                                                          int64_t count, int64_t position) {
    if (!count) return NULL;
    const oph_argument_info *argument = arguments[position < count ? position : count - 1];
    return argument->flags & OPH_ARGUMENT_VARIADIC || position < count ? argument : NULL;
}

/* ---- Resources ---- */

/* An address that all the ids of one resource share while it lives; NULL if `id` is no live id. */
const void *oph_bridge_identify_resource(const oph_tensor *id);

/* The handle behind a live id, which the caller releases. */
bridge_error *oph_bridge_find_handle(int64_t id, oph_value **out_handle);

/* Another id of the same resource, which lasts until oph_bridge_release_handle. */
bridge_error *oph_bridge_copy_id(int64_t id, int64_t *out_id);

/* ---- Nodes ---- */

enum {
    /* Every handle that a run gives has a new id, which lasts until oph_bridge_release_handle. A
     * loading op loads in each run. Without this flag, ids end with the node that issued them; a
     * loading op loads when the node is created and keeps its id; and a handle that is passed
     * through keeps the id that it came with. */
    BRIDGE_CALLER_ENDS_IDS = 1,
    /* The node's paths lead to a framework's copies of its files. See copies.h. */
    BRIDGE_HAS_COPIES = 2
};

/* One use of an op. Positions follow the signature, with a variadic argument spread out. */
typedef struct bridge_node_spec {
    const bridge_op *op;
    int64_t input_count;
    const bool *has_input; /* per position; NULL means all */
    int64_t output_count;
    const bool *has_output; /* likewise; an optional output that is left out is not computed */
    /* In any order. Those left out take their defaults. A path may come as a string. */
    const oph_attribute *const *attributes;
    int64_t attribute_count;
    const char *folder; /* for relative paths; NULL means the current one */
    int64_t threads;    /* for one run; zero means one per processor */
    uint64_t flags;
} bridge_node_spec;

/* Where a run puts its outputs. The callbacks run on the calling thread. One that fails should keep
 * its own error in `context`, which says more than the error that the run then returns. */
typedef struct bridge_outputs {
    /* The framework's memory for a numeric output or an id, of the dtype and shape of `like`. NULL
     * fails the run, unless the output is empty. A kernel may allocate an output again, with
     * another shape, and then the last answer counts. */
    void *(*allocate)(void *context, int64_t position, const oph_tensor *like);
    /* Copies a string output, and says whether it could. May be NULL. */
    bool (*write_strings)(void *context, int64_t position, const oph_tensor *strings);
    /* Optional. Gets each id in place of `allocate`, and says whether it took it. */
    bool (*write_id)(void *context, int64_t position, int64_t id);
    void *context;
} bridge_outputs;

/* A node has its own kernel state and private resource. */
typedef struct bridge_node bridge_node;

bridge_error *oph_bridge_node_create(const bridge_node_spec *spec, bridge_node **out_node);

/* No run may be in progress. It waits for the work that the node has queued. */
void oph_bridge_node_release(bridge_node *node);

/* In a graph, a run finds the node's memory cold. This fetches the start of it, which is worth
 * doing before the framework is asked for the inputs. */
static inline void bridge_node_prefetch(const bridge_node *node) {
    __builtin_prefetch(*(const oph_caller *const *)node);
}

/* Runs the node; any number of threads may do so at once. `inputs` has a view for each position, of
 * which those that the node leaves out are not read. Dense views are not copied, strided ones are
 * accepted, and a string is an oph_string. */
bridge_error *oph_bridge_node_run(bridge_node *node, const oph_tensor *inputs,
                                  const bridge_outputs *outputs);

/* The node's caller if a run on the CPU needs nothing more, as without ids and strings; or NULL.
 * Give it the inputs that are not left out, and a buffer for each such output. */
oph_caller *oph_bridge_node_plain_caller(const bridge_node *node);

/* A CUDA GPU, and one of the framework's streams on it. NULL is the legacy default stream. */
typedef struct bridge_stream {
    int32_t device_index;
    void *stream;
} bridge_stream;

/* Queues the node's work on a stream, as oph_caller_enqueue does, and loads cuda.so if need be.
 * Numbers are dense and on that GPU, and so is the memory that `allocate` gives for them. Ids and
 * strings are in host memory, and so may scalars and a kernel's `host_inputs` be. An op with no
 * kernel for the GPU runs its definition there, or is refused. A loading op runs on the CPU. A
 * node has another state on each GPU. */
bridge_error *oph_bridge_node_enqueue(bridge_node *node, const bridge_stream *stream,
                                      const oph_tensor *inputs, const bridge_outputs *outputs);

/* As oph_host_copy_on_stream, for a framework that keeps ids on the GPU. */
bridge_error *oph_bridge_copy(const bridge_stream *stream, const oph_tensor *to,
                              const oph_tensor *from);

/* Each node of an isolated op that has a state starts from a new one when it next runs. */
void oph_bridge_reset_states(void);

/* ---- Inference ---- */

/* Infers the outputs of a node, without loading anything. Both arrays have a type for each
 * position. A dimension that is not known is negative, and may have a name; a dtype or a rank may
 * be unknown too. An output that is left out is wholly unknown. What `out_types` point to lasts
 * until the caller passes `*out_inference` to oph_inference_release. */
bridge_error *oph_bridge_infer(const bridge_node_spec *spec, const oph_type *input_types,
                               oph_type *out_types, oph_inference **out_inference);

#pragma GCC visibility pop

#endif
