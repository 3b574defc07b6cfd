/* Strings and ids on their way to a framework. */
#include "outputs.h"

#include <inttypes.h>

static bridge_error *refused(const oph_op_info *op, int64_t position) {
    return oph_bridge_error(OPH_FAILED, "%s%s%s: the framework did not take output %" PRId64,
                            BRIDGE_OP_NAME(op), position);
}

bridge_error *outputs_write_strings(const oph_op_info *op, const bridge_outputs *outputs,
                                    int64_t position, const oph_tensor *strings) {
    if (outputs->write_strings && outputs->write_strings(outputs->context, position, strings))
        return NULL;
    return refused(op, position);
}

bridge_error *outputs_write_id(const oph_op_info *op, const bridge_outputs *outputs,
                               int64_t position, int64_t id) {
    if (outputs->write_id)
        return outputs->write_id(outputs->context, position, id) ? NULL : refused(op, position);
    const oph_tensor scalar = {.device_type = OPH_DEVICE_CPU, .dtype = OPH_INT64};
    int64_t *memory = outputs->allocate(outputs->context, position, &scalar);
    if (!memory) return refused(op, position);
    *memory = id;
    return NULL;
}

bridge_error *outputs_hand_over_id(const oph_op_info *op, const bridge_outputs *outputs,
                                   int64_t position, int64_t id) {
    bridge_error *error = outputs_write_id(op, outputs, position, id);
    if (error) oph_bridge_release_handle(id);
    return error;
}
