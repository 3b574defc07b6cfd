/* The parts of a model while they are being read, and the rules that hold in both of ONNX's
 * syntaxes. The readers fill in drafts, and hand them over here. */
#ifndef OPHOST_FORMATS_DRAFT_H
#define OPHOST_FORMATS_DRAFT_H

#include "base/input.h"
#include "formats/schema.h"
#include "graph/graph.h"

struct model_draft {
    oph_graph *graph;
    struct arena *arena;     /* for what lasts until the model has been read */
    const char *real_folder; /* of the file that the model's name is a link to, or NULL */
    int64_t node_count;
    struct map ties; /* to the first parameter that had each */

    /* What bounds the memory of tensors that are not stored whole in the model's own file. */
    struct map external_files, external_tensors;
    uint64_t external_size, external_read;
    uint64_t sparse_stored, sparse_made;
};

/* The readers. They fill in an empty graph whose folder is set. Text errors start with the line and
 * column; binary ones have no location. */
MUST_USE oph_error *read_binary_model(struct input *input, struct model_draft *model);
MUST_USE oph_error *read_text_model(struct input *input, struct model_draft *model);

/* ---- Types and tensors ---- */

struct type_draft {
    bool is_present;
    const char *unsupported; /* the name of a type that we do not have, or NULL */
    oph_dtype dtype;
    int32_t rank;
    oph_dim dims[OPH_MAX_RANK];
    const char *dim_names[OPH_MAX_RANK];
};

/* `element` may be NULL, for ONNX's "undefined". */
void type_draft_set_element(struct type_draft *type, const struct element_type *element);
MUST_USE oph_error *type_draft_add_dim(struct type_draft *type, oph_dim dim, const char *name);

/* Checks that a tensor can have the type, and gives its number of elements. */
MUST_USE oph_error *type_draft_count(const struct type_draft *type, uint64_t *out_count);

/* A tensor of a checked type, which `arena` holds. */
MUST_USE oph_error *tensor_draft_create(struct arena *arena, const struct type_draft *type,
                                        oph_value **out_value);

/* Stores an integer, a bool, or the bits of a float16. */
MUST_USE oph_error *tensor_draft_set(oph_value *value, int64_t index, int64_t integer);

/* Reads raw data from a range of the input, which must have the tensor's size. */
MUST_USE oph_error *tensor_draft_read(struct arena *arena, const struct type_draft *type,
                                      struct input *input, uint64_t offset, uint64_t length,
                                      oph_value **out_value);

/* The entries of a tensor's external_data, or NULL. */
struct external_draft {
    const char *location;
    const char *offset;
    const char *length;
};
void external_draft_set(struct external_draft *external, const char *key, const char *value);

/* The model's arena holds the result. */
MUST_USE oph_error *external_draft_read(struct model_draft *model, const struct type_draft *type,
                                        const struct external_draft *external,
                                        oph_value **out_value);

/* ---- Attributes and nodes ---- */

struct attribute_draft {
    const char *name;
    const char *reference;             /* the caller's attribute that it stands for, or NULL */
    const struct attribute_type *type; /* NULL until it is known */
    LIST(int64_t) ints;
    LIST(float) floats;
    LIST(oph_string) strings;
    oph_value *tensor;
    oph_graph *graph;
};

/* Start one as `{.arena = {.host = host}, .op = "", .name = ""}`, and free the arena afterwards. */
struct node_draft {
    struct arena arena;
    const char *domain;
    const char *op;
    const char *name;
    const char *overload;
    const char *device;
    const char *refusal; /* why an attribute was left out, or NULL */
    int64_t line;
    name_list inputs;
    name_list outputs;
    LIST(const oph_attribute *) attributes;
    LIST(struct attribute_reference) references;
};

/* Its name, or else its first output's. */
const char *node_draft_label(const struct node_draft *node);
bool node_draft_is_constant(const struct node_draft *node);

/* The lists of the attribute must last as long as the node's arena. */
MUST_USE oph_error *node_draft_add_attribute(struct node_draft *node,
                                             const struct attribute_draft *attribute);

/* ---- Graphs ---- */

struct graph_draft {
    struct model_draft *model;
    oph_graph *graph;
    int32_t depth;
    struct arena *arena;    /* for what lasts until the graph has been read */
    int64_t line;           /* of the part of a text that is being read, or zero */
    struct map unsupported; /* the values of types that we lack, by name */
};

/* Starts a body or a function inside `outer`. `arena` holds its graph. */
MUST_USE oph_error *graph_draft_start_inner(const struct graph_draft *outer, struct arena *arena,
                                            struct graph_draft *out_inner);

enum value_role { ROLE_INPUT, ROLE_OUTPUT, ROLE_DECLARED };
MUST_USE oph_error *graph_draft_add_value(struct graph_draft *draft, enum value_role role,
                                          const char *name, const struct type_draft *type);
MUST_USE oph_error *graph_draft_add_node(struct graph_draft *draft, const struct node_draft *node);
MUST_USE oph_error *graph_draft_add_default(struct graph_draft *draft,
                                            const struct attribute_draft *attribute);

/* Copies with one `tie`, unless that is NULL, become one parameter. A copy that has been edited
 * stays apart, so that the model computes what it does in any other runtime. */
MUST_USE oph_error *graph_draft_add_parameter(struct graph_draft *draft, const char *name,
                                              oph_value *value, const char *tie);
MUST_USE oph_error *graph_draft_set_name(struct graph_draft *draft, const char *name);
MUST_USE oph_error *graph_draft_finish(struct graph_draft *draft);

/* An entry that holds a zero byte is left out. */
MUST_USE oph_error *model_draft_add_metadata(struct model_draft *model, oph_string key,
                                             oph_string value);

/* ---- Types that we lack ---- */

/* Each consumes `error`. One that is not OPH_UNSUPPORTED is returned. Otherwise reading goes on:
 * with the graph refused, without the constant `name`, or without an attribute of the node. */
MUST_USE oph_error *graph_draft_refuse(struct graph_draft *draft, oph_error *error);
MUST_USE oph_error *graph_draft_leave_out(struct graph_draft *draft, const char *name,
                                          oph_error *error);
MUST_USE oph_error *node_draft_refuse(struct node_draft *node, const char *attribute,
                                      oph_error *error);

/* Notes that a value is declared with such a type. */
MUST_USE oph_error *graph_draft_note_type(struct graph_draft *draft, enum value_role role,
                                          const char *name, const char *type);

/* Refuses the graph, or the body in it, that uses any of those values. */
MUST_USE oph_error *graph_draft_settle_unsupported(struct graph_draft *draft);

#endif
