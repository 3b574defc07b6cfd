/* The pools whose window is a whole plane. */
#include "basic/reduce_loops.h"
#include "operand.h"
#include "ops.h"
#include "simd/reals.h"

oph_code nn_global_pool_infer(oph_call *call) {
    const oph_type *x = oph_input_type(call, 0);
    if (x->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    oph_dim dims[OPH_MAX_RANK];
    for (int32_t i = 0; i < x->rank; i++) dims[i] = i < 2 ? x->dims[i] : 1;
    return std_set_output_shape(call, 0, x->rank, dims);
}

typedef struct mean_job {
    oph_dtype dtype;
    const void *x;
    void *y;
    int64_t count; /* of a plane */
} mean_job;

static void average_planes(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const mean_job *job = context;
    for (int64_t i = begin; i < end; i++) {
        const void *plane = nn_at(job->dtype, job->x, i * job->count);
        const double sum = reals_sum(simd_level_in_use(), job->dtype, plane, job->count);
        real_set(job->dtype, job->y, i, sum / (double)job->count);
    }
}

oph_code nn_global_average_pool(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0), *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    mean_job job = {nn_working_dtype(x->dtype), .count = std_product(x->shape, 2, x->rank)};
    STD_TRY(nn_read(call, x, &job.x));
    STD_TRY(nn_draft(call, y, &job.y));
    STD_TRY(polled_for(call, oph_count(y), 16 + 4 * job.count, average_planes, &job));
    nn_commit(y, job.y);
    return OPH_OK;
}

oph_code nn_global_max_pool(oph_call *call) {
    const uint64_t spatial_axes = UINT64_MAX << 2;
    return std_reduce_along(call, &std_reduction_max, oph_input(call, 0), spatial_axes,
                            oph_output(call, 0));
}
