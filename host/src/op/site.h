/* A site: one use of an op, with its attributes bound and its location in the model. */
#ifndef OPHOST_OP_SITE_H
#define OPHOST_OP_SITE_H

#include "op/device.h"

/* Where a node is, for messages. */
struct location {
    const char *file; /* or NULL */
    int64_t line;     /* or zero */
    const char *node; /* NULL for an op that is called with no graph */
    const char *domain;
    const char *op;
    const struct location *caller; /* the node that calls the function that this one is in */
    /* What it calls is its op's definition, whose nodes the model does not name. */
    bool is_expanded;
};

/* Appends `walk.onnxtxt:5: node "step" (fst.OpenFstTransition)`, and returns the whole text. */
const char *location_format(struct text *text, const struct location *location);

/* Consumes `error`, and returns it with the location in front. NULL stays NULL. */
COLD MUST_USE oph_error *location_error(const struct location *location, oph_error *error);

struct site {
    struct location location;
    const struct op *op;
    kernel_list kernels;
    const oph_attribute *const *attributes; /* in the signature's order */
    bool has_bfloat16_attribute;
    /* With a variadic argument spread out, and absent ones counted. */
    int64_t input_count;
    int64_t output_count;
    struct device *device;
    uint32_t host_inputs; /* on a device: as in oph_kernel */
};

/* Checks the attributes against the site's op, fills in defaults, and resolves paths against
 * `folder`, or the current one for NULL. The attributes in `given` must last as long as `arena`. */
MUST_USE oph_error *site_bind_attributes(struct site *site, struct arena *arena,
                                         const oph_attribute *const *given, int64_t count,
                                         const char *folder);

/* Checks how many inputs and outputs a node has, and sets the site's counts. */
MUST_USE oph_error *site_bind_counts(struct site *site, int64_t input_count, int64_t output_count);

/* A function that computes an op. */
struct compute {
    oph_code (*run)(oph_call *call); /* NULL if an aliasing op needs none */
    void *user_data;
    oph_library *library;
};

/* The types of a node, as far as they choose its kernel. */
struct kernel_types {
    oph_dtype first;   /* as oph_kernel.dtype; it may be unknown */
    oph_dtype second;  /* of input 1, which counts where input 0 is a condition */
    bool has_bfloat16; /* in any input or output */
};

/* Takes in an argument that is there. Add the outputs first, since input 0 goes before output 0. */
static inline void kernel_types_add(struct kernel_types *types, int64_t position,
                                    const oph_type *type) {
    if (position == 0) types->first = type->dtype;
    if (position == 1) types->second = type->dtype;
    types->has_bfloat16 |= type->dtype == OPH_BFLOAT16;
}

/* The type to name when there is no kernel. */
static inline oph_dtype kernel_types_named(struct kernel_types types) {
    return types.has_bfloat16 ? OPH_BFLOAT16 : types.first;
}

/* The kernel that a plugin added for a device and those types, or NULL. For a type that is not
 * known, one for all types is preferred to any other. */
const struct kernel *site_find_kernel(const struct site *site, const struct device *device,
                                      struct kernel_types types);

/* What computes the op for those types on the site's device. */
MUST_USE oph_error *site_choose_kernel(const struct site *site, struct kernel_types types,
                                       struct compute *out_compute);

#endif
