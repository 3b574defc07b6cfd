/* Reads JSON into a tree that is not changed afterwards. A UTF-8 byte-order mark is passed over. */
#ifndef OPHOST_COMMON_JSON_H
#define OPHOST_COMMON_JSON_H

#include "common/json_stream.h"

typedef struct json_value {
    json_kind kind;
    char *name; /* as a member of an object; otherwise NULL */
    /* A string as UTF-8, and anything else as it is written. A zero follows unless it is a list or
     * an object. */
    char *text;
    size_t length;
    size_t count; /* of items or members */
    struct json_value *first, *next, *parent;
} json_value;

typedef struct json_limits {
    int64_t depth;
    int64_t values; /* in the tree */
    /* In a member of this name, each list keeps only its first item, so that a tensor of any size
     * is a few values. tensor_from_json reads the rest from its text. May be NULL. */
    const char *tensor_member;
    /* Asked before the tree takes more memory. May be NULL. */
    bool (*permit)(void *user_data, size_t bytes, problem *why);
    void *user_data;
} json_limits;

/* Both give NULL on failure, with a reason that starts "line 1, column 2: ". The first copies the
 * text, and takes up to 2,048 levels. The second borrows it, and treats it as json_stream does. */
json_value *json_parse(const char *text, size_t length, problem *why);
json_value *json_parse_in_place(char *text, size_t length, const json_limits *limits, problem *why);
void json_release(json_value *root);

/* All that follows takes NULL as a value that is missing. */

/* NOLINTBEGIN(*-macro-parentheses): `item` is declared */
#define JSON_FOR_EACH(item, container)                                                             \
    for (const json_value *item = json_first(container); (item); (item) = (item)->next)
/* NOLINTEND(*-macro-parentheses) */

static inline const json_value *json_first(const json_value *container) {
    return container ? container->first : NULL;
}

static inline size_t json_count(const json_value *container) {
    return container ? container->count : 0;
}

static inline bool json_is(const json_value *value, json_kind kind) {
    return value && value->kind == kind;
}

/* NULL unless it is a string. */
static inline const char *json_text(const json_value *value) {
    return json_is(value, JSON_STRING) ? value->text : NULL;
}

/* Both search from the start. Of members with one name, the last counts. */
const json_value *json_member(const json_value *object, const char *name);
const json_value *json_item(const json_value *list, size_t index);

/* Each returns false, and stores nothing, for any other value. An integer is written in digits
 * alone, and fits. */
bool json_get_bool(const json_value *value, bool *out_bool);
bool json_get_integer(const json_value *value, int64_t *out_integer);

/* A name that some object in `value` has twice, or NULL. It compares each pair of members. */
const char *json_repeated_name(const json_value *value);

#endif
