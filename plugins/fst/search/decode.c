/* OpenFstDecode: a beam search for each item of a padded batch. */
#include <inttypes.h>

#include "../ops.h"
#include "arguments.h"
#include "ops.h"

enum { HANDLE, LOG_PROBS, LENGTHS, LM };

/* The work of a frame with a few dozen tokens. */
enum { FRAME_WORK = 64 * LOOKUP_WORK };

typedef struct utterances {
    const oph_tensor *log_probs;
    const oph_tensor *lengths; /* or NULL */
} utterances;

static int64_t length_of(const utterances *batch, int64_t item) {
    const oph_tensor *lengths = batch->lengths;
    if (!lengths) return batch->log_probs->shape[1];
    return lengths->dtype == OPH_INT32 ? oph_i32(lengths)[item] : oph_i64(lengths)[item];
}

static oph_code check_utterances(oph_call *call, const utterances *batch) {
    const int64_t *shape = batch->log_probs->shape;
    for (int64_t item = 0; item < shape[0]; item++) {
        int64_t length = length_of(batch, item);
        if (length < 0 || length > shape[1]) {
            return FAIL(call, OPH_OUT_OF_RANGE,
                        "lengths[%" PRId64 "] is %" PRId64 "; it must be from 0 to %" PRId64
                        ", the frames of \"log_probs\"",
                        item, length, shape[1]);
        }
        TRY(check_scores(call, batch->log_probs, item, length));
    }
    return OPH_OK;
}

static oph_code read_utterance(search *self, const void *context, int64_t item) {
    const utterances *batch = context;
    const int64_t *shape = batch->log_probs->shape;
    return search_read_frames(self, oph_f32(batch->log_probs) + item * shape[1] * shape[2],
                              length_of(batch, item), shape[2]);
}

static oph_code decode(oph_call *call, search_setup *setup, results *found) {
    utterances batch = {oph_input(call, LOG_PROBS), oph_input(call, LENGTHS)};
    const int64_t *shape = batch.log_probs->shape;
    fst *lm = oph_input(call, LM) ? oph_input_resource(call, LM) : NULL;
    TRY(setup_create(call, oph_input_resource(call, HANDLE), lm, NULL, shape[2], setup));
    if (!oph_output(call, NBEST_LABELS) && !oph_output(call, NBEST_COSTS)) setup->nbest = 1;
    TRY(check_utterances(call, &batch));
    TRY(results_create(call, shape[0], setup->nbest, found));
    int64_t work = shape[1] < POLL_WORK ? shape[1] * FRAME_WORK : POLL_WORK;
    TRY(search_batch(call, setup, read_utterance, &batch, work, found));
    return write_results(call, found);
}

static oph_code compute_decode(oph_call *call) {
    search_setup setup;
    results found = {0};
    oph_code code = decode(call, &setup, &found);
    results_clear(call, &found);
    setup_clear(call, &setup);
    return code;
}

// clang-format off
static const char samples[] = JSON([
    {"inputs": {"log_probs": [[[-0.5, -1], [-2, -0.25]], [[-1, -3], [0, 0]]], "lengths": [2, 1]},
     "expected": {"labels": [[1], [2]], "costs": [3, 3.5]}},
    {"attributes": {"nbest": 2, "ctc_blank": 2, "lm_weight": 2, "word_bonus": 0.5},
     "inputs": {"log_probs": [[[-0.5, -1, -3], [-3, -2, 0], [-2, -0.25, -1]]],
                "lm": {"files": {"filename": "0 1 1 1 2\n0 0 2 2 1\n1 0 0 0 0.5\n0\n"}},
                "boosted_labels": [1], "boosts": [0.25]},
     "expected": {"nbest_labels": [[[2], [1]]], "nbest_costs": [[5.5, 7.25]]}}]);
// clang-format on

const oph_op decode_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstDecode<" DECODE_ATTRIBUTES ">(handle: resource<fst.Fst>, "
                 "log_probs: float32[B, T, V], lengths?: L[B], " WORD_INPUTS
                 ") -> (" DECODE_OUTPUTS("B") ") where L: int32 | int64",
    .doc = "Finds each item's cheapest path through the graph by beam search, and gives its "
           "output labels, or words, padded with 0. Column k scores the input label k + "
           "label_offset, and a label with no column is an error. A path costs its weights "
           "minus `acoustic_scale` times its scores. Frames past an item's `lengths` are not "
           "read.\n\n"
           "`beam`, `max_active` and `min_active` are as in Kaldi's FasterDecoder. `min_active` "
           "is 20 by default, but 0 if `max_active` or the graph's states are at most 20, where "
           "it would switch `beam` off. `ctc_blank` is the blank's column. `nbest` asks for up "
           "to 256 distinct word sequences within the beam, best first; a missing one costs "
           "infinity.\n\n"
           "`lm_weight` multiplies the costs of `lm`, which are natural logarithms; "
           "Flashlight's weight is this times ln 10. `word_bonus` is taken off the cost of each "
           "word, and so are `boosts` for the words of `boosted_labels`, where 0 is padding. "
           "`unknown_cost` is for a word that `lm` lacks: by default the cost of its `<unk>` or "
           "`<UNK>`, or else infinity. `backoff_label` is the input label of its backoff arcs, "
           "such as that of `#0` in Kaldi's G.fst.\n\n"
           "If no path ends in a final state, `reached_final` is false and the best unfinished "
           "one is given. If none reads all the frames, the cost is infinity. `frames` has the "
           "frame at which each word is output, padded with -1: in a text lexicon, where its "
           "last token begins, and on an epsilon arc, the frame before. `start_frames` has the "
           "first frame after the word before at which the path leaves a state, which in a text "
           "lexicon is where the word starts.\n\n"
           "Weights may be negative. A cycle of input epsilons that costs less than -1e-6 is an "
           "error, as is a weight that is NaN or -infinity, or a score that is NaN or "
           "+infinity.",
    .compute = compute_decode,
    .infer = check_decode_arguments,
    .samples = samples,
};
