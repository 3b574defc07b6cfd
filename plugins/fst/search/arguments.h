/* The attributes, inputs and outputs that OpenFstDecode and OpenFstDecodeChunk share. */
#ifndef FST_SEARCH_ARGUMENTS_H
#define FST_SEARCH_ARGUMENTS_H

#include "batch.h"

#define DECODE_ATTRIBUTES                                                                          \
    "beam: float = 16, max_active: int = 7000, acoustic_scale: float = 1, label_offset: int = 1, " \
    "min_active?: int, nbest: int = 1, ctc_blank: int = -1, lm_weight: float = 1, "                \
    "word_bonus: float = 0, backoff_label: int = 0, unknown_cost?: float"
enum {
    BEAM,
    MAX_ACTIVE,
    ACOUSTIC_SCALE,
    LABEL_OFFSET,
    MIN_ACTIVE,
    NBEST,
    CTC_BLANK,
    LM_WEIGHT,
    WORD_BONUS,
    BACKOFF_LABEL,
    UNKNOWN_COST,
    DECODE_ATTRIBUTE_COUNT
};

/* The last inputs. */
#define WORD_INPUTS "lm?: resource<fst.Fst>, boosted_labels?: int32[W], boosts?: float32[W]"

/* The first outputs, for a batch of `B`. */
#define DECODE_OUTPUTS(B)                                                                          \
    "labels: int32[" B ", ?], costs: float32[" B "], reached_final?: bool[" B "], "                \
    "frames?: int32[" B ", ?], start_frames?: int32[" B ", ?], "                                   \
    "nbest_labels?: int32[" B ", nbest, ?], nbest_costs?: float32[" B ", nbest]"
enum {
    LABELS,
    COSTS,
    REACHED_FINAL,
    FRAMES,
    START_FRAMES,
    NBEST_LABELS,
    NBEST_COSTS,
    DECODE_OUTPUT_COUNT
};

/* The shape function: it only checks the attributes, and that the boosts come as a pair. */
oph_code check_decode_arguments(oph_call *call);

/* Sets a search of `machine` up for frames of `column_count` scores. `lm` may be NULL, and `known`
 * is as for word_costs_acquire. Whether or not it fails, give `out_setup` to setup_clear. */
oph_code setup_create(oph_call *call, fst *machine, fst *lm, word_costs *known,
                      int64_t column_count, search_setup *out_setup);
void setup_clear(oph_call *call, search_setup *setup);

/* Fails if one of the first frames of an item has a score of NaN or infinity. */
oph_code check_scores(oph_call *call, const oph_tensor *log_probs, int64_t item,
                      int64_t frame_count);

oph_code write_results(oph_call *call, const results *found);

#endif
