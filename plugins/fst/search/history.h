/* The words of a search's paths: a tree of links, each of which points to the word before. */
#ifndef FST_SEARCH_HISTORY_H
#define FST_SEARCH_HISTORY_H

#include "../arrays.h"

enum { NO_LINK = -1, NO_FRAME = -1 };

typedef struct word {
    int32_t label;
    int32_t start_frame;
    int32_t frame;
} word;

typedef struct word_link {
    uint64_t hash;    /* of all the labels up to this one */
    int32_t previous; /* a lower index, or NO_LINK */
    word word;
} word_link;

/* One way to have come this far. Costs are doubles since they add up over hours. */
typedef struct path {
    double cost;         /* infinity in a place that has no path */
    int32_t link;        /* of its last word, or NO_LINK */
    int32_t start_frame; /* of the word after that, or NO_FRAME */
} path;

/* All zeros is an empty one. Give `links` to oph_free. */
typedef struct history {
    word_link *links;
    int32_t count;
    int32_t capacity;
} history;

static inline uint64_t history_hash(const history *words, int32_t link) {
    return link == NO_LINK ? 0 : words->links[link].hash;
}

/* Makes room for `count` links in all. */
oph_code history_reserve(oph_call *call, history *words, int32_t count);

/* Drops the links that none of `paths` leads to, and renumbers the others. */
void history_collect(history *words, path *paths, int64_t path_count);

/* How many words all of `paths` begin with. After history_collect, those are the first links. */
int32_t history_count_settled(const history *words, const path *paths, int64_t path_count);

/* Forgets the first `count` links, which must be settled. */
void history_drop(history *words, int32_t count, path *paths, int64_t path_count);

/* The words that end in `link`, in order, for oph_free. */
oph_code history_trace(oph_call *call, const history *words, int32_t link, word **out_words,
                       int64_t *out_count);

#endif
