/* The tokens of a search: their memory, and their pruning. */
#include "tokens.h"

#include <string.h>

enum { FIRST_CAPACITY = 128, SLOTS_PER_TOKEN = 4 };

/* Where a count of tokens sets the cutoff, the next step's beam is wider by this, as in Kaldi. */
static const double BEAM_DELTA = 0.5;

/* Takes an array from the front of `*memory`, and copies `used` items to it. */
static void *take(char **memory, uint64_t count, uint64_t item_bytes, const void *items,
                  uint64_t used) {
    char *array = *memory;
    *memory += count * item_bytes;
    if (used) memcpy(array, items, used * item_bytes);
    return array;
}

static void move_frontier(char **memory, const token_set *set, frontier *tokens) {
    uint64_t path_bytes = set->width * sizeof(path);
    tokens->paths = take(memory, set->capacity, path_bytes, tokens->paths, tokens->count);
    tokens->tokens = take(memory, set->capacity, sizeof(token), tokens->tokens, tokens->count);
}

static void clear_slots(token_set *set) {
    memset(set->slots, 0, (set->slot_mask + UINT64_C(1)) * sizeof *set->slots);
    set->first_slot = 1;
}

oph_code tokens_reserve(oph_call *call, token_set *set, int32_t count) {
    if (count <= set->capacity) return OPH_OK;
    int32_t capacity = FIRST_CAPACITY;
    while (capacity < count) capacity *= 2;
    uint64_t token_bytes = 2 * (sizeof(token) + set->width * sizeof(path)) + sizeof(visit) +
                           sizeof *set->costs + SLOTS_PER_TOKEN * sizeof *set->slots;
    char *memory = array_create(call, capacity, token_bytes);
    if (!memory) return OPH_OUT_OF_MEMORY;
    void *old_memory = set->memory;
    set->memory = memory;
    set->capacity = capacity;
    move_frontier(&memory, set, &set->previous);
    move_frontier(&memory, set, &set->current);
    set->visits = take(&memory, capacity, sizeof(visit), set->visits, set->current.count);
    set->costs = take(&memory, capacity, sizeof *set->costs, NULL, 0);
    set->slots = (uint32_t *)memory;
    set->slot_mask = (uint32_t)capacity * SLOTS_PER_TOKEN - 1;
    oph_free(call, old_memory);
    clear_slots(set);
    for (int32_t i = 0; i < set->current.count; i++) {
        *tokens_probe(set, set->current.tokens[i]) = set->first_slot + i;
    }
    return OPH_OK;
}

void tokens_turn(token_set *set) {
    frontier spare = set->previous;
    set->previous = set->current;
    set->current = (frontier){spare.tokens, spare.paths, 0};
    set->first_slot += set->previous.count;
    if (set->first_slot > UINT32_MAX - MOST_TOKENS) clear_slots(set);
}

/* Moves the costs below `limit` to the front, with no branch on them, and counts them. */
static int32_t partition(double *costs, int32_t count, double limit) {
    int32_t below = 0;
    for (int32_t i = 0; i < count; i++) {
        double cost = costs[i];
        costs[i] = costs[below];
        costs[below] = cost;
        below += cost < limit;
    }
    return below;
}

/* The cost that sorting would put at `rank`. `*out_ties` gets how many before it would equal it. */
static double select_cost(double *costs, int32_t count, int32_t rank, int32_t *out_ties) {
    for (uint32_t random = 1;;) {
        random = random * 1664525 + 1013904223;
        double pivot = costs[(uint64_t)random * count >> 32];
        int32_t below = partition(costs, count, pivot);
        if (rank < below) {
            count = below;
            continue;
        }
        /* The pivot's equals are set apart only when there is no other way to get on. */
        if (below == 0) {
            for (int32_t i = 0; i < count; i++) {
                if (costs[i] != pivot) continue;
                costs[i] = costs[below];
                costs[below++] = pivot;
            }
            if (rank < below) {
                *out_ties = rank;
                return pivot;
            }
        }
        costs += below;
        count -= below;
        rank -= below;
    }
}

/* Keeps the tokens below `cutoff`, and the first `ties` of those at it. */
static inline int32_t keep_tokens(frontier *tokens, int32_t width, double best, double cutoff,
                                  int32_t ties) {
    int32_t kept = 0, best_index = 0;
    for (int64_t i = 0, count = tokens->count; i < count; i++) {
        double cost = tokens->paths[i * width].cost;
        tokens->tokens[kept] = tokens->tokens[i];
        memmove(&tokens->paths[(int64_t)kept * width], &tokens->paths[i * width],
                width * sizeof(path));
        bool is_kept = cost < cutoff;
        if (cost == cutoff) is_kept = ties-- > 0;
        if (cost == best && is_kept) best_index = kept;
        kept += is_kept;
    }
    tokens->count = kept;
    return best_index;
}

double tokens_prune(token_set *set, const pruning *limits, int32_t *out_best) {
    frontier *tokens = &set->previous;
    int32_t count = tokens->count, width = set->width, within = 0;
    double best = INFINITY;
    for (int64_t i = 0; i < count; i++) {
        double cost = set->costs[i] = tokens->paths[i * width].cost;
        best = cost < best ? cost : best;
    }
    double beam = limits->beam, cutoff = best + beam;
    for (int32_t i = 0; i < count; i++) within += set->costs[i] <= cutoff;

    int32_t ties = count;
    if (count <= limits->min_active) {
        cutoff = beam = INFINITY;
    } else if (within > limits->max_active || within <= limits->min_active) {
        int32_t rank = within > limits->max_active ? limits->max_active : limits->min_active;
        cutoff = select_cost(set->costs, count, rank, &ties);
        beam = cutoff - best + BEAM_DELTA;
    }
    *out_best = width == 1 ? keep_tokens(tokens, 1, best, cutoff, ties)
                           : keep_tokens(tokens, width, best, cutoff, ties);
    return beam;
}
