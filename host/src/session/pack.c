/* A packed tensor is its rank and its sizes, each an int64, and then its elements. The string never
 * leaves the run that made it. */
#include "session/pack.h"

#include <assert.h>

#include "session/frame.h"

static size_t header_bytes(int64_t rank) {
    return (size_t)(1 + rank) * sizeof(int64_t);
}

static oph_error *pack(const struct slot *input, struct slot *output) {
    const oph_tensor *tensor = &input->tensor;
    int64_t header[1 + OPH_MAX_RANK] = {tensor->rank};
    for (int32_t i = 0; i < tensor->rank; i++) header[1 + i] = tensor->shape[i];
    size_t start = header_bytes(tensor->rank);
    void *bytes = NULL;
    TRY(slot_resize(output, OPH_STRING, 0, NULL));
    TRY(scratch_allocate(&output->strings, output->frame->thread->workspace.budget,
                         start + input->bytes, &bytes));
    memcpy(bytes, header, start);
    copy_bytes((char *)bytes + start, tensor->data, input->bytes);
    oph_strings(&output->tensor)[0] = (oph_string){bytes, (int64_t)(start + input->bytes)};
    return NULL;
}

static oph_error *unpack(const struct slot *input, struct slot *output) {
    oph_string packed = oph_strings(&input->tensor)[0];
    int64_t header[1 + OPH_MAX_RANK];
    assert((size_t)packed.length >= header_bytes(0));
    memcpy(header, packed.data, header_bytes(0));
    size_t start = header_bytes(header[0]);
    memcpy(header, packed.data, start);
    TRY(slot_resize(output, output->planned->variable->fact.type.dtype, (int32_t)header[0],
                    header + 1));
    assert((size_t)packed.length == start + output->bytes);
    copy_bytes(output->tensor.data, packed.data + start, output->bytes);
    return NULL;
}

oph_code pack_run(oph_call *base) {
    struct step *step = step_of(base);
    return call_fail(&step->call, pack(step_input(step, 0), step_output(step, 0)));
}

oph_code unpack_run(oph_call *base) {
    struct step *step = step_of(base);
    return call_fail(&step->call, unpack(step_input(step, 0), step_output(step, 0)));
}
