/* The `image` plugin: the signature, attributes and shape function of EqualizeAdaptHist. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "equalize.h"

enum { KERNEL_SIZE, CLIP_LIMIT, NBINS };
enum { DEFAULT_TILES_PER_AXIS = 8 };

/* ---- Attributes ---- */

/* The number that the user wrote. As a float32, 0.01 is 0.00999999978, which would give a tile of
 * 2,500 pixels a limit of 24 instead of 25. */
static double widen_as_decimal(float value) {
    char text[32];
    for (int digits = 1; digits < FLT_DECIMAL_DIG; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, (double)value);
        if (strtof(text, NULL) == value) return strtod(text, NULL);
    }
    return value;
}

static int64_t tile_size(const oph_call *call, int axis, int64_t image_size) {
    const oph_attribute *kernel_size = call->attributes[KERNEL_SIZE];
    if (kernel_size) return kernel_size->ints[kernel_size->count == 1 ? 0 : axis];
    return image_size < DEFAULT_TILES_PER_AXIS ? 1 : image_size / DEFAULT_TILES_PER_AXIS;
}

static oph_code check_tile(oph_call *call, long long height, long long width) {
    if (height < 1 || width < 1)
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"kernel_size\" is %lld by %lld, but both must be at least 1", height,
                        width);
    if (height > MAX_TILE_AREA / width)
        return oph_fail(call, OPH_LIMIT_EXCEEDED,
                        "\"kernel_size\" is %lld by %lld, but a tile may have at most %d pixels",
                        height, width, MAX_TILE_AREA);
    return OPH_OK;
}

static oph_code check_attributes(oph_call *call) {
    long long bins = oph_int_attribute(call, NBINS);
    if (bins < 1 || bins > MAX_BINS)
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"nbins\" is %lld, but must be from 1 to %d",
                        bins, MAX_BINS);
    if (isnan(oph_float_attribute(call, CLIP_LIMIT)))
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"clip_limit\" is NaN; give a number from 0 to 1, where 0 is no limit");

    const oph_attribute *kernel_size = call->attributes[KERNEL_SIZE];
    if (!kernel_size) return OPH_OK;
    if (kernel_size->count != 1 && kernel_size->count != 2)
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"kernel_size\" has %lld numbers; give one, or a height and a width",
                        (long long)kernel_size->count);
    return check_tile(call, kernel_size->ints[0], kernel_size->ints[kernel_size->count - 1]);
}

/* ---- Shapes ---- */

/* What to tell the user if the shape cannot be that of an image; otherwise NULL. */
static const char *shape_advice(const oph_type *image) {
    if (image->rank < 2) return "";
    if (image->rank > 3) return "; for a batch, map the op over the first axis";
    if (image->rank == 2) return NULL;
    oph_dim channels = image->dims[2];
    if (!oph_dim_is_known(channels) || channels == 3 || channels == 4) return NULL;
    if (channels == 1) return "; drop the last axis of a grey image";
    return "; put the channels last, or map the op over a batch of grey images";
}

static oph_code infer_shape(oph_call *call, const oph_type *image) {
    const char *advice = shape_advice(image);
    if (advice)
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"image\" has shape %s, but must be [H, W], [H, W, 3] or [H, W, 4]%s",
                        oph_shape_text(call, image->rank, image->dims), advice);
    if (image->dims[0] == 0 || image->dims[1] == 0)
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"image\" has shape %s, but must have at least one pixel",
                        oph_shape_text(call, image->rank, image->dims));
    const oph_dim dims[] = {image->dims[0], image->dims[1], 3};
    return oph_set_output_shape(call, 0, image->rank, dims);
}

/* ---- The op ---- */

static oph_code infer(oph_call *call) {
    const oph_type *image = oph_input_type(call, 0);
    oph_code code = check_attributes(call);
    if (code == OPH_OK && image->dtype != OPH_DTYPE_UNKNOWN)
        code =
            oph_set_output_dtype(call, 0, image->dtype == OPH_FLOAT32 ? OPH_FLOAT32 : OPH_FLOAT64);
    if (code == OPH_OK && image->rank != OPH_RANK_UNKNOWN) code = infer_shape(call, image);
    return code;
}

static oph_code compute(oph_call *call) {
    const int64_t *shape = oph_input(call, 0)->shape;
    const tile_settings settings = {
        .tile_height = tile_size(call, 0, shape[0]),
        .tile_width = tile_size(call, 1, shape[1]),
        .clip_limit = widen_as_decimal(oph_float_attribute(call, CLIP_LIMIT)),
        .bins = (int32_t)oph_int_attribute(call, NBINS),
    };
    /* `infer` has checked a kernel_size that was given, but not the default of a vast image. */
    oph_code code = check_tile(call, settings.tile_height, settings.tile_width);
    if (code != OPH_OK) return code;

    const image_loops *versions[MAX_LOOP_VERSIONS];
    int count = image_loops_supported(versions);
    return equalize_image(call, versions[count - 1], &settings);
}

static const oph_op equalize_adapt_hist = {
    .size = sizeof(oph_op),
    .signature = "EqualizeAdaptHist<kernel_size?: ints, clip_limit: float = 0.01, nbins: int = 256>"
                 "(image: T) -> (equalized: F) "
                 "where T: uint8 | uint16 | float32 | float64, F: float32 | float64",
    .doc = "Raises local contrast by contrast-limited adaptive histogram equalisation (CLAHE), "
           "as scikit-image's exposure.equalize_adapthist does.\n\n"
           "The image is [H, W], [H, W, 3] or [H, W, 4]; floats must lie in [-1, 1]. Of a "
           "colour, only the V of HSV changes. The result runs from 0 to 1, has no alpha, and "
           "is float32 for a float32 image and otherwise float64.\n\n"
           "kernel_size is the size of a tile, as one number or as height and width, with at "
           "most 2^28 pixels; the default is an eighth of the image. clip_limit is the largest "
           "share of a tile that one of the nbins bins may hold; more gives more contrast, but "
           "0 or 1 is no limit. nbins is at most 65,536. Scratch memory is 4 bytes a pixel, and "
           "for each thread the maps of two rows of tiles.",
    .compute = compute,
    .infer = infer,
    .samples = "[{\"inputs\": {\"image\": [[0.1, 0.5, 0.2], [0.9, 0.3, 0.4]]}},"
               " {\"attributes\": {\"kernel_size\": [2, 3], \"clip_limit\": 0.5, \"nbins\": 16},"
               "  \"inputs\": {\"image\": [[[0.1, 0.2, 0.3], [0.0, 0.0, 0.0]],"
               "                         [[0.9, 0.5, 0.1], [0.4, 0.4, 0.6]],"
               "                         [[1.0, 1.0, 1.0], [0.2, 0.7, 0.3]]]}}]",
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op *const ops[] = {&equalize_adapt_hist, NULL};
    static const oph_plugin plugin = {
        .size = sizeof(oph_plugin),
        .domain = "image",
        .ops = ops,
        .flags = OPH_PLUGIN_UNLOADABLE,
    };
    (void)api;
    return &plugin;
}
