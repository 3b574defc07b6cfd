/* Pad, which crops its input and fills in a margin round it. */
#include <inttypes.h>

#include "elements.h"
#include "ops.h"
#include "symbols.h"

enum { CONSTANT, REFLECT, EDGE, WRAP };
static const char *const mode_names[] = {"constant", "reflect", "edge", "wrap", NULL};

/* A negative pad crops, and what is left is then padded: `kept` elements, which start at `first`
 * in the input and at `before` in the output. */
typedef struct padded_axis {
    int64_t first, kept, before;
} padded_axis;

/* For each axis, the pads before and after it. */
typedef struct margins {
    oph_dim before[OPH_MAX_RANK], after[OPH_MAX_RANK];
} margins;

static void spread_pads(const std_list *pads, const std_list *axes, int32_t rank,
                        margins *out_margins) {
    *out_margins = (margins){{0}, {0}};
    for (int64_t i = 0, count = pads->count / 2; i < count; i++) {
        int32_t axis = std_front_axis(axes->count < 0 ? i : axes->items[i], rank);
        out_margins->before[axis] = pads->items[i];
        out_margins->after[axis] = pads->items[count + i];
    }
}

static padded_axis crop(int64_t size, int64_t before, int64_t after) {
    int64_t first = before < 0 ? -std_max(before, -size) : 0;
    int64_t kept = std_max(size - first + std_min(after, 0), 0);
    return (padded_axis){first, kept, std_max(before, 0)};
}

/* The position in the input that gives `position` of the output, or -1 for the constant. */
static int64_t source_of(const padded_axis *axis, int32_t mode, int64_t position) {
    int64_t offset = position - axis->before;
    if (offset >= 0 && offset < axis->kept) return axis->first + offset;
    if (mode == CONSTANT) return -1;
    if (mode == EDGE || axis->kept == 1) return axis->first + (offset < 0 ? 0 : axis->kept - 1);
    int64_t period = mode == WRAP ? axis->kept : 2 * (axis->kept - 1);
    offset = (offset % period + period) % period;
    return axis->first + (offset < axis->kept ? offset : period - offset);
}

typedef struct pad_job {
    const oph_tensor *data, *output;
    const void *constant;
    int32_t mode;
    padded_axis axes[OPH_MAX_RANK];
} pad_job;

/* The row of the input that gives a row of the output, or -1. */
static int64_t source_row(const pad_job *job, int64_t row) {
    int64_t source = 0, stride = 1;
    for (int32_t axis = job->data->rank - 2; axis >= 0; axis--) {
        int64_t position = source_of(&job->axes[axis], job->mode, row % job->output->shape[axis]);
        if (position < 0) return -1;
        source += position * stride;
        stride *= job->data->shape[axis];
        row /= job->output->shape[axis];
    }
    return source;
}

static void fill_margin(const pad_job *job, char *to, const char *from, int64_t begin,
                        int64_t end) {
    const int64_t size = oph_dtype_size(job->data->dtype);
    if (begin >= end) return;
    if (job->mode == CONSTANT) {
        std_fill(std_at(to, begin, size), job->constant, end - begin, size);
        return;
    }
    for (int64_t i = begin; i < end; i++) {
        int64_t source = source_of(&job->axes[job->data->rank - 1], job->mode, i);
        std_move(std_at(to, i, size), std_at(from, source, size), size);
    }
}

/* Writes the elements [begin, end) of one row of the output. */
static void pad_row(const pad_job *job, int64_t row, int64_t begin, int64_t end) {
    const int32_t last = job->data->rank - 1;
    const padded_axis *axis = &job->axes[last];
    const int64_t size = oph_dtype_size(job->data->dtype);
    char *to = std_at(job->output->data, row * job->output->shape[last], size);
    const int64_t source = axis->kept > 0 ? source_row(job, row) : -1;
    if (source < 0) {
        std_fill(std_at(to, begin, size), job->constant, end - begin, size);
        return;
    }
    const char *from = std_at(job->data->data, source * job->data->shape[last], size);
    const int64_t kept_begin = std_max(begin, axis->before);
    const int64_t kept_end = std_min(end, axis->before + axis->kept);
    fill_margin(job, to, from, begin, std_min(end, kept_begin));
    if (kept_begin < kept_end) {
        std_move(std_at(to, kept_begin, size),
                 std_at(from, axis->first + kept_begin - axis->before, size),
                 (kept_end - kept_begin) * size);
    }
    fill_margin(job, to, from, std_max(begin, kept_end), end);
}

/* Items are elements, since a margin can make one row of any length. */
static void pad_part(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const pad_job *job = context;
    const int64_t length = job->output->shape[job->data->rank - 1];
    for (int64_t row = begin / length; row * length < end; row++)
        pad_row(job, row, std_max(begin - row * length, 0), std_min(end - row * length, length));
}

oph_code std_pad_into(oph_call *call, const oph_tensor *const *inputs, const oph_tensor *output) {
    const oph_tensor *data = inputs[0], *constant = inputs[2];
    pad_job job = {.data = data, .output = output};
    const int64_t count = oph_count(job.output), size = oph_dtype_size(data->dtype);
    if (count == 0 || data->rank == 0) {
        std_move(job.output->data, data->data, count * size);
        return OPH_OK;
    }
    job.constant = constant ? constant->data : std_zero(data->dtype);
    STD_TRY(std_choose_attribute(call, 0, mode_names, &job.mode));
    std_list pads, axes;
    margins margin;
    std_tensor_list(inputs[1], &pads);
    std_tensor_list(std_input_count(call) > 3 ? inputs[3] : NULL, &axes);
    spread_pads(&pads, &axes, data->rank, &margin);
    for (int32_t i = 0; i < data->rank; i++) {
        job.axes[i] = crop(data->shape[i], margin.before[i], margin.after[i]);
        if (job.axes[i].kept > 0 || job.mode == CONSTANT) continue;
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "the mode \"%s\" repeats elements, but axis %d has none to repeat",
                        mode_names[job.mode], i);
    }
    return polled_for(call, count, size, pad_part, &job);
}

oph_code std_pad(oph_call *call) {
    return std_pad_into(call, call->inputs, oph_output(call, 0));
}

oph_code std_pad_infer(oph_call *call) {
    const oph_type *data = oph_input_type(call, 0);
    int32_t mode;
    std_list pads, axes = {.count = STD_LIST_ABSENT};
    STD_TRY(std_choose_attribute(call, 0, mode_names, &mode));
    STD_TRY(std_check_single(call, 2, "constant_value"));
    if (data->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    STD_TRY(std_input_list(call, 1, "pads", &pads));
    if (std_input_count(call) > 3) STD_TRY(std_input_list(call, 3, "axes", &axes));
    if (pads.count < 0 || !std_list_is_known(&axes))
        return std_set_output_rank(call, 0, data->rank);

    uint64_t named;
    STD_TRY(std_list_axes(call, "axes", &axes, data->rank, &named));
    int64_t needed = 2 * (axes.count < 0 ? data->rank : axes.count);
    if (pads.count != needed) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"pads\" has %" PRId64 " elements, but needs %" PRId64
                        ": two for each padded axis",
                        pads.count, needed);
    }
    margins margin;
    std_shape shape = {.rank = data->rank};
    spread_pads(&pads, &axes, shape.rank, &margin);
    for (int32_t i = 0; i < shape.rank; i++) {
        STD_TRY(std_dim_add(call, margin.before[i], margin.after[i], &shape.dims[i]));
        STD_TRY(std_dim_add(call, data->dims[i], shape.dims[i], &shape.dims[i]));
        if (!oph_dim_is_known(shape.dims[i]) || shape.dims[i] >= 0) continue;
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"pads\" crops more than axis %d of %s has", i,
                        oph_shape_text(call, data->rank, data->dims));
    }
    return std_set_output_shape(call, 0, shape.rank, shape.dims);
}
