/* The two layouts of a sequence with several heads: split, as [batch, heads, length, width], and
 * packed, as [batch, length, heads * width]. */
#ifndef STD_DEFINED_HEADS_H
#define STD_DEFINED_HEADS_H

#include "text.h"

enum { DEF_PACKED = 3, DEF_SPLIT = 4 };

typedef struct def_heads {
    oph_dim batch, count, length, width;
} def_heads;

/* Checks an input in either layout, and gives what is known of its sizes. `count_attribute` has the
 * number of heads of a packed one. [in `infer` and `define`] */
oph_code def_read_heads(oph_call *call, int64_t input, const char *name,
                        const char *count_attribute, def_heads *out_heads);

/* Makes `name` the split form of `value`, whose layout has that rank; and the reverse. */
void def_split_heads(def_text *text, int32_t rank, const char *name, const char *value,
                     int64_t count);
void def_restore_layout(def_text *text, int32_t rank, const char *name, const char *value);

#endif
