/* A tensor's bytes as one string, and back. A loop can stack strings of any lengths, so the host
 * keeps in this form the forward values whose shapes may change from step to step. */
#include <inttypes.h>
#include <string.h>

#include "ops.h"

oph_code grad_stow(oph_call *call) {
    const oph_tensor *value = oph_input(call, 0);
    oph_strings(oph_output(call, 0))[0] = (oph_string){value->data, oph_bytes(value)};
    return OPH_OK;
}

oph_code grad_unstow_infer(oph_call *call) {
    return oph_set_output_dtype(call, 0, call->attributes[0]->tensor->dtype);
}

oph_code grad_unstow(oph_call *call) {
    const oph_string bytes = oph_strings(oph_input(call, 0))[0];
    const oph_tensor *shape = oph_input(call, 1);
    if (oph_count(shape) > OPH_MAX_RANK)
        return oph_fail(call, OPH_LIMIT_EXCEEDED, "\"shape\" has more than %d sizes", OPH_MAX_RANK);
    const int32_t rank = (int32_t)oph_count(shape);
    double needed = (double)oph_dtype_size(call->attributes[0]->tensor->dtype);
    for (int32_t i = 0; i < rank; i++) needed *= (double)oph_i64(shape)[i];
    if (needed != (double)bytes.length)
        return oph_fail(call, OPH_INVALID_ARGUMENT, "%" PRId64 " bytes do not fit \"shape\"",
                        bytes.length);
    const oph_tensor *value = oph_allocate_output(call, 0, rank, oph_i64(shape));
    if (!value) return OPH_FAILED;
    if (bytes.length) memcpy(value->data, bytes.data, (size_t)bytes.length);
    for (int64_t i = 0; value->dtype == OPH_BOOL && i < bytes.length; i++)
        oph_u8(value)[i] = oph_u8(value)[i] != 0;
    return OPH_OK;
}
