/* Operands in their working type, scratch arrays and broadcasting. */
#include "operand.h"

#include <inttypes.h>

#include "basic/elements.h"
#include "simd/reals.h"

void *nn_scratch(oph_call *call, oph_dtype dtype, int64_t rows, int64_t columns) {
    int64_t bytes;
    if (__builtin_mul_overflow(rows, columns, &bytes) ||
        __builtin_mul_overflow(bytes, oph_dtype_size(dtype), &bytes)) {
        oph_fail(call, OPH_OUT_OF_MEMORY,
                 "it needs %" PRId64 " by %" PRId64 " elements of working memory, which overflows",
                 rows, columns);
        return NULL;
    }
    return oph_scratch(call, (uint64_t)std_max(bytes, 1));
}

static bool is_widened(const oph_tensor *tensor) {
    return tensor && nn_working_dtype(tensor->dtype) != tensor->dtype;
}

oph_code nn_draft(oph_call *call, const oph_tensor *output, void **out_data) {
    *out_data = output ? output->data : NULL;
    if (!is_widened(output)) return OPH_OK;
    *out_data = nn_scratch(call, OPH_FLOAT32, 1, oph_count(output));
    return *out_data ? OPH_OK : OPH_FAILED;
}

void nn_commit(const oph_tensor *output, const void *data) {
    if (is_widened(output))
        std_convert(OPH_FLOAT32, data, output->dtype, output->data, oph_count(output));
}

oph_code nn_read(oph_call *call, const oph_tensor *tensor, const void **out_data) {
    void *data;
    STD_TRY(nn_draft(call, tensor, &data));
    if (is_widened(tensor))
        std_convert(tensor->dtype, tensor->data, OPH_FLOAT32, data, oph_count(tensor));
    *out_data = data;
    return OPH_OK;
}

double nn_element(const oph_tensor *tensor, int64_t index) {
    if (tensor->dtype == OPH_FLOAT16) return oph_float16_load(oph_u16(tensor)[index]);
    if (tensor->dtype == OPH_BFLOAT16) return oph_bfloat16_load(oph_u16(tensor)[index]);
    return real_get(tensor->dtype, tensor->data, index);
}

int64_t nn_broadcast_source(int64_t index, int32_t rank, const int64_t *shape, int32_t from_rank,
                            const int64_t *from_shape) {
    int64_t source = 0, step = 1;
    for (int32_t back = 1; back <= from_rank; back++) {
        if (from_shape[from_rank - back] != 1) source += index % shape[rank - back] * step;
        step *= from_shape[from_rank - back];
        index /= shape[rank - back];
    }
    return source;
}

oph_code nn_batch_starts(oph_call *call, int32_t rank, const int64_t *shape, int32_t own_rank,
                         const int64_t *own_shape, int64_t each, const int64_t **out_starts) {
    const int64_t batch = std_product(shape, 0, rank);
    int64_t *starts = nn_scratch(call, OPH_INT64, 1, batch);
    if (!starts) return OPH_FAILED;
    poller poll = {.call = call};
    for (int64_t i = 0; i < batch; i++) {
        STD_TRY(poll_after(&poll, STD_INDEXED_WORK));
        starts[i] = each * nn_broadcast_source(i, rank, shape, own_rank, own_shape);
    }
    *out_starts = starts;
    return OPH_OK;
}
