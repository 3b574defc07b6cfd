/* Running loading ops. */
#include "op/load.h"

#include <assert.h>

#include "base/running.h"

struct loading {
    struct call call;
    oph_resource *handle; /* the output's one element */
    oph_resource *made;
};

static const char *string_attribute(const struct site *site, const char *name) {
    return site->attributes[signature_find_attribute(&site->op->signature, name)]->strings[0].data;
}

struct resource_origin load_origin(const struct site *site) {
    if (!op_has(site->op, OPH_OP_LOADS_RESOURCE))
        return (struct resource_origin){"", "", "", site->device ? site->device->name : ""};
    return (struct resource_origin){"", string_attribute(site, "container"),
                                    string_attribute(site, "shared_name"), ""};
}

static oph_error *refuse_allocation(struct call *call, int64_t output, int32_t rank,
                                    const int64_t *shape) {
    (void)call, (void)output, (void)rank, (void)shape;
    return error_misuse("a loading op sets its output with oph_output_resource");
}

static void keep_resource(struct call *call, int64_t output, oph_resource *resource) {
    (void)output;
    struct loading *loading = CONTAINER_OF(call, struct loading, call);
    resource_release(loading->made, HOLDER_RUN);
    loading->handle = loading->made = resource;
}

static oph_error *compute_resource(void *context, oph_resource **out_resource) {
    static const struct call_outputs hooks = {.allocate = refuse_allocation,
                                              .keep_resource = keep_resource};
    struct loading *loading = context;
    struct call *call = &loading->call;
    struct compute compute;
    TRY(site_choose_kernel(call->site, (struct kernel_types){.first = OPH_HANDLE}, &compute));
    call_use_kernel(call, compute);
    call->outputs = &hooks;
    RUNNING(call);
    oph_error *error = call_check(call, compute.run(&call->base));
    if (!error && !loading->made)
        error = error_fault(FAULT_UNWRITTEN, OPH_FAILED,
                            "the op succeeded without calling oph_output_resource");
    if (error)
        resource_release(loading->made, HOLDER_RUN);
    else
        *out_resource = loading->made;
    return error;
}

oph_error *load_site(const struct site *site, const struct workspace *outer,
                     struct shared_memo *memo, oph_resource **out_resource) {
    assert(op_has(site->op, OPH_OP_LOADS_RESOURCE));
    /* A workspace of its own, since the caller may be a kernel whose scratch memory is in use. */
    oph_host *host = site->op->library->arena.host;
    struct workspace *workspace = WORKSPACE(host);
    workspace->stop = outer->stop;
    workspace->threads = outer->threads;
    workspace->scope = outer->scope;
    struct loading loading = {.call = call_for(site, workspace)};
    const oph_tensor output = {
        .data = &loading.handle, .device_type = OPH_DEVICE_CPU, .dtype = OPH_HANDLE};
    loading.call.base.outputs = (const oph_tensor *const[]){&output};

    struct resource_origin origin = load_origin(site);
    struct shared_request request = {
        .scope = outer->scope,
        .container = origin.container,
        .name = origin.name,
        .type = &site->op->signature.outputs.items[0].resource->descriptor,
        .op = site->op->full_name,
        .attributes = site->attributes,
        .attribute_count = site->op->signature.attributes.count,
        .create = compute_resource,
        .context = &loading,
    };
    oph_error *error = *origin.name ? container_acquire(host, &request, memo, out_resource)
                                    : compute_resource(&loading, out_resource);
    workspace_free(workspace);
    return error;
}

/* A plugin that is loaded both isolated and not has its own op, whichever one is registered. */
static const struct op *find_op(const struct catalog *catalog, const oph_library *caller,
                                const char *name) {
    const struct op *op = catalog_find_op(catalog, name, INT64_MAX);
    if (op ? op->library->worker == caller->worker : !caller->worker) return op;
    const struct op *own = NULL;
    for (const struct op *other = map_get(&caller->ops, name); other; other = other->namesake)
        if (!own || other->info.since > own->info.since) own = other;
    return own ? own : op;
}

static oph_error *find_site(struct arena *arena, const oph_library *caller, const char *name,
                            const oph_attribute *const *attributes, int64_t attribute_count,
                            struct site *site) {
    struct catalog *catalog = NULL;
    TRY(registry_read(arena->host, &catalog));
    NEED(arena_adopt(arena, &catalog->owner));
    const struct op *op = find_op(catalog, caller, name);
    if (!op || !op_has(op, OPH_OP_LOADS_RESOURCE))
        return error_new(OPH_NOT_FOUND, "no loading op \"%s\" is registered", name);
    *site = (struct site){
        .location = {.domain = op->info.domain, .op = op->info.name}, .op = op, .output_count = 1};
    TRY(catalog_find_kernels(catalog, op, arena, &site->kernels));
    oph_attribute **copies = ARENA_NEW(arena, oph_attribute *, attribute_count);
    NEED(copies);
    for (int64_t i = 0; i < attribute_count; i++)
        TRY(attribute_copy(arena, attributes[i], &copies[i]));
    return location_error(&site->location,
                          site_bind_attributes(site, arena, (const oph_attribute *const *)copies,
                                               attribute_count, NULL));
}

oph_error *load_by_name(const struct call *caller, const char *name,
                        const oph_attribute *const *attributes, int64_t attribute_count,
                        oph_resource **out_resource) {
    struct arena arena = {.host = call_host(caller)};
    struct site site = {0};
    oph_error *error =
        find_site(&arena, caller->library, name ? name : "", attributes, attribute_count, &site);
    if (!error && site.op->library->worker != caller->library->worker)
        error = resource_elsewhere(text_add(TEXT(256), "what %s loads", name),
                                   site.op->library->worker, caller->library->worker);
    if (!error)
        error = location_error(&site.location, load_site(&site, caller->workspace,
                                                         &(struct shared_memo){0}, out_resource));
    arena_free(&arena);
    return error;
}
