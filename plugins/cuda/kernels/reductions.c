/* The Reduce ops, Softmax and LogSoftmax. */
#include "kernels.h"

/* How many elements one thread joins in a pass. */
enum { FAN_IN = 64 };

/* An array of [outer, length, inner] whose middle axis is to be reduced. No size is zero. */
typedef struct lines {
    const float *data;
    int64_t outer, length, inner;
} lines;

static int64_t parts_of(int64_t length) {
    return (length + FAN_IN - 1) / FAN_IN;
}

/* The floats that the passes before the last one write. */
static int64_t partial_count(lines input) {
    int64_t count = 0;
    for (int64_t parts = parts_of(input.length); parts > 1; parts = parts_of(parts)) count += parts;
    return count * input.outer * input.inner;
}

static oph_code reduce_lines(oph_call *call, const reduction *how, lines input, const float *peaks,
                             float *partials, float *result) {
    reduce_job job = {.arrays = {partials, input.data, peaks},
                      .length = input.length,
                      .inner = input.inner,
                      .before = {.kind = how->before},
                      .join = {.kind = how->join}};
    while ((job.parts = parts_of(job.length)) > 1) {
        const int64_t count = input.outer * job.parts * input.inner;
        TRY(launch_reduce(call, &job, count));
        job.arrays.x = job.arrays.result;
        job.arrays.result += count;
        job.length = job.parts;
        job.before.kind = FUNCTION_COPY;
    }
    job.arrays.result = result;
    job.after = (function){how->after, (float)input.length, 0};
    return launch_reduce(call, &job, input.outer * input.inner);
}

/* The largest element is taken out before exponentials, so that none overflows. */
static oph_code find_peaks(oph_call *call, lines input, float *partials, float *peaks) {
    static const reduction largest = {.join = FUNCTION_MAX};
    return reduce_lines(call, &largest, input, NULL, partials, peaks);
}

/* ---- The Reduce ops ---- */

/* `axes` began as an attribute, and became an input. */
uint64_t reduced_axes(oph_call *call) {
    const int32_t rank = oph_input(call, 0)->rank;
    const oph_attribute *listed = oph_find_attribute(call, "axes");
    const oph_tensor *given = call->input_count > 1 ? oph_input(call, 1) : NULL;
    if (given && given->dtype != OPH_INT64) given = NULL; /* a gradient, in the early versions */
    uint64_t mask = 0;
    for (int64_t i = 0; listed && i < listed->count; i++)
        mask |= UINT64_C(1) << front_axis(listed->ints[i], rank);
    for (int64_t i = 0; given && i < oph_count(given); i++)
        mask |= UINT64_C(1) << front_axis(integer_at(given, i), rank);
    return mask || int_or_zero(call, "noop_with_empty_axes") ? mask : UINT64_MAX;
}

/* Plans a copy that brings the reduced axes together, before the kept ones that end the shape. */
static lines arrange(const oph_tensor *data, uint64_t reduced, walk *out_path) {
    int32_t end = data->rank, order[OPH_MAX_RANK], placed = 0;
    while (end > 0 && !(reduced >> (end - 1) & 1)) end--;
    int64_t sizes[2] = {1, 1};
    for (uint64_t is_reduced = 0; is_reduced < 2; is_reduced++) {
        for (int32_t axis = 0; axis < end; axis++) {
            if ((reduced >> axis & 1) != is_reduced) continue;
            order[placed++] = axis;
            sizes[is_reduced] *= data->shape[axis];
        }
    }
    for (; placed < data->rank; placed++) order[placed] = placed;
    walk_permute(out_path, data, order);
    return (lines){oph_f32(data), sizes[0], sizes[1], size_of_axes(data, end, data->rank)};
}

static int64_t reduce_room(const oph_tensor *data, uint64_t axes) {
    if (oph_count(data) == 0) return 0;
    walk path = {0};
    const lines input = arrange(data, axes, &path);
    return (path.rank > 1 ? oph_count(data) : 0) + partial_count(input);
}

static oph_code reduce(oph_call *call, const reduction *how, const oph_tensor *data, uint64_t axes,
                       const oph_tensor *result, float *room) {
    if (oph_count(data) == 0)
        return fill_floats(call, oph_f32(result), oph_count(result), how->of_nothing);
    map_job copy = {.arrays = {room, oph_f32(data), NULL}};
    lines input = arrange(data, axes, &copy.path);
    if (copy.path.rank > 1) {
        TRY(launch_map(call, &copy, oph_count(data)));
        input.data = room;
        room += oph_count(data);
    }
    if (how->before != FUNCTION_EXP_OF_DIFFERENCE)
        return reduce_lines(call, how, input, NULL, room, oph_f32(result));
    /* Each item of the last pass reads its own peak, and then writes its result over it. */
    TRY(find_peaks(call, input, room, oph_f32(result)));
    return reduce_lines(call, how, input, oph_f32(result), room, oph_f32(result));
}

oph_code compute_reduce(oph_call *call) {
    const oph_tensor *data = oph_input(call, 0);
    const uint64_t axes = reduced_axes(call);
    float *room = scratch_floats(call, reduce_room(data, axes));
    return room ? reduce(call, call->user_data, data, axes, oph_output(call, 0), room) : OPH_FAILED;
}

/* ---- Undoing a broadcast ---- */

static uint64_t broadcast_axes(const oph_tensor *whole, const oph_tensor *part) {
    const int32_t missing = whole->rank - part->rank;
    uint64_t axes = 0;
    for (int32_t axis = 0; axis < whole->rank; axis++)
        if (axis < missing || part->shape[axis - missing] == 1) axes |= UINT64_C(1) << axis;
    return axes;
}

int64_t sum_room(const oph_tensor *result, const oph_tensor *terms) {
    return result ? reduce_room(terms, broadcast_axes(terms, result)) : 0;
}

oph_code sum_to(oph_call *call, const oph_tensor *result, const oph_tensor *terms, float *room) {
    static const reduction sum = {.join = FUNCTION_ADD};
    return result ? reduce(call, &sum, terms, broadcast_axes(terms, result), result, room) : OPH_OK;
}

/* ---- Softmax ---- */

void softmax_shape(oph_call *call, int64_t out_shape[3]) {
    const softmax_form *form = call->user_data;
    const oph_tensor *x = oph_input(call, 0);
    const int32_t axis = front_axis(oph_int_attribute(call, 0), x->rank);
    const int32_t end = form->flattens ? x->rank : axis + 1;
    out_shape[0] = size_of_axes(x, 0, axis);
    out_shape[1] = size_of_axes(x, axis, end);
    out_shape[2] = size_of_axes(x, end, x->rank);
}

oph_code compute_softmax(oph_call *call) {
    static const reduction exponentials = {.before = FUNCTION_EXP_OF_DIFFERENCE,
                                           .join = FUNCTION_ADD};
    const softmax_form *form = call->user_data;
    const oph_tensor *x = oph_input(call, 0);
    if (oph_count(x) == 0) return OPH_OK;
    int64_t shape[3];
    softmax_shape(call, shape);
    const lines input = {oph_f32(x), shape[0], shape[1], shape[2]};
    const int64_t count = input.outer * input.inner;
    float *peaks = scratch_floats(call, 2 * count + partial_count(input));
    if (!peaks) return OPH_FAILED;
    float *sums = peaks + count, *partials = sums + count;
    TRY(find_peaks(call, input, partials, peaks));
    TRY(reduce_lines(call, &exponentials, input, peaks, partials, sums));
    const softmax_job job = {.arrays = {oph_f32(oph_output(call, 0)), input.data, peaks, sums},
                             .length = input.length,
                             .inner = input.inner,
                             .logarithm = form->logarithm};
    return launch_softmax(call, &job, oph_count(x));
}
