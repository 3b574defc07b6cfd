/* Builds an FST from arcs and final weights that come in any order. */
#ifndef FST_ARC_LIST_H
#define FST_ARC_LIST_H

#include "builder.h"

/* For a final weight, the arc's next state is FST_NO_STATE. */
typedef struct listed_arc {
    int32_t state;
    fst_arc arc;
} listed_arc;

/* `arcs` is a list of one or more listed_arc. The first one's state is the start. */
oph_code arc_list_build(const list *arcs, int64_t state_count, fst_builder *builder);

#endif
