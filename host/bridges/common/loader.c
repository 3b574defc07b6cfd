/* Loading a resource, and loading it again once its id has ended. */
#include "loader.h"

#include <stdlib.h>
#include <string.h>

#include "copies.h"
#include "handles.h"
#include "outputs.h"

struct loader {
    const oph_op_info *op;
    const void *issuer;
    int64_t threads;
    oph_graph *graph;
    char *container;         /* NULL unless the resource is shared */
    struct sources *sources; /* NULL unless it is shared and has paths */
    pthread_mutex_t lock;
    int64_t id; /* the last that it issued, if it has an issuer */
};

static oph_error *run_graph(const void *context, oph_graph *graph, oph_value **out_handle) {
    const struct loader *loader = context;
    const oph_session_options options = {.size = sizeof options, .threads = loader->threads};
    oph_session *session = NULL;
    oph_error *error = oph_session_create(graph, &options, &session);
    if (!error) error = oph_session_run(session, NULL, NULL, 0, NULL, out_handle, 1);
    oph_session_release(session);
    return error;
}

static bridge_error *load(const struct loader *loader, int64_t *out_id) {
    oph_value *handle = NULL;
    oph_error *error =
        loader->sources ? sources_load(loader->sources, loader->graph, run_graph, loader, &handle)
                        : run_graph(loader, loader->graph, &handle);
    if (error) return oph_bridge_host_error(error);
    return handles_issue(handle, loader->issuer, loader->container, out_id);
}

bridge_error *loader_create(struct draft *draft, int64_t threads, const void *issuer,
                            struct loader **out_loader) {
    struct loader *loader = *out_loader = malloc(sizeof *loader);
    if (!loader) return oph_bridge_no_memory();
    *loader = (struct loader){.op = draft->op->info, .issuer = issuer, .threads = threads};
    pthread_mutex_init(&loader->lock, NULL);
    BRIDGE_TRY(draft_graph(draft, NULL, &loader->graph));
    const char *name = draft_string(draft, "shared_name");
    const char *container = draft_string(draft, "container");
    if (!name || !container || (*name && !(loader->container = strdup(container))))
        return oph_bridge_no_memory();
    if (*name) BRIDGE_TRY(sources_create(draft, container, name, &loader->sources));
    return issuer ? load(loader, &loader->id) : NULL;
}

void loader_release(struct loader *loader) {
    if (!loader) return;
    oph_graph_release(loader->graph);
    free(loader->container);
    sources_release(loader->sources);
    pthread_mutex_destroy(&loader->lock);
    free(loader);
}

bridge_error *loader_run(struct loader *loader, const bridge_outputs *outputs) {
    int64_t id = 0;
    if (!loader->issuer) {
        BRIDGE_TRY(load(loader, &id));
        return outputs_hand_over_id(loader->op, outputs, 0, id);
    }
    pthread_mutex_lock(&loader->lock);
    oph_value *handle = handles_find(loader->id);
    bridge_error *error = handle ? NULL : load(loader, &loader->id);
    id = loader->id;
    pthread_mutex_unlock(&loader->lock);
    oph_value_release(handle);
    return error ? error : outputs_write_id(loader->op, outputs, 0, id);
}
