/* Builds an FST's lookup table state by state, so that no second copy of the arcs is needed.
 *
 * A reader calls builder_start, fills `arc_counts`, and calls builder_lay_out. Then, for each state
 * in order, it puts the arcs in `arcs` and calls builder_add_state. It sets final weights directly.
 */
#ifndef FST_BUILDER_H
#define FST_BUILDER_H

#include "../fst.h"

enum { FST_MAX_STATES = INT32_MAX - 1, FST_MAX_ARCS = INT32_MAX, FST_MAX_ARCS_PER_STATE = 1 << 29 };

typedef struct fst_builder {
    oph_call *call;
    const char *path; /* for messages */
    fst *machine;
    uint32_t *arc_counts; /* per state; a state may turn out to have fewer */
    fst_arc *arcs;        /* room for the largest state, and as much again for sorting it */
    uint32_t cleared_buckets;
    poller poll;
} fst_builder;

/* With an empty FST. `path` is borrowed. */
oph_code builder_create(oph_call *call, const char *path, fst_builder *out_builder);

/* Also destroys `machine`, unless the caller has taken it and left NULL. */
void builder_destroy(fst_builder *builder);

/* How full the hash table of a large state gets: under 3/4, or under 7/8. */
typedef enum fst_layout { LAYOUT_FAST, LAYOUT_SMALL } fst_layout;

/* All states begin with no arcs, and not final. */
oph_code builder_start(fst_builder *builder, int64_t state_count, int64_t start);
oph_code builder_lay_out(fst_builder *builder, fst_layout kind);
oph_code builder_add_state(fst_builder *builder, int32_t state, uint32_t arc_count);

#endif
