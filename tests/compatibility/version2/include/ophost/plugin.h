/* The ophost plugin ABI: all that an operator plugin needs.
 *
 * A plugin exports one function, oph_plugin_entry, and links nothing of ophost. Each callback gets
 * an oph_call, which carries its arguments and the host's function table. The inline helpers below
 * only read frozen fields or call that table, so no compiler flag changes what a plugin does.
 *
 * Arguments are borrowed until the callback returns. A callback fails by returning a code other
 * than OPH_OK, usually through oph_fail. A table function that fails has recorded its message:
 * return its code, or OPH_FAILED. Ignoring it fails the callback too, but for oph_load_resource. */
#ifndef OPHOST_PLUGIN_H
#define OPHOST_PLUGIN_H

#include <stdarg.h>

#include "device.h"
#include "tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the ABI that this header describes. Each release that adds to it adds one. */
#define OPH_API_VERSION 2

/* Exports a function whatever the default visibility; has the compiler check a format. */
#if defined(__GNUC__)
#define OPH_EXPORT __attribute__((visibility("default")))
#define OPH_PRINTF(text, first) __attribute__((format(printf, text, first)))
#else
#define OPH_EXPORT
#define OPH_PRINTF(text, first)
#endif

typedef struct oph_api oph_api;

/* ---- The context of a callback ---- */

/* Made by the host; read-only for the plugin. It belongs to the thread that runs the callback. */
typedef struct oph_call {
    uint64_t size;
    const oph_api *api;
    /* Arguments in the signature's order, with a variadic one spread out. The arrays cover every
     * argument of the signature. An input that was left out is NULL, and so is an optional output
     * that nobody asked for. The tensors are there in `compute` alone, the counts always. */
    const oph_tensor *const *inputs;
    const oph_tensor *const *outputs;
    int64_t input_count;
    int64_t output_count;
    /* In the signature's order, with defaults filled in; an optional one left out is NULL. */
    const oph_attribute *const *attributes;
    int64_t attribute_count;
    void *user_data; /* the kernel's if it has any, otherwise the op's or the resource type's */
    void *state;     /* what `create` made for this node; NULL outside `compute` and `prepare` */
    const void *const *prepared; /* per input, what `prepare` made of it or NULL; in `compute` */
    int64_t thread_count;        /* the most workers that oph_parallel_for may use */
    /* In `infer`: whether oph_set_output_values has any use, which it has not during a run. A
     * shape function that reads input values only to pass them on should then leave them unread,
     * or it runs again whenever they change. */
    int64_t values_wanted;
    int64_t device_index; /* which of its kind a device's kernel or callback is for */
    void *stream;         /* of the kernel's device; NULL on the CPU */
} oph_call;

/* A part [begin, end) of a parallel loop. `worker` is below the call's `thread_count`, and no two
 * parts with one `worker` run at once. Of the table, a task may use oph_cancelled, oph_log,
 * oph_allocate, oph_free and oph_parallel_for (which then runs inline, as worker 0). */
typedef void (*oph_task)(void *context, int64_t begin, int64_t end, int64_t worker);

/* ---- What a plugin declares ---- */

/* Flags of an op. A host refuses a plugin that sets a flag or a field which it does not know. */
enum {
    /* It changes or reads something outside its arguments. Its nodes are never folded, dropped
     * from a full run or run in parallel, and keep their order. `mut resource<T>` implies this. */
    OPH_OP_EFFECT = 1,
    /* Its `compute` may run on several threads at once although it has per-node state. */
    OPH_OP_THREAD_SAFE = 2,
    /* Output 0 is the bytes of input 0 under another shape. The host copies nothing, and `compute`
     * is needed only for further outputs. */
    OPH_OP_ALIASES_INPUT = 4,
    /* Wherever a model spells out the nodes of its `definition`, or of one of its `spellings`, and
     * their inputs are sure to fit its signature, the host uses the op. `infer` can refuse a match
     * by failing. */
    OPH_OP_REPLACES_DEFINITION = 8
};

/* An operator. docs/signatures.md has the grammar of `signature`.
 *
 * An op with no inputs, one resource output and the attribute `shared_name` is a loading op: its
 * `compute` runs when a session is created, and the host keeps the resource across runs. */
typedef struct oph_op {
    uint64_t size;
    const char *signature;
    const char *doc;

    /* The CPU kernel, for every type that no oph_kernel covers. Outputs whose shapes were inferred
     * are allocated, with undefined contents. [any thread, concurrently; with `create`, one thread
     * at a time per node unless OPH_OP_THREAD_SAFE] */
    oph_code (*compute)(oph_call *call);

    /* Adds to what the signature says of the outputs. It runs when a graph is checked, where any
     * type may be partly unknown, and before `compute` whenever input shapes, or input values that
     * it read, have changed; then every input is known in full. [any thread, concurrently] */
    oph_code (*infer)(oph_call *call);

    /* Per-node state, made once for each session. `create` sees attributes but no tensors.
     * `destroy` runs once for each `create` that succeeded. [any thread] */
    oph_code (*create)(oph_call *call, void **out_state);
    void (*destroy)(oph_call *call, void *state);

    /* Offered each input that is a constant or a parameter. To keep another form of it, such as
     * packed weights, fill the memory of oph_allocate_prepared. The result must depend on `value`
     * and the attributes alone: sessions share it, and assignment rebuilds it. Only
     * for nodes on the CPU. [any thread] */
    oph_code (*prepare)(oph_call *call, int64_t input, const oph_tensor *value);

    uint64_t flags;
    int64_t since;      /* the first version of the domain with this definition; zero means 1 */
    const char *domain; /* NULL means the plugin's */

    /* Bit i: of input i of the signature only the type and shape are read. No gradient flows to it,
     * and its data is left wherever it is, which may be on another device. */
    uint64_t shape_only_inputs;

    /* The op that computes this op's gradient, as "Name" or "domain.Name". Its arguments are
     * matched by name: an input `x` is this op's input or output `x`, an input `y_grad` is the
     * gradient of output `y`, and an output `x_grad` is the gradient of input `x`. An input with no
     * such output has no gradient. Optional outputs that nobody needs are skipped. Attributes are
     * passed on by name. docs/gradients.md has the rest. */
    const char *gradient;

    /* Inputs for `ophost check`, as a JSON array; see docs/check.md. */
    const char *samples;

    /* `release_user_data` runs once, after the last use of the op or when its registration fails.
     * A shared object's entry runs once for each host and generation, and so does this.
     * [any thread] */
    void *user_data;
    void (*release_user_data)(void *user_data);

    /* Version 2: what the op computes, as nodes in ONNX's text syntax, with the signature's names
     * and `@name` for its attributes: "s = Sigmoid(x)  y = Mul(x, s)". The opset is 21, unless it
     * starts with <opset_import: ["" : 23]>. The host runs it where the op has no kernel, and
     * differentiates it if the op names no gradient. docs/definitions.md has the rest. */
    const char *definition;

    /* Gives the definition of one node, in place of the above. It runs when a graph is checked,
     * after `infer`, and may read what that does. The text must outlive the callback, as a literal
     * or scratch memory does. [any thread, concurrently] */
    oph_code (*define)(oph_call *call, const char **out_definition);

    /* Other ways in which models spell the op, in a list that ends in NULL. Each is written as a
     * definition is, and its header may also set attributes: <approximate = "tanh">. */
    const char *const *spellings;

    /* Bit i: output 0 may be given the memory of input i of the signature, when the two have one
     * type and shape and nothing reads that input afterwards. */
    uint64_t in_place_inputs;
} oph_op;

/* A kernel for one device and type, of this plugin's op or of another's. On a device it queues its
 * work on the call's `stream` and returns. Its numeric tensors are then in the device's memory, but
 * for `host_inputs`, which it must have read by the time it returns; shapes, strings and handles
 * are always in host memory. Inputs whose contents the op's `infer` reads must be `host_inputs`.
 * If the signature makes the first input a bool, as Where's does, `dtype` may be the second's. */
typedef struct oph_kernel {
    uint64_t size;
    const char *op;       /* "Name" in the plugin's domain, or "domain.Name"; ".Name" is ONNX's */
    int64_t since;        /* the version of the op that it serves; zero means all */
    const char *device;   /* a kind of device, such as "cuda"; NULL means "cpu" */
    oph_dtype dtype;      /* of the first input, or else of the first output; zero means all */
    uint32_t host_inputs; /* bit i: input i of the signature stays in host memory */
    oph_code (*compute)(oph_call *call); /* [as oph_op.compute] */
    void *user_data;
} oph_kernel;

/* Flags of a resource type. */
enum {
    /* Instances never change, or guard themselves. Otherwise the host lets in either one op that
     * takes the resource as `mut`, or any number that do not. A plugin that borrows a type sets
     * this if its ops only pass the handle to other ops, and they then take no lock. */
    OPH_RESOURCE_THREAD_SAFE = 1
};

/* A kind of resource, matched by name and version. A plugin declares each type that its
 * signatures name; for one that it only borrows, the name and version are enough. */
typedef struct oph_resource_type {
    uint64_t size;
    const char *name; /* such as "fst.Fst" */
    int64_t version;  /* of the instance's layout; zero means 1 */
    uint64_t flags;
    /* Runs once, after the last reference has gone. [any thread] */
    void (*destroy)(oph_call *call, void *instance);
    /* Writes a few words, as snprintf does. [any thread, under the lock of a reading op] */
    void (*describe)(oph_call *call, const void *instance, char *text, uint64_t capacity);
    /* The memory that the instance holds. [as `describe`] */
    uint64_t (*bytes)(oph_call *call, const void *instance);
    void *user_data;

    /* Version 2: both or neither. `save` gives oph_write_state all that ops have changed, in a form
     * that another process can read. [as `describe`] */
    oph_code (*save)(oph_call *call, const void *instance);
    /* Gives an instance the state that this or another one saved, under the `state_version` of that
     * time. `data` is not aligned, and may be anything. If it fails, the instance must be as it
     * was. [any thread, under the lock of a `mut` op] */
    oph_code (*restore)(oph_call *call, void *instance, const void *data, uint64_t bytes,
                        int64_t version);
    /* Of what `save` writes; zero means 1. The host refuses a state with a later one. */
    int64_t state_version;
} oph_resource_type;

/* Flags of a plugin. */
enum {
    /* Its code may be unmapped after its last use. Do not set this if it leaves threads, signal or
     * atexit handlers, or pthread_key destructors behind. */
    OPH_PLUGIN_UNLOADABLE = 1,
    /* Its code knows bfloat16, which is then in the classes of its signatures and in its bare type
     * variables. Without this, only an op whose signature names that type is given it. */
    OPH_PLUGIN_BFLOAT16 = 2
};

/* What oph_plugin_entry returns. Lists end in NULL, and a NULL list is empty. */
typedef struct oph_plugin {
    uint64_t size;
    const char *domain; /* "" is ONNX's own */
    const oph_op *const *ops;
    const oph_resource_type *const *resource_types;
    const oph_kernel *const *kernels;
    const oph_device *const *devices;
    uint64_t flags;
    /* The newest version of `domain` that it serves, if that is above every op's `since`. */
    int64_t domain_version;
    /* The oldest table that it can work with (zero means 1), and what it needs from that table,
     * which an older host quotes when it refuses the plugin. */
    int64_t oldest_api_version;
    const char *needed_feature;
} oph_plugin;

/* The one symbol that a plugin exports. It returns a descriptor that lasts while the plugin is
 * mapped, or NULL if it cannot work. Of `api`, read only `size` and `version`, and do not keep it.
 * [any thread; many times, from many hosts] */
OPH_EXPORT const oph_plugin *oph_plugin_entry(const oph_api *api);

/* ---- The host's function table ---- */

/* It only grows. Each slot is documented at the helper that calls it. */
struct oph_api {
    uint64_t size;
    int64_t version;

    /* Version 1: in every callback. `fail` and `log` take a finished message, for languages that
     * cannot make a va_list; the forms after them format as vprintf does. */
    oph_code (*fail)(oph_call *call, oph_code code, const char *message);
    oph_code (*fail_format)(oph_call *call, oph_code code, const char *format, va_list arguments);
    void (*log)(oph_call *call, int32_t level, const char *message);
    void (*log_format)(oph_call *call, int32_t level, const char *format, va_list arguments);
    void *(*allocate)(oph_call *call, uint64_t bytes);
    void (*free)(oph_call *call, void *memory);
    void *(*scratch)(oph_call *call, uint64_t bytes);
    oph_code (*cancelled)(oph_call *call);
    void (*parallel_for)(oph_call *call, int64_t count, int64_t grain, oph_task task,
                         void *context);
    const oph_attribute *(*find_attribute)(oph_call *call, const char *name);
    const char *(*dtype_text)(oph_call *call, oph_dtype dtype);
    const char *(*shape_text)(oph_call *call, int32_t rank, const oph_dim *dims);

    /* Version 1: in `compute` and `prepare` */
    const oph_tensor *(*allocate_output)(oph_call *call, int64_t output, int32_t rank,
                                         const int64_t *shape);
    void *(*device_scratch)(oph_call *call, uint64_t bytes);
    const void *(*upload)(oph_call *call, oph_resource *resource, const void *data, uint64_t bytes);
    void *(*allocate_prepared)(oph_call *call, uint64_t bytes);

    /* Version 1: in `infer` */
    const oph_type *(*input_type)(oph_call *call, int64_t input);
    const oph_type *(*output_type)(oph_call *call, int64_t output);
    const oph_tensor *(*input_constant)(oph_call *call, int64_t input);
    const oph_dim *(*input_values)(oph_call *call, int64_t input, int64_t *out_count);
    oph_code (*set_output_dtype)(oph_call *call, int64_t output, oph_dtype dtype);
    oph_code (*set_output_shape)(oph_call *call, int64_t output, int32_t rank, const oph_dim *dims);
    oph_code (*set_output_values)(oph_call *call, int64_t output, int64_t count,
                                  const oph_dim *values);

    /* Version 1: resources */
    oph_code (*output_resource)(oph_call *call, int64_t output, void *instance);
    void *(*resource_instance)(oph_call *call, oph_resource *resource);
    void (*retain)(oph_call *call, oph_resource *resource);
    void (*release)(oph_call *call, oph_resource *resource);
    oph_code (*load_resource)(oph_call *call, const char *op,
                              const oph_attribute *const *attributes, int64_t attribute_count,
                              oph_resource **out_resource);

    /* Version 2: in `save` */
    oph_code (*write_state)(oph_call *call, const void *data, uint64_t bytes);
};

/* ---- In every callback ---- */

/* Records why the callback fails, and returns `code`. The host adds the file, node and op, so say
 * what was expected, what came and what to do. The first message of a callback is kept. */
OPH_PRINTF(3, 4)
static inline oph_code oph_fail(oph_call *call, oph_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    call->api->fail_format(call, code, format, arguments);
    va_end(arguments);
    return code;
}

/* Sends one line to the embedder's logger. */
OPH_PRINTF(3, 4)
static inline void oph_log(oph_call *call, int32_t level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    call->api->log_format(call, level, format, arguments);
    va_end(arguments);
}

/* Memory from the embedder's allocator, aligned to 64 bytes, or NULL. It lasts until oph_free,
 * which any later callback may call, and which ignores NULL. */
static inline void *oph_allocate(oph_call *call, uint64_t bytes) {
    return call->api->allocate(call, bytes);
}
static inline void oph_free(oph_call *call, void *memory) {
    (call->api->free)(call, memory); /* in brackets, since a leak checker may make `free` a macro */
}

/* Memory, aligned to 64 bytes, that lasts until the host has taken this callback's results, or
 * NULL. It costs no allocation once a runner is warm. */
static inline void *oph_scratch(oph_call *call, uint64_t bytes) {
    return call->api->scratch(call, bytes);
}

/* OPH_OK, or the code to return at once because the run was cancelled or is out of time. */
static inline oph_code oph_cancelled(oph_call *call) {
    return call->api->cancelled(call);
}

/* Runs `task` over [0, count) in parts of at least `grain` items, and waits for them all. */
static inline void oph_parallel_for(oph_call *call, int64_t count, int64_t grain, oph_task task,
                                    void *context) {
    call->api->parallel_for(call, count, grain, task, context);
}

/* Attribute `index` of the signature, which must be there, as the kind that it declares. */
static inline int64_t oph_int_attribute(const oph_call *call, int64_t index) {
    return call->attributes[index]->ints[0];
}
static inline float oph_float_attribute(const oph_call *call, int64_t index) {
    return call->attributes[index]->floats[0];
}
static inline const char *oph_string_attribute(const oph_call *call, int64_t index) {
    return call->attributes[index]->strings[0].data; /* also for a path */
}

/* The attribute called `name`, or NULL. For code that serves several signatures. */
static inline const oph_attribute *oph_find_attribute(oph_call *call, const char *name) {
    return call->api->find_attribute(call, name);
}

/* Text for messages, such as "float32" and "[N, 3, ?]". It lasts as scratch memory does. */
static inline const char *oph_dtype_text(oph_call *call, oph_dtype dtype) {
    return call->api->dtype_text(call, dtype);
}
static inline const char *oph_shape_text(oph_call *call, int32_t rank, const oph_dim *dims) {
    return call->api->shape_text(call, rank, dims);
}

/* ---- In `compute` ---- */

/* An argument, or NULL for an optional one that is absent. `index` is not checked.
 *
 * The elements of a string output may point at anything that outlives the callback: an input, a
 * resource, scratch memory or a literal. The host copies the bytes afterwards. Likewise a handle
 * output may be set to a borrowed handle, and the host takes its own reference. */
static inline const oph_tensor *oph_input(const oph_call *call, int64_t index) {
    return call->inputs[index];
}
static inline const oph_tensor *oph_output(const oph_call *call, int64_t index) {
    return call->outputs[index];
}

/* Allocates an output whose shape depends on the data, and returns it, or NULL. A shape that
 * contradicts what was inferred is an error. Until then the output has its dtype, and NULL for
 * `data`. Calling it again discards the contents. */
static inline const oph_tensor *oph_allocate_output(oph_call *call, int64_t output, int32_t rank,
                                                    const int64_t *shape) {
    return call->api->allocate_output(call, output, rank, shape);
}

/* ---- In `compute`, on a device ---- */

/* Memory on the device for the work that this call queues, or NULL. There is one such block, so ask
 * once for all that is needed. */
static inline void *oph_device_scratch(oph_call *call, uint64_t bytes) {
    return call->api->device_scratch(call, bytes);
}

/* The device's copy of a part of a resource that never changes, or NULL. The host makes it once for
 * each device and address, and frees it with the resource. */
static inline const void *oph_upload(oph_call *call, oph_resource *resource, const void *data,
                                     uint64_t bytes) {
    return call->api->upload(call, resource, data, bytes);
}

/* ---- In `prepare` ---- */

/* The host-owned blob for this input, aligned to 64 bytes, or NULL. Call it at most once. */
static inline void *oph_allocate_prepared(oph_call *call, uint64_t bytes) {
    return call->api->allocate_prepared(call, bytes);
}

/* ---- In `infer` ---- */

/* What is known of an input, which already fits the signature; NULL if it is absent. Its rank
 * may be OPH_RANK_UNKNOWN, unless the signature fixes it. */
static inline const oph_type *oph_input_type(oph_call *call, int64_t input) {
    return call->api->input_type(call, input);
}

/* What is known so far of an output; NULL if the node leaves it out. */
static inline const oph_type *oph_output_type(oph_call *call, int64_t output) {
    return call->api->output_type(call, output);
}

/* The input's contents, or NULL if they are not known yet. */
static inline const oph_tensor *oph_input_constant(oph_call *call, int64_t input) {
    return call->api->input_constant(call, input);
}

/* The elements of an int32, int64 or bool input of at most OPH_MAX_VALUES elements, each of which
 * may be named or unknown; NULL if it is not such a tensor or nothing is known of them. */
enum { OPH_MAX_VALUES = 64 };
static inline const oph_dim *oph_input_values(oph_call *call, int64_t input, int64_t *out_count) {
    return call->api->input_values(call, input, out_count);
}

/* Add to what is known of an output. A contradiction is an error; an absent output is ignored.
 * Dimensions left unknown before `compute` mean that it calls oph_allocate_output. */
static inline oph_code oph_set_output_dtype(oph_call *call, int64_t output, oph_dtype dtype) {
    return call->api->set_output_dtype(call, output, dtype);
}
static inline oph_code oph_set_output_shape(oph_call *call, int64_t output, int32_t rank,
                                            const oph_dim *dims) {
    return call->api->set_output_shape(call, output, rank, dims);
}

/* Gives the elements of a small int32, int64 or bool output to later shape functions. If all are
 * known when a graph is checked, the output becomes a constant. */
static inline oph_code oph_set_output_values(oph_call *call, int64_t output, int64_t count,
                                             const oph_dim *values) {
    return call->api->set_output_values(call, output, count, values);
}

/* ---- Resources ---- */

/* Makes `instance` a new resource of the output's declared type, and sets the output to its
 * handle. The host owns `instance` from here on, and destroys it if this fails. One that
 * a device's kernel makes belongs to that device, and no node elsewhere may take it. [in `compute`]
 */
static inline oph_code oph_output_resource(oph_call *call, int64_t output, void *instance) {
    return call->api->output_resource(call, output, instance);
}

/* The handle in a resource input, whose type the host has checked. It is borrowed. */
static inline oph_resource *oph_input_handle(const oph_call *call, int64_t input) {
    return *(oph_resource *const *)call->inputs[input]->data;
}

/* The instance behind a handle that is borrowed or retained. The host locks only inputs. */
static inline void *oph_resource_instance(oph_call *call, oph_resource *resource) {
    return call->api->resource_instance(call, resource);
}
static inline void *oph_input_resource(oph_call *call, int64_t input) {
    return oph_resource_instance(call, oph_input_handle(call, input));
}

/* Keep a resource beyond the callback, and let it go in a later one. Releasing a reference that
 * the plugin does not hold is logged as an error and ignored. [any callback] */
static inline void oph_retain(oph_call *call, oph_resource *resource) {
    call->api->retain(call, resource);
}
static inline void oph_release(oph_call *call, oph_resource *resource) {
    call->api->release(call, resource);
}

/* Runs the loading op "domain.Name", or finds the shared resource that it made, and retains the
 * result for the caller. Paths are taken against the current folder. [in `compute` and `create`] */
static inline oph_code oph_load_resource(oph_call *call, const char *op,
                                         const oph_attribute *const *attributes,
                                         int64_t attribute_count, oph_resource **out_resource) {
    return call->api->load_resource(call, op, attributes, attribute_count, out_resource);
}

/* Appends bytes to the state that is being saved. [in `save`] */
static inline oph_code oph_write_state(oph_call *call, const void *data, uint64_t bytes) {
    return call->api->write_state(call, data, bytes);
}

#ifdef __cplusplus
}
#endif

/* Defines oph_plugin_entry for a plugin that has only ops: OPH_PLUGIN("domain", &op, ...). */
#define OPH_PLUGIN(domain_name, ...)                                                               \
    const oph_plugin *oph_plugin_entry(const oph_api *api) {                                       \
        static const oph_op *const ops[] = {__VA_ARGS__, NULL};                                    \
        static const oph_plugin plugin = {                                                         \
            sizeof(oph_plugin), domain_name, ops, NULL, NULL, NULL, 0, 0, 0, NULL};                \
        (void)api;                                                                                 \
        return &plugin;                                                                            \
    }

#endif
