/* Reads JSON into a tree. */
#include "common/json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Memory ---- */

/* malloc is quickest with the smallest size, of which a short text needs a few. */
enum { SMALLEST_CHUNK_BYTES = 1 << 10, LARGEST_CHUNK_BYTES = 256 << 10 };

/* Values and their text follow it. */
typedef struct chunk {
    struct chunk *previous;
    size_t size, used;
    size_t total; /* the sizes of this one and those before it */
} chunk;

/* The root is the one item of `holder`. The tree itself lies in its first chunk. */
typedef struct json_tree {
    json_value holder;
    chunk *last;
} json_tree;

static void *allocate(chunk **last, const json_limits *limits, size_t bytes, problem *why) {
    bytes += -bytes % _Alignof(json_value);
    if (!*last || bytes > (*last)->size - (*last)->used) {
        size_t before = *last ? (*last)->total : 0, size = before / 4;
        if (size < SMALLEST_CHUNK_BYTES) size = SMALLEST_CHUNK_BYTES;
        if (size > LARGEST_CHUNK_BYTES) size = LARGEST_CHUNK_BYTES;
        if (size < sizeof(chunk) + bytes) size = sizeof(chunk) + bytes;
        if (limits->permit && !limits->permit(limits->user_data, size, why)) return NULL;
        chunk *added = malloc(size);
        if (!added) return problem_set(why, "out of memory"), NULL;
        *added = (chunk){*last, size, sizeof *added, before + size};
        *last = added;
    }
    void *memory = (char *)*last + (*last)->used;
    (*last)->used += bytes;
    return memory;
}

static void free_tree(const json_tree *tree) {
    for (chunk *last = tree->last, *previous = NULL; last; last = previous) {
        previous = last->previous;
        free(last);
    }
}

/* Text of `length` bytes can be kept after it. */
static json_tree *create_tree(const json_limits *limits, size_t length, problem *why) {
    chunk *first = NULL;
    json_tree *tree = allocate(&first, limits, sizeof *tree + length, why);
    if (tree) *tree = (json_tree){.last = first};
    return tree;
}

/* ---- Building ---- */

typedef struct builder {
    const json_limits *limits;
    json_tree *tree;
    json_value *open;   /* the innermost list or object that is kept */
    json_value *last;   /* its last item so far */
    json_value *tensor; /* the tensor member that is open, or NULL */
    char *name;         /* for the next value */
    int64_t depth, dropped_depth, value_count;
} builder;

static bool is_container(json_kind kind) {
    return kind == JSON_LIST || kind == JSON_OBJECT;
}

static bool add_value(builder *self, const json_token *token, problem *why) {
    if (++self->value_count > self->limits->values)
        return problem_set(why, "it has over %" PRId64 " values", self->limits->values);
    bool opens = is_container(token->kind);
    json_value *value =
        allocate(&self->tree->last, self->limits, sizeof *value + token->length + 1, why);
    if (!value) return false;
    *value = (json_value){.kind = token->kind,
                          .name = self->name,
                          .text = opens ? (char *)token->text : (char *)(value + 1),
                          .length = token->length,
                          .parent = self->open};
    if (!opens) *(char *)mempcpy(value->text, token->text, token->length) = '\0';
    self->name = NULL;
    *(self->last ? &self->last->next : &self->open->first) = value;
    self->last = opens ? NULL : value;
    if (opens) self->open = value;
    const char *wanted = self->limits->tensor_member;
    if (opens && !self->tensor && wanted && value->name && strcmp(value->name, wanted) == 0)
        self->tensor = value;
    return true;
}

static void close_value(builder *self, const json_token *token) {
    json_value *value = self->last = self->open;
    value->length = (size_t)(token->text + token->length - value->text);
    self->open = value->parent;
    if (value == self->tensor) self->tensor = NULL;
}

static bool keep_name(builder *self, const json_token *token, problem *why) {
    if (memchr(token->text, '\0', token->length)) return problem_set(why, "a name holds \\u0000");
    self->name = allocate(&self->tree->last, self->limits, token->length + 1, why);
    if (self->name) *(char *)mempcpy(self->name, token->text, token->length) = '\0';
    return self->name != NULL;
}

static bool take_token(void *user_data, const json_token *token, problem *why) {
    builder *self = user_data;
    int change = is_container(token->kind) - (token->kind == JSON_END);
    if ((self->depth += change) > self->limits->depth)
        return problem_set(why, "it nests more than %" PRId64 " deep", self->limits->depth);
    if (self->dropped_depth) {
        self->dropped_depth += change;
        return true;
    }
    if (token->kind == JSON_NAME) return keep_name(self, token, why);
    if (token->kind == JSON_END) {
        close_value(self, token);
        return true;
    }
    if (!self->open->count++ || !self->tensor || self->open->kind != JSON_LIST)
        return add_value(self, token, why);
    self->dropped_depth = change;
    return true;
}

static void locate(const char *text, size_t offset, problem *why) {
    size_t line = 1, column = 0;
    for (size_t i = 0; i < offset; i++) {
        line += text[i] == '\n';
        column = text[i] == '\n' ? 0 : column + 1;
    }
    problem_prefix(why, "line %zu, column %zu: ", line, column);
}

/* Returns the root, or frees the tree. */
static json_value *build(json_tree *tree, char *text, size_t length, const json_limits *limits,
                         problem *why) {
    size_t skipped = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0, offset = 0;
    builder self = {.limits = limits, .tree = tree, .open = &tree->holder};
    if (json_stream(text + skipped, length - skipped, take_token, &self, &offset, why))
        return tree->holder.first;
    locate(text + skipped, offset, why);
    free_tree(tree);
    return NULL;
}

json_value *json_parse(const char *text, size_t length, problem *why) {
    static const json_limits limits = {.depth = 2048, .values = INT64_MAX};
    json_tree *tree = create_tree(&limits, length, why);
    return tree ? build(tree, memcpy(tree + 1, text, length), length, &limits, why) : NULL;
}

json_value *json_parse_in_place(char *text, size_t length, const json_limits *limits,
                                problem *why) {
    json_tree *tree = create_tree(limits, 0, why);
    return tree ? build(tree, text, length, limits, why) : NULL;
}

void json_release(json_value *root) {
    if (root) free_tree((json_tree *)root->parent);
}

/* ---- Reading ---- */

const json_value *json_member(const json_value *object, const char *name) {
    const json_value *found = NULL;
    JSON_FOR_EACH (member, object)
        if (member->name && *member->name == *name && strcmp(member->name, name) == 0)
            found = member;
    return found;
}

const json_value *json_item(const json_value *list, size_t index) {
    const json_value *item = json_is(list, JSON_LIST) ? list->first : NULL;
    for (; item && index; index--) item = item->next;
    return item;
}

bool json_get_bool(const json_value *value, bool *out_bool) {
    if (!json_is(value, JSON_BOOL)) return false;
    *out_bool = *value->text == 't';
    return true;
}

bool json_get_integer(const json_value *value, int64_t *out_integer) {
    if (!json_is(value, JSON_NUMBER)) return false;
    char *end = NULL;
    errno = 0;
    int64_t integer = strtoll(value->text, &end, 10);
    if (errno || *end) return false;
    *out_integer = integer;
    return true;
}

const char *json_repeated_name(const json_value *value) {
    JSON_FOR_EACH (item, value) {
        if (item->name && json_member(value, item->name) != item) return item->name;
        const char *inner = json_repeated_name(item);
        if (inner) return inner;
    }
    return NULL;
}
