/* What Resize does to each axis, from its attributes and its `scales` or `sizes`. */
#ifndef STD_NN_RESIZING_H
#define STD_NN_RESIZING_H

#include "basic/symbols.h"

/* The choices of `mode`, `nearest_mode` and `coordinate_transformation_mode`. */
enum { NN_NEAREST, NN_LINEAR, NN_CUBIC };
enum { NN_HALF_DOWN, NN_HALF_UP, NN_FLOOR, NN_CEIL };
enum {
    NN_HALF_PIXEL,
    NN_HALF_PIXEL_SYMMETRIC,
    NN_PYTORCH_HALF_PIXEL,
    NN_ALIGN_CORNERS,
    NN_ASYMMETRIC,
    NN_HALF_PIXEL_FOR_NN,
    NN_CROP_AND_RESIZE
};

typedef struct nn_resized_axis {
    oph_dim input, output;
    /* The scale is `to` over `from`. Kept apart, they give whole coordinates exactly. */
    double from, to;
    double start, end; /* of the region of interest, as shares of the input */
} nn_resized_axis;

typedef struct nn_resizing {
    int32_t mode, rounding, coordinates, policy;
    double cubic_coefficient, extrapolation_value;
    bool excludes_outside, antialiases;
    bool has_scales; /* in place of `sizes` */
    std_list named;  /* the axes that `roi`, `scales` and `sizes` speak of */
    nn_resized_axis axes[OPH_MAX_RANK];
} nn_resizing;

/* Reads a node whose arguments passed `infer`. [in `compute`] */
oph_code nn_resizing_read(oph_call *call, nn_resizing *out_resizing);

#endif
