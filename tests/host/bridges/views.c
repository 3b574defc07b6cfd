/* Resources that change although no op takes them as `mut`: a view, which holds a cell that does
 * change, and a log, which an effect changes. */
#include <ophost/plugin.h>

typedef struct cell {
    int64_t number;
    oph_resource *viewed;
} cell;

static oph_code make(oph_call *call, int64_t output, oph_resource *viewed) {
    cell *made = oph_allocate(call, sizeof *made);
    if (!made) return OPH_OUT_OF_MEMORY;
    *made = (cell){0, viewed};
    if (viewed) oph_retain(call, viewed);
    return oph_output_resource(call, output, made);
}

static void destroy(oph_call *call, void *instance) {
    if (((cell *)instance)->viewed) oph_release(call, ((cell *)instance)->viewed);
    oph_free(call, instance);
}

static oph_code create(oph_call *call) {
    return make(call, 0, call->input_count ? oph_input_handle(call, 0) : NULL);
}

static oph_code bump(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = ++((cell *)oph_input_resource(call, 0))->number;
    return OPH_OK;
}

static oph_code peek(oph_call *call) {
    const cell *it = oph_input_resource(call, 0);
    if (it->viewed) it = oph_resource_instance(call, it->viewed);
    *oph_i64(oph_output(call, 0)) = it->number;
    return OPH_OK;
}

static oph_code negate(oph_call *call) {
    *oph_f32(oph_output(call, 0)) = -*oph_f32(oph_input(call, 0));
    return oph_output(call, 1) ? make(call, 1, NULL) : OPH_OK;
}

#define OP(text, function, ...)                                                                    \
    (&(const oph_op){                                                                              \
        .size = sizeof(oph_op), .signature = (text), .compute = (function), __VA_ARGS__})
#define TYPE(text)                                                                                 \
    (&(const oph_resource_type){                                                                   \
        .size = sizeof(oph_resource_type), .name = (text), .destroy = destroy})

static const oph_op *const ops[] = {
    OP("Cell() -> (cell: resource<views.Cell>)", create, .flags = OPH_OP_EFFECT),
    OP("Bump(cell: mut resource<views.Cell>) -> (number: int64[])", bump, ),
    OP("View(cell: resource<views.Cell>) -> (view: resource<views.View>)", create, ),
    OP("Peek(view: resource<views.View>) -> (number: int64[])", peek, ),
    OP("Log() -> (log: resource<views.Log>)", create, .flags = OPH_OP_EFFECT),
    OP("Note(log: resource<views.Log>) -> (count: int64[])", bump, .flags = OPH_OP_EFFECT),
    OP("Length(log: resource<views.Log>) -> (count: int64[])", peek, ),
    OP("Negate(x: float32[]) -> (y: float32[], receipt?: resource<views.Receipt>)", negate, ),
    NULL};

static const oph_resource_type *const types[] = {TYPE("views.Cell"), TYPE("views.View"),
                                                 TYPE("views.Log"), TYPE("views.Receipt"), NULL};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {
        .size = sizeof plugin, .domain = "views", .ops = ops, .resource_types = types};
    (void)api;
    return &plugin;
}
