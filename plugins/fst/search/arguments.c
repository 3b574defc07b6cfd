/* The attributes, inputs and outputs that OpenFstDecode and OpenFstDecodeChunk share. */
#include "arguments.h"

#include <float.h>
#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "cycles.h"

enum { KALDI_MIN_ACTIVE = 20 };

static const struct int_range {
    const char *name;
    int64_t least;
    int64_t most;
} int_ranges[] = {
    {"max_active", 1, INT64_MAX},       {"label_offset", INT32_MIN, INT32_MAX},
    {"min_active", 0, INT32_MAX},       {"nbest", 1, MOST_PATHS},
    {"ctc_blank", NO_BLANK, INT32_MAX}, {"backoff_label", FST_NO_LABEL, INT32_MAX},
};

static const struct float_range {
    const char *name;
    float least;
    float most;
    const char *rule;
} float_ranges[] = {
    {"beam", 0, INFINITY, "0 or more"},
    {"acoustic_scale", 0, FLT_MAX, "finite, and 0 or more"},
    {"lm_weight", 0, FLT_MAX, "finite, and 0 or more"},
    {"word_bonus", -FLT_MAX, FLT_MAX, "finite"},
    {"unknown_cost", -FLT_MAX, INFINITY, "finite, or infinity"},
};

oph_code check_decode_arguments(oph_call *call) {
    for (size_t i = 0; i < sizeof int_ranges / sizeof *int_ranges; i++) {
        struct int_range range = int_ranges[i];
        const oph_attribute *given = oph_find_attribute(call, range.name);
        if (!given || (given->ints[0] >= range.least && given->ints[0] <= range.most)) continue;
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"%s\" is %" PRId64 "; it must be from %" PRId64 " to %" PRId64,
                        range.name, given->ints[0], range.least, range.most);
    }
    for (size_t i = 0; i < sizeof float_ranges / sizeof *float_ranges; i++) {
        struct float_range range = float_ranges[i];
        const oph_attribute *given = oph_find_attribute(call, range.name);
        if (!given || (given->floats[0] >= range.least && given->floats[0] <= range.most)) continue;
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"%s\" is %g; it must be %s", range.name,
                        given->floats[0], range.rule);
    }
    if (call->attributes[MIN_ACTIVE] &&
        oph_int_attribute(call, MIN_ACTIVE) > oph_int_attribute(call, MAX_ACTIVE)) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"min_active\" is %" PRId64 ", but \"max_active\" is only %" PRId64,
                        oph_int_attribute(call, MIN_ACTIVE), oph_int_attribute(call, MAX_ACTIVE));
    }
    int64_t last = call->input_count - 1;
    if (!oph_input_type(call, last - 1) == !oph_input_type(call, last)) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "give both \"boosted_labels\" and \"boosts\", or neither");
}

static oph_code check_columns(oph_call *call, const search_setup *setup, int64_t column_count) {
    if (setup->ctc_blank >= column_count) {
        return FAIL(call, OPH_OUT_OF_RANGE,
                    "\"ctc_blank\" is %" PRId64 ", but \"log_probs\" has only %" PRId64 " columns",
                    setup->ctc_blank, column_count);
    }
    int32_t lowest = setup->graph->lowest_label, highest = setup->graph->highest_label;
    int32_t wrong = lowest < setup->label_offset ? lowest : highest;
    if (lowest > highest ||
        (lowest >= setup->label_offset && highest - setup->label_offset < column_count))
        return OPH_OK;
    return FAIL(call, OPH_OUT_OF_RANGE,
                "the graph has the input label %d, which no column scores: \"log_probs\" has "
                "%" PRId64 " columns, and the first is for the label %" PRId64
                " (\"label_offset\"). Disambiguation symbols must be replaced by epsilon",
                wrong, column_count, setup->label_offset);
}

/* The default is Kaldi's, unless so many tokens would leave the beam nothing to prune. */
static int32_t min_active_of(oph_call *call, const search_setup *setup) {
    if (call->attributes[MIN_ACTIVE]) return (int32_t)oph_int_attribute(call, MIN_ACTIVE);
    bool has_more =
        setup->limits.max_active > KALDI_MIN_ACTIVE && setup->graph->state_count > KALDI_MIN_ACTIVE;
    return has_more ? KALDI_MIN_ACTIVE : 0;
}

oph_code setup_create(oph_call *call, fst *machine, fst *lm, word_costs *known,
                      int64_t column_count, search_setup *out_setup) {
    int64_t max_active = oph_int_attribute(call, MAX_ACTIVE);
    *out_setup = (search_setup){
        .lm = lm,
        .limits = {oph_float_attribute(call, BEAM),
                   max_active < INT32_MAX ? (int32_t)max_active : INT32_MAX, 0},
        .nbest = (int32_t)oph_int_attribute(call, NBEST),
        .acoustic_scale = oph_float_attribute(call, ACOUSTIC_SCALE),
        .label_offset = oph_int_attribute(call, LABEL_OFFSET),
        .ctc_blank = oph_int_attribute(call, CTC_BLANK),
    };
    TRY(search_graph_of(call, machine, &out_setup->graph));
    TRY(check_columns(call, out_setup, column_count));
    TRY(check_cycles(call, machine, out_setup->graph));
    out_setup->limits.min_active = min_active_of(call, out_setup);
    const oph_tensor *labels = oph_input(call, call->input_count - 2);
    word_options options = {
        .lm = lm,
        .backoff_label = (int32_t)oph_int_attribute(call, BACKOFF_LABEL),
        .lm_weight = oph_float_attribute(call, LM_WEIGHT),
        .word_bonus = oph_float_attribute(call, WORD_BONUS),
        .unknown_cost =
            call->attributes[UNKNOWN_COST] ? oph_float_attribute(call, UNKNOWN_COST) : NAN,
        .boost_count = labels ? labels->shape[0] : 0,
        .boosted_labels = labels ? oph_i32(labels) : NULL,
        .boosts = labels ? oph_f32(oph_input(call, call->input_count - 1)) : NULL,
    };
    return word_costs_acquire(call, machine, out_setup->graph, &options, known, &out_setup->words);
}

void setup_clear(oph_call *call, search_setup *setup) {
    cached_release(call, (cached *)setup->words);
}

oph_code check_scores(oph_call *call, const oph_tensor *log_probs, int64_t item,
                      int64_t frame_count) {
    int64_t column_count = log_probs->shape[2], count = frame_count * column_count;
    if (!count) return OPH_OK;
    const float *scores = oph_f32(log_probs) + item * log_probs->shape[1] * column_count;
    int any_wrong = 0; /* no early exit, so that the loop is vectorised */
    for (int64_t i = 0; i < count; i++) any_wrong |= !(scores[i] < INFINITY);
    if (!any_wrong) return OPH_OK;
    int64_t wrong = 0;
    while (scores[wrong] < INFINITY) wrong++;
    return FAIL(call, OPH_INVALID_ARGUMENT,
                "log_probs[%" PRId64 ", %" PRId64 ", %" PRId64 "] is %g; a score must be finite, "
                "or -infinity",
                item, wrong / column_count, wrong % column_count, scores[wrong]);
}

/* The outputs that have a row for each hypothesis, and a column for each word. */
static const struct word_output {
    int output;
    int32_t padding;
    size_t field; /* of a word */
} word_outputs[] = {
    {LABELS, FST_EPSILON, offsetof(word, label)},
    {FRAMES, NO_FRAME, offsetof(word, frame)},
    {START_FRAMES, NO_FRAME, offsetof(word, start_frame)},
    {NBEST_LABELS, FST_EPSILON, offsetof(word, label)},
};

static oph_code write_words(oph_call *call, const results *found, struct word_output kind) {
    bool has_all = kind.output == NBEST_LABELS;
    int64_t stride = has_all ? 1 : found->nbest, longest = 0;
    const hypothesis *end = found->best + found->count * found->nbest;
    for (const hypothesis *row = found->best; row < end; row += stride) {
        if (row->word_count > longest) longest = row->word_count;
    }
    int64_t shape[] = {found->count, has_all ? found->nbest : longest, longest};
    const oph_tensor *output = oph_allocate_output(call, kind.output, has_all ? 3 : 2, shape);
    if (!output) return OPH_FAILED;
    int32_t *next = oph_i32(output);
    for (const hypothesis *row = found->best; row < end; row += stride) {
        for (int64_t i = 0; i < longest; i++, next++) {
            *next = kind.padding;
            if (i < row->word_count)
                memcpy(next, (char *)&row->words[i] + kind.field, sizeof *next);
        }
    }
    return OPH_OK;
}

oph_code write_results(oph_call *call, const results *found) {
    for (int64_t i = 0; i < found->count; i++) {
        oph_f32(oph_output(call, COSTS))[i] = found->best[i * found->nbest].cost;
    }
    if (oph_output(call, REACHED_FINAL) && found->count) {
        memcpy(oph_output(call, REACHED_FINAL)->data, found->has_ended, found->count);
    }
    for (int64_t i = 0; oph_output(call, NBEST_COSTS) && i < found->count * found->nbest; i++) {
        oph_f32(oph_output(call, NBEST_COSTS))[i] = found->best[i].cost;
    }
    for (size_t i = 0; i < sizeof word_outputs / sizeof *word_outputs; i++) {
        if (oph_output(call, word_outputs[i].output))
            TRY(write_words(call, found, word_outputs[i]));
    }
    return OPH_OK;
}
