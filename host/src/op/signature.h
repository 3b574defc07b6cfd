/* Signatures, parsed. docs/signatures.md has the grammar. */
#ifndef OPHOST_OP_SIGNATURE_H
#define OPHOST_OP_SIGNATURE_H

#include <assert.h>

#include "resource/resource.h"

/* Of arguments on each side, attributes, type variables and dimension names. Sets of them are
 * 32-bit masks. */
enum { SIGNATURE_LIMIT = 32 };

struct dimension {
    enum {
        DIMENSION_ANY,
        DIMENSION_SIZE,
        DIMENSION_NAME,
        DIMENSION_PACK,
        DIMENSION_ATTRIBUTE
    } kind;
    int64_t value; /* the size, or the index of the name or attribute */
};

struct argument {
    oph_argument_info info;
    dtype_set dtypes;
    int32_t variable; /* or -1 */
    const struct dimension *dims;
    bool has_pack;
    const struct resource_type *resource; /* set when the plugin is registered */
};

struct argument_list {
    struct argument *items;
    int64_t count;
    int64_t capacity;
};

struct signature {
    const char *name;
    struct argument_list inputs;
    struct argument_list outputs;
    LIST(oph_attribute_info) attributes;
    /* Those that appear in variadic arguments alone, and so are bound anew for each position. */
    uint32_t item_variables;
    uint32_t item_names;
    bool pairs_items;    /* variadic output i takes something from variadic input i */
    bool knows_bfloat16; /* it names or implies that type */
};

/* `implies_bfloat16` says whether classes and bare variables have that type. */
MUST_USE oph_error *signature_parse(struct arena *arena, const char *text, bool implies_bfloat16,
                                    struct signature *out_signature);

static inline bool argument_has(const struct argument *argument, uint64_t flag) {
    return argument->info.flags & flag;
}

static inline bool arguments_are_variadic(const struct argument_list *list) {
    return list->count && argument_has(&list->items[list->count - 1], OPH_ARGUMENT_VARIADIC);
}

/* The number that are not variadic. */
static inline int64_t arguments_fixed(const struct argument_list *list) {
    return list->count - arguments_are_variadic(list);
}

/* The argument at a position of a node, where a variadic one is spread out. */
static inline const struct argument *argument_at(const struct argument_list *list,
                                                 int64_t position) {
    assert(position >= 0 && (position < list->count || arguments_are_variadic(list)));
    return &list->items[position < list->count ? position : list->count - 1];
}

/* `"x"` or `"xs[2]"`, in a buffer that lasts until the end of the enclosing block. */
#define ARGUMENT_TEXT(list, position) argument_format(TEXT(96), list, position)
const char *argument_format(struct text *text, const struct argument_list *list, int64_t position);

/* The index of an argument or an attribute, or -1. */
int64_t argument_find(const struct argument_list *list, const char *name);
int64_t signature_find_attribute(const struct signature *signature, const char *name);

#endif
