/* DFT and STFT. The last axis of a signal holds a real part, and perhaps an imaginary one. */
#include <inttypes.h>

#include "basic/elements.h"
#include "basic/symbols.h"
#include "fft.h"
#include "ops.h"

/* ---- Transforming many signals ---- */

/* Where the signals lie in a tensor: in blocks, which each hold the same number of them. Distances
 * count numbers, of `parts` elements each. */
typedef struct signal_layout {
    int64_t parts, length;
    int64_t block_step, signal_step, step;
} signal_layout;

typedef struct spectrum_job {
    int64_t block_count, block_size;
    signal_layout from, to;
    bool inverse;
    bool mirrors; /* the input is half of a real signal's spectrum */
    const double *x, *window;
    double *y;
    fft_plan plan;
    fft_number *room; /* for each worker */
} spectrum_job;

static int64_t start_of(const spectrum_job *job, const signal_layout *layout, int64_t signal) {
    return signal / job->block_size * layout->block_step +
           signal % job->block_size * layout->signal_step;
}

/* The inverse transform is the forward one between two conjugations. */
static void load(const spectrum_job *job, int64_t signal, fft_number *data) {
    const signal_layout *from = &job->from;
    const int64_t length = job->plan.length, start = start_of(job, from, signal);
    for (int64_t i = 0; i < length; i++) {
        const int64_t source = job->mirrors && i > length / 2 ? length - i : i;
        data[i] = (fft_number){0, 0};
        if (source >= from->length) continue;
        const double *number = job->x + (start + source * from->step) * from->parts;
        const double weight = job->window ? job->window[i] : 1;
        data[i].real = weight * number[0];
        if (from->parts == 2)
            data[i].imaginary = (job->inverse == (source == i) ? -weight : weight) * number[1];
    }
}

static void store(const spectrum_job *job, int64_t signal, const fft_number *data) {
    const signal_layout *to = &job->to;
    const int64_t start = start_of(job, to, signal);
    const double scale = job->inverse ? 1 / (double)job->plan.length : 1;
    for (int64_t i = 0; i < to->length; i++) {
        double *number = job->y + (start + i * to->step) * to->parts;
        number[0] = scale * data[i].real;
        if (to->parts == 2) number[1] = (job->inverse ? -scale : scale) * data[i].imaginary;
    }
}

static void transform_part(void *context, int64_t begin, int64_t end, poller *poll) {
    const spectrum_job *job = context;
    fft_number *data = job->room + poll->worker * 2 * job->plan.padded;
    for (int64_t signal = begin; signal < end; signal++) {
        load(job, signal, data);
        if (fft_forward(poll, &job->plan, data) != OPH_OK) return;
        /* These bins of a real signal are real, and a rounding error would swing their phase. */
        if (job->from.parts == 1) data[0].imaginary = 0;
        if (job->from.parts == 1 && job->plan.length % 2 == 0)
            data[job->plan.length / 2].imaginary = 0;
        store(job, signal, data);
    }
}

/* From input 0 to output 0, which is not empty. */
static oph_code transform(oph_call *call, int64_t length, spectrum_job *job) {
    const oph_tensor *output = oph_output(call, 0);
    STD_TRY(fft_plan_create(call, length, &job->plan));
    job->x = std_elements_as(call, oph_input(call, 0), OPH_FLOAT64);
    job->y = std_draft_as(call, output, OPH_FLOAT64);
    job->room = std_scratch(call, 2 * job->plan.padded * call->thread_count, sizeof *job->room);
    if (!job->x || !job->y || !job->room) return OPH_OUT_OF_MEMORY;
    STD_TRY(polled_for(call, job->block_count * job->block_size, 128 * job->plan.padded,
                       transform_part, job));
    return std_commit(call, OPH_FLOAT64, job->y, output);
}

static oph_code check_parts(oph_call *call, const char *name, const oph_type *signal) {
    const oph_dim parts = signal->dims[signal->rank - 1];
    if (!std_dims_differ(parts, 1) || !std_dims_differ(parts, 2)) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"%s\" has shape %s, but its last size must be 1 for real numbers or 2 for "
                    "complex ones",
                    name, oph_shape_text(call, signal->rank, signal->dims));
}

static oph_dim one_side_of(oph_dim length) {
    return oph_dim_is_known(length) ? length / 2 + 1 : OPH_DIM_UNKNOWN;
}

/* ---- DFT ---- */

/* `axis` is an attribute in version 17, and an input after it. */
enum { INVERSE, ONESIDED };
enum { DFT_LENGTH = 1, AXIS_INPUT, DEFAULT_AXIS = -2 };

static bool gives_real(const oph_call *call) {
    return oph_int_attribute(call, INVERSE) && oph_int_attribute(call, ONESIDED);
}

static bool gives_one_side(const oph_call *call) {
    return !oph_int_attribute(call, INVERSE) && oph_int_attribute(call, ONESIDED);
}

/* The length where `dft_length` is absent. */
static oph_code implied_length(oph_call *call, oph_dim size, oph_dim *out_length) {
    *out_length = size;
    if (gives_real(call)) {
        *out_length = oph_dim_is_known(size) ? std_max(size - 1, 0) : OPH_DIM_UNKNOWN;
        STD_TRY(std_dim_multiply(call, *out_length, 2, out_length));
    }
    if (*out_length != 0) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"input\" has size %" PRId64 " along \"axis\", which is too few to transform",
                    size);
}

static oph_code check_dft_input(oph_call *call, const oph_type *input) {
    STD_TRY(std_check_rank(call, 0, "input", 2));
    STD_TRY(check_parts(call, "input", input));
    if (!oph_int_attribute(call, ONESIDED)) return OPH_OK;
    if (!std_dims_differ(input->dims[input->rank - 1], gives_real(call) ? 2 : 1)) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT, "with \"onesided\", the %s must be %s",
                    gives_real(call) ? "inverse's \"input\"" : "\"input\"",
                    gives_real(call) ? "complex" : "real");
}

oph_code signal_dft_infer(oph_call *call) {
    const oph_type *input = oph_input_type(call, 0);
    oph_dim length, stated = std_int_attribute_or(call, "axis", DEFAULT_AXIS);
    STD_TRY(std_input_size(call, DFT_LENGTH, "dft_length", 1, &length));
    if (input->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    STD_TRY(check_dft_input(call, input));
    if (call->input_count > AXIS_INPUT && oph_input_type(call, AXIS_INPUT)) {
        STD_TRY(std_input_size(call, AXIS_INPUT, "axis", -input->rank, &stated));
        if (!oph_dim_is_known(stated)) return std_set_output_rank(call, 0, input->rank);
    }
    int32_t axis;
    STD_TRY(std_axis(call, "axis", stated, input->rank, &axis));
    if (axis == input->rank - 1) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"axis\" names the last axis, which holds the parts of each number");
    }
    if (!oph_input_type(call, DFT_LENGTH))
        STD_TRY(implied_length(call, input->dims[axis], &length));
    oph_dim dims[OPH_MAX_RANK];
    memcpy(dims, input->dims, (size_t)input->rank * sizeof *dims);
    dims[axis] = gives_one_side(call) ? one_side_of(length) : length;
    dims[input->rank - 1] = gives_real(call) ? 1 : 2;
    return std_set_output_shape(call, 0, input->rank, dims);
}

static signal_layout layout_along(const oph_tensor *tensor, int32_t axis) {
    const int64_t inner = std_product(tensor->shape, axis + 1, tensor->rank - 1);
    return (signal_layout){.parts = tensor->shape[tensor->rank - 1],
                           .length = tensor->shape[axis],
                           .block_step = tensor->shape[axis] * inner,
                           .signal_step = 1,
                           .step = inner};
}

oph_code signal_dft(oph_call *call) {
    const oph_tensor *input = oph_input(call, 0), *output = oph_output(call, 0);
    if (oph_count(output) == 0) return OPH_OK;
    int64_t stated = std_int_attribute_or(call, "axis", DEFAULT_AXIS), length;
    if (call->input_count > AXIS_INPUT && oph_input(call, AXIS_INPUT))
        stated = std_first_int64(oph_input(call, AXIS_INPUT));
    const int32_t axis = std_front_axis(stated, input->rank);
    if (oph_input(call, DFT_LENGTH))
        length = std_first_int64(oph_input(call, DFT_LENGTH));
    else
        STD_TRY(implied_length(call, input->shape[axis], &length));
    spectrum_job job = {.block_count = std_product(input->shape, 0, axis),
                        .from = layout_along(input, axis),
                        .to = layout_along(output, axis),
                        .inverse = oph_int_attribute(call, INVERSE),
                        .mirrors = gives_real(call)};
    job.block_size = job.to.step;
    return transform(call, length, &job);
}

/* ---- STFT. A signal of rank 2, as PyTorch exports it, is real. ---- */

enum { SIGNAL, FRAME_STEP, WINDOW, FRAME_LENGTH };

static oph_code infer_frame_length(oph_call *call, oph_dim signal_length, oph_dim *out_length) {
    const oph_type *window = oph_input_type(call, WINDOW);
    STD_TRY(std_input_size(call, FRAME_LENGTH, "frame_length", 1, out_length));
    if (!window && !oph_input_type(call, FRAME_LENGTH)) *out_length = signal_length;
    if (window && window->rank == 1) {
        if (std_dims_differ(*out_length, window->dims[0])) {
            return oph_fail(call, OPH_INVALID_ARGUMENT,
                            "\"frame_length\" is %" PRId64 ", but \"window\" has %" PRId64
                            " elements",
                            *out_length, window->dims[0]);
        }
        *out_length = std_dim_merge(*out_length, window->dims[0]);
    }
    if (!oph_dim_is_known(*out_length) || !oph_dim_is_known(signal_length)) return OPH_OK;
    if (*out_length >= 1 && *out_length <= signal_length) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "a frame has %" PRId64 " samples, but needs from 1 to the signal's %" PRId64,
                    *out_length, signal_length);
}

oph_code signal_stft_infer(oph_call *call) {
    const oph_type *signal = oph_input_type(call, SIGNAL);
    oph_dim step, length, frames = OPH_DIM_UNKNOWN;
    STD_TRY(std_input_size(call, FRAME_STEP, "frame_step", 1, &step));
    if (signal->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    if (signal->rank != 2 && signal->rank != 3) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"signal\" has shape %s, but must be [batch, samples, 1 or 2]",
                        oph_shape_text(call, signal->rank, signal->dims));
    }
    if (signal->rank == 3) STD_TRY(check_parts(call, "signal", signal));
    STD_TRY(infer_frame_length(call, signal->dims[1], &length));
    if (oph_dim_is_known(signal->dims[1]) && oph_dim_is_known(length) && oph_dim_is_known(step))
        frames = (signal->dims[1] - length) / step + 1;
    const oph_dim bins = oph_int_attribute(call, 0) ? one_side_of(length) : length;
    return std_set_output_shape(call, 0, 4, (oph_dim[]){signal->dims[0], frames, bins, 2});
}

oph_code signal_stft(oph_call *call) {
    const oph_tensor *signal = oph_input(call, SIGNAL), *output = oph_output(call, 0);
    const oph_tensor *window = oph_input(call, WINDOW), *stated = oph_input(call, FRAME_LENGTH);
    if (oph_count(output) == 0) return OPH_OK;
    const int64_t length = window   ? window->shape[0]
                           : stated ? std_first_int64(stated)
                                    : signal->shape[1];
    const int64_t frames = output->shape[1], bins = output->shape[2];
    spectrum_job job = {.block_count = signal->shape[0],
                        .block_size = frames,
                        .from = {.parts = signal->rank == 3 ? signal->shape[2] : 1,
                                 .length = length,
                                 .block_step = signal->shape[1],
                                 .signal_step = std_first_int64(oph_input(call, FRAME_STEP)),
                                 .step = 1},
                        .to = {2, bins, frames * bins, bins, 1},
                        .window = window ? std_elements_as(call, window, OPH_FLOAT64) : NULL};
    if (window && !job.window) return OPH_OUT_OF_MEMORY;
    return transform(call, length, &job);
}
