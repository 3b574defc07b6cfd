/* The shapes and the definition of RotaryEmbedding. */
#include <inttypes.h>

#include "basic/symbols.h"
#include "heads.h"
#include "ops.h"

enum { X, COSINES, SINES, POSITIONS };
enum { INTERLEAVED, TURNED_WIDTH };

oph_code def_rotary_embedding_infer(oph_call *call) {
    def_heads x;
    STD_TRY(def_read_heads(call, X, "X", "num_heads", &x));
    STD_TRY(std_check_attribute(call, TURNED_WIDTH, 0,
                                oph_dim_is_known(x.width) ? x.width : INT32_MAX));
    const int64_t stated = oph_int_attribute(call, TURNED_WIDTH);
    const oph_dim turned = stated ? stated : x.width;
    if (oph_dim_is_known(turned) && turned % 2 != 0) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "it turns %" PRId64 " elements of each head, but needs an even number",
                        turned);
    }
    const oph_type *cache = oph_input_type(call, COSINES);
    const oph_type *positions = oph_input_type(call, POSITIONS);
    const oph_dim pairs = oph_dim_is_known(turned) ? turned / 2 : OPH_DIM_UNKNOWN;
    const oph_dim angles[] = {x.batch, x.length, pairs};
    STD_TRY(std_check_broadcast(call, "position_ids", positions, 2, angles));
    if (cache->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    if (cache->rank != (positions ? 2 : 3) ||
        std_dims_differ(cache->dims[cache->rank - 1], pairs)) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"cos_cache\" has shape %s, but must be [%s, half the turned width]",
                        oph_shape_text(call, cache->rank, cache->dims),
                        positions ? "positions" : "batch, length");
    }
    return positions ? OPH_OK : std_check_broadcast(call, "cos_cache", cache, 3, angles);
}

// clang-format off

/* Both layouts of `turning` give the pairs (a, b), and take them back as (new_a, new_b). */
#define TURN                                                                                       \
    "a_cos = Mul(a, cos) b_sin = Mul(b, sin) new_a = Sub(a_cos, b_sin) "                           \
    "a_sin = Mul(a, sin) b_cos = Mul(b, cos) new_b = Add(a_sin, b_cos) "

static const char in_halves[] =
    INTEGERS(new_axes, 1)
    "cos = Unsqueeze(cosines, new_axes) sin = Unsqueeze(sines, new_axes) "
    "a, b = Split<axis = 3, num_outputs = 2>(turning) " TURN
    "turned = Concat<axis = 3>(new_a, new_b) ";

static const char interleaved[] =
    INTEGERS(new_axes, 1, 4) INTEGERS(by_pair, 0, 0, 0, -1, 2) INTEGERS(by_element, 0, 0, 0, -1)
    "cos = Unsqueeze(cosines, new_axes) sin = Unsqueeze(sines, new_axes) "
    "pairs = Reshape(turning, by_pair) "
    "a, b = Split<axis = 4, num_outputs = 2>(pairs) " TURN
    "new_pairs = Concat<axis = 4>(new_a, new_b) turned = Reshape(new_pairs, by_element) ";

oph_code def_rotary_embedding(oph_call *call, const char **out_definition) {
    const int64_t heads = std_int_attribute_or(call, "num_heads", 0);
    const bool is_partial = oph_int_attribute(call, TURNED_WIDTH) > 0;
    def_text text = {.call = call};
    const int32_t rank = oph_input_type(call, X)->rank;
    def_split_heads(&text, rank, is_partial ? "x" : "turning", "X", heads);
    if (is_partial) {
        def_add(&text, "width = Shape<start = 3>(x) " INTEGER(cut, @rotary_embedding_dim)
                       "rest = Sub(width, cut) taken = Sub(width, rest) "
                       "parts = Concat<axis = 0>(taken, rest) "
                       "turning, kept = Split<axis = 3>(x, parts) ");
    }
    def_add(&text, "%s", oph_input_type(call, POSITIONS)
        ? "cosines = Gather(cos_cache, position_ids) sines = Gather(sin_cache, position_ids) "
        : "cosines = Identity(cos_cache) sines = Identity(sin_cache) ");
    def_add(&text, "%s", oph_int_attribute(call, INTERLEAVED) ? interleaved : in_halves);
    if (is_partial) def_add(&text, "whole = Concat<axis = 3>(turned, kept) ");
    def_restore_layout(&text, rank, "Y", is_partial ? "whole" : "turned");
    return def_finish(&text, out_definition);
}

// clang-format on
