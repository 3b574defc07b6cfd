/* An example is all that one call of an op needs: attributes, inputs and the outputs to ask for.
 * It comes from a sample, is made up from the signature, or is derived from another example. It
 * lies in kept memory. */
#ifndef OPHOST_CHECK_EXAMPLE_H
#define OPHOST_CHECK_EXAMPLE_H

#include "common/json.h"
#include "subject.h"
#include "tensors.h"

enum {
    MOST_ATTRIBUTES = 32,
    MOST_OPERANDS = 48, /* of each direction, with variadic ones spread out */
    MOST_DEPTH = 4,     /* of makers that need makers */
    RECIPE_SIZES = 4,
    FILE_FORMS = 8,
};

struct operand {
    const oph_argument_info *argument;
    const char *name;         /* the argument's, with a number for a variadic one */
    bool present;             /* false for an optional one that is left out */
    const oph_tensor *tensor; /* an input is a tensor, or else a handle that `maker` outputs */
    const struct example *maker;
    const struct example *primer; /* NULL, or a call that fills the new resource first */
    const oph_value *handle;      /* NULL, or one that `maker` has made already; borrowed */
};

/* How to make up what a sample does not say. */
struct recipe {
    int rank;                    /* of a shape that the signature leaves open */
    int64_t sizes[RECIPE_SIZES]; /* for each new dimension in turn; the last one repeats */
    int variant;                 /* which of its types each type variable takes */
    int64_t number;              /* for required attributes */
    enum values values;
    int file_form; /* for a required path */
    bool optional_inputs;
    bool optional_outputs;
};

extern const struct recipe plain_recipe;

struct example {
    const oph_op_info *op;
    const char *origin;   /* "sample 2" or "made up" */
    const char *obstacle; /* NULL, or why it is not whole and cannot be run */
    bool is_sample;       /* just as it is written, so the op must accept it */
    bool is_made_up;      /* its inputs owe nothing to a sample */
    struct recipe recipe;
    const char *invented_file; /* the name of a path attribute that was made up, or NULL */
    const oph_attribute *attributes[MOST_ATTRIBUTES]; /* as in the signature; NULL if not given */
    struct operand inputs[MOST_OPERANDS], outputs[MOST_OPERANDS];
    int input_count, output_count;
    const json_value *expected; /* or NULL */
    struct example *next;
};

/* ---- search.c ---- */

/* What is known of the inputs that an op takes. */
struct examples {
    const oph_op_info *op;
    const json_value *samples;
    struct example *accepted;     /* samples first */
    const struct example *filled; /* NULL, or the one of them whose resource a primer has filled */
    const char *obstacle;         /* why there are none */
    struct example *refused;      /* the first that was made up, which another state may accept */
    struct example *variants;     /* see find_variants */
    bool has_variants;
    struct examples *next;
};

/* Runs the op on its samples and on made-up inputs, the first time that it is asked. It fails the
 * check if it meets a fault. What it finds depends on the seed and the op alone. */
const struct examples *find_examples(const struct subject *subject, const oph_op_info *op);

/* Likewise: the first accepted example, with other values of its attributes that are accepted. */
const struct example *find_variants(const struct subject *subject, const oph_op_info *op);

/* The first accepted example that was made up, or NULL. */
const struct example *first_made_up(const struct examples *examples);

/* Costly checks take only the samples, up to a few, the first example that was made up, and the
 * one whose resource is filled. */
const struct example *next_main_example(const struct examples *examples,
                                        const struct example *previous);

/* ---- sample.c. Each fails the check if a sample is malformed. ---- */

const json_value *samples_parse(const oph_op_info *op);

struct example *example_from_sample(const struct subject *subject, const struct examples *examples,
                                    size_t index, const struct recipe *recipe);

/* With the attributes of the first sample, if there is one. */
struct example *example_from_recipe(const struct subject *subject, const struct examples *examples,
                                    const struct recipe *recipe);

/* What a sample expects of an output that has turned out to be of `dtype`, or NULL. */
const oph_tensor *example_expected(const struct subject *subject, const struct example *example,
                                   const struct operand *output, oph_dtype dtype);

/* ---- invent.c ---- */

/* How many variants it takes to give each type variable each of its types. */
int variant_count(const oph_op_info *op);

/* Fills in the required attributes that are missing, and the tensor inputs that have no value. */
void invent_attributes(struct example *example);
void invent_inputs(struct example *example, int64_t most_elements);

/* The type that an input of the example must have, or else the one that `variant` picks. */
oph_dtype invent_dtype(const struct example *example, const oph_argument_info *argument,
                       int variant);

/* Inputs with no written shape all get one, as if each were [*]. */
const char *const *written_dims(const oph_argument_info *argument, int64_t *out_count);

/* ---- derive.c ---- */

/* "sample 2: x float32[3], y int64[]", until the next call. */
const char *example_label(const struct example *example);

/* A copy whose origin tells of the change, unless that is NULL. */
struct example *example_derive(const struct example *example, const char *change);

/* Gives a derived example its own copy of an input, to be changed. */
const oph_tensor *example_edit(struct example *example, int input);

/* The value that the op sees, which may be its default; or NULL. */
const oph_attribute *example_attribute(const struct example *example, int64_t index);

/* Sets an attribute of a derived example; of a list of numbers, the last item. */
void example_set_number(struct example *example, int64_t index, double number);
void example_set_text(struct example *example, int64_t index, const char *text);

/* Whether it only says where a loading op's resource is kept. */
bool attribute_is_for_sharing(const oph_attribute_info *attribute);

/* A dimension that the signature does not fix. Those that go with it change with it. */
struct axis {
    int input;
    int32_t index;
    bool is_alone; /* though another input's is equal, which the signature does not demand */
};

enum { MOST_AXES = 8 };
int example_axes(const struct example *example, struct axis out_axes[MOST_AXES]);
int64_t example_size(const struct example *example, struct axis axis);

/* Changes a derived example, unless an input would have too many elements. Elements are repeated,
 * which keeps an index in range, but floats that were made up are made up anew. */
bool example_resize(struct example *example, struct axis axis, int64_t size, int64_t most_elements);

/* Gives a derived example other floats, of the same signs. */
void example_vary(struct example *example);

/* ---- files.c ---- */

/* The bytes are kept, with a zero after them. */
bool file_read(const char *path, int64_t most_bytes, oph_string *out_bytes, problem *why);

/* Writes a new file in the current folder, which is a temporary one, and returns its name. */
const char *file_write(oph_string bytes);

#endif
