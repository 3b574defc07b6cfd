/* The definitions of NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss. */
#include "ops.h"

enum { SCORES, CLASSES, WEIGHTS };
enum { REDUCTION, IGNORE_INDEX };

// clang-format off

static const char *const reductions[] = {"none", "sum", "mean", NULL};
static const char *const reducing[] = {
    "result = Identity(losses) ",
    "result = ReduceSum<keepdims = 0>(losses) ",
    ("total = ReduceSum<keepdims = 0>(losses) total_weight = ReduceSum<keepdims = 0>(counted) "
     "result = Div(total, total_weight) ")};

/* An ignored sample reads class 0, whose score is then dropped, since it may be infinite. */
oph_code def_likelihood_loss(oph_call *call, const char **out_definition) {
    int32_t reduction;
    STD_TRY(std_choose_attribute(call, REDUCTION, reductions, &reduction));
    def_text text = {.call = call};
    def_widen(&text, "scores", SCORES, "input");
    def_add(&text, "stated = Cast<to = 7>(target) %s", call->attributes[IGNORE_INDEX]
        ? INTEGER(ignored, @ignore_index) "is_ignored = Equal(stated, ignored) "
        : "is_ignored = Less(stated, stated) ");
    def_add(&text, INTEGER(first, 0) INTEGERS(class_axis, 1) REAL(nothing, 0.0, scores)
                   "classes = Where(is_ignored, first, stated) "
                   "indices = Unsqueeze(classes, class_axis) "
                   "column = GatherElements<axis = 1>(scores, indices) "
                   "picked = Squeeze(column, class_axis) surprise = Neg(picked) "
                   "kept = Where(is_ignored, nothing, surprise) ");
    def_add(&text, "%s", oph_input_type(call, WEIGHTS)
        ? "by_class = CastLike(weight, scores) weights = Gather(by_class, classes) "
        : REAL(weights, 1.0, scores));
    def_add(&text, "counted = Where(is_ignored, nothing, weights) losses = Mul(kept, counted) %s",
            reducing[reduction]);
    def_narrow(&text, "loss", "result", SCORES, "input");
    return def_finish(&text, out_definition);
}

oph_code def_cross_entropy_loss(oph_call *call, const char **out_definition) {
    const bool is_weighted = oph_input_type(call, WEIGHTS);
    def_text text = {.call = call};
    def_widen(&text, "wide", SCORES, "scores");
    if (is_weighted) def_add(&text, "by_class = CastLike(weights, wide) ");
    def_add(&text, "logs = LogSoftmax<axis = 1>(wide) "
                   "loss = NegativeLogLikelihoodLoss<reduction = @reduction, "
                   "ignore_index = @ignore_index>(logs, labels%s) ",
            is_weighted ? ", by_class" : "");
    def_narrow(&text, "output", "loss", SCORES, "scores");
    def_narrow(&text, "log_prob", "logs", SCORES, "scores");
    return def_finish(&text, out_definition);
}

// clang-format on
