/* An FST's arcs as a search reads them: side by side for each state, with the epsilons first. */
#ifndef FST_SEARCH_GRAPH_H
#define FST_SEARCH_GRAPH_H

#include "../fst.h"

typedef struct search_arc {
    int32_t label;
    float weight; /* finite */
    int32_t next_state;
    int32_t word; /* its output label's index in `word_labels` */
} search_arc;

/* Indices of arcs. The emitting ones are in the order of their unsigned labels, and end where the
 * next state's epsilons begin. */
typedef struct search_state {
    uint32_t epsilons;
    uint32_t emitting;
} search_state;

typedef struct search_graph {
    cached head;
    int32_t start;
    int32_t state_count;
    int32_t word_count;
    int32_t lowest_label; /* of the emitting arcs; above `highest_label` if there are none */
    int32_t highest_label;
    bool has_epsilons;
    const search_state *states;
    const search_arc *arcs;
    const float *final_weights;
    const int32_t *word_labels; /* each output label once; the first is epsilon */
} search_graph;

/* The graph of `machine`, which the first call lays out. It lasts as long as `machine`.
 * [any thread] */
oph_code search_graph_of(oph_call *call, fst *machine, const search_graph **out_graph);

/* Checks the weights of a state and its arcs, and adds them all to `*fingerprint`. `role` names
 * the FST in a message. `arcs` gets what fst_copy_arcs gives. */
oph_code read_state(poller *poll, const fst *machine, const char *role, int32_t state,
                    fst_arc *arcs, uint32_t *out_count, uint64_t *fingerprint);

#endif
