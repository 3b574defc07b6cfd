/* The Reduce ops. */
#include "ops.h"
#include "reduce_loops.h"
#include "symbols.h"
#include "walk.h"

/* The second attribute is `axes` in the versions that have one input. */
enum { KEEPDIMS, AXES_OR_NOOP };

/* Bit i of the mask tells whether axis i is reduced. */
static oph_code reduced_axes(oph_call *call, std_list *axes, int32_t rank, uint64_t *out_mask) {
    if (axes->count > 0) return std_list_axes(call, "axes", axes, rank, out_mask);
    bool none = std_input_count(call) > 1 && oph_int_attribute(call, AXES_OR_NOOP) != 0;
    *out_mask = none ? 0 : UINT64_MAX;
    return OPH_OK;
}

oph_code std_reduce_infer(oph_call *call) {
    const oph_type *data = oph_input_type(call, 0);
    const bool keep = oph_int_attribute(call, KEEPDIMS) != 0;
    std_list axes;
    STD_TRY(std_input_count(call) > 1
                ? std_input_list(call, 1, "axes", &axes)
                : std_attribute_list(call, call->attributes[AXES_OR_NOOP], &axes));
    if (!std_list_is_known(&axes)) {
        int64_t rank = keep ? data->rank : axes.count > 0 ? data->rank - axes.count : -1;
        return rank < 0 ? OPH_OK : std_set_output_rank(call, 0, rank);
    }
    if (data->rank == OPH_RANK_UNKNOWN && (keep || axes.count > 0)) return OPH_OK;
    uint64_t reduced;
    STD_TRY(reduced_axes(call, &axes, data->rank, &reduced));
    if (data->rank == OPH_RANK_UNKNOWN && reduced == 0) return OPH_OK;
    std_shape shape = {.rank = 0};
    for (int32_t i = 0; i < data->rank; i++) {
        if (!(reduced >> i & 1)) {
            shape.dims[shape.rank++] = data->dims[i];
        } else if (keep) {
            shape.dims[shape.rank++] = 1;
        }
    }
    return std_set_output_shape(call, 0, shape.rank, shape.dims);
}

/* The input is [outer, length, inner], and the middle axis is reduced. */
typedef struct reduce_job {
    std_column_loop columns;
    std_row_loop rows;
    const void *input;
    void *result;
    int64_t size, length, inner;
} reduce_job;

static void reduce_part(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const reduce_job *job = context;
    if (job->inner == 1 && job->rows) {
        job->rows(std_at(job->input, begin * job->length, job->size), job->length,
                  std_at(job->result, begin, job->size), end - begin);
        return;
    }
    while (begin < end) {
        int64_t outer = begin / job->inner, column = begin % job->inner;
        int64_t width = std_min(std_min(job->inner - column, end - begin), STD_CHUNK);
        job->columns(std_at(job->input, outer * job->length * job->inner + column, job->size),
                     job->length, job->inner, std_at(job->result, begin, job->size), width);
        begin += width;
    }
}

/* Finds `inner`. If a kept axis lies between reduced ones, the input is first copied with all the
 * reduced axes last. */
static oph_code arrange(oph_call *call, const oph_tensor *data, uint64_t reduced, reduce_job *job) {
    int32_t end = 0;
    for (int32_t i = 0; i < data->rank; i++) {
        if (reduced >> i & 1 && data->shape[i] != 1) end = i + 1;
    }
    job->inner = std_product(data->shape, end, data->rank);
    int64_t adjacent = 1;
    for (int32_t i = end - 1; i >= 0 && (reduced >> i & 1 || data->shape[i] == 1); i--) {
        adjacent *= data->shape[i];
    }
    if (adjacent == job->length) return OPH_OK;

    int32_t order[OPH_MAX_RANK], count = 0;
    for (uint64_t last = 0; last < 2; last++) {
        for (int32_t i = 0; i < data->rank; i++) {
            if ((reduced >> i & 1) == last) order[count++] = i;
        }
    }
    void *copy = std_scratch(call, oph_count(data), job->size);
    if (!copy) return OPH_OUT_OF_MEMORY;
    STD_TRY(std_permute(call, data->rank, data->shape, order, copy, job->input, job->size));
    job->input = copy;
    job->inner = 1;
    return OPH_OK;
}

static oph_code reduce_nothing(oph_call *call, const std_reduction *reduction,
                               const oph_tensor *output) {
    double value = output->dtype == OPH_BOOL ? reduction->of_nothing > 0 : reduction->of_nothing;
    std_chunk element;
    std_convert(OPH_FLOAT64, &value, output->dtype, &element, 1);
    return std_fill_polled(call, output->data, &element, oph_count(output),
                           oph_dtype_size(output->dtype));
}

oph_code std_reduced_axes(oph_call *call, uint64_t *out_mask) {
    std_list axes;
    if (std_input_count(call) > 1) {
        std_tensor_list(oph_input(call, 1), &axes);
    } else {
        STD_TRY(std_attribute_list(call, call->attributes[AXES_OR_NOOP], &axes));
    }
    return reduced_axes(call, &axes, oph_input(call, 0)->rank, out_mask);
}

oph_code std_reduce_along(oph_call *call, const std_reduction *reduction, const oph_tensor *data,
                          uint64_t reduced, const oph_tensor *output) {
    const int64_t count = oph_count(output);
    if (oph_count(data) == 0) return reduce_nothing(call, reduction, output);
    oph_dtype dtype = std_working_dtype(data->dtype);
    if (!reduction->columns[std_loop_kind_of(dtype)]) dtype = OPH_FLOAT64;
    const std_loop_kind kind = std_loop_kind_of(dtype);
    reduce_job job = {.columns = reduction->columns[kind],
                      .rows = reduction->rows[kind],
                      .input = std_elements_as(call, data, dtype),
                      .size = oph_dtype_size(dtype),
                      .length = oph_count(data) / count};
    job.result = dtype == output->dtype ? output->data : std_scratch(call, count, job.size);
    if (!job.input || !job.result) return OPH_OUT_OF_MEMORY;
    STD_TRY(arrange(call, data, reduced, &job));
    STD_TRY(polled_for_groups(call, count, job.length * job.size, std_min(job.inner, STD_CHUNK),
                              reduce_part, &job));
    return dtype == output->dtype ? OPH_OK : std_convert_polled(call, dtype, job.result, output);
}

static oph_code reduce(oph_call *call, const std_reduction *reduction) {
    uint64_t reduced;
    STD_TRY(std_reduced_axes(call, &reduced));
    return std_reduce_along(call, reduction, oph_input(call, 0), reduced, oph_output(call, 0));
}

#define KERNEL(name)                                                                               \
    oph_code std_reduce_##name(oph_call *call) {                                                   \
        return reduce(call, &std_reduction_##name);                                                \
    }
STD_REDUCTIONS(KERNEL)
