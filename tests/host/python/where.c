/* A plugin that tells which process it runs in. */
#include <unistd.h>

#include <ophost/plugin.h>

static oph_code give_process(oph_call *call) {
    oph_i64(oph_output(call, 0))[0] = getpid();
    return OPH_OK;
}

static oph_code load(oph_call *call) {
    static int64_t process;
    process = getpid();
    return oph_output_resource(call, 0, &process);
}

static oph_code give_loader(oph_call *call) {
    oph_resource *resource = NULL;
    oph_code code = oph_load_resource(call, "where.Load", NULL, 0, &resource);
    if (code) return code;
    oph_i64(oph_output(call, 0))[0] = *(int64_t *)oph_resource_instance(call, resource);
    oph_release(call, resource);
    return OPH_OK;
}

#define OP(...) (&(const oph_op){.size = sizeof(oph_op), .signature = __VA_ARGS__})

static const oph_op *const ops[] = {
    OP("Process() -> (id: int64[])", .compute = give_process, .flags = OPH_OP_EFFECT),
    OP("Loader() -> (id: int64[])", .compute = give_loader, .flags = OPH_OP_EFFECT),
    OP("Load<container: string = \"\", shared_name: string = \"\">() -> "
       "(handle: resource<where.Place>)",
       .compute = load),
    NULL,
};

static const oph_resource_type *const types[] = {
    &(const oph_resource_type){sizeof(oph_resource_type), "where.Place", .version = 1}, NULL};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {sizeof plugin, "where", ops, .resource_types = types};
    (void)api;
    return &plugin;
}
