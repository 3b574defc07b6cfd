/* The comparison of two folders: their values in pairs, and what was found of each. */
#ifndef OPHOST_CLI_COMPARE_PAIRS_H
#define OPHOST_CLI_COMPARE_PAIRS_H

#include "folder.h"
#include "measure.h"

/* X(constant, name). Those before VERDICT_CLOSE are differences. */
#define VERDICTS(X)                                                                                \
    X(VERDICT_DIFFERS, "differs")                                                                  \
    X(VERDICT_TRANSPOSED, "transposed")                                                            \
    X(VERDICT_SHAPES, "shapes differ")                                                             \
    X(VERDICT_TYPES, "types differ")                                                               \
    X(VERDICT_CLOSE, "close")                                                                      \
    X(VERDICT_UNREADABLE, "unreadable")                                                            \
    X(VERDICT_PICKLE, "pickle")                                                                    \
    X(VERDICT_ONLY_FIRST, "only in first")                                                         \
    X(VERDICT_ONLY_REFERENCE, "only in reference")
#define ENUMERATOR(constant, name) constant,
typedef enum verdict { VERDICTS(ENUMERATOR) VERDICT_COUNT } verdict;
#undef ENUMERATOR

const char *verdict_name(verdict which);

typedef struct value_pair {
    const char *name;
    const folder_entry *entries[2]; /* NULL on a side that lacks the value */
    const folder_entry *origin;     /* the entry that says most of where it comes from */
    verdict verdict;
    char *types[2]; /* such as "float32[2, 3]", or NULL */
    int32_t rank;
    bool is_measured;
    measurement measured;
    char *worst[2];             /* the worst elements as JSON; NULL if all are equal */
    int32_t axes[OPH_MAX_RANK]; /* of a transpose */
    char *message;              /* why it is unreadable */
} value_pair;

static inline bool pair_differs(const value_pair *pair) {
    return pair->verdict < VERDICT_CLOSE;
}

static inline bool pair_has_step(const value_pair *pair) {
    return pair->measured.wants_step && pair->measured.found.differing;
}

/* Starts zeroed but for the first two members. */
typedef struct comparison {
    tolerance allowed;
    bool wants_heat;
    value_folder folders[2];
    value_pair *pairs; /* in the order of computation */
    int64_t pair_count;
    int64_t verdict_counts[VERDICT_COUNT];
    int64_t compared_count;
    int64_t differing_count;
    const value_pair *first_difference; /* or NULL */
} comparison;

/* The caller releases the comparison, whatever the outcome. */
bool comparison_run(comparison *whole, oph_host *host, const char *const paths[2], problem *why);
void comparison_release(comparison *whole);

/* Something was compared, nothing differs, and nothing stood in the way. */
bool comparison_agrees(const comparison *whole);

#endif
