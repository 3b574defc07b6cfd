/* The ops that draw random numbers.
 *
 * Number i of a node's stream is SplitMix64's output i, which needs none of those before it. So a
 * run reserves its numbers with one addition, and any thread can make any of them. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/random.h>

#include "elements.h"
#include "ops.h"
#include "symbols.h"

typedef struct stream {
    uint64_t seed;
    _Atomic uint64_t used;
} stream;

static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

oph_code std_random_create(oph_call *call, void **out_state) {
    const oph_attribute *stated = oph_find_attribute(call, "seed");
    uint64_t seed = 0;
    if (stated) {
        memcpy(&seed, stated->floats, sizeof(float));
    } else if (getentropy(&seed, sizeof seed) != 0) {
        return oph_fail(call, OPH_FAILED, "the system gave no seed (error %d); set \"seed\"",
                        errno);
    }
    stream *self = *out_state = oph_allocate(call, sizeof *self);
    if (!self) return OPH_OUT_OF_MEMORY;
    self->seed = scramble(seed);
    atomic_init(&self->used, 0);
    return OPH_OK;
}

void std_random_destroy(oph_call *call, void *state) {
    oph_free(call, state);
}

/* The part of a stream that one run has reserved. */
typedef struct numbers {
    uint64_t seed, first;
} numbers;

static numbers reserve(const oph_call *call, uint64_t count) {
    stream *self = call->state;
    return (numbers){self->seed, atomic_fetch_add(&self->used, count)};
}

/* From 0 up to, but without, 1. */
static double fraction(numbers from, uint64_t index) {
    const uint64_t bits =
        scramble(from.seed + (from.first + index + 1) * UINT64_C(0x9e3779b97f4a7c15));
    return (double)(bits >> 11) * 0x1p-53;
}

/* ---- One number for each element ---- */

enum { DRAW_WORK = 32 };

typedef struct draw_job {
    /* Gives the elements from `first` on. */
    void (*draw)(const struct draw_job *job, int64_t first, int64_t count, double *values);
    numbers from;
    const oph_tensor *output;
    double offset, scale;
    const double *probabilities;
} draw_job;

static void draw_part(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const draw_job *job = context;
    const oph_dtype dtype = job->output->dtype;
    std_chunk values;
    for (; begin < end; begin += STD_CHUNK) {
        const int64_t count = std_min(STD_CHUNK, end - begin);
        job->draw(job, begin, count, values.f64);
        std_convert(OPH_FLOAT64, &values, dtype,
                    std_at(job->output->data, begin, oph_dtype_size(dtype)), count);
    }
}

/* One more number is reserved than there are elements, since they may be used in pairs. */
static oph_code draw_all(oph_call *call, draw_job job) {
    job.output = oph_output(call, 0);
    job.from = reserve(call, (uint64_t)oph_count(job.output) + 1);
    return polled_for(call, oph_count(job.output), DRAW_WORK, draw_part, &job);
}

/* By Box and Muller's method, in which a pair of elements shares a radius and an angle. */
static void draw_normal(const draw_job *job, int64_t first, int64_t count, double *values) {
    for (int64_t i = -(first % 2); i < count; i += 2) {
        const uint64_t index = (uint64_t)(first + i);
        const double radius = job->scale * sqrt(-2 * log(1 - fraction(job->from, index)));
        const double angle = 2 * M_PI * fraction(job->from, index + 1);
        const double x = radius * cos(angle), y = radius * sin(angle);
        if (i >= 0) values[i] = job->offset + x;
        if (i + 1 < count) values[i + 1] = job->offset + y;
    }
}

oph_code std_random_normal(oph_call *call) {
    return draw_all(call, (draw_job){.draw = draw_normal,
                                     .offset = oph_float_attribute(call, 0),
                                     .scale = oph_float_attribute(call, 1)});
}

/* A number that the output's type would round up to `high` becomes `low`. */
static void draw_uniform(const draw_job *job, int64_t first, int64_t count, double *values) {
    for (int64_t i = 0; i < count; i++)
        values[i] = job->offset + job->scale * fraction(job->from, (uint64_t)(first + i));
    std_chunk rounded;
    std_convert(OPH_FLOAT64, values, job->output->dtype, &rounded, count);
    std_convert(job->output->dtype, &rounded, OPH_FLOAT64, values, count);
    for (int64_t i = 0; job->scale > 0 && i < count; i++)
        if (values[i] >= job->offset + job->scale) values[i] = job->offset;
}

oph_code std_random_uniform(oph_call *call) {
    const double low = oph_float_attribute(call, 0), high = oph_float_attribute(call, 1);
    return draw_all(call, (draw_job){.draw = draw_uniform, .offset = low, .scale = high - low});
}

oph_code std_random_infer(oph_call *call) {
    STD_TRY(std_like_infer(call));
    std_list sizes;
    STD_TRY(std_attribute_list(call, oph_find_attribute(call, "shape"), &sizes));
    if (sizes.count > OPH_MAX_RANK) return std_set_output_rank(call, 0, sizes.count);
    std_shape shape = {.rank = (int32_t)sizes.count};
    for (int32_t i = 0; i < shape.rank; i++) shape.dims[i] = sizes.items[i];
    STD_TRY(std_check_sizes(call, "shape", &shape));
    return std_set_output_shape(call, 0, shape.rank, shape.dims);
}

static void draw_truths(const draw_job *job, int64_t first, int64_t count, double *values) {
    for (int64_t i = 0; i < count; i++)
        values[i] = fraction(job->from, (uint64_t)(first + i)) < job->probabilities[first + i];
}

oph_code std_bernoulli(oph_call *call) {
    const double *probabilities = std_elements_as(call, oph_input(call, 0), OPH_FLOAT64);
    if (!probabilities) return OPH_OUT_OF_MEMORY;
    return draw_all(call, (draw_job){.draw = draw_truths, .probabilities = probabilities});
}

/* ---- Multinomial ---- */

/* Writes the running sums of the classes' weights, and returns their total. It is NaN if no class
 * can be drawn. */
static double weigh(const double *logits, int64_t count, double *sums) {
    double peak = -INFINITY, total = 0;
    for (int64_t i = 0; i < count; i++) peak = STD_LARGER_OR_NAN(logits[i], peak);
    for (int64_t i = 0; i < count; i++) sums[i] = total += exp(logits[i] - peak);
    return count > 0 ? total : NAN;
}

static int64_t first_above(const double *sums, int64_t count, double point) {
    int64_t low = 0, high = count - 1;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (sums[middle] > point)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

oph_code std_multinomial(oph_call *call) {
    const oph_tensor *input = oph_input(call, 0), *output = oph_output(call, 0);
    if (oph_count(output) == 0) return OPH_OK;
    const int64_t class_count = input->shape[1], sample_count = output->shape[1];
    const double *logits = std_elements_as(call, input, OPH_FLOAT64);
    double *sums = std_scratch(call, class_count, sizeof *sums);
    int64_t *classes = std_draft_as(call, output, OPH_INT64);
    if (!logits || !sums || !classes) return OPH_OUT_OF_MEMORY;
    const numbers from = reserve(call, (uint64_t)oph_count(output));
    poller poll = {.call = call};
    for (int64_t row = 0; row < output->shape[0]; row++) {
        STD_TRY(poll_after(&poll, DRAW_WORK * class_count));
        const double total = weigh(logits + row * class_count, class_count, sums);
        if (isnan(total)) {
            return oph_fail(call, OPH_INVALID_ARGUMENT,
                            "row %" PRId64 " of \"input\" needs a finite log-probability, and "
                            "none that is NaN or +infinity",
                            row);
        }
        for (int64_t i = row * sample_count; i < (row + 1) * sample_count; i++) {
            STD_TRY(poll_after(&poll, DRAW_WORK));
            classes[i] = first_above(sums, class_count, total * fraction(from, (uint64_t)i));
        }
    }
    return std_commit(call, OPH_INT64, classes, output);
}
