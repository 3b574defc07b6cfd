/* Fuzzes the parser of signatures, and inference for an op that it accepts. */
#include <stdlib.h>
#include <string.h>

#include "capped_host.h"

enum { MOST_ARGUMENTS = 32 };

static oph_code refuse(oph_call *call) {
    return oph_fail(call, OPH_UNSUPPORTED, "this op only has a signature");
}

/* Gives every input the same type, and asks for every output. */
static void infer(oph_host *host, const oph_op_info *op, const oph_type *type) {
    const char *inputs[MOST_ARGUMENTS];
    const char *outputs[MOST_ARGUMENTS];
    const oph_type *types[MOST_ARGUMENTS];
    for (int64_t i = 0; i < op->input_count; i++) {
        inputs[i] = op->inputs[i]->name;
        types[i] = type;
    }
    for (int64_t i = 0; i < op->output_count; i++) outputs[i] = op->outputs[i]->name;
    const oph_node node = {.size = sizeof node,
                           .domain = op->domain,
                           .op = op->name,
                           .inputs = inputs,
                           .input_count = op->input_count,
                           .outputs = outputs,
                           .output_count = op->output_count};
    oph_inference *inference = NULL;
    oph_graph *graph = NULL;
    if (succeeded(oph_graph_create_op(host, &node, types, &graph)))
        (void)succeeded(oph_graph_infer(graph, &inference));
    oph_graph_release(graph);
    oph_inference_release(inference);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *signature = strndup((const char *)data, size);
    const oph_op op = {.size = sizeof op, .signature = signature, .compute = refuse};
    const oph_plugin plugin = {
        .size = sizeof plugin, .domain = "f", .ops = (const oph_op *[]){&op, NULL}};
    oph_host *host = capped_host_create();
    oph_library *library = NULL;
    int is_registered = succeeded(oph_host_register_plugin(host, "fuzz", &plugin, &library));
    free(signature); /* the host must have made a copy */
    if (is_registered) {
        const oph_op_info *info = oph_library_describe(library)->ops[0];
        infer(host, info, NULL);
        for (int32_t rank = 0; rank <= 2; rank++)
            infer(host, info,
                  &(oph_type){sizeof(oph_type), OPH_FLOAT32, rank, (oph_dim[]){3, OPH_DIM_UNKNOWN},
                              NULL, NULL});
    }
    oph_library_release(library);
    capped_host_release(host);
    return 0;
}
