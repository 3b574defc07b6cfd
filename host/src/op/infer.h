/* Inference for one node: first its signature, then its shape function. The same code serves when
 * a graph is checked and when shapes change in a run. */
#ifndef OPHOST_OP_INFER_H
#define OPHOST_OP_INFER_H

#include "op/call.h"

/* What is known of a value. */
struct fact {
    oph_type type;              /* its dimensions are symbols, with no `dim_names` */
    const oph_tensor *constant; /* its contents, or NULL */
    const oph_dim *values;      /* otherwise perhaps the elements of a small integer tensor */
    int64_t value_count;
};

/* A fact that is being worked out, with room for its dimensions. */
struct inferred_type {
    struct fact fact;
    oph_dim dims[OPH_MAX_RANK];
};

/* Starts an inferred type from what is known, or from nothing for NULL. */
void inferred_type_init(struct inferred_type *inferred, const oph_type *type);

/* Adds a shape to what is known. False, with nothing changed, if the two contradict each other. */
MUST_USE bool inferred_type_merge_shape(struct inferred_type *inferred, int32_t rank,
                                        const oph_dim *dims);

/* Whether two shapes can be the same. */
bool shapes_agree(int32_t rank, const oph_dim *dims, int32_t other_rank, const oph_dim *other_dims);

/* Whether two names of resource types are both known, and not the same. */
bool resource_types_differ(const char *a, const char *b);

/* The error for two values whose shapes do not fit their patterns together. Names come quoted. */
struct clashing {
    const char *name;
    const char *shape;
    const char *pattern;
};
COLD MUST_USE NON_NULL oph_error *shapes_clash(struct clashing value, struct clashing other);

/* Whether the rank and every dimension are known. */
bool shape_is_known(const oph_type *type);

struct inferring {
    const struct fact **inputs;     /* NULL for one that is absent */
    struct inferred_type **outputs; /* likewise */
    const symbol_list *symbols;     /* NULL during a run */
    uint64_t contents_read; /* the contents_bit of each input that the shape function read */
};

/* The last bit stands for all the later inputs too. */
static inline uint64_t contents_bit(int64_t input) {
    return UINT64_C(1) << (input < 63 ? input : 63);
}

/* Gives `inferring` its two arrays, of NULLs, in the call's scratch memory. */
MUST_USE oph_error *inferring_start(struct inferring *inferring, struct call *call,
                                    const symbol_list *symbols);

/* Says that an output is present. Its type lies in scratch memory. */
MUST_USE oph_error *inferring_want(struct inferring *inferring, struct call *call, int64_t output);

/* Checks the inputs, and fills in the outputs' types. */
MUST_USE oph_error *inferring_run(struct inferring *inferring, struct call *call);

/* The types that choose the kernel. */
struct kernel_types inferring_types(const struct inferring *inferring, const struct site *site);

/* The signature's part of the work, in op/match.c. */
MUST_USE oph_error *match_signature(const struct site *site, const struct inferring *inferring);

/* The slots of the function table for shape functions. */
const oph_type *infer_input_type(oph_call *base, int64_t input);
const oph_type *infer_output_type(oph_call *base, int64_t output);
const oph_tensor *infer_input_constant(oph_call *base, int64_t input);
const oph_dim *infer_input_values(oph_call *base, int64_t input, int64_t *out_count);
oph_code infer_set_output_dtype(oph_call *base, int64_t output, oph_dtype dtype);
oph_code infer_set_output_shape(oph_call *base, int64_t output, int32_t rank, const oph_dim *dims);
oph_code infer_set_output_values(oph_call *base, int64_t output, int64_t count,
                                 const oph_dim *values);

#endif
