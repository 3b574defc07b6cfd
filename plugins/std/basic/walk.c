/* Walks over strided arrays, and the copies and transpositions that are made of them. */
#include "walk.h"

#include "elements.h"
#include "simd/level.h"

void std_walk_start(std_walk *walk) {
    walk->rank = 0;
    walk->count = 1;
    walk->axes[0] = (struct std_walk_axis){1, {{1, 1, 1, 1}}};
}

static bool continues(const struct std_walk_axis *inner, const std_offsets *step) {
    for (int array = 0; array < STD_WALK_ARRAYS; array++) {
        if (step->of[array] != inner->step.of[array] * inner->length) return false;
    }
    return true;
}

void std_walk_add(std_walk *walk, int64_t length, std_offsets step) {
    if (length == 1) return;
    walk->count *= length;
    if (walk->rank > 0 && continues(&walk->axes[walk->rank - 1], &step)) {
        walk->axes[walk->rank - 1].length *= length;
    } else {
        walk->axes[walk->rank++] = (struct std_walk_axis){length, step};
    }
}

void std_walk_broadcast(std_walk *walk, const oph_tensor *output, const oph_tensor *const *inputs,
                        int32_t input_count) {
    int64_t strides[STD_WALK_ARRAYS] = {1, 1, 1, 1};
    std_walk_start(walk);
    for (int32_t back = 1; back <= output->rank; back++) {
        std_offsets step = {{walk->count}};
        for (int32_t i = 0; i < input_count; i++) {
            const oph_tensor *input = inputs[i];
            if (back > input->rank || input->shape[input->rank - back] == 1) continue;
            step.of[i + 1] = strides[i];
            strides[i] *= input->shape[input->rank - back];
        }
        std_walk_add(walk, output->shape[output->rank - back], step);
    }
}

typedef struct walk_job {
    const std_walk *walk;
    std_row row;
    const void *context;
} walk_job;

static void advance(std_offsets *at, const std_offsets *step, int64_t times) {
    for (int array = 0; array < STD_WALK_ARRAYS; array++) at->of[array] += step->of[array] * times;
}

static void walk_part(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const walk_job *job = context;
    const struct std_walk_axis *axes = job->walk->axes;
    const int32_t rank = job->walk->rank;
    int64_t index[STD_WALK_AXES];
    std_offsets at = {{0}};
    int64_t rest = begin;
    index[0] = 0;
    for (int32_t axis = 0; axis < rank; axis++) {
        index[axis] = rest ? rest % axes[axis].length : 0;
        rest = rest ? rest / axes[axis].length : 0;
        advance(&at, &axes[axis].step, index[axis]);
    }
    for (;;) {
        int64_t count = std_min(axes[0].length - index[0], end - begin);
        job->row(job->context, &at, &axes[0].step, count);
        begin += count;
        if (begin == end) return;
        if (index[0] != 0) advance(&at, &axes[0].step, -index[0]);
        index[0] = 0;
        for (int32_t axis = 1; axis < rank; axis++) {
            advance(&at, &axes[axis].step, 1);
            if (++index[axis] < axes[axis].length) break;
            advance(&at, &axes[axis].step, -axes[axis].length);
            index[axis] = 0;
        }
    }
}

oph_code std_walk_run(oph_call *call, const std_walk *walk, int64_t element_work, std_row row,
                      const void *context) {
    walk_job job = {walk, row, context};
    return polled_for(call, walk->count, element_work, walk_part, &job);
}

/* ---- Copies ---- */

/* Each element of the walk stands for a whole row of the output, which has `length` elements that
 * lie `stride` apart in the input. */
typedef struct copy_job {
    void *to;
    const void *from;
    int64_t size;
    int64_t length;
    int64_t stride;
} copy_job;

static void copy_elements(const void *context, const std_offsets *first, const std_offsets *step,
                          int64_t count) {
    const copy_job *job = context;
    std_pack(std_at(job->to, first->of[0], job->size), std_at(job->from, first->of[1], job->size),
             step->of[1], count, job->size);
}

static void copy_rows(const void *context, const std_offsets *first, const std_offsets *step,
                      int64_t count) {
    const copy_job *job = context;
    for (int64_t i = 0; i < count; i++) {
        std_pack(std_at(job->to, first->of[0] + i * step->of[0], job->size),
                 std_at(job->from, first->of[1] + i * step->of[1], job->size), job->stride,
                 job->length, job->size);
    }
}

enum { TILE = 32 };

/* Writes `rows` rows of `columns` elements, each of which is a column of `from`. */
static void transpose_tile(const copy_job *job, char *to, int64_t to_stride, const char *from,
                           int64_t rows, int64_t columns) {
    const simd_level *level = simd_level_in_use();
    if (job->size == sizeof(float) && level->transpose) {
        level->transpose((const float *)from, job->stride, columns, rows, (float *)to, to_stride);
        return;
    }
    for (int64_t row = 0; row < rows; row++) {
        std_pack(std_at(to, row * to_stride, job->size), std_at(from, row, job->size), job->stride,
                 columns, job->size);
    }
}

/* As copy_rows where the rows are neighbours in the input, by tiles that use whole cache lines. */
static void transpose_rows(const void *context, const std_offsets *first, const std_offsets *step,
                           int64_t count) {
    const copy_job *job = context;
    for (int64_t row = 0; row < count; row += TILE) {
        for (int64_t column = 0; column < job->length; column += TILE) {
            char *to = std_at(job->to, first->of[0] + row * step->of[0] + column, job->size);
            char *from = std_at(job->from, first->of[1] + row + column * job->stride, job->size);
            transpose_tile(job, to, step->of[0], from, std_min(TILE, count - row),
                           std_min(TILE, job->length - column));
        }
    }
}

oph_code std_walk_copy(oph_call *call, const std_walk *walk, void *to, const void *from,
                       int64_t size) {
    copy_job job = {to, from, size, walk->axes[0].length, walk->axes[0].step.of[1]};
    /* A row that repeats one element can have any length, so it may need polls of its own. */
    if (walk->rank <= 1 || (job.stride == 0 && job.length * size > POLL_WORK))
        return std_walk_run(call, walk, size, copy_elements, &job);
    int32_t dense = 0;
    for (int32_t axis = 1; axis < walk->rank && job.stride > 1; axis++) {
        if (walk->axes[axis].step.of[1] == 1) dense = axis;
    }
    std_walk rows;
    std_walk_start(&rows);
    if (dense) std_walk_add(&rows, walk->axes[dense].length, walk->axes[dense].step);
    for (int32_t axis = 1; axis < walk->rank; axis++) {
        if (axis != dense) std_walk_add(&rows, walk->axes[axis].length, walk->axes[axis].step);
    }
    walk_job by_rows = {&rows, dense ? transpose_rows : copy_rows, &job};
    return polled_for_groups(call, rows.count, job.length * size, dense ? TILE : 1, walk_part,
                             &by_rows);
}

oph_code std_permute(oph_call *call, int32_t rank, const int64_t *shape, const int32_t *order,
                     void *to, const void *from, int64_t size) {
    if (std_product(shape, 0, rank) == 0) return OPH_OK;
    std_walk walk;
    std_walk_start(&walk);
    for (int32_t axis = rank - 1; axis >= 0; axis--) {
        int64_t stride = std_product(shape, order[axis] + 1, rank);
        std_walk_add(&walk, shape[order[axis]], (std_offsets){{walk.count, stride}});
    }
    return std_walk_copy(call, &walk, to, from, size);
}
