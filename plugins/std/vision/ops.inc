/* The rows of the ops that detect and sample in images; plugin.c gives their form. */

SINCE2(10, 11,
       "NonMaxSuppression<center_point_box: int = 0>(boxes: float32[N, B, 4], "
       "scores: float32[N, ?, B], max_output_boxes_per_class?: int64, iou_threshold?: float32, "
       "score_threshold?: float32) -> (selected_indices: int64[?, 3])",
       "The image, class and index of each box that overlaps no better one too much.",
       vision_suppress, vision_suppress_infer,
       SAMPLES({"inputs": {"boxes": [[[0, 0, 2, 2], [0, 1, 2, 2], [5, 5, 6, 6]]],
                           "scores": [[[0.8, 0.9, 0.7]]], "max_output_boxes_per_class": 3,
                           "iou_threshold": 0.4, "score_threshold": 0.1},
                "expected": {"selected_indices": [[0, 0, 1], [0, 0, 2]]}})),

#define ROI_ALIGN(attributes)                                                                      \
    "RoiAlign<output_height: int = 1, output_width: int = 1, sampling_ratio: int = 0, "            \
    "spatial_scale: float = 1.0, mode: string = \"avg\"" attributes ">(X: T1[?, C, ?, ?], "        \
    "rois: T1[R, 4], batch_indices: int64[R]) -> (Y: T1[R, C, output_height, output_width]) "      \
    "where T1: float",                                                                             \
    "Cuts each region of an image into bins, and pools bilinear samples of each bin.",             \
    vision_roi_align, vision_roi_align_infer,                                                      \
    SAMPLES({"attributes": {"output_height": 2, "output_width": 3},                                \
             "inputs": {"X": {"shape": [2, 3, 6, 7]}, "rois": [[0, 1, 5, 6], [-2, 2, 3, 9]],       \
                        "batch_indices": [1, 0]}})
/* It does not act as the later ones do by default. With other user data, no pattern takes one for
 * the other. */
SINCE1(10, ROI_ALIGN(""), .user_data = (char[]){"unshifted"}),
SINCE2(16, 22, ROI_ALIGN(", coordinate_transformation_mode: string = \"half_pixel\"")),

#define GRID_SAMPLE(mode)                                                                          \
    "GridSample<mode: string = \"" mode "\", padding_mode: string = \"zeros\", "                   \
    "align_corners: int = 0>(X: T1[N, ?, *S], grid: T2[N, *G, ?]) -> (Y: T1) "                     \
    "where T1: data, T2: float",                                                                   \
    "Samples an image at the points of a grid, whose coordinates run from -1 to 1.",               \
    vision_grid_sample, vision_grid_sample_infer,                                                  \
    SAMPLES({"inputs": {"X": {"shape": [2, 3, 4, 5]}, "grid": {"shape": [2, 3, 2, 2]}}})
SINCE1(16, GRID_SAMPLE("bilinear")),
SINCE2(20, 22, GRID_SAMPLE("linear")),
