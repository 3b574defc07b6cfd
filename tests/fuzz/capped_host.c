/* What the fuzz targets of the host share. */
#include "capped_host.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

enum { MEMORY_CAP = 64 << 20 };

static uint64_t live_bytes;

static void *allocate(void *user_data, uint64_t bytes, uint64_t alignment) {
    (void)user_data;
    void *memory = bytes <= MEMORY_CAP - live_bytes ? memalign(alignment, bytes) : NULL;
    if (memory) live_bytes += bytes;
    return memory;
}

static void deallocate(void *user_data, void *memory, uint64_t bytes) {
    (void)user_data;
    live_bytes -= bytes;
    free(memory);
}

static _Noreturn void report(const char *finding, const char *detail) {
    (void)fprintf(stderr, "%s%s\n", finding, detail);
    abort();
}

oph_host *capped_host_create(void) {
    const oph_host_options options = {
        .size = sizeof options,
        .flags = OPH_HOST_NO_SEARCH,
        .threads = 1,
        .allocate = allocate,
        .free = deallocate,
    };
    oph_host *host = NULL;
    if (!succeeded(oph_host_create(&options, &host))) report("no host", "");
    return host;
}

void capped_host_release(oph_host *host) {
    oph_host_release(host);
    if (live_bytes) report("memory of the host has leaked", "");
}

int succeeded(oph_error *error) {
    if (!error) return 1;
    if (!*oph_error_message(error)) report("an error has no message", "");
    oph_error_release(error);
    return 0;
}

/* ---- Models ---- */

static oph_code do_nothing(oph_call *call) {
    (void)call;
    return OPH_OK;
}

/* With no op at all, inference would stop at the first node. These have effects, so none is run
 * to fold a constant. */
static void register_ops(oph_host *host) {
#define OP(text)                                                                                   \
    &(oph_op) {                                                                                    \
        .size = sizeof(oph_op), .signature = (text), .compute = do_nothing, .flags = OPH_OP_EFFECT \
    }
    const oph_op *const ops[] = {
        OP("Neg(x: T[*S]) -> (y: T[*S]) where T: number"),
        OP("Pair<k: int = 2, f?: floats, t?: tensor, p: path = \"\">(a: T[N], b?: T[N]) -> (y: "
           "T[N, k], z?: bool[])"),
        OP("All(xs: T...[*S]) -> (ys: T...[*S])"),
        NULL,
    };
#undef OP
    const oph_plugin plugin = {.size = sizeof plugin, .domain = "f", .ops = ops};
    oph_error *error = oph_host_register_plugin(host, "fuzz", &plugin, NULL);
    if (error) report("the ops were refused: ", oph_error_message(error));
}

static void read_back(oph_host *host, const oph_tensor *bytes) {
    oph_graph *graph = NULL;
    oph_error *error = oph_graph_parse(host, bytes->data, (uint64_t)oph_count(bytes),
                                       OPH_FORMAT_ONNX, NULL, &graph);
    if (error && oph_error_code(error) != OPH_OUT_OF_MEMORY)
        report("we cannot read what we wrote: ", oph_error_message(error));
    oph_error_release(error);
    oph_graph_release(graph);
}

void exercise_model(const uint8_t *data, size_t size, int32_t format) {
    oph_host *host = capped_host_create();
    oph_graph *graph = NULL;
    oph_inference *inference = NULL;
    oph_value *bytes = NULL;
    if (succeeded(oph_graph_parse(host, data, size, format, NULL, &graph))) {
        register_ops(host);
        (void)succeeded(oph_graph_infer(graph, &inference));
        if (succeeded(oph_graph_serialize(graph, &bytes))) read_back(host, oph_value_tensor(bytes));
    }
    oph_value_release(bytes);
    oph_inference_release(inference);
    oph_graph_release(graph);
    capped_host_release(host);
}
