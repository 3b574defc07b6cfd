/* Keeps a pointer to the first instance that it sees, which is memory from malloc. */
#include "fault.h"

static oph_code make(oph_call *call) {
    void *box = NULL;
    return create_malloc_box(call, &box) ? OPH_OUT_OF_MEMORY : oph_output_resource(call, 0, box);
}

static oph_code compute(oph_call *call) {
    const float **first = call->state;
    if (!*first) *first = oph_input_resource(call, 0);
    *oph_f32(oph_output(call, 0)) = (*first)[8];
    return OPH_OK;
}

static const oph_resource_type type = {sizeof type, "fault.Box", .destroy = destroy_malloc_box};
static const oph_resource_type *const types[] = {&type, NULL};
static const oph_op make_op = {sizeof(oph_op), MAKE_BOX, .compute = make};
static const oph_op faulty_op = {sizeof(oph_op), OPEN_BOX, .compute = compute,
                                 .create = create_malloc_box, .destroy = destroy_malloc_box};

PLUGIN_OF(types, &make_op, &faulty_op)
