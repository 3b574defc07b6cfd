/* A loaded FST: the instance behind a handle of type fst.Fst. Only its cache ever changes. */
#ifndef FST_FST_H
#define FST_FST_H

#include <math.h>

#include "../shared/fst_table.h"
#include "../shared/polling.h"
#include "search/cache.h"
#include "symbols.h"

/* The work of finding one arc, for a poller. */
enum { LOOKUP_WORK = 32 };

/* An epsilon arc after a path of `cost` must gain more than this. Otherwise rounding could make a
 * cycle negative: that of its weights, as with 0.1, 0.2 and -0.3, or that of a large sum. */
static inline double epsilon_tolerance(double cost) {
    return 1e-6 + 1e-14 * fabs(cost);
}

typedef struct fst {
    fst_table table;         /* first, as fst_table.h promises */
    allocation table_memory; /* holds both of its arrays */
    int32_t start;
    int64_t arc_count;
    int64_t epsilon_count; /* the arcs whose input label is 0 */
    uint32_t most_arcs;    /* no state has more */
    float *final_weights;
    /* The arcs that repeat the label of an earlier arc of their state, and so are not in the table.
     * Those of state s are [repeat_offsets[s], repeat_offsets[s + 1]), by label and then as in the
     * file. With no such arcs there are no offsets. */
    list repeats;
    uint32_t *repeat_offsets;
    symbol_table input_symbols;
    symbol_table output_symbols;
    search_cache search;
} fst;

/* The arcs after the first that leave `state` with `label`, in the file's order. */
const fst_arc *fst_find_repeats(const fst *machine, int32_t state, int32_t label,
                                int64_t *out_count);

uint32_t fst_count_arcs(const fst *machine, int32_t state);

/* Copies all the arcs of `state`, in the order of sort_arcs and then as in the file, and returns
 * how many they are. `out_arcs` must have room for twice that many. */
uint32_t fst_copy_arcs(const fst *machine, int32_t state, fst_arc *out_arcs);

/* Sorts stably by unsigned input label, so epsilons come first. Returns either `arcs` or the
 * `count` that follow them, which it may overwrite in either case. */
const fst_arc *sort_arcs(fst_arc *arcs, uint32_t count);

/* The symbol table of one side, or NULL. An acceptor's one table serves both. */
const symbol_table *fst_symbols(const fst *machine, bool is_input);

/* The callbacks of the resource type. fst_destroy also takes an FST that is partly built. */
void fst_destroy(oph_call *call, void *instance);
void fst_describe(oph_call *call, const void *instance, char *text, uint64_t capacity);
uint64_t fst_bytes(oph_call *call, const void *instance);

#endif
