/* The call frame: the host's side of each oph_call. */
#ifndef OPHOST_OP_CALL_H
#define OPHOST_OP_CALL_H

#include "base/budget.h"
#include "base/float_mode.h"
#include "base/stop.h"
#include "op/site.h"

/* What the callbacks on one thread of a run share.
 *
 * Nothing is done before or after a kernel on the hot path. Instead the scratch memory and the
 * message belong to the pair (call, round), and are reset by the first use from another pair.
 * Whoever may run the same call again starts a new round first. */
struct workspace {
    uint64_t round;
    struct stop *stop; /* may be NULL */
    struct budget *budget;
    int64_t threads;
    const void *scope; /* of containers, as in a shared_request */

    const struct call *user;
    uint64_t user_round;
    struct scratch scratch;
    oph_error *error;
};

/* For callbacks outside any run: one thread, no deadline and no memory limit. It lasts until the
 * end of the enclosing block, and needs workspace_free. */
#define WORKSPACE(host_)                                                                           \
    (&(struct workspace){.budget = &(struct budget){.host = (host_)}, .threads = 1})

/* Frees the scratch memory and any message. The workspace can be used again. */
void workspace_free(struct workspace *workspace);

/* How the owner of a frame stores what `compute` makes. */
struct call_outputs {
    oph_error *(*allocate)(struct call *call, int64_t output, int32_t rank, const int64_t *shape);
    /* Takes over the run's reference, and writes the handle to the output. */
    void (*keep_resource)(struct call *call, int64_t output, oph_resource *resource);
    oph_error *(*device_scratch)(struct call *call, size_t bytes, void **out_memory);
};

enum { CALL_REFUSED = 1 << 30 };

struct call {
    /* Zero, or CALL_REFUSED once the host has refused it something. It is read after each kernel,
     * so it lies beside the fields of `base` that every kernel reads. */
    oph_code refusal;
    bool has_used_workspace; /* for an owner who starts a new round only when it must */
    oph_call base;
    struct float_mode mode; /* the thread's before the callback */
    struct workspace *workspace;
    oph_library *library;
    const struct site *site; /* NULL in the callbacks of a resource type or a device */
    /* Each is set in one kind of callback alone. */
    const struct call_outputs *outputs;
    struct inferring *inferring;
    struct buffer *prepared;
    struct state_writer *saving;
};

extern const oph_api call_api;

/* A frame with the site's attributes and counts, and no tensors. */
struct call call_for(const struct site *site, struct workspace *workspace);

/* A frame for a callback that belongs to no op. */
struct call call_for_library(oph_library *library, void *user_data, struct workspace *workspace);

static inline struct call *call_of(oph_call *base) {
    return CONTAINER_OF(base, struct call, base);
}

static inline oph_host *call_host(const struct call *call) {
    return call->library->arena.host;
}

/* The op's name, or else the plugin's. */
static inline const char *call_name(const struct call *call) {
    return call->site ? call->site->op->full_name : call->library->name;
}

/* Points the frame at a kernel. */
static inline void call_use_kernel(struct call *call, struct compute compute) {
    call->base.user_data = compute.user_data;
    call->library = compute.library;
}

/* Keeps `error` as the callback's, unless it has one, and returns its code. NULL gives OPH_OK. */
oph_code call_fail(struct call *call, oph_error *error);

/* The same for the host's answer to a request, after which the callback fails whatever it returns.
 */
oph_code call_refuse(struct call *call, oph_error *error);

/* Zero if a callback that returned `code` has succeeded. On the hot path it costs no more than
 * testing the code. */
static inline oph_code call_outcome(const struct call *call, oph_code code) {
    return code | call->refusal;
}

/* The error for an outcome that is not zero; without its location. */
COLD MUST_USE NON_NULL oph_error *call_error(struct call *call, oph_code code);

/* Puts `mode` back. If the callback had changed it, marks the library, and warns the first time. */
void call_restore_mode(const struct call *call);

/* Ends a callback that returned `code`. */
MUST_USE static inline oph_error *call_check(struct call *call, oph_code code) {
    call_restore_mode(call);
    code = call_outcome(call, code);
    return code == OPH_OK ? NULL : call_error(call, code);
}

/* Ends a callback that cannot fail, and frees its workspace. */
void call_end(const struct call *call);

/* Scratch memory that lasts as the plugin's own does. */
MUST_USE oph_error *call_scratch(struct call *call, size_t bytes, void **out_memory);

/* Per-node state. */
MUST_USE oph_error *call_create_state(const struct site *site, struct workspace *workspace,
                                      void **out_state);
void call_destroy_state(const struct site *site, void *state);

/* Gives a resource type the functions that call into its plugin. */
void call_serve_resource_type(struct resource_type *type);

#endif
