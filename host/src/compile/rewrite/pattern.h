/* A pattern: one spelling of an op, as nodes to be looked for. It also holds what one attempt at a
 * match has bound so far. */
#ifndef OPHOST_COMPILE_REWRITE_PATTERN_H
#define OPHOST_COMPILE_REWRITE_PATTERN_H

#include "compile/build.h"
#include "compile/survey.h"

enum { PATTERN_NODE_LIMIT = 256 };

/* An attribute of the op. `depth` is that of the node which bound it, or zero. */
struct setting {
    int32_t depth;
    oph_attribute value; /* as the model has it; of kind zero if it is absent */
};

/* What a pattern says of an attribute or a constant: a value, `@name`, or else that it is absent.
 */
struct expectation {
    const oph_attribute *value;
    struct setting *setting;
};

/* A name in the pattern. */
struct term {
    bool is_constant;
    struct expectation constant;
    int32_t constant_rank;    /* OPH_RANK_UNKNOWN for a tensor that an attribute gives */
    oph_dtype constant_dtype; /* zero for such a tensor, and after a CastLike */

    int32_t depth;             /* as in a setting */
    struct variable *variable; /* NULL for an input that is absent */
};

struct pattern_node {
    const struct node *node;
    const struct op *op;
    enum cast_kind cast;
    struct term **inputs;           /* as in the node; NULL where it leaves one out */
    struct term **outputs;          /* likewise */
    struct expectation *attributes; /* in the order of the op's signature */
    struct operation *operation;    /* its match; NULL for a cast that the model does without */
};

struct pattern {
    const struct op *op;
    const oph_graph *graph;
    /* The last node of the text comes first. Each other one shares a term with an earlier one. */
    struct pattern_node *nodes;
    int32_t node_count;
    LIST(struct term *) terms;
    struct term **inputs;     /* by the op's signature; NULL for one that the text does not name */
    struct term **outputs;    /* likewise */
    struct setting *settings; /* likewise, by attribute */
    bool is_standard;         /* its op is of std */
    bool is_part;             /* another pattern has its op among its nodes */
    int64_t order;            /* in which it was declared */
};
typedef LIST(struct pattern *) pattern_list;

/* Reads a spelling of an op, and checks its form. Its nodes have no `op` or `attributes` yet. */
MUST_USE oph_error *pattern_read(struct arena *arena, const struct op *op, const char *text,
                                 struct pattern **out_pattern);

/* Gives them those. If the catalog lacks one of their ops, it leaves the pattern with no nodes. */
MUST_USE oph_error *pattern_resolve(struct arena *arena, const struct catalog *catalog,
                                    struct pattern *pattern);

/* In choose.c: the first of an op's spellings that holds for these attributes and arguments. */
MUST_USE oph_error *spelling_choose(const struct operation *operation, const char **out_text);

/* Also there: the patterns of the loaded plugins that the model has the ops for, in the order in
 * which they are tried. */
MUST_USE oph_error *patterns_choose(const struct survey *survey, struct arena *arena,
                                    pattern_list *out_patterns);

#endif
