/* The sound parts of the faulty plugins, so that each file holds only its fault. */
#ifndef FAULT_H
#define FAULT_H

#include <stdlib.h>
#include <string.h>

#include <ophost/plugin.h>

#define COPY "Faulty(x: float32[*S]) -> (y: float32[*S])"
#define MAKE_BOX "MakeBox() -> (box: resource<fault.Box>)"
#define OPEN_BOX "Faulty(box: resource<fault.Box>) -> (y: float32[])"

static inline oph_code copy(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++) oph_f32(oph_output(call, 0))[i] = oph_f32(x)[i];
    return OPH_OK;
}

/* A box is a float from oph_allocate, as a state or as a resource. */
static inline oph_code create_box(oph_call *call, void **out_box) {
    if (!(*out_box = oph_allocate(call, sizeof(float)))) return OPH_OUT_OF_MEMORY;
    *(float *)*out_box = 1;
    return OPH_OK;
}

static inline void destroy_box(oph_call *call, void *box) {
    oph_free(call, box);
}

static inline oph_code create_malloc_box(oph_call *call, void **out_box) {
    (void)call;
    return (*out_box = calloc(16, sizeof(float))) ? OPH_OK : OPH_OUT_OF_MEMORY;
}

static inline void destroy_malloc_box(oph_call *call, void *box) {
    (void)call;
    free(box);
}

static inline oph_code make_box(oph_call *call) {
    void *box = NULL;
    oph_code code = create_box(call, &box);
    return code ? code : oph_output_resource(call, 0, box);
}

static inline oph_code open_box(oph_call *call) {
    *oph_f32(oph_output(call, 0)) = *(float *)oph_input_resource(call, 0);
    return OPH_OK;
}

#define PLUGIN_OF(types, ...)                                                                      \
    const oph_plugin *oph_plugin_entry(const oph_api *api) {                                       \
        static const oph_op *const ops[] = {__VA_ARGS__, NULL};                                    \
        static const oph_plugin plugin = {sizeof plugin, "fault", ops, types,                      \
                                          .flags = OPH_PLUGIN_UNLOADABLE};                         \
        (void)api;                                                                                 \
        return &plugin;                                                                            \
    }

/* A plugin of one op, given its signature and fields. */
#define FAULTY(...)                                                                                \
    static const oph_op faulty_op = {sizeof(oph_op), __VA_ARGS__};                                 \
    PLUGIN_OF(NULL, &faulty_op)

/* The same, with the op MakeBox and a resource type that `destroyer` destroys. */
#define FAULTY_WITH_BOXES(destroyer, ...)                                                          \
    static const oph_resource_type box_type = {sizeof box_type, "fault.Box",                       \
                                               .destroy = (destroyer)};                            \
    static const oph_resource_type *const types[] = {&box_type, NULL};                             \
    static const oph_op make_op = {sizeof(oph_op), MAKE_BOX, .compute = make_box};                 \
    static const oph_op faulty_op = {sizeof(oph_op), __VA_ARGS__};                                 \
    PLUGIN_OF(types, &make_op, &faulty_op)

#endif
