/* An example is all that one call of an op needs: attributes, inputs and the outputs to ask for.
 * It comes from a sample or is made up from the signature, and lasts as long as the process. */
#ifndef OPHOST_CHECK_EXAMPLE_H
#define OPHOST_CHECK_EXAMPLE_H

#include "subject.h"

enum {
    MOST_ATTRIBUTES = 32,
    MOST_OPERANDS = 48, /* of each direction, with variadic ones spread out */
    MOST_DEPTH = 4,     /* of makers that need makers */
    RECIPE_SIZES = 4,
};

struct operand {
    const oph_argument_info *argument;
    const char *name;         /* the argument's, with a number for a variadic one */
    bool present;             /* false for an optional one that is left out */
    const oph_tensor *tensor; /* an input is a tensor, or else a handle that `maker` outputs */
    const struct example *maker;
};

/* How to make up what a sample does not say. */
struct recipe {
    int rank;                    /* of a shape that the signature leaves open */
    int64_t sizes[RECIPE_SIZES]; /* for each new dimension in turn; the last one repeats */
    int variant;                 /* which of its types each type variable takes */
    int64_t number;              /* for required attributes */
    bool optional_inputs;
    bool optional_outputs;
    bool wide_integers; /* negative and larger ones too, where most are 0, 1 or 2 */
};

extern const struct recipe plain_recipe;

struct example {
    const oph_op_info *op;
    const char *origin; /* "sample 2" or "made-up inputs" */
    bool is_sample;
    struct recipe recipe;
    const oph_attribute *attributes[MOST_ATTRIBUTES]; /* as in the signature; NULL if not given */
    struct operand inputs[MOST_OPERANDS], outputs[MOST_OPERANDS];
    int input_count, output_count;
    struct example *next;
};

/* ---- sample.c ---- */

int64_t sample_count(const oph_op_info *op);

/* Each fails the check if a sample is malformed, and gives up if something cannot be made up. */
struct example *example_from_sample(const struct subject *subject, int64_t index,
                                    const struct recipe *recipe);

/* With the attributes of the first sample, if there is one. NULL if an input would be too large. */
struct example *example_from_recipe(const struct subject *subject, const struct recipe *recipe);

/* ---- invent.c ---- */

/* How many variants it takes to give each type variable each of its types. */
int variant_count(const oph_op_info *op);

/* Fills in the required attributes that are missing, and the tensor inputs that have no value.
 * The second returns false if one would be too large. */
void invent_attributes(const struct subject *subject, struct example *example);
bool invent_inputs(const struct subject *subject, struct example *example);

/* The type that an input of the example must have, or else the one that `variant` picks. */
oph_dtype invent_dtype(const struct example *example, const oph_argument_info *argument,
                       int variant);

/* ---- example.c ---- */

/* "sample 2: x float32[3], y int64[]" */
const char *example_label(const struct example *example);

/* A copy in which each dimension of size `from` has size `to`. Elements are repeated, which keeps
 * an index in range. NULL if an input would be too large. */
struct example *example_resize(const struct example *example, int64_t from, int64_t to);

/* A copy whose first input has its elements in another order, and other floats. */
struct example *example_vary(const struct example *example);

/* Tensors that last as long as the process; NULL if they would be too large to check quickly. */
oph_tensor *tensor_new(oph_dtype dtype, int32_t rank, const int64_t *shape);
oph_tensor *tensor_random(const struct subject *subject, oph_dtype dtype, int32_t rank,
                          const int64_t *shape, bool wide_integers);

#endif
