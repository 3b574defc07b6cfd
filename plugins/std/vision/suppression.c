/* NonMaxSuppression. */
#include <math.h>

#include "basic/elements.h"
#include "basic/sort.h"
#include "basic/symbols.h"
#include "ops.h"

enum { BOXES, SCORES, MOST, OVERLAP, LEAST_SCORE };

oph_code vision_suppress_infer(oph_call *call) {
    STD_TRY(std_check_attribute(call, 0, 0, 1));
    STD_TRY(std_check_single(call, MOST, "max_output_boxes_per_class"));
    STD_TRY(std_check_single(call, OVERLAP, "iou_threshold"));
    return std_check_single(call, LEAST_SCORE, "score_threshold");
}

typedef struct box {
    float low[2], high[2], area;
} box;

static box read_box(const float *numbers, bool is_centred) {
    box self;
    for (int axis = 0; axis < 2; axis++) {
        const float a = numbers[axis], b = numbers[axis + 2];
        self.low[axis] = is_centred ? a - b / 2 : STD_SMALLER_OR_NAN(a, b);
        self.high[axis] = is_centred ? a + b / 2 : STD_LARGER_OR_NAN(a, b);
    }
    self.area = (self.high[0] - self.low[0]) * (self.high[1] - self.low[1]);
    return self;
}

/* The intersection over the union. */
static float overlap_of(const box *a, const box *b) {
    float shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        const float side = STD_SMALLER_OR_NAN(a->high[axis], b->high[axis]) -
                           STD_LARGER_OR_NAN(a->low[axis], b->low[axis]);
        if (!(side > 0)) return 0;
        shared *= side;
    }
    return shared / (a->area + b->area - shared);
}

typedef struct suppression {
    poller poll;
    bool is_centred;
    int64_t box_count, most;
    float overlap;
    const float *least_score; /* or NULL */
    int64_t *order;           /* twice `box_count` */
    box *kept;                /* `most` */
    /* Of the boxes that were selected, each as the index of its score. */
    int64_t *selected, selected_count;
} suppression;

static int by_falling_score(const void *context, int64_t a, int64_t b) {
    const float *scores = context;
    return (scores[a] < scores[b]) - (scores[a] > scores[b]);
}

/* For one class of one image, whose scores begin at `first`. */
static oph_code select_boxes(suppression *self, const float *boxes, const float *all_scores,
                             int64_t first) {
    const float *scores = all_scores + first;
    int64_t count = 0;
    STD_TRY(poll_after(&self->poll, 8 * self->box_count));
    for (int64_t i = 0; i < self->box_count; i++) {
        if (self->least_score ? scores[i] > *self->least_score : !isnan(scores[i]))
            self->order[count++] = i;
    }
    STD_TRY(std_sort(&self->poll, (std_ordering){by_falling_score, scores, STD_INDEXED_WORK},
                     self->order, count, self->order + count));
    for (int64_t i = 0, kept_count = 0; i < count && kept_count < self->most; i++) {
        const box next = read_box(boxes + 4 * self->order[i], self->is_centred);
        int64_t rival = 0;
        while (rival < kept_count && !(overlap_of(&next, &self->kept[rival]) > self->overlap))
            rival++;
        STD_TRY(poll_after(&self->poll, 16 * rival));
        if (rival < kept_count) continue;
        self->kept[kept_count++] = next;
        self->selected[self->selected_count++] = first + self->order[i];
    }
    return OPH_OK;
}

static oph_code select_all(oph_call *call, suppression *self) {
    const oph_tensor *boxes = oph_input(call, BOXES), *scores = oph_input(call, SCORES);
    if (self->most <= 0 || oph_count(scores) == 0) return OPH_OK;
    const int64_t class_count = scores->shape[1], list_count = scores->shape[0] * class_count;
    self->order = std_scratch(call, self->box_count, 2 * sizeof *self->order);
    self->kept = std_scratch(call, self->most, sizeof *self->kept);
    self->selected = std_scratch(call, list_count * self->most, sizeof *self->selected);
    if (!self->order || !self->kept || !self->selected) return OPH_OUT_OF_MEMORY;
    for (int64_t list = 0; list < list_count; list++) {
        STD_TRY(select_boxes(self, oph_f32(boxes) + list / class_count * self->box_count * 4,
                             oph_f32(scores), list * self->box_count));
    }
    return OPH_OK;
}

oph_code vision_suppress(oph_call *call) {
    const oph_tensor *most = oph_input(call, MOST), *overlap = oph_input(call, OVERLAP);
    const oph_tensor *least_score = oph_input(call, LEAST_SCORE);
    const int64_t *sizes = oph_input(call, SCORES)->shape;
    suppression self = {.poll = {.call = call},
                        .is_centred = oph_int_attribute(call, 0),
                        .box_count = sizes[2],
                        .most = most ? std_min(*oph_i64(most), sizes[2]) : 0,
                        .overlap = overlap ? *oph_f32(overlap) : 0,
                        .least_score = least_score ? oph_f32(least_score) : NULL};
    if (!(self.overlap >= 0 && self.overlap <= 1)) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"iou_threshold\" is %g, but must be from 0 to 1", self.overlap);
    }
    STD_TRY(select_all(call, &self));
    const oph_tensor *output = oph_allocate_output(call, 0, 2, (int64_t[]){self.selected_count, 3});
    if (!output) return OPH_FAILED;
    for (int64_t i = 0; i < self.selected_count; i++) {
        int64_t *row = oph_i64(output) + 3 * i;
        row[0] = self.selected[i] / sizes[2] / sizes[1];
        row[1] = self.selected[i] / sizes[2] % sizes[1];
        row[2] = self.selected[i] % sizes[2];
    }
    return OPH_OK;
}
