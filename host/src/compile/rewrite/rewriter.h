/* What the files of the rewrite pass share. Each section names its file. */
#ifndef OPHOST_COMPILE_REWRITE_REWRITER_H
#define OPHOST_COMPILE_REWRITE_REWRITER_H

#include "compile/compiler.h"
#include "compile/rewrite/pattern.h"

struct link {
    struct operation *operation;
    struct link *next;
};

/* The pass sees the program as a full run would be with the fusions so far. */
struct variable_use {
    struct operation *producer;
    struct link *expanded; /* the ops whose definitions compute it as one of their outputs */
    struct link *readers;  /* some may have been absorbed since */
    int64_t read_count;    /* by the others, and as an output of its block */
};

struct operation_use {
    struct block *block; /* NULL if it is absorbed, or if a full run does not need it */
    int64_t position;    /* in the block; a fused op has that of its last member */
    bool is_member;      /* of the match being looked at */
};

struct rewriter {
    struct compiler *compiler;
    struct program *program;
    struct arena *scratch;
    struct variable_use *variables;        /* by id */
    LIST(struct operation_use) operations; /* by id */
    struct map by_op;                      /* from a full name, to an operation_list */
    int64_t first_fused_id;
    int64_t fusion_count;
};

static inline struct operation_use *use_of(const struct rewriter *rewriter,
                                           const struct operation *operation) {
    return &rewriter->operations.items[operation->id];
}

/* ---- rewrite.c ---- */

/* Takes in an operation that a full run needs. */
MUST_USE oph_error *rewriter_add(struct rewriter *rewriter, struct operation *operation,
                                 struct operation_use use);

/* Whether a run must check something of the variable, and so must compute it. */
bool variable_is_checked(const struct program *program, const struct variable *variable);

/* ---- match.c ---- */

/* Whether an operation gives its outputs from its inputs, and does no more. */
bool operation_is_pure(const struct operation *operation);

/* Fuses a match of the pattern whose last node is `root`, if there is one. */
MUST_USE oph_error *match_at(struct rewriter *rewriter, struct pattern *pattern,
                             struct operation *root);

/* ---- fuse.c ---- */

/* Fuses the nodes that the pattern is bound to, unless its op cannot stand for them. It takes one
 * from `budget` for each reader that it looks at. */
MUST_USE oph_error *fuse(struct rewriter *rewriter, const struct pattern *pattern, int64_t *budget,
                         bool *out_fused);

#endif
