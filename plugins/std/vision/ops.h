/* The callbacks that ops.inc names, and what their kernels share. */
#ifndef STD_VISION_OPS_H
#define STD_VISION_OPS_H

#include "common.h"

std_callback vision_suppress, vision_suppress_infer;
std_callback vision_roi_align, vision_roi_align_infer;
std_callback vision_grid_sample, vision_grid_sample_infer;

/* Rounds as arithmetic on a tensor of `dtype` does. Coordinates are rounded so wherever a last bit
 * decides which pixels are read, so that they are the ones that other runtimes read. */
static inline double vision_rounded(oph_dtype dtype, double value) {
    return dtype == OPH_FLOAT64 ? value : (float)value;
}

#endif
