/* Builds an FST's lookup table, whose layout fst_table.h describes. */
#include "builder.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

oph_code builder_create(oph_call *call, const char *path, fst_builder *out_builder) {
    fst *machine = oph_allocate(call, sizeof(fst));
    if (!machine) return OPH_OUT_OF_MEMORY;
    memset(machine, 0, sizeof(fst));
    machine->table.is_acceptor = 1;
    *out_builder = (fst_builder){call, path, machine, .poll.call = call};
    return OPH_OK;
}

void builder_destroy(fst_builder *builder) {
    oph_free(builder->call, builder->arc_counts);
    oph_free(builder->call, builder->arcs);
    if (builder->machine) fst_destroy(builder->call, builder->machine);
}

oph_code builder_start(fst_builder *builder, int64_t state_count, int64_t start) {
    oph_call *call = builder->call;
    if (state_count > FST_MAX_STATES) {
        return FAIL(call, OPH_LIMIT_EXCEEDED, "%s has %" PRId64 " states; the limit is %d",
                    builder->path, state_count, FST_MAX_STATES);
    }
    if (start < FST_NO_STATE || start >= state_count) {
        return FAIL(call, OPH_BAD_FILE,
                    "%s is damaged: it starts at state %" PRId64 ", but has %" PRId64 " states",
                    builder->path, start, state_count);
    }
    fst *machine = builder->machine;
    machine->start = (int32_t)start;
    machine->table.state_count = (int32_t)state_count;
    machine->final_weights = array_create(call, state_count, sizeof(float));
    builder->arc_counts = array_create(call, state_count, sizeof(uint32_t));
    if (!machine->final_weights || !builder->arc_counts) return OPH_OUT_OF_MEMORY;
    for (int64_t i = 0; i < state_count; i++) machine->final_weights[i] = INFINITY;
    memset(builder->arc_counts, 0, state_count * sizeof(uint32_t));
    return OPH_OK;
}

typedef struct layout {
    fst_layout kind;
    uint64_t bucket_count;
    /* For each number of free lanes, the last shared bucket that was left with so many, or 0. */
    uint32_t open_buckets[FST_LANES];
} layout;

static fst_state place_state(layout *plan, uint32_t arc_count) {
    if (arc_count == 0) return (fst_state){0, 0};
    if (arc_count > FST_LANES) {
        /* Room to spare keeps searches short, and one empty lane makes each of them end. */
        uint32_t buckets = plan->kind == LAYOUT_FAST ? arc_count / (FST_LANES - 1) + 2
                                                     : (arc_count + arc_count / 7) / FST_LANES + 1;
        fst_state state = {(uint32_t)plan->bucket_count, buckets << FST_LANES | FST_ALL_LANES};
        plan->bucket_count += buckets;
        return state;
    }
    uint32_t room = arc_count;
    while (room < FST_LANES && !plan->open_buckets[room]) room++;
    uint32_t bucket = room < FST_LANES ? plan->open_buckets[room] : (uint32_t)plan->bucket_count++;
    if (room < FST_LANES) plan->open_buckets[room] = 0;
    plan->open_buckets[room - arc_count] = bucket;
    return (fst_state){bucket, ((1U << arc_count) - 1) << (FST_LANES - room)};
}

oph_code builder_lay_out(fst_builder *builder, fst_layout kind) {
    fst_table *table = &builder->machine->table;
    layout plan = {kind, .bucket_count = 1};
    uint64_t total = 0;
    uint32_t largest = 0;
    for (int32_t state = 0; state < table->state_count; state++) {
        uint32_t count = builder->arc_counts[state];
        place_state(&plan, count);
        total += count;
        if (count > largest) largest = count;
    }
    if (total > FST_MAX_ARCS || largest > FST_MAX_ARCS_PER_STATE) {
        return FAIL(builder->call, OPH_LIMIT_EXCEEDED,
                    "%s has too many arcs; the limits are %d in all and %d from one state",
                    builder->path, FST_MAX_ARCS, FST_MAX_ARCS_PER_STATE);
    }
    uint64_t bytes = plan.bucket_count * sizeof(fst_bucket) +
                     ((uint64_t)table->state_count + 1) * sizeof(fst_state);
    fst_bucket *buckets = random_access_create(builder->call, bytes, kind == LAYOUT_SMALL,
                                               &builder->machine->table_memory);
    builder->arcs = array_create(builder->call, largest, 2 * sizeof(fst_arc));
    if (!buckets || !builder->arcs) return OPH_OUT_OF_MEMORY;
    fst_state *states = (fst_state *)(buckets + plan.bucket_count);
    builder->machine->most_arcs = largest;
    table->bucket_count = (uint32_t)plan.bucket_count;
    table->buckets = buckets;
    table->states = states;

    plan = (layout){kind, .bucket_count = 1};
    states[0] = place_state(&plan, 0);
    for (int32_t state = 0; state < table->state_count; state++) {
        states[state + 1] = place_state(&plan, builder->arc_counts[state]);
    }
    /* The other buckets are cleared as they are filled, while they are in the cache. */
    memset(buckets, 0xff, sizeof(fst_bucket));
    builder->cleared_buckets = 1;
    return OPH_OK;
}

/* Returns how many buckets it read, which is many if a file's labels all have one home. */
static int64_t insert(fst_bucket *buckets, fst_state state, const fst_arc *arc) {
    uint32_t position = fst_home(state, arc->label);
    int64_t read = 1;
    for (; fst_may_follow(state, &buckets[position], arc->label); read++) {
        position = fst_following(state, position);
    }
    fst_bucket *bucket = &buckets[position];
    uint32_t empty_lanes = 0;
    for (int lane = 0; lane < FST_LANES; lane++) {
        empty_lanes |= (uint32_t)(bucket->labels[lane] == FST_NO_LABEL) << lane;
    }
    int lane = __builtin_ctz(empty_lanes & state.extent);
    bucket->labels[lane] = arc->label;
    bucket->output_labels[lane] = arc->output_label;
    bucket->weights[lane] = arc->weight;
    bucket->next_states[lane] = arc->next_state;
    return read;
}

static oph_code check_arc(const fst_builder *builder, int32_t state, const fst_arc *arc) {
    int32_t state_count = builder->machine->table.state_count;
    if (arc->next_state < 0 || arc->next_state >= state_count) {
        return FAIL(builder->call, OPH_BAD_FILE,
                    "%s is damaged: an arc leads from state %d to state %d, but it has %d states",
                    builder->path, state, arc->next_state, state_count);
    }
    if (arc->label == FST_NO_LABEL) {
        return FAIL(builder->call, OPH_BAD_FILE,
                    "%s is damaged: an arc of state %d has the input label -1, which means none",
                    builder->path, state);
    }
    return OPH_OK;
}

static oph_code add_repeat(const fst_builder *builder, int32_t state, const fst_arc *arc) {
    fst *machine = builder->machine;
    if (!machine->repeat_offsets) {
        machine->repeat_offsets =
            array_create(builder->call, (uint64_t)machine->table.state_count + 1, sizeof(uint32_t));
        if (!machine->repeat_offsets) return OPH_OUT_OF_MEMORY;
        memset(machine->repeat_offsets, 0, ((uint64_t)state + 1) * sizeof(uint32_t));
    }
    return list_append(builder->call, &machine->repeats, arc, sizeof *arc);
}

oph_code builder_add_state(fst_builder *builder, int32_t state, uint32_t arc_count) {
    TRY(poll_after(&builder->poll, LOOKUP_WORK * (1 + (int64_t)arc_count)));
    fst *machine = builder->machine;
    fst_state entry = machine->table.states[state + 1];
    fst_bucket *buckets = (fst_bucket *)machine->table.buckets + entry.first_bucket;
    if (entry.first_bucket == builder->cleared_buckets) {
        uint32_t owned = fst_hashed_buckets(entry) ? fst_hashed_buckets(entry) : 1;
        memset(buckets, 0xff, owned * sizeof(fst_bucket));
        builder->cleared_buckets += owned;
    }
    const fst_arc *arcs = sort_arcs(builder->arcs, arc_count);
    for (uint32_t i = 0; i < arc_count; i++) {
        TRY(check_arc(builder, state, &arcs[i]));
        machine->table.is_acceptor &= arcs[i].label == arcs[i].output_label;
        machine->epsilon_count += arcs[i].label == FST_EPSILON;
        if (i && arcs[i].label == arcs[i - 1].label) {
            TRY(add_repeat(builder, state, &arcs[i]));
        } else {
            TRY(poll_after(&builder->poll, LOOKUP_WORK * insert(buckets, entry, &arcs[i])));
        }
    }
    machine->arc_count += arc_count;
    if (machine->repeat_offsets) {
        machine->repeat_offsets[state + 1] = (uint32_t)(machine->repeats.bytes / sizeof(fst_arc));
    }
    return OPH_OK;
}
