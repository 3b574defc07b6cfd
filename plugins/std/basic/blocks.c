/* DepthToSpace and SpaceToDepth, which trade an image's channels for square blocks of pixels. */
#include <inttypes.h>

#include "ops.h"
#include "walk.h"

/* SpaceToDepth has no mode before version 28. */
enum { BLOCKSIZE, MODE };

/* The six axes of an image that is cut into blocks. */
enum { BATCH, CHANNEL, ROW, ROW_IN_BLOCK, COLUMN, COLUMN_IN_BLOCK, AXES };

/* Their order in the deep form of the image, by mode. */
static const char *const modes[] = {"DCR", "CRD", NULL};
static const int32_t deep_orders[][AXES] = {
    {BATCH, ROW_IN_BLOCK, COLUMN_IN_BLOCK, CHANNEL, ROW, COLUMN},
    {BATCH, CHANNEL, ROW_IN_BLOCK, COLUMN_IN_BLOCK, ROW, COLUMN},
};

static oph_code divide(oph_call *call, int32_t axis, int64_t divisor, oph_dim *dims) {
    if (oph_dim_is_known(dims[axis]) && dims[axis] % divisor != 0) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"input\" has size %" PRId64 " on axis %d, but \"blocksize\" needs a "
                        "multiple of %" PRId64,
                        dims[axis], axis, divisor);
    }
    if (divisor > 1)
        dims[axis] = oph_dim_is_known(dims[axis]) ? dims[axis] / divisor : OPH_DIM_UNKNOWN;
    return OPH_OK;
}

static oph_code infer(oph_call *call, bool to_space) {
    const oph_type *input = oph_input_type(call, 0);
    const int64_t side = oph_int_attribute(call, BLOCKSIZE);
    if (side < 1 || side > INT32_MAX) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"blocksize\" is %" PRId64 ", but must be from 1 to %d", side, INT32_MAX);
    }
    int32_t mode;
    STD_TRY(std_choose_attribute(call, MODE, modes, &mode));
    if (input->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    oph_dim dims[] = {input->dims[0], input->dims[1], input->dims[2], input->dims[3]};
    for (int32_t axis = 1; axis < 4; axis++) {
        const int64_t factor = axis == 1 ? side * side : side;
        STD_TRY((axis == 1) == to_space ? divide(call, axis, factor, dims)
                                        : std_dim_multiply(call, dims[axis], factor, &dims[axis]));
    }
    return std_set_output_shape(call, 0, 4, dims);
}

static oph_code rearrange(oph_call *call, bool to_space) {
    const oph_tensor *input = oph_input(call, 0), *output = oph_output(call, 0);
    if (oph_count(output) == 0) return OPH_OK;
    const int64_t side = oph_int_attribute(call, BLOCKSIZE);
    const int64_t *wide = (to_space ? output : input)->shape;
    const int64_t sizes[AXES] = {wide[0], wide[1], wide[2] / side, side, wide[3] / side, side};
    int32_t mode, order[AXES];
    STD_TRY(std_choose_attribute(call, MODE, modes, &mode));
    int64_t shape[AXES];
    for (int32_t i = 0; i < AXES; i++) {
        const int32_t axis = deep_orders[mode][i];
        shape[i] = sizes[to_space ? axis : i];
        order[to_space ? axis : i] = to_space ? i : axis;
    }
    return std_permute(call, AXES, shape, order, output->data, input->data,
                       oph_dtype_size(input->dtype));
}

oph_code std_depth_to_space_infer(oph_call *call) {
    return infer(call, true);
}

oph_code std_depth_to_space(oph_call *call) {
    return rearrange(call, true);
}

oph_code std_space_to_depth_infer(oph_call *call) {
    return infer(call, false);
}

oph_code std_space_to_depth(oph_call *call) {
    return rearrange(call, false);
}
