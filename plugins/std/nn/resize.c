/* Runs Resize, one axis at a time. A table lists the taps of each output position: the input
 * positions that it reads, and their weights. */
#include <math.h>

#include "basic/elements.h"
#include "operand.h"
#include "ops.h"
#include "resizing.h"

/* ---- Taps ---- */

/* The source of the first tap, for a position that gets the extrapolation value. */
enum { OUTSIDE = -1 };

typedef struct tap {
    int64_t source;
    double weight;
} tap;

/* A float32 scale or region is only near the number that was meant: 11 over 1.1 falls just short
 * of 10. Rounding to float32, as ONNX Runtime does, finds the element that was meant. */
static double as_meant(const nn_resizing *resizing, double length) {
    const bool is_inexact = resizing->has_scales || resizing->coordinates == NN_CROP_AND_RESIZE;
    return resizing->mode == NN_NEAREST && is_inexact && length < 0x1p23 ? (float)length : length;
}

/* Where an output position lies in the input. */
static double coordinate_of(const nn_resizing *resizing, const nn_resized_axis *axis,
                            double place) {
    const double last_input = (double)axis->input - 1, last_output = (double)axis->output - 1;
    const double centre = as_meant(resizing, (place + 0.5) * axis->from / axis->to);
    switch (resizing->coordinates) {
    case NN_HALF_PIXEL_SYMMETRIC:
        return centre - 0.5 +
               (last_input + 1 - as_meant(resizing, (last_output + 1) * axis->from / axis->to)) / 2;
    case NN_PYTORCH_HALF_PIXEL: return last_output > 0 ? centre - 0.5 : 0;
    case NN_ALIGN_CORNERS: return last_output > 0 ? place * last_input / last_output : 0;
    case NN_ASYMMETRIC: return as_meant(resizing, place * axis->from / axis->to);
    case NN_HALF_PIXEL_FOR_NN: return centre;
    case NN_CROP_AND_RESIZE: {
        const double span = (axis->end - axis->start) * last_input;
        const double along = last_output > 0 ? place * span / last_output : span / 2;
        return as_meant(resizing, axis->start * last_input + along);
    }
    default: return centre - 0.5;
    }
}

static double rounded(int32_t rounding, double coordinate) {
    switch (rounding) {
    case NN_HALF_DOWN: return ceil(coordinate - 0.5);
    case NN_HALF_UP: return floor(coordinate + 0.5);
    case NN_FLOOR: return floor(coordinate);
    default: return ceil(coordinate);
    }
}

/* The triangle, or Keys' cubic. */
static double weight_at(const nn_resizing *resizing, double distance) {
    if (resizing->mode == NN_LINEAR) return fmax(1 - distance, 0);
    const double a = resizing->cubic_coefficient;
    if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/* How much wider the filter is made, so that shrinking does not alias. */
static double stretch_of(const nn_resizing *resizing, const nn_resized_axis *axis) {
    return resizing->antialiases ? fmax(axis->from / axis->to, 1) : 1;
}

static int64_t count_taps(const nn_resizing *resizing, const nn_resized_axis *axis) {
    if (resizing->mode == NN_NEAREST) return 1;
    const double radius = resizing->mode == NN_LINEAR ? 1 : 2;
    return 2 * (int64_t)ceil(radius * stretch_of(resizing, axis));
}

static int64_t clamped(const nn_resized_axis *axis, double source) {
    return std_min(std_max((int64_t)source, 0), axis->input - 1);
}

static void find_taps(const nn_resizing *resizing, const nn_resized_axis *axis, int64_t place,
                      int64_t count, tap *taps) {
    const double coordinate = coordinate_of(resizing, axis, (double)place);
    const bool is_inside = coordinate >= 0 && coordinate <= (double)(axis->input - 1);
    if (resizing->coordinates == NN_CROP_AND_RESIZE && !is_inside) {
        taps[0].source = OUTSIDE;
        return;
    }
    if (resizing->mode == NN_NEAREST) {
        taps[0].source = clamped(axis, rounded(resizing->rounding, coordinate));
        return;
    }
    const double first = floor(coordinate) + 1 - (double)count / 2;
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        const double source = first + (double)i;
        taps[i].source = clamped(axis, source);
        taps[i].weight =
            weight_at(resizing, fabs(source - coordinate) / stretch_of(resizing, axis));
        if (resizing->excludes_outside && (double)taps[i].source != source) taps[i].weight = 0;
        sum += taps[i].weight;
    }
    for (int64_t i = 0; sum != 0 && i < count; i++) taps[i].weight /= sum;
}

/* ---- One axis ---- */

/* From [outer, input, inner] to [outer, output, inner]. An item is one row of `inner` elements. */
typedef struct pass {
    const void *x;
    void *y;
    int64_t input, output, inner, size;
    const tap *taps;
    int64_t tap_count;
    const void *outside; /* one element */
} pass;

static void copy_rows(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const pass self = *(const pass *)context;
    const int64_t bytes = self.inner * self.size;
    const char *x = std_at(self.x, begin / self.output * self.input, bytes);
    for (int64_t row = begin, place = begin % self.output; row < end; row++, place++) {
        if (place == self.output) {
            place = 0;
            x += self.input * bytes;
        }
        if (self.taps[place].source == OUTSIDE)
            std_fill(std_at(self.y, row, bytes), self.outside, self.inner, self.size);
        else
            std_move(std_at(self.y, row, bytes), x + self.taps[place].source * bytes, bytes);
    }
}

/* A tap of no weight is passed over, so that an infinity spreads no further than a number does. */
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define DEFINE_MIXING(name, T)                                                                     \
    static void name##_row(const pass *self, const tap *taps, const T *x, T *restrict y) {         \
        const int64_t inner = self->inner;                                                         \
        if (taps->source == OUTSIDE) {                                                             \
            std_fill(y, self->outside, inner, sizeof *y);                                          \
        } else if (inner == 1) {                                                                   \
            T sum = 0;                                                                             \
            for (const tap *at = taps; at < taps + self->tap_count; at++)                          \
                if (at->weight != 0) sum += (T)at->weight * x[at->source];                         \
            *y = sum;                                                                              \
        } else {                                                                                   \
            memset(y, 0, (size_t)inner * sizeof *y);                                               \
            for (const tap *at = taps; at < taps + self->tap_count; at++)                          \
                for (int64_t i = 0, count = at->weight != 0 ? inner : 0; i < count; i++)           \
                    y[i] += (T)at->weight * x[at->source * inner + i];                             \
        }                                                                                          \
    }                                                                                              \
    static void name(void *context, int64_t begin, int64_t end, poller *poll) {                    \
        (void)poll;                                                                                \
        const pass *self = context;                                                                \
        const T *x = (const T *)self->x + begin / self->output * self->input * self->inner;        \
        for (int64_t row = begin, place = begin % self->output; row < end; row++, place++) {       \
            if (place == self->output) {                                                           \
                place = 0;                                                                         \
                x += self->input * self->inner;                                                    \
            }                                                                                      \
            name##_row(self, self->taps + place * self->tap_count, x,                              \
                       (T *)self->y + row * self->inner);                                          \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)
DEFINE_MIXING(mix_floats, float)
DEFINE_MIXING(mix_doubles, double)

/* ---- The usual cases, in float32: one or two taps, and none outside ---- */

static bool is_usual(const pass *self, oph_dtype dtype) {
    bool is = dtype == OPH_FLOAT32 &&
              (self->tap_count == 2 || (self->tap_count == 1 && self->inner == 1));
    for (int64_t i = 0; is && i < self->output; i++)
        is = self->taps[i * self->tap_count].source != OUTSIDE;
    return is;
}

/* A tap of no weight shares the other's source and weight instead. */
static void share_weights(tap *taps, int64_t count) {
    for (tap *pair = taps; pair < taps + 2 * count; pair += 2) {
        const tap used = pair[pair[0].weight == 0];
        if (pair[0].weight == 0 || pair[1].weight == 0)
            pair[0] = pair[1] = (tap){used.source, used.weight / 2};
    }
}

/* For the last axis. An item is a whole line. */
static void resize_lines(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const pass self = *(const pass *)context;
    for (int64_t line = begin; line < end; line++) {
        const float *x = (const float *)self.x + line * self.input;
        float *y = (float *)self.y + line * self.output;
        for (int64_t i = 0; self.tap_count == 1 && i < self.output; i++)
            y[i] = x[self.taps[i].source];
        for (int64_t i = 0; self.tap_count == 2 && i < self.output; i++) {
            const tap *pair = self.taps + 2 * i;
            y[i] = (float)pair[0].weight * x[pair[0].source] +
                   (float)pair[1].weight * x[pair[1].source];
        }
    }
}

#define MIX_TWO_ROWS(name, target, unused)                                                         \
    target static void name(void *context, int64_t begin, int64_t end, poller *poll) {             \
        (void)poll;                                                                                \
        const pass self = *(const pass *)context;                                                  \
        for (int64_t row = begin; row < end; row++) {                                              \
            const tap *pair = self.taps + row % self.output * 2;                                   \
            const float *x = (const float *)self.x + row / self.output * self.input * self.inner;  \
            const float *a = x + pair[0].source * self.inner,                                      \
                        *b = x + pair[1].source * self.inner;                                      \
            const float of_a = (float)pair[0].weight, of_b = (float)pair[1].weight;                \
            float *restrict y = (float *)self.y + row * self.inner;                                \
            for (int64_t i = 0; i < self.inner; i++) y[i] = of_a * a[i] + of_b * b[i];             \
        }                                                                                          \
    }
STD_DEFINE_VECTORISED(MIX_TWO_ROWS, mix_two_rows, 0)
static const polled_task mix_two_rows[] = {STD_VECTORISED(mix_two_rows)};

/* ---- All axes ---- */

typedef struct run {
    oph_call *call;
    nn_resizing resizing;
    oph_dtype dtype; /* the working type */
    int32_t rank;
    int64_t shape[OPH_MAX_RANK];
    const void *data; /* of that shape, after the passes so far */
    const void *outside;
} run;

/* `room` is where the result goes, or NULL for scratch memory. */
static oph_code resize_axis(run *self, int32_t index, void *room) {
    const nn_resized_axis *axis = &self->resizing.axes[index];
    const int64_t rows = std_product(self->shape, 0, index) * axis->output;
    pass job = {.x = self->data,
                .input = axis->input,
                .output = axis->output,
                .inner = std_product(self->shape, index + 1, self->rank),
                .size = oph_dtype_size(self->dtype),
                .tap_count = count_taps(&self->resizing, axis),
                .outside = self->outside};
    tap *taps = std_scratch(self->call, axis->output, job.tap_count * (int64_t)sizeof *taps);
    if (!taps) return OPH_FAILED;
    poller poll = {.call = self->call};
    for (int64_t place = 0; place < axis->output; place++) {
        STD_TRY(poll_after(&poll, STD_INDEXED_WORK * job.tap_count));
        find_taps(&self->resizing, axis, place, job.tap_count, taps + place * job.tap_count);
    }
    job.taps = taps;
    job.y = room ? room : nn_scratch(self->call, self->dtype, rows, job.inner);
    if (!job.y) return OPH_FAILED;

    polled_task task = self->dtype == OPH_FLOAT32 ? mix_floats : mix_doubles;
    if (self->resizing.mode == NN_NEAREST) task = copy_rows;
    if (is_usual(&job, self->dtype)) {
        if (job.tap_count == 2) share_weights(taps, job.output);
        task = job.inner == 1 ? resize_lines : mix_two_rows[std_loop_kind_of(OPH_FLOAT32)];
    }
    const int64_t item_rows = task == resize_lines ? job.output : 1;
    STD_TRY(polled_for(self->call, rows / item_rows,
                       item_rows * job.tap_count * (job.inner * job.size + 8), task, &job));
    self->data = job.y;
    self->shape[index] = axis->output;
    return OPH_OK;
}

/* Lists the axes that change. Those that shrink come first, so that no pass makes more elements
 * than the input or the output has; and inner ones, whose rows are short, before the data grows. */
static int32_t order_axes(const run *self, int32_t *out_order) {
    int32_t count = 0;
    for (int grows = 0; grows < 2; grows++) {
        for (int32_t i = self->rank - 1; i >= 0; i--) {
            const nn_resized_axis *axis = &self->resizing.axes[i];
            const bool stays = axis->from == axis->to && axis->start == 0 && axis->end == 1;
            if (!stays && (axis->output > axis->input) == grows) out_order[count++] = i;
        }
    }
    return count;
}

/* Integers are mixed as float64, and rounded to the nearest. */
static oph_dtype working_dtype(const nn_resizing *resizing, oph_dtype dtype) {
    if (resizing->mode == NN_NEAREST) return dtype;
    return std_is_float(dtype) ? nn_working_dtype(dtype) : OPH_FLOAT64;
}

static void round_to_whole(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    double *mixed = context;
    for (int64_t i = begin; i < end; i++) mixed[i] = nearbyint(mixed[i]);
}

oph_code nn_resize(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0), *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    run self = {.call = call, .rank = x->rank};
    STD_TRY(nn_resizing_read(call, &self.resizing));
    self.dtype = working_dtype(&self.resizing, x->dtype);
    memcpy(self.shape, x->shape, (size_t)x->rank * sizeof *x->shape);
    self.data = std_elements_as(call, x, self.dtype);
    if (!self.data) return OPH_FAILED;
    std_chunk outside;
    self.outside = x->dtype == OPH_STRING ? std_zero(x->dtype) : &outside;
    if (x->dtype != OPH_STRING)
        std_convert(OPH_FLOAT64, &self.resizing.extrapolation_value, self.dtype, &outside, 1);

    int32_t order[OPH_MAX_RANK];
    const int32_t count = order_axes(&self, order);
    for (int32_t i = 0; i < count; i++) {
        const bool is_final = i == count - 1 && self.dtype == y->dtype;
        STD_TRY(resize_axis(&self, order[i], is_final ? y->data : NULL));
    }
    if (self.data == y->data) return OPH_OK;
    if (self.dtype != y->dtype && !std_is_float(y->dtype))
        STD_TRY(polled_for(call, oph_count(y), 16, round_to_whole, (void *)self.data));
    return std_convert_polled(call, self.dtype, self.data, y);
}
