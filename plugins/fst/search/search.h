/* Viterbi beam search by token passing. It reads frames of scores, or a text of labels. */
#ifndef FST_SEARCH_SEARCH_H
#define FST_SEARCH_SEARCH_H

#include "next_labels.h"
#include "tokens.h"
#include "words.h"

enum { NO_BLANK = -1 };

/* What to search and how. Any number of searches may share one. */
typedef struct search_setup {
    const search_graph *graph;
    const fst *lm;                /* or NULL */
    word_costs *words;            /* or NULL */
    const label_set *next_labels; /* for search_read_text and search_epsilons_from */
    pruning limits;
    int32_t nbest;
    double acoustic_scale;
    int64_t label_offset;
    int64_t ctc_blank; /* a column, or NO_BLANK */
} search_setup;

/* A task may not call oph_fail, so it leaves this for search_fail. */
typedef struct search_fault {
    enum { NO_FAULT, NEGATIVE_CYCLE, BACKOFF_CYCLE, READS_BLANK, TOO_LARGE } kind;
    int32_t state;
} search_fault;

/* A function that fails has also stopped `poll`. The search must then be cleared. */
typedef struct search {
    const search_setup *setup;
    poller *poll;
    token_set tokens;
    history words;
    int32_t frame_count; /* that it has read */
    int32_t collect_at;  /* so many links */
    double beam;         /* of this step */
    double cutoff;       /* no dearer path is made in this step */
    label_set wanted;    /* in a text, what comes after this step */
    search_fault fault;
} search;

typedef struct hypothesis {
    float cost;  /* infinity if there is none */
    word *words; /* for oph_free */
    int64_t word_count;
} hypothesis;

/* A search with no tokens yet. */
search search_create(const search_setup *setup, poller *poll);
void search_clear(oph_call *call, search *self);

/* Begins at the graph's start, and forgets all that went before. */
oph_code search_start(search *self);

/* Begins at `state` instead, and enters only the states whose `next_labels` are not empty. */
oph_code search_epsilons_from(search *self, int32_t state);

/* The scores are below infinity, and there is a column for each of the graph's labels. */
oph_code search_read_frames(search *self, const float *log_probs, int64_t frame_count,
                            int64_t column_count);

/* Keeps every path that can go on to read all of `labels` and end. It has no use for `words`, CTC
 * or more than one best. */
oph_code search_read_text(search *self, const int32_t *labels, int64_t count);

/* Gives the `nbest` cheapest distinct hypotheses. If `may_end`, they are those that end in a final
 * state, unless there are none; `*out_has_ended` says which. */
oph_code search_best(search *self, bool may_end, hypothesis *out_best, bool *out_has_ended);

/* Gives `code`, which a search gave, and records a message for it if there is none yet. */
oph_code search_fail(oph_call *call, const search_setup *setup, search_fault fault, oph_code code);

#endif
