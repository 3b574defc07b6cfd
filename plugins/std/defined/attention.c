/* The shapes and the definition of Attention. A 16-bit type is rounded after each node, as in
 * ONNX's own function, whose test cases can tell. */
#include <inttypes.h>

#include "basic/symbols.h"
#include "heads.h"
#include "ops.h"

/* KEY_COUNTS came with version 24, and the windows with 25. */
enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { Y, PRESENT_KEY, PRESENT_VALUE, SCORES };
enum { CAUSAL, SCALE, Q_HEADS, KV_HEADS, SOFTCAP, PRECISION, STAGE, LEFT_WINDOW, RIGHT_WINDOW };

static bool has(oph_call *call, int64_t input) {
    return input < call->input_count && oph_input_type(call, input);
}

/* ---- Shapes ---- */

/* `keys` and `values` include the past. */
typedef struct attention {
    int32_t rank;
    def_heads queries, keys, values;
} attention;

/* Makes `dim` the more telling of two sizes that must be the same. */
static oph_code agree(oph_call *call, const char *what, oph_dim *dim, oph_dim other) {
    if (std_dims_differ(*dim, other)) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "%s must be the same, but are %" PRId64 " and %" PRId64, what, *dim, other);
    }
    *dim = std_dim_merge(*dim, other);
    return OPH_OK;
}

static oph_code read_cached(oph_call *call, int64_t input, const char *name, int64_t past_input,
                            def_heads *out_heads) {
    STD_TRY(def_read_heads(call, input, name, "kv_num_heads", out_heads));
    if (!has(call, past_input)) return OPH_OK;
    def_heads past;
    STD_TRY(def_read_heads(call, past_input, name, "kv_num_heads", &past));
    STD_TRY(agree(call, "the batches of the past and the present", &out_heads->batch, past.batch));
    STD_TRY(agree(call, "the heads of the past and the present", &out_heads->count, past.count));
    STD_TRY(agree(call, "the widths of the past and the present", &out_heads->width, past.width));
    return std_dim_add(call, past.length, out_heads->length, &out_heads->length);
}

static oph_code read_rank(oph_call *call, int32_t *out_rank) {
    *out_rank = OPH_RANK_UNKNOWN;
    for (int64_t input = Q; input <= V; input++) {
        const int32_t rank = oph_input_type(call, input)->rank;
        if (rank == OPH_RANK_UNKNOWN) continue;
        if (*out_rank != OPH_RANK_UNKNOWN && *out_rank != rank)
            return oph_fail(call, OPH_INVALID_ARGUMENT, "\"Q\", \"K\" and \"V\" differ in rank");
        *out_rank = rank;
    }
    return OPH_OK;
}

static oph_code read_sizes(oph_call *call, attention *self) {
    def_heads *q = &self->queries, *k = &self->keys, *v = &self->values;
    STD_TRY(read_rank(call, &self->rank));
    STD_TRY(def_read_heads(call, Q, "Q", "q_num_heads", q));
    STD_TRY(read_cached(call, K, "K", PAST_KEY, k));
    STD_TRY(read_cached(call, V, "V", PAST_VALUE, v));
    STD_TRY(agree(call, "the batches of \"Q\" and \"K\"", &q->batch, k->batch));
    STD_TRY(agree(call, "the batches of \"Q\" and \"V\"", &q->batch, v->batch));
    STD_TRY(agree(call, "the widths of the heads of \"Q\" and \"K\"", &q->width, k->width));
    STD_TRY(agree(call, "the heads of \"K\" and \"V\"", &k->count, v->count));
    STD_TRY(agree(call, "the lengths of the keys and the values", &k->length, v->length));
    if (has(call, KEY_COUNTS) && oph_input_type(call, KEY_COUNTS)->rank == 1) {
        STD_TRY(agree(call, "the batches of \"Q\" and \"nonpad_kv_seqlen\"", &q->batch,
                      oph_input_type(call, KEY_COUNTS)->dims[0]));
    }
    if (!oph_dim_is_known(q->count) || !oph_dim_is_known(k->count)) return OPH_OK;
    if (k->count > 0 && q->count % k->count == 0) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"Q\" has %" PRId64 " heads, but needs a multiple of the %" PRId64 " of \"K\"",
                    q->count, k->count);
}

/* A mask may be shorter than the keys. */
static oph_code check_mask(oph_call *call, const oph_dim *scores) {
    const oph_type *mask = oph_input_type(call, MASK);
    if (!mask || mask->rank < 1) return OPH_OK;
    const oph_dim own = mask->dims[mask->rank - 1];
    const oph_dim length = oph_dim_is_known(scores[3]) ? std_min(own, scores[3]) : own;
    return std_check_broadcast(call, "attn_mask", mask, 4,
                               (oph_dim[]){scores[0], scores[1], scores[2], length});
}

static oph_code check_choices(oph_call *call) {
    STD_TRY(std_check_attribute(call, STAGE, 0, 3));
    for (int64_t window = LEFT_WINDOW; window < call->attribute_count; window++)
        STD_TRY(std_check_attribute(call, window, -1, INT64_MAX));
    if (has(call, PAST_KEY) != has(call, PAST_VALUE))
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"past_key\" and \"past_value\" go together");
    if (!has(call, PAST_KEY) || !has(call, KEY_COUNTS)) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "it has both \"past_key\" and \"nonpad_kv_seqlen\"; give one of them");
}

oph_code def_attention_infer(oph_call *call) {
    attention self;
    STD_TRY(check_choices(call));
    STD_TRY(read_sizes(call, &self));
    const def_heads q = self.queries, k = self.keys, v = self.values;
    const oph_dim scores[] = {q.batch, q.count, q.length, k.length};
    STD_TRY(check_mask(call, scores));
    STD_TRY(oph_set_output_shape(call, SCORES, 4, scores));
    oph_dim present[] = {q.batch, k.count, k.length, q.width};
    STD_TRY(oph_set_output_shape(call, PRESENT_KEY, 4, present));
    present[3] = v.width;
    STD_TRY(oph_set_output_shape(call, PRESENT_VALUE, 4, present));
    if (self.rank == OPH_RANK_UNKNOWN) return OPH_OK;
    if (self.rank == DEF_SPLIT)
        return oph_set_output_shape(call, Y, 4, (oph_dim[]){q.batch, q.count, q.length, v.width});
    oph_dim packed[] = {q.batch, q.length, 0};
    STD_TRY(std_dim_multiply(call, q.count, v.width, &packed[2]));
    return oph_set_output_shape(call, Y, 3, packed);
}

/* ---- The definition ---- */

// clang-format off

/* Makes `q`, `present_key` and `present_value`, and the sizes that later nodes use. */
static void write_inputs(def_text *text, int32_t rank) {
    const int64_t q_heads = std_int_attribute_or(text->call, "q_num_heads", 0);
    const int64_t kv_heads = std_int_attribute_or(text->call, "kv_num_heads", 0);
    const bool has_past = has(text->call, PAST_KEY);
    def_split_heads(text, rank, "q", "Q", q_heads);
    def_split_heads(text, rank, has_past ? "k" : "present_key", "K", kv_heads);
    def_split_heads(text, rank, has_past ? "v" : "present_value", "V", kv_heads);
    if (has_past) {
        def_add(text, "present_key = Concat<axis = 2>(past_key, k) "
                      "present_value = Concat<axis = 2>(past_value, v) ");
    }
    def_add(text, SIZE_OF(query_count, q, 2, 3) SIZE_OF(key_count, present_key, 2, 3)
                  INTEGER(first, 0) INTEGER(step, 1) INTEGERS(last_axis, -1)
                  REAL(nothing, 0.0, q) REAL(hidden, -inf, q));
}

/* From here on the heads are two axes: those of the keys, and then the queries that share each. So
 * keys and values are broadcast, and not repeated. fused/spellings.c knows the nodes that follow. */
static const char grouping[] =
    SIZE_OF(batch, q, 0, 1) SIZE_OF(heads, q, 1, 2) SIZE_OF(shared_heads, present_key, 1, 2)
    "sharers = Div(heads, shared_heads) q_matrix = Shape<start = 2>(q) "
    "q_sizes = Concat<axis = 0>(batch, shared_heads, sharers, q_matrix) "
    "grouped_q = Reshape<allowzero = 1>(q, q_sizes) " INTEGERS(group_axis, 2)
    "grouped_k = Unsqueeze(present_key, group_axis) "
    "values = CastLike(present_value, q) grouped_v = Unsqueeze(values, group_axis) ";

/* Makes `bias` from one that has a head for each of the queries', or only one. */
static void group_bias(def_text *text, int number) {
    def_add(text, INTEGERS(ones, 1, 1, 1, 1) "whole = Expand(bias%d, ones) ", number);
    def_add(text, "%s", SIZE_OF(bias_batch, whole, 0, 1) SIZE_OF(bias_heads, whole, 1, 2)
        "bias_shared = Min(bias_heads, shared_heads) bias_sharers = Div(bias_heads, bias_shared) "
        "bias_matrix = Shape<start = 2>(whole) "
        "bias_sizes = Concat<axis = 0>(bias_batch, bias_shared, bias_sharers, bias_matrix) "
        "bias = Reshape<allowzero = 1>(whole, bias_sizes) ");
}

/* Makes `name` from `grouped`, with the heads as one axis again. */
static void ungroup(def_text *text, const char *name, const char *grouped) {
    def_add(text, "%s_matrix = Shape<start = 3>(%s) ", name, grouped);
    def_add(text, "%s_sizes = Concat<axis = 0>(batch, heads, %s_matrix) ", name, name);
    def_add(text, "%s = Reshape<allowzero = 1>(%s, %s_sizes) ", name, grouped, name);
}

/* Makes `stage0` and `stage1`. Each factor takes the root of the scale, so that less overflows. */
static void write_scores(def_text *text) {
    def_add(text, "%s", text->call->attributes[SCALE]
        ? "stated = Constant<value_float = @scale>() " AS_FLOAT64(scale, stated)
        : "width = Shape<start = 3>(q) " AS_FLOAT64(real_width, width)
          "width_root = Sqrt(real_width) scale = Reciprocal(width_root) ");
    def_add(text, "magnitude = Abs(scale) root = Sqrt(magnitude) "
                  "sign = Sign(scale) signed_root = Mul(sign, root) "
                  "q_factor = CastLike(signed_root, q) k_factor = CastLike(root, q) "
                  "scaled_q = Mul(grouped_q, q_factor) scaled_k = Mul(grouped_k, k_factor) "
                  "columns = Transpose<perm = [0, 1, 2, 4, 3]>(scaled_k) "
                  "stage0 = MatMul(scaled_q, columns) ");
    def_add(text, "%s", oph_float_attribute(text->call, SOFTCAP) > 0
        ? REAL(cap, @softcap, q)
          "relative = Div(stage0, cap) limited = Tanh(relative) stage1 = Mul(limited, cap) "
        : "stage1 = Identity(stage0) ");
}

/* Makes `bias0`. From version 24 on, a mask that is shorter than the keys hides the rest. */
static void write_mask(def_text *text) {
    const oph_type *mask = oph_input_type(text->call, MASK);
    if (!mask) {
        def_add(text, "bias0 = Identity(nothing) ");
        return;
    }
    def_add(text, "%s", mask->dtype == OPH_BOOL ? "mask = Where(attn_mask, nothing, hidden) "
                                                : "mask = CastLike(attn_mask, q) ");
    def_add(text, "%s", text->call->input_count <= KEY_COUNTS || mask->rank == 0
        ? "bias0 = Identity(mask) "
        : "mask_length = Shape<start = -1>(mask) " INTEGERS(no_pad, 0)
          "shortfall = Sub(key_count, mask_length) end_pad = Max(shortfall, no_pad) "
          "pads = Concat<axis = 0>(no_pad, end_pad) bias0 = Pad(mask, pads, hidden, last_axis) ");
}

/* Makes `ahead`: by how many places each key comes after each query. */
static void write_places(def_text *text) {
    def_add(text, "key_places = Range(first, key_count, step) "
                  "queries = Range(first, query_count, step) "
                  "query_column = Unsqueeze(queries, last_axis) ");
    if (has(text->call, KEY_COUNTS)) {
        def_add(text, INTEGERS(inner_axes, 1, 2, 3)
                      "real_keys = Unsqueeze(nonpad_kv_seqlen, inner_axes) "
                      "offset = Sub(real_keys, query_count) ");
    } else {
        def_add(text, "%s", has(text->call, PAST_KEY) ? SIZE_OF(offset, past_key, 2, 3)
                                                      : INTEGER(offset, 0));
    }
    def_add(text, "query_places = Add(query_column, offset) "
                  "ahead = Sub(key_places, query_places) ");
}

/* Adds to `bias0` each rule that hides keys by their places, and returns the number of the last. */
static int write_limits(def_text *text) {
    oph_call *call = text->call;
    const char *rules[4];
    int count = 0;
    if (oph_int_attribute(call, CAUSAL)) rules[count++] = "LessOrEqual(ahead, first)";
    if (has(call, KEY_COUNTS)) rules[count++] = "Less(key_places, real_keys)";
    if (std_int_attribute_or(call, "left_window_size", -1) >= 0) {
        def_add(text, INTEGER(left, @left_window_size) "earliest = Neg(left) ");
        rules[count++] = "GreaterOrEqual(ahead, earliest)";
    }
    if (std_int_attribute_or(call, "right_window_size", -1) >= 0) {
        def_add(text, INTEGER(latest, @right_window_size));
        rules[count++] = "LessOrEqual(ahead, latest)";
    }
    if (count > 0) write_places(text);
    for (int i = 0; i < count; i++)
        def_add(text, "seen%d = %s bias%d = Where(seen%d, bias%d, hidden) ", i, rules[i], i + 1, i, i);
    return count;
}

static void write_softmax(def_text *text, const char *name, const char *scores) {
    if (text->call->attributes[PRECISION]) {
        def_add(text, "precise = Cast<to = @softmax_precision>(%s) shares = Softmax(precise) "
                      "%s = CastLike(shares, q) ", scores, name);
    } else {
        def_add(text, "%s = Softmax(%s) ", name, scores);
    }
}

/* Makes `stage2` and `stage3`. A query that sees no key gets weights of zero. */
static void write_weights(def_text *text) {
    write_mask(text);
    const int last = write_limits(text);
    if (last == 0 && !has(text->call, MASK)) {
        def_add(text, "stage2 = Identity(stage1) ");
        write_softmax(text, "stage3", "stage2");
        return;
    }
    group_bias(text, last);
    def_add(text, "stage2 = Add(stage1, bias) "
                  "peaks = ReduceMax(stage2, last_axis) is_blind = Equal(peaks, hidden) "
                  "finite = Where(is_blind, nothing, stage2) ");
    write_softmax(text, "weights", "finite");
    def_add(text, "stage3 = Where(is_blind, nothing, weights) ");
}

// clang-format on

oph_code def_attention(oph_call *call, const char **out_definition) {
    attention self;
    STD_TRY(read_sizes(call, &self));
    def_text text = {.call = call};
    write_inputs(&text, self.rank);
    def_add(&text, "%s", grouping);
    write_scores(&text);
    write_weights(&text);
    def_add(&text, "shown = Identity(stage%" PRId64 ") grouped_y = MatMul(stage3, grouped_v) ",
            oph_int_attribute(call, STAGE));
    ungroup(&text, "qk_matmul_output", "shown");
    ungroup(&text, "mixed", "grouped_y");
    def_restore_layout(&text, self.rank, "Y", "mixed");
    return def_finish(&text, out_definition);
}
