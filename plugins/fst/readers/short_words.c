/* Finds the short words of a vocabulary. */
#include "short_words.h"

oph_code short_words_create(const symbol_table *words, poller *poll, short_words *out_table) {
    int32_t count = symbols_count(words);
    TRY(list_of_zeros(poll->call, &out_table->slots, 2 * (uint64_t)count * sizeof(short_word)));
    for (int32_t label = 1; label < count; label++) {
        oph_string name = symbols_name(words, label);
        if (name.length > SHORT_WORD_BYTES) continue;
        char padded[FIELD_READABLE_BYTES] = {0};
        memcpy(padded, name.data, name.length);
        short_word word = short_word_of((oph_string){padded, name.length});
        word.label = label;
        *short_words_find(out_table, word, poll) = word;
        TRY(poll_after(poll, sizeof word));
    }
    return OPH_OK;
}
