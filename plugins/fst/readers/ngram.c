/* The body of OpenFst's ngram type, a backoff model that stores no arc's destination.
 *
 * State 0 is the empty history. The others form a tree below it, numbered breadth first, in which a
 * child puts one more word in front of its parent's history and backs off to the parent.
 *
 * uint64 states, futures, finals    a future is an arc that is no backoff
 * bits: 1 0, then for each state a 1 for each child and a 0        each array in whole uint64s
 * bits: 0, then for each state a 1 for each future and a 0
 * bits: whether each state is final
 * int32[states + 1]: the word that each state adds;  int32[futures]: their labels
 * weights, aligned: [states + 1] of backoffs, [finals] of final states, [futures + 1] of futures */
#include <inttypes.h>
#include <string.h>

#include "header.h"
#include "readers.h"

enum { START_STATE = 1, LONGEST_HISTORY = 255 };

typedef struct ngram {
    source *file;
    fst_builder *builder;
    int weight_bytes;
    struct {
        uint64_t states, futures, finals;
    } counts;
    char *data;
    const uint64_t *child_bits, *future_bits, *final_bits;
    const int32_t *state_words, *future_words;
    const char *backoffs, *final_weights, *future_weights;
    int32_t *parents;
    uint32_t *first_children; /* for each state and one more */
} ngram;

static oph_code fail_damaged(const ngram *input, const char *what) {
    return FAIL(input->file->call, OPH_BAD_FILE, "%s is damaged: its %s do not fit its counts",
                input->file->path, what);
}

static uint64_t bit_array_bytes(uint64_t bits) {
    return round_up(bits, 64) / 8;
}

static bool bit_at(const uint64_t *bits, uint64_t index) {
    return bits[index / 64] >> index % 64 & 1;
}

/* Counts the ones from `*at`, and moves past the zero after them, which may lie beyond `end`. */
static uint64_t count_ones(const uint64_t *bits, uint64_t *at, uint64_t end) {
    uint64_t first = *at;
    while (*at < end && bit_at(bits, *at)) ++*at;
    return (*at)++ - first;
}

static oph_code read_arrays(ngram *input) {
    source *file = input->file;
    TRY(source_read(file, &input->counts, sizeof input->counts, "the counts"));
    uint64_t states = input->counts.states, futures = input->counts.futures;
    uint64_t weight = input->weight_bytes;
    TRY(source_expect(file, states, sizeof(int32_t), "the states"));
    TRY(source_expect(file, futures, sizeof(int32_t), "the arcs"));
    if (input->counts.finals > states) return fail_damaged(input, "final states");
    uint64_t future_bits = bit_array_bytes(2 * states + 1);
    uint64_t final_bits = future_bits + bit_array_bytes(futures + states + 1);
    uint64_t words = final_bits + bit_array_bytes(states);
    uint64_t weights = round_up(words + (states + 1 + futures) * sizeof(int32_t), weight);
    uint64_t bytes = weights + (states + 1 + input->counts.finals + futures + 1) * weight;
    TRY(source_expect(file, bytes, 1, "the arcs"));
    char *data = input->data = array_create(file->call, bytes, 1);
    if (!data) return OPH_OUT_OF_MEMORY;
    input->child_bits = (const uint64_t *)data;
    input->future_bits = (const uint64_t *)(data + future_bits);
    input->final_bits = (const uint64_t *)(data + final_bits);
    input->state_words = (const int32_t *)(data + words);
    input->future_words = input->state_words + states + 1;
    input->backoffs = data + weights;
    input->final_weights = input->backoffs + (states + 1) * weight;
    input->future_weights = input->final_weights + input->counts.finals * weight;
    return source_read(file, data, bytes, "the arcs");
}

static float weight_at(const ngram *input, const char *weights, uint64_t index) {
    return decode_weight(weights + index * input->weight_bytes, input->weight_bytes);
}

static oph_code read_tree(ngram *input) {
    uint64_t states = input->counts.states, at = 2, child = 1;
    input->parents = array_create(input->file->call, states, sizeof(int32_t));
    input->first_children = array_create(input->file->call, states + 1, sizeof(uint32_t));
    if (!input->parents || !input->first_children) return OPH_OUT_OF_MEMORY;
    for (uint64_t state = 0; state < states; state++) {
        uint64_t count = count_ones(input->child_bits, &at, 2 * states + 1);
        if (state >= child || count > states - child) return fail_damaged(input, "histories");
        input->first_children[state] = (uint32_t)child;
        while (count--) input->parents[child++] = (int32_t)state;
    }
    input->first_children[states] = (uint32_t)child;
    return OPH_OK;
}

static oph_code read_counts(const ngram *input) {
    uint64_t at = 1, end = input->counts.futures + input->counts.states + 1;
    uint64_t futures = 0, finals = 0;
    for (uint64_t state = 0; state < input->counts.states; state++) {
        uint64_t count = count_ones(input->future_bits, &at, end);
        futures += count;
        input->builder->arc_counts[state] = saturate(count + (state != 0));
        if (!bit_at(input->final_bits, state)) continue;
        if (finals == input->counts.finals) return fail_damaged(input, "final states");
        input->builder->machine->final_weights[state] =
            weight_at(input, input->final_weights, finals++);
    }
    if (finals != input->counts.finals) return fail_damaged(input, "final states");
    return futures == input->counts.futures ? OPH_OK : fail_damaged(input, "arcs");
}

/* The child of `state` that adds `word`, or FST_NO_STATE. Children are in order of their words. */
static int32_t find_child(const ngram *input, int32_t state, int32_t word) {
    uint32_t first = input->first_children[state], end = input->first_children[state + 1];
    for (uint32_t limit = end; first < limit;) {
        uint32_t middle = first + (limit - first) / 2;
        if (input->state_words[middle] < word) {
            first = middle + 1;
        } else {
            limit = middle;
        }
    }
    return first < end && input->state_words[first] == word ? (int32_t)first : FST_NO_STATE;
}

/* The state with the longest suffix of `words`, which has the newest last. */
static int32_t find_history(const ngram *input, const int32_t *words, int length) {
    int32_t state = 0;
    while (length--) {
        int32_t child = find_child(input, state, words[length]);
        if (child == FST_NO_STATE) break;
        state = child;
    }
    return state;
}

static oph_code add_state(const ngram *input, int32_t state, uint64_t *future) {
    fst_builder *builder = input->builder;
    int32_t history[LONGEST_HISTORY + 1];
    int length = 0;
    for (int32_t suffix = state; suffix; suffix = input->parents[suffix]) {
        if (length == LONGEST_HISTORY) {
            return FAIL(builder->call, OPH_LIMIT_EXCEEDED,
                        "%s has a history of more than the limit of %d words", builder->path,
                        LONGEST_HISTORY);
        }
        history[length++] = input->state_words[suffix];
    }
    fst_arc *arc = builder->arcs, *end = arc + builder->arc_counts[state];
    if (state) {
        *arc++ = (fst_arc){FST_EPSILON, FST_EPSILON, weight_at(input, input->backoffs, state),
                           input->parents[state]};
    }
    for (; arc < end; ++*future) {
        TRY(poll_after(&builder->poll, LOOKUP_WORK * (1 + (int64_t)length)));
        int32_t word = history[length] = input->future_words[*future];
        *arc++ = (fst_arc){word, word, weight_at(input, input->future_weights, *future),
                           find_history(input, history, length + 1)};
    }
    return builder_add_state(builder, state, builder->arc_counts[state]);
}

static oph_code read_model(ngram *input) {
    TRY(read_arrays(input));
    TRY(builder_start(input->builder, (int64_t)input->counts.states, START_STATE));
    TRY(read_tree(input));
    TRY(read_counts(input));
    TRY(builder_lay_out(input->builder, LAYOUT_SMALL));
    uint64_t future = 0;
    for (uint64_t state = 0; state < input->counts.states; state++) {
        TRY(add_state(input, (int32_t)state, &future));
    }
    return OPH_OK;
}

oph_code ngram_read(source *file, const fst_header *header, fst_builder *builder) {
    ngram input = {file, builder, .weight_bytes = header->weight_bytes};
    oph_code code = read_model(&input);
    oph_free(file->call, input.data);
    oph_free(file->call, input.parents);
    oph_free(file->call, input.first_children);
    return code;
}
