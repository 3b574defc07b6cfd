/* Reads Resize's attributes and its small inputs, and infers its shape. */
#include "resizing.h"

#include <inttypes.h>
#include <math.h>

#include "operand.h"
#include "ops.h"

enum { X, ROI, SCALES, SIZES };
/* The last three came with version 18. */
enum { MODE, NEAREST_MODE, COORDINATES, CUBIC, EXCLUDE, EXTRAPOLATION, ANTIALIAS, AXES, POLICY };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil",
                                        NULL};
static const char *const coordinates[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};

static oph_code read_attributes(oph_call *call, nn_resizing *self) {
    const bool is_recent = call->attribute_count > ANTIALIAS;
    self->cubic_coefficient = oph_float_attribute(call, CUBIC);
    self->extrapolation_value = oph_float_attribute(call, EXTRAPOLATION);
    self->excludes_outside = oph_int_attribute(call, EXCLUDE);
    self->antialiases = is_recent && oph_int_attribute(call, ANTIALIAS);
    STD_TRY(std_choose_attribute(call, MODE, modes, &self->mode));
    STD_TRY(std_choose_attribute(call, NEAREST_MODE, roundings, &self->rounding));
    STD_TRY(std_choose_attribute(call, COORDINATES, coordinates, &self->coordinates));
    STD_TRY(std_choose_attribute(call, POLICY, policies, &self->policy));
    return std_attribute_list(call, is_recent ? call->attributes[AXES] : NULL, &self->named);
}

/* Every axis starts out as it is. */
static oph_code start_axes(oph_call *call, int32_t rank, const oph_dim *dims, nn_resizing *self) {
    for (int32_t i = 0; i < rank; i++)
        self->axes[i] = (nn_resized_axis){dims[i], dims[i], .from = 1, .to = 1, .end = 1};
    uint64_t mask;
    if (self->named.count > 0) return std_list_axes(call, "axes", &self->named, rank, &mask);
    self->named.count = rank;
    for (int32_t i = 0; i < rank; i++) self->named.items[i] = i;
    return OPH_OK;
}

static nn_resized_axis *named_axis(nn_resizing *self, int64_t index) {
    return &self->axes[self->named.items[index]];
}

/* ---- Sizes ---- */

static oph_code set_size(oph_call *call, nn_resized_axis *axis, double size) {
    if (size >= 0x1p62) return oph_fail(call, OPH_OUT_OF_RANGE, "the size %g overflows", size);
    axis->output = (oph_dim)size;
    return OPH_OK;
}

static oph_code apply_scales(oph_call *call, const float *scales, nn_resizing *self) {
    for (int64_t i = 0; i < self->named.count; i++) {
        nn_resized_axis *axis = named_axis(self, i);
        if (!(scales[i] > 0 && scales[i] < INFINITY)) {
            return oph_fail(call, OPH_INVALID_ARGUMENT,
                            "\"scales\" holds %g, but a scale must be positive and finite",
                            scales[i]);
        }
        if (scales[i] == 1) continue;
        axis->to = scales[i];
        axis->output = OPH_DIM_UNKNOWN;
        if (!oph_dim_is_known(axis->input)) continue;
        /* Rounded to float32 where that holds every whole number, so that 0.7 of 10 is 7. */
        const double size = (double)axis->input * scales[i];
        STD_TRY(set_size(call, axis, size < 0x1p24 ? (float)size : size));
    }
    return OPH_OK;
}

/* Gives every named axis the least or the largest of their scales. */
static oph_code keep_aspect_ratio(oph_call *call, nn_resizing *self) {
    nn_resized_axis chosen = *named_axis(self, 0);
    bool is_known = true;
    for (int64_t i = 0; i < self->named.count; i++) {
        nn_resized_axis *axis = named_axis(self, i);
        is_known &= oph_dim_is_known(axis->input) && oph_dim_is_known(axis->output);
        if ((axis->to * chosen.from < chosen.to * axis->from) == (self->policy == NOT_LARGER))
            chosen = *axis;
        axis->output = OPH_DIM_UNKNOWN;
    }
    for (int64_t i = 0; is_known && i < self->named.count; i++) {
        nn_resized_axis *axis = named_axis(self, i);
        axis->from = chosen.from;
        axis->to = chosen.to;
        STD_TRY(set_size(call, axis, (double)axis->input * axis->to / axis->from + 0.5));
    }
    return OPH_OK;
}

static oph_code apply_sizes(oph_call *call, const std_list *sizes, nn_resizing *self) {
    for (int64_t i = 0; i < self->named.count; i++) {
        nn_resized_axis *axis = named_axis(self, i);
        axis->output = sizes->items[i];
        if (!oph_dim_is_known(axis->output)) continue;
        if (axis->output < 0 || (axis->output > 0 && axis->input == 0)) {
            return oph_fail(call, OPH_INVALID_ARGUMENT, "\"sizes\" holds %" PRId64 ", but %s",
                            axis->output,
                            axis->output < 0 ? "a size cannot be negative" : "that axis is empty");
        }
        axis->from = (double)std_max(axis->input, 1);
        axis->to = (double)axis->output;
    }
    return self->policy == STRETCH ? OPH_OK : keep_aspect_ratio(call, self);
}

/* ---- In `infer` ---- */

/* Version 11 cannot leave out `roi` or `scales`, so an empty input counts as none. */
static oph_dim length_of(oph_call *call, int64_t input) {
    const oph_type *type = oph_input_type(call, input);
    if (!type) return 0;
    return type->rank == 1 ? type->dims[0] : OPH_DIM_UNKNOWN;
}

static oph_code check_length(oph_call *call, int64_t input, const char *name, int64_t needed) {
    if (!std_dims_differ(length_of(call, input), needed)) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"%s\" has %" PRId64 " elements, but the axes to resize need %" PRId64, name,
                    length_of(call, input), needed);
}

static oph_code infer_axes(oph_call *call, nn_resizing *self) {
    const oph_dim scale_count = length_of(call, SCALES), size_count = length_of(call, SIZES);
    if (self->coordinates == NN_CROP_AND_RESIZE)
        STD_TRY(check_length(call, ROI, "roi", 2 * self->named.count));
    if (oph_dim_is_known(scale_count) && oph_dim_is_known(size_count) &&
        (scale_count == 0) == (size_count == 0)) {
        return oph_fail(call, OPH_INVALID_ARGUMENT, "it needs one of \"scales\" and \"sizes\"%s",
                        scale_count ? ", but has both" : "");
    }
    if (size_count > 0) {
        std_list sizes;
        STD_TRY(check_length(call, SIZES, "sizes", self->named.count));
        STD_TRY(std_input_list(call, SIZES, "sizes", &sizes));
        return apply_sizes(call, &sizes, self);
    }
    if (scale_count > 0) STD_TRY(check_length(call, SCALES, "scales", self->named.count));
    const oph_tensor *scales = scale_count > 0 ? oph_input_constant(call, SCALES) : NULL;
    if (scales) return apply_scales(call, oph_f32(scales), self);
    for (int64_t i = 0; i < self->named.count; i++) named_axis(self, i)->output = OPH_DIM_UNKNOWN;
    return OPH_OK;
}

oph_code nn_resize_infer(oph_call *call) {
    const oph_type *x = oph_input_type(call, X);
    nn_resizing self;
    STD_TRY(read_attributes(call, &self));
    if (self.mode != NN_NEAREST && (x->dtype == OPH_STRING || x->dtype == OPH_BOOL)) {
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"X\" is %s, so \"mode\" must be \"nearest\"",
                        oph_dtype_text(call, x->dtype));
    }
    if (x->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    STD_TRY(start_axes(call, x->rank, x->dims, &self));
    STD_TRY(infer_axes(call, &self));
    oph_dim dims[OPH_MAX_RANK];
    for (int32_t i = 0; i < x->rank; i++) dims[i] = self.axes[i].output;
    return std_set_output_shape(call, 0, x->rank, dims);
}

/* ---- In `compute` ---- */

oph_code nn_resizing_read(oph_call *call, nn_resizing *out_resizing) {
    const oph_tensor *x = oph_input(call, X), *roi = oph_input(call, ROI);
    STD_TRY(read_attributes(call, out_resizing));
    STD_TRY(start_axes(call, x->rank, x->shape, out_resizing));
    const int64_t count = out_resizing->named.count;
    for (int64_t i = 0; out_resizing->coordinates == NN_CROP_AND_RESIZE && i < count; i++) {
        named_axis(out_resizing, i)->start = nn_element(roi, i);
        named_axis(out_resizing, i)->end = nn_element(roi, count + i);
    }
    std_list sizes;
    std_tensor_list(oph_input(call, SIZES), &sizes);
    out_resizing->has_scales = sizes.count <= 0;
    if (!out_resizing->has_scales) return apply_sizes(call, &sizes, out_resizing);
    return apply_scales(call, oph_f32(oph_input(call, SCALES)), out_resizing);
}
