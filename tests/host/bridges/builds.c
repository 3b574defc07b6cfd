/* One plugin, of which each value of BUILD is another build. With USER it is a second plugin, which
 * reads the first one's resource. */
#include <ophost/plugin.h>

#define NAME(text) DOMAIN "." text

#ifdef USER
static oph_code peek(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = 100 * BUILD + *(const int64_t *)oph_input_resource(call, 0);
    return OPH_OK;
}

static const oph_resource_type type = {.size = sizeof type, .name = NAME("Number")};
static const oph_op peek_op = {
    .size = sizeof(oph_op),
    .signature = "Peek(handle: resource<" NAME("Number") ">) -> (y: int64[])",
    .compute = peek,
};
static const oph_op *const ops[] = {&peek_op, NULL};
#define OWN_DOMAIN NAME("user")
#else
static oph_code load(oph_call *call) {
    int64_t *number = oph_allocate(call, sizeof *number);
    if (!number) return OPH_OUT_OF_MEMORY;
    *number = BUILD;
    return oph_output_resource(call, 0, number);
}

static void destroy(oph_call *call, void *number) {
    oph_free(call, number);
}

static oph_code read_number(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = 10 * BUILD + *(const int64_t *)oph_input_resource(call, 0);
    return OPH_OK;
}

static const oph_resource_type type = {
    .size = sizeof type, .name = NAME("Number"), .destroy = destroy};
static const oph_op load_op = {
    .size = sizeof(oph_op),
    .signature = "Load<container: string = \"\", shared_name: string = \"\">()"
                 " -> (handle: resource<" NAME("Number") ">)",
    .compute = load,
};
static const oph_op read_op = {
    .size = sizeof(oph_op),
    .signature = "Read(handle: resource<" NAME("Number") ">) -> (y: int64[])",
    .compute = read_number,
};
static const oph_op *const ops[] = {&load_op, &read_op, NULL};
#define OWN_DOMAIN DOMAIN
#endif

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_resource_type *const types[] = {&type, NULL};
    static const oph_plugin plugin = {
        .size = sizeof plugin, .domain = OWN_DOMAIN, .ops = ops, .resource_types = types};
    (void)api;
    return &plugin;
}
