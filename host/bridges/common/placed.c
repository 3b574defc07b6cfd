/* Making and finding a node's callers on GPUs. */
#include "placed.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "draft.h"

struct placed {
    struct placed *next;
    oph_caller *caller;
    int32_t device_index;
    struct {
        oph_dtype dtype;
        int32_t rank;
    } inputs[];
};

static bool has_state(const struct placed_callers *callers) {
    return callers->op.info->flags & OPH_OP_HAS_STATE;
}

/* A type for each position of the node; NULL leaves one to the signature. */
static const oph_type *const *list_types(struct draft *draft, const oph_tensor *const *inputs) {
    oph_dim *dims = draft_allocate(draft, OPH_MAX_RANK, sizeof *dims);
    oph_type *types = draft_allocate(draft, draft->node.input_count, sizeof *types);
    const oph_type **listed = draft_allocate(draft, draft->node.input_count, sizeof *listed);
    if (!dims || !types || !listed) return NULL;
    for (int i = 0; i < OPH_MAX_RANK; i++) dims[i] = OPH_DIM_UNKNOWN;
    for (int64_t i = 0; inputs && i < draft->node.input_count; i++) {
        if (!draft->node.inputs[i] || !*draft->node.inputs[i]) continue;
        const oph_tensor *input = *inputs++;
        types[i] = (oph_type){sizeof(oph_type), input->dtype, input->rank, dims, NULL, NULL};
        if (input->dtype != OPH_HANDLE && input->rank <= OPH_MAX_RANK) listed[i] = &types[i];
    }
    return listed;
}

static bridge_error *open_caller(const struct placed_callers *callers, int32_t device_index,
                                 const oph_tensor *const *inputs, oph_caller **out_caller) {
    oph_inference *inference = NULL;
    BRIDGE_TRY(oph_bridge_host_error(oph_graph_infer(callers->recipe.graph, &inference)));
    char device[32];
    (void)snprintf(device, sizeof device, "cuda:%d", device_index);
    struct draft draft = {.op = &callers->op, .node = *oph_inference_describe(inference)->nodes[0]};
    draft.node.device = device;
    const oph_type *const *types = list_types(&draft, has_state(callers) ? NULL : inputs);
    struct recipe recipe = callers->recipe;
    recipe.graph = NULL;
    bridge_error *error =
        types ? draft_graph(&draft, types, &recipe.graph) : oph_bridge_no_memory();
    if (!error) error = recipe_open(&recipe, out_caller);
    oph_graph_release(recipe.graph);
    draft_free(&draft);
    oph_inference_release(inference);
    return error;
}

static struct placed *search(struct placed *placed, int32_t device_index,
                             const oph_tensor *const *inputs, int64_t count) {
    for (; placed; placed = placed->next) {
        bool fits = placed->device_index == device_index;
        for (int64_t i = 0; fits && i < count; i++)
            fits = placed->inputs[i].dtype == inputs[i]->dtype &&
                   placed->inputs[i].rank == inputs[i]->rank;
        if (fits) return placed;
    }
    return NULL;
}

static void release(struct placed *placed) {
    oph_caller_release(placed->caller);
    free(placed);
}

bridge_error *placed_find(struct placed_callers *callers, int32_t device_index,
                          const oph_tensor *const *inputs, int64_t input_count,
                          oph_caller **out_caller) {
    const int64_t count = has_state(callers) ? 0 : input_count;
    struct placed *first = callers->first;
    struct placed *found = search(first, device_index, inputs, count);
    if (found) {
        *out_caller = found->caller;
        return NULL;
    }
    struct placed *fresh = malloc(sizeof *fresh + (size_t)count * sizeof *fresh->inputs);
    if (!fresh) return oph_bridge_no_memory();
    *fresh = (struct placed){.next = first, .device_index = device_index};
    for (int64_t i = 0; i < count; i++) {
        fresh->inputs[i].dtype = inputs[i]->dtype;
        fresh->inputs[i].rank = inputs[i]->rank;
    }
    bridge_error *error = open_caller(callers, device_index, inputs, &fresh->caller);
    /* Of two threads that make the same one, the first has its way, so that there is one state. */
    while (!error && !found &&
           !atomic_compare_exchange_strong(&callers->first, &fresh->next, fresh))
        found = search(fresh->next, device_index, inputs, count);
    *out_caller = found ? found->caller : fresh->caller;
    if (error || found) release(fresh);
    return error; /* NOLINT(clang-analyzer-unix.Malloc): it cannot follow an atomic exchange */
}

void placed_free(struct placed_callers *callers) {
    if (!callers) return;
    for (struct placed *placed = callers->first, *next; placed; placed = next) {
        next = placed->next;
        release(placed);
    }
    oph_graph_release(callers->recipe.graph);
    free(callers);
}

bridge_error *oph_bridge_copy(const bridge_stream *stream, const oph_tensor *to,
                              const oph_tensor *from) {
    return oph_bridge_host_error(
        oph_host_copy_on_stream(oph_bridge_host(), stream->stream, to, from));
}
