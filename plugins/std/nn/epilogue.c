/* The attributes, shapes and general case of the epilogues. */
#include "epilogue.h"

#include <math.h>
#include <string.h>

#include "basic/binary_loops.h"
#include "product.h"

#define NAME_OF(unused, name, kind, nodes) name,
#define KIND_OF(unused, name, kind, nodes) kind,
#define NODES_OF(unused, name, kind, nodes) nodes,

enum { RELU = 1 };
static const char *const names[] = {"", NN_ACTIVATIONS(NAME_OF, "", 0) NULL};
static const simd_activation_kind kinds[] = {SIMD_IDENTITY, NN_ACTIVATIONS(KIND_OF, "", 0)};
static const char *const nodes[] = {"Y = Identity(sum)", NN_ACTIVATIONS(NODES_OF, "sum", 0)};

oph_code nn_activation_read(oph_call *call, int64_t first, simd_activation *out_activation) {
    int32_t choice;
    STD_TRY(std_choose_attribute(call, first, names, &choice));
    *out_activation = (simd_activation){kinds[choice], oph_float_attribute(call, first + 1),
                                        oph_float_attribute(call, first + 2)};
    if (choice == RELU) *out_activation = (simd_activation){SIMD_CLAMP, 0, INFINITY};
    return OPH_OK;
}

oph_code nn_epilogue_define(oph_call *call, int64_t first, const char *const *steps, int count,
                            const char **out_definition) {
    int32_t choice;
    STD_TRY(std_choose_attribute(call, first, names, &choice));
    size_t bytes = strlen(nodes[choice]) + 1;
    for (int i = 0; i < count; i++) bytes += strlen(steps[i]);
    char *text = oph_scratch(call, bytes);
    if (!text) return OPH_FAILED;
    *out_definition = text;
    for (int i = 0; i < count; i++) text = stpcpy(text, steps[i]);
    stpcpy(text, nodes[choice]);
    return OPH_OK;
}

oph_code nn_epilogue_infer(oph_call *call, std_shape shape, int64_t first, int64_t end) {
    for (int64_t i = first; i < end && shape.rank != OPH_RANK_UNKNOWN; i++) {
        const oph_type *addend = oph_input_type(call, i);
        if (addend && addend->rank == OPH_RANK_UNKNOWN) return OPH_OK;
        if (addend) STD_TRY(std_broadcast(call, &shape, addend->rank, addend->dims));
    }
    return shape.rank == OPH_RANK_UNKNOWN ? OPH_OK
                                          : oph_set_output_shape(call, 0, shape.rank, shape.dims);
}

bool nn_varies_only_along(const oph_tensor *tensor, const oph_tensor *y, int32_t axis) {
    const int32_t own_axis = axis - (y->rank - tensor->rank);
    return oph_count(tensor) == (own_axis < 0 ? 1 : tensor->shape[own_axis]);
}

oph_code nn_draft_sums(oph_call *call, const std_shape *shape, oph_tensor *out_sums) {
    const oph_tensor *y = oph_output(call, 0);
    *out_sums = (oph_tensor){
        .data = y->data, .dtype = OPH_FLOAT32, .rank = shape->rank, .shape = shape->dims};
    if (oph_count(out_sums) != oph_count(y))
        out_sums->data = nn_scratch(call, OPH_FLOAT32, 1, oph_count(out_sums));
    return out_sums->data ? OPH_OK : OPH_FAILED;
}

oph_code nn_finish_broadcasting(oph_call *call, const oph_tensor *sums, int64_t first, int64_t end,
                                simd_activation activation) {
    const oph_tensor *y = oph_output(call, 0);
    for (int64_t i = first; i < end; i++) {
        if (!oph_input(call, i)) continue;
        STD_TRY(std_binary_into(call, &std_binary_add, sums, oph_input(call, i), y));
        sums = y;
    }
    return nn_finish(call, (simd_epilogue){.activation = activation}, y->data, 1, oph_count(y), 0);
}
