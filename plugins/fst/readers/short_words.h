/* Finds the short words of a vocabulary. A symbol table takes three dependent reads for one, each
 * of which may miss the cache. This takes one read, which can be prefetched long before. */
#ifndef FST_SHORT_WORDS_H
#define FST_SHORT_WORDS_H

#include "../symbols.h"
#include "lines.h"

enum { SHORT_HEAD_BYTES = 8, SHORT_WORD_BYTES = 12 };

/* Its bytes, padded with zeros, and its label. All zeros is no word. */
typedef struct short_word {
    uint64_t head;
    uint32_t tail;
    int32_t label;
} short_word;

/* A hash table of short_word, with linear probing. Give `slots` to list_discard. */
typedef struct short_words {
    list slots;
} short_words;

/* The labels of `words` must be their indices. */
oph_code short_words_create(const symbol_table *words, poller *poll, short_words *out_table);

/* `field` must be short, and have FIELD_READABLE_BYTES. */
static inline short_word short_word_of(oph_string field) {
    short_word word = {0};
    memcpy(&word.head, field.data, sizeof word.head);
    memcpy(&word.tail, field.data + sizeof word.head, sizeof word.tail);
    int64_t in_head = field.length < SHORT_HEAD_BYTES ? field.length : SHORT_HEAD_BYTES;
    word.head &= UINT64_MAX >> 8 * (SHORT_HEAD_BYTES - in_head);
    word.tail &= (uint32_t)((UINT64_C(1) << 8 * (field.length - in_head)) - 1);
    return word;
}

static inline short_word *short_words_home(const short_words *table, short_word word) {
    uint64_t hash = (word.head ^ word.head >> 29) + word.tail * UINT64_C(0x100000001b3);
    hash = hash * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    return (short_word *)table->slots.items + (hash * (table->slots.bytes / sizeof word) >> 32);
}

/* The slot that has `word`, or the empty one where it belongs. */
static inline short_word *short_words_find(const short_words *table, short_word word,
                                           poller *poll) {
    short_word *first = table->slots.items, *slot = short_words_home(table, word);
    while (slot->head && (slot->head != word.head || slot->tail != word.tail)) {
        if (++slot == first + table->slots.bytes / sizeof word) slot = first;
        poll->work += sizeof word;
    }
    return slot;
}

#endif
