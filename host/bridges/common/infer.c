/* Infers the outputs of one node, in a framework's terms. */
#include "draft.h"

static bridge_error *infer_draft(struct draft *draft, const oph_type *given,
                                 oph_inference **out_inference) {
    const oph_op_info *op = draft->op->info;
    oph_type *copies = draft_allocate(draft, draft->node.input_count, sizeof *copies);
    const oph_type **types = draft_allocate(draft, draft->node.input_count, sizeof *types);
    if (!copies || !types) return oph_bridge_no_memory();
    for (int64_t i = 0; i < draft->node.input_count; i++) {
        if (!*draft->node.inputs[i]) continue;
        const oph_argument_info *argument = bridge_argument_at(op->inputs, op->input_count, i);
        copies[i] = given[i];
        copies[i].size = sizeof(oph_type);
        bool is_id = argument && argument->resource_type && given[i].dtype == OPH_INT64;
        types[i] = is_id ? NULL : &copies[i];
    }
    oph_graph *graph = NULL;
    BRIDGE_TRY(draft_graph(draft, types, &graph));
    oph_error *error = oph_graph_infer(graph, out_inference);
    oph_graph_release(graph);
    return oph_bridge_host_error(error);
}

bridge_error *oph_bridge_infer(const bridge_node_spec *spec, const oph_type *input_types,
                               oph_type *out_types, oph_inference **out_inference) {
    *out_inference = NULL;
    struct draft draft;
    bridge_error *error = draft_fill(&draft, spec);
    if (!error) error = infer_draft(&draft, input_types, out_inference);
    draft_free(&draft);
    if (error) return error;
    const oph_value_info *const *next = oph_inference_describe(*out_inference)->outputs;
    for (int64_t i = 0; i < spec->output_count; i++) {
        out_types[i] = (oph_type){.size = sizeof(oph_type), .rank = OPH_RANK_UNKNOWN};
        if (!spec->has_output || spec->has_output[i]) out_types[i] = *(*next++)->type;
        if (out_types[i].dtype == OPH_HANDLE)
            out_types[i] = (oph_type){.size = sizeof(oph_type), .dtype = OPH_INT64};
    }
    return NULL;
}
