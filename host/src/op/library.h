/* One generation of a plugin: its descriptors, checked and copied. */
#ifndef OPHOST_OP_LIBRARY_H
#define OPHOST_OP_LIBRARY_H

#include "base/map.h"
#include "op/signature.h"

struct op {
    oph_op descriptor; /* its strings are copies */
    oph_op_info info;  /* with the flags that the host worked out */
    struct signature signature;
    const char *full_name;     /* "domain.Name", or "Name" in ONNX's domain */
    const char *gradient_name; /* a full name too, or NULL */
    oph_library *library;
    const struct op *namesake; /* the library's next op of that full name */
};

struct kernel {
    oph_kernel descriptor; /* `op` is a full name, and `device` is never NULL */
    oph_library *library;
};

struct oph_library {
    struct owner owner;
    struct arena arena;
    oph_library_info info;
    const char *name;   /* the file's, without its folder */
    struct map ops;     /* by full name */
    struct map domains; /* the newest version of each, as an int64_t */
    LIST(struct kernel) kernels;
    LIST(struct resource_type *) resource_types;
    LIST(struct device_kind *) device_kinds;
    struct owner *module;  /* the loader's mapping, or NULL for an embedder's ops */
    struct worker *worker; /* where its code runs, if its callbacks are proxies; otherwise NULL */
    /* What it holds through oph_allocate. A block may outlive its plugin, so this struct's memory
     * goes with the tally. */
    struct tally allocated;
    oph_library *next;              /* in the host's list */
    atomic_bool changes_float_mode; /* a callback has been caught at it */
};

/* Where a descriptor came from. */
struct library_source {
    const char *path;
    int64_t generation;
    const char *reload_warning;
    struct owner *module;  /* handed over, also if creation fails; may be NULL */
    struct worker *worker; /* which `module` keeps alive; may be NULL */
};

MUST_USE oph_error *library_create(oph_host *host, const oph_plugin *plugin,
                                   struct library_source source, oph_library **out_library);

/* The live library after `previous`, or the first for NULL; NULL at the end. It releases the one
 * and retains the other. */
oph_library *library_next(oph_host *host, oph_library *previous);

/* "" for NULL and "ai.onnx". */
const char *domain_canonical(const char *domain);

/* "domain.Name", or NULL if out of memory. */
MUST_USE const char *op_full_name(struct arena *arena, const char *domain, const char *name);

static inline bool op_has(const struct op *op, uint64_t flag) {
    return op->info.flags & flag;
}

/* Whether a mask over the inputs of the signature has a node's input, which may be variadic. */
static inline bool op_mask_has_input(const struct op *op, uint64_t mask, int64_t input) {
    return mask >> (argument_at(&op->signature.inputs, input) - op->signature.inputs.items) & 1;
}

static inline bool op_reads_only_shape(const struct op *op, int64_t input) {
    return op_mask_has_input(op, op->descriptor.shape_only_inputs, input);
}

/* Whether one thread at a time may run a node of this op. */
static inline bool op_is_serial(const struct op *op) {
    return op_has(op, OPH_OP_HAS_STATE) && !op_has(op, OPH_OP_THREAD_SAFE);
}

#endif
