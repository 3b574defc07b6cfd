/* Broadcasts terms, applies a rule to them, and sums the result back to its own shape. */
#include "terms.h"

#include "basic/reduce_loops.h"
#include "basic/walk.h"
#include "nn/operand.h"

static void *allocate(grad_work *work, int64_t count, int64_t size) {
    void *memory = work->code == OPH_OK ? std_scratch(work->call, count, size) : NULL;
    if (!memory && work->code == OPH_OK) work->code = OPH_OUT_OF_MEMORY;
    return memory;
}

static const oph_tensor *keep(grad_work *work, oph_tensor tensor) {
    oph_tensor *kept = allocate(work, 1, sizeof tensor);
    if (kept) *kept = tensor;
    return kept;
}

const oph_tensor *grad_like(grad_work *work, const oph_tensor *like) {
    if (work->code != OPH_OK) return NULL;
    void *data = allocate(work, oph_count(like), oph_dtype_size(work->dtype));
    return keep(
        work,
        (oph_tensor){.data = data, .dtype = work->dtype, .rank = like->rank, .shape = like->shape});
}

const oph_tensor *grad_view(grad_work *work, const oph_tensor *tensor, const std_shape *shape) {
    if (!tensor) return NULL;
    return keep(work, (oph_tensor){.data = tensor->data,
                                   .dtype = tensor->dtype,
                                   .rank = shape->rank,
                                   .shape = shape->dims});
}

std_shape grad_collapsed(const oph_tensor *tensor, uint64_t axes) {
    std_shape shape = {.rank = tensor->rank};
    for (int32_t i = 0; i < shape.rank; i++) shape.dims[i] = axes >> i & 1 ? 1 : tensor->shape[i];
    return shape;
}

oph_code grad_zeros(oph_call *call, const oph_tensor *output, void **out_data) {
    STD_TRY(nn_draft(call, output, out_data));
    const int64_t count = output ? oph_count(output) : 0;
    if (count > 0)
        memset(*out_data, 0, (size_t)(count * oph_dtype_size(nn_working_dtype(output->dtype))));
    return OPH_OK;
}

/* ---- One step ---- */

static int64_t size_from_back(const oph_tensor *tensor, int32_t back) {
    return tensor && back <= tensor->rank ? tensor->shape[tensor->rank - back] : 1;
}

static void find_common_shape(const oph_tensor *const tensors[4], std_shape *shape) {
    shape->rank = 0;
    for (int i = 0; i < 4; i++)
        if (tensors[i] && tensors[i]->rank > shape->rank) shape->rank = tensors[i]->rank;
    for (int32_t back = 1; back <= shape->rank; back++) {
        int64_t size = 1;
        for (int i = 0; i < 4 && size == 1; i++) size = size_from_back(tensors[i], back);
        shape->dims[shape->rank - back] = size;
    }
}

/* The elements of `term`, with the type and shape of `whole`. If they must be spread out, that is
 * done in `room`, or in scratch memory if it is NULL. */
static const void *spread(grad_work *work, const oph_tensor *term, const oph_tensor *whole,
                          void *room) {
    if (work->code != OPH_OK) return NULL;
    const int64_t count = oph_count(whole), size = oph_dtype_size(whole->dtype);
    const void *data = std_elements_as(work->call, term, whole->dtype);
    if (!data) work->code = OPH_OUT_OF_MEMORY;
    if (!data || oph_count(term) == count) return data;
    if (!room && !(room = allocate(work, count, size))) return NULL;
    std_walk walk;
    std_walk_broadcast(&walk, whole, &term, 1);
    work->code = std_walk_copy(work->call, &walk, room, data, size);
    return room;
}

typedef struct rule_job {
    grad_loop loop;
    grad_rows rows;
    void *result;
    int64_t size;
} rule_job;

/* In pieces, so that the passes of a staged rule find their rows in the first cache. */
static void apply_part(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    enum { PIECE = 2048 };
    const rule_job *job = context;
    grad_rows rows = job->rows;
    for (; begin < end; begin += PIECE) {
        rows.g = std_at(job->rows.g, begin, job->size);
        rows.a = std_at(job->rows.a, begin, job->size);
        rows.b = std_at(job->rows.b, begin, job->size);
        job->loop(&rows, std_at(job->result, begin, job->size), std_min(PIECE, end - begin));
    }
}

/* The rule's value for each element of `whole`: in its data if it has any, or elsewhere. */
static const void *evaluate(grad_work *work, const oph_tensor *whole, const grad_rule *rule,
                            const grad_terms *terms) {
    const void *g = spread(work, terms->g, whole, rule ? NULL : whole->data);
    if (!rule) return g;
    const int64_t count = oph_count(whole), size = oph_dtype_size(whole->dtype);
    rule_job job = {
        rule->loops[std_loop_kind_of(whole->dtype)], {g, g, g, terms->p, terms->q}, .size = size};
    if (terms->a) job.rows.a = spread(work, terms->a, whole, NULL);
    if (terms->b) job.rows.b = spread(work, terms->b, whole, NULL);
    job.result = whole->data ? whole->data : allocate(work, count, size);
    if (work->code == OPH_OK)
        work->code = polled_for(work->call, count, 2 * size, apply_part, &job);
    return job.result;
}

const oph_tensor *grad_set(grad_work *work, const oph_tensor *result, const grad_rule *rule,
                           grad_terms terms) {
    if (!result || work->code != OPH_OK || oph_count(result) == 0) return result;
    std_shape shape;
    find_common_shape((const oph_tensor *[]){terms.g, terms.a, terms.b, result}, &shape);
    oph_tensor whole = {.dtype = work->dtype, .rank = shape.rank, .shape = shape.dims};
    const int64_t count = oph_count(&whole);
    const bool sums = count != oph_count(result);
    if (!sums && result->dtype == whole.dtype) whole.data = result->data;
    if (count > 0) whole.data = (void *)evaluate(work, &whole, rule, &terms);
    if (work->code == OPH_OK) work->code = poll_after(&work->poll, 16 * count);
    if (work->code != OPH_OK) return result;
    if (sums) {
        uint64_t axes = 0;
        for (int32_t i = 0; i < shape.rank; i++)
            axes |= (uint64_t)(size_from_back(result, shape.rank - i) == 1) << i;
        work->code = std_reduce_along(work->call, &std_reduction_sum, &whole, axes, result);
    } else if (whole.data != result->data) {
        work->code = std_convert_polled(work->call, whole.dtype, whole.data, result);
    }
    return result;
}
