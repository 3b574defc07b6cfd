/* The words of a search's paths. */
#include "history.h"

#include <math.h>
#include <string.h>

#include "hash.h"

/* One number for each link lies behind the links, so that collecting cannot fail. */
static int32_t *new_numbers(const history *words) {
    return (int32_t *)(words->links + words->capacity);
}

oph_code history_reserve(oph_call *call, history *words, int32_t count) {
    if (count <= words->capacity) return OPH_OK;
    int64_t capacity = count + (int64_t)count / 2 + 1024;
    if (capacity > INT32_MAX) capacity = INT32_MAX;
    word_link *links = array_create(call, capacity, sizeof(word_link) + sizeof(int32_t));
    if (!links) return OPH_OUT_OF_MEMORY;
    if (words->count) memcpy(links, words->links, words->count * sizeof(word_link));
    oph_free(call, words->links);
    words->links = links;
    words->capacity = (int32_t)capacity;
    return OPH_OK;
}

void history_collect(history *words, path *paths, int64_t path_count) {
    if (!words->count) return;
    int32_t *numbers = new_numbers(words);
    memset(numbers, 0, words->count * sizeof *numbers);
    for (int64_t i = 0; i < path_count; i++) {
        if (paths[i].link != NO_LINK) numbers[paths[i].link] = 1;
    }
    for (int32_t i = words->count - 1; i >= 0; i--) {
        if (numbers[i] && words->links[i].previous != NO_LINK)
            numbers[words->links[i].previous] = 1;
    }
    int32_t kept = 0;
    for (int32_t i = 0; i < words->count; i++) {
        if (!numbers[i]) continue;
        word_link link = words->links[i];
        if (link.previous != NO_LINK) link.previous = numbers[link.previous];
        numbers[i] = kept;
        words->links[kept++] = link;
    }
    words->count = kept;
    for (int64_t i = 0; i < path_count; i++) {
        if (paths[i].link != NO_LINK) paths[i].link = numbers[paths[i].link];
    }
}

/* The trunk of the tree ends at the first link from which a path or a branch leaves it. */
int32_t history_count_settled(const history *words, const path *paths, int64_t path_count) {
    int32_t last = words->count - 1;
    for (int64_t i = 0; i < path_count; i++) {
        if (paths[i].cost < INFINITY && paths[i].link < last) last = paths[i].link;
    }
    for (int32_t i = 0; i < words->count; i++) {
        int32_t previous = words->links[i].previous;
        if (previous != i - 1 && previous < last) last = previous;
    }
    return last + 1;
}

void history_drop(history *words, int32_t count, path *paths, int64_t path_count) {
    words->count -= count;
    for (int32_t i = 0; i < words->count; i++) {
        word_link link = words->links[i + count];
        link.previous -= count;
        link.hash = hash_append(history_hash(words, link.previous), link.word.label);
        words->links[i] = link;
    }
    for (int64_t i = 0; i < path_count; i++) {
        if (paths[i].link != NO_LINK) paths[i].link -= count;
    }
}

oph_code history_trace(oph_call *call, const history *words, int32_t link, word **out_words,
                       int64_t *out_count) {
    int64_t count = 0;
    for (int32_t at = link; at != NO_LINK; at = words->links[at].previous) count++;
    word *traced = *out_words = array_create(call, count, sizeof(word));
    if (!traced) return OPH_OUT_OF_MEMORY;
    *out_count = count;
    for (int32_t at = link; count; at = words->links[at].previous) {
        traced[--count] = words->links[at].word;
    }
    return OPH_OK;
}
