/* QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. */
#include <inttypes.h>
#include <math.h>

#include "basic/elements.h"
#include "basic/ops.h"
#include "level.h"
#include "nn/operand.h"
#include "ops.h"

enum { X, SCALE, ZERO };

/* ---- Shapes and types ---- */

static bool may_be_single(const oph_type *type) {
    return type->rank < 1 || (type->rank == 1 && !std_dims_differ(type->dims[0], 1));
}

static oph_code check_zero_point(oph_call *call) {
    const oph_type *scale = oph_input_type(call, SCALE), *zero = oph_input_type(call, ZERO);
    if (!zero || zero->rank == OPH_RANK_UNKNOWN || scale->rank == OPH_RANK_UNKNOWN ||
        (may_be_single(scale) && may_be_single(zero)))
        return OPH_OK;
    bool fits = zero->rank == scale->rank;
    for (int32_t i = 0; fits && i < zero->rank; i++)
        fits = !std_dims_differ(zero->dims[i], scale->dims[i]);
    if (fits) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "the zero point has shape %s, but the scale has %s; they must be equal",
                    oph_shape_text(call, zero->rank, zero->dims),
                    oph_shape_text(call, scale->rank, scale->dims));
}

/* There is one scale, one for each place of an axis, or one for each block along an axis. */
static oph_code check_scale(oph_call *call) {
    const oph_type *x = oph_input_type(call, X), *scale = oph_input_type(call, SCALE);
    const int64_t block = std_int_attribute_or(call, "block_size", 0);
    if (block < 0)
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"block_size\" is %" PRId64 ", but cannot be negative", block);
    STD_TRY(check_zero_point(call));
    if (may_be_single(scale) || x->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    int32_t axis;
    STD_TRY(std_axis(call, "axis", std_int_attribute_or(call, "axis", 1), x->rank, &axis));
    std_shape wanted = {1, {x->dims[axis]}};
    if (block) {
        for (wanted.rank = 0; wanted.rank < x->rank; wanted.rank++)
            wanted.dims[wanted.rank] = x->dims[wanted.rank];
        const bool is_known = oph_dim_is_known(x->dims[axis]);
        wanted.dims[axis] = is_known ? nn_divide_up(x->dims[axis], block) : OPH_DIM_UNKNOWN;
    }
    bool fits = scale->rank == wanted.rank;
    for (int32_t i = 0; fits && i < wanted.rank; i++)
        fits = !std_dims_differ(scale->dims[i], wanted.dims[i]);
    if (fits) return OPH_OK;
    return oph_fail(
        call, OPH_INVALID_ARGUMENT,
        "the scale has shape %s, but must be a scalar or have the shape %s, for axis %d "
        "of \"x\", which has %s",
        oph_shape_text(call, scale->rank, scale->dims),
        oph_shape_text(call, wanted.rank, wanted.dims), axis,
        oph_shape_text(call, x->rank, x->dims));
}

/* The type that an attribute names; or `usual`, if it is zero or this version lacks it. */
static oph_code read_dtype(oph_call *call, const char *name, oph_dtype usual,
                           oph_dtype *out_dtype) {
    const oph_attribute *attribute = oph_find_attribute(call, name);
    *out_dtype = usual;
    return attribute && attribute->ints[0] ? std_read_onnx_type(call, attribute, out_dtype)
                                           : OPH_OK;
}

oph_code quant_quantize_infer(oph_call *call) {
    const oph_type *zero = oph_input_type(call, ZERO);
    oph_dtype dtype, precision;
    STD_TRY(read_dtype(call, "precision", OPH_FLOAT32, &precision));
    if (!std_is_float(precision))
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"precision\" is %s, but must be a float type",
                        oph_dtype_text(call, precision));
    STD_TRY(read_dtype(call, "output_dtype", zero ? zero->dtype : OPH_UINT8, &dtype));
    if (zero && zero->dtype && zero->dtype != dtype)
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"output_dtype\" is %s, but \"y_zero_point\" is %s; they must be equal",
                        oph_dtype_text(call, dtype), oph_dtype_text(call, zero->dtype));
    STD_TRY(oph_set_output_dtype(call, 0, dtype));
    return check_scale(call);
}

oph_code quant_dequantize_infer(oph_call *call) {
    oph_dtype dtype;
    STD_TRY(read_dtype(call, "output_dtype", oph_input_type(call, SCALE)->dtype, &dtype));
    STD_TRY(oph_set_output_dtype(call, 0, dtype));
    return check_scale(call);
}

/* ---- Walking the elements with their scales ---- */

/* Elements that follow each other, and whose scales and zero points lie `step` apart: 0 or 1. */
typedef struct run {
    int64_t first, count;
    int64_t scale, step;
} run;

typedef struct linear_job {
    const oph_tensor *x, *y;
    const oph_tensor *scales, *zeros; /* the latter may be NULL */
    oph_dtype precision;              /* of the division */
    void (*convert)(const struct linear_job *job, run part);
    /* x is [outer, length, inner], and with blocks the scales are [outer, blocks, inner]. */
    int64_t length, inner, block;
} linear_job;

/* The longest run from element `first`. */
static run run_from(const linear_job *job, int64_t first) {
    const int64_t within = first % job->inner, line = first / job->inner;
    const int64_t place = line % job->length;
    if (!job->block && job->inner > 1) return (run){first, job->inner - within, place, 0};
    if (!job->block) return (run){first, job->length - place, place, 1};
    const int64_t block =
        line / job->length * nn_divide_up(job->length, job->block) + place / job->block;
    if (job->inner > 1) return (run){first, job->inner - within, block * job->inner + within, 1};
    return (run){first, std_min(job->block - place % job->block, job->length - place), block, 0};
}

static void convert_runs(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const linear_job *job = context;
    while (begin < end) {
        run part = run_from(job, begin);
        part.count = std_min(part.count, end - begin);
        job->convert(job, part);
        begin += part.count;
    }
}

static oph_code convert_all(oph_call *call, linear_job *job) {
    const oph_tensor *x = job->x;
    const int64_t count = oph_count(x);
    job->length = 1;
    job->inner = count;
    if (job->scales->rank > 1 || oph_count(job->scales) != 1) {
        const int32_t axis = std_front_axis(std_int_attribute_or(call, "axis", 1), x->rank);
        job->length = x->shape[axis];
        job->inner = std_product(x->shape, axis + 1, x->rank);
        job->block = std_int_attribute_or(call, "block_size", 0);
    }
    return polled_for(call, count, sizeof(float), convert_runs, job);
}

/* Reads `count` elements as `dtype`, from `first` on, or that one so many times. A NULL tensor is
 * zeros. */
static void read_as(const oph_tensor *tensor, int64_t first, int64_t step, int64_t count,
                    oph_dtype dtype, void *to) {
    if (!tensor) {
        std_fill(to, std_zero(dtype), count, oph_dtype_size(dtype));
        return;
    }
    std_convert(tensor->dtype, nn_at(tensor->dtype, tensor->data, first), dtype, to,
                step ? count : 1);
    if (!step) std_fill(to, to, count, oph_dtype_size(dtype));
}

/* Whether the level's kernels serve: float32 and bytes, with one scale. */
static bool read_coding(const linear_job *job, run part, oph_dtype real, oph_dtype integer,
                        quant_coding *out_coding) {
    if (real != OPH_FLOAT32 || oph_dtype_size(integer) != 1 || (part.step && part.count > 1) ||
        job->scales->dtype != OPH_FLOAT32)
        return false;
    *out_coding =
        (quant_coding){oph_f32(job->scales)[part.scale],
                       job->zeros ? oph_u8(job->zeros)[part.scale] : 0, quant_flip_of(integer)};
    return true;
}

/* ---- QuantizeLinear ---- */

static void round_to(oph_dtype dtype, double *numbers, int64_t count) {
    std_chunk narrow;
    std_convert(OPH_FLOAT64, numbers, dtype, &narrow, count);
    std_convert(dtype, &narrow, OPH_FLOAT64, numbers, count);
}

static void quantize_run(const linear_job *job, run part) {
    const oph_tensor *x = job->x, *y = job->y;
    quant_coding coding;
    if (job->precision == OPH_FLOAT32 && read_coding(job, part, x->dtype, y->dtype, &coding)) {
        quant_level_in_use()->quantize(oph_f32(x) + part.first, oph_u8(y) + part.first, part.count,
                                       coding);
        return;
    }
    double numbers[STD_CHUNK], others[STD_CHUNK];
    for (int64_t done = 0; done < part.count; done += STD_CHUNK) {
        const int64_t count = std_min(STD_CHUNK, part.count - done);
        const int64_t scale = part.scale + done * part.step;
        read_as(x, part.first + done, 1, count, OPH_FLOAT64, numbers);
        read_as(job->scales, scale, part.step, count, OPH_FLOAT64, others);
        round_to(job->precision, numbers, count);
        round_to(job->precision, others, count);
        for (int64_t i = 0; i < count; i++) numbers[i] /= others[i];
        round_to(job->precision, numbers, count);
        read_as(job->zeros, scale, part.step, count, OPH_FLOAT64, others);
        for (int64_t i = 0; i < count; i++)
            numbers[i] = isnan(numbers[i]) ? -INFINITY : rint(numbers[i]) + others[i];
        std_convert(OPH_FLOAT64, numbers, y->dtype, nn_at(y->dtype, y->data, part.first + done),
                    count);
    }
}

static linear_job job_of(oph_call *call, void (*convert)(const linear_job *job, run part)) {
    return (linear_job){oph_input(call, X), oph_output(call, 0), oph_input(call, SCALE),
                        oph_input(call, ZERO), .convert = convert};
}

oph_code quant_quantize(oph_call *call) {
    linear_job job = job_of(call, quantize_run);
    const oph_dtype usual = std_is_float(job.scales->dtype) ? job.scales->dtype : OPH_FLOAT64;
    STD_TRY(read_dtype(call, "precision", usual, &job.precision));
    return convert_all(call, &job);
}

/* ---- DequantizeLinear ---- */

static void dequantize_run(const linear_job *job, run part) {
    const oph_tensor *x = job->x, *y = job->y;
    quant_coding coding;
    if (read_coding(job, part, y->dtype, x->dtype, &coding)) {
        quant_level_in_use()->dequantize(oph_u8(x) + part.first, oph_f32(y) + part.first,
                                         part.count, coding);
        return;
    }
    float numbers[STD_CHUNK], others[STD_CHUNK];
    for (int64_t done = 0; done < part.count; done += STD_CHUNK) {
        const int64_t count = std_min(STD_CHUNK, part.count - done);
        const int64_t scale = part.scale + done * part.step;
        read_as(x, part.first + done, 1, count, OPH_FLOAT32, numbers);
        read_as(job->zeros, scale, part.step, count, OPH_FLOAT32, others);
        for (int64_t i = 0; i < count; i++) numbers[i] -= others[i];
        read_as(job->scales, scale, part.step, count, OPH_FLOAT32, others);
        for (int64_t i = 0; i < count; i++) numbers[i] *= others[i];
        std_convert(OPH_FLOAT32, numbers, y->dtype, nn_at(y->dtype, y->data, part.first + done),
                    count);
    }
}

oph_code quant_dequantize(oph_call *call) {
    linear_job job = job_of(call, dequantize_run);
    return convert_all(call, &job);
}

/* ---- Both, as a model in the QDQ form has them after each layer ---- */

static void round_run(const linear_job *job, run part) {
    const quant_coding coding = {*oph_f32(job->scales), *oph_u8(job->zeros),
                                 quant_flip_of(job->zeros->dtype)};
    quant_level_in_use()->round_to_steps(oph_f32(job->x) + part.first, oph_f32(job->y) + part.first,
                                         part.count, coding);
}

oph_code quant_round_to_steps(oph_call *call) {
    linear_job job = job_of(call, round_run);
    return convert_all(call, &job);
}

/* ---- DynamicQuantizeLinear ---- */

typedef struct range_job {
    const float *x;
    float (*ranges)[2]; /* of each worker */
} range_job;

static void widen_range(void *context, int64_t begin, int64_t end, poller *poll) {
    const range_job *job = context;
    quant_level_in_use()->widen_range(job->x + begin, end - begin, job->ranges[poll->worker]);
}

oph_code quant_dynamic_quantize(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *scale = oph_output(call, SCALE);
    const oph_tensor *zero = oph_output(call, ZERO);
    range_job job = {x->data, std_scratch(call, call->thread_count, sizeof *job.ranges)};
    if (!job.ranges) return OPH_OUT_OF_MEMORY;
    memset(job.ranges, 0, (size_t)call->thread_count * sizeof *job.ranges);
    STD_TRY(polled_for(call, oph_count(x), 1, widen_range, &job));
    const quant_level *level = quant_level_in_use();
    float range[2] = {0, 0};
    level->widen_range(*job.ranges, 2 * call->thread_count, range);

    *oph_f32(scale) = range[1] == range[0] ? 1 : (range[1] - range[0]) / UINT8_MAX;
    level->quantize(&(float){-range[0]}, oph_u8(zero), 1, (quant_coding){.scale = *oph_f32(scale)});
    return convert_all(call, &(linear_job){x, oph_output(call, 0), scale, zero, OPH_FLOAT32,
                                           .convert = quantize_run});
}
