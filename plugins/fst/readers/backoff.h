/* The n-grams of a backoff language model, and the acceptor that is built from them. */
#ifndef FST_BACKOFF_H
#define FST_BACKOFF_H

#include "builder.h"

typedef struct gram {
    uint32_t context; /* the index of its other words among the shorter n-grams; 0 in a unigram */
    int32_t word;     /* the index of its last word among the unigrams */
    float cost;       /* NaN if it is there only as a context, and costs what backing off does */
    float backoff;
} gram;

/* What `labels` has for a word that is no label. */
enum { WORD_LEFT_OUT = -1, WORD_START = -2, WORD_END = -3 };

typedef struct backoff_model {
    list *grams; /* for each length from 1 to `order` */
    int64_t order;
    list labels; /* int32_t, for each unigram */
} backoff_model;

/* WORD_START may be only the first word of an n-gram, WORD_END only the last, and WORD_LEFT_OUT
 * only a unigram. Of two equal n-grams the first counts. It empties the lists of n-grams as it
 * goes, so that they and the FST are never in memory in full together. */
oph_code backoff_build(backoff_model *model, fst_builder *builder);

#endif
